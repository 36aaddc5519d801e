"""R-max (Brafman and Tennenholtz 2002)."""

from functools import partial
from typing import ClassVar, Unpack

import numpy as np

from regretless.compiled.kernel import lean_kernel
from regretless.core.checks import (
    Check,
    check_count,
)
from regretless.core.storage import stored
from regretless.explore import migrations
from regretless.explore.common.counts import NEVER
from regretless.explore.common.score import Scorecard
from regretless.explore.tabular.confidence import NO_SETS, ConfidenceSets
from regretless.explore.tabular.learner import LONGEST_RUN, Kernels, Learner, WorldOptions
from regretless.explore.tabular.model import (
    TabularModel,
    begin_round,
    count_step,
    planned_action,
)
from regretless.explore.tabular.value_iteration import EXACT, iterate, use_estimates
from regretless.explore.tabular.world import TabularWorld, goes_on, take_step


@lean_kernel
def plan(model: TabularModel, sets: ConfidenceSets, known: int, state: int) -> int:
    """Begin a round in the model where a pair with under `known` visits stays put and pays 1."""
    for place in range(len(model.pairs)):
        pair = model.pairs[place]
        use_estimates(model, place, pair.visits >= known, 1.0)
        pair.limit = NEVER if pair.visits >= known else known
    begin_round(model.clock[0], NEVER)
    iterate(model, sets, 1.0, EXACT)
    return model.states[state].action


@lean_kernel
def run(
    model: TabularModel,
    sets: ConfidenceSets,
    known: int,
    world: TabularWorld,
    score: Scorecard,
    chance: np.random.Generator,
) -> None:
    while goes_on(model, score):
        state = score.progress[0].state
        action = planned_action(model, state)
        if action < 0:
            action = plan(model, sets, known, state)
        reward, after = take_step(model, world, score, chance, action)
        count_step(model, state, action, reward, after)


@stored("explore.RMax", upgrades=[migrations.rmax_from_format_1])
class RMax(Learner):
    """Take a pair that was tried fewer than `known` times to pay the most for ever.

    It plans again whenever a pair becomes known. Other keywords are `Learner`'s.
    """

    _OPTIONS: ClassVar[dict[str, Check]] = {
        "known": partial(check_count, least=1, most=LONGEST_RUN)
    }

    def __init__(self, *, known: int = 20, **world: Unpack[WorldOptions]) -> None:
        self.known = known
        super().__init__(**world)

    def _kernels(self) -> Kernels:
        given = self._model, NO_SETS, self.known
        return Kernels(
            partial(plan, *given), partial(count_step, self._model), partial(run, *given)
        )
