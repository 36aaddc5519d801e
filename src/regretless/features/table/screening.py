"""Score tests that tell which interactions and cells explain what the features so far miss."""

import numpy as np
from scipy import linalg

from regretless.features.table.design import one_hot

_WATCHED_ACTIONS = 3
_TRIED_RIDGES = (1.0, 30.0, 1000.0)


class Screen:
    """What a linear fit leaves of the targets, and of the choice of the commonest actions."""

    def __init__(self, dense: np.ndarray, targets: np.ndarray, actions: np.ndarray) -> None:
        counts = np.bincount(actions)
        watched = np.argsort(-counts, kind="stable")[: min(_WATCHED_ACTIONS, len(counts) - 1)]
        signals = np.column_stack([targets, actions[:, None] == watched])
        spreads = signals.std(axis=0).clip(1e-300)
        signals = ((signals - signals.mean(axis=0)) / spreads).astype(np.float32)
        gram = (dense.T @ dense).astype(float)
        gram += np.diag(1e-4 * gram.diagonal() + 1)
        weights = linalg.solve(gram, dense.T @ signals, assume_a="sym")
        residuals = signals - dense @ weights.astype(np.float32)
        self.dense, self.actions = dense, actions
        self.pooled = residuals[:, residuals.std(axis=0) > 1e-3]
        # The targets again, to be tested within each action.
        self.split = residuals[:, : targets.shape[1]].copy()
        for column in self.split.T:
            column -= (np.bincount(actions, column) / np.maximum(counts, 1))[actions]

    def pairs(self, factors: list[np.ndarray]) -> np.ndarray:
        """A z-score for each pair of state columns, given each column's features."""
        points = self.dense[:, np.concatenate(factors)]
        points -= points.mean(axis=0)
        owners = np.repeat(np.eye(len(factors)), [len(part) for part in factors], axis=0)

        def score(parts: list[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
            excess, terms = np.zeros((2, points.shape[1], points.shape[1]))
            for part, residual in parts:
                weighted = part * residual[:, None]
                variance = (weighted**2).T @ part**2
                tested = variance > 1e-6
                excess += tested * ((weighted.T @ part) ** 2 / np.maximum(variance, 1e-6) - 1)
                terms += tested
            return _z_score(owners.T @ excess @ owners, owners.T @ terms @ owners)

        members = [self.actions == action for action in np.unique(self.actions)]
        scores = [score([(points, residual)]) for residual in self.pooled.T]
        scores += [score([(points[m], residual[m]) for m in members]) for residual in self.split.T]
        return np.max(scores, axis=0)

    def cells(self, codes: np.ndarray) -> float:
        """A z-score for giving each cell an effect of its own."""

        def score(keys: np.ndarray, residual: np.ndarray) -> float:
            places = np.unique(keys, return_inverse=True)[1]
            counts = np.bincount(places)
            sums, squares = np.bincount(places, residual), np.bincount(places, residual**2)
            # Products of different rows in one cell have mean 0 unless the cell matters.
            variance = 2 * (squares**2 - np.bincount(places, residual**4)) / counts**2
            return float(((sums**2 - squares) / counts).sum() / np.sqrt(abs(variance.sum()) + 1e-9))

        by_action = codes * (self.actions.max() + 1) + self.actions
        scores = [score(codes, residual.astype(float)) for residual in self.pooled.T]
        return max(scores + [score(by_action, residual.astype(float)) for residual in self.split.T])

    def within(self, codes: np.ndarray, features: np.ndarray) -> float:
        """A z-score for these features, over and above an effect for each cell and action."""

        def score(keys: np.ndarray, residuals: np.ndarray, groups: np.ndarray) -> float:
            places = np.unique(keys, return_inverse=True)[1]
            members = one_hot(places, places.max() + 1).astype(np.float32)
            counts = members.sum(axis=0)[:, None]
            points, left = (x - (members.T @ x / counts)[places] for x in (features, residuals))
            tied = (counts / np.maximum(counts - 1, 1))[places]  # centring ties a cell's rows
            adding = one_hot(groups, groups.max() + 1).astype(np.float32).T
            best = -np.inf
            for residual in left.T:
                products = points * residual[:, None]
                variance = adding @ (tied * products**2)
                tested = variance > 1e-6
                squares = (adding @ products)[tested] ** 2 / variance[tested]
                together = _z_score((squares - 1).sum(), tested.sum())
                alone = np.sqrt(max(squares.max(initial=0) - 2 * np.log(len(squares) + 1), 0))
                best = max(best, float(together), float(alone))
            return best

        by_action = codes * (self.actions.max() + 1) + self.actions
        return max(score(codes, self.split, 0 * codes), score(by_action, self.split, self.actions))


def _z_score(excess: np.ndarray, terms: np.ndarray) -> np.ndarray:
    """Wilson and Hilferty's normal score of a χ² that exceeds its `terms` degrees by `excess`."""
    terms = np.maximum(terms, 1)
    return (np.cbrt(1 + excess / terms) - 1 + 2 / (9 * terms)) / np.sqrt(2 / (9 * terms))


def held_out_gain(
    dense: np.ndarray, rival: np.ndarray, target: np.ndarray, folds: np.ndarray
) -> float:
    """A t-score, over the folds, for how much better the `rival` features predict the target."""
    target = ((target - target.mean()) / (target.std() + 1e-300)).astype(np.float32)
    members = [folds == fold for fold in np.unique(folds)]
    if len(members) < 3:
        return 0.0

    def errors(features: np.ndarray) -> np.ndarray:
        parts = [(features[rows], target[rows]) for rows in members]
        grams = np.array([x.T @ x for x, _ in parts], float)
        moments = np.array([y @ x for x, y in parts], float)
        by_ridge = []
        for ridge in _TRIED_RIDGES:
            others = grams.sum(axis=0) - grams + ridge * np.eye(features.shape[1])
            weights = np.linalg.solve(others, (moments.sum(axis=0) - moments)[..., None])[..., 0]
            fits = zip(parts, weights.astype(np.float32), strict=True)
            by_ridge.append(np.array([np.mean((y - x @ w) ** 2) for (x, y), w in fits]))
        return min(by_ridge, key=np.sum)

    gains = errors(dense) - errors(rival)
    return float(gains.mean() / (gains.std(ddof=1) + 1e-9) * len(gains) ** 0.5)


def column_scores(values: np.ndarray, target: np.ndarray, actions: np.ndarray) -> np.ndarray:
    """For each row of `values`, a z-score for its bearing on the target or on the actions."""
    members = one_hot(actions, actions.max() + 1).T
    counts, scores = members.sum(axis=1).clip(1), []
    target = (target - target.mean()) / (target.std() + 1e-300)
    for column in np.nan_to_num(values):
        standard = (column - column.mean()) / (column.std() + 1e-30)
        by_action = [((members @ x) ** 2 / counts - 1).sum() for x in (standard, standard * target)]
        pooled = abs(standard @ target) / len(target) ** 0.5
        scores.append(max(pooled, _z_score(np.array(by_action), np.array(len(counts))).max()))
    return np.array(scores)
