"""Let a learner act in a Gymnasium environment."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from regretless.errors import InputError, check_count
from regretless.explore.learner import Learner, check_learner, check_size
from regretless.explore.worlds import playable
from regretless.mdp import MDP

MOST_STEPS = 10**9


@dataclass(frozen=True, eq=False, repr=False)
class Played:
    """The reward of each step, and the total of each finished episode."""

    rewards: np.ndarray
    returns: np.ndarray

    def __repr__(self) -> str:
        return (
            f"Played(steps={len(self.rewards):,}, episodes={len(self.returns):,}, "
            f"reward per step={self.rewards.mean():.6g})"
        )


def play(learner: Learner, env: Any, steps: int = 100_000, *, seed: int | None = 0) -> Played:
    """Train `learner` on the reward per step of an endless series of episodes.

    Spaces must be discrete, or tuples of such. Termination counts as a move to the next episode's
    first state; a time limit only restarts the episode. If the environment has a toy-text table,
    a new learner is told its range of rewards and which states can occur, and nothing more.
    """
    check_learner(learner)
    if check_count("steps", steps, least=1) > MOST_STEPS:
        raise InputError(f"steps is {steps:,}; give at most {MOST_STEPS:,}")
    if not all(hasattr(env, name) for name in ("observation_space", "action_space", "step")):
        raise InputError(f"env is {env!r:.60}; give a Gymnasium environment, or use `simulate`")
    states, number = _numbering(env.observation_space)
    actions = env.action_space
    if type(actions).__name__ != "Discrete":
        raise InputError(f"the action space is {actions}; give an environment with a Discrete one")
    entropy = None if seed is None else [check_count("seed", seed), 0]
    learner._fit_to(*_outline(env, states, int(actions.n)), entropy)
    rewards, returns, began, offset = np.empty(steps), [], 0, int(actions.start)
    state = number(env.reset(seed=seed)[0])
    for step in range(steps):
        action = learner.act(state)
        seen, reward, terminated, truncated, _ = env.step(action + offset)
        first = number(env.reset()[0]) if terminated or truncated else None
        after = first if terminated and first is not None else number(seen)
        learner.observe(state, action, reward, after)
        rewards[step], state = reward, after if first is None else first
        if first is not None:
            returns.append(rewards[began : step + 1].sum())
            began = step + 1
    return Played(rewards, np.array(returns))


def _outline(env: Any, states: int, actions: int) -> tuple[np.ndarray, tuple[float, float]]:
    check_size(states, actions)
    core = getattr(env, "unwrapped", env)
    # A wrapper may renumber the states, and then has a space of its own.
    if hasattr(core, "initial_state_distrib") and core.observation_space is env.observation_space:
        try:
            model = MDP.from_gymnasium(env, restart=True)
        except InputError:  # no true table: the learner finds out by itself
            pass
        else:
            if model.shape == (states, actions):
                paid = [r for row in core.P.values() for ends in row.values() for *_, r, _ in ends]
                ends = min(*paid, model.reward_range[0]), max(*paid, model.reward_range[1])
                return playable([model]), ends
    return np.ones((states, actions), bool), (0.0, 1.0)


def _numbering(space: Any) -> tuple[int, Callable[[Any], int]]:
    """How many observations a space has, and the number of each."""
    kind = type(space).__name__
    if kind == "Discrete":
        start = int(space.start)
        return int(space.n), lambda seen: int(seen) - start
    if kind not in ("Tuple", "MultiDiscrete"):
        raise InputError(
            f"the observation space is {space!r:.80}; give a Discrete one, or a tuple of them"
        )
    sizes, numbers = zip(*(_numbering(space[i]) for i in range(len(space))), strict=True)

    def number(seen: Any) -> int:
        total = 0
        for size, part, value in zip(sizes, numbers, seen, strict=True):
            total = total * size + part(value)
        return total

    return math.prod(sizes), number
