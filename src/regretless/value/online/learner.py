"""The class around every one-step kernel: input, state, passes over a batch, and saving."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from regretless.compiled.structs import Struct
from regretless.compiled.vectors import aligned_zeros
from regretless.core.checks import (
    check_choice,
    check_count,
    check_fraction,
    check_positive,
    optional,
)
from regretless.core.errors import InputError, NotFittedError
from regretless.core.schema import Array, Field, Maybe, Record, State, expect
from regretless.core.seeds import Seeded
from regretless.rows import Binary, Csr, Dense, Rows, as_matrix, as_rows, times
from regretless.rows.ops import stored_as
from regretless.rows.products import row_cost
from regretless.rows.single import Row, values_of
from regretless.rows.transitions import (
    Step,
    TransitionArrays,
    Transitions,
    check_horizon,
    check_transitions,
    quick_step,
    single_transition,
)
from regretless.value.batch.equations import BellmanEquations
from regretless.value.batch.fixed_point import FixedPoint
from regretless.value.errors import DivergenceError, warn_unconverged
from regretless.value.linear import LinearValues
from regretless.value.online.schedule import Schedule
from regretless.value.step_sizes import Decay, check_step_size

AVERAGES = {None: 0, "all": 1, "recent": 2}

_CHUNK = 1 << 16  # steps in a call of the kernel, so that a small batch is not lost in overhead
_PROGRESS = ("steps", "episodes", "radius", "reward_peak", "value_limit", "scaled", "diverged")


def struct_field(attribute: str, struct: type[Struct], *names: str) -> Field:
    """Declare that a struct is saved: the fields that are named, or else all of them."""
    types = struct.__annotations__
    return Field(attribute, Record({name: types[name] for name in names or types}, struct))


def _check_weights(name: str, weights: object) -> np.ndarray:
    return as_matrix(as_rows(np.reshape(np.array(weights), (1, -1)), name))[0].astype(np.float64)


@dataclass(kw_only=True, eq=False)
class OnlineLearner(LinearValues, Seeded):
    """The options that all the one-step learners share.

    step_size: a number or a `Decay`, used just as the method's equations say. The default adapts
        to the scale of each column and shrinks with time.
    initial_weights: where `fit`, or the first step of all, starts; zero by default.
    passes: how often `fit` goes over the batch, in order. By default it takes passes shuffled by
        `seed` until doubling their number moves the values by less than `tol`, relatively.
    """

    discount: float = 0.99
    step_size: float | Decay | None = None
    initial_weights: ArrayLike | None = None
    passes: int | None = None
    tol: float = 1e-3
    seed: int | None = 0

    # Whether it can move too slowly to tell from rest, so that `fit` must check the distance left.
    _CRAWLS = False
    _OPTIONS = {
        "discount": check_fraction,
        "step_size": check_step_size,
        "initial_weights": optional(_check_weights),
        "passes": optional(partial(check_count, least=1)),
        "tol": check_positive,
    }
    _SCHEMA = {
        "progress": struct_field("_schedule", Schedule, *_PROGRESS),
        "gains": Field("_gains", Array(float, "width", least=0)),
        "vectors": Field("_table", Array(float, None, "width", finite=False)),
        "interleaved": Field("_interleaved", bool),
        "origin": Field("_origin", Maybe(Array(float, "width"))),
        "converged": Field("converged_", bool, fitted=True),
    }

    def __post_init__(self) -> None:
        self._stepper: Callable[[Step], bool] | None
        self._reset(0, True)

    def fit(self, data: Transitions) -> Self:
        """Forget everything, and go over `data` until the values settle, or `passes` times."""
        check_horizon(self.discount, check_transitions(data))
        self._start(data)
        batch, wanted, count = self._arrays(data), self._wanted_steps(data), len(data)
        if wanted is not None:
            self._go_over(batch, 0, wanted)
            return self
        most = max(32 * count, 1e9 / (self._step_cost(data) + 50))
        taken, before, exact, self.converged_ = 0, None, None, False
        while not self.converged_ and taken < most:
            more = max(taken, count * -(-1000 // count))
            self._go_over(batch, taken, taken + more)
            taken, values = taken + more, self._values(data.rows)
            if before is not None:
                size = max(np.linalg.norm(values), np.linalg.norm(batch.rewards) * self.tol)
                self.converged_ = bool(np.linalg.norm(values - before) <= self.tol * size)
                if self.converged_ and self._CRAWLS:
                    exact = self._exact_values(data) if exact is None else exact
                    self.converged_ = bool(np.linalg.norm(values - exact) <= 10 * self.tol * size)
            before = values
        if not self.converged_:
            warn_unconverged(
                f"{self._name()} was still moving towards its answer, by over tol={self.tol:g}, "
                f"after {taken:,} steps; ask for more of them, raise tol, or use LSTD"
            )
        return self

    def partial_fit(self, data: Transitions) -> Self:
        """Take one step for each row of `data`, in order."""
        self._admit(data)
        self._run(self._arrays(data), np.arange(len(data)))
        return self

    def update(
        self,
        features: Row,
        reward: float,
        next_features: Row,
        terminated: bool = False,
        ratio: float = 1.0,
    ) -> None:
        """Learn from one step. Features are a vector, a sparse matrix of one row, or `Ones`."""
        given = features, reward, next_features, terminated, ratio
        if self._stepper is None:
            self._admit(single_transition(*given))
            self._use_gains()
            step_kernel, *structs = self._step_kernel()
            state = self._schedule.base, self._gains, self._table, *(own.base for own in structs)
            self._stepper = partial(step_kernel, *state)
        step = quick_step(*given, len(self._gains)) if self._origin is None else None
        if step is None or not self._stepper(step):
            # The general way converts the input, or says what is wrong with it or with the weights.
            self.partial_fit(single_transition(*given))

    @property
    def weights_(self) -> np.ndarray:
        self._check_learned()
        mixture = self._mixture()
        weights = mixture @ self._table[: len(mixture)]
        return weights if self._origin is None else weights + self._origin

    @property
    def steps_(self) -> int:
        return int(self._schedule.steps)

    # What each method defines.

    def _sweep(self, batch: TransitionArrays, order: np.ndarray) -> None:
        """Call the method's kernel on the rows in `order`."""
        raise NotImplementedError

    def _step_kernel(self) -> tuple[Callable[..., bool], *tuple[Struct, ...]]:
        """The kernel for one step, false if that is unusable or diverges; and its own structs."""
        raise NotImplementedError

    def _vectors(self) -> int:
        """The number of rows in the table."""
        raise NotImplementedError

    def _mixture(self) -> np.ndarray:
        """The weights, as multiples of the first rows of the table."""
        raise NotImplementedError

    def _default_steps(self, width: int) -> dict[str, float]:
        """The fields of the schedule in which the method differs from the usual."""
        return {}

    # State.

    def _reset(self, width: int, dense: bool) -> None:
        """Forget everything. A width of 0 means that learning has not begun."""
        self._schedule, self._gains = Schedule(value_limit=np.inf), aligned_zeros(width)
        # Sparse rows touch scattered columns, so each column's numbers share a cache line.
        self._interleaved = not dense
        self._table = self._new_table()
        self._origin: np.ndarray | None = None
        vars(self).pop("converged_", None)
        self._configure()

    def _new_table(self) -> np.ndarray:
        shape = self._vectors(), len(self._gains)
        return aligned_zeros(*shape[::-1]).T if self._interleaved else aligned_zeros(*shape)

    def _configure(self) -> None:
        """Write the options into the schedule."""
        width, step = len(self._gains), self.step_size
        settings = {"discount": self.discount, "automatic": step is None, "first": 0.25, "c": width}
        settings |= {"power": 0.5, "leeway": 5} | self._default_steps(width)
        if step is not None:
            settings |= vars(step if isinstance(step, Decay) else Decay(step, 1, 0))
            settings |= {"scaled": False}
        self._schedule = Schedule(**self._schedule.as_dict() | settings)
        self._stepper = None

    def _start(self, data: Transitions) -> None:
        origin = None if self.initial_weights is None else np.array(self.initial_weights)
        if origin is not None and len(origin) != data.width:
            raise InputError(
                f"initial_weights has {len(origin)} values; give one for each of the "
                f"{data.width} features"
            )
        self._reset(data.width, stored_as(data.rows, Dense))
        self._origin = origin

    def _admit(self, data: Transitions) -> None:
        if not len(self._gains):
            self._start(check_transitions(data))
        check_transitions(data, len(self._gains))
        self._check_learned()

    def _use_gains(self) -> None:
        """Call this before default steps on rows that are not all ones."""
        if self.step_size is None and not self._schedule.scaled:
            self._schedule.scaled = True
            if self._schedule.steps:
                self._gains[:] = self._table.any(axis=0)

    def _apply_option(self, name: str) -> None:
        self._configure()
        if name == "step_size" and self.step_size is None and self._schedule.steps:
            self._schedule.scaled = True  # a gain of 0 marks a column whose peak is not known

    def _restore(self, state: State) -> None:
        super()._restore(state)
        saved, self._table = self._table, self._new_table()
        expect(saved.shape == self._table.shape, "the number of vectors")
        expect(0 <= self._schedule.steps < 2**62, "the count of steps")
        self._table[:] = saved
        self._configure()

    # Passes over a batch.

    def _arrays(self, data: Transitions) -> TransitionArrays:
        if not stored_as(data.rows, Binary):
            self._use_gains()
        rewards = data.rewards if self._origin is None else self._td_errors(data, self._origin)
        ratios = np.ones(len(data)) if data.ratios is None else data.ratios
        unused = np.zeros(0, bool)
        return TransitionArrays(data.rows, rewards, data.next_rows, data.terminated, ratios, unused)

    def _td_errors(self, data: Transitions, origin: np.ndarray) -> np.ndarray:
        """Starting at θ₀ is starting at zero, with θ₀'s TD errors for rewards."""
        schedule, values = self._schedule, times(data.rows, origin)
        ahead = self.discount * times(data.next_rows, origin) * ~data.terminated
        if self.discount < 1:
            returns = abs(data.rewards).max() / (1 - self.discount)
            limit = 4 * schedule.leeway * (returns + abs(values).max() + abs(ahead).max())
            schedule.value_limit = max(limit, schedule.value_limit if schedule.steps else 0)
        return data.rewards + ahead - values

    def _exact_values(self, data: Transitions) -> np.ndarray:
        equations = BellmanEquations(data, self.discount)
        fixed_point = FixedPoint(equations, ridge=0.0, tol=self.tol, solver="auto")
        return times(data.rows, fixed_point.solve().weights)

    def _wanted_steps(self, data: Transitions) -> int | None:
        return self.passes and self.passes * len(data)

    def _step_cost(self, data: Transitions) -> float:
        return row_cost(data.rows)

    def _go_over(self, batch: TransitionArrays, first: int, last: int) -> None:
        """Take the steps of `fit` that have these numbers."""
        count = len(batch.rewards)
        chunk = count * max(1, _CHUNK // count)
        for start in range(first, last, chunk):
            self._run(batch, self._order(count, start, min(start + chunk, last)))

    def _order(self, count: int, first: int, last: int) -> np.ndarray:
        """The rows for some whole passes. In order, a step would be biased by those before it."""
        passes = np.tile(np.arange(count), ((last - first) // count, 1))
        if self._shuffles():
            np.random.default_rng([self._key, first]).permuted(passes, axis=1, out=passes)
        return passes.ravel()

    def _shuffles(self) -> bool:
        return self.passes is None

    def _run(self, batch: TransitionArrays, order: np.ndarray) -> None:
        self._sweep(batch, order)
        self._check_learned()

    # Values. Forming the weights costs their full width, which sparse rows must be spared.

    def _width(self) -> int:
        self._check_learned()
        return len(self._gains)

    def _value(self, row: Row) -> float | None:
        mixture = self._mixture()
        values = values_of(row, self._table, len(mixture)) if self._origin is None else None
        return None if values is None else float(values.dot(mixture))

    def _values(self, rows: Rows) -> np.ndarray:
        few = isinstance(rows, Csr | Binary) and len(rows.indices) < len(self._gains)
        if not (few and self._interleaved):
            return times(rows, self.weights_)
        mixture = self._mixture()
        values = (as_matrix(rows) @ self._table.T)[:, : len(mixture)] @ mixture
        return values if self._origin is None else values + times(rows, self._origin)

    def _check_learned(self) -> None:
        if not len(self._gains):
            raise NotFittedError(self)
        if self._schedule.diverged:
            remedy = "" if self.step_size is None else "lower step_size or leave it out; "
            raise DivergenceError(
                f"{self._name()} diverged at step {self.steps_:,}: {remedy}if the rows are "
                "off-policy, solve exactly with LSTD or LSPI, or use GTD2"
            )

    def _name(self) -> str:
        return type(self).__name__


@dataclass(kw_only=True, eq=False)
class AveragingLearner(OnlineLearner):
    """A one-step learner whose `weights_` are a mean of its iterates (Polyak and Ruppert).

    average: "recent" weighs iterate n by about n, "all" weighs them equally, and None takes the
        last alone.
    """

    average: str | None = "recent"

    _OPTIONS = {"average": partial(check_choice, choices=AVERAGES)}

    def _vectors(self) -> int:
        return 2

    def _mixture(self) -> np.ndarray:
        power, steps = self._schedule.averaging, self._schedule.steps
        return np.array([1.0, -1 / steps**power if power and steps else 0.0])

    def _configure(self) -> None:
        super()._configure()
        self._schedule.averaging = AVERAGES[self.average]

    def _apply_option(self, name: str) -> None:
        if name == "average":
            self._restart_from_weights()
        super()._apply_option(name)

    def _restart_from_weights(self) -> None:
        """Go on as if every iterate so far had been the present `weights_`."""
        mixture = self._mixture()
        weights, self._table = mixture @ self._table[: len(mixture)], self._new_table()
        self._table[0] = weights
