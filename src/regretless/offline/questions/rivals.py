"""Set a policy against others: a chosen baseline, and each action taken always."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from regretless.core.intervals import Estimate, Mean
from regretless.offline.data.batch import Batch, Column
from regretless.offline.judge.interval import Uncertain
from regretless.offline.judge.protocol import Candidate, Findings
from regretless.offline.logged import LoggedPolicy
from regretless.offline.prepared import PreparedLog
from regretless.offline.questions.question import BASELINE
from regretless.offline.questions.scores import row_weights

# Each action that is judged costs a pass over rows × actions, or in a sequential log an LSTD solve.
_MOST_ONE_STEP, _MOST_SEQUENTIAL, _FEWEST = 64, 8, 3
_UNTRIED = 0.02  # share of the rows
_CONTENDING = 4.0  # standard errors behind the best


def difference(policy: Uncertain, other: Uncertain) -> Uncertain:
    """The gain of one policy over another, from the gain of each over the logged policy."""
    rival: Mean | None = None
    if policy.rival or other.rival:
        rival = (policy.rival or policy.mean) - (other.rival or other.mean)
    return replace(
        policy.widened(other.above, other.below),
        mean=policy.mean - other.mean,
        rare=(policy.rare[0] + other.rare[1], policy.rare[1] + other.rare[0]),
        rival=rival,
    )


def baseline_policy(log: PreparedLog, action: int | None) -> Column[np.ndarray]:
    """The baseline's probabilities. `action` is its place, if it is a single action."""
    return Column(_given_baseline) if action is None else always(log, action)


def always(log: PreparedLog, action: int) -> Column[np.ndarray]:
    """Take this action wherever it is allowed, and elsewhere do as the logged policy does."""
    return Column(_mixture, log.logged, np.arange(log.logged.actions) == action)


class SingleActions(NamedTuple):
    """By the actions' places. `affordable` takes each as often as a budget allows, at random."""

    always: dict[int, Findings]
    affordable: dict[int, Findings]

    @classmethod
    def judge(
        cls,
        log: PreparedLog,
        actions: Sequence[int],
        spend: np.ndarray | None,
        budget: float | None,
    ) -> "SingleActions":
        """`spend` is each action's mean. What the budget does not cover gets the cheapest."""
        policies = [always(log, action) for action in actions]
        diluted: dict[int, Column[np.ndarray]] = {}
        dear: list[int] = []
        if spend is not None and budget is not None:
            cheapest = int(spend.argmin())
            room = max(budget - spend[cheapest], 0.0)
            dear = [action for action in actions if spend[action] > spend[cheapest] + room]
            for action in dear if room else ():
                share = room / (spend[action] - spend[cheapest])
                shares = np.bincount([action, cheapest], [share, 1 - share], len(spend))
                diluted[action] = Column(_mixture, log.logged, shares)
        found = log.judge.judge_all([Candidate(each) for each in (*policies, *diluted.values())])
        plain = dict(zip(actions, found, strict=False))
        affordable = {action: own for action, own in plain.items() if action not in dear}
        return cls(plain, affordable | dict(zip(diluted, found[len(actions) :], strict=True)))

    def values(self, count: int, level: float) -> dict[int, Estimate]:
        """Actions that were picked from more, `count` in all, have probably been lucky."""
        contenders = 1 if len(self.always) == count else count
        return {
            action: replace(found.value, contenders=contenders).estimate(level)
            for action, found in self.always.items()
        }

    def beaten_by(self, policy: Uncertain, level: float) -> tuple[int, Estimate]:
        """The best of them, and the policy's gain over it, which is the least of its gains.

        The lower end needs no allowance for their number: it holds if that of the truly best does.
        The upper end is the least of several, so it must hold for all that might be best.
        """
        gains = {action: found.gain for action, found in self.affordable.items()}
        # An action that the log cannot judge may have any estimate.
        best = max(gains, key=lambda a: (gains[a].below < np.inf, gains[a].mean.value))
        gaps = [gains[best].mean - gain.mean for gain in gains.values()]
        contenders = max(1, sum(gap.value <= _CONTENDING * gap.standard_error for gap in gaps))
        leads = {action: difference(policy, gain) for action, gain in gains.items()}
        low = min(lead.estimate(level).low for lead in leads.values())
        high = min(lead.estimate(1 - (1 - level) / contenders).high for lead in leads.values())
        return best, Estimate(min(leads[best].estimate(level).value, high), low, high)


def worth_judging(
    log: PreparedLog, scores: Callable[[], Column[np.ndarray]], wanted: list[int]
) -> list[int]:
    """All actions; or of very many, the `wanted` ones and those with the highest mean scores."""
    open_to = np.arange(log.logged.actions) if log.logged.places is None else _tried_bands(log)
    most = _MOST_ONE_STEP if log.critic is None else _MOST_SEQUENTIAL
    if len(open_to) > most:
        sums = log.pilot.sum(_score_sums, scores(), log.head.weights is not None)[open_to]
        open_to = open_to[np.argsort(-sums)[: max(_FEWEST, most**2 // len(open_to))]]
    return sorted({*wanted, *open_to.tolist()})


def _tried_bands(log: PreparedLog) -> np.ndarray:
    """An amount is a rival only if the log tries it in nearly every state, or in the most."""
    lacking = log.pilot.sum(_untried_rows, log.logged) / log.pilot.total.rows
    return np.flatnonzero(lacking <= max(_UNTRIED, lacking.min()))


def _untried_rows(batch: Batch, logged: LoggedPolicy) -> np.ndarray:
    chances = batch[logged.probabilities]
    return ((chances < logged.floors) | (chances == 0)).sum(axis=0)


def _score_sums(batch: Batch, scores: Column[np.ndarray], is_weighted: bool) -> np.ndarray:
    return row_weights(batch, is_weighted) @ batch[scores]


def _given_baseline(batch: Batch) -> np.ndarray:
    return batch.extras[BASELINE]


def _mixture(batch: Batch, logged: LoggedPolicy, shares: np.ndarray) -> np.ndarray:
    policy = np.tile(shares.astype(float), (len(batch), 1))
    if batch.allowed is None:
        return policy
    policy *= batch.allowed
    usual = batch[logged.probabilities].astype(float)
    return policy + (1 - policy.sum(axis=1, keepdims=True)) * usual / usual.sum(1, keepdims=True)
