"""A log's rows arranged for estimation: independent units, dealt into contiguous folds."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Self

import numpy as np

from regretless.kernel import kernel
from regretless.logs import Log

MOST_ACTIONS = 1_000
FOLDS = 5
LEARNING_FOLDS = 3  # the others judge the policy
_FEWEST_BATCHES, _MOST_BATCHES = 20, 200
_HORIZONS_PER_BATCH = 50
_DEADLINE_SHARE = 0.1


@dataclass(frozen=True, eq=False)
class Steps:
    """Every array has an entry per row. A unit is an episode, or a batch of one long run.

    A value is Σ start × V(state) / Σ start.
    """

    discount: float
    rows: np.ndarray  # the log's row
    rewards: np.ndarray
    actions: np.ndarray
    follows: np.ndarray  # whether the next row holds this row's next state
    weights: np.ndarray  # as a transition; see `_transition_weights`
    own: np.ndarray  # false for the row that a batch borrows as its last next state
    start: np.ndarray
    reach: np.ndarray  # Σ discountᵏ × start, k rows back: the reward's weight in observed returns
    position: np.ndarray  # in the episode
    units: np.ndarray  # rising
    folds: np.ndarray  # rising

    @classmethod
    def of(
        cls, log: Log, discount: float, rng: np.random.Generator, learned: np.ndarray | None = None
    ) -> Self:
        """Units with any of the `learned` rows make up the learning folds."""
        lengths = np.diff(log.bounds)
        position = np.arange(len(log)) - np.repeat(log.bounds[:-1], lengths)
        # With no weight on the future, nothing is cut off.
        terminated = log.terminated | (discount == 0)
        cut = np.zeros(len(log), bool)
        cut[log.bounds[1:] - 1] = True
        cut &= ~terminated
        weights = _transition_weights(position, log.terminated & (discount > 0), cut)
        start = (position == 0) * 1.0
        reach = (discount ** np.arange(lengths.max()))[position]
        bounds, borrowed = log.bounds, np.zeros(log.episodes, int)
        if log.kind == "run":
            start, reach = np.ones(len(log)), np.cumsum(reach)
            wanted = len(log) * (1 - discount) / _HORIZONS_PER_BATCH
            batches = min(len(log), int(np.clip(wanted, _FEWEST_BATCHES, _MOST_BATCHES)))
            bounds = np.arange(batches + 1) * len(log) // batches
            borrowed = (np.arange(batches) < batches - 1).astype(int)

        order = rng.permutation(len(bounds) - 1)
        folds = np.arange(len(order)) * FOLDS // len(order)
        if learned is not None:
            used = np.logical_or.reduceat(learned, bounds[:-1])[order]
            order = np.concatenate([order[used], order[~used]])
            folds = np.concatenate(
                [
                    np.linspace(0, LEARNING_FOLDS, used.sum(), endpoint=False, dtype=int),
                    np.linspace(LEARNING_FOLDS, FOLDS, (~used).sum(), endpoint=False, dtype=int),
                ]
            )
        sizes = (np.diff(bounds) + borrowed)[order]
        units = np.repeat(np.arange(len(order)), sizes)
        rows = np.arange(len(units)) + (bounds[order] - np.cumsum(sizes) + sizes)[units]
        own = rows < bounds[order + 1][units]
        # The logged policy's own value can do without actions, if they are absent or amounts.
        actions = log.actions
        if actions is None or len(log.action_labels) > MOST_ACTIONS:
            actions = np.zeros(len(log), np.int32)
        return cls(
            discount=discount,
            rows=rows,
            rewards=log.rewards[rows],
            actions=actions[rows],
            follows=own & ~(terminated | cut)[rows],
            weights=own * weights[rows],
            own=own,
            start=own * start[rows],
            reach=own * reach[rows],
            position=position[rows],
            units=units,
            folds=folds[units],
        )

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, rows: slice) -> Self:
        """Some whole units."""
        return replace(self, **{f.name: getattr(self, f.name)[rows] for f in fields(self)[1:]})

    def span(self, first: int, last: int) -> slice:
        """The rows of folds `first` to `last` − 1."""
        return slice(*map(int, np.searchsorted(self.folds, [first, last])))

    @cached_property
    def carry(self) -> np.ndarray:
        """The weight of the next row's value in this row's."""
        return self.discount * self.follows

    @cached_property
    def has_future(self) -> bool:
        """Whether anything comes after any decision, seen or not."""
        return bool(self.follows.any() or self.has_tail)

    @property
    def has_tail(self) -> bool:
        """Whether some episode was cut off."""
        return bool((self.weights[self.own] == 0).any())

    @property
    def has_deadline(self) -> bool:
        """Whether many episodes end at the same last step, so that the time left matters."""
        last = self.position == self.position.max()
        ending = last & (self.weights > 0) & ~self.follows
        return bool(self.follows.any() and ending.sum() >= _DEADLINE_SHARE * self.start.sum())

    def ahead(self, values: np.ndarray) -> np.ndarray:
        """The next state's discounted value; 0 after an end or a cut."""
        return self.carry * np.roll(values, -1)

    def clip(self, values: np.ndarray) -> np.ndarray:
        """To the values that rewards in the logged range can add up to."""
        ends = np.array([self.rewards.min(), self.rewards.max()])
        if self.has_future:
            longest = ends * (1 / (1 - self.discount) if self.discount < 1 else 1e12)
            ends = np.append(ends, longest)
        return values.clip(ends.min(), ends.max())

    def inflation(self, ratios: np.ndarray) -> float:
        """How much multiplying the ratios along episodes raises Σ weight².

        A sample of such products hides their variance, so it is worked out from single ratios.
        """
        squares = [accumulate(self.start, self.carry**2 * k) for k in (np.mean(ratios**2), 1)]
        return float(squares[0].clip(max=1e100).sum() / squares[1].sum())

    def level(self) -> np.ndarray:
        """The best constant value. Solving for the difference from it keeps float32 accurate."""
        leak = self.weights @ (1 - self.carry)
        return np.full(len(self), self.weights @ self.rewards / leak if leak > 0 else 0.0)

    def returns(self) -> np.ndarray:
        """The discounted rewards from each row on, with the constant value after a cut."""
        rewards = np.where(self.weights == 0, self.level(), self.rewards)
        return accumulate(rewards[::-1], np.roll(self.carry[::-1], -1))[::-1]


def _transition_weights(position: np.ndarray, ended: np.ndarray, cut: np.ndarray) -> np.ndarray:
    """A row that was cut off has no next state, and so weight 0.

    Keeping every ending while losing those survivors would make endings look too common. So an
    ending counts as much as the survivors at its step: their share that was not cut off.
    """
    survivors, lost = np.bincount(position, ~ended), np.bincount(position, cut)
    kept = 1 - lost / np.maximum(survivors, 1)
    return np.where(ended, kept[position], ~cut)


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
