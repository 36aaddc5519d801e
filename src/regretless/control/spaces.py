"""Gymnasium's observations as rows of numbers, and its action spaces as lists."""

from collections.abc import Mapping
from itertools import product
from math import comb, prod
from types import ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np

from regretless.core.errors import InputError
from regretless.core.extras import require
from regretless.features import Fourier, Polynomial, Radial, Tiles
from regretless.features.bases.box import BoxBasis

if TYPE_CHECKING:
    from gymnasium import Env

# An environment's observations, actions and spaces may be of any type.
Observation = Any
Action = Any
Space = Any

_MOST_ACTIONS = 256
_MOST_BELLS, _MOST_FEATURES = 128, 256


def gym_spaces(env: object) -> ModuleType:
    """The module `gymnasium.spaces`, once `env` has proved to be a single environment."""
    gymnasium = require("gymnasium", "gym")
    if not isinstance(env, gymnasium.Env):
        raise InputError(f"env is a {type(env).__name__}; give one from gymnasium.make(...)")
    return gymnasium.spaces


def as_vector(observation: Observation) -> np.ndarray:
    """A copy of all the numbers in an observation. A dictionary's go in the order of its keys."""
    if type(observation) is not np.ndarray:
        if isinstance(observation, Mapping):
            observation = tuple(observation[key] for key in sorted(observation))
        if isinstance(observation, tuple):
            return np.concatenate([as_vector(part) for part in observation])
    try:
        return np.array(observation, np.float64).reshape(-1)
    except (TypeError, ValueError):
        raise InputError(
            f"the observation {observation!r} is not numbers; encode it with an ObservationWrapper"
        ) from None


def list_actions(env: "Env") -> list[Action]:
    """Every action of a finite space; for a box, its corners and centres."""
    spaces = gym_spaces(env)
    space: Space = env.action_space
    if isinstance(space, spaces.Discrete):
        return list(range(int(space.start), int(space.start + space.n)))
    if isinstance(space, spaces.Box) and space.is_bounded():
        middle = (space.low / 2 + space.high / 2).astype(space.dtype)
        axes = [
            np.unique(axis) for axis in np.stack([space.low, middle, space.high], -1).reshape(-1, 3)
        ]
    else:
        boxed = isinstance(space, spaces.MultiDiscrete | spaces.MultiBinary)
        axes = [np.arange(*ends) for ends in _levels(space, spaces) or []] if boxed else []
    if not axes or prod(map(len, axes)) > _MOST_ACTIONS:
        raise InputError(
            f"cannot list the actions of {space}; give those to choose from as actions="
        )
    return [np.array(action, space.dtype).reshape(space.shape) for action in product(*axes)]


def default_features(env: "Env", dimensions: int) -> BoxBasis:
    """A table for discrete observations, and otherwise the richest basis that stays small.

    A grid of bells needs three centres a side to bend at all. Where that takes too many, cosines
    of two coordinates at a time resolve as much, and beyond those comes a polynomial.
    """
    if levels := _levels(env.observation_space, gym_spaces(env)):
        lowest, side = np.array(levels)[:, 0] - 0.5, max(stop - start for start, stop in levels)
        width = None if (side + 1) ** dimensions <= 2**20 else 2**20
        return Tiles(lowest, lowest + side, tiles=side, tilings=1, width=width)
    if 3**dimensions <= _MOST_BELLS:
        return Radial(centres=min(32, int(_MOST_BELLS ** (1 / dimensions) + 1e-9)))
    if 2 * dimensions**2 + 1 <= _MOST_FEATURES:
        return Fourier(order=2, interactions=2)
    return Polynomial(degree=2 if comb(dimensions + 2, 2) <= _MOST_FEATURES else 1)


def _levels(space: Space, spaces: ModuleType) -> list[tuple[int, int]] | None:
    """The range of each number in `as_vector`, if all of them are discrete."""
    if isinstance(space, spaces.Discrete):
        return [(int(space.start), int(space.start + space.n))]
    if isinstance(space, spaces.MultiDiscrete):
        return [
            (int(s), int(s + n)) for s, n in zip(space.start.flat, space.nvec.flat, strict=True)
        ]
    if isinstance(space, spaces.MultiBinary):
        return [(0, 2)] * prod(space.shape)
    if isinstance(space, spaces.Tuple | spaces.Dict):
        members = [space[key] for key in sorted(space.keys())] if hasattr(space, "keys") else space
        parts = [_levels(member, spaces) for member in members]
        return None if None in parts else [ends for part in parts for ends in part or []]
    return None
