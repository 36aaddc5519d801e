"""Online least squares by fast GD, SVRG and SAG; `kernels.descent` has the steps."""

from functools import partial
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from regretless.compiled.kernel import kernel
from regretless.core.checks import check_count, check_flag, check_fraction
from regretless.core.errors import InputError
from regretless.core.schema import Field, Maybe, State
from regretless.core.seeds import Seeded
from regretless.core.storage import stored
from regretless.regression.kernels import descent
from regretless.regression.kernels.descent import Descent, has_room, store_row, take_steps
from regretless.regression.least_squares import LeastSquares
from regretless.regression.migrations import stochastic_from_format_1
from regretless.regression.regressor import (
    Regressor,
    check_ridge,
    checked_samples,
    lone_row,
    usable_row,
)
from regretless.rows import Csr, Dense, Rows, as_matrix, entry, length
from regretless.rows.picking import picked
from regretless.rows.single import BareRow, Row

_DIRECT = 2000  # columns, up to which the target is found by QR


class Stochastic(Regressor, Seeded):
    """Tracks θ̃ = (XᵀX + ridge I)⁻¹Xᵀy as rows arrive. It stores them, at 12 bytes an entry.

    adaptive: let the ridge grow as n^decay, which is the talk's λₙ = n^(decay − 1) on the mean
        loss. That keeps the problem strongly convex when the features alone do not.
    steps: taken after each row that `partial_fit` is given.
    step_size: in units of 1 / (‖x‖² + λ) for the longest row x, so at most 1.
    decay, patience: fast GD's step falls as (patience / (patience + steps taken))^decay, and
        SAG's likewise with the rows stored. The talk's GD has decay=1, step_size=0.25,
        and patience about 3.4 / λmin(XᵀX / n).
    """

    _METHOD: ClassVar[int]
    _USUAL_STEPS: ClassVar[int]
    _USUAL_SIZE: ClassVar[float]
    _OPTIONS = {
        "ridge": check_ridge,
        "adaptive": check_flag,
        "steps": partial(check_count, most=2**31),
        "step_size": partial(check_fraction, zero=False),
        "decay": check_fraction,
        "patience": partial(check_count, least=1, most=2**62),
    }
    _SCHEMA = {"descent": Field("_descent", Maybe(descent.SavedDescent()))}

    def __init__(
        self,
        *,
        ridge: float = 1.0,
        adaptive: bool = False,
        steps: int | None = None,
        step_size: float | None = None,
        decay: float = 0.6,
        patience: int = 100,
        seed: int | None = 0,
    ) -> None:
        self._descent: Descent | None = None
        self.ridge, self.adaptive, self.decay, self.patience = ridge, adaptive, decay, patience
        self.steps = self._USUAL_STEPS if steps is None else steps
        self.step_size = self._USUAL_SIZE if step_size is None else step_size
        self.seed = seed

    @property
    def settings(self) -> dict[str, float]:
        """The options as the kernel of the steps takes them."""
        named = {name: getattr(self, name) for name in ("ridge", "steps", "decay", "patience")}
        own = {"method": self._METHOD, "seed": self._key, "size": self.step_size}
        return named | own | {"growth": self.decay * self.adaptive}

    def fit(self, features: Row, targets: ArrayLike, *, passes: int = 30) -> Self:
        """Learn from these rows alone, in `passes` steps for each."""
        check_count("passes", passes)
        rows, values = checked_samples(features, targets, None)
        self._descent = working = self._add(None, rows, values, None)
        if isinstance(rows, Dense) and 4 * len(descent.stored_rows(working).data) > rows.data.size:
            working = working._replace(history=rows)  # type: ignore[arg-type]  # for vector loops
        for _ in range(passes):
            take_steps(working, len(values))
        return self

    def partial_fit(self, features: Row, targets: ArrayLike) -> Self:
        """Let one row or several arrive, in order."""
        known, steps = self._descent, self.steps
        if known is not None and (row := lone_row(features, targets, len(known.w))) is not None:
            parts = (known.state, *known.history[:3], *known[2:])
            if _take_one(*row, steps, *parts):
                return self
        rows, values = checked_samples(features, targets, None if known is None else len(known.w))
        self._descent = self._add(known, rows, values, steps)
        return self

    def _add(
        self, known: Descent | None, rows: Rows, values: np.ndarray, steps: int | None
    ) -> Descent:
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
        ridge = self.ridge * max(self.count_, 1) ** (self.decay * self.adaptive)
        if matrix.shape[1] <= _DIRECT:
            return LeastSquares(ridge=ridge).fit(matrix, targets).weights_
        from scipy.sparse.linalg import lsqr  # slow to import

        return lsqr(matrix, targets, damp=ridge**0.5, atol=1e-12, btol=1e-12, conlim=0)[0]

    def tracking_error(self) -> float:
        """‖θ − θ̃‖."""
        return float(np.linalg.norm(self.weights_ - self.exact_weights()))

    def _apply_option(self, name: str) -> None:
        if self._descent is not None:
            for setting, value in self.settings.items():
                self._descent.state[setting] = value

    def _reseeded(self) -> None:
        self._apply_option("seed")

    def _restore(self, state: State) -> None:
        super()._restore(state)
        self._reseeded()


@kernel
def _take_one(row: BareRow, target: float, steps: int, *parts: np.ndarray) -> bool:
    """Add a user's row and take its steps, or change nothing and return False.

    The `Descent` comes as its arrays, which are far cheaper to pass.
    """
    state, data, indices, indptr, targets, errors, w, g, anchor = parts
    known = Descent(state, Csr(data, indices, indptr, (0, len(w))), targets, errors, w, g, anchor)
    rows, usable = usable_row(row, target, len(w))
    if not (usable and has_room(known, length(rows, 0))):
        return False
    columns, values, used = np.empty(length(rows, 0), np.uint32), np.empty(length(rows, 0)), 0
    for k in range(len(values)):
        columns[used], values[used] = entry(rows, 0, k)
        used += values[used] != 0
    store_row(known, columns[:used], values[:used], target)
    take_steps(known, steps)
    return True


@stored("regression.FastGD", upgrades=[stochastic_from_format_1])
class FastGD(Stochastic):
    """One gradient step on a random past row for each new one. Its error falls as 1/√n at best."""

    _METHOD, _USUAL_STEPS, _USUAL_SIZE = descent.GD, 1, 0.5


@stored("regression.SVRG", upgrades=[stochastic_from_format_1])
class SVRG(Stochastic):
    """Corrects each step by the gradient at an anchor, which moves every 2n steps."""

    _METHOD, _USUAL_STEPS, _USUAL_SIZE = descent.SVRG, 4, 0.25


@stored("regression.SAG", upgrades=[stochastic_from_format_1])
class SAG(Stochastic):
    """Steps along the mean of each row's last gradient."""

    _METHOD, _USUAL_STEPS, _USUAL_SIZE = descent.SAG, 4, 1.0
