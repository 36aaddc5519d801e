"""Let a learner act in a Gymnasium environment."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from regretless.core.checks import check_count
from regretless.core.errors import InputError
from regretless.core.seeds import check_seed
from regretless.explore.adaptive_ucrl import AdaptiveUCRL
from regretless.explore.tabular.learner import Learner, check_learner, check_size
from regretless.explore.tabular.world import Outline, outline_of
from regretless.mdp import MDP
from regretless.mdp.sources.outcomes import gather
from regretless.mdp.sources.toy_text import read_environment

if TYPE_CHECKING:
    from gymnasium import Env

MOST_STEPS = 10**9


class _Adapter(NamedTuple):
    """How a learner and an environment talk, in whatever types their spaces have."""

    is_new: bool  # whether the learner has no past
    read: Callable[[Any], Any]  # from an observation to a state
    send: Callable[[Any], Any]  # from the learner's action to the environment's
    # Takes a step, and then the next episode's first state after a termination, or else None.
    observe: Callable[..., None]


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
    learner: Learner | AdaptiveUCRL, env: "Env", steps: int = 100_000, *, seed: int | None = 0
) -> Played:
    """Train `learner` on the reward per step of an endless series of episodes.

    Spaces must be discrete, or tuples of such. Termination counts as a move to the next episode's
    first state; a time limit only restarts the episode. If the environment has a toy-text table,
    a new learner is told its range of rewards and which states can occur, and nothing more.
    Where no reward is above 0, ending could never raise the reward per step. So the learner is then
    paid a bonus at each termination, which `Played` leaves out.

    `AdaptiveUCRL` takes `Box` spaces instead, and for it nothing follows a termination.
    """
    steps, seed = check_count("steps", steps, least=1, most=MOST_STEPS), check_seed("seed", seed)
    if not all(hasattr(env, name) for name in ("observation_space", "action_space", "step")):
        raise InputError(f"env is {env!r:.60}; give a Gymnasium environment, or use `simulate`")
    is_new, read, send, observe = (
        _for_boxes(learner, env)
        if isinstance(learner, AdaptiveUCRL)
        else _for_tables(check_learner(learner), env)
    )
    if is_new and seed is not None:
        learner._draw_for_run(seed)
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


def _for_tables(learner: Learner, env: "Env") -> _Adapter:
    states, number = _numbering(env.observation_space)
    actions: Any = env.action_space
    if type(actions).__name__ != "Discrete":
        raise InputError(f"the action space is {actions}; give an environment with a Discrete one")
    outline = _outline(env, states, int(actions.n))
    low, high = outline.rewards if outline else learner.reward_range or (0.0, 1.0)
    costs_only, highest = high <= 0, high if outline else low
    if costs_only:
        high += high - low
    outline = outline or Outline(np.ones((states, int(actions.n)), bool), (low, high))
    is_new = learner._fit_to(outline._replace(rewards=(low, high)))

    def observe(state: int, action: int, reward: float, after: int, first: int | None) -> None:
        nonlocal highest
        highest = max(highest, reward)
        if first is not None and costs_only:  # the best of rewards becomes the top of the range
            reward = max(reward, learner._high - (highest - reward))
        learner.observe(state, action, reward, after if first is None else first)

    return _Adapter(is_new, number, int(actions.start).__add__, observe)


def _for_boxes(learner: AdaptiveUCRL, env: "Env") -> _Adapter:
    states = env.observation_space
    actions: Any = env.action_space
    if type(states).__name__ != "Box":
        raise InputError(f"the observation space is {states!r:.80}; give a Box, or use UCRL()")
    discrete = type(actions).__name__ == "Discrete"
    if not (discrete or (type(actions).__name__ == "Box" and actions.dtype.kind == "f")):
        raise InputError(f"the action space is {actions}; give a Discrete one, or a Box of floats")
    is_new = learner._fit_to(states, int(actions.n) if discrete else actions, None)

    def send(action: int | np.ndarray) -> int | np.ndarray:
        if discrete:
            return action + int(actions.start)
        return np.array(action, actions.dtype).reshape(actions.shape)

    def observe(
        state: np.ndarray, action: np.ndarray, reward: float, after: np.ndarray, first: object
    ) -> None:
        learner.observe(state, action, reward, after, first is not None)

    return _Adapter(is_new, np.array, send, observe)  # a copy, as an array may be reused


def _outline(env: "Env", states: int, actions: int) -> Outline | None:
    """The outline of a toy-text environment, or None if no table describes it."""
    check_size(states, actions)
    try:
        outcomes, names, start = read_environment(env)
        model = MDP(**gather(outcomes, names, start, True))
    except InputError:
        return None
    if start is None or model.shape != (states, actions):
        return None
    paid = (*model.reward_range, outcomes.reward.min(), outcomes.reward.max())
    return outline_of([model])._replace(rewards=(float(min(paid)), float(max(paid))))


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
