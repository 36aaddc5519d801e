"""A `Drift` as a compiled world, which keeps the score of a learner of continuous spaces."""

from typing import NamedTuple

import numpy as np

from regretless.compiled.kernel import lean_inline, lean_kernel
from regretless.explore.common.score import PAUSE_WORK, Scorecard, add_to_score
from regretless.explore.continuous.cells import CellModel, choose, count_step, needs_room
from regretless.mdp import Drift


class DriftWorld(NamedTuple):
    fields: np.ndarray  # states × actions × (move, reward, gap)
    noise: float


def as_drift_world(world: Drift) -> DriftWorld:
    """An action that loses gain for good is charged the largest finite gap."""
    gaps = world._solved[1]
    costs = gaps.clip(max=gaps[np.isfinite(gaps)].max())
    return DriftWorld(np.dstack([world._fields, costs]), world.noise)


@lean_inline
def outcome(
    world: DriftWorld, state: float, action: float, chance: np.random.Generator
) -> tuple[float, float, float, int]:
    """The next state, the reward, the gap and the nearest point, for an action scaled to [0, 1]."""
    rows, columns, _ = world.fields.shape
    x, a = state * (rows - 1), action * (columns - 1)
    i, j = min(max(int(x), 0), rows - 2), min(max(int(a), 0), columns - 2)
    move = reward = gap = 0.0
    for up in range(2):
        for right in range(2):
            weight = (x - i if up else i + 1 - x) * (a - j if right else j + 1 - a)
            move += weight * world.fields[i + up, j + right, 0]
            reward += weight * world.fields[i + up, j + right, 1]
            gap += weight * world.fields[i + up, j + right, 2]
    after = min(max(state + move + world.noise * chance.standard_normal(), 0.0), 1.0)
    return after, reward, gap, (i + (x - i > 0.5)) * columns + j + (a - j > 0.5)


@lean_kernel
def run(
    model: CellModel,
    step: np.ndarray,
    world: DriftWorld,
    score: Scorecard,
    chance: np.random.Generator,
) -> None:
    """Step to the end, or return sooner for a pause or for room.

    `step` is a row of the history, whose next state is where the run stands.
    """
    clock, progress = model.clock[0], score.progress[0]
    while progress.step < progress.until and clock.work < PAUSE_WORK and not needs_room(model):
        step[0] = step[1]
        choose(model, step, step[2:3])
        step[1], step[3], gap, nearest = outcome(world, step[0], step[2], chance)
        count_step(model, step)
        add_to_score(score, nearest, step[3], gap)
        clock.work += 4
