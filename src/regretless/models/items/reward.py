"""The reward of an item in a state and a slot.

    score(x, i, s) = u(x) · ψ(i) + bias(i) + position(s),    u(x) = W φ(x)

φ are the state's features. ψ is a 1, the item's vector, and a flag for each of the commonest items,
which lets those have their own response to the state. The bias is that of the item's words plus its
own shrunken effect. The reward is the score, or its logistic function if it has only two values.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from operator import add
from typing import ClassVar, NamedTuple, Self

import numpy as np
from scipy import sparse
from scipy.special import expit

from regretless.core.schema import Array, Number, Schema
from regretless.core.storage import Stored, stored
from regretless.features.table.design import Design, Term, one_hot
from regretless.models.items.fitting import Product, fit_products
from regretless.models.linear.effects import Effects

_MOST_CROSSED = 96  # dense features of the state that multiply an item's
_MOST_CROSSED_CELLS = 100_000  # weights for a sparse block of the state × the items' axes


class ItemRows(NamedTuple):
    """Logged rows. `items` are places among the items that the log shows."""

    design: Design
    items: np.ndarray
    slots: np.ndarray
    rewards: np.ndarray
    weights: np.ndarray


class Link(NamedTuple):
    """From a score to a reward."""

    is_binary: bool
    origin: float
    scale: float

    @classmethod
    def of(cls, rewards: np.ndarray) -> "Link":
        lowest, highest = float(rewards.min()), float(rewards.max())
        # Costs that were taken off and put back leave rounding errors.
        inner = np.minimum(rewards - lowest, highest - rewards).max()
        if inner < 1e-6 * (highest - lowest):
            return cls(True, lowest, highest - lowest)
        return cls(False, float(rewards.mean()), float(rewards.std()) or 1.0)

    def __call__(self, scores: np.ndarray) -> np.ndarray:
        standard = expit(scores) if self.is_binary else scores
        return self.origin + self.scale * standard.astype(float)

    def slopes(self, rewards: np.ndarray) -> np.ndarray:
        """How fast the reward rises with the score, where it is expected to be this much."""
        chances = (rewards - self.origin) / self.scale
        return self.scale * (chances * (1 - chances) if self.is_binary else np.ones(len(rewards)))


@stored("models.ItemWeights")
@dataclass(frozen=True, eq=False)
class ItemWeights(Stored):
    """One fit of the model."""

    _SCHEMA: ClassVar[Schema] = {
        "queries": Effects,
        **dict.fromkeys(("words", "own", "positions"), Array(float, None)),
        "unit": Number(float, 0),
    }

    queries: Effects  # gives u(x)
    words: np.ndarray
    own: np.ndarray  # of each item that the log shows
    positions: np.ndarray
    unit: float  # the reward that a score of 1 stands for; 1 if scores are log odds

    @classmethod
    def mean(cls, fits: Sequence[Self]) -> Self:
        arrays = zip(*((fit.words, fit.own, fit.positions) for fit in fits), strict=True)
        words, own, positions = (np.mean(array, axis=0) for array in arrays)
        queries = reduce(add, (fit.queries for fit in fits)) * (1 / len(fits))
        return cls(queries, words, own, positions, fits[0].unit)


def cross_fit_items(
    folds: dict[int, ItemRows],
    vectors: np.ndarray,
    groups: np.ndarray,
    words: sparse.csr_array,
    slots: int,
    link: Link,
) -> dict[int, ItemWeights]:
    """For each fold, a fit on the others. `vectors` is ψ, and `groups` gives each axis's ridge."""
    design = Design.joined([rows.design for rows in folds.values()])
    items, places, rewards, weights = map(np.concatenate, [*zip(*folds.values(), strict=True)][1:])
    owners = np.repeat([*folds], [len(rows.items) for rows in folds.values()])
    layout, means = design.layout, design.dense.mean(axis=0)
    means[0] = 0
    dense, right, target = (
        design.dense - means,
        vectors[items],
        (rewards - link.origin) / link.scale,
    )
    simple = np.flatnonzero(layout.terms <= Term.CURVE)
    crossed = np.sort(simple[np.argsort(layout.terms[simple], kind="stable")[:_MOST_CROSSED]])

    def plain(left: sparse.csr_array) -> Product:
        return Product(left.astype(np.float32), None, np.zeros(left.shape[1], int))

    terms = [
        Product(dense[:, 1:], None, layout.groups[1:]),
        Product(
            dense.take(crossed, axis=1), right[:, 1:], _pairs(layout.groups[crossed], groups[1:])
        ),
        plain(words[items]),
        plain(one_hot(items, len(vectors))),
        plain(one_hot(places, slots)),
    ]
    for block in design.blocks:
        term, axes = plain(block.matrix), len(groups)
        if block.width * axes <= _MOST_CROSSED_CELLS:
            term = replace(term, right=right, groups=_pairs(term.groups, groups))
        terms.append(term)

    def fit(rows: np.ndarray) -> ItemWeights:
        intercept, (main, products, said, own, positions, *blocks) = fit_products(
            [term[rows] for term in terms], target[rows], weights[rows], is_binary=link.is_binary
        )
        matrix = np.zeros((len(groups), len(means)))
        matrix[0], matrix[1:, crossed] = np.append(intercept, main), products.T
        matrix[:, 0] -= matrix @ means
        first = np.arange(len(groups)) == 0
        cells = tuple(w if w.ndim == 2 else np.outer(w, first) for w in blocks)
        return ItemWeights(
            Effects(matrix, cells), said, own, positions, 1.0 if link.is_binary else link.scale
        )

    return {fold: fit(np.flatnonzero((owners != fold) | (len(folds) == 1))) for fold in folds}


def _pairs(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """A group for each pair of groups."""
    keys = first[:, None] * (second.max(initial=0) + 1) + second
    return np.unique(keys, return_inverse=True)[1].reshape(keys.shape)
