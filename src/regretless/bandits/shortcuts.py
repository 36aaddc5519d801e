"""`choose` for the commonest calls, where the general checks would take longer than the decision.

Each checks only the form of its input, and leaves the values to the kernel.
On anything odd it returns None, with nothing changed, and the general route takes over.
"""

from collections.abc import Callable
from typing import Any

from numpy import dtype, float64, int64, ndarray

from regretless.bandits.encoding import blank
from regretless.bandits.inputs import matrix, single_row
from regretless.bandits.kalman.model import KalmanModel
from regretless.bandits.model import NO_IDS, Model
from regretless.core.choice import Choice

Shortcut = Callable[[Any, Any, Any, Any, Any], Choice | None]

_FLOAT, _WHOLE = dtype(float64), dtype(int64)


def shortcut_for(model: Model, catalogue: Any) -> Shortcut | None:
    layout = model.layout
    if catalogue is not None:
        return _catalogue_rows if isinstance(model, KalmanModel) else None
    if layout.dense and not layout.arms:
        return _shared
    return _per_arm if layout.dense and layout.context and not layout.features else None


def _shared(bandit: Any, features: Any, context: Any, rows: Any, arms: Any) -> Choice | None:
    if context is rows is arms is None and features is not None:
        is_plain = type(features) is ndarray and features.dtype is _FLOAT and features.ndim == 2
        if not (is_plain and features.flags.c_contiguous):
            features = matrix(features, "features", ndarray)
        (count, width), form = features.shape, bandit._form
        if count and width == form[0] and type(features) is ndarray:
            index, probability, estimate, note = bandit._runner.decide(
                bandit._model.pin.address, (features, NO_IDS, bandit._nothing, NO_IDS), count
            )
            if index >= 0:
                evidence = form, features[index].copy(), bandit._no_row, note
                return Choice(index, index, probability, estimate, evidence)
    return None


def _per_arm(bandit: Any, features: Any, context: Any, rows: Any, arms: Any) -> Choice | None:
    if features is rows is arms is None and context is not None:
        form, known = bandit._form, bandit._arms
        if type(context) is ndarray and context.dtype is _FLOAT and context.ndim == 1:
            context = context.copy()
        elif type(row := single_row(context, "context", ndarray)) is ndarray:
            context = row[0].copy()
        else:
            return None
        if len(context) == form[1] and (count := len(known.names)):
            index, probability, estimate, note = bandit._runner.decide(
                bandit._model.pin.address,
                (blank(count, True), NO_IDS, context[None], known.slots),
                count,
            )
            if index >= 0:
                evidence = form, bandit._no_row, context, note
                return Choice(index, known.names[index], probability, estimate, evidence)
    return None


def _catalogue_rows(
    bandit: Any, features: Any, context: Any, rows: Any, arms: Any
) -> Choice | None:
    catalogue, runner = bandit._catalogue, bandit._runner
    rows = catalogue.numbers if rows is None else rows
    if (
        features is context is arms is None
        and type(rows) is ndarray
        and rows.dtype is _WHOLE
        and rows.ndim == 1
        and len(rows)
        and rows.flags.c_contiguous
    ):
        index, probability, estimate, note = runner.decide(
            bandit._model.pin.address, (catalogue.rows, rows, bandit._nothing, NO_IDS), len(rows)
        )
        if index >= 0:
            row = rows.item(index)
            data, indices, indptr, _ = catalogue.rows
            entries = slice(indptr.item(row), indptr.item(row + 1))  # which are never rewritten
            evidence = bandit._form, (indices[entries], data[entries]), bandit._no_row, note
            return Choice(index, row, probability, estimate, evidence)
    return None
