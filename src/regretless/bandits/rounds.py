"""Many rounds at once: checked as a whole, then played a part at a time in bounded memory."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse

from regretless.bandits.arms import Name, checked_names
from regretless.bandits.inputs import Matrix, check_values, checked_matrix, floats
from regretless.core.errors import InputError

_VALUES_AT_ONCE = 2**21


@dataclass(frozen=True)
class Rounds:
    """Round t offers the places starts[t] to starts[t + 1].

    `rows` and `arms` have an entry for each place, flat or as rounds × places. Without `rows`,
    place p has row p of `features`; without `features`, `rows` are the catalogue's.
    `arms` index `names`.
    """

    starts: np.ndarray
    features: Matrix | None = None
    contexts: Matrix | None = None
    rows: np.ndarray | None = None
    arms: np.ndarray | None = None
    names: list[Name] | None = None

    def __len__(self) -> int:
        return len(self.starts) - 1

    def parts(self, cost: float) -> Iterator[slice]:
        """Stretches of rounds that hold a bounded number of values, at `cost` a place."""
        marks = np.arange(0, self.starts[-1], max(1, int(_VALUES_AT_ONCE / cost)))
        edges = np.unique([*np.searchsorted(self.starts, marks), len(self)])
        for first, last in pairwise(edges.tolist()):
            yield slice(first, last)
            if len(edges) > 2:
                logging.getLogger("regretless").info(
                    "Playing rounds: %d0%%", 10 * last // len(self)
                )

    def flat(self, array: np.ndarray, turns: slice) -> np.ndarray:
        """The entries for the places of these rounds."""
        if array.ndim == 2:
            return array[turns].flatten()
        return np.ascontiguousarray(array[self.starts[turns.start] : self.starts[turns.stop]])

    def narrowed(self, chosen: np.ndarray) -> "Rounds":
        """The rounds with only the chosen place on offer."""
        turns, places = np.arange(len(self)), self.starts[:-1] + chosen
        rows, arms = (
            None if part is None else part[turns, chosen] if part.ndim == 2 else part[places]
            for part in (self.rows, self.arms)
        )
        rows = places if rows is None and self.features is not None else rows
        return replace(self, starts=np.arange(len(self) + 1), rows=rows, arms=arms)


def rounds_of(
    shape: tuple[int, int], features: Any, contexts: Any, rows: np.ndarray | None, arms: Any
) -> Rounds:
    """Check arrays for `shape`: rounds × places. What is given for one round stands for all."""
    count, places = shape
    table, numbers, names = None, None, None
    if features is not None:
        table = _feature_table(features, shape)
        if table.shape[0] != count * places:
            rows = np.arange(places)
    if contexts is not None:
        contexts = checked_matrix(contexts, "contexts")
        if contexts.shape[0] != count:
            raise InputError(
                f"contexts has {contexts.shape[0]:,} rows; give {count:,}, one a round"
            )
    if arms is not None:
        given = np.array(arms, object)
        known: dict[Name, int] = {}
        codes = [known.setdefault(name, len(known)) for name in checked_names(given.ravel())]
        numbers, names = _spread(np.reshape(codes, given.shape), shape, "arms"), list(known)
    rows = None if rows is None else _spread(rows, shape, "rows")
    return Rounds(np.arange(count + 1) * places, table, contexts, rows, numbers, names)


def _spread(array: np.ndarray, shape: tuple[int, int], name: str) -> np.ndarray:
    if shape[1] == 1 and array.shape == shape[:1]:
        array = array[:, None]
    if array.shape not in (shape, shape[1:]):
        raise InputError(f"{name} has shape {array.shape}; give {shape}, one for each reward")
    return np.broadcast_to(array.astype(np.int64, copy=False), shape)


def _feature_table(features: Any, shape: tuple[int, int]) -> Matrix:
    count, places = shape
    if isinstance(features, list | tuple) and len(features) and sparse.issparse(features[0]):
        if any(getattr(part, "shape", 0) != (places, features[0].shape[-1]) for part in features):
            raise InputError(f"features must hold matrices of one width, each of {places} rows")
        features = sparse.vstack(features, format="csr")
    if not sparse.issparse(features) and (features := floats(features, "features")).ndim == 3:
        if features.shape[:2] == shape:
            check_values(features, "features")
            return features.reshape(count * places, features.shape[2])
    elif features.ndim == 2 and features.shape[0] in (places, count * places):
        return checked_matrix(features, "features")
    raise InputError(
        f"features has shape {features.shape}, and there are {count:,} rounds of {places:,}; give "
        "rounds × arms × columns, a matrix with a row for each reward, or one for each arm"
    )
