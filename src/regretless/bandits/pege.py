"""Phased exploration and greedy exploitation (Rusmevichientong and Tsitsiklis 2010).

Cycle m plays each arm of a basis once, then the greedy arm m times. Only the basis pulls teach θ,
so a choice's note says whether it was one.
"""

import math
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from regretless.bandits import migrations
from regretless.bandits.base.bandit import Bandit
from regretless.bandits.base.tallies import TallyModel, count_reward
from regretless.bandits.engine.model import LOOK, NEVER, Model, Offer, Settings, Sheet
from regretless.bandits.offers.arms import ArmsLike
from regretless.bandits.offers.encoding import ModelColumns
from regretless.bandits.offers.limits import LARGEST, check_bytes
from regretless.bandits.offers.matrices import Matrix, Row, Table
from regretless.compiled.kernel import kernel
from regretless.compiled.records import Struct
from regretless.core.checks import check_choice, check_count, optional
from regretless.core.choice import Choice
from regretless.core.errors import InputError
from regretless.core.schema import Array, State, expect
from regretless.core.storage import stored
from regretless.regression.kernels import descent as steps
from regretless.regression.kernels.descent import (
    Descent,
    SavedDescent,
    has_room,
    store_row,
    take_steps,
)
from regretless.regression.least_squares import back_substitute, rotate_in
from regretless.regression.stochastic import FastGD
from regretless.rows import Dense, add_scaled, as_matrix, dot, squared_norm

_RATE = 3.4  # patience × λmin, in the middle of the range for which fast GD's rate is proved
_WIDEST_BALL = 11_585  # whose basis and factor take 2 GB

# Where a cycle stands: its basis pulls so far, its greedy pulls to come, and the cycles before it.
_FOUND, _GREEDY_LEFT, _CYCLES = range(3)

_count_reward = kernel(inline=True)(count_reward)


@kernel(inline=True)
def _advance(cycle: np.ndarray, explores: bool) -> None:
    if explores:
        cycle[_FOUND] += 1
    elif cycle[_GREEDY_LEFT] > 0:
        cycle[_GREEDY_LEFT] -= 1
    else:  # the first of this cycle's greedy pulls
        cycle[_FOUND], cycle[_GREEDY_LEFT] = 0, cycle[_CYCLES]
        cycle[_CYCLES] += 1


class PhasedArrays(NamedTuple):
    cycle: np.ndarray
    basis: np.ndarray  # orthonormal, spanning the arms that this cycle has explored
    theta: np.ndarray
    factor: np.ndarray  # of the exact solution; empty for fast GD
    descent: Descent
    columns: np.ndarray  # 0, 1, 2, …
    joined: np.ndarray  # scratch for a row and its reward

    def score(self, sheet: Sheet, offer: Offer, count: int, purpose: int) -> bool:
        """The first arm that lies furthest from the span of the basis is explored, if any does."""
        arms, found, novel, furthest = Dense(offer.features), self.cycle[_FOUND], -1, 0.0
        explores = self.cycle[_GREEDY_LEFT] == 0 and found < len(self.theta)
        for arm in range(count):
            away = whole = squared_norm(arms, arm)
            if not whole <= LARGEST**5:
                return False
            sheet.means[arm] = sheet.scores[arm, 0] = dot(arms, arm, self.theta)
            for axis in range(found * explores):
                away -= dot(arms, arm, self.basis[axis]) ** 2
            if explores and away > furthest * (1 + 1e-9) and away > whole * 1e-13:
                novel, furthest = arm, away
        if novel >= 0:
            sheet.scores[novel, 0] = np.inf
        if purpose != LOOK:
            if novel >= 0:
                _orthonormalise(arms.data[novel], self.basis, found)
            sheet.state[0].note = novel >= 0
            _advance(self.cycle, novel >= 0)
        return True

    def update(
        self, state: Struct, row: Row, context: Row, slot: int, reward: float, note: int
    ) -> bool:
        descent, factor, width = self.descent, self.factor, len(row)
        if note and not len(factor):
            if not has_room(descent, width):
                return False
            store_row(descent, self.columns, row, reward)
            take_steps(descent, 1)
            for j in range(width):
                self.theta[j] = descent.state[0].a * descent.w[j]
        elif note:
            largest, self.joined[width] = 0.0, reward
            for j in range(width):
                self.joined[j], largest = row[j], max(largest, abs(row[j]))
            for j in range(width * (factor[0, 0] == 0)):
                factor[j, j] = 1e-7 * largest  # a ridge for directions that no arm has
            if factor[0, 0] != 0:
                rotate_in(factor, self.joined)
                back_substitute(factor, self.theta)
        return True


@kernel
def _orthonormalise(row: np.ndarray, basis: np.ndarray, found: int) -> None:
    """Make basis[found] the part of `row` that the earlier axes lack, by Gram–Schmidt."""
    axes, axis = Dense(basis), basis[found]
    for j in range(len(row)):
        axis[j] = row[j]
    for turn in range(2 * found):  # twice, for what rounding leaves the first time
        add_scaled(axes, turn % found, -dot(axes, turn % found, axis), axis)
    length = math.sqrt(squared_norm(axes, found))
    for j in range(len(row)):
        axis[j] /= length


@stored("bandits.PhasedModel")
class PhasedModel(Model):
    Arrays = PhasedArrays
    _ARGUMENTS = ("layout", "settings", "fast")
    _SCHEMA = {
        "fast": bool,
        "cycle": Array(np.int64, 3, least=0),
        "theta": Array(float, None),
        **dict.fromkeys(("basis", "factor"), Array(float, None, None)),
        "descent": SavedDescent(),
    }

    def __init__(self, layout: ModelColumns, settings: Settings, fast: bool) -> None:
        super().__init__(layout, settings)
        width, self.fast, self.state["adaptive"] = layout.features, fast, 0
        check_bytes(16 * width**2, f"a basis for {width:,} features", "use FastLinUCB")
        solver = FastGD(ridge=0, decay=1, step_size=0.25, patience=4 * width, seed=settings.seed)
        self.descent = steps.new_descent(width, **solver.settings)
        self.cycle, self.theta = np.zeros(3, np.int64), np.zeros(width)
        self.basis = np.zeros((width, width))
        self.factor = np.zeros((0, 0) if fast else (width + 1, width + 1))
        self.columns, self.joined = np.arange(width, dtype=np.uint32), np.empty(width + 1)
        self._bind()

    def prepare(self, features: Matrix, contexts: Matrix) -> None:
        self.descent = steps.with_room(self.descent, 1, self.layout.features)
        self._bind()

    def maintain(self, keep: float = 1.0) -> None:
        """Fit fast GD's steps to the basis. The first cycle is enough where the arms stay."""
        if keep < 1:
            raise InputError("PEGE cannot forget; use LinUCB")
        rows, solver = steps.stored_rows(self.descent), self.descent.state
        if solver["longest"][0] > 0:
            matrix = as_matrix(rows).toarray()
            spectrum = np.linalg.eigvalsh(matrix.T @ matrix / len(matrix) / solver["longest"][0])
            # Rounded up, so that LAPACK's last digits cannot reach a resumed run.
            solver["patience"] = math.ceil(_RATE / spectrum[spectrum > 1e-9].min(initial=1.0))
        wanted = max(4 * int(self.state["learned"]), self.layout.features)
        self.state["due"] = wanted if self.fast else NEVER

    def weights(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return self.theta.copy(), np.zeros((1, 0)), np.zeros(1)

    def _restore(self, state: State) -> None:
        descent = state.pop("descent")
        super()._restore(state)
        expect(len(descent.w) == self.layout.features, "the solver")
        self.descent = descent
        self._bind()


class PhasedTallies(NamedTuple):
    plays: np.ndarray
    means: np.ndarray
    overall: np.ndarray
    explored: np.ndarray  # the cycles in which each arm has had its basis pull
    cycle: np.ndarray

    def score(self, sheet: Sheet, offer: Offer, count: int, purpose: int) -> bool:
        novel, cycle = -1, self.cycle
        for arm in range(count - 1, -1, -1):
            sheet.means[arm] = sheet.scores[arm, 0] = self.means[offer.slots[arm]]
            if cycle[_GREEDY_LEFT] == 0 and self.explored[offer.slots[arm]] <= cycle[_CYCLES]:
                novel = arm
        if novel >= 0:
            sheet.scores[novel, 0] = np.inf
        if purpose != LOOK:
            if novel >= 0:
                self.explored[offer.slots[novel]] = cycle[_CYCLES] + 1
            sheet.state[0].note = novel >= 0
            _advance(cycle, novel >= 0)
        return True

    def update(
        self, state: Struct, row: Row, context: Row, slot: int, reward: float, note: int
    ) -> bool:
        return not note or _count_reward(self, state, row, context, slot, reward, note)  # type: ignore[arg-type]


@stored("bandits.PhasedTallyModel")
class PhasedTallyModel(TallyModel):
    """For named arms, each of which is its own axis. So θ is their means."""

    Arrays = PhasedTallies

    _BY_SLOT = (*TallyModel._BY_SLOT, "explored")
    _SCHEMA = {"explored": Array(float, None), "cycle": Array(np.int64, 3, least=0)}

    def __init__(self, layout: ModelColumns, settings: Settings) -> None:
        self.explored, self.cycle = np.zeros(0), np.zeros(3, np.int64)
        super().__init__(layout, settings)


@stored("bandits.PEGE", upgrades=[partial(migrations.bandit, phased=PhasedModel)])
class PEGE(Bandit):
    """Cycle m plays each arm of a basis once, then the greedy arm m times.

    Rusmevichientong and Tsitsiklis (2010). Only the basis pulls teach θ. The basis is picked from
    the offer, each arm as far as can be from the span of those before it. Regret grows as d√T.
    Taught by a log of named actions, it takes each for an axis and ignores the context.

    method: "exact" solves the least squares; "gd" takes one step of fast GD at each basis pull.
    ball: the arms are all unit vectors with this many entries. Then `choose` takes no offer, and
        `choice.arm` is the vector.
    exploration: 0 by default, as a constant floor would make the regret linear.

    >>> bandit, theta = PEGE(ball=2, seed=0), np.array([3.0, 4.0])
    >>> for _ in range(3):
    ...     choice = bandit.choose()
    ...     bandit.learn(choice, choice.arm @ theta)
    >>> choice.arm.round(6)
    array([0.6, 0.8])
    """

    _OPTIONS = {
        "method": partial(check_choice, choices=("exact", "gd")),
        "ball": optional(partial(check_count, least=1, most=_WIDEST_BALL)),
    }

    def __init__(
        self,
        *,
        method: str = "exact",
        ball: int | None = None,
        catalogue: Table = None,
        exploration: float = 0.0,
        seed: int | None = None,
    ) -> None:
        super().__init__(catalogue=catalogue, exploration=exploration, seed=seed)
        self.method, self.ball = method, ball
        if ball is not None and catalogue is not None:
            raise InputError("the arms are a ball or a catalogue; give one of the two")

    def _uses_features(self, named: bool) -> bool:
        return not named

    def _new_model(
        self, layout: ModelColumns, settings: Settings, slots: int, sparse: bool
    ) -> Model:
        if layout.arms:
            return PhasedTallyModel(layout, settings)
        return PhasedModel(layout, settings, self.method == "gd")

    def choose(
        self,
        features: Table = None,
        *,
        context: Table = None,
        rows: ArrayLike | None = None,
        arms: ArmsLike | None = None,
    ) -> Choice:
        if (width := self.ball) is None:
            return super().choose(features, context=context, rows=rows, arms=arms)
        if any(part is not None for part in (features, context, rows, arms)):
            raise InputError("this bandit's arms are the unit ball; call `choose()` with no offer")
        # The axes, and the one other point of the ball that can be the greedy arm.
        points = np.eye(width + 1, width)
        theta = points[0] if self._runner is None else self.weights_
        points[-1] = theta / (np.linalg.norm(theta) or 1.0)
        choice = super().choose(points)
        choice.arm = points[choice.index]
        return choice
