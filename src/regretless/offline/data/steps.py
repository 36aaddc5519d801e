"""The rows of one shard, arranged for estimation: whole units, in the order of their ranks."""

from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np

from regretless.compiled.kernel import kernel
from regretless.logs import Log
from regretless.offline.data.dealing import FOLDS, GROUPS, MOST_ACTIONS, Deal

PERIODS = 3  # the early, middle and late parts of a log
DEADLINE_SHARE = 0.1  # of the episodes


@dataclass(frozen=True, eq=False)
class Steps:
    """Every array has an entry per row. A value is Σ start × V(state) / Σ start."""

    discount: float
    fold: int
    rewards: np.ndarray
    actions: np.ndarray
    follows: np.ndarray  # whether the next row holds this row's next state
    terminated: np.ndarray
    weights: np.ndarray  # as a transition: 0 for a row that was cut off; see `reweighted`
    own: np.ndarray  # false for the row that a batch borrows as its last next state
    start: np.ndarray
    reach: np.ndarray  # Σ discountᵏ × start, k rows back: the reward's weight in observed returns
    position: np.ndarray  # in the unit
    groups: np.ndarray  # among those of all folds
    period: np.ndarray  # in which the unit begins; 0 if that is unknown

    @classmethod
    def of(
        cls, log: Log, keys: np.ndarray, begins: np.ndarray, discount: float, deal: Deal, shard: int
    ) -> Self:
        """`log` has a unit for each of the `keys`. Those that `begins` marks start an episode."""
        lengths, lasts = np.diff(log.bounds), log.bounds[1:] - 1
        position = np.arange(len(log)) - np.repeat(log.bounds[:-1], lengths)
        own, follows = np.ones((2, len(log)), bool)
        follows[lasts] = False
        if deal.batches:
            own[lasts[keys < deal.batches - 1]] = False
            place = position + np.repeat(deal.first_row(keys), lengths)
            rate = min(discount, 1 - 1e-12)
            start, reach = own * 1.0, own * (1 - rate ** (place + 1.0)) / (1 - rate)
        else:
            reach = np.repeat(begins, lengths) * (discount ** np.arange(lengths.max()))[position]
            start = reach * (position == 0)
        if log.weights is not None:
            start, reach = start * log.weights, reach * log.weights
        # With no weight on the future, nothing is cut off.
        weights = own & (follows | log.terminated | (discount == 0))
        # The logged policy's own value can do without actions, if they are absent or amounts.
        actions = log.actions
        if actions is None or len(log.action_labels) > MOST_ACTIONS:
            actions = np.zeros(len(log), np.int32)
        period, room = np.zeros(len(keys), np.int64), GROUPS
        if deal.batches:
            period, room = keys * PERIODS // deal.batches, GROUPS // PERIODS
        elif log.periods is not None:
            period, room = log.periods[log.bounds[:-1]].astype(np.int64), GROUPS // PERIODS
        groups = (np.arange(len(keys)) * (deal.shards // FOLDS) + shard // FOLDS) % room
        groups += GROUPS * (shard % FOLDS) + room * period  # so that gains add up by period too
        if log.clusters is not None:
            groups = deal.cluster_groups(log.clusters[log.bounds[:-1]])
        rewards = log.utilities
        return cls(
            discount=discount,
            fold=shard % FOLDS,
            rewards=np.nan_to_num(rewards) if log.options.missing == "unknown" else rewards,
            actions=np.array(actions),
            follows=follows & (discount > 0),
            terminated=log.terminated & own,
            weights=weights * 1.0,
            own=own,
            start=start,
            reach=reach,
            position=position.astype(np.int32),
            groups=np.repeat(groups.astype(np.int16), lengths),
            period=np.repeat(period.astype(np.int8), lengths),
        )

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        arrays: dict[str, Any] = {
            name: np.concatenate([vars(part)[name] for part in parts]) for name in _ARRAYS
        }
        return replace(parts[0], **arrays)

    def __len__(self) -> int:
        return len(self.rewards)

    def __getitem__(self, rows: slice | np.ndarray) -> Self:
        return replace(self, **{name: vars(self)[name][rows] for name in _ARRAYS})

    @property
    def carry(self) -> np.ndarray:
        """The weight of the next row's value in this row's."""
        return self.discount * self.follows

    @property
    def cut(self) -> np.ndarray:
        return self.own & (self.weights == 0)

    @property
    def ending(self) -> np.ndarray:
        return ~self.follows & (self.weights > 0)

    @property
    def has_deadline(self) -> bool:
        """Whether many episodes end at the same last step, so that the time left matters."""
        ending = self.ending & (self.position == self.position.max())
        return bool(self.follows.any() and ending.sum() >= DEADLINE_SHARE * self.start.sum())

    def survival(self) -> np.ndarray:
        """At each position, how many episodes did not end, and how many of those were cut off."""
        going_on, cut = self.position[self.own & ~self.ending], self.position[self.cut]
        size = self.position.max() + 1
        return np.array([np.bincount(rows, minlength=size) for rows in (going_on, cut)])

    def reweighted(self, kept: np.ndarray) -> Self:
        """Keeping every ending while losing the rows that were cut off would make endings look too
        common. So an ending counts as the survivors at its position do: their share `kept`."""
        weights, ending = self.weights.copy(), self.ending
        weights[ending] = kept[self.position[ending]]
        return replace(self, weights=weights)

    def rescaled(self, factor: float) -> Self:
        """With the sampling weights multiplied by `factor`."""
        return replace(self, start=self.start * factor, reach=self.reach * factor)

    def by_group(self, terms: np.ndarray) -> np.ndarray:
        """The sum of the rows' terms in each group, which is all that an interval needs of them."""
        return np.bincount(self.groups, terms, FOLDS * GROUPS)

    def taken(self, by_action: np.ndarray) -> np.ndarray:
        """Of rows × actions, each row's entry for the logged action."""
        places = np.arange(0, by_action.size, by_action.shape[1]) + self.actions
        return by_action.ravel().take(places).astype(float, copy=False)

    def bellman_errors(self, values: np.ndarray | float) -> np.ndarray:
        """δ = r + γV′ − V."""
        return self.rewards + self.ahead(np.asarray(values)) - values

    def ahead(self, values: np.ndarray) -> np.ndarray:
        """The next state's discounted value; 0 after an end or a cut."""
        return self.carry * np.roll(values, -1)

    def returns(self, level: float | np.ndarray) -> np.ndarray:
        """The discounted rewards from each row on, with the value `level` after a cut."""
        rewards = np.where(self.weights == 0, level, self.rewards)
        return accumulate(rewards[::-1], np.roll(self.carry[::-1], -1))[::-1]


_ARRAYS = [field.name for field in fields(Steps)[2:]]


def accumulate(terms: np.ndarray, factors: np.ndarray) -> np.ndarray:
    """out[i] = terms[i] + factors[i − 1] × out[i − 1]."""
    out = np.array(terms, np.float64)
    _accumulate(out, np.array(np.broadcast_to(factors, out.shape), np.float64))
    return out


@kernel
def _accumulate(out: np.ndarray, factors: np.ndarray) -> None:
    for i in range(1, len(out)):
        if factors[i - 1] != 0:  # an overflow must not leak into the next unit
            out[i] += factors[i - 1] * out[i - 1]
