"""Learn to control a Gymnasium environment, by turns of acting and LSPI."""

import copy
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from regretless.control.experience import Chooser, Experience, Features, draw_action, fitted
from regretless.control.lspi import LSPI
from regretless.control.migrations import attributes_from_format_1
from regretless.control.spaces import (
    Action,
    Observation,
    as_vector,
    default_features,
    gym_spaces,
    list_actions,
)
from regretless.core.checks import check_count
from regretless.core.errors import InputError
from regretless.core.schema import Field, State, expect
from regretless.core.seeds import check_seed
from regretless.core.storage import Saveable, UserCode, stored
from regretless.features.bases.box import BoxBasis
from regretless.parallel.threads import serial_blas
from regretless.rows.single import Ones
from regretless.rows.storages import Dense

if TYPE_CHECKING:
    from gymnasium import Env

# How long a searching action is held, on average. Momentum needs long holds, balance short ones.
_HOLDS = (1, 4, 16)
# Around a policy, most actions are drawn afresh at random. Else each action is seen in states of
# its own, and the errors of fit in those states pass for the action's effect.
_RANDOM_SHARE = 0.7
# LSPI's policies vary erratically with the horizon, so each round tries several.
_DISCOUNTS = (0.98, 0.99, 0.997)
_FITTED_STATES = 4000


@stored("control.Controller", upgrades=[attributes_from_format_1])
@dataclass(eq=False, repr=False)
class Controller(Saveable):
    """A learned policy for one environment.

    `returns_` holds its mean return in each trial of training. It was chosen for these, so they
    flatter it; `score` measures afresh.
    """

    agent: LSPI
    features: BoxBasis | UserCode
    actions: list[Action]
    returns_: list[float] = field(default_factory=list)

    _SCHEMA = {
        "agent": LSPI,
        "features": BoxBasis | UserCode,
        "actions": list[object],
        "returns": Field("returns_", list[float]),
    }

    def __repr__(self) -> str:
        return "Controller({} actions, {} features)".format(*self.agent.weights_.shape)

    def act(self, observation: Observation, allowed: ArrayLike | None = None) -> Action:
        """The best action, among those that `allowed`, such as an `action_mask`, marks true."""
        return self._choose(observation, allowed)[1]

    def score(
        self, env: "Env", *, episodes: int = 100, max_steps: int = 10_000, seed: int | None = 1
    ) -> float:
        """The mean undiscounted return of fresh episodes, each cut off at `max_steps`."""
        generator = np.random.default_rng(check_seed("seed", seed))
        most = check_count("max_steps", max_steps, least=1)
        episodes = check_count("episodes", episodes, least=1)
        runs = (_experience(env, generator, self.actions) for _ in range(episodes))
        return float(np.mean([run.episode(self._choose, most)[1] for run in runs]))

    def _restore(self, state: State) -> None:
        super()._restore(state)
        expect(list(self.agent.actions_) == list(range(len(self.actions))), "the agent")
        if not isinstance(self.features, UserCode):
            expect(self.features.width_ == self.agent.weights_.shape[1], "the features")

    def _choose(self, observation: Observation, offers: ArrayLike | None) -> tuple[int, Action]:
        state, agent = as_vector(observation), self.agent
        if isinstance(self.features, UserCode):
            code = self.features.code
            place = agent.predict(getattr(code, "transform", code)(state[None]), offers)[0]
        elif offers is not None or not agent.counts_.all():
            place = agent.predict(self.features(state), offers)
        elif isinstance(row := self.features(state), Ones):  # our own rows need no second check
            place = agent.weights_[:, row.columns].sum(axis=1).argmax()
        else:
            place = (agent.weights_ @ row).argmax()
        return int(place), self.actions[place]


@serial_blas()
def learn(
    env: "Env",
    *,
    steps: int = 120_000,
    rounds: int = 8,
    features: Features = None,
    actions: list[Action] | None = None,
    agent: LSPI | None = None,
    seed: int | None = 0,
) -> Controller:
    """Spend `steps` steps in `env`, and return the controller that did best.

    Each of the `rounds` explores, fits `agent` to all steps so far, and tries the result. The
    default is LSPI at three discounts, and a linear simplification of those. The first round
    explores at random, and the others around the last round's best policy. The last third of the
    steps goes to further trials of the best. `features` and `actions` are as in `collect`, and by
    default are chosen from the environment's spaces.
    """
    rounds = check_count("rounds", rounds, least=1)
    generator = np.random.default_rng(check_seed("seed", seed))
    share = check_count("steps", steps, least=3 * rounds) // (3 * rounds)
    options = list_actions(env) if actions is None else list(actions)
    if not options or not isinstance(agent, LSPI | None):
        raise InputError("give at least one action, and an LSPI as the agent")
    experience = _experience(env, generator, options)
    agents = [agent] if agent else [LSPI(discount=discount) for discount in _DISCOUNTS]
    controllers: list[Controller] = []
    guide = None
    for left in reversed(range(rounds)):
        search = _searcher(options, generator)
        experience.run(_explorer(guide, options, generator) if guide else search, share)
        if left and experience.is_uneventful():
            # Every policy looks as good as any other, and following one would only stop the search.
            experience.run(search, share)
            continue
        states = experience.states()
        basis = copy.deepcopy(features)  # fitted afresh, as exploring widens the bounds
        basis = default_features(env, states.shape[1]) if basis is None else basis
        data = experience.transitions(fitted(basis, states), list(range(len(options))))
        code = basis if isinstance(basis, BoxBasis) else UserCode(basis)
        latest = [Controller(copy.copy(one).fit(data), code, options) for one in agents]
        if agent is None and features is None and isinstance(data.rows, Dense):
            latest.append(Controller(_straightened(latest, states, data.rows), code, options))
        trial = max(1, share // len(latest))
        for controller in latest:
            controller.returns_.append(experience.run(controller._choose, trial))
        guide = max(latest, key=lambda controller: controller.returns_)
        controllers += latest

    def leader() -> Controller:
        return max(reversed(controllers), key=lambda c: (np.mean(c.returns_), len(c.returns_)))

    # A few episodes can flatter a policy, so the leader has to keep its place.
    for _ in range(rounds * share // trial):
        leading = leader()
        leading.returns_.append(_experience(env, generator, options).run(leading._choose, trial))
    return leader()


def _straightened(controllers: list[Controller], states: np.ndarray, rows: Dense) -> LSPI:
    """Their mean Q, with each action's advantage replaced by its best fit that is linear in s.

    Values need rich features, but the small differences between actions then mostly hold the errors
    of the fit. Where a simple policy is good, this one is spared those errors.
    """
    sample = slice(None, None, len(states) // _FITTED_STATES + 1)
    features, linear = rows.data[sample], np.c_[np.ones(len(states)), states][sample]
    weights = np.mean([controller.agent.weights_ for controller in controllers], axis=0)
    level = weights.mean(axis=0)
    advantages = linear @ np.linalg.lstsq(linear, features @ (weights - level).T)[0]
    agent = copy.copy(controllers[0].agent)
    agent.weights_ = level + np.linalg.lstsq(features, advantages, rcond=1e-4)[0].T
    return agent


def _experience(env: "Env", generator: np.random.Generator, options: list[Action]) -> Experience:
    discrete = isinstance(getattr(env, "action_space", None), gym_spaces(env).Discrete)
    return Experience(env, generator, masked=discrete and options == list_actions(env))


def _searcher(options: list[Action], generator: np.random.Generator) -> Chooser:
    """Hold each random action for a while."""
    place = left = turn = 0

    def choose(observation: Observation, offers: np.ndarray | None) -> tuple[int, Action]:
        nonlocal place, left, turn
        hold, turn = _HOLDS[turn // 200 % len(_HOLDS)], turn + 1
        if not left or (offers is not None and not offers[place]):
            place = draw_action(generator, len(options), offers)
            left = generator.geometric(1 / hold)
        left -= 1
        return place, options[place]

    return choose


def _explorer(guide: Controller, options: list[Action], generator: np.random.Generator) -> Chooser:
    """Act at random, with a drift towards the states that `guide` would visit."""

    def choose(observation: Observation, offers: np.ndarray | None) -> tuple[int, Action]:
        if generator.random() > _RANDOM_SHARE:
            return guide._choose(observation, offers)
        place = draw_action(generator, len(options), offers)
        return place, options[place]

    return choose
