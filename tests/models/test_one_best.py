import numpy as np

from regretless.features.table.design import DenseLayout, Design
from regretless.models.flexible import Examples, KernelRidge
from regretless.models.one_best import OneBestAction

COUNT = 8


def sectors(rng, rows):
    """Each sector of a plane has its own right action. Returns a uniform log, and those actions."""
    points = rng.normal(size=(rows, 2))
    right = ((np.arctan2(*points.T) / np.pi + 1) * COUNT / 2).astype(int) % COUNT
    actions = rng.integers(COUNT, size=rows)
    rewards = rng.random(rows) < 0.1 + 0.8 * (actions == right)
    design = Design(np.column_stack([np.ones(rows), points]).astype("f"), DenseLayout.plain(2))
    target = (rewards - rewards.mean()) / rewards.std()
    return Examples(design, actions, target, np.ones(rows), COUNT), right


def test_a_reward_for_one_action_speaks_against_the_others():
    errors = []
    for seed in range(4):
        rng = np.random.default_rng(seed)
        (train, _), (check, right), kernel = sectors(rng, 2_000), sectors(rng, 1_000), KernelRidge()
        models = kernel.fit(train, check), OneBestAction(kernel.landmarks).fit(train, check)
        errors.append([np.mean(model(check.design).argmax(axis=1) != right) for model in models])
    one_by_one, together = np.mean(errors, axis=0)
    assert together < min(0.95 * one_by_one, 0.15)
