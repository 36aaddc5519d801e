"""A known MDP as a compiled world, in which a learner that does not know it takes steps."""

from functools import reduce
from operator import add
from typing import NamedTuple

import numpy as np

from regretless.compiled.kernel import lean_inline
from regretless.explore.common.score import PAUSE_WORK, Scorecard, add_to_score
from regretless.explore.tabular.model import TabularModel
from regretless.mdp import MDP
from regretless.mdp.algorithms.graph import reachable, strong_components

_SHORT_ROW = np.uint64(8)


class TabularWorld(NamedTuple):
    """A pair's outcomes are those from indptr[pair] up to indptr[pair + 1]."""

    indptr: np.ndarray
    after: np.ndarray  # by outcome
    cumulative: np.ndarray  # the chance of this outcome or an earlier one of its pair
    reward: np.ndarray  # by outcome
    costs: np.ndarray  # by pair: its gap, which here is finite even where it loses gain for good
    gaps: np.ndarray
    gain: np.ndarray
    noise: tuple[float, float]  # the two values of a noisy reward, which are equal for no noise


def as_world(mdp: MDP, noise: tuple[float, float]) -> TabularWorld:
    best, moves = mdp.solve_average(), mdp.transitions
    costs = np.where(mdp.allowed, best.gaps, 0.0)
    if (losing := np.isinf(costs)).any():
        costs[losing] = ((best.gain + best.bias)[:, None] - mdp.q_values(best.bias, 1))[losing]
    cumulative, lengths = moves.data.copy(), np.diff(moves.indptr)
    for length in np.unique(lengths[lengths > 1]):
        rows = moves.indptr[:-1][lengths == length, None] + np.arange(length)
        cumulative[rows] = cumulative[rows].cumsum(axis=1)
    outcomes = moves.indices.astype(np.int64), cumulative, mdp.transition_rewards.copy()
    indptr = moves.indptr.astype(np.uint64)
    return TabularWorld(indptr, *outcomes, costs.reshape(-1), best.gaps, best.gain, noise)


class Outline(NamedTuple):
    """All that a learner is told of a world."""

    allowed: np.ndarray  # states × actions; none in a state that cannot occur
    rewards: tuple[float, float]  # their range
    communicating: bool = False  # whether each state that occurs can be reached from all others


def outline_of(mdps: list[MDP]) -> Outline:
    """The outline of a run that starts in the first model, and may go on in the others."""
    occurs = reachable(reduce(add, (mdp.transitions for mdp in mdps)), mdps[0].start)
    ranges = np.array([mdp.reward_range for mdp in mdps])
    return Outline(
        mdps[0].allowed & occurs[:, None],
        (float(ranges.min()), float(ranges.max())),
        all(np.ptp(strong_components(mdp.transitions)[occurs]) == 0 for mdp in mdps),
    )


@lean_inline
def goes_on(model: TabularModel, score: Scorecard) -> bool:
    """Whether to take another step, or return to Python: at the end, for a pause, or for room."""
    clock, progress = model.clock[0], score.progress[0]
    clock.work += 1
    has_room = clock.used <= len(model.moves) - 2 * len(model.states)
    return (progress.step < progress.until) & (clock.work < PAUSE_WORK) & has_room


@lean_inline
def take_step(
    model: TabularModel,
    world: TabularWorld,
    score: Scorecard,
    chance: np.random.Generator,
    action: int,
) -> tuple[float, int]:
    """Play `action` and score it. Return the reward, scaled to [0, 1], and the next state."""
    clock, progress = model.clock[0], score.progress[0]
    state, (low, high) = np.uint64(progress.state), world.noise
    pair = progress.state * clock.actions + action
    outcome = _outcome(world, np.uint64(pair), chance.random())
    reward, progress.state = world.reward[outcome], world.after[outcome]
    if low < high:
        reward = high if low + chance.random() * (high - low) < reward else low
    gap = world.costs[np.uint64(pair)] + (progress.gain - world.gain[state])
    add_to_score(score, pair, reward, gap)
    return min((reward - clock.low) / (clock.high - clock.low), 1.0), world.after[outcome]


@lean_inline
def _outcome(world: TabularWorld, pair: np.uint64, draw: float) -> np.uint64:
    """The outcome whose stretch of [0, 1) holds `draw`: by bisection, and then with no branches."""
    one = np.uint64(1)
    low, high = world.indptr[pair], world.indptr[pair + one] - one
    while high - low > _SHORT_ROW:
        middle = (low + high) >> one
        low, high = (middle + one, high) if draw >= world.cumulative[middle] else (low, middle)
    place = k = low
    while k < high:
        place += np.uint64(draw >= world.cumulative[k])
        k += one
    return place
