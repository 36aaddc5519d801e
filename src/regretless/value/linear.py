"""What every learner of linear state values offers once it has weights."""

from typing import Any, Self

import numpy as np
from scipy import sparse

from regretless.core.options import Configurable
from regretless.core.storage import Saveable
from regretless.rows import Rows, as_rows, times
from regretless.rows.single import Ones, Row, as_one_row, values_of
from regretless.rows.storages import as_floats
from regretless.rows.transitions import (
    Transitions,
    check_transitions,
    check_width,
    single_transition,
)
from regretless.value.batch.certificate import certify


class LinearValues(Saveable, Configurable):
    """V(s) = features(s) @ weights_."""

    @property
    def weights_(self) -> np.ndarray:
        raise NotImplementedError

    def partial_fit(self, data: Transitions) -> Self:
        raise NotImplementedError

    def update(
        self,
        features: Row,
        reward: float,
        next_features: Row,
        terminated: bool = False,
        ratio: float = 1.0,
    ) -> None:
        """Learn from one step. Features are a vector, a sparse matrix of one row, or `Ones`."""
        self.partial_fit(single_transition(features, reward, next_features, terminated, ratio))

    def predict(self, features: Row) -> Any:
        """The value of each row; or one number, for one state given as a vector."""
        width = self._width()
        if (value := self._value(features)) is not None:
            return value if is_vector(features) else np.array([value])
        rows, single = query_rows(features, width)
        values = self._values(rows)
        return float(values[0]) if single else values

    def certify(self, data: Transitions) -> float:
        """A proven limit on the relative error of the values, against `data`'s exact fixed point.

        It is infinite where nothing can be proven. It may cost more than the fit did.
        """
        weights = self.weights_
        options = (getattr(self, name, 0.0) for name in ("discount", "trace_decay", "ridge"))
        return certify(check_transitions(data, len(weights)), weights, *options)

    def _width(self) -> int:
        return len(self.weights_)

    def _value(self, row: Row) -> float | None:
        """The value of a single state, or None if `row` needs the general way."""
        values = values_of(row, self.weights_[None], 1)
        return None if values is None else values.item()

    def _values(self, rows: Rows) -> np.ndarray:
        return times(rows, self.weights_)


def is_vector(row: Row) -> bool:
    """Of what `values_of` takes, only a sparse matrix of one row counts as a batch."""
    return getattr(row, "ndim", 1) == 1


def query_rows(features: Row, width: int) -> tuple[Rows, bool]:
    """Check the states that a model is asked about; also say if they were a single vector."""
    single = isinstance(features, Ones)
    if not single:
        if not sparse.issparse(features):
            features = as_floats(features, "features")
        single = is_vector(features)
    rows = as_rows(as_one_row(features, "features") if single else features)
    check_width(rows.shape[1], width)
    return rows, single
