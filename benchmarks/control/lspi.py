# /// script
# requires-python = ">=3.11,<3.14"
# dependencies = ["mushroom-rl==1.10.2", "regretless"]
# [tool.uv]
# override-dependencies = [
#     "numpy>=2",
#     "opencv-python; sys_platform == 'never'",
#     "pygame; sys_platform == 'never'",
#     "torch; sys_platform == 'never'",
# ]
# [tool.uv.sources]
# regretless = { path = "../..", editable = true }
# ///
"""LSPI on the 20-state chain walk, beside MushroomRL and a tuned NumPy version.

    uv run benchmarks/control/lspi.py

All are given the same features. Only regretless's time includes checking and converting its input.
`optimal` is the share of states given the best action.
"""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))
import harness

# isort: split
from statistics import median
from unittest.mock import MagicMock

import numpy as np
import workloads
from workloads import GAMMA, Floats, Samples

import regretless as rl

TOLERANCE = 1e-2  # on the norm of the change in weights; MushroomRL's default
UNUSED = "cv2 pygame torch torch.nn torch.nn.functional torch.nn.parameter"


def mushroom(data: Samples) -> tuple[float, Floats]:
    # MushroomRL imports these large packages, but its LSPI never calls them.
    sys.modules.update({name: MagicMock() for name in UNUSED.split()})
    from mushroom_rl.algorithms.value import LSPI
    from mushroom_rl.core import MDPInfo
    from mushroom_rl.policy import EpsGreedy
    from mushroom_rl.utils.spaces import Box, Discrete

    x, ahead = data.features, data.next_features
    actions, ends = np.asarray(data.actions)[:, None], data.terminated
    dataset = list(zip(x, actions, data.rewards, ahead, ends, ends, strict=True))
    info = MDPInfo(Box(0, 1, x.shape[1:]), Discrete(2), GAMMA, np.inf)
    shapes = {"input_shape": (5,), "output_shape": (2,), "n_actions": 2}
    agent = LSPI(info, EpsGreedy(0.0), shapes, TOLERANCE)
    start = harness.clock()
    agent.fit(dataset)
    return harness.clock() - start, agent.approximator.get_weights().reshape(2, -1)


def plain(data: Samples) -> tuple[float, Floats]:
    """Two-action LSPI that recomputes only what depends on the policy."""
    start = harness.clock()
    d, parts = data.features.shape[1], []
    for action in range(2):
        rows = np.flatnonzero(data.actions == action)
        x = data.features.take(rows, axis=0).T.copy()
        ahead = data.next_features.take(rows, axis=0).T.copy()
        ahead *= GAMMA * ~data.terminated[rows]
        parts.append((x, ahead, x @ x.T, x @ ahead.T, x @ data.rewards[rows]))
    weights, a, b = np.zeros((2, d)), np.empty((2, d, 2, d)), np.empty((2, d))
    for _ in range(100):
        for action, (x, ahead, gram, total, gains) in enumerate(parts):
            right = x @ (ahead * ((weights[1] - weights[0]) @ ahead > 0)).T
            a[action, :, 0], a[action, :, 1], b[action] = right - total, -right, gains
            a[action, :, action] += gram
        previous = weights
        weights = np.linalg.solve(a.reshape(2 * d, -1), b.ravel()).reshape(2, d)
        if np.linalg.norm(weights - previous) <= TOLERANCE:
            break
    return harness.clock() - start, weights


def ours(data: Samples) -> tuple[float, Floats]:
    start = harness.clock()
    steps = (data.features, data.rewards, data.next_features, data.actions, data.terminated)
    agent = rl.control.LSPI(discount=GAMMA).fit(rl.Transitions(*steps))
    return harness.clock() - start, agent.weights_


def main() -> None:
    args = harness.options(__doc__, ["chain"], steps=100_000)
    data, times = workloads.chain(args.steps, args.seed), {}
    learners = [("regretless", ours, 21), ("numpy", plain, 21), ("mushroom-rl", mushroom, 3)]
    for name, learn, repeats in learners:
        learn(workloads.chain(2000, 0))
        seconds, weights = zip(*(learn(data) for _ in range(repeats)), strict=True)
        policy = (workloads.chain_features() @ weights[0].T).argmax(axis=1)
        times[name] = median(seconds)
        optimal = np.mean(policy == workloads.chain_policy())
        ratio = times[name] / times["regretless"]
        harness.report("chain", name, times[name], optimal=optimal, times_regretless=ratio)


if __name__ == "__main__":
    main()
