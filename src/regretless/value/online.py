"""The class around every one-step kernel: input, state, passes over a batch, and saving."""

from collections.abc import Callable
from dataclasses import dataclass
from types import MethodType
from typing import Any, ClassVar, Self

import numpy as np
from numpy import ndarray

from regretless.compiled.kernel import kernel
from regretless.compiled.vectors import aligned_zeros
from regretless.core.checks import check_choice, check_count, check_fraction, check_positive
from regretless.core.errors import InputError, NotFittedError
from regretless.core.seeds import seed_or_fresh
from regretless.core.storage import Fits
from regretless.rows import Dense, Rows, as_rows, dot, times
from regretless.rows.one_state import quick_row, values_of
from regretless.rows.ops import stored_as, underlying
from regretless.rows.products import row_cost
from regretless.rows.single import Ones
from regretless.rows.transitions import Transitions, check_horizon, check_transitions
from regretless.value.entry_points import ArrayOf, entry_point
from regretless.value.linear import LinearValues, is_vector, query_rows
from regretless.value.outcomes import DivergenceError, warn_unconverged
from regretless.value.pace import DIVERGED, REFUSED, Steps
from regretless.value.step_sizes import Decay, check_step_size

AVERAGES = {None: 0, "all": 1, "recent": 2}

_DOUBLE = np.dtype(np.float64)
_VECTOR, _STATE = ArrayOf(float, 1, "A"), ArrayOf(float, 1, "C")
_EMPTY = np.zeros(0)
_CHUNK = 1 << 16  # steps in a call of the kernel, so that a small batch is not lost in overhead


@dataclass(kw_only=True, eq=False)
class Online(LinearValues):
    """The options that all the one-step learners share. They are read when learning starts.

    step_size: a number or a `Decay`, used just as the method's equations say. The default adapts
        to the scale of each column and shrinks with time.
    initial_weights: where to start; zero by default.
    passes: how often `fit` goes over the batch, in order. By default it takes passes shuffled by
        `seed` until doubling their number moves the values by less than `tol`, relatively.
    """

    discount: float = 0.99
    step_size: float | Decay | None = None
    initial_weights: Any = None
    passes: int | None = None
    tol: float = 1e-3
    seed: int | None = 0

    _PACE: ClassVar[Any]
    _sweep: ClassVar[Callable[..., int]]
    _step: ClassVar[Callable[..., int]]

    def __post_init__(self) -> None:
        self._check_options()
        self._memory = np.zeros(len(self._PACE))
        self._gains, self._table = _EMPTY, np.zeros((0, 0))
        self._origin: ndarray | None = None
        self._entry: Callable[..., int] = _no_entry

    def fit(self, data: Transitions) -> Self:
        """Forget everything, and go over `data` until the values settle, or `passes` times."""
        check_horizon(self.discount, check_transitions(data))
        self._start(data)
        steps, wanted, count = self._steps(data), self._wanted_steps(data), len(data)
        if wanted is not None:
            self._go_over(steps, 0, wanted)
            return self
        most = max(32 * count, 1e9 / (self._step_cost(data) + 50))
        taken, before, self.converged_ = 0, None, False
        while not self.converged_ and taken < most:
            more = max(taken, count * -(-1000 // count))
            self._go_over(steps, taken, taken + more)
            taken, values = taken + more, self._values(data.rows)
            if before is not None:
                size = max(np.linalg.norm(values), np.linalg.norm(steps.rewards) * self.tol)
                self.converged_ = bool(np.linalg.norm(values - before) <= self.tol * size)
            before = values
        if not self.converged_:
            warn_unconverged(
                f"{self._name()} was still moving by more than tol={self.tol:g} after "
                f"{taken:,} steps; ask for more of them, raise tol, or use LSTD"
            )
        return self

    def partial_fit(self, data: Transitions) -> Self:
        """Take one step for each row of `data`, in order."""
        self._admit(data)
        self._run(self._steps(data), np.arange(len(data)))
        return self

    def update(
        self,
        features: Any,
        reward: float,
        next_features: Any,
        terminated: bool = False,
        ratio: float = 1.0,
    ) -> None:
        """Learn from one step. Features are a vector, a sparse matrix of one row, or `Ones`."""
        row, next_row = features, next_features
        if type(row) is not ndarray or row.dtype is not _DOUBLE:
            width = len(self._gains)
            if (
                type(row) is Ones is type(next_row)
                and type(row.columns) is ndarray is type(next_row.columns)
                and row.width == width == next_row.width
            ):
                row, next_row = (row.columns, _EMPTY), (next_row.columns, _EMPTY)
            else:
                row, next_row = quick_row(row, width), quick_row(next_row, width)
        try:
            status = self._entry((row, reward, next_row, terminated, ratio))
            if not status:
                return
        except TypeError:
            status = self._enter_anew(features, reward, next_features, terminated, ratio)
        if status == REFUSED:  # the general way converts the input, or says what is wrong with it
            super().update(features, reward, next_features, terminated, ratio)
        elif status:
            raise self._divergence()

    def predict(self, features: Any) -> Any:
        """The value of each row; or one number, for one state given as a vector."""
        self._check_learned()
        if self._origin is None:
            mixture = self._mixture()
            if (lone := values_of(features, self._table, len(mixture))) is not None:
                value = float(lone.dot(mixture))
                return value if is_vector(features) else np.array([value])
        rows, single = query_rows(features, len(self._gains))
        values = self._values(rows)
        return float(values[0]) if single else values

    @property
    def weights_(self) -> ndarray:
        self._check_learned()
        mixture = self._mixture()
        weights = mixture @ self._table[: len(mixture)]
        return weights if self._origin is None else weights + self._origin

    @property
    def steps_(self) -> int:
        return int(self._pace["steps"])

    def __getstate__(self) -> dict[str, Any]:
        state = vars(self) | {"_interleaved": not self._table.flags.c_contiguous}
        del state["_entry"]
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        order: Any = "F" if state.pop("_interleaved") else "C"
        vars(self).update(state, _entry=_no_entry)
        self._memory, self._gains = (np.array(state[k], float) for k in ("_memory", "_gains"))
        self._table, width = np.array(self._table, float, order=order), len(self._gains)
        if self._memory.shape != (len(self._PACE),) or self._gains.ndim != 1:
            raise ValueError("its settings have the wrong size")
        if self._table.shape != (self._vectors() if width else 0, width):
            raise ValueError("its vectors do not fit its settings")

    def _check_loaded(self, fits: Fits) -> None:
        self._check_options()
        fits(not np.isnan(self._memory).any() or self._pace["diverged"], "a setting")
        fits(0 <= self._pace["steps"] < 2**62 and 0 <= self._pace["discount"] <= 1, "a setting")
        fits(self._pace["averaging"] in AVERAGES.values(), "a setting")
        if self._origin is not None:
            fits.array(self._origin, len(self._gains))

    def _enter_anew(
        self, features: Any, reward: float, next_features: Any, terminated: bool, ratio: float
    ) -> int:
        """Take the step by an entry point that suits these rows, and keep that for the next."""
        width = len(self._gains)
        row, next_row = quick_row(features, width), quick_row(next_features, width)
        if row is None or type(row) is not type(next_row) or self._origin is not None or not width:
            return REFUSED
        table = ArrayOf(float, 2, "C" if self._table.flags.c_contiguous else "F")
        step = (_layout(row), float, _layout(next_row), float, float)
        entry = entry_point(self._step, (_STATE, _STATE, table), step)
        self._entry = MethodType(entry, (self._memory, self._gains, self._table))
        try:
            return self._entry((row, reward, next_row, terminated, ratio))
        except TypeError:
            return REFUSED

    def _settings(self, data: Transitions) -> dict[str, float]:
        """The fields of the pace that are the method's own, with its default `first` and `c`."""
        raise NotImplementedError

    def _vectors(self) -> int:
        """The rows of the table."""
        raise NotImplementedError

    def _mixture(self) -> ndarray:
        """The weights, as multiples of the first rows of the table."""
        raise NotImplementedError

    def _wanted_steps(self, data: Transitions) -> int | None:
        return self.passes and self.passes * len(data)

    def _step_cost(self, data: Transitions) -> float:
        return row_cost(underlying(data.rows))

    def _go_over(self, steps: Steps, first: int, last: int) -> None:
        """Take the steps of `fit` that have these numbers."""
        count = len(steps.rewards)
        chunk = count * max(1, _CHUNK // count)
        for start in range(first, last, chunk):
            self._run(steps, self._order(count, start, min(start + chunk, last)))

    def _order(self, count: int, first: int, last: int) -> ndarray:
        """The rows for some whole passes. In order, a step would be biased by those before it."""
        passes = np.tile(np.arange(count), ((last - first) // count, 1))
        if self._shuffles():
            np.random.default_rng([seed_or_fresh(self.seed), first]).permuted(
                passes, axis=1, out=passes
            )
        return passes.ravel()

    def _shuffles(self) -> bool:
        return self.passes is None

    def _check_options(self) -> None:
        self.discount = check_fraction("discount", self.discount)
        self.tol, self.seed = check_positive("tol", self.tol), seed_or_fresh(self.seed)
        self.step_size = check_step_size(self.step_size)
        if self.passes is not None:
            self.passes = check_count("passes", self.passes, least=1)
        if self.initial_weights is not None:
            given = np.reshape(self.initial_weights, (1, -1))
            self.initial_weights = as_rows(given, "initial_weights")[0][0].astype(np.float64)
        check_choice("average", getattr(self, "average", None), list(AVERAGES))

    @property
    def _pace(self) -> Any:
        return ndarray(1, self._PACE, self._memory)[0]  # a third of the cost of `view`

    def _admit(self, data: Transitions) -> None:
        if not len(self._gains):
            self._start(check_transitions(data))
        check_transitions(data, len(self._gains))
        self._check_learned()

    def _start(self, data: Transitions) -> None:
        self._check_options()
        if self.initial_weights is not None and len(self.initial_weights) != data.width:
            raise InputError(
                f"initial_weights has {len(self.initial_weights)} values; give one for each of "
                f"the {data.width} features"
            )
        settings = {"discount": self.discount, "automatic": self.step_size is None}
        settings |= {"averaging": AVERAGES[getattr(self, "average", None)]}
        settings |= {"power": 0.5, "patience": 1, "leeway": 5, "ceiling": np.inf} | self._settings(
            data
        )
        if isinstance(self.step_size, Decay):
            settings |= vars(self.step_size)
        elif self.step_size is not None:
            settings |= {"first": self.step_size, "power": 0}
        self._memory = np.array([settings.get(name, 0) for name in self._PACE.names or ()], float)
        # Sparse rows touch scattered columns, so each column's numbers share a cache line.
        shape, dense = (self._vectors(), data.width), stored_as(data.rows, Dense)
        self._table = aligned_zeros(*shape) if dense else aligned_zeros(*shape[::-1]).T
        self._gains, self._origin = aligned_zeros(data.width), self.initial_weights
        self._entry = _no_entry
        vars(self).pop("converged_", None)

    def _steps(self, data: Transitions) -> Steps:
        rewards = data.rewards if self._origin is None else self._errors(data, self._origin)
        ratios = _EMPTY if data.ratios is None else data.ratios
        return Steps(data.rows, rewards, data.next_rows, data.terminated, ratios, np.zeros(0, bool))

    def _errors(self, data: Transitions, origin: ndarray) -> ndarray:
        """Starting at θ₀ is starting at zero, with θ₀'s TD errors for rewards."""
        pace, values = self._pace, times(data.rows, origin)
        ahead = pace["discount"] * times(data.next_rows, origin) * ~data.terminated
        if pace["discount"] < 1:
            returns = abs(data.rewards).max() / (1 - pace["discount"])
            limit = 4 * pace["leeway"] * (returns + abs(values).max() + abs(ahead).max())
            pace["ceiling"] = max(limit, pace["ceiling"] if pace["steps"] else 0)
        return data.rewards + ahead - values

    def _run(self, steps: Steps, order: ndarray) -> None:
        if self._sweep(steps, order, self._memory, self._gains, self._table) == DIVERGED:
            raise self._divergence()

    def _values(self, rows: Rows) -> ndarray:
        values = _mixed_values(rows, rows.shape[0], self._table, self._mixture())
        return values if self._origin is None else values + times(rows, self._origin)

    def _check_learned(self) -> None:
        if not len(self._gains):
            raise NotFittedError(self)
        if self._pace["diverged"]:
            raise self._divergence()

    def _name(self) -> str:
        return type(self).__name__

    def _divergence(self) -> DivergenceError:
        remedy = "" if self.step_size is None else "lower step_size or leave it out; "
        return DivergenceError(
            f"{self._name()} diverged at step {self.steps_:,}: {remedy}if the rows are "
            "off-policy, solve exactly with LSTD or LSPI, or use GTD2"
        )

    def _averaged(self) -> ndarray:
        """The mixture of the latest weights and their lag that is the mean of the iterates."""
        pace = self._pace
        power, steps = float(pace["averaging"]), float(pace["steps"])
        return np.array([1.0, -1 / steps**power if power and steps else 0.0])


def _no_entry(step: Any) -> int:
    raise TypeError("no entry point has been chosen")


def _layout(row: Any) -> Any:
    return _VECTOR if type(row) is ndarray else (ArrayOf(row[0].dtype.type, 1, "A"), _VECTOR)


@kernel
def _mixed_values(rows: Rows, count: int, table: ndarray, mixture: ndarray) -> ndarray:
    """Predict without forming the weights, which would cost the full width on every call."""
    values = np.zeros(count)
    for i in range(count):
        for vector in range(len(mixture)):
            if mixture[vector] != 0:
                values[i] += mixture[vector] * dot(rows, i, table[vector])
    return values
