"""Remember which logged rounds a bandit learned from, so that it is never judged on them.

A round is known by its reward and by its key, a hash of its context and its action. Neither depends
on the round's place in a log. `overlap` compares a log with what is kept here.
"""

from collections.abc import Sequence
from zlib import crc32

import numpy as np
from scipy import sparse

from regretless.bandits.offers.arms import Name
from regretless.bandits.offers.matrices import Matrix
from regretless.core.schema import Array, Number
from regretless.core.storage import Stored, stored
from regretless.rows import Csr
from regretless.rows.ops import scramble
from regretless.tables.spelling import label_text

MOST_ROUNDS = 2**18
_ALL = 2**32 - 1
_ROWS_AT_ONCE = 2**12


@stored("bandits.LearnedRounds")
class LearnedRounds(Stored):
    """Of many rounds only those with keys up to `limit` are kept, which is a random sample."""

    _SCHEMA = {
        "keys": Array(np.uint32, "rounds"),
        "rewards": Array(np.float32, "rounds"),
        "limit": Number(int, 0, _ALL),
        "width": Number(int, 0, _ALL),
    }

    def __init__(self) -> None:
        self.keys, self.rewards = np.empty(0, np.uint32), np.empty(0, np.float32)
        self.limit, self.width = _ALL, 0  # of the contexts

    def add(self, keys: np.ndarray, rewards: np.ndarray) -> None:
        sampled = keys <= self.limit
        self.keys = np.append(self.keys, keys[sampled])
        self.rewards = np.append(self.rewards, reward_sizes(rewards[sampled]))
        while len(self.keys) > MOST_ROUNDS:
            self.limit = self.limit * 3 // 4
            kept = self.keys < self.limit
            self.keys, self.rewards = self.keys[kept], self.rewards[kept]


def round_keys(contexts: np.ndarray, actions: np.ndarray) -> np.ndarray:
    """Join the hashes of the rounds' contexts and actions."""
    return (_mixed(contexts + _mixed(actions)) >> np.uint64(32)).astype(np.uint32)


def reward_sizes(rewards: np.ndarray) -> np.ndarray:
    """The rewards as they are kept: without their sign, as a log may be read either way."""
    return np.abs(rewards).clip(max=1e38).astype(np.float32)


def hash_names(names: Sequence[Name]) -> np.ndarray:
    """A hash of each action, however it is spelt."""
    texts = ((label_text(name) or "").casefold() for name in names)
    return np.array([crc32(text.encode(errors="replace")) for text in texts], np.uint64)


def hash_rows(rows: Matrix) -> np.ndarray:
    """A hash of each row's non-zeros, in single precision so that it survives a spreadsheet."""
    if isinstance(rows, np.ndarray):
        columns = np.arange(rows.shape[1], dtype=np.uint32)
        parts = np.array_split(rows, len(rows) // _ROWS_AT_ONCE + 1)
        return np.concatenate([_hash_entries(columns, part).sum(axis=1) for part in parts])
    rows = rows if isinstance(rows, Csr) else sparse.csr_array(rows)
    totals = np.zeros(len(rows.data) + 1, np.uint64)
    np.cumsum(_hash_entries(rows.indices, rows.data), out=totals[1:])
    return np.diff(totals[rows.indptr])


def _hash_entries(columns: np.ndarray, values: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore"):
        bits = values.astype(np.float32).view(np.uint32)
    return _mixed(columns.astype(np.uint64) << np.uint64(32) | bits) * (values != 0)


_mixed = scramble.py_func  # type: ignore[attr-defined]
