"""What every learner of linear state values offers once it has weights."""

from typing import Any

import numpy as np
from scipy import sparse

from regretless.core.storage import Saveable
from regretless.rows import Rows, as_rows, times
from regretless.rows.one_state import values_of
from regretless.rows.single import Ones, as_one_row
from regretless.rows.storages import as_floats
from regretless.rows.transitions import Transitions, check_transitions, check_width
from regretless.value.certificate import certify


class LinearValues(Saveable):
    """V(s) = features(s) @ weights_."""

    @property
    def weights_(self) -> np.ndarray:
        raise NotImplementedError

    def predict(self, features: Any) -> Any:
        """The value of each row; or one number, for one state given as a vector."""
        weights = self.weights_
        if (lone := values_of(features, weights[None], 1)) is not None:
            return lone.item() if is_vector(features) else lone
        rows, single = query_rows(features, len(weights))
        values = times(rows, weights)
        return float(values[0]) if single else values

    def certify(self, data: Transitions) -> float:
        """A proven limit on the relative error of the values, against `data`'s exact fixed point.

        It is infinite where nothing can be proven. It may cost more than the fit did.
        """
        weights = self.weights_
        options = (getattr(self, name, 0.0) for name in ("discount", "trace_decay", "ridge"))
        return certify(check_transitions(data, len(weights)), weights, *options)

    def partial_fit(self, data: Transitions) -> Any:
        raise NotImplementedError

    def update(
        self,
        features: Any,
        reward: float,
        next_features: Any,
        terminated: bool = False,
        ratio: float = 1.0,
    ) -> None:
        """Learn from one step. Features are a vector, a sparse matrix of one row, or `Ones`."""
        self.partial_fit(
            Transitions(
                as_one_row(features, "features"),
                [reward],
                as_one_row(next_features, "next_features"),
                terminated=[terminated],
                ratios=[ratio],
            )
        )


def is_vector(row: Any) -> bool:
    """Of what `values_of` takes, only a sparse matrix of one row counts as a batch."""
    return getattr(row, "ndim", 1) == 1


def query_rows(features: Any, width: int) -> tuple[Rows, bool]:
    """Check the states that a model is asked about; also say if they were a single vector."""
    single = isinstance(features, Ones)
    if not single:
        if not sparse.issparse(features):
            features = as_floats(features, "features")
        single = features.ndim == 1
    rows = as_rows(as_one_row(features, "features") if single else features)
    check_width(rows.shape[1], width)
    return rows, single
