"""Run a policy in a Gymnasium environment, and turn what happened into `Transitions`."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from regretless.control.spaces import Action, Observation, as_vector, gym_spaces, list_actions
from regretless.core.checks import check_count
from regretless.core.errors import InputError
from regretless.core.seeds import check_seed
from regretless.rows.storages import Matrix
from regretless.rows.transitions import Transitions

if TYPE_CHECKING:
    from gymnasium import Env

Features = Any  # a function of a matrix of observations, or an object with `fit` and `transform`
# From an observation and the actions on offer (None for all) to an action's place and itself.
Chooser = Callable[[Observation, np.ndarray | None], tuple[int, Action]]


def collect(
    env: "Env",
    policy: Callable[[Observation], Action] | None = None,
    *,
    steps: int,
    features: Features = None,
    actions: list[Action] | None = None,
    seed: int | None = 0,
) -> Transitions:
    """Take `steps` steps by `policy`, a function of the observation, or else at random.

    features: a function or transformer for a matrix of observations; by default they are the
        features themselves. A transformer that has not been fitted is fitted to them.
    actions: the actions to choose from, where the space is not `Discrete`. The data then holds
        their places in this list. Without it, it holds no actions.
    """
    discrete = isinstance(getattr(env, "action_space", None), gym_spaces(env).Discrete)
    generator = np.random.default_rng(check_seed("seed", seed))
    options = list_actions(env) if discrete and actions is None else actions
    env.action_space.seed(int(generator.integers(2**31)))

    def choose(observation: Observation, offers: np.ndarray | None) -> tuple[int, Action]:
        if options is None:
            return 0, policy(observation) if policy else env.action_space.sample()
        if policy:
            place = _place_of(policy(observation), options)
        else:
            place = draw_action(generator, len(options), offers)
        return place, options[place]

    experience = Experience(env, generator, masked=discrete and actions is None)
    experience.run(choose, check_count("steps", steps, least=1))
    labels = options if discrete and actions is None else options and list(range(len(options)))
    return experience.transitions(fitted(features, experience.states()), labels)


class _GymStep(NamedTuple):
    state: np.ndarray
    reward: float
    after: np.ndarray
    place: int  # of the action
    terminated: bool
    episode: int
    offers: np.ndarray | None  # in the next state


class Experience:
    """The steps taken in one environment. If `masked`, an `action_mask` in its info is heeded."""

    def __init__(self, env: "Env", generator: np.random.Generator, *, masked: bool) -> None:
        self.env, self.generator, self.masked = env, generator, masked
        self._steps: list[_GymStep] = []
        self._episodes = 0

    def run(self, choose: Chooser, steps: int) -> float:
        """Take `steps` steps from a fresh start; return the mean return of an episode.

        The last episode is mostly unfinished, and counts only if it is the only one.
        """
        returns: list[float] = []
        while steps:
            taken, total, finished = self.episode(choose, steps)
            steps -= taken
            returns += [total] if finished or not returns else []
        return float(np.mean(returns))

    def episode(self, choose: Chooser, most: int) -> tuple[int, float, bool]:
        """Play one episode of up to `most` steps; give its length, its return, and if it ended."""
        observation, info = self.env.reset(seed=int(self.generator.integers(2**31)))
        state, offers, total = as_vector(observation), self._offers(info), 0.0
        self._episodes += 1
        for taken in range(1, most + 1):
            place, action = choose(observation, offers)
            observation, reward, terminated, truncated, info = self.env.step(action)
            after, offers, total = as_vector(observation), self._offers(info), total + float(reward)
            self._steps.append(
                _GymStep(state, float(reward), after, place, terminated, self._episodes, offers)
            )
            if terminated or truncated:
                return taken, total, True
            state = after
        return most, total, False

    def is_uneventful(self) -> bool:
        """Whether every step so far paid the same, and none was terminal."""
        return all(s.reward == self._steps[0].reward and not s.terminated for s in self._steps)

    def states(self) -> np.ndarray:
        return np.array([step.state for step in self._steps])

    def transitions(
        self, features: Callable[[np.ndarray], Matrix], labels: list[int] | None
    ) -> Transitions:
        states, rewards, after, places, ends, episodes, offers = zip(*self._steps, strict=True)
        allowed = None
        if labels and any(offer is not None for offer in offers):
            allowed = [np.ones(len(labels), bool) if offer is None else offer for offer in offers]
        return Transitions(
            features(np.array(states)),
            rewards,
            features(np.array(after)),
            np.array(labels)[list(places)] if labels else None,
            ends,
            episodes,
            next_allowed=allowed,
            action_labels=labels or None,
        )

    def _offers(self, info: dict) -> np.ndarray | None:
        mask = info.get("action_mask") if self.masked else None
        return None if mask is None or not np.any(mask) else np.array(mask, bool)


def draw_action(generator: np.random.Generator, count: int, offers: np.ndarray | None) -> int:
    if offers is None:
        return int(generator.random() * count)
    places = np.flatnonzero(offers)
    return int(places[int(generator.random() * len(places))])


def fitted(features: Features, states: np.ndarray) -> Callable[[np.ndarray], Matrix]:
    """A function from a matrix of observations to their features."""
    if features is None:
        return np.asarray
    if not hasattr(features, "transform"):
        if not callable(features):
            raise InputError(f"features is {features!r}; give a function or a transformer")
        return features
    if not any(name.endswith("_") and not name.startswith("_") for name in vars(features)):
        features.fit(states)
    return features if callable(features) else features.transform


def _place_of(action: Action, options: list[Action]) -> int:
    for place, option in enumerate(options):
        if np.array_equal(option, action) if np.ndim(option) else option == action:
            return place
    raise InputError(f"the policy chose {action!r}; it must choose among the actions {options}")
