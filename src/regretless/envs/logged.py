"""A finite world with a logging policy: it writes logs, and knows every policy's true value."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:  # the other worlds should not wait for Polars to load
    import polars as pl

Array = np.ndarray
Rng = np.random.Generator


@dataclass(frozen=True)
class LoggedWorld:
    """S states and A actions. An episode ends on entering a `terminal` state."""

    moves: Array  # S × A × S
    mean_reward: Array  # S × A
    draw_reward: Callable[[Array, Array, Array, Rng], Array]  # of states, actions, next states
    start: Array
    behaviour: Array  # S × A
    terminal: Array
    observe: Callable[[Array, Rng], dict[str, Array]]  # the columns that show a state
    actions: tuple[Hashable, ...]
    discount: float
    episodes: int
    horizon: int = 10_000  # the log stops here; the world goes on
    categorical: tuple[str, ...] = ()

    def values(self, policy: Array) -> Array:
        """Each state's exact value under an S × A policy."""
        alive = policy * ~self.terminal[:, None]
        chain = np.einsum("sa,sat->st", alive, self.moves)
        reward = (alive * self.mean_reward).sum(axis=1)
        return np.linalg.solve(np.eye(len(reward)) - self.discount * chain, reward)

    def best_values(self) -> Array:
        """By policy iteration."""
        values = self.values(self.behaviour)
        while True:
            greedy = (self.mean_reward + self.discount * self.moves @ values).argmax(axis=1)
            values, before = self.values(np.eye(len(self.actions))[greedy]), values
            if np.abs(values - before).max() < 1e-9:
                return values

    def tabulate(self, policy: Any, rng: Rng, draws: int = 40) -> Array:
        """A learned policy as S × A, averaged over noisy views of each state."""
        import polars as pl

        live = np.flatnonzero(~self.terminal)
        shown = policy.probabilities(pl.DataFrame(self.observe(np.repeat(live, draws), rng)))
        table = np.zeros_like(self.behaviour)
        columns = np.array([self.actions.index(action) for action in policy.actions])
        table[np.ix_(live, columns)] = shown.reshape(len(live), draws, -1).mean(axis=1)
        return table

    def sample(self, rng: Rng) -> tuple[pl.DataFrame, Array]:
        """One log, and the true state of each of its rows."""
        import polars as pl

        act, move = _sampler(self.behaviour), _sampler(self.moves.reshape(-1, len(self.start)))
        episode = np.arange(self.episodes)
        state = rng.choice(len(self.start), self.episodes, p=self.start)
        steps: list[dict[str, Array]] = []
        states = []
        while len(episode) and len(steps) < self.horizon:
            action = act(state, rng)
            after = move(state * len(self.actions) + action, rng)
            ended = self.terminal[after]
            columns = {
                "episode": episode,
                "step": np.full(len(episode), len(steps)),
                **self.observe(state, rng),
                "action": np.array(self.actions)[action],
                "propensity": self.behaviour[state, action],
                "reward": self.draw_reward(state, action, after, rng),
                "terminated": ended,
            }
            steps.append(columns)
            states.append(state)
            episode, state = episode[~ended], after[~ended]
        table = {name: np.concatenate([step[name] for step in steps]) for name in steps[0]}
        order = np.argsort(table["episode"], kind="stable")
        return pl.DataFrame(table)[order], np.concatenate(states)[order]


def _sampler(chances: Array) -> Callable[[Array, Rng], Array]:
    """A function that draws a column for each of the given rows of a stochastic matrix."""
    row, column = np.nonzero(chances)
    cumulative = np.cumsum(chances, axis=1)
    edges = row + cumulative[row, column] / cumulative[row, -1]
    return lambda rows, rng: column[np.searchsorted(edges, rows + rng.random(len(rows)))]
