"""A `Drift` as a compiled world, which keeps the score of a learner of continuous spaces."""

from typing import NamedTuple

import numpy as np

from regretless.compiled.kernel import lean_inline, lean_kernel
from regretless.explore.cells import Map, choose, count_step, needs_room
from regretless.explore.worlds import PAUSE_WORK, Score
from regretless.mdp import Drift


class Stream(NamedTuple):
    fields: np.ndarray  # states × actions × (move, reward, gap)
    noise: float


def as_stream(world: Drift) -> Stream:
    """An action that loses gain for good is charged the largest finite gap."""
    gaps = world._solved[1]
    costs = gaps.clip(max=gaps[np.isfinite(gaps)].max())
    return Stream(np.dstack([world._fields, costs]), world.noise)


@lean_inline
def outcome(
    stream: Stream, state: float, action: float, luck: np.random.Generator
) -> tuple[float, float, float, int]:
    """The next state, the reward, the gap and the nearest point, for an action scaled to [0, 1]."""
    rows, columns, _ = stream.fields.shape
    x, a = state * (rows - 1), action * (columns - 1)
    i, j = min(max(int(x), 0), rows - 2), min(max(int(a), 0), columns - 2)
    move = reward = gap = 0.0
    for up in range(2):
        for right in range(2):
            weight = (x - i if up else i + 1 - x) * (a - j if right else j + 1 - a)
            move += weight * stream.fields[i + up, j + right, 0]
            reward += weight * stream.fields[i + up, j + right, 1]
            gap += weight * stream.fields[i + up, j + right, 2]
    after = min(max(state + move + stream.noise * luck.standard_normal(), 0.0), 1.0)
    return after, reward, gap, (i + (x - i > 0.5)) * columns + j + (a - j > 0.5)


@lean_kernel
def swim(
    known: Map, stream: Stream, luck: np.random.Generator, score: Score, step: np.ndarray
) -> bool:
    """Step to the end, or pause sooner. Returns whether the learner needs more room first.

    `step` is a row of the history, whose next state is where the run stands.
    """
    now, place, sums = known.head[0], score.place, score.sums
    now.work = 0
    while place[1] < len(score.times) and now.work < PAUSE_WORK and not needs_room(known):
        step[0] = step[1]
        choose(known, step, step[2:3])
        step[1], step[3], gap, nearest = outcome(stream, step[0], step[2], luck)
        count_step(known, step)
        sums[0], sums[1], place[0] = sums[0] + step[3], sums[1] + gap, place[0] + 1
        score.played[nearest] += 1
        now.work += 4
        if place[0] == score.times[place[1]]:
            score.curves[0, place[1]], score.curves[1, place[1]] = sums[0], sums[1]
            place[1] += 1
    return needs_room(known)
