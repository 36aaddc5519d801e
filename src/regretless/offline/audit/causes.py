"""Let the judge see when each decision was made, though the policy does not.

If the offers changed with the season, and so did the rewards, the season is a cause of both.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

import numpy as np
import polars as pl

from regretless.logs import Log
from regretless.offline.audit.amendments import Amendment
from regretless.offline.audit.evidence.balance import fixed_chances
from regretless.offline.audit.evidence.dates import (
    DAY,
    is_calendar,
    quantile_edges,
    read_times,
    readable_times,
    time_columns,
)
from regretless.offline.audit.evidence.sample import AuditSample
from regretless.offline.audit.evidence.significance import HINT, Grouping, action_grouping
from regretless.offline.data.steps import PERIODS
from regretless.tables.labels import as_labels

_RELATED = 0.03  # weak evidence will do, if both the action and the reward show it
_PARTS = (4, 24)  # of the log's span, in which a relation is sought
_CLUSTERS_PER_PART = 8
_MOST_LABELS = 400


@dataclass(frozen=True, eq=False)
class TimeCause:
    """One way in which the judge sees a column of times."""

    column: str
    aspect: Literal["time", "weekday", "hour", "label"]
    span: tuple[float, float] = (0.0, 1.0)
    edges: np.ndarray | None = None  # between the parts, if it sees no finer time than those

    def of(self, log: Log) -> pl.Series:
        name = f"{self.column} ({self.aspect})"
        if self.aspect == "label":
            return as_labels(log.table[self.column]).alias(name)
        times = read_times(log, self.column)
        if self.aspect != "time":
            cycle = pl.Series(name, _cycle(times, self.aspect))
            return cycle.cast(pl.String) if self.aspect == "weekday" else cycle.cast(pl.Float64)
        if self.edges is not None:
            return pl.Series(name, self.edges.searchsorted(times, "right"), pl.Float64)
        return pl.Series(name, (times - self.span[0]) / np.ptp(self.span), nan_to_null=True)


def check_time(sample: AuditSample) -> list[Amendment]:
    """Mark the log's early and late parts, and adjust for time where it may be a cause."""
    log, amendments, decided = sample.log, [], None
    for name in time_columns(log)[:3]:
        if not sample.has_values(name):
            continue
        times = readable_times(log, name)
        if times is not None and decided is None:
            decided, edges = times, quantile_edges(times[log.bounds[:-1]], PERIODS)
            if log.kind != "run" and len(edges) and not np.isnan(times[log.bounds[:-1]]).any():
                amendments.append(Amendment(None, partial(_with_periods, name, edges)))
        elif times is not None and decided is not None and _is_later(times, decided):
            continue
        if name not in log.columns.state and (causes := _causes(sample, name, times)):
            line = (
                f"Column {name!r} may be a cause of both action and reward, so the judging adjusts "
                "for it. The policy does not read it."
            )
            amendments.append(Amendment(line, partial(_with_causes, causes)))
    return amendments


def _is_later(times: np.ndarray, decided: np.ndarray) -> bool:
    return is_calendar(times) and is_calendar(decided) and (times > decided + DAY).mean() > 0.05


def _causes(sample: AuditSample, name: str, times: np.ndarray | None) -> list[TimeCause]:
    log, actions = sample.log, sample.actions
    if actions is None or _is_randomised(sample):
        return []
    draws, rewards = sample.draws, np.nan_to_num(log.rewards)

    def matters(groups: np.ndarray) -> bool:
        # Rewards that move alone still mislead if the rule changed and the actions' shares did not.
        found = action_grouping(groups[draws], actions[draws]), Grouping.of(groups, rewards).chance
        either_will_do = log.kind == "one-step" and log.propensities is None
        return max(found) < _RELATED or (either_will_do and min(found) < HINT)

    if times is None:
        is_few = len(sample[name].distinct) <= _MOST_LABELS and isinstance(draws, slice)
        return [TimeCause(name, "label")] if is_few and matters(sample[name].codes) else []
    if log.kind != "one-step" and name == log.columns.roles.get("step") and not is_calendar(times):
        return []  # the critics count an episode's steps themselves
    causes = []
    if any(matters(quantile_edges(times, n).searchsorted(times, "right")) for n in _PARTS):
        # A fine time would tell apart the very periods for which the actions were drawn.
        count = len(times[draws]) // _CLUSTERS_PER_PART
        is_coarse = not isinstance(draws, slice) and log.clusters is not None
        edges = quantile_edges(times, min(max(count, 2), 100)) if is_coarse else None
        causes.append(TimeCause(name, "time", (np.nanmin(times), np.nanmax(times)), edges))
    if is_calendar(times):
        for aspect in ("weekday", "hour"):
            if action_grouping(_cycle(times, aspect)[draws], actions[draws]) < HINT:
                causes.append(TimeCause(name, aspect))
    return causes


def _is_randomised(sample: AuditSample) -> bool:
    """Whether the propensities leave time nothing to explain: each action always had a chance."""
    log = sample.log
    if log.propensities is None or sample.actions is None:
        return False
    count = len(log.action_labels)
    fixed = fixed_chances(sample.actions, log.propensities, count)
    if fixed is not None:
        return bool(fixed.sum() < 1.02)
    offered = count if log.allowed is None else log.allowed.sum(axis=1)
    return log.kind != "one-step" or float(np.mean(1 / log.propensities / offered)) > 0.95


def _cycle(times: np.ndarray, aspect: str) -> np.ndarray:
    length, count = (DAY, 7) if aspect == "weekday" else (DAY / 24, 24)
    return (np.nan_to_num(times) // length % count).astype(np.intp)


def _with_causes(causes: list[TimeCause], log: Log) -> Log:
    return replace(log, states=pl.DataFrame([*log.states, *(cause.of(log) for cause in causes)]))


def _with_periods(name: str, edges: np.ndarray, log: Log) -> Log:
    parts = edges.searchsorted(read_times(log, name), "right")
    return replace(log, periods=(parts * (PERIODS - 1) // len(edges)).astype(np.int8))
