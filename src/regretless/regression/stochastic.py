"""Online least squares by fast GD, SVRG and SAG; `descent` has the steps."""

from typing import Any, ClassVar, Self

import numpy as np

from regretless.core.checks import check_count, check_fraction
from regretless.core.errors import InputError
from regretless.core.storage import Fits, stored
from regretless.regression import descent
from regretless.regression.least_squares import LeastSquares
from regretless.regression.one_row import take_one
from regretless.regression.samples import Regressor, checked_ridge, checked_samples, lone_row
from regretless.rows import Dense, Rows, as_matrix
from regretless.rows.picking import picked

_DIRECT = 2000  # columns, up to which the target is found by QR


class Stochastic(Regressor):
    """Tracks θ̃ = (XᵀX + ridge I)⁻¹Xᵀy as rows arrive. It stores them, at 12 bytes an entry.

    adaptive: let the ridge grow as n^decay, which is the talk's λₙ = n^(decay − 1) on the mean
        loss. That keeps the problem strongly convex when the features alone do not.
    steps: taken after each row that `partial_fit` is given.
    step_size: in units of 1 / (‖x‖² + λ) for the longest row x, so at most 1.
    decay, patience: fast GD's step falls as (patience / (patience + steps taken))^decay, and
        SAG's likewise with the rows stored. The talk's GD has decay=1, step_size=0.25,
        and patience about 3.4 / λmin(XᵀX / n).
    """

    method: ClassVar[int]
    usual_steps: ClassVar[int]
    usual_size: ClassVar[float]

    def __init__(
        self,
        *,
        ridge: float = 1.0,
        adaptive: bool = False,
        steps: int | None = None,
        step_size: float | None = None,
        decay: float = 0.6,
        patience: int = 100,
        seed: int = 0,
    ) -> None:
        size = self.usual_size if step_size is None else step_size
        decay = check_fraction("decay", decay)
        self.settings = {
            "method": self.method,
            "ridge": checked_ridge(ridge),
            "growth": decay * bool(adaptive),
            "steps": check_count("steps", self.usual_steps if steps is None else steps),
            "size": check_fraction("step_size", size, zero=False),
            "decay": decay,
            "patience": check_count("patience", patience, least=1),
            "seed": check_count("seed", seed) % 2**63,
        }
        self._descent: descent.Descent | None = None

    def fit(self, features: Any, targets: Any, *, passes: int = 30) -> Self:
        """Learn from these rows alone, in `passes` steps for each."""
        check_count("passes", passes)
        rows, values = checked_samples(features, targets, None)
        self._descent = working = self._add(None, rows, values, 0)
        if isinstance(rows, Dense) and 4 * len(descent.stored_rows(working).data) > rows.data.size:
            working = working._replace(history=rows)  # type: ignore[arg-type]  # for vector loops
        for _ in range(passes):
            descent.take_steps(working, len(values))
        return self

    def partial_fit(self, features: Any, targets: Any) -> Self:
        """Let one row or several arrive, in order."""
        known, steps = self._descent, int(self.settings["steps"])
        if known is not None and (row := lone_row(features, targets, len(known.w))) is not None:
            parts = (known.state, *known.history[:3], *known[2:])
            if take_one(row, float(targets), steps, *parts):
                return self
        rows, values = checked_samples(features, targets, None if known is None else len(known.w))
        self._descent = self._add(known, rows, values, steps)
        return self

    def _add(
        self, known: descent.Descent | None, rows: Rows, values: np.ndarray, steps: int
    ) -> descent.Descent:
        new = picked(rows, np.arange(len(values)))
        known = known or descent.new_descent(rows.shape[1], **self.settings)
        known = descent.with_room(known, len(values), len(new.data))
        descent.take_rows(known, new, values, steps)
        return known

    @property
    def count_(self) -> int:
        return 0 if self._descent is None else int(self._descent.state["count"][0])

    @property
    def weights_(self) -> np.ndarray:
        weights = descent.weights_of(self._fitted(self._descent))
        if not np.isfinite(weights).all():
            raise InputError("the steps diverged; lower step_size and fit again")
        return weights

    def exact_weights(self) -> np.ndarray:
        """θ̃, which the steps are heading for. This reads every stored row."""
        state = self._fitted(self._descent)
        matrix, targets = as_matrix(descent.stored_rows(state)), state.targets[: self.count_]
        ridge = self.settings["ridge"] * max(self.count_, 1) ** self.settings["growth"]
        if matrix.shape[1] <= _DIRECT:
            return LeastSquares(ridge=ridge).fit(matrix, targets).weights_
        from scipy.sparse.linalg import lsqr  # slow to import

        return lsqr(matrix, targets, damp=ridge**0.5, atol=1e-12, btol=1e-12, conlim=0)[0]

    def tracking_error(self) -> float:
        """‖θ − θ̃‖."""
        return float(np.linalg.norm(self.weights_ - self.exact_weights()))

    def __getstate__(self) -> dict[str, Any]:
        saved = None if self._descent is None else descent.snapshot_of(self._descent)
        return {"settings": self.settings, "descent": saved}

    def __setstate__(self, saved: dict[str, Any]) -> None:
        self.settings = saved["settings"]
        self._descent = None if saved["descent"] is None else descent.restored(saved["descent"])

    def _check_loaded(self, fits: Fits) -> None:
        own: dict[str, Any] = self.settings
        options = {name: own[name] for name in ("ridge", "steps", "decay", "patience", "seed")}
        fresh = type(self)(**options, step_size=own["size"], adaptive=own["growth"])
        fits(own == fresh.settings and own["steps"] < 2**31, "a setting")
        if self._descent is not None:
            state = self._descent.state[0]
            fits(all(state[name] == own[name] for name in own), "a setting")
            fits(0 <= state["turn"] < 2**62, "the count of steps")


@stored("regression.FastGD")
class FastGD(Stochastic):
    """One gradient step on a random past row for each new one. Its error falls as 1/√n at best."""

    method, usual_steps, usual_size = descent.GD, 1, 0.5


@stored("regression.SVRG")
class SVRG(Stochastic):
    """Corrects each step by the gradient at an anchor, which moves every 2n steps."""

    method, usual_steps, usual_size = descent.SVRG, 4, 0.25


@stored("regression.SAG")
class SAG(Stochastic):
    """Steps along the mean of each row's last gradient."""

    method, usual_steps, usual_size = descent.SAG, 4, 1.0
