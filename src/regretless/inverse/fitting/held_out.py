"""How well an apprentice predicts choices that it has not seen, by cross-validation."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from regretless.core.intervals import Estimate, interval
from regretless.inverse.data.demonstrations import UNKNOWN
from regretless.inverse.data.world import PlacedChoices
from regretless.inverse.fitting.apprentice import Apprentice

_BLOCKS, _FEWEST_EPISODES = 20, 5


@dataclass(frozen=True)
class HeldOut:
    """Per decision. `lead` is the paired difference of the rewards' log-likelihood over this."""

    log_likelihood: Estimate
    accuracy: float  # how often the likeliest action was the expert's; ties share the credit
    lead: Estimate | None


def units_of(episodes: np.ndarray) -> tuple[np.ndarray, str]:
    """What is held out whole: episodes, or if there are too few, stretches of the rows."""
    if episodes.max() + 1 >= _FEWEST_EPISODES:
        return episodes, "episodes"
    rows = len(episodes)
    return np.arange(rows) * min(_BLOCKS, rows) // rows, "stretches of the log"


def cross_validate(
    world: PlacedChoices,
    learners: Mapping[str, Apprentice],
    units: np.ndarray,
    folds: int,
    level: float,
    seed: int,
) -> dict[str, HeldOut]:
    """The first learner is the one that leads. Dynamics are estimated anew without each fold."""
    shown, sizes = world.shown, np.bincount(units)
    folds = min(folds, len(sizes))
    fold = (np.random.default_rng(seed).permutation(len(sizes)) % folds)[units]
    if len(np.unique(fold[shown.after != UNKNOWN] if world.given is None else fold)) < 2:
        return {}
    fits, hits = np.empty((2, len(learners), len(units)))
    for number in range(folds):
        logging.getLogger("regretless").info(f"Holding out part {number + 1} of {folds}")
        out = fold == number
        rest = replace(shown, weights=shown.weights * ~out)
        mdp = world.model(rest)[0]
        for place, learner in enumerate(learners.values()):
            logs = learner._fitted_to(mdp, rest)["log_policy_"]
            best = logs >= logs.max(axis=1, keepdims=True) - 1e-9
            chosen = shown.states[out], shown.actions[out]
            fits[place, out] = logs[chosen]
            hits[place, out] = (best / best.sum(axis=1, keepdims=True))[chosen]

    def mean(values: np.ndarray) -> Estimate:
        errors = (np.bincount(units, values) - values.mean() * sizes) / len(units)
        return interval(values.mean(), errors, len(sizes), level)

    def at_most_certain(fit: Estimate) -> Estimate:
        return replace(fit, high=min(fit.high, 0.0))

    return {
        name: HeldOut(
            at_most_certain(mean(fits[place])),
            float(hits[place].mean()),
            mean(fits[0] - fits[place]) if place else None,
        )
        for place, name in enumerate(learners)
    }
