"""The estimated logged policy: a multinomial logit, with boosted trees where they help."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from regretless.core.schema import Number, Schema, State
from regretless.core.storage import Stored, stored
from regretless.features.table.design import Design
from regretless.models.behaviour.gaps import Gaps
from regretless.models.behaviour.logit import fit_logit, softmax
from regretless.models.blend import Blend
from regretless.models.flexible import BOOSTING, MOST_ROUNDS, PATIENCE, Examples, cloned
from regretless.models.stacking import ByFold
from regretless.models.trees import Trees
from regretless.parallel.threads import serial_openmp

_MOST_BOOSTED_ACTIONS, _MOST_BOOSTED_CELLS = 32, 200_000  # rows × actions
_FEWEST_BOOSTED_ROWS = 200
_TREE_SHARES = np.linspace(0, 1, 11)
_EVIDENT = 2.0  # z-score


def _from_format_1(fields: State) -> State:
    return fields | {"logits": Blend(fields["logits"]), "least": 0.0}


@stored("offline.Behaviour", upgrades=[_from_format_1])
@dataclass(frozen=True, eq=False)
class Behaviour(Stored):
    """A `BehaviourModel`: the softmax of `logits` over the allowed actions outside the gaps."""

    _SCHEMA: ClassVar[Schema] = {"gaps": Gaps, "logits": Blend, "least": Number(float, 0, 1)}

    gaps: Gaps
    logits: Blend
    least: float = 0.0  # a probability that the log's propensities show every action to have

    def __call__(
        self, values: np.ndarray, design: Design, allowed: np.ndarray | None
    ) -> np.ndarray:
        return softmax(self.logits(design), self.gaps.blocked(values, allowed), self.least)


def boost_logits(
    folds: dict[int, Examples], blocked: dict[int, np.ndarray], linear: Blend
) -> ByFold | None:
    """For each fold, the `linear` logits mixed with trees that were boosted on the other folds.

    Return None unless the mixture predicts the first fold's actions better than a logit does.
    """
    first, check = next(iter(folds.items()))
    train = _without(folds, first)
    if check.count > _MOST_BOOSTED_ACTIONS or len(train) < _FEWEST_BOOSTED_ROWS:
        return None
    if len(folds) < 2 or not len(check.axes) or len(np.unique(train.actions)) < 2:
        return None
    others = [fold for fold in folds if fold != first]
    design = Design.joined([folds[fold].design for fold in others])
    actions = np.concatenate([folds[fold].actions for fold in others])
    plain = fit_logit(design, actions, check.count, np.concatenate([blocked[k] for k in others]))
    trees, rounds = _boost(train, check)
    logits = plain(check.design), trees(check.design)

    def losses(share: float) -> np.ndarray:
        chances = softmax(np.float32(1 - share) * logits[0] + share * logits[1], blocked[first])
        return -np.log(chances[np.arange(len(check)), check.actions].clip(1e-6))

    share = min(_TREE_SHARES.tolist(), key=lambda share: losses(share).sum())
    gains = losses(0.0) - losses(share)
    if not gains.sum() > _EVIDENT * np.sqrt(gains @ gains):
        return None
    boosted = {first: trees} | {k: _boost(_without(folds, k), None, rounds)[0] for k in others}
    return {fold: linear * (1 - share) + model * share for fold, model in boosted.items()}


def fit_user_classifier(estimator: Any, folds: dict[int, Examples]) -> dict[int, Any]:
    """For each fold, a copy of the user's classifier that was fitted on the other folds.

    There are none where it would have no column to learn from, or only one action to predict.
    """
    trains = {fold: _without(folds, fold, np.inf) for fold in folds}
    if any(not len(rows.axes) or np.ptp(rows.actions) == 0 for rows in trains.values()):
        return {}
    return {
        fold: cloned(estimator, "behaviour_model", "predict_proba").fit(rows.points, rows.actions)
        for fold, rows in trains.items()
    }


def _without(folds: dict[int, Examples], fold: int, cells: float = _MOST_BOOSTED_CELLS) -> Examples:
    """Return the other folds' rows. A log of one episode has no others, and lends its own."""
    parts = [rows for key, rows in folds.items() if key != fold] or [folds[fold]]
    share = cells / parts[0].count / len(parts)
    return Examples.joined([rows[: int(min(share, len(rows)))] for rows in parts])


def _boost(train: Examples, check: Examples | None, rounds: int = MOST_ROUNDS) -> tuple[Blend, int]:
    """Return the logits, and with `check` the number of rounds that did best on it."""
    from sklearn.ensemble import HistGradientBoostingClassifier  # slow to load

    seen, held = np.unique(train.actions).tolist(), {}
    if check is not None:
        check = check[np.flatnonzero(np.isin(check.actions, seen))[: len(train) // 2]]
        held = {"X_val": check.points, "y_val": check.actions} if len(check) else {}
    model = HistGradientBoostingClassifier(
        max_iter=rounds, early_stopping=bool(held), n_iter_no_change=PATIENCE, **BOOSTING
    )
    with serial_openmp():
        model.fit(train.points, train.actions, **held)
    trees = [Trees.of_boosting(model, train.axes, seen[1:] if len(seen) == 2 else seen)]
    unseen = sorted(set(range(train.count)) - set(seen))
    trees += [Trees.leaf(action, np.log(0.5 / len(train))) for action in unseen]
    return train.blend(trees), max(1, int(model.validation_score_.argmax())) if held else rounds
