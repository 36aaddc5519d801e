"""Compare the bandits that suit a log, in one pass over it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

from regretless import bandits
from regretless.core.checks import check_count, check_fraction
from regretless.core.errors import InputError
from regretless.core.intervals import Estimate
from regretless.logs import Columns
from regretless.parallel.threads import using_workers
from regretless.replaying.api import LogSource, SurveyedLog
from regretless.replaying.files import READING, Options
from regretless.replaying.replayer import Replay, Replayable, Replayer
from regretless.replaying.survey import MOST_ITEMS, Survey

if TYPE_CHECKING:
    from distributed import Client

_LINEAR = {"fast": bandits.FastLinUCB, "linucb": bandits.LinUCB, "lints": bandits.LinTS}
_BASELINES = {"ucb1": bandits.UCB1, "epsilon": bandits.EpsilonGreedy, "thompson": bandits.Thompson}
LEARNERS = (*_LINEAR, *_BASELINES)

_EXACT_WIDTH = 512  # columns in use, beyond which the exact learners run only on request
_EXACT_CELLS = 2**25  # and likewise arms × columns²
_FEW_PRODUCTS = 128


@dataclass(frozen=True, eq=False, repr=False)
class Contest:
    """`replays` are best first, by doubly robust value. `bandits` are trained."""

    replays: dict[str, Replay]
    bandits: dict[str, Replayable]
    gain: Estimate  # of the best over the logged policy, widened for having been picked
    level: float
    learn: str
    source: str
    notes: tuple[str, ...]
    columns: Columns | None = None  # what became of a table's

    @property
    def best(self) -> str:
        return next(iter(self.replays))

    @property
    def verdict(self) -> str:
        return "better" if self.gain.low > 0 else "worse" if self.gain.high < 0 else "unclear"

    def __repr__(self) -> str:
        return f"Contest(best={self.best!r}, verdict={self.verdict!r}, gain={self.gain})"


def compare_bandits(
    log: LogSource,
    learners: Iterable[str] | Mapping[str, Replayable] | None = None,
    *,
    learn: str = "all",
    level: float = 0.95,
    seed: int = 0,
    workers: int | None = None,
    client: "Client | None" = None,
    **options: object,
) -> Contest:
    """Replay several bandits on `log`; see `replay`.

    log, workers, client: as for `replay`. For a stream, give a function that starts it.
    learners: names from `LEARNERS`, or your own bandits by name. Default: all that suit the log.
    seed: for the comparison. The learners that are made here come back without one.
    options: `exploration` and `half_life`, for the learners that are made here; and for files,
        the options of `read_log` or of `read_bandit_log`.
    """
    level = check_fraction("level", level, zero=False, one=False)
    reading = {name: options.pop(name) for name in sorted(READING & options.keys())}
    options["seed"] = check_count("seed", seed)
    given = list([learners] if isinstance(learners, str) else learners or ())
    if not isinstance(learners, Mapping):  # mistakes show before the log is read
        for name in given or ["ucb1"]:
            Replayer(_Entrants(Survey(named=True)).learner(name, options), learn)
    elif not learners:
        raise InputError("there are no learners to compare; give one or more")
    with using_workers(workers, client):
        surveyed = SurveyedLog(log, client, reading)
    suitable, notes = _Entrants(surveyed.survey), surveyed.survey.notes()
    if isinstance(learners, Mapping):
        entrants = dict(learners)
    else:
        entrants = {
            name: suitable.learner(name, options) for name in given or suitable.names(notes)
        }
    replayers = {name: Replayer(bandit, learn) for name, bandit in entrants.items()}
    with using_workers(workers, client):
        surveyed.replay(list(replayers.values()))
    if not isinstance(learners, Mapping):
        for bandit in entrants.values():  # or each worker that loads one would repeat its draws
            bandit.seed = None
    results = {name: replayer.tally.result(level) for name, replayer in replayers.items()}
    order = sorted(results, key=lambda name: -results[name].gain.value)
    gain = replayers[order[0]].tally.sums.values(1 - (1 - level) / len(entrants)).gain
    notes += [*results[order[0]].notes, *surveyed.pieces.notes]
    ranked, columns = {name: results[name] for name in order}, surveyed.pieces.columns
    return Contest(ranked, entrants, gain, level, learn, surveyed.source, tuple(notes), columns)


class _Entrants:
    """The learners that suit a log."""

    def __init__(self, survey: Survey) -> None:
        self.named, self.items, self.used = survey.named, survey.items, survey.used
        self.rounds, self.amounts = survey.past.rounds, survey.amounts
        features, context = map(len, self.used.values())
        self.crossed = not self.named or 0 < features * context <= _FEW_PRODUCTS
        self.width = features * (1 + context * self.crossed) + context * self.named

    def names(self, notes: list[str]) -> list[str]:
        if self.amounts:
            return list(_LINEAR) if len(self.used["contexts"]) <= _FEW_PRODUCTS else ["fast"]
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
        if self.named or len(self.items) <= min(MOST_ITEMS, max(self.rounds, 100)):
            names += _BASELINES
        return names

    def learner(self, name: str, options: Options) -> Replayable:
        if name not in LEARNERS:
            raise InputError(f"there is no learner {name!r}; choose from {', '.join(LEARNERS)}")
        if self.amounts:
            if name in _BASELINES:
                raise InputError(f"{name} cannot pick an amount; choose from {', '.join(_LINEAR)}")
            if (low := self.amounts[0]) == (high := self.amounts[1]):
                raise InputError(f"every amount is {low:g}; log some that differ")
            return bandits.ContextualContinuum(low, high, method=name, **options)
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
