"""Let a learner act in a Gymnasium environment."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from regretless.core.checks import check_count
from regretless.core.errors import InputError
from regretless.explore.adaptive import AdaptiveUCRL
from regretless.explore.learner import Learner, check_learner, check_size
from regretless.explore.worlds import playable
from regretless.mdp import MDP
from regretless.mdp.sources.outcomes import gather
from regretless.mdp.sources.toy_text import read_environment

MOST_STEPS = 10**9

# How to read an observation, to send an action, and to tell the learner of a step. The step's last
# part is the next episode's first state after a termination, and else None.
Joint = tuple[Callable[[Any], Any], Callable[[Any], Any], Callable[..., None]]


@dataclass(frozen=True, eq=False, repr=False)
class Played:
    """The reward of each step, and each finished episode's total, length and kind of end."""

    rewards: np.ndarray
    returns: np.ndarray
    lengths: np.ndarray
    terminated: np.ndarray

    def __repr__(self) -> str:
        return (
            f"Played(steps={len(self.rewards):,}, episodes={len(self.returns):,}, "
            f"reward per step={self.rewards.mean():.6g})"
        )


def play(
    learner: Learner | AdaptiveUCRL, env: Any, steps: int = 100_000, *, seed: int | None = 0
) -> Played:
    """Train `learner` on the reward per step of an endless series of episodes.

    Spaces must be discrete, or tuples of such. Termination counts as a move to the next episode's
    first state; a time limit only restarts the episode. If the environment has a toy-text table,
    a new learner is told its range of rewards and which states can occur, and nothing more.

    `AdaptiveUCRL` takes `Box` spaces instead, and for it nothing follows a termination.
    """
    if not isinstance(learner, AdaptiveUCRL):
        check_learner(learner)
    if check_count("steps", steps, least=1) > MOST_STEPS:
        raise InputError(f"steps is {steps:,}; give at most {MOST_STEPS:,}")
    if not all(hasattr(env, name) for name in ("observation_space", "action_space", "step")):
        raise InputError(f"env is {env!r:.60}; give a Gymnasium environment, or use `simulate`")
    entropy = None if seed is None else [check_count("seed", seed), 0]
    join: Any = _join_boxes if isinstance(learner, AdaptiveUCRL) else _join_tables
    read, send, observe = join(learner, env, entropy)
    rewards, returns, ends, began = np.empty(steps), [], [], 0
    state = read(env.reset(seed=seed)[0])
    for step in range(steps):
        action = learner.act(state)
        seen, reward, terminated, truncated, _ = env.step(send(action))
        after = read(seen)
        following = read(env.reset()[0]) if terminated or truncated else after
        observe(state, action, reward, after, following if terminated else None)
        rewards[step], state = reward, following
        if terminated or truncated:
            returns.append(rewards[began : step + 1].sum())
            ends.append((began := step + 1, terminated))
    last, terminal = np.array(ends, np.int64).reshape(-1, 2).T
    return Played(rewards, np.array(returns), np.diff(last, prepend=0), terminal != 0)


def _join_tables(learner: Learner, env: Any, entropy: list[int] | None) -> Joint:
    states, number = _numbering(env.observation_space)
    actions = env.action_space
    if type(actions).__name__ != "Discrete":
        raise InputError(f"the action space is {actions}; give an environment with a Discrete one")
    learner._fit_to(*_outline(env, states, int(actions.n)), entropy)

    def observe(state: int, action: int, reward: float, after: int, first: int | None) -> None:
        learner.observe(state, action, reward, after if first is None else first)

    return number, int(actions.start).__add__, observe


def _join_boxes(learner: AdaptiveUCRL, env: Any, entropy: list[int] | None) -> Joint:
    states, actions = env.observation_space, env.action_space
    if type(states).__name__ != "Box":
        raise InputError(f"the observation space is {states!r:.80}; give a Box, or use UCRL()")
    discrete = type(actions).__name__ == "Discrete"
    if not (discrete or (type(actions).__name__ == "Box" and actions.dtype.kind == "f")):
        raise InputError(f"the action space is {actions}; give a Discrete one, or a Box of floats")
    learner._fit_to(states, int(actions.n) if discrete else actions, None, entropy)

    def send(action: Any) -> Any:
        if discrete:
            return action + int(actions.start)
        return np.array(action, actions.dtype).reshape(actions.shape)

    def observe(state: Any, action: Any, reward: float, after: Any, first: Any) -> None:
        learner.observe(state, action, reward, after, first is not None)

    return np.array, send, observe  # a copy, as an environment may reuse its array


def _outline(env: Any, states: int, actions: int) -> tuple[np.ndarray, tuple[float, float]]:
    check_size(states, actions)
    core = getattr(env, "unwrapped", env)
    # A wrapper may renumber the states, and then has a space of its own.
    if hasattr(core, "initial_state_distrib") and core.observation_space is env.observation_space:
        try:
            outcomes, names, start = read_environment(env)
        except InputError:  # no true table: the learner finds out by itself
            pass
        else:
            model = MDP(**gather(outcomes, names, start, True))
            if model.shape == (states, actions):
                paid = (*model.reward_range, outcomes.reward.min(), outcomes.reward.max())
                ends = float(min(paid)), float(max(paid))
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
            f"the observation space is {space!r:.80}; give a Discrete one or a tuple of them, "
            "or for a Box use AdaptiveUCRL()"
        )
    sizes, numbers = zip(*(_numbering(space[i]) for i in range(len(space))), strict=True)

    def number(seen: Any) -> int:
        total = 0
        for size, part, value in zip(sizes, numbers, seen, strict=True):
            total = total * size + part(value)
        return total

    return math.prod(sizes), number
