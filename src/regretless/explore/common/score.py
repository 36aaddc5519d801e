"""The score of one simulated run, which kernels keep as they step."""

from typing import NamedTuple, Self

import numpy as np

from regretless.compiled.kernel import lean_inline
from regretless.explore.common.counts import record_type

# A kernel returns after this much work, about a fifth of a second, so that Python hears Ctrl-C.
PAUSE_WORK = 20_000_000
# After `step` steps the run is in `state`, has `passed` so many of its times, and goes on `until`
# a step. `reward` and `gaps` are sums so far, and `gain` is the best that the run began with.
_PROGRESS = record_type("step passed state until", "reward gaps gain")


class Scorecard(NamedTuple):
    progress: np.ndarray  # one record
    times: np.ndarray
    curves: np.ndarray  # (reward, gaps) × times
    played: np.ndarray  # how often each pair was played

    @classmethod
    def blank(cls, times: np.ndarray, curves: np.ndarray, played: np.ndarray) -> Self:
        return cls(np.zeros(1, _PROGRESS), times, curves, played)


@lean_inline
def add_to_score(score: Scorecard, pair: int, reward: float, gap: float) -> None:
    progress = score.progress[0]
    progress.step += 1
    progress.reward += reward
    progress.gaps += gap
    score.played[np.uint64(pair)] += 1
    if progress.step == score.times[np.uint64(progress.passed)]:
        score.curves[0, progress.passed] = progress.reward
        score.curves[1, progress.passed] = progress.gaps
        progress.passed += 1
