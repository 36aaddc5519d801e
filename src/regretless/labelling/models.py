"""Any scikit-learn classifier, fitted to few labels and asked for chances."""

import logging
import warnings
from typing import Any

import numpy as np
from scipy import sparse, special
from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.dummy import DummyClassifier
from sklearn.utils import _safe_indexing, get_tags  # both are in its documented API

from regretless.core.errors import InputError
from regretless.rows import as_rows

Label = str | int | float
Pool = Any  # whatever the user's classifier takes: a matrix, a frame or a list of texts

_ENOUGH = 50  # labels, from which on a failure to fit is a fault
_REPEATS = 10


def checked_classifier(classifier: BaseEstimator, seed: int) -> BaseEstimator:
    """An unfitted copy, in which each `random_state` that was left open has the seed."""
    if not isinstance(classifier, BaseEstimator) or not is_classifier(classifier):
        raise InputError(
            f"classifier is {classifier!r:.80}; give a scikit-learn classifier, "
            "such as LogisticRegression()"
        )
    seeds = {
        name: seed % 2**32
        for name, value in classifier.get_params().items()
        if name.rpartition("__")[2] == "random_state" and value is None
    }
    return clone(classifier).set_params(**seeds)


def checked_pool(pool: Pool) -> tuple[Pool, int]:
    """The pool in a form whose rows can be taken, and their number."""
    if sparse.issparse(pool):
        pool = pool.tocsr()
    shape = getattr(pool, "shape", (len(pool),) if isinstance(pool, list | tuple) else ())
    if not shape or not shape[0]:
        raise InputError(f"pool is {pool!r:.80}; give a table, matrix or list with some rows")
    return pool, shape[0]


def rows_of(pool: Pool, rows: np.ndarray | list[int]) -> Pool:
    return _safe_indexing(pool, np.asarray(rows, np.int64))


def check_values(classifier: BaseEstimator, pool: Pool) -> None:
    """Refuse gaps that the classifier would, before a label is paid for."""
    nested = any("__" in name for name in classifier.get_params())
    if nested or get_tags(classifier).input_tags.allow_nan:
        return
    if sparse.issparse(pool) or np.asarray(pool).dtype.kind == "f":
        as_rows(pool if sparse.issparse(pool) else np.reshape(pool, (len(pool), -1)), "pool")


def fitted(classifier: BaseEstimator, features: Pool, labels: list[Label]) -> BaseEstimator:
    """The classifier or, while the labels are too few for it, one that names the commonest.

    Neighbours and inner folds need several rows of a class, so after a failure the rows repeat.
    """
    rows = np.arange(len(labels))
    for chosen in (rows, np.tile(rows, _REPEATS)) if len(set(labels)) > 1 else ():
        try:
            model = clone(classifier)
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "The (number of unique|least populated) class")
                model.fit(rows_of(features, chosen), np.array(labels)[chosen])
            model.predict(rows_of(features, [0]))
            return model
        except (ValueError, TypeError) as error:
            if chosen is not rows and len(labels) >= _ENOUGH:
                raise unfit(error) from error
            if chosen is not rows:
                logging.getLogger("regretless").warning("No fit to %d labels: %s", len(rows), error)
    return DummyClassifier().fit(features, labels)


def is_stand_in(model: BaseEstimator) -> bool:
    return isinstance(model, DummyClassifier)


def chances(model: BaseEstimator, features: Pool, classes: list[Label]) -> np.ndarray:
    """Rows × `classes`: its probabilities, else a softmax of its scores, else its one answer."""
    own = model.classes_.tolist()
    try:
        if hasattr(model, "predict_proba"):
            found = model.predict_proba(features)
        elif hasattr(model, "decision_function"):
            scores = model.decision_function(features)
            found = special.softmax(2 * (np.c_[-scores, scores] if scores.ndim == 1 else scores), 1)
        else:
            found = None
        if found is None or found.shape[1] != len(own) or not np.isfinite(found).all():
            found = model.predict(features)[:, None] == model.classes_
    except (ValueError, TypeError) as error:
        raise unfit(error) from error
    table = np.zeros((len(found), len(classes)))
    table[:, [classes.index(name) for name in own]] = found
    return table


def unfit(error: Exception) -> InputError:
    return InputError(f"the classifier cannot take this pool ({error}); mend one of the two")
