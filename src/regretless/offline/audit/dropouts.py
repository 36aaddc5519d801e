"""Weight for who was observed, where some rewards are unknown.

With m a model of the reward and q the chance of its being observed, each given the state and the
action, every row's reward is replaced by

    m + 1{observed} (r − m) / q.

Its mean is the true reward's if either model is right and nothing else decides who is observed
(Robins, Rotnitzky and Zhao 1994). Its spread carries the doubt into every interval.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from regretless.core.errors import InputError
from regretless.features.table.design import Design
from regretless.logs import Log
from regretless.models.linear.effects import Effects
from regretless.models.linear.regression import NO_FOLD, Observations, Regression
from regretless.models.linear.ridge import fit_ridge
from regretless.offline.data.batch import Batch, Column
from regretless.offline.data.folds import Folds
from regretless.offline.features import Features, named_columns
from regretless.tables.wording import shown

_RAREST = 0.05  # of the action's own share of observed rows; a smaller q is the model's error
_FEWEST = 2  # observed rewards of an action


def with_unknowns_weighted(head: Log, data: Folds, seed: int) -> tuple[Log, Folds]:
    """Return the log with a number for each unknown reward and outcome, and a line that says so."""
    if head.options.missing != "unknown":
        return head, data
    count = int(max(data.each(_most_action))) + 1
    strata = 2 * count if data.total.has_future else count
    design, lines = None, []
    for name in (None, *head.outcomes):
        rows, seen, sums = data.sum(_counts, name, count, strata)
        if (seen == rows).all():
            continue
        column = name or head.columns.roles["reward"]
        _refuse_unobserved(head, column, rows.reshape(-1, count), seen.reshape(-1, count))
        if design is None:
            states = named_columns(head.states.columns)
            design = data.pilot().run(Features.fit, states, None, seed).design
        shares, means = seen / rows.clip(1), sums / seen.clip(1)
        chances = Column(_fitted, design, count, shares, _fit(data, design, count, name, shares, False))
        values = Column(_fitted, design, count, means, _fit(data, design, count, name, means, True))
        data = data.changed(partial(_weighted, name, values, chances, count, _RAREST * shares))
        lines.append(
            f"Column {column!r} is unknown in {int((rows - seen).sum()):,} of {int(rows.sum()):,} "
            "rows. The others were weighted by their chance of being observed, given the state "
            "and the action; nothing else may decide who is."
        )
    return replace(head, audit=(*head.audit, *lines)), data


def _refuse_unobserved(head: Log, column: str, rows: np.ndarray, seen: np.ndarray) -> None:
    lacking = ((seen < _FEWEST) & (rows > seen)).any(axis=0)
    if lacking.any() and (rows.sum(axis=0)[lacking].sum() > 0.01 * rows.sum()):
        labels = head.action_labels
        under = f" under {shown(labels[lacking.argmax()])}" if len(lacking) > 1 else ""
        raise InputError(
            f"{head.source}, column {column!r} is all but never observed{under}, so nothing can "
            'stand in for it; give missing="zero" (--missing zero) if an empty cell means 0'
        )


def _fit(
    data: Folds,
    design: Column[Design],
    count: int,
    name: str | None,
    levels: np.ndarray,
    of_values: bool,
) -> dict[int, tuple[Effects, float]]:
    """For each fold, a model from the others of the values, or else of who has one."""
    observe = partial(_observations, design, count, name if of_values else False)
    residuals = partial(_residuals, name, count, levels, of_values)
    squares, rows = data.sum(lambda batch: np.array([(residuals(batch) ** 2).sum(), len(batch)]))
    scale = float(np.sqrt(squares / rows)) or 1.0
    folds = data.numbers if len(data.numbers) > 1 else [NO_FOLD]
    fits = Regression(data, observe, len(levels)).cross_fit(
        lambda batch: residuals(batch) / scale, dict.fromkeys(folds, fit_ridge)
    )
    return {k: (fits.get(k, fits.get(NO_FOLD)).predictor, scale) for k in data.numbers}


def _values(batch: Batch, name: str | None) -> tuple[np.ndarray, np.ndarray]:
    """The rewards or the named outcome, with 0 where unknown, and which are known."""
    if name is not None:
        return np.nan_to_num(batch.outcomes[name]), ~np.isnan(batch.outcomes[name])
    assert batch.observed is not None
    return batch.steps.rewards, batch.observed


def _strata(batch: Batch, count: int) -> np.ndarray:
    """The action; but an episode's last row often has a reward of another kind than the rest."""
    steps = batch.steps
    return (steps.actions + count * (steps.follows | steps.cut | ~steps.own)).astype(np.int32)


def _most_action(batch: Batch) -> int:
    return int(batch.steps.actions.max())


def _counts(batch: Batch, name: str | None, count: int, strata: int) -> list[np.ndarray]:
    values, known = _values(batch, name)
    own, places = batch.steps.own, _strata(batch, count)
    return [np.bincount(places, own * terms, strata) for terms in (1.0, known, values)]


def _observations(
    design: Column[Design], count: int, name: str | bool | None, batch: Batch
) -> Observations:
    known = np.ones(len(batch)) if isinstance(name, bool) else 1.0 * _values(batch, name)[1]
    return Observations(batch[design], known, _strata(batch, count))


def _residuals(
    name: str | None, count: int, levels: np.ndarray, of_values: bool, batch: Batch
) -> np.ndarray:
    values, known = _values(batch, name)
    level = levels[_strata(batch, count)]
    return known * (values - level) if of_values else known - level


def _fitted(
    batch: Batch,
    design: Column[Design],
    count: int,
    levels: np.ndarray,
    models: dict[int, tuple[Effects, float]],
) -> np.ndarray:
    (model, scale), places = models[batch.fold], _strata(batch, count)
    return levels[places] + scale * model.of_actions(batch[design], places).astype(float)


def _weighted(
    name: str | None,
    values: Column[np.ndarray],
    chances: Column[np.ndarray],
    count: int,
    rarest: np.ndarray,
    batch: Batch,
) -> Batch:
    given, known = _values(batch, name)
    chance = batch[chances].clip(rarest[_strata(batch, count)].clip(1e-6), 1)
    filled = batch[values] + known * (given - batch[values]) / chance
    if name is None:
        return replace(batch, steps=replace(batch.steps, rewards=filled))
    return replace(batch, outcomes=batch.outcomes | {name: filled})
