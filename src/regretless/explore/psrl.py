"""Posterior sampling (Strens 2000; Osband, Russo and Van Roy 2013)."""

import math
from functools import partial
from typing import ClassVar, NamedTuple, Unpack

import numpy as np

from regretless.compiled.kernel import lean_inline, lean_kernel
from regretless.compiled.records import Struct
from regretless.core.checks import (
    Check,
    check_flag,
    check_number,
)
from regretless.core.storage import stored
from regretless.explore import migrations
from regretless.explore.common.counts import moves_of
from regretless.explore.common.score import Scorecard
from regretless.explore.tabular.confidence import NO_SETS, ConfidenceSets
from regretless.explore.tabular.learner import Kernels, Learner, WorldOptions
from regretless.explore.tabular.model import (
    TabularModel,
    begin_round,
    count_step,
    mean_reward,
    planned_action,
    two_rewards,
)
from regretless.explore.tabular.value_iteration import iterate
from regretless.explore.tabular.world import TabularWorld, goes_on, take_step

_ROUND_SHARE = 0.04  # of the time so far: the longest that a draw is kept


class ModelPosterior(NamedTuple):
    """The options of `PSRL`, and its generator."""

    prior: float
    sparse_rewards: bool
    rng: np.random.Generator


@lean_kernel
def plan(model: TabularModel, sets: ConfidenceSets, posterior: ModelPosterior, state: int) -> int:
    """Begin a round with the best policy of a model drawn from the posterior."""
    clock, states = model.clock[0], len(model.states)
    odds = _odds_of_never_paying(model) if posterior.sparse_rewards else 0.0
    for place in range(len(model.pairs)):
        pair = model.pairs[place]
        if pair.allowed:
            pair.reward = _draw_reward(pair, odds, posterior.rng)
            _draw_moves(model, place, posterior.prior, posterior.rng)
            pair.limit, pair.ceiling = max(1, 2 * pair.visits), np.inf
    begin_round(clock, clock.time + states + int(clock.time * _ROUND_SHARE))
    # A draw may hide its best reward behind a chance too small to wait for, hence a discount.
    horizon = 10 * states + math.sqrt(clock.time)
    iterate(model, sets, 1 - 1 / horizon, 1 / math.sqrt(clock.time + 1))
    return model.states[state].action


@lean_inline
def _odds_of_never_paying(model: TabularModel) -> float:
    """The odds among the tried pairs, times twice the reward per step so far."""
    unpaid, paid, earned = 1, 1, 0.0
    for pair in model.pairs:
        mean = mean_reward(pair)
        unpaid += pair.visits > 0 and mean == 0
        paid += mean > 0
        earned += mean * pair.visits
    return 2 * earned / max(model.clock[0].time, 1) * unpaid / paid


@lean_inline
def _draw_reward(pair: Struct, odds: float, rng: np.random.Generator) -> float:
    """`odds` are those of never paying. n zeros have chance 1/(n + 1) under the uniform prior."""
    n, (low, ones) = pair.visits, two_rewards(pair)
    if n > 0 and mean_reward(pair) == 0 and rng.random() * (odds * (n + 1) + 1) > 1:
        return 0.0
    high, middle = rng.standard_gamma(1 + n * ones), rng.standard_gamma(n * (1 - ones))
    return (high + middle * low) / (high + middle + rng.standard_gamma(1.0))


@lean_inline
def _draw_moves(model: TabularModel, place: int, prior: float, rng: np.random.Generator) -> None:
    """Dirichlet(counts + α/S) is a mixture of Dirichlet(counts) and a Dirichlet process.

    The process is drawn by breaking a stick, whose last piece takes what is left.
    """
    _, states, pairs, moves, jumps = model
    unseen = whole = rng.standard_gamma(prior) + 1e-300
    for k in moves_of(pairs[place]):
        moves[k].chance = rng.standard_gamma(np.float64(moves[k].count))
        whole += moves[k].chance
    for k in moves_of(pairs[place]):
        moves[k].chance /= whole
    left = unseen / whole
    for j in range(jumps.shape[1]):
        after = int(rng.random() * len(states))
        while states[after].action < 0:
            after = int(rng.random() * len(states))
        rest = left * rng.random() ** (1 / prior) if j + 1 < jumps.shape[1] else 0.0
        jumps[place, j].after, jumps[place, j].chance, left = after, left - rest, rest


@lean_kernel
def run(
    model: TabularModel,
    sets: ConfidenceSets,
    posterior: ModelPosterior,
    world: TabularWorld,
    score: Scorecard,
    chance: np.random.Generator,
) -> None:
    while goes_on(model, score):
        state = score.progress[0].state
        action = planned_action(model, state)
        if action < 0:
            action = plan(model, sets, posterior, state)
        reward, after = take_step(model, world, score, chance, action)
        count_step(model, state, action, reward, after)


@stored("explore.PSRL", upgrades=[migrations.psrl_from_format_1])
class PSRL(Learner):
    """Play the best policy of a model drawn from the posterior, round by round.

    Transitions are Dirichlet(counts + `prior`/S). A mean reward weighs the rewards seen, with a 0
    and a 1 added, by a flat Dirichlet: that is Beta(1 + won, 1 + missed) for rewards of 0 and 1,
    and narrower for steadier ones, which stand in by two values of the same mean and variance.

    With `sparse_rewards`, a tried pair that has never paid may be one that never does. The prior
    odds of that are those among the tried pairs, times twice the reward per step so far: while
    little is being earned, little is lost by doubting it. A round ends when a pair's visits have
    doubled or the run has grown by 4%. Other keywords are `Learner`'s.
    """

    _OPTIONS: ClassVar[dict[str, Check]] = {
        "prior": partial(check_number, least=1e-3, most=10),
        "sparse_rewards": check_flag,
    }
    _JUMPS = 4

    def __init__(
        self, *, prior: float = 0.5, sparse_rewards: bool = True, **world: Unpack[WorldOptions]
    ) -> None:
        self.prior, self.sparse_rewards = prior, sparse_rewards
        super().__init__(**world)

    def _kernels(self) -> Kernels:
        known = self._model, NO_SETS, ModelPosterior(self.prior, self.sparse_rewards, self._rng)
        return Kernels(
            partial(plan, *known), partial(count_step, self._model), partial(run, *known)
        )
