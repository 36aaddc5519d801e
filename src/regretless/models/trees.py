"""Ensembles of regression trees, fitted by scikit-learn and kept as plain arrays."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from regretless.compiled.kernel import kernel
from regretless.core.schema import Array, Schema, State, expect
from regretless.core.storage import Stored, stored
from regretless.parallel.threads import spread

_WALKS = 256


@stored("models.Trees")
@dataclass(frozen=True, eq=False)
class Trees(Stored):
    """Each tree adds the value of a row's leaf to one action's prediction.

    At an inner node a row goes to the first child if its feature is at most the node's value.
    """

    _SCHEMA: ClassVar[Schema] = {
        "features": Array(np.int32, "nodes", least=-1),
        "values": Array(np.float32, "nodes"),
        "children": Array(np.int32, "nodes", 2, below="nodes"),
        "roots": Array(np.int32, "trees", below="nodes"),
        "actions": Array(np.int32, "trees", least=0),
    }

    features: np.ndarray  # each node's dense column, or −1 at a leaf
    values: np.ndarray  # its threshold, or at a leaf its prediction
    children: np.ndarray
    roots: np.ndarray
    actions: np.ndarray

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """The sum of several ensembles."""
        firsts = np.cumsum([0, *(len(part.values) for part in parts[:-1])], dtype=np.int32)
        moved = [
            (part.features, part.values, part.children + first, part.roots + first, part.actions)
            for part, first in zip(parts, firsts, strict=True)
        ]
        return cls(*map(np.concatenate, zip(*moved, strict=True)))

    @classmethod
    def single(
        cls,
        action: int,
        features: np.ndarray,
        thresholds: np.ndarray,
        children: tuple[np.ndarray, np.ndarray],
        predictions: np.ndarray,
    ) -> Self:
        """One tree whose root is node 0. A leaf has a negative feature."""
        is_leaf, rounded = features < 0, thresholds.astype(np.float32)
        # Features are float32, so a threshold that is rounded down splits them alike.
        rounded = np.where(rounded > thresholds, np.nextafter(rounded, -np.inf), rounded)
        return cls(
            features.clip(-1).astype(np.int32),
            np.where(is_leaf, predictions, rounded).astype(np.float32),
            (np.column_stack(children) * ~is_leaf[:, None]).astype(np.int32),
            np.zeros(1, np.int32),
            np.array([action], np.int32),
        )

    @classmethod
    def leaf(cls, action: int, value: float) -> Self:
        zero = np.zeros(1)
        return cls.single(action, zero - 1, zero, (zero, zero), zero + value)

    @classmethod
    def of_boosting(cls, model: Any, axes: np.ndarray, actions: Sequence[int]) -> Self:
        """From a histogram gradient boosting model, fitted on these dense columns.

        `actions` has one entry for each of its outputs. No public name gives its trees.
        """
        starts = zip(actions, model._baseline_prediction.ravel(), strict=True)
        parts = [cls.leaf(action, start) for action, start in starts]
        for trees in model._predictors:
            for action, nodes in zip(actions, (tree.nodes for tree in trees), strict=True):
                features = np.where(nodes["is_leaf"], -1, axes[nodes["feature_idx"]])
                splits = nodes["num_threshold"], (nodes["left"], nodes["right"])
                parts.append(cls.single(action, features, *splits, nodes["value"]))
        return cls.joined(parts)

    @classmethod
    def of_forest(cls, model: Any, axes: np.ndarray, action: int) -> Self:
        """From a scikit-learn forest with one output, fitted on these dense columns."""
        parts = []
        for tree in (estimator.tree_ for estimator in model.estimators_):
            features = np.where(tree.feature < 0, -1, axes[tree.feature.clip(0)])
            splits = tree.threshold, (tree.children_left, tree.children_right)
            parts.append(cls.single(action, features, *splits, tree.value.ravel()))
        return cls.joined(parts) * (1 / len(parts))

    def __mul__(self, factor: float) -> Self:
        scaled = np.where(self.features < 0, factor * self.values, self.values)
        return replace(self, values=scaled.astype(np.float32))

    def add_to(self, dense: np.ndarray, out: np.ndarray) -> None:
        """Add the predictions to `out`, rows × actions. The caller vouches that the trees `fit`."""
        parts, cost = (*self.arrays, dense), 20 * len(self.roots)
        spread(lambda i, j: descend_trees(*parts, i, j, out), len(out), cost=cost)

    @property
    def arrays(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """As `descend_trees` takes them."""
        return self.features, self.values, self.children, self.roots, self.actions

    def fit(self, width: int, actions: int) -> bool:
        """Whether they suit so many dense columns and actions."""
        return bool((self.features < width).all() and (self.actions < actions).all())

    def _restore(self, state: State) -> None:
        super()._restore(state)
        inner = np.flatnonzero(self.features >= 0)
        expect((self.children[inner] > inner[:, None]).all(), "a node's child")  # so no walk loops


@kernel
def descend_trees(
    features: np.ndarray,
    values: np.ndarray,
    children: np.ndarray,
    roots: np.ndarray,
    actions: np.ndarray,
    dense: np.ndarray,
    first: int,
    last: int,
    out: np.ndarray,
) -> None:
    # Many walks, each of one row down one tree, go a step at a time, so that none waits for memory.
    lanes = np.empty((3, _WALKS), np.uint32)
    nodes, rows, going = lanes[0], lanes[1], lanes[2]
    for start in range(first, last, _WALKS):
        stop = min(start + _WALKS, last)
        together = _WALKS // (stop - start)
        for first_tree in range(0, len(roots), together):
            trees, active, walk = range(first_tree, min(first_tree + together, len(roots))), 0, 0
            for tree in trees:
                for i in range(start, stop):
                    nodes[walk], rows[walk], going[active] = roots[tree], i, walk
                    active, walk = active + (features[roots[tree]] >= 0), walk + 1
            while active:
                walking, active = active, 0
                for k in range(walking):
                    lane = going[k]
                    node = nodes[lane]
                    side = dense[rows[lane], np.uint32(features[node])] > values[node]
                    nodes[lane], going[active] = children[node, np.uint32(side)], lane
                    active += features[nodes[lane]] >= 0
            walk = 0
            for tree in trees:
                for i in range(start, stop):
                    out[i, actions[tree]] += values[nodes[walk]]
                    walk += 1
