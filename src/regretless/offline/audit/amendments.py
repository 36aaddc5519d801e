"""What a check does about its finding, in a form that can be applied to any part of a log."""

import json
import shlex
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from regretless.logs import Log


class Amendment(NamedTuple):
    """A change to a log, and the sentence that tells the user of it. Either may be absent."""

    line: str | None
    change: Callable[[Log], Log] | None = None

    def applied(self, log: Log) -> Log:
        log = self.change(log) if self.change else log
        return replace(log, audit=(*log.audit, self.line)) if self.line else log


def amended(amendments: Sequence[Amendment], log: Log) -> Log:
    for amendment in amendments:
        log = amendment.applied(log)
    return log


def without_column(log: Log, name: str, reason: str) -> Log:
    """Take a column out of the state, if it is there, and note why it is left out."""
    columns = log.columns
    numbers, labels = (
        tuple(other for other in part if other != name)
        for part in (columns.numbers, columns.labels)
    )
    left_out = columns.left_out | {name: reason}
    columns = replace(columns, numbers=numbers, labels=labels, left_out=left_out)
    states = log.states.drop(name, strict=False)
    return replace(log, columns=columns, states=states)


def column_list(keyword: str, columns: Iterable[str]) -> str:
    """Spell an option that names columns, for both Python and the command line.

    >>> column_list("exclude", ["visit", "time spent"])
    'exclude=["visit", "time spent"] (--exclude \\'visit,time spent\\')'
    """
    columns = list(columns)
    spelt = json.dumps(columns, ensure_ascii=False)
    return f"{keyword}={spelt} (--{keyword} {shlex.quote(','.join(columns))})"


def excluding(log: Log, columns: Iterable[str]) -> str:
    """The option that keeps these columns out, along with those that already are."""
    return column_list("exclude", [*(log.options.exclude or ()), *columns])
