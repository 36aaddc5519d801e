"""How strong a hidden cause of both action and reward would have to be to undo a verdict.

Say that it explains the share R²ᵣ of the reward's variance that the state and action leave, and the
share R²ₐ of the action's that the state leaves. Then the gain is off by at most

    standard error × √rows × √(R²ᵣ R²ₐ / (1 − R²ₐ)).

This is exact for a linear regression (Cinelli and Hazlett 2020), and the same bound holds for a
doubly robust estimate whose noise is alike in all rows (Chernozhukov, Cinelli, Newey, Sharma and
Syrgkanis 2022). A cause's strength is the share s that gives its bias when R²ᵣ = R²ₐ = s.
"""

import math

import numpy as np

from regretless.core.intervals import Estimate, Mean
from regretless.offline.questions.sample import Sample
from regretless.offline.results import Robustness

_MOST_TERMS = 4  # of a column
_MOST_ACTIONS = 8  # the commonest
_ROWS_A_TERM = 10


def robustness(
    gain: Estimate, mean: Mean, rows: int, sample: Sample, observed: np.ndarray
) -> Robustness:
    """`observed` is what followed each decision of the sample: its reward, or its return."""
    distance = max(gain.low, -gain.high, 0.0)
    noise = float(mean.errors @ mean.errors * rows) ** 0.5
    strength = _strength(distance / noise) if noise else float(distance > 0)
    seen = column_strengths(sample, observed)
    column = max(seen, key=seen.__getitem__, default=None)
    return Robustness(strength, column, 0.0 if column is None else seen[column])


def column_strengths(sample: Sample, observed: np.ndarray) -> dict[str, float]:
    """Each state column's strength, were it the hidden one, by regressions on a few terms."""
    blocks = {name: _terms(sample, j) for j, name in enumerate(sample.coding.names)}
    commonest = np.argsort(-np.bincount(sample.actions))[:_MOST_ACTIONS]
    taken = (sample.actions[:, None] == commonest).astype(float)
    if sum(block.shape[1] for block in blocks.values()) * _ROWS_A_TERM > len(sample):
        both = np.column_stack([taken, observed])
        ranked = sorted(blocks, key=lambda name: -_association(blocks[name], both))
        blocks = {
            name: blocks[name] for name in ranked[: len(sample) // _ROWS_A_TERM // _MOST_TERMS]
        }
    if not blocks:
        return {}
    of_action = _partial_odds([*blocks.values()], taken)
    of_reward = _partial_odds([*blocks.values(), taken], observed[:, None])[:-1]
    biases = np.sqrt(of_action * of_reward / (1 + of_reward))
    return dict(zip(blocks, map(_strength, biases.tolist()), strict=True))


def _strength(bias: float) -> float:
    """Solve s / √(1 − s) = bias."""
    return float(2 * bias / (math.hypot(bias, 2) + bias))


def _terms(sample: Sample, column: int) -> np.ndarray:
    """A number itself, its outer quarters and whether it is missing; or the commonest labels."""
    values = sample.values[column].astype(float)
    if column >= len(sample.coding.numbers):
        codes, counts = np.unique(values, return_counts=True)
        return 1.0 * (values[:, None] == codes[np.argsort(-counts)[: 2 * _MOST_TERMS]])
    missing = np.isnan(values)
    values[missing] = 0.0
    lowest, low, high, highest = np.quantile(values, [0.005, 0.25, 0.75, 0.995])
    return np.column_stack([values.clip(lowest, highest), values < low, values > high, missing])


def _association(terms: np.ndarray, targets: np.ndarray) -> float:
    """The product of the terms' best correlations with an action and with the last target."""
    correlations = abs(_standard(terms).T @ _standard(targets))
    return float(correlations[:, :-1].max() * correlations[:, -1].max())


def _standard(columns: np.ndarray) -> np.ndarray:
    centred = columns - columns.mean(axis=0)
    return centred / np.sqrt((centred**2).sum(axis=0)).clip(1e-12)


def _partial_odds(blocks: list[np.ndarray], targets: np.ndarray) -> np.ndarray:
    """For each block of terms, R² / (1 − R²) given the others, less what chance would give."""
    terms, targets = _standard(np.hstack(blocks)), targets - targets.mean(axis=0)
    ridge = 1e-6
    inverse = np.linalg.inv(terms.T @ terms + ridge * np.eye(terms.shape[1]))
    weights = inverse @ (terms.T @ targets)
    left = float(((targets - terms @ weights) ** 2).sum()) + 1e-12 * float((targets**2).sum())
    freedom = 1 - ridge * inverse.diagonal()  # near 0 for a term that others repeat
    odds, ends = [], np.cumsum([block.shape[1] for block in blocks])
    for block, end in zip(blocks, ends, strict=True):
        own = slice(end - block.shape[1], end)
        explained = float((weights[own] * np.linalg.solve(inverse[own, own], weights[own])).sum())
        by_chance = freedom[own].sum() / max(len(terms) - freedom.sum(), 1)
        odds.append(max(explained / left - by_chance, 0.0) if left else 0.0)
    return np.array(odds)
