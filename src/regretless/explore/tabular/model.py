"""What every tabular learner holds: its counts, and the model and policy that it follows.

Rewards are scaled to [0, 1] on the way in. Pair number s × actions + a is action a in state s.
A learner follows one policy for a round of steps, and then plans again.
"""

from typing import NamedTuple

import numpy as np

from regretless.compiled.kernel import lean_inline
from regretless.compiled.records import Struct
from regretless.core.schema import Array, Record, expect
from regretless.explore.common.counts import (
    MOVE,
    NEVER,
    PAIR_COUNTS,
    add_step,
    counts_fit,
    record_type,
    within,
)

COUNTED, NO_ROOM, IMPOSSIBLE = range(3)  # what became of a step

# The counts are of the steps from `since` up to `time`. The present round `began` at a step, and
# ends by its `deadline`. `used` places of `moves` are taken. `work` measures the computing since
# Python last had a turn. `key` seeds the draws that cannot afford a generator. Rewards run from
# `low` to `high`. `communicating` says that every state is known to be reachable from every other.
# The last value iteration found the `gain`, and may have `converged`.
CLOCK = record_type(
    "actions allowed_pairs time since rounds began deadline used work key communicating converged",
    "low high gain",
)
# `action` is the policy, or −1 for a state that never occurs. Value iteration covers the states
# that are `planned`, and keeps their `value`, its last `change` and its `previous` one.
STATE = record_type("action planned", "value change previous")
# In the learner's model a pair pays `reward`, and its action value is at most `ceiling`.
PAIR = record_type(f"{PAIR_COUNTS[0]} allowed", f"{PAIR_COUNTS[1]} reward ceiling")
# A move that the learner's model has, though it may never have been seen.
JUMP = record_type("after", "chance")


class TabularModel(NamedTuple):
    clock: np.ndarray  # one record
    states: np.ndarray
    pairs: np.ndarray
    moves: np.ndarray
    jumps: np.ndarray  # pairs × a few


MODEL_SCHEMA = Record(
    {
        "clock": Array(CLOCK, 1, finite=False),
        "states": Array(STATE, "states", finite=False, empty=False),
        "pairs": Array(PAIR, "pairs", finite=False, empty=False),
        "moves": Array(MOVE, "moves", finite=False),
        "jumps": Array(JUMP, "pairs", None, finite=False),
    },
    make=TabularModel,
)


def blank_model(allowed: np.ndarray, rewards: tuple[float, float], jumps: int) -> TabularModel:
    """A model that has seen nothing. `allowed` is states × actions."""
    shapes: tuple = 1, len(allowed), allowed.size, 64, (allowed.size, jumps)
    clock, states, pairs, *_ = model = TabularModel(
        *map(np.zeros, shapes, (CLOCK, STATE, PAIR, MOVE, JUMP))
    )
    clock["actions"], clock["allowed_pairs"] = allowed.shape[1], allowed.sum()
    clock["low"], clock["high"] = rewards
    states["planned"], pairs["allowed"] = allowed.any(axis=1), allowed.reshape(-1)
    states["action"] = np.where(states["planned"], allowed.argmax(axis=1), -1)
    return model


def check_model(model: TabularModel, jumps: int) -> None:
    """Refuse a loaded model on which a kernel would read out of bounds, or never end."""
    (clock,), states, pairs, moves, _ = model
    count, policy = len(states), states["action"]
    expect(model.jumps.shape == (count * int(clock["actions"]), jumps), "the count of actions")
    expect(0 <= clock["since"] <= clock["time"] <= NEVER, "the time")
    expect(0 <= clock["rounds"] <= NEVER, "the count of rounds")
    expect(0 < clock["high"] - clock["low"] < np.inf, "the range of the rewards")
    expect(within(policy, -1, clock["actions"] - 1), "the policy")
    allowed = pairs["allowed"].reshape(count, -1) != 0
    played = np.where(policy < 0, ~allowed.any(axis=1), allowed[np.arange(count), policy])
    expect(played.all() and 0 < allowed.sum() == clock["allowed_pairs"], "the policy")
    expect(states["planned"].any() and not states["planned"][policy < 0].any(), "the plan")
    expect(not pairs["length"][pairs["allowed"] == 0].any(), "a count")
    expect(counts_fit(pairs, moves, int(clock["used"]), count), "a count")
    expect(within(model.jumps["after"], 0, count - 1), "a jump")
    for name in ("first", "total", "squares"):
        expect(within(pairs[name], -NEVER, NEVER), "a sum of rewards")


@lean_inline
def planned_action(model: TabularModel, state: int) -> int:
    """The policy's action; or −1 if the round is over, or −2 in a state that never occurs."""
    clock, action = model.clock[0], model.states[np.uint64(state)].action
    if action < 0 or clock.time >= clock.deadline:
        return -2 if action < 0 else -1
    pair = model.pairs[np.uint64(state * clock.actions + action)]
    return action if pair.visits < pair.limit else -1


@lean_inline
def begin_round(clock: Struct, deadline: int) -> None:
    clock.rounds, clock.began, clock.deadline = clock.rounds + 1, clock.time, deadline


@lean_inline
def count_step(model: TabularModel, state: int, action: int, reward: float, after: int) -> int:
    """Add a step to the counts, and say what became of it."""
    clock = model.clock[0]
    pair = model.pairs[np.uint64(state * clock.actions + action)]
    if not pair.allowed or model.states[np.uint64(after)].action < 0:
        return IMPOSSIBLE
    return COUNTED if add_step(clock, pair, model.moves, reward, after) else NO_ROOM


@lean_inline
def mean_reward(pair: Struct) -> float:
    return min(max(pair.first + pair.total / max(pair.visits, 1), 0.0), 1.0)


@lean_inline
def two_rewards(pair: Struct) -> tuple[float, float]:
    """The low value, and the share of 1s, of two-valued rewards with this mean and variance."""
    n, mean = max(pair.visits, 1), mean_reward(pair)
    variance = min(max(pair.squares / n - (pair.total / n) ** 2, 0.0), mean * (1 - mean))
    if variance == 0:
        return mean, 0.0
    return max(mean - variance / (1 - mean), 0.0), variance / (variance + (1 - mean) ** 2)
