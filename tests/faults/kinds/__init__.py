"""One small model of each kind that can be saved: how to make it, and a use that gives numbers.

A kind is named as it is stored, and then after a dash by what sets it apart.
"""

import warnings
from pathlib import Path

import numpy as np

import regretless as rl
from kinds import fitted, learners, policies

FOLDER = Path(__file__).parents[2] / "fixtures" / "kinds"
FORMAT_2 = FOLDER.with_name("format_2")
KINDS = fitted.KINDS | learners.KINDS | policies.KINDS


def file(kind):
    """The oldest file of a kind."""
    first = FOLDER / f"{kind}.{'sqlite' if kind.endswith('-sqlite') else 'rl'}"
    return first if first.exists() else FORMAT_2 / f"{kind}.rl"


def load(path):
    if path.suffix == ".sqlite":
        return rl.tune.Study(path=path)
    return rl.load(path, features=policies.own_features)


def answers(kind, model):
    with warnings.catch_warnings(action="ignore"):
        return np.concatenate([np.ravel(part) for part in KINDS[kind][1](model)], dtype=float)


def tolerance(kind):
    """Relative and absolute."""
    if kind == "traffic.Learned":  # a simulated delay, and then stored prices
        return np.array([0.1] + [0] * 8), 0
    if kind.startswith("policies."):  # they work in single precision
        return 2e-3, 1e-6
    by_room = {"offline": (0, 2e-3), "traffic": (0.1, 0), "explore": (0, 1e-12)}
    usual = (1e-4, 1e-6) if kind in fitted.KINDS else (1e-6, 1e-9)
    return by_room.get(kind.partition(".")[0], usual)
