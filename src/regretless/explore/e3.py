"""E³: explicit explore or exploit (Kearns and Singh 2002)."""

from functools import partial
from typing import ClassVar, NamedTuple, Unpack

import numpy as np

from regretless.compiled.kernel import lean_inline, lean_kernel
from regretless.core.checks import (
    Check,
    check_count,
    check_fraction,
    optional,
)
from regretless.core.storage import stored
from regretless.explore import migrations
from regretless.explore.common.counts import NEVER, moves_of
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


class Escapes(NamedTuple):
    """The options of `E3`, and each state's chance of reaching one that is not yet known."""

    known: int
    horizon: int
    threshold: float
    chances: np.ndarray


@lean_kernel
def plan(model: TabularModel, sets: ConfidenceSets, escapes: Escapes, state: int) -> int:
    """Wander in an unknown state. Exploit the known ones, unless leaving them is likely enough."""
    clock, states, pairs = model.clock[0], model.states, model.pairs
    least = _least_tried(model, state)
    if pairs[least].visits < escapes.known:
        return least - state * clock.actions
    for s in range(len(states)):
        known = states[s].action < 0 or pairs[_least_tried(model, s)].visits >= escapes.known
        escapes.chances[s] = 0.0 if known else 1.0
        for place in range(s * clock.actions, (s + 1) * clock.actions):
            use_estimates(model, place, known, 0.0)
            pairs[place].limit = NEVER if known else 0
    begin_round(clock, NEVER)
    for _ in range(20 * escapes.horizon + len(states)):
        if _sweep_escapes(model, escapes, np.inf) < 1e-4 / escapes.horizon:
            break
    exploits = False
    for s in range(len(states)):
        exploits |= states[s].action >= 0 and escapes.chances[s] <= escapes.threshold
    if exploits:
        iterate(model, sets, 1.0, EXACT)
    _sweep_escapes(model, escapes, escapes.threshold)
    return states[state].action


@lean_kernel
def _sweep_escapes(model: TabularModel, escapes: Escapes, threshold: float) -> float:
    """One sweep for the best chance of reaching an unknown state; return the largest rise.

    The attempt ends at each step with chance 1/horizon. A state whose chance is above `threshold`
    takes the action that gives it.
    """
    clock, states, pairs, moves = model.clock[0], model.states, model.pairs, model.moves
    chances, rise = escapes.chances, 0.0
    for s in range(len(states)):
        if states[s].action < 0 or chances[s] == 1:
            continue
        best, choice = 0.0, states[s].action
        for a in range(clock.actions):
            chance = 0.0
            for k in moves_of(pairs[s * clock.actions + a]):
                chance += moves[k].chance * chances[moves[k].after]
            best, choice = max(best, chance), a if chance > best else choice
        best *= 1 - 1 / escapes.horizon
        if best > threshold:
            states[s].action = choice
        rise, chances[s] = max(rise, best - chances[s]), best
    clock.work += len(pairs)
    return rise


@lean_inline
def _least_tried(model: TabularModel, state: int) -> int:
    """The place of the state's pair with the fewest visits."""
    pairs, first = model.pairs, state * model.clock[0].actions
    least = first + model.states[state].action
    for place in range(first, first + model.clock[0].actions):
        if pairs[place].allowed and pairs[place].visits < pairs[least].visits:
            least = place
    return least


@lean_kernel
def run(
    model: TabularModel,
    sets: ConfidenceSets,
    escapes: Escapes,
    world: TabularWorld,
    score: Scorecard,
    chance: np.random.Generator,
) -> None:
    while goes_on(model, score):
        state = score.progress[0].state
        action = planned_action(model, state)
        if action < 0:
            action = plan(model, sets, escapes, state)
        reward, after = take_step(model, world, score, chance, action)
        count_step(model, state, action, reward, after)


@stored("explore.E3", upgrades=[migrations.e3_from_format_1])
class E3(Learner):
    """Head for unknown states if that is likely to work, and otherwise exploit.

    A state is known once each action was tried `known` times; until then it plays the least tried.
    From a known state it heads for an unknown one if the chance of arriving within about `horizon`
    steps (by default 10 for each state) is above `threshold`. Other keywords are `Learner`'s.
    """

    _OPTIONS: ClassVar[dict[str, Check]] = {
        "known": partial(check_count, least=1, most=LONGEST_RUN),
        "horizon": optional(partial(check_count, least=2, most=LONGEST_RUN)),
        "threshold": partial(check_fraction, one=False),
    }

    def __init__(
        self,
        *,
        known: int = 20,
        horizon: int | None = None,
        threshold: float = 0.05,
        **world: Unpack[WorldOptions],
    ) -> None:
        self.known, self.horizon, self.threshold = known, horizon, threshold
        super().__init__(**world)

    def _kernels(self) -> Kernels:
        horizon, chances = self.horizon or 10 * self._states, np.zeros(self._states)
        given = self._model, NO_SETS, Escapes(self.known, horizon, self.threshold, chances)
        return Kernels(
            partial(plan, *given), partial(count_step, self._model), partial(run, *given)
        )
