"""How far a log varies its amounts within a state, which decides what it can teach."""

from collections.abc import Collection

import numpy as np

from regretless.core.errors import InputError
from regretless.logs import Log
from regretless.models.behaviour.usual import UsualAmount, UsualFit
from regretless.offline.audit.amendments import excluding
from regretless.offline.data.batch import Batch, Column
from regretless.offline.data.folds import Folds
from regretless.offline.logged import LoggedPolicy
from regretless.tables.names import matching

# Shares of the amounts' variance that the state leaves unexplained.
_NARROW, _HARDLY, _NEVER = 0.3, 0.02, 1e-5
_SPIKED = 0.2  # the median error over the root mean square; 0.67 for normal noise
_EXACT = 0.02  # the median of error × density; about 0.2 for true densities
_FEWEST_ROWS, _MOST_ROWS, _HELD_OUT = 100, 100_000, 0.2
_LACKING, _EVIDENT = 0.05, 2.5  # a share of a band, and its z-score
_RAISES = np.sqrt(2) ** np.arange(24)


def usual_amount(
    log: Log, amounts: np.ndarray, incurred: Collection[str], clusters: np.ndarray | None
) -> UsualAmount | None:
    """The usual amount, if the log stays close to it. Refuse a log that never leaves it.

    The `incurred` columns hold what each decision cost, and so are no part of the state. Any
    `clusters` share their amounts, which a model could learn by heart, so they are held out whole.
    """
    for name, reason in log.columns.left_out.items():
        if reason == "copies the action" and not matching(name, [*incurred]):
            raise _fixed(log, amounts, 0, f"column {name!r}", excluding(log, [name]))
    names = [name for name in log.columns.state if not matching(name, [*incurred])]
    rng = np.random.default_rng(0)
    rows = rng.permutation(len(log))[:_MOST_ROWS]
    units = np.unique(
        (_episodes(log) if clusters is None else clusters)[rows], return_inverse=True
    )[1]
    is_held = rng.permutation(units.max() + 1)[units] < _HELD_OUT * units.max()
    if not names or min(is_held.sum(), (~is_held).sum()) < _HELD_OUT * _FEWEST_ROWS:
        return None
    fit = UsualFit.of(log.states[rows, names], amounts[rows], is_held)
    is_spiked = np.median(abs(fit.errors)) < _SPIKED * fit.unexplained**0.5
    if log.propensities is None:
        # What trees leave of a rule may be their own misfit, which only looks like noise.
        is_noise = fit.usual.model.trees is None and not is_spiked and fit.unexplained > _NEVER
    else:
        is_noise = np.median(fit.distances * log.propensities[rows[is_held]]) > _EXACT
    if fit.unexplained < _HARDLY and not is_noise:
        row = int(rows[is_held][fit.distances <= np.median(fit.distances)].min())
        raise _fixed(log, amounts, row, "its state", "exclude= (--exclude)")
    return fit.usual if fit.unexplained < _NARROW and is_noise and not is_spiked else None


def _episodes(log: Log) -> np.ndarray:
    """Each row's episode; in one long run, the row itself."""
    if log.kind == "run":
        return np.arange(len(log))
    return np.repeat(np.arange(log.episodes), np.diff(log.bounds))


def _fixed(log: Log, amounts: np.ndarray, row: int, cause: str, exclude: str) -> InputError:
    order = "counting from 0" + " in the order of the episodes" * (log.kind != "one-step")
    return InputError(
        f"{log.source}, column {log.columns.roles['action']!r}, row {row} ({order}): the amount "
        f"{amounts[row]:g} follows from {cause}, as in nearly every row. It never varies given the "
        "state, so the log cannot say what another amount would earn. Vary it at random in some "
        f"decisions; or, if a column was worked out from the amount, give {exclude}"
    )


def covered_floors(pilot: Folds, logged: LoggedPolicy) -> np.ndarray:
    """Raise each band's floor until the log covers all of the band wherever it counts as tried.

    A logged density may end within a band. Over rows in which it does not, the weight
    1[the band was taken] / propensity averages 1.
    """
    floors = np.outer(_RAISES, logged.floors).astype(np.float32)
    rows, weights, variances = pilot.sum(_cover, logged.probabilities, logged.propensities, floors)
    is_lacking = rows - weights > np.maximum(_LACKING * rows, _EVIDENT * np.sqrt(variances))
    return floors[is_lacking.argmin(axis=0), np.arange(logged.actions)]


def _cover(
    batch: Batch,
    probabilities: Column[np.ndarray],
    propensities: Column[np.ndarray],
    floors: np.ndarray,
) -> np.ndarray:
    """For each floor and band: the rows that reach it, their weight, and its variance."""
    sums = np.zeros((3, *floors.shape))
    for band, chances in enumerate(batch[probabilities].T):
        reached = floors[:, band].searchsorted(chances, "right")
        weights = (batch.steps.actions == band) / batch[propensities]
        for own, terms in zip(sums, (None, weights, 1 / chances.clip(1e-9, 1) - 1), strict=True):
            own[:, band] = np.bincount(reached, terms, len(floors) + 1)[:0:-1].cumsum()[::-1]
    return sums
