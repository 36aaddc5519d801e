"""Find rows that share luck or were assigned together, where the user named no cluster.

To take rows as a cluster is always safe for the interval, so no finding here needs the user's word,
unless the clusters cut across episodes.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from regretless.core.errors import InputError
from regretless.logs import Log
from regretless.logs.episodes import changes_within
from regretless.logs.keys import column_keys
from regretless.logs.state_columns import EXCLUDED, OUTCOME
from regretless.offline.audit.amendments import Amendment, without_column
from regretless.offline.audit.evidence import names
from regretless.offline.audit.evidence.balance import fixed_chances
from regretless.offline.audit.evidence.dates import read_times, readable_times, time_columns
from regretless.offline.audit.evidence.sample import Agreement, AuditSample, CodedColumn
from regretless.offline.audit.evidence.significance import HINT, STOP, Grouping, action_grouping
from regretless.tables.wording import option

_CONSTANT = 0.9  # kappa from which the action counts as constant, a few strays aside
_EVIDENT = 15  # disagreements that chance would have brought
_FEW = 8  # values; so few are more likely segments than units of assignment
_MANY = 20  # values, for an id
_VERY_MANY = 50  # for a column whose name says nothing
_SMALL = 50  # rows in a cluster, too few to learn a rule for it alone
_LARGEST = 0.2  # share of the rows, from which a value is a kind of row and no unit
_SMOOTH = 0.3  # correlation between the counts of neighbouring numbers
_REPEATED = 0.01  # share of the rows
_INDEPENDENT = option("cluster", "none")


class _Candidate(NamedTuple):
    """The candidate with the highest `rank` is taken."""

    rank: tuple[float, float]  # by how much it may multiply the variance of a gain, and of a value
    evidence: str
    column: str
    keys: Callable[[Log], np.ndarray]
    is_assigned: bool = False  # whether the action was drawn once for each cluster
    is_id: bool = False  # then the policy has no use for it


def check_clusters(sample: AuditSample, compares: bool, keeps_ids: bool) -> list[Amendment]:
    """A bandit learns of each customer as it goes, so its replay `keeps_ids` in the state."""
    log = sample.log
    if log.options.cluster is not None or log.clusters is not None or log.kind == "run":
        return []
    times = time_columns(log)
    roles = {name for role, name in log.columns.roles.items() if role != "step"}
    columns = [n for n in log.table.columns if n not in roles and _may_group(sample, n)]
    found = [c for name in columns for c in _candidates(sample, name, name in times, compares)]
    found += _spells(sample, times[0]) if times else []
    if not found:
        return []
    best = max(found, key=lambda candidate: candidate.rank)
    line = f"{best.evidence}, so such rows were judged as one cluster."
    leaves = best.is_id and best.column in log.columns.state and log.options.state is None
    if leaves := leaves and (best.is_assigned or not keeps_ids):
        line += f" The policy does not read it; {_INDEPENDENT} undoes both."
    return [Amendment(line, partial(_clustered, best.keys, best.column if leaves else None))]


def _may_group(sample: AuditSample, name: str) -> bool:
    reason = sample.log.columns.left_out.get(name, "")
    if reason == OUTCOME or reason.startswith(("copies the r", "copies the p", "looks like")):
        return False
    if not sample.has_values(name):
        return False
    column = sample[name]
    filled = len(column.series) - column.series.null_count()
    return filled - len(column.distinct) >= _REPEATED * sample.share * len(column.series)


def _candidates(
    sample: AuditSample, name: str, is_time: bool, compares: bool
) -> Iterator[_Candidate]:
    log, column, actions = sample.log, sample[name], sample.actions
    levels, is_named = len(column.distinct), names.is_id(name) or is_time
    is_state = name in log.columns.state
    is_hidden = not is_state and log.columns.left_out.get(name) != EXCLUDED
    # As state, a few segments with one action each show no overlap, and nothing is claimed.
    if levels < _FEW and not (is_named or is_hidden):
        return
    if log.kind == "episodes" and changes_within(column.codes, log.bounds).any():
        if compares and actions is not None and (is_time or name == log.columns.roles.get("step")):
            _refuse_shared_draws(log, name, Agreement.of(column.codes, actions))
        return
    rows = sample.one_row_each[column.codes[sample.one_row_each] < levels]
    groups, keys = column.codes[rows], partial(_keys, name)
    sizes = np.bincount(groups)
    if len(groups) - np.count_nonzero(sizes) < max(_REPEATED * sample.share * len(groups), 1):
        return
    size = 1 + (sizes @ sizes / len(groups) - 1) / sample.share  # of a row's cluster, on average
    if actions is not None and _was_assigned(sample, name, groups, actions[rows], is_time):
        evidence = f"The action is the same wherever column {name!r} is"
        is_id = is_named or (log.propensities is not None and column.numbers is None)
        yield _Candidate((size, size), evidence, name, keys, is_assigned=True, is_id=is_id)
        return
    is_declared = name in (*(log.options.state or ()), *(log.options.categorical or ()))
    if levels < _MANY or names.is_state(name) or (is_declared and not names.is_person(name)):
        return
    is_large = levels < _VERY_MANY or size > _SMALL
    if not is_named and ((is_state and is_large) or sizes.max() > _LARGEST * len(groups)):
        return
    rewards = np.add.reduceat(np.nan_to_num(log.rewards), log.bounds[:-1])
    rewards = rewards[column.codes[log.bounds[:-1]] < levels]
    luck = Grouping.of(groups, rewards)
    effect, is_lucky = 1 + (size - 1) * max(luck.correlation, 0), luck.chance < HINT
    leans = is_lucky and actions is not None and _leans(sample, groups, actions[rows])
    kappa = Agreement.of(groups, actions[rows]).kappa if leans and actions is not None else 0
    rank = 1 + (effect - 1) * kappa, effect
    if is_time or (is_large and not is_named):
        # A smooth trend is adjusted for instead.
        if leans and (
            _is_rough(groups, rewards) if is_time else _may_be_id(column, groups, rewards)
        ):
            evidence = f"Both the action and the reward vary with column {name!r}"
            yield _Candidate(rank, evidence, name, keys)
    elif is_named:
        is_segment = size > _SMALL and (not is_lucky or (is_state and names.is_region(name)))
        if not is_segment or names.is_person(name):
            yield _Candidate(rank, f"The ids in column {name!r} repeat", name, keys, is_id=True)
    elif luck.chance < STOP and effect > 1.2 and _may_be_id(column, groups, rewards):
        evidence = f"Rows with the same value in column {name!r} have alike rewards"
        yield _Candidate(rank, evidence, name, keys)


def _was_assigned(
    sample: AuditSample, name: str, groups: np.ndarray, actions: np.ndarray, is_time: bool
) -> bool:
    """Whether the action was drawn once for each value of the column."""
    if not _is_constant(Agreement.of(groups, actions)):
        return False
    column = sample[name]
    levels, count = len(column.distinct), len(np.unique(actions))
    if names.is_entity(name):
        return True
    of_value = np.zeros(levels, np.intp)
    of_value[groups] = actions
    # An action's only value is its other name, or what it led to: a template, a discount.
    is_own = np.bincount(of_value, minlength=actions.max() + 1) == 1
    if levels <= count or (not is_time and is_own[actions].mean() > _LARGEST):
        return False
    if (column.numbers is None and not is_time) or names.is_id(name):
        return True
    if not is_time and name not in sample.log.columns.state and not (column.distinct % 1).any():
        return True
    times = readable_times(sample.log, name) if is_time else None
    if times is not None:
        firsts = np.unique(column.codes, return_index=True)[1][:levels]
        of_value = of_value[np.argsort(times[firsts])]
    # A few thresholds on a number are a rule, or bands of an amount.
    least = count if is_time else max(2 * count, levels / 20)
    return bool(np.count_nonzero(np.diff(of_value)) >= least)


def _is_constant(agreement: Agreement) -> bool:
    return agreement.kappa >= _CONSTANT and agreement.expected >= _EVIDENT


def _leans(sample: AuditSample, groups: np.ndarray, actions: np.ndarray) -> bool:
    """Whether the actions' shares differ between groups, and no propensities explain it."""
    log = sample.log
    if log.propensities is not None and log.actions is not None:
        fixed = fixed_chances(log.actions, log.propensities, len(log.action_labels))
        if fixed is None:
            return False
    return action_grouping(groups, actions) < HINT


def _may_be_id(column: CodedColumn, groups: np.ndarray, rewards: np.ndarray) -> bool:
    """Neighbouring amounts are about equally common, and have alike rewards. Ids are not so."""
    if column.numbers is None:
        return True
    if (column.distinct % 1).any():
        return False
    sizes = np.log1p(np.bincount(groups))
    sizes -= sizes.mean()
    return bool(sizes[1:] @ sizes[:-1] <= _SMOOTH * (sizes @ sizes)) and _is_rough(groups, rewards)


def _is_rough(groups: np.ndarray, rewards: np.ndarray) -> bool:
    """Whether neighbouring numbers have unrelated rewards, as ids do and amounts do not."""
    means = np.bincount(groups, rewards - rewards.mean()) / np.bincount(groups).clip(1) ** 0.5
    excess = means @ means - len(means) * rewards.var() * 0.5
    return bool(means[1:] @ means[:-1] < 0.2 * excess)


def _spells(sample: AuditSample, name: str) -> list[_Candidate]:
    """The spells in which one action ran, as in a switchback that logs only each row's moment."""
    log, actions = sample.log, sample.actions
    times = readable_times(log, name) if log.kind == "one-step" else None
    if times is None or actions is None or len(sample[name].distinct) < _MANY:
        return []
    order = np.argsort(times, kind="stable")
    times, actions = times[order], actions[order]
    moves, shares = times[1:] > times[:-1], np.bincount(actions) / len(actions)
    switches = actions[1:] != actions[:-1]
    due = 1 - shares @ shares if log.propensities is None else 1 - log.propensities.mean()
    count, inner = np.count_nonzero(switches & moves), np.count_nonzero(switches & ~moves)
    if count < len(shares) or inner > count or count + inner > 0.25 * due * len(times) - _EVIDENT:
        return []
    by_chance = due * np.count_nonzero(moves)  # were there a new draw whenever the time moves
    if count > 0.7 * by_chance - 2 * by_chance**0.5:
        return []
    keys = partial(_spell_keys, name, times[1:][switches & moves])
    evidence = f"The action stays the same through {count + 1:,} spells of column {name!r}"
    size = len(times) / count / sample.share
    return [_Candidate((size, size), evidence, name, keys, is_assigned=True, is_id=True)]


def _refuse_shared_draws(log: Log, name: str, agreement: Agreement) -> None:
    if _is_constant(agreement):
        raise InputError(
            f"{log.source}: all episodes have the same action wherever column {name!r} is the "
            "same, so they are not independent trials of it. If it was drawn once for each value, "
            f"judge each row as a decision of its own: give {option('cluster', name)}, without "
            f"{option('episode')} and {option('step')}. If the episodes share no luck, give "
            f"{_INDEPENDENT}"
        )


def _keys(name: str, log: Log) -> np.ndarray:
    """A row without a value is a cluster of its own."""
    column = log.table[name]
    return np.where(column.is_null().to_numpy(), -1 - np.arange(len(log)), column_keys(column))


def _spell_keys(name: str, edges: np.ndarray, log: Log) -> np.ndarray:
    return edges.searchsorted(read_times(log, name), "right")


def _clustered(keys: Callable[[Log], np.ndarray], leaves: str | None, log: Log) -> Log:
    if leaves in log.columns.state:
        log = without_column(log, str(leaves), "marks the clusters")
    return replace(log, clusters=keys(log))
