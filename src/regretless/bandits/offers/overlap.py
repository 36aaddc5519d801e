"""Which rows of a log a bandit learned from, by the rule that learned policies follow."""

from functools import cached_property

import numpy as np

from regretless.bandits.offers.provenance import LearnedRounds, hash_names, reward_sizes, round_keys
from regretless.policies.provenance import Detail, Fingerprints, LoggedRows, Provenance


class BanditProvenance(Provenance):
    """The rounds that a bandit has learned from so far. To a bandit, every row stands alone.

    In `LoggedRows`, the states must be the bandit's own hashes of its contexts.
    """

    def __init__(self, learned: LearnedRounds) -> None:
        self.keys, self.rewards, self.limit = learned.keys, learned.rewards, learned.limit

    def __reduce__(self) -> tuple:
        learned = LearnedRounds()
        learned.keys, learned.rewards, learned.limit = self.keys, self.rewards, self.limit
        return BanditProvenance, (learned,)

    def evidence(self, rows: LoggedRows) -> np.ndarray:
        return self.evidence_of_rounds(_keys(rows)[rows.own], rows.rewards[rows.own])

    def overlaps(self, evidence: np.ndarray) -> bool:
        return self._fingerprints.overlaps(evidence)

    def fresh_units(self, rows: LoggedRows) -> np.ndarray:
        fresh = self.fresh_rounds(_keys(rows), rows.rewards)
        return np.logical_and.reduceat(fresh, rows.bounds[:-1])

    def evidence_of_rounds(self, keys: np.ndarray, rewards: np.ndarray) -> np.ndarray:
        """As `evidence`, from the rounds' keys."""
        sampled = keys <= self.limit
        return self._fingerprints.evidence(_single_rows(keys[sampled], rewards[sampled]))

    def fresh_rounds(self, keys: np.ndarray, rewards: np.ndarray) -> np.ndarray:
        """In a log that overlaps, which rounds are sure to be new."""
        return self._fingerprints.fresh_units(_single_rows(keys, rewards)) & (keys <= self.limit)

    @cached_property
    def _fingerprints(self) -> Fingerprints:
        rows = _single_rows(self.keys, self.rewards)
        return Fingerprints.of(rows, Detail.needed([rows]))


def _keys(rows: LoggedRows) -> np.ndarray:
    return round_keys(rows.states, hash_names(rows.labels)[rows.actions])


def _single_rows(keys: np.ndarray, rewards: np.ndarray) -> LoggedRows:
    count, places = len(keys), np.arange(len(keys) + 1)
    return LoggedRows(
        states=keys.astype(np.uint64),
        labels=[""],
        actions=np.zeros(count, np.int64),
        rewards=reward_sizes(rewards),
        bounds=places,
        own=np.ones(count, np.bool_),
        keys=places[:-1],
        ids=None,
        first_rows=None,
    )
