"""Compare the bandits that suit a log, in one pass over it."""

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from regretless import bandits
from regretless.bandits.arms import names_of
from regretless.bandits.inputs import checked_matrix
from regretless.errors import InputError, check_count, check_fraction
from regretless.intervals import Estimate
from regretless.logs.bandit import BanditLog
from regretless.offline.replaying import Replay, Replayer, parts_of
from regretless.offline.weighting import check_propensities
from regretless.threads import spread

_LINEAR = {"fast": bandits.FastLinUCB, "linucb": bandits.LinUCB, "lints": bandits.LinTS}
_BASELINES = {"ucb1": bandits.UCB1, "epsilon": bandits.EpsilonGreedy, "thompson": bandits.Thompson}
LEARNERS = (*_LINEAR, *_BASELINES)

_EXACT_WIDTH = 512  # columns in use, beyond which the exact learners run only on request
_EXACT_CELLS = 2**25  # and likewise arms × columns²
_FEW_PRODUCTS = 128
_MOST_ITEMS = 10_000  # unnamed ones, for the baselines to tell apart

progress = logging.getLogger("regretless")


@dataclass(frozen=True, eq=False, repr=False)
class Contest:
    """`replays` are best first, by doubly robust value. `bandits` are trained."""

    replays: dict[str, Replay]
    bandits: dict[str, bandits.Bandit]
    gain: Estimate  # of the best over the logged policy, widened for having been picked
    level: float
    learn: str
    source: str
    notes: tuple[str, ...]

    @property
    def best(self) -> str:
        return next(iter(self.replays))

    @property
    def verdict(self) -> str:
        return "better" if self.gain.low > 0 else "worse" if self.gain.high < 0 else "unclear"

    def __repr__(self) -> str:
        return f"Contest(best={self.best!r}, verdict={self.verdict!r}, gain={self.gain})"


def compare_bandits(
    log: Any,
    learners: Iterable[str] | Mapping[str, bandits.Bandit] | None = None,
    *,
    learn: str = "all",
    level: float = 0.95,
    seed: int = 0,
    **options: Any,
) -> Contest:
    """Replay several bandits on `log`; see `replay`.

    log: as for `replay`, or a function that starts a stream of parts, as it is read twice.
    learners: names from `LEARNERS`, or your own bandits by name. Default: all that suit the log.
    options: `exploration` and `half_life`, for the learners that are made here.
    """
    level = check_fraction("level", level, zero=False, one=False)
    if isinstance(log, Iterator):
        raise InputError("a stream can be read only once; give a function that starts it")
    parts: Callable[[], Any] = log if callable(log) else list(parts_of(log)).copy
    survey = _Survey(parts_of(parts()))
    notes = survey.notes()
    if isinstance(learners, Mapping):
        entrants = dict(learners)
    else:
        names = [learners] if isinstance(learners, str) else learners
        options["seed"] = check_count("seed", seed)
        entrants = {name: survey.learner(name, options) for name in names or survey.suited(notes)}
    if not entrants:
        raise InputError("there are no learners to compare; give one or more")
    replayers = [Replayer(bandit, learn) for bandit in entrants.values()]
    for part in parts_of(parts()):
        _feed(replayers, part)
        progress.info("Replaying: %d0%%", 10 * replayers[0].sums.rounds // survey.rounds)
    results = {name: each.result(level) for name, each in zip(entrants, replayers, strict=True)}
    order = sorted(results, key=lambda name: -results[name].doubly_robust.value)
    winner = replayers[list(entrants).index(order[0])]
    gain = winner.sums.values(1 - (1 - level) / len(entrants)).gain
    notes += results[order[0]].notes
    ranked = {name: results[name] for name in order}
    return Contest(ranked, entrants, gain, level, learn, survey.source, tuple(notes))


def _feed(replayers: list[Replayer], part: BanditLog) -> None:
    for name in ("features", "contexts"):  # sorted once here, and not by each learner
        if sparse.issparse(rows := getattr(part, name)) and not rows.tocsr().has_canonical_format:
            setattr(part, name, rows := rows.tocsr(copy=True))
            rows.sum_duplicates()
    # Dealt out in turn, as the costly learners stand together.
    order = [*replayers[::2], *replayers[1::2]]

    def feed(first: int, last: int) -> None:
        for replayer in order[first:last]:
            replayer.add(part)

    spread(feed, len(order), cost=100 * len(part))


class _Survey:
    """What a first pass over a log tells of the learners that suit it."""

    def __init__(self, parts: Iterable[BanditLog]) -> None:
        self.rounds = self.unlabelled = self.malformed = 0
        self.items: set[Any] = set()
        self.used = {"features": np.empty(0, np.int64), "contexts": np.empty(0, np.int64)}
        for part in parts:
            check_propensities(part)
            self.source = (
                f"{self.first} and others"
                if self.rounds and part.source != self.first
                else part.source
            )
            self.first: str = self.first if self.rounds else part.source
            self.rounds, self.named = self.rounds + len(part), part.names is not None
            self.unlabelled += part.unlabelled
            self.malformed += part.malformed
            if len(self.items) <= _MOST_ITEMS or self.named:
                names = part.names
                self.items.update(
                    names_of(checked_matrix(part.features, "features")) if names is None else names
                )
            for name, known in self.used.items():
                self.used[name] = np.union1d(known, _columns_in_use(getattr(part, name)))
        if not self.rounds:
            raise InputError("the log has no rounds; give one or more")
        features, context = map(len, self.used.values())
        self.crossed = not self.named or 0 < features * context <= _FEW_PRODUCTS
        self.width = features * (1 + context * self.crossed) + context * self.named

    def notes(self) -> list[str]:
        counts = (self.unlabelled, "with no label"), (self.malformed, "as malformed")
        return [f"Events left out {why}: {count:,}." for count, why in counts if count]

    def suited(self, notes: list[str]) -> list[str]:
        names = ["fast"] if self.width or not self.named else []
        if (
            self.width <= _EXACT_WIDTH
            and self.named * len(self.items) * self.width**2 <= _EXACT_CELLS
        ):
            names += ["linucb", "lints"]
        else:
            notes.append(
                f"The exact learners were left out, as the model has {self.width:,} columns."
            )
        if self.named or len(self.items) <= min(_MOST_ITEMS, max(self.rounds, 100)):
            names += _BASELINES
        return names

    def learner(self, name: str, options: dict[str, Any]) -> bandits.Bandit:
        if name not in LEARNERS:
            raise InputError(f"there is no learner {name!r}; choose from {', '.join(LEARNERS)}")
        given = {**options, "arms": [] if self.named else None}
        if name in _BASELINES:
            return _BASELINES[name](**given, by_features=not self.named)
        if name == "fast":  # it keeps every column, so that it can take new words when live
            return bandits.FastLinUCB(**given, interactions=self.crossed)
        return _LINEAR[name](
            **given,
            interactions=self.crossed,
            feature_columns=self.used["features"],
            context_columns=self.used["contexts"],
        )


def _columns_in_use(rows: Any) -> np.ndarray:
    if rows is None or not sparse.issparse(rows):
        return np.arange(0 if rows is None else rows.shape[1])
    indices = rows.tocsr().indices
    return np.flatnonzero(np.bincount(indices)) if rows.shape[1] <= 2**22 else np.unique(indices)
