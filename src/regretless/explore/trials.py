"""All that the runs of one simulation share, in a form that can be sent to a worker."""

from collections.abc import Sequence
from dataclasses import dataclass
from threading import Event
from typing import Any, Self

import numpy as np
from scipy import sparse

from regretless.core.errors import InputError
from regretless.explore.adaptive import AdaptiveUCRL
from regretless.explore.drifting import Stream, as_stream, swim
from regretless.explore.learner import Learner, check_learner
from regretless.explore.worlds import Score, World, as_world, playable, run
from regretless.mdp import MDP, Drift
from regretless.mdp.checks import Names


@dataclass(frozen=True, eq=False)
class TableTrial:
    learner: Learner
    worlds: list[World]
    start: np.ndarray

    @classmethod
    def of(cls, learner: Any, given: Any, noisy: bool) -> Self:
        mdps = _models(given)
        check_learner(learner)
        ranges = np.array([model.reward_range for model in mdps])
        ends, allowed = (float(ranges.min()), float(ranges.max())), playable(mdps)
        learner._fit_to(allowed, ends, None)
        _check_fit(learner, mdps, allowed, ends if noisy else None)
        worlds = {id(m): m for m in mdps}
        solved = {key: as_world(m, ends if noisy else (0.0, 0.0)) for key, m in worlds.items()}
        return cls(learner, [solved[id(model)] for model in mdps], mdps[0].start.copy())

    @property
    def gaps(self) -> np.ndarray:
        return np.array([world.gaps for world in self.worlds])

    def run(
        self, agent: Learner, luck: np.random.Generator, score: Score, stop: Event
    ) -> np.ndarray:
        """Fill in the score, and return the best total reward at its times."""
        steps, best = int(score.times[-1]), np.zeros(len(score.times))
        ends, played, count = (agent._low, agent._high), score.played, len(self.worlds)
        score.place[2] = luck.choice(len(self.start), p=self.start)
        for stretch, world in enumerate(self.worlds):
            begin, until = (steps * part // count for part in (stretch, stretch + 1))
            gain = world.gain[score.place[2]]
            score = score._replace(played=played.reshape(count, -1)[stretch])
            best += gain * (score.times.clip(begin, until) - begin)
            while score.place[0] < until and not stop.is_set():
                tables = agent._memory, agent._notes
                if run(*tables, agent._rng, world, luck, ends, score, gain, until):
                    agent._make_room()
        return best


@dataclass(frozen=True, eq=False)
class DriftTrial:
    learner: AdaptiveUCRL
    stream: Stream
    start: float
    gain: float

    @classmethod
    def of(cls, learner: Any, world: Drift, noisy: bool) -> Self:
        if not isinstance(learner, AdaptiveUCRL):
            raise InputError(f"the learner is {learner!r:.60}; a Drift needs AdaptiveUCRL()")
        if noisy:
            raise InputError("noise applies to finite models only; leave it out")
        learner._fit_to((0.0, 1.0), (-1.0, 1.0), world.reward_range, None)
        if np.ravel([box.ends for box in learner._spaces]).tolist() != [0, 1, -1, 1]:  # type: ignore[union-attr]
            raise InputError("a Drift has states (0, 1) and actions (-1, 1); give a new learner")
        low, high = learner._options["declared"] or (-np.inf, np.inf)
        if not low <= world._fields[..., 1].min() <= world._fields[..., 1].max() <= high:
            raise InputError(f"some rewards are not in [{low:g}, {high:g}]; widen reward_range")
        return cls(learner, as_stream(world), world.start, world.gain)

    @property
    def gaps(self) -> np.ndarray:
        return self.stream.fields[None, :, :, 2].copy()

    def run(
        self, agent: AdaptiveUCRL, luck: np.random.Generator, score: Score, stop: Event
    ) -> np.ndarray:
        step = np.array([0.0, self.start, 0.0, 0.0, 0.0])
        while score.place[0] < score.times[-1] and not stop.is_set():
            if swim(agent._known, self.stream, luck, score, step):
                agent._make_room()
        return self.gain * score.times


def _models(given: Any) -> list[MDP]:
    mdps = list(given) if isinstance(given, list | tuple) else [given]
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


def _order(own: Sequence[Any], wanted: Sequence[Any]) -> np.ndarray:
    """Where each wanted name stands. Without names, states and actions go by place."""
    if isinstance(own, range) or isinstance(wanted, range) or own == wanted:
        return np.arange(len(own))
    places = {name: place for place, name in enumerate(own)}
    if odd := places.keys() ^ set(wanted):
        name = min(map(repr, odd))
        raise InputError(f"the models differ: only some have {name:.60}; make them agree")
    return np.array([places[name] for name in wanted])


def _check_fit(
    learner: Learner, mdps: list[MDP], allowed: np.ndarray, coin: tuple[float, float] | None
) -> None:
    """A learner with a past, or with options of its own, may not suit the model."""
    own, names = learner._column("allowed") != 0, mdps[0].states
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
    if coin and (coin[0] < low or coin[1] > high):
        raise InputError(f"noisy rewards are {coin[0]:g} or {coin[1]:g}; widen reward_range")
