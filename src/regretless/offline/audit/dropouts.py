"""Weight for who was observed, where some rewards are unknown.

With m a model of the reward and q the chance of its being observed, each given the state and the
action, every row's reward is replaced by

    m + 1{observed} (r − m) / q.

Its mean is the true reward's if either model is right and nothing else decides who is observed
(Robins, Rotnitzky and Zhao 1994). Its spread carries the doubt into every interval.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from regretless.core.errors import InputError
from regretless.features.table.design import Design
from regretless.logs import Log
from regretless.models.linear.effects import Effects
from regretless.models.linear.regression import NO_FOLD, Observations, Regression, Solver
from regretless.models.linear.ridge import fit_ridge
from regretless.offline.data.batch import Batch, Column
from regretless.offline.data.folds import Folds
from regretless.offline.features import Features, named_columns
from regretless.tables.wording import option, shown

_RAREST = 0.05  # of the action's own share of observed rows; a smaller q is the model's error
_FEWEST = 2  # observed rewards of an action
_NEGLIGIBLE = 0.01  # share of the rows


@dataclass(frozen=True)
class _Target:
    """The reward or an outcome; or, with `is_presence`, whether that is known."""

    outcome: str | None
    actions: int
    is_presence: bool = False

    def __call__(self, batch: Batch) -> tuple[np.ndarray, np.ndarray]:
        """Its values, with 0 where unknown, and which are known."""
        values, known = batch.steps.rewards, batch.observed
        if self.outcome is not None:
            values = batch.outcomes[self.outcome]
            values, known = np.nan_to_num(values), ~np.isnan(values)
        assert known is not None
        return (1.0 * known, np.ones(len(batch))) if self.is_presence else (values, 1.0 * known)

    def strata(self, batch: Batch) -> np.ndarray:
        """The action; but an episode's last row often has a reward unlike the others'."""
        steps = batch.steps
        return (steps.actions + self.actions * ~steps.ending).astype(np.int32)

    def sums(self, batch: Batch) -> np.ndarray:
        """For each stratum: its rows, those that are known, Σ value and Σ value²."""
        (values, known), strata = self(batch), self.strata(batch)
        terms = 1.0, known, values, values**2
        return np.array([np.bincount(strata, batch.steps.own * t, 2 * self.actions) for t in terms])


@dataclass(frozen=True, eq=False)
class _TargetModel:
    """A target's mean in each stratum, plus for each fold a regression from the others."""

    target: _Target
    design: Column[Design]
    means: np.ndarray
    scale: float
    effects: dict[int, Effects]

    @classmethod
    def fit(cls, data: Folds, target: _Target, design: Column[Design]) -> "_TargetModel":
        _, known, sums, squares = data.sum(target.sums)
        means = sums / known.clip(1)
        scale = (max(squares.sum() - sums @ means, 0) / known.sum()) ** 0.5 or 1.0
        model = cls(target, design, means, scale, {})
        folds = data.numbers if len(data.numbers) > 1 else [NO_FOLD]
        solvers: dict[int, Solver] = dict.fromkeys(folds, fit_ridge)
        strata = len(means) if data.total.has_future else target.actions
        fits = Regression(data, model.observations, strata).cross_fit(model.residuals, solvers)
        predictors = (fit.predictor for fit in fits.values())
        return replace(model, effects=dict(zip(data.numbers, predictors, strict=True)))

    def observations(self, batch: Batch) -> Observations:
        return Observations(batch[self.design], self.target(batch)[1], self.target.strata(batch))

    def residuals(self, batch: Batch) -> np.ndarray:
        values, known = self.target(batch)
        return known * (values - self.means[self.target.strata(batch)]) / self.scale

    def __call__(self, batch: Batch) -> np.ndarray:
        strata = self.target.strata(batch)
        fitted = self.effects[batch.fold].of_actions(batch[self.design], strata)
        return self.means[strata] + self.scale * fitted.astype(float)


def with_unknowns_weighted(head: Log, data: Folds, seed: int) -> tuple[Log, Folds]:
    """Return the log with a number for each unknown reward and outcome, and a line that says so."""
    if head.options.missing != "unknown":
        return head, data
    actions, design = max(data.each(_last_action)) + 1, None
    for outcome in (None, *head.outcomes):
        target, column = _Target(outcome, actions), outcome or head.columns.roles["reward"]
        rows, known = data.sum(target.sums)[:2].reshape(2, 2, actions)
        if (known == rows).all():
            continue
        _refuse_unobserved(head, column, rows, known)
        if design is None:
            states = named_columns(head.states.columns)
            design = data.pilot().run(Features.fit, states, None, seed).design
        means = _TargetModel.fit(data, target, design)
        presence = _TargetModel.fit(data, replace(target, is_presence=True), design)
        data = data.changed(partial(_weighted, means, presence))
        line = (
            f"Column {column!r} is unknown in {(rows - known).sum():,.0f} of {rows.sum():,.0f} "
            "rows. The others were weighted for who was observed, which is right if only the state "
            "and the action decide that."
        )
        head = replace(head, audit=(*head.audit, line))
    return head, data


def _refuse_unobserved(head: Log, column: str, rows: np.ndarray, known: np.ndarray) -> None:
    lacking = (rows - known) * (known < _FEWEST)
    if lacking.sum() > _NEGLIGIBLE * rows.sum():
        action = lacking.sum(axis=0).argmax()
        under = f" under {shown(head.action_labels[action])}" if rows.shape[1] > 1 else ""
        where = " before an episode's end" if lacking[1].any() and rows[0].any() else ""
        raise InputError(
            f"{head.source}, column {column!r} is hardly ever observed{under}{where}, so nothing "
            f"can stand in for it. Write 0 where an empty cell means none, or give "
            f"{option('missing', 'zero')} if all do"
        )


def _last_action(batch: Batch) -> int:
    return int(batch.steps.actions.max())


def _weighted(means: _TargetModel, presence: _TargetModel, batch: Batch) -> Batch:
    target, expected = means.target, means(batch)
    values, known = target(batch)
    rarest = (_RAREST * presence.means[target.strata(batch)]).clip(1e-6)
    filled = expected + known * (values - expected) / presence(batch).clip(rarest, 1)
    if target.outcome is None:
        return replace(batch, steps=replace(batch.steps, rewards=filled))
    return replace(batch, outcomes=batch.outcomes | {target.outcome: filled})
