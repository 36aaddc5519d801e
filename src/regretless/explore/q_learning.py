"""Q-learning (Watkins 1989), with ε-greedy exploration."""

import math
from functools import partial
from typing import ClassVar, Unpack

import numpy as np

from regretless.compiled.kernel import lean_inline, lean_kernel
from regretless.core.checks import (
    Check,
    check_flag,
    check_fraction,
)
from regretless.core.schema import Array, Field, Schema
from regretless.core.storage import stored
from regretless.explore import migrations
from regretless.explore.common.counts import NEVER, RESOLUTION
from regretless.explore.common.score import Scorecard
from regretless.explore.tabular.learner import Kernels, Learner, WorldOptions
from regretless.explore.tabular.model import (
    COUNTED,
    TabularModel,
    begin_round,
    count_step,
    planned_action,
)
from regretless.explore.tabular.world import TabularWorld, goes_on, take_step
from regretless.rows.ops import draw


@lean_inline
def observe(
    model: TabularModel,
    q: np.ndarray,
    discount: float,
    state: int,
    action: int,
    reward: float,
    after: int,
) -> int:
    """Q(s, a) += α (r + γ max Q(s′, ·) − Q(s, a)), with α = (H + 1)/(H + n) and H = 1/(1 − γ).

    The policy stays greedy, and prefers the less tried of two equal actions.
    """
    outcome = count_step(model, state, action, reward, after)
    if outcome != COUNTED:
        return outcome
    pairs, actions, horizon = model.pairs, model.clock[0].actions, 1 / (1 - discount)
    first = state * actions
    best = first + action
    ahead = q[after * actions + model.states[after].action]
    alpha = (horizon + 1) / (horizon + pairs[best].visits)
    q[best] += alpha * (reward + discount * ahead - q[best])
    for place in range(first, first + actions):
        fresher = q[place] == q[best] and pairs[place].visits < pairs[best].visits
        if pairs[place].allowed and (q[place] > q[best] or fresher):
            best = place
    model.states[state].action = best - first
    return outcome


@lean_kernel
def random_action(model: TabularModel, epsilon: float, state: int) -> int:
    """Any allowed action. A round of greedy steps follows, whose length is geometric."""
    clock = model.clock[0]
    uniform = (draw(clock.key, 2 * clock.time, RESOLUTION) + 0.5) / RESOLUTION
    wait = math.log(uniform) / math.log1p(-epsilon) if epsilon > 0 else np.inf
    begin_round(clock, clock.time + 1 + int(min(wait, NEVER / 2)))
    pairs, first, count = model.pairs, state * clock.actions, 0
    for action in range(clock.actions):
        count += pairs[first + action].allowed != 0
    left = draw(clock.key, 2 * clock.time + 1, count)
    for action in range(clock.actions):
        left -= pairs[first + action].allowed != 0
        if left < 0:
            break
    return action


@lean_kernel
def run(
    model: TabularModel,
    q: np.ndarray,
    discount: float,
    epsilon: float,
    world: TabularWorld,
    score: Scorecard,
    chance: np.random.Generator,
) -> None:
    while goes_on(model, score):
        state = score.progress[0].state
        action = planned_action(model, state)
        if action < 0:
            action = random_action(model, epsilon, state)
        reward, after = take_step(model, world, score, chance, action)
        observe(model, q, discount, state, action, reward, after)


@stored("explore.QLearning", upgrades=[migrations.q_learning_from_format_1])
class QLearning(Learner):
    """Play the action of highest Q, but at random a share `epsilon` of the time.

    Q starts as if every reward were the least of the range, or with `optimistic`, the greatest.
    `epsilon` may be set at any time, for instance to let it fall. Other keywords are `Learner`'s.
    """

    _OPTIONS: ClassVar[dict[str, Check]] = {
        "epsilon": check_fraction,
        "discount": partial(check_fraction, one=False),
        "optimistic": check_flag,
    }
    _SCHEMA: ClassVar[Schema] = {"q": Field("_q", Array(float, "pairs"), fitted=True)}

    def __init__(
        self,
        *,
        epsilon: float = 0.1,
        discount: float = 0.99,
        optimistic: bool = False,
        **world: Unpack[WorldOptions],
    ) -> None:
        self.epsilon, self.discount, self.optimistic = epsilon, discount, optimistic
        super().__init__(**world)

    @property
    def q_values_(self) -> np.ndarray:
        """S × A, with −∞ for actions that are not allowed."""
        allowed, rest = self._allowed, 1 - self.discount
        return np.where(
            allowed, self._unscaled(self._q * rest).reshape(allowed.shape) / rest, -np.inf
        )

    def _apply_option(self, name: str) -> None:
        if name != "epsilon":
            super()._apply_option(name)
        elif self._states:  # a geometric wait has no memory, so it can be drawn again
            with self._lock:
                wait = int(self._rng.geometric(self.epsilon)) - 1 if self.epsilon else NEVER
                self._model.clock["deadline"] = min(self.steps_ + wait, NEVER)
                vars(self).pop("_plan", None)  # which holds the old value

    def _make_tables(self) -> None:
        self._q = np.full(len(self._model.pairs), self.optimistic / (1 - self.discount))
        self._model.pairs["limit"] = NEVER

    def _kernels(self) -> Kernels:
        given = self._model, self._q, self.discount
        choose = partial(random_action, self._model, self.epsilon)
        return Kernels(choose, partial(observe, *given), partial(run, *given, self.epsilon))
