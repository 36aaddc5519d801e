"""Value a policy that was never served, from the live log, as a confidence sequence.

Each settled decision is weighted by w = candidate(a) / propensity(a). The candidate must have been
fixed beforehand, so the decisions that it was learned on are left out.
"""

import time
from array import array
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import orjson

from regretless.core.errors import InputError
from regretless.core.files import PathLike
from regretless.core.intervals import Estimate
from regretless.logs import read_log
from regretless.logs.store import layout
from regretless.logs.store.layout import StoredDecision, StoreState
from regretless.offline import targets
from regretless.policies.provenance import LoggedRows
from regretless.serve.holdout import FixedActions
from regretless.serve.sequences import (
    UNKNOWN,
    Range,
    bernstein_margin,
    blended,
    check_within,
    normal_margin,
)
from regretless.serve.versions import is_continuous
from regretless.tables.spelling import label_text

_NOTABLE_SHORTFALL = 0.1


class _Weighted(NamedTuple):
    """An entry for each decision, or for each slot of a list."""

    weights: np.ndarray
    rewards: np.ndarray
    units: np.ndarray  # numbered from 0
    decisions: int


def value_candidate(
    store: PathLike, policy: Any, since: float, level: float, bounds: Range | None
) -> tuple[Estimate, Estimate, list[str]]:
    """Its mean reward a decision, its gain over what was served, and notes on both."""
    if is_continuous(policy):
        raise InputError("a policy of amounts cannot be monitored; judge it with `evaluate`")
    if not hasattr(policy, "decision_probability"):
        policy = FixedActions(policy, None, "policy")
    learned = set() if since else _learned_on(store, policy)
    rows, notes = _weighted(store, policy, since, learned), []
    if learned:
        notes.append(
            f"The candidate may have been learned on {len(learned):,} of the decisions, which do "
            "not judge it. If you know when it was learned, give that time as `since`."
        )
    if not rows.decisions:
        return UNKNOWN, UNKNOWN, [*notes, "No settled decision can judge the candidate yet."]
    if (shortfall := 1 - rows.weights.mean()) > _NOTABLE_SHORTFALL:
        notes.append(
            f"About {shortfall:.0%} of the candidate's choices have no like in the log. Its "
            "intervals allow for any reward there; explore more to narrow them."
        )
    value, gain = _asymptotic(rows, level)
    if bounds is None:
        return value, gain, notes
    if rows.units.max() + 1 < len(rows.units):
        return value, gain, [*notes, "With lists or returning keys, the candidate's is asymptotic."]
    check_within(bounds, rows.rewards.min(), rows.rewards.max())
    exact_value, exact_gain = _exact(rows, level, bounds)
    return _around(value.value, exact_value), _around(gain.value, exact_gain), notes


def _learned_on(store: PathLike, policy: Any) -> set[str]:
    """The ids of the decisions that are not sure to be new to the policy."""
    if (provenance := targets.provenance(policy)) is None:
        return set()
    log = read_log(store)
    ids, states = log.table.to_series(0), targets.known_states(policy, log)

    def first(count: int) -> LoggedRows:
        assert log.actions is not None
        places, own = np.arange(count + 1), np.ones(count, bool)
        decisions = log.action_labels, log.actions[:count], log.rewards[:count]
        return LoggedRows(states[:count], *decisions, places, own, places[:-1], None, None)

    is_learned = np.zeros(len(log), bool)
    if provenance.overlaps(provenance.evidence(rows := first(len(log)))):
        is_learned = ~provenance.fresh_units(rows)
    # Rows that repeat by nature are known only as a whole, which is then how the log begins.
    count = min(getattr(provenance, "units", 0), len(log))
    is_unsettled = is_learned.all() or not is_learned.any()
    if count and is_unsettled and provenance.overlaps(provenance.evidence(first(count))):
        is_learned = np.arange(len(log)) < count
    return set(ids.filter(is_learned))


def _weighted(store: PathLike, policy: Any, since: float, skipped: set[str]) -> _Weighted:
    weights, rewards, units = array("d"), array("d"), array("q")
    numbers: dict[str | int, int] = {}
    decisions = 0
    with layout.viewing(store) as database:
        state, experiments = StoreState.read(database), layout.experiments(database)
        last = layout.last_before_awaited(database, state, time.time())
        for block in layout.decision_blocks(database, state.pruned, last):
            for row in block:
                if row.made < since or experiments[row.experiment].continuous or row.id in skipped:
                    continue
                propensities = orjson.loads(row.propensity)
                pairs = zip(_chances(policy, row), np.atleast_1d(propensities), strict=True)
                weights.extend(chance / propensity for chance, propensity in pairs)
                rewards.extend(row.rewards)
                unit = numbers.setdefault(row.key or row.number, len(numbers))
                units.extend([unit] * (row.slots or 1))
                decisions += 1
    return _Weighted(np.array(weights), np.array(rewards), np.array(units), decisions)


def _chances(policy: Any, row: StoredDecision) -> list[float]:
    """The chance that the policy would have given each action that was taken."""
    action, offer = orjson.loads(row.action), row.offer and orjson.loads(row.offer)
    if isinstance(policy, FixedActions):
        own = list(map(label_text, policy.among(offer)))
        taken = enumerate(action if row.slots else [action])
        return [float(own[slot : slot + 1] == [label_text(each)]) for slot, each in taken]
    try:
        chances = policy.decision_probability(orjson.loads(row.context), action, offer)
    except InputError as error:
        raise InputError(f"the candidate cannot read decision {row.id}: {error}") from error
    return chances if row.slots else [chances]


def _asymptotic(rows: _Weighted, level: float) -> tuple[Estimate, Estimate]:
    """From the terms w (R − m), for the mean reward m. Weight that is missing may earn anything."""
    weights, rewards, units, count = rows
    mean, slots, sizes = rewards.mean(), len(rewards) / count, np.bincount(units)
    missing = max(1 - weights.mean(), 0.0) * slots
    below, above = missing * (mean - rewards.min()), missing * (rewards.max() - mean)

    def sequence(factors: np.ndarray, offset: float) -> Estimate:
        terms = factors * (rewards - mean)
        errors = np.bincount(units, terms) - sizes * terms.mean()
        variance = blended(errors @ errors, (factors @ factors) * rewards.var()) / count**2
        is_served = not factors.any()
        margin = 0.0 if is_served else normal_margin(variance, count, len(sizes), level)
        centre = float(offset + terms.sum() / count)
        return Estimate(centre, float(centre - margin - below), float(centre + margin + above))

    return sequence(weights, mean * slots), sequence(weights - 1, 0.0)


def _exact(rows: _Weighted, level: float, bounds: Range) -> tuple[Estimate, Estimate]:
    """Each end is a lower bound, on the reward above the least or below the most.

    That needs no bound on the weights, and holds even where the log lacks the candidate's actions.
    """
    (least, most), count = bounds, rows.decisions
    span = most - least

    def lower(terms: np.ndarray, forecasts: np.ndarray | float) -> float:
        squares = float(((terms - forecasts) ** 2).sum())
        return float(terms.mean()) - bernstein_margin(squares, count, span, level)

    def lower_value(terms: np.ndarray) -> float:
        earlier = (terms.cumsum() - terms) / np.maximum(np.arange(count), 1)
        return lower(terms, np.minimum(earlier, span))

    above, below = rows.rewards - least, most - rows.rewards
    value = least + lower_value(rows.weights * above), most - lower_value(rows.weights * below)
    gain = lower((rows.weights - 1) * above, 0.0), -lower((rows.weights - 1) * below, 0.0)
    return Estimate(0.0, *value).within(least, most), Estimate(0.0, *gain).within(-span, span)


def _around(value: float, ends: Estimate) -> Estimate:
    return replace(ends, value=min(max(value, ends.low), ends.high))
