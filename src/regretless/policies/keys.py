"""Give each key, such as a customer's id, a draw of its own that is the same in every run."""

from collections.abc import Sequence
from hashlib import blake2b

import numpy as np

from regretless.core.checks import check_count, optional
from regretless.core.errors import InputError
from regretless.tables.labels import read_labels
from regretless.tables.table import Table

Key = str | Sequence[str]  # a column, or several


def key_columns(key: Key | None) -> list[str]:
    names = [] if key is None else list(key) if isinstance(key, list | tuple) else [key]
    if not all(isinstance(name, str) for name in names) or (key is not None and not names):
        raise InputError(f"key is {key!r:.80}; give the name of a column, or a list of names")
    return names  # type: ignore[return-value]


def key_draws(table: Table, names: Sequence[str], policy: int, seed: int | None) -> np.ndarray:
    """A number in [0, 1) for each row, which is a hash of its key, the policy and the seed.

    Hashes of different keys are as good as independent, so the propensities stay true. The number
    `policy` differs between policies. Otherwise the same customers would be explored for ever, and
    what one policy did to them would confound the log of the next.
    """
    columns = []
    for name in (table.find(name, "It is the key") for name in names):
        labels = read_labels(table, name)
        table.refuse(name, labels.is_null(), "the key is missing; give every row one")
        columns.append(labels.to_list())
    salt = f"{policy}\0{optional(check_count)('seed', seed)}\0"
    texts = (salt + "\0".join(parts) for parts in zip(*columns, strict=True))
    digests = b"".join(blake2b(text.encode(), digest_size=8).digest() for text in texts)
    return (np.frombuffer(digests, "<u8") >> np.uint64(11)) * 2.0**-53
