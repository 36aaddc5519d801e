"""Run a learner in a known MDP, and measure its regret."""

import logging
from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass
from numbers import Real
from threading import Event
from typing import Any, Literal

import numpy as np

from regretless.errors import InputError, check_count, check_fraction
from regretless.explore.learner import Learner, check_learner
from regretless.explore.memory import roomier
from regretless.explore.worlds import Score, World, as_world, playable, run
from regretless.intervals import Estimate, interval
from regretless.mdp import MDP
from regretless.mdp.checks import Names
from regretless.threads import spread

MOST_STEPS = 10**12
MOST_POINTS = 100_000_000


@dataclass(frozen=True, eq=False, repr=False)
class Run:
    """The outcome of `simulate`. Curves have a row for each run and a column for each of `times`.

    Realised regret is steps × best gain − total reward. Gap regret sums the gaps of the actions
    played: it is far less noisy, and its mean differs by at most the span of the bias.
    """

    times: np.ndarray
    curves: np.ndarray
    gap_curves: np.ndarray
    reward: float  # the mean total
    visits: np.ndarray  # models × S × A, the mean over runs
    gaps: np.ndarray  # models × S × A
    learner: Learner  # as the first run left it

    @property
    def regrets(self) -> np.ndarray:
        return self.curves[:, -1]

    @property
    def regret(self) -> float:
        """The mean over runs."""
        return float(self.regrets.mean())

    @property
    def gap_regret(self) -> float:
        return float(self.gap_curves[:, -1].mean())

    def interval(self, level: float = 0.95, *, gaps: bool = False) -> Estimate:
        """The expected regret, realised or by gaps. One run gives an infinite interval."""
        finals = (self.gap_curves if gaps else self.curves)[:, -1]
        errors = (finals - finals.mean()) / len(finals)
        level = check_fraction("level", level, zero=False, one=False)
        return interval(float(finals.mean()), errors, len(finals), level)

    def bad_actions(self, epsilon: float = 0.0) -> float:
        """The mean number of steps whose action had a gap above `epsilon`."""
        if not (isinstance(epsilon, Real) and float(epsilon) >= 0):
            raise InputError(f"epsilon is {epsilon!r}; give a number, 0 or more")
        return float(self.visits[self.gaps > epsilon].sum())

    def __repr__(self) -> str:
        return (
            f"Run(regret={self.regret:.6g}, gap_regret={self.gap_regret:.6g}, "
            f"steps={self.times[-1]:,}, runs={len(self.curves):,})"
        )


def simulate(
    learner: Learner,
    mdp: MDP | Sequence[MDP],
    steps: int = 100_000,
    *,
    seed: int | None = 0,
    runs: int = 1,
    noise: Literal["bernoulli"] | None = None,
    points: int = 200,
) -> Run:
    """Run copies of `learner`, which stays as it is. Run i is what `seed` + i gives alone.

    A learner is told the sizes, the allowed actions, the range of rewards and which states can
    occur. Several models take equal stretches of the run. With `noise="bernoulli"` a reward is
    one end of the range or the other, with the right mean. Curves have about `points` points.

    >>> from regretless.envs import riverswim
    >>> from regretless.explore import UCRL
    >>> simulate(UCRL(), riverswim(6), steps=10_000).learner.policy_
    array([1, 1, 1, 1, 1, 1])
    """
    mdps = _models(mdp)
    check_learner(learner)
    if noise not in (None, "bernoulli"):
        raise InputError(f"noise is {noise!r}; give 'bernoulli', or leave it out")
    times = _times(steps, points, check_count("runs", runs, least=1))
    first = int(np.random.default_rng().integers(2**62)) if seed is None else seed
    check_count("seed", first)
    ranges = np.array([model.reward_range for model in mdps])
    ends = float(ranges.min()), float(ranges.max())
    template, allowed = copy(learner), playable(mdps)
    template._fit_to(allowed, ends, None)
    _check_fit(template, mdps, allowed, ends if noise else None)
    worlds = [as_world(model, ends if noise else (0.0, 0.0)) for model in mdps]
    curves, stop = np.empty((runs, 2, len(times))), Event()
    agents = [template]

    def some(low: int, high: int) -> tuple[np.ndarray, float]:
        played, reward = np.zeros((len(mdps), allowed.size), np.int64), 0.0
        try:
            for i in range(low, high):
                if i and i % max(1, runs // 4) == 0:
                    logging.getLogger("regretless").info(f"Run {i + 1:,} of {runs:,}")
                agent = template._twin([first + i, 0])
                luck = np.random.default_rng([first + i, 1, 1])
                start = int(luck.choice(len(allowed), p=mdps[0].start))
                score = Score(np.array([0, 0, start]), np.zeros(2), times, curves[i], played[0])
                reward += _one_run(agent, worlds, luck, score, played, stop)
                if i == 0:
                    agents[0] = agent
        except BaseException:
            stop.set()  # Ctrl-C reaches only one thread
            raise
        return played, reward

    played, rewards = zip(*spread(some, runs, cost=50 * steps), strict=True)
    shape = len(mdps), *allowed.shape
    visits, gaps = sum(played) / runs, np.array([world.gaps for world in worlds])
    realised, by_gaps = curves[:, 0], curves[:, 1]
    return Run(
        times, realised, by_gaps, sum(rewards) / runs, np.reshape(visits, shape), gaps, *agents
    )


def _one_run(
    agent: Learner,
    worlds: list[World],
    luck: np.random.Generator,
    score: Score,
    played: np.ndarray,
    stop: Event,
) -> float:
    """Fill in the score's curves, and return the total reward."""
    steps, best, ends = int(score.times[-1]), np.zeros(len(score.times)), (agent._low, agent._high)
    for stretch, world in enumerate(worlds):
        begin, until = (steps * part // len(worlds) for part in (stretch, stretch + 1))
        gain, score = world.gain[score.place[2]], score._replace(played=played[stretch])
        best += gain * (score.times.clip(begin, until) - begin)
        while score.place[0] < until and not stop.is_set():
            if run(agent._memory, agent._rng, world, luck, ends, score, gain, until):
                agent._hold(roomier(agent._memory))
    score.curves[0] = best - score.curves[0]
    return float(score.sums[0])


def _models(given: Any) -> list[MDP]:
    mdps = list(given) if isinstance(given, list | tuple) else [given]
    if not mdps or not all(isinstance(model, MDP) for model in mdps):
        raise InputError(
            f"the model is {given!r:.60}; give an MDP, or use `play` for a Gymnasium environment"
        )
    if not all(np.array_equal(model.allowed, mdps[0].allowed) for model in mdps):
        raise InputError("the models differ in their states or allowed actions; make them agree")
    return mdps


def _times(steps: int, points: int, runs: int) -> np.ndarray:
    """Half evenly spaced and half geometrically, so that either kind of axis is covered."""
    if check_count("steps", steps, least=1) > MOST_STEPS:
        raise InputError(f"steps is {steps:,}; give at most {MOST_STEPS:,}")
    if runs * min(check_count("points", points, least=1), steps) > MOST_POINTS:
        raise InputError(f"runs × points is over the limit of {MOST_POINTS:,}; lower either")
    if points >= steps:
        return np.arange(1, steps + 1)
    half = (points + 1) // 2
    spaced = [np.linspace(steps / half, steps, half), np.geomspace(1, steps, points - half)]
    return np.unique(np.concatenate(spaced).round().astype(np.int64))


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
