"""Trials and results, as users see them."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

from regretless.core.errors import InputError
from regretless.core.intervals import Estimate
from regretless.tune.space import label

if TYPE_CHECKING:
    import polars as pl

    from regretless.tune.study import Study

TrialState = Literal["pending", "done", "stopped", "failed"]


class TrialsFailed(InputError):
    """No trial has succeeded. The message holds the error of one of them."""


@dataclass(frozen=True, slots=True)
class Trial:
    """One run of one setting. `seed` is there for the trial's own random numbers.

    Only a trial that is "done" has a `score`. One that gave scores as it trained has their number
    in `steps`, and in `curve` their means up to steps 1, 2, 3, 4, 6, 8, 12, 16, … since the last.
    """

    number: int
    params: dict[str, Any]
    seed: int = field(repr=False)
    state: TrialState = "pending"
    score: float | None = None
    error: str | None = None
    seconds: float | None = field(default=None, repr=False)
    steps: int = field(default=0, repr=False)
    curve: tuple[float, ...] = field(default=(), repr=False)


@dataclass(frozen=True)
class Result:
    """The setting with the best estimated true score, which need not be one that was tried.

    `noise` is the deviation of one trial's score near it. `luckiest` is the trial with the best
    single score, which under noise flatters its setting.
    """

    params: dict[str, Any]
    estimate: Estimate
    noise: float
    level: float = field(repr=False)
    luckiest: Trial = field(repr=False)
    trials: tuple[Trial, ...] = field(repr=False)
    study: "Study" = field(repr=False, compare=False)


def as_table(trials: Iterable[Trial], names: Iterable[str]) -> "pl.DataFrame":
    """A row for each trial. A parameter that shares a column's name gets `param_` before it."""
    import polars as pl

    rows = list(trials)
    kinds: dict[str, Any] = {
        "number": int,
        "state": str,
        "score": float,
        "seconds": float,
        "error": str,
    }
    kinds |= {"steps": int} if any(trial.steps for trial in rows) else {}
    own = {key: pl.Series([getattr(t, key) for t in rows], dtype=kinds[key]) for key in kinds}
    for name in names:
        values = {t.number: label(t.params[name]) for t in rows if name in t.params}
        types = set(map(type, values.values()))
        if len(types) > 1 or not types <= {int, float, bool, str}:
            values = {number: str(value) for number, value in values.items()}
        while name in own:
            name = f"param_{name}"
        own[name] = pl.Series([values.get(trial.number) for trial in rows])
    return pl.DataFrame(own)
