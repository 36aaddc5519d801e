"""Many rounds at once, checked as a whole before the first is played."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from regretless.bandits.offers.arms import ArmsLike, Name, checked_names
from regretless.bandits.offers.matrices import (
    Matrix,
    Names,
    Table,
    check_values,
    checked_matrix,
    floats,
)
from regretless.core.errors import InputError


@dataclass(frozen=True)
class RoundBatch:
    """Round t offers the places starts[t] to starts[t + 1].

    `rows` and `arms` have an entry for each place, flat or as rounds × places. Without `rows`,
    place p has row p of `features`. `arms` index `names`.
    """

    starts: np.ndarray
    features: Matrix | None = None
    contexts: Matrix | None = None
    rows: np.ndarray | None = None
    arms: np.ndarray | None = None
    names: list[Name] | None = None
    columns: tuple[Names, Names] = (None, None)  # the names of the features' and the contexts'

    def __len__(self) -> int:
        return len(self.starts) - 1

    def flat(self, array: np.ndarray, rounds: slice) -> np.ndarray:
        """The entries of `rows` or `arms` for the places of these rounds."""
        if array.ndim == 2:
            return array[rounds].flatten()
        return np.ascontiguousarray(array[self.starts[rounds.start] : self.starts[rounds.stop]])

    def narrowed(self, chosen: np.ndarray) -> "RoundBatch":
        """The rounds with only the chosen place on offer."""
        rounds, places = np.arange(len(self)), self.starts[:-1] + chosen
        rows, arms = (
            None if part is None else part[rounds, chosen] if part.ndim == 2 else part[places]
            for part in (self.rows, self.arms)
        )
        rows = places if rows is None and self.features is not None else rows
        return replace(self, starts=np.arange(len(self) + 1), rows=rows, arms=arms)


def batch_of_arrays(
    shape: tuple[int, int],
    features: Table,
    contexts: Table,
    rows: np.ndarray | None,
    arms: ArmsLike | None,
) -> RoundBatch:
    """Check arrays for `shape`, rounds × places. What is given for one round stands for all."""
    count, places = shape
    table, codes, names = None, None, None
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
        codes, names = coded(checked_names(given.ravel()))
        codes = _spread(codes.reshape(given.shape), shape, "arms")
    rows = None if rows is None else _spread(rows, shape, "rows")
    return RoundBatch(np.arange(count + 1) * places, table, contexts, rows, codes, names)


def coded(names: list[Name]) -> tuple[np.ndarray, list[Name]]:
    """The place of each name among the distinct ones, and those."""
    known: dict[Name, int] = {}
    return np.array([known.setdefault(name, len(known)) for name in names], np.int64), list(known)


def _spread(array: np.ndarray, shape: tuple[int, int], name: str) -> np.ndarray:
    if shape[1] == 1 and array.shape == shape[:1]:
        array = array[:, None]
    if array.shape not in (shape, shape[1:]):
        raise InputError(f"{name} has shape {array.shape}; give {shape}, one for each reward")
    return np.broadcast_to(array, shape)


def _feature_table(features: Table, shape: tuple[int, int]) -> Matrix:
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
