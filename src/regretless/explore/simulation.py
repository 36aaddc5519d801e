"""Run a learner in a known MDP, and measure its regret."""

import logging
from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from numbers import Real
from threading import Event
from typing import TYPE_CHECKING, Literal

import numpy as np

from regretless.core.checks import check_count, check_fraction
from regretless.core.errors import InputError
from regretless.core.intervals import Estimate, interval
from regretless.core.seeds import seed_or_fresh
from regretless.explore.adaptive_ucrl import AdaptiveUCRL
from regretless.explore.common.score import Scorecard
from regretless.explore.tabular.learner import Learner
from regretless.explore.trials import DriftTrial, TabularTrial
from regretless.mdp import MDP, Drift
from regretless.parallel.cluster import DaskExecutor
from regretless.parallel.threads import spread, using_workers

if TYPE_CHECKING:
    from distributed import Client

MOST_STEPS = 10**12
MOST_POINTS = 100_000_000
_TASKS_A_THREAD = 4  # so that a slow or lost worker holds up little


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
    learner: Learner | AdaptiveUCRL  # as the first run left it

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
    learner: Learner | AdaptiveUCRL,
    mdp: MDP | Sequence[MDP] | Drift,
    steps: int = 100_000,
    *,
    seed: int | None = 0,
    runs: int = 1,
    noise: Literal["bernoulli"] | None = None,
    points: int = 200,
    workers: int | None = None,
    client: "Client | None" = None,
) -> Run:
    """Run copies of `learner`, which stays as it is. Run i is what `seed` + i gives alone.

    A learner is told the sizes, the allowed actions, the range of rewards and which states can
    occur. Several models take equal stretches of the run. With `noise="bernoulli"` a reward is
    one end of the range or the other, with the right mean. Curves have about `points` points.
    Runs take place on at most `workers` threads, or on a Dask `client`, with the same results.

    >>> from regretless.envs import riverswim
    >>> from regretless.explore import UCRL
    >>> simulate(UCRL(), riverswim(6), steps=10_000).learner.policy_
    array([1, 1, 1, 1, 1, 1])
    """
    if noise not in (None, "bernoulli"):
        raise InputError(f"noise is {noise!r}; give 'bernoulli', or leave it out")
    times = _times(steps, points, check_count("runs", runs, least=1))
    trial = (
        DriftTrial(copy(learner), mdp, bool(noise))
        if isinstance(mdp, Drift)
        else TabularTrial(copy(learner), mdp, bool(noise))
    )
    job = _Runs(trial, times, seed_or_fresh(seed), runs)
    with using_workers(workers, client):
        if client is None:
            parts = spread(partial(_some_runs, job, stop=Event()), runs, cost=50 * steps)
        else:
            parts = _on_cluster(client, job)
    curves, rewards, played, agents = zip(*parts, strict=True)
    (realised, by_gaps), gaps = np.concatenate(curves).transpose(1, 0, 2), job.trial.gaps
    reward, visits = np.concatenate(rewards).mean(), np.reshape(sum(played) / runs, gaps.shape)
    return Run(times, realised, by_gaps, float(reward), visits, gaps, agents[0])


_Part = tuple[np.ndarray, np.ndarray, np.ndarray, Learner | AdaptiveUCRL | None]


class _Runs:
    """No tuple or dataclass, which Dask would take apart."""

    def __init__(
        self, trial: TabularTrial | DriftTrial, times: np.ndarray, seed: int, runs: int
    ) -> None:
        self.trial, self.times, self.seed, self.runs = trial, times, seed, runs


def _some_runs(job: _Runs, low: int, high: int, stop: Event | None = None) -> _Part:
    """Their curves, total rewards and summed visits, and the learner of run 0 if among them."""
    curves, rewards = np.empty((high - low, 2, len(job.times))), np.empty(high - low)
    played, kept, stop = np.zeros(job.trial.gaps.size, np.int64), None, stop or Event()
    try:
        for i in range(low, high):
            if i and i % max(1, job.runs // 4) == 0:
                logging.getLogger("regretless").info(f"Run {i + 1:,} of {job.runs:,}")
            chance = np.random.default_rng([job.seed + i, 1, 1])
            score = Scorecard.blank(job.times, curves[i - low], played)
            agent, best = job.trial.run(job.seed + i, chance, score, stop)
            if stop.is_set():
                break
            score.curves[0], rewards[i - low] = best - score.curves[0], score.progress["reward"][0]
            kept = agent if i == 0 else kept
    except BaseException:
        stop.set()  # Ctrl-C reaches only one thread
        raise
    return curves, rewards, played, kept


def _on_cluster(client: "Client", job: _Runs) -> list[_Part]:
    dask = DaskExecutor(client)
    parts = min(job.runs, _TASKS_A_THREAD * max(dask.threads(), 4))
    slices = pairwise(job.runs * part // parts for part in range(parts + 1))
    return list(dask.in_order(lambda ends: _some_runs(job, *ends), slices))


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
