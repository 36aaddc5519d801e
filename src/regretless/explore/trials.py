"""All that the runs of one simulation share, in a form that can be sent to a worker."""

from collections.abc import Hashable, Sequence
from threading import Event

import numpy as np
from scipy import sparse

from regretless.core.errors import InputError
from regretless.explore.adaptive_ucrl import AdaptiveUCRL
from regretless.explore.common.score import Scorecard
from regretless.explore.continuous import world as continuous
from regretless.explore.tabular.learner import Learner, check_learner
from regretless.explore.tabular.world import as_world, outline_of
from regretless.mdp import MDP, Drift
from regretless.mdp.checks import Names


class TabularTrial:
    """A learner in one finite model, or in several by turns. `gaps` is models × S × A."""

    def __init__(self, learner: object, given: object, noisy: bool) -> None:
        mdps, self.learner = _models(given), check_learner(learner)
        outline = outline_of(mdps)
        self.learner._fit_to(outline)
        _check_fit(self.learner, mdps, outline.allowed, outline.rewards if noisy else None)
        noise, distinct = outline.rewards if noisy else (0.0, 0.0), {id(m): m for m in mdps}
        solved = {key: as_world(model, noise) for key, model in distinct.items()}
        self.worlds, self.start = [solved[id(model)] for model in mdps], mdps[0].start.copy()
        self.gaps = np.array([world.gaps for world in self.worlds])

    def run(
        self, seed: int, chance: np.random.Generator, score: Scorecard, stop: Event
    ) -> tuple[Learner, np.ndarray]:
        """Fill in the score; return the run's learner, and the best total reward at its times."""
        agent, progress, count = self.learner._twin(seed), score.progress[0], len(self.worlds)
        steps, best = int(score.times[-1]), np.zeros(len(score.times))
        progress["state"] = chance.choice(len(self.start), p=self.start)
        for stretch, world in enumerate(self.worlds):
            begin, until = (steps * part // count for part in (stretch, stretch + 1))
            progress["until"], progress["gain"] = until, world.gain[progress["state"]]
            best += progress["gain"] * (score.times.clip(begin, until) - begin)
            own_score = score._replace(played=score.played.reshape(count, -1)[stretch])
            while progress["step"] < until and not stop.is_set():
                agent._make_room()
                agent._model.clock["work"] = 0
                agent._kernels().run(world, own_score, chance)
        return agent, best


class DriftTrial:
    """`AdaptiveUCRL` in a `Drift`. `gaps` has a row for each of its points of the states."""

    def __init__(self, learner: object, drift: Drift, noisy: bool) -> None:
        if not isinstance(learner, AdaptiveUCRL):
            raise InputError(f"the learner is {learner!r:.60}; a Drift needs AdaptiveUCRL()")
        if noisy:
            raise InputError("noise applies to finite models only; leave it out")
        self.learner, self.world = learner, continuous.as_drift_world(drift)
        rewards = self.world.fields[..., 1]
        least, most = float(rewards.min()), float(rewards.max())
        learner._fit_to((0.0, 1.0), (-1.0, 1.0), (least, most) if least < most else None)
        if np.ravel([box.ends for box in learner._spaces]).tolist() != [0, 1, -1, 1]:  # type: ignore[union-attr]
            raise InputError("a Drift has states (0, 1) and actions (-1, 1); give a new learner")
        low, high = learner.reward_range or (-np.inf, np.inf)
        if not low <= least <= most <= high:
            raise InputError(f"some rewards are not in [{low:g}, {high:g}]; widen reward_range")
        self.start, self.gain, self.gaps = drift.start, drift.gain, self.world.fields[None, ..., 2]

    def run(
        self, seed: int, chance: np.random.Generator, score: Scorecard, stop: Event
    ) -> tuple[AdaptiveUCRL, np.ndarray]:
        """As `TabularTrial.run`."""
        agent, step = self.learner._twin(seed), np.array([0.0, self.start, 0.0, 0.0, 0.0])
        score.progress["until"] = score.times[-1]
        while score.progress["step"][0] < score.times[-1] and not stop.is_set():
            agent._model.clock["work"] = 0
            continuous.run(agent._model, step, self.world, score, chance)
            agent._make_room()
        return agent, self.gain * score.times


def _models(given: object) -> list[MDP]:
    mdps: list = list(given) if isinstance(given, list | tuple) else [given]
    if not mdps or not all(isinstance(model, MDP) for model in mdps):
        raise InputError(
            f"the model is {given!r:.60}; give an MDP, or use `play` for a Gymnasium environment"
        )
    mdps = [_aligned(model, mdps[0]) for model in mdps]
    if not all(np.array_equal(model.allowed, mdps[0].allowed) for model in mdps):
        raise InputError("the models differ in their states or allowed actions; make them agree")
    return mdps


def _aligned(model: MDP, first: MDP) -> MDP:
    """Two tables may list the same states or actions in different orders."""
    states, actions = _order(model.states, first.states), _order(model.actions, first.actions)
    if (states == np.sort(states)).all() and (actions == np.sort(actions)).all():
        return model
    moves, pairs = model.transitions, (states[:, None] * len(actions) + actions).reshape(-1)
    paid = sparse.csr_array((model.transition_rewards, moves.indices, moves.indptr), moves.shape)
    return MDP(
        moves[pairs][:, states],
        paid[pairs][:, states] if len(states) > 1 else model.rewards[:, actions],
        model.start[states],
        allowed=model.allowed[states][:, actions],
        reward_range=model.reward_range,
    )


def _order(own: Sequence[Hashable], wanted: Sequence[Hashable]) -> np.ndarray:
    """Where each wanted name stands. Without names, states and actions go by place."""
    if isinstance(own, range) or isinstance(wanted, range) or own == wanted:
        return np.arange(len(own))
    places = {name: place for place, name in enumerate(own)}
    if odd := places.keys() ^ set(wanted):
        name = min(map(repr, odd))
        raise InputError(f"the models differ: only some have {name:.60}; make them agree")
    return np.array([places[name] for name in wanted])


def _check_fit(
    learner: Learner, mdps: list[MDP], allowed: np.ndarray, noise: tuple[float, float] | None
) -> None:
    """A learner with a past, or with options of its own, may not suit the model."""
    own, names = learner._allowed, mdps[0].states
    unfit = (own & ~mdps[0].allowed).any(axis=1) | (allowed.any(axis=1) & ~own.any(axis=1))
    if unfit.any():
        raise InputError(
            f"in state {names[int(unfit.argmax())]!r} the learner's actions are not among the "
            "model's; give a new learner"
        )
    low, high = learner._low, learner._high
    for model in mdps:
        paid = model.transition_rewards
        if (faulty := (paid < low) | (paid > high)).any():
            place = int(faulty.argmax())
            move = Names(names, model.actions).move(model.transitions, place)
            raise InputError(
                f"{move}: the reward {paid[place]:g} is not in [{low:g}, {high:g}]; widen the "
                "learner's reward_range"
            )
    if noise and (noise[0] < low or noise[1] > high):
        raise InputError(f"noisy rewards are {noise[0]:g} or {noise[1]:g}; widen reward_range")
