"""A known world with one continuous state and one continuous action."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import ClassVar

import numpy as np
from scipy import sparse
from scipy.special import ndtr

from regretless.core.checks import Check, check_count, check_fraction, check_number
from regretless.core.errors import InputError
from regretless.core.options import Configurable
from regretless.mdp.checks import LARGEST_REWARD, numbers
from regretless.mdp.model import MDP

Field = Callable[[np.ndarray, np.ndarray], np.ndarray | float]

STATES, ACTIONS = 401, 81
_LEAST_NOISE = 0.005  # twice the distance between two of the states above
_MOST_ENTRIES = 200_000_000


class Drift(Configurable):
    """A state x in [0, 1] and an action a in [−1, 1] pay reward(x, a), and lead to
    x + move(x, a) + noise × N(0, 1), cut off at the ends.

    Both functions take arrays. They are read once, at 401 × 81 points, and are linear between.

    >>> world = Drift(lambda x, a: a / 10, lambda x, a: (1 + a) / 2, noise=0.1)
    >>> round(world.gain, 6)
    1.0
    """

    _OPTIONS: ClassVar[dict[str, Check]] = {
        "noise": partial(check_number, least=_LEAST_NOISE),
        "start": check_fraction,
    }

    def __init__(self, move: Field, reward: Field, *, noise: float, start: float = 0.0) -> None:
        self.noise, self.start = noise, start
        self._fields: np.ndarray = np.stack(
            [_table(move, "move"), _table(reward, "reward")], axis=-1
        )

    @property
    def reward_range(self) -> tuple[float, float]:
        """[0, 1], widened to hold every reward."""
        rewards = self._fields[..., 1]
        return min(float(rewards.min()), 0.0), max(float(rewards.max()), 1.0)

    @property
    def gain(self) -> float:
        """The best reward per step from the start, on the finest grid."""
        return float(self._solved[0][round(self.start * (STATES - 1))])

    def step(self, state: float, action: float, rng: np.random.Generator) -> tuple[float, float]:
        """The reward and the next state."""
        check_number("action", action, least=-1, most=1)
        move, reward = self._at(np.array(check_fraction("state", state)), np.array(action))
        return float(reward), float(np.clip(state + move + self.noise * rng.normal(), 0, 1))

    def discretised(self, states: int = STATES, actions: int = ACTIONS) -> MDP:
        """The model on evenly spaced points, ends included. A move ends at the nearest one."""
        check_count("states", states, least=2)
        if states**2 * check_count("actions", actions, least=2) > _MOST_ENTRIES:
            raise InputError(f"states² × actions is over {_MOST_ENTRIES:,}; give fewer")
        x, a = np.linspace(0, 1, states), np.linspace(-1, 1, actions)
        move, reward = self._at(x[:, None], a)
        means, borders = (x[:, None] + move).reshape(-1, 1), (x[1:] + x[:-1]) / 2
        chances = np.diff(ndtr((borders - means) / self.noise), prepend=0, append=1)
        chances[chances < 1e-9] = 0
        first = x[round(self.start * (states - 1))]
        return MDP(sparse.csr_array(chances), reward, first, states=x.tolist(), actions=a.tolist())

    def __repr__(self) -> str:
        return f"Drift(noise={self.noise:g}, start={self.start:g})"

    @cached_property
    def _solved(self) -> tuple[np.ndarray, np.ndarray]:
        """The gains and the gaps at the points."""
        best = self.discretised().solve_average()
        return best.gain, best.gaps

    def _at(self, x: np.ndarray, a: np.ndarray) -> np.ndarray:
        from scipy.interpolate import interpn

        points = np.stack(np.broadcast_arrays(x, a), axis=-1)
        values = interpn(_axes(), self._fields, points).reshape(points.shape)
        return np.moveaxis(values, -1, 0)


def _axes() -> tuple[np.ndarray, np.ndarray]:
    return np.linspace(0, 1, STATES), np.linspace(-1, 1, ACTIONS)


def _table(field: Field, name: str) -> np.ndarray:
    if not callable(field):
        raise InputError(f"{name} is {field!r:.60}; give a function of the state and the action")
    x, a = np.meshgrid(*_axes(), indexing="ij")
    values = numbers(field(x, a), name)
    if values.shape not in ((), x.shape) or not (abs(values) <= LARGEST_REWARD).all():
        raise InputError(f"{name} must give a finite number for each state and action; correct it")
    return np.broadcast_to(values, x.shape)
