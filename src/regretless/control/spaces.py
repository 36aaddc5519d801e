"""Gymnasium's observations as rows of numbers, and its action spaces as lists."""

from collections.abc import Mapping
from itertools import product
from math import comb, prod
from typing import Any

import numpy as np

from regretless.core.errors import InputError
from regretless.core.extras import require
from regretless.features import Polynomial, Radial, Tiles
from regretless.features.box import BoxBasis

_MOST_ACTIONS = 256
_BELLS = 128


def gym_spaces(env: Any) -> Any:
    """The module `gymnasium.spaces`, once `env` has proved to be a single environment."""
    gymnasium = require("gymnasium", "gym")
    if not isinstance(env, gymnasium.Env):
        raise InputError(f"env is a {type(env).__name__}; give one from gymnasium.make(...)")
    return gymnasium.spaces


def as_vector(observation: Any) -> np.ndarray:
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


def list_actions(env: Any) -> list[Any]:
    """Every action of a finite space; for a box, its corners and centres."""
    spaces, space = gym_spaces(env), env.action_space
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


def default_features(env: Any, dimensions: int) -> BoxBasis:
    """A table for discrete observations, bells for a few continuous ones, else a polynomial."""
    if levels := _levels(env.observation_space, gym_spaces(env)):
        lowest, side = np.array(levels)[:, 0] - 0.5, max(stop - start for start, stop in levels)
        width = None if (side + 1) ** dimensions <= 2**20 else 2**20
        return Tiles(lowest, lowest + side, tiles=side, tilings=1, width=width)
    if 2**dimensions <= _BELLS:
        return Radial(centres=min(32, int(_BELLS ** (1 / dimensions) + 1e-9)))
    return Polynomial(degree=2 if comb(dimensions + 2, 2) <= 2 * _BELLS else 1)


def _levels(space: Any, spaces: Any) -> list[tuple[int, int]] | None:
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
