"""Test logged propensities against how often the actions were taken.

Only the chance p of the action that was taken is known, and an action may be impossible in some
states. Whatever the policy, these still hold on average over the rows:

    1{a was taken} / p ≤ 1                     for each action a,
    1 / p ≤ the number of actions,
    1{p > ½} (1 − p) / p ≤ 1{p ≤ ½}            as a likely action leaves the rest to unlikely ones.

With two actions the whole distribution is known, so its calibration can be tested too.
"""

from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl

from regretless.core.errors import InputError
from regretless.logs import Log
from regretless.offline.audit.amendments import Amendment, excluding
from regretless.offline.audit.evidence.balance import Balance, fixed_chances, overweight
from regretless.offline.audit.evidence.dates import readable_times, time_columns
from regretless.offline.audit.evidence.sample import AuditSample, CodedColumn
from regretless.offline.audit.evidence.significance import HINT, STOP, threshold, z_score
from regretless.tables.wording import option, shown

_TOLERANCE = 0.1  # a relative error that the model of the reward makes up for, as from rounding
# A chance and 1 minus its complement may differ by rounding, so no round number lies near an edge.
_EDGES = np.array([0.223, 0.417, 0.583, 0.777])
_BINS, _LIKELY = len(_EDGES) + 1, 0.52
_OFTEN = 30  # rows of each action, which show that none went unseen by luck


def check_propensities(sample: AuditSample) -> list[Amendment]:
    """Convert propensities that plainly mean something else, and refuse others that misfit."""
    log = sample.log
    if sample.actions is None or log.propensities is None or log.choices is not None:
        return []  # those of amounts and items are checked where they are grouped
    actions, chances = sample.actions[sample.draws], log.propensities[sample.draws]
    labels, name = log.action_labels, log.columns.roles["propensity"]
    if len(labels) < 2 or not len(actions):
        return []
    misfit = _misfit(labels, actions, chances, STOP)
    if misfit is None:
        misfit = _misfit_in_time(sample, actions, chances) or _surplus(sample, actions, chances)
        if misfit:
            raise _refusal(log, misfit)
        return []
    if len(labels) == 2:
        readings = [np.where(actions == a, chances, 1 - chances) for a in (0, 1)]
        fitting = [a for a in (0, 1) if _fits(labels, actions, readings[a])]
        if len(fitting) == 1:
            treated, other = (shown(labels[a]) for a in (fitting[0], 1 - fitting[0]))
            line = (
                f"Column {name!r} holds the chance of {treated} in every row, so the rows with "
                f"{other} were given 1 minus it."
            )
            return [Amendment(line, partial(_as_chance_of, fitting[0]))]
    fixed = fixed_chances(actions, chances, len(labels))
    if fixed is not None and fixed.sum() < 1 and _shows_all(actions, len(labels)):
        total = float(fixed.sum())
        if _fits(labels, actions, chances / total):
            line = (
                f"The propensities of the actions add up to {total:.3g}, as when other actions' "
                "rows are taken out, so they were scaled to add up to 1."
            )
            return [Amendment(line, partial(_scaled, 1 / total))]
    raise _refusal(log, misfit)


def _refusal(log: Log, misfit: str) -> InputError:
    name, remedy = log.columns.roles["propensity"], f"leave out {option('propensity')}"
    if not log.options.propensity:
        remedy = f"give {excluding(log, [name])}"
    return InputError(
        f"{log.source}, column {name!r} does not fit the actions that were taken: {misfit}. Each "
        "row must hold the chance of its own action, and not that of treatment; and the log may "
        "not be filtered or split by action or reward. Correct that, or have the "
        f"propensities estimated: {remedy}"
    )


def _misfit_in_time(sample: AuditSample, actions: np.ndarray, chances: np.ndarray) -> str | None:
    """As when a test was ramped up, and all its rows were given the overall shares."""
    log = sample.log
    for name in time_columns(log)[:1]:
        if sample.has_values(name) and (times := readable_times(log, name)) is not None:
            balance = Balance.of(actions, len(log.action_labels), chances, is_grouped=False)
            found = balance.test(CodedColumn(pl.Series(times[sample.draws])).cells, _TOLERANCE)
            if found.score > threshold(STOP, found.tests):
                action = shown(log.action_labels[found.action])
                return (
                    f"in some stretches of column {name!r}, {action} was taken more often than "
                    f"they imply (z = {found.score:.1f})"
                )
    return None


def _surplus(sample: AuditSample, actions: np.ndarray, chances: np.ndarray) -> str | None:
    """Fixed chances may add up to more than 1 only if the actions on offer differ between rows."""
    log, count = sample.log, len(sample.log.action_labels)
    fixed = fixed_chances(actions, chances, count)
    if fixed is None or fixed.sum() < 1 + 2 * _TOLERANCE or log.allowed is not None:
        return None
    if log.kind != "one-step" or not _shows_all(actions, count):
        return None
    others = [n for n in log.table.columns if n not in log.columns.roles.values()]
    times = (readable_times(log, name) for name in time_columns(log))
    columns = [sample[name] for name in others if sample.has_values(name)]
    columns += [CodedColumn(pl.Series(t)) for t in (np.arange(len(log)), *times) if t is not None]
    shares = Balance.of(actions, count, None, is_grouped=False)
    for column in columns:
        found = shares.test(column.cells.of(sample.draws))
        if found.score > threshold(HINT, found.tests):
            return None
    return (
        f"the chances of the {count} actions add up to {fixed.sum():.3g}, and no column shows that "
        f"some were not on offer, as {option('allowed')} would"
    )


def _shows_all(actions: np.ndarray, count: int) -> bool:
    return bool(np.bincount(actions, minlength=count).min() >= _OFTEN)


def _fits(labels: tuple, actions: np.ndarray, chances: np.ndarray) -> bool:
    return chances.min() > 0 and _misfit(labels, actions, chances, HINT) is None


def _misfit(labels: tuple, actions: np.ndarray, chances: np.ndarray, chance: float) -> str | None:
    """The evidence against these propensities, if luck would bring it with less than `chance`."""
    rows, count, inverse = len(actions), len(labels), 1 / chances.clip(1e-100)
    least = threshold(chance, count + 2 + 2 * (_BINS + 1))
    taken, weights = (np.bincount(actions, w, count) for w in (None, inverse))
    excess, variance = overweight(weights, np.bincount(actions, inverse**2, count), rows)
    scores = z_score(excess, variance) * (excess > _TOLERANCE * rows)
    if scores[a := scores.argmax()] > least:
        return (
            f"{shown(labels[a])} was taken in {taken[a] / rows:.1%} of the rows, where its "
            f"propensities imply at most {taken[a] / weights[a]:.1%}"
        )
    surplus = inverse / count - 1
    if surplus.mean() > _TOLERANCE and z_score(surplus.sum(), surplus @ surplus + rows) > least:
        return f"the propensities imply {inverse.mean():.3g} actions, and there are {count}"
    likely = chances > _LIKELY
    implied, seen = float((inverse[likely] - 1).sum()), rows - np.count_nonzero(likely)
    if implied > (1 + _TOLERANCE) * seen and z_score(implied - seen, 2 * implied + seen) > least:
        return (
            f"{seen:,} of {rows:,} rows have a propensity of a half or less, where the others "
            f"imply at least {implied:,.0f}"
        )
    return _miscalibrated(labels, actions, chances, least) if count == 2 else None


def _miscalibrated(
    labels: tuple, actions: np.ndarray, chances: np.ndarray, least: float
) -> str | None:
    second = np.where(actions == 1, chances, 1 - chances)
    bins = _EDGES.searchsorted(second)
    terms = actions, second, second * (1 - second), np.ones(len(bins))
    seen, due, variance, rows = (np.append(np.bincount(bins, t, _BINS), t.sum()) for t in terms)
    is_large = abs(seen - due) > _TOLERANCE * np.minimum(due, rows - due) + 0.005 * rows
    scores = abs(z_score(seen - due, variance)) * is_large
    if scores[k := scores.argmax()] <= least:
        return None
    return (
        f"in {rows[k]:,.0f} rows where they give {shown(labels[1])} a mean chance of "
        f"{due[k] / rows[k]:.1%}, it was taken in {seen[k] / rows[k]:.1%}"
    )


def _as_chance_of(action: int, log: Log) -> Log:
    assert log.propensities is not None
    chances = np.where(log.actions == action, log.propensities, 1 - log.propensities)
    if not chances.min(initial=1) > 0:
        raise InputError(
            f"{log.source}, column {log.columns.roles['propensity']!r}: it gives "
            f"{shown(log.action_labels[action])} a chance of 1 in a row that has the other "
            "action; log the chosen action's probability"
        )
    return replace(log, propensities=chances)


def _scaled(factor: float, log: Log) -> Log:
    assert log.propensities is not None
    return replace(log, propensities=np.minimum(factor * log.propensities, 1.0))
