"""Linear action values, and the greedy choice among the actions on offer."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from regretless.compiled.kernel import inline
from regretless.core.errors import InputError, NotFittedError
from regretless.core.options import Configurable
from regretless.core.schema import Array, Labels, State, expect, once_fitted
from regretless.core.storage import Saveable
from regretless.rows import Rows, dot, times
from regretless.rows.single import values_of
from regretless.rows.storages import Matrix
from regretless.rows.transitions import Transitions, as_offers, check_horizon, check_transitions
from regretless.value.linear import is_vector, query_rows


class ActionValues(Saveable, Configurable):
    """Q(s, a) = features(s) @ weights_[a], with a the place of the action in `actions_`.

    An option may be set at any time, and applies from the next fit, which starts afresh.
    """

    _SCHEMA = once_fitted(
        weights=Array(float, "actions", "width", empty=False),
        counts=Array(np.int64, "actions", least=0),
        actions=Labels("actions"),
        error=float,
        route=str,
        converged=bool,
    )

    weights_: np.ndarray
    actions_: list[str | float]
    counts_: np.ndarray

    def q_values(self, features: Matrix) -> np.ndarray:
        """A row per state and a column per action; or a vector, for one state given as a vector."""
        values, single = self._values(features)
        return values[0] if single else values

    def predict(self, features: Matrix, allowed: ArrayLike | None = None) -> Any:
        """The label of the best action in each state, among those that `allowed` marks true.

        An action that the data never took has no value, and is chosen only for want of another.
        """
        values, single = self._values(features)
        if allowed is not None:
            allowed = as_offers(np.atleast_2d(allowed), "allowed", values.shape)
        offers = _known_offers(allowed, self.counts_, len(values))
        if len(offers):
            values[~offers] = -np.inf
        best = values.argmax(axis=1)
        return self.actions_[best[0]] if single else np.array(self.actions_)[best]

    def _values(self, features: Matrix) -> tuple[np.ndarray, bool]:
        if not hasattr(self, "weights_"):
            raise NotFittedError(self)
        if (lone := values_of(features, self.weights_, len(self.weights_))) is not None:
            return lone[None], is_vector(features)
        rows, single = query_rows(features, self.weights_.shape[1])
        return np.column_stack([times(rows, weights) for weights in self.weights_]), single

    def _apply_option(self, name: str) -> None:
        pass

    def _restore(self, state: State) -> None:
        super()._restore(state)
        expect("counts" not in state or self.counts_.any(), "a count")

    def _keep(self, data: Transitions, weights: np.ndarray) -> None:
        self.actions_ = list(data.action_labels)
        self.weights_ = weights.reshape(len(self.actions_), data.width)
        self.counts_ = data.action_counts


def check_decisions(data: Transitions, discount: float, width: int | None = None) -> Transitions:
    """Return `data` if action values can be learned from it."""
    if check_transitions(data, width).action_codes is None:
        raise InputError("the data has no actions; give Transitions(..., actions=...)")
    check_horizon(discount, data)
    return data


def next_offers(data: Transitions) -> np.ndarray:
    """The actions that a policy may take in each next state; empty if it may take any."""
    return _known_offers(data.next_allowed, data.action_counts, len(data))


@inline
def greedy(rows: Rows, i: int, offers: np.ndarray, weights: np.ndarray) -> tuple[int, float]:
    """The best action on offer in row i, and its value."""
    best, most = 0, -np.inf
    for action in range(len(weights)):
        value = dot(rows, i, weights[action])
        better = value > most
        if len(offers):
            better &= offers[i, action]
        best, most = (action if better else best), (value if better else most)
    return best, most


def _known_offers(allowed: np.ndarray | None, counts: np.ndarray, count: int) -> np.ndarray:
    if np.count_nonzero(counts) == len(counts):  # `all` would double the cost of one choice
        return np.zeros((0, len(counts)), bool) if allowed is None else allowed
    allowed = np.ones((count, len(counts)), bool) if allowed is None else allowed
    known = allowed & (counts > 0)
    return np.where(known.any(axis=1, keepdims=True), known, allowed)
