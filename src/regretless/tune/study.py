"""A study: ask for settings, tell their scores, and read off the best."""

import zlib
from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, Self

from regretless.core import checks
from regretless.core.errors import InputError
from regretless.core.files import PathLike
from regretless.core.forks import Locked
from regretless.core.schema import Array, Schema, State
from regretless.core.seeds import Seeded
from regretless.core.storage import Saveable, stored
from regretless.tune.bayes import BayesianSearch
from regretless.tune.migrations import study_from_version_1, study_from_version_2
from regretless.tune.model.recommend import recommend
from regretless.tune.objectives.attempt import (
    Progress,
    StoppingRule,
    TrialFailure,
    TrialOutcome,
    outcome_of,
)
from regretless.tune.random_search import RandomSearch
from regretless.tune.rspsa import RSPSA
from regretless.tune.search.history import TrialHistory
from regretless.tune.search.searcher import Searcher
from regretless.tune.space import Parameter, Space, parameters_of
from regretless.tune.storage.database import StudyDatabase
from regretless.tune.storage.log import TrialLog
from regretless.tune.trials import Result, Trial, TrialsFailed, as_table
from regretless.tune.uct import GuidedUCT
from regretless.tune.uct_talk import TalkUCT
from regretless.tune.uct_tree import VarianceUCT

if TYPE_CHECKING:
    import polars as pl

METHODS: dict[str, type[Searcher]] = {
    "bayes": BayesianSearch,
    "uct": GuidedUCT,
    "uct-tree": VarianceUCT,
    "uct-talk": TalkUCT,
    "rspsa": RSPSA,
    "random": RandomSearch,
}
OPTION_CHECKS: dict[str, checks.Check] = {
    "direction": partial(checks.check_choice, choices=("minimize", "maximize")),
    "method": partial(checks.check_choice, choices=METHODS),
    "seed": checks.optional(partial(checks.check_count, most=2**62 - 1)),
    "exploration": partial(checks.check_number, least=0, most=100),
}
_DEFAULTS = {"direction": "minimize", "method": "bayes", "seed": 0, "exploration": 1.0}
_LONGEST_ERROR = 4000


@stored("tune.Study", upgrades=[study_from_version_1, study_from_version_2])
class Study(Saveable, Seeded, Locked):
    """Trials of one space. With a `path` they are kept in SQLite, and a study there is resumed.

    Options that are left out are those of the stored study, or else: minimise, by "bayes", with
    seed 0 and exploration 1. All but the direction may be set later. Threads may share a study,
    and processes may share its file.

    >>> from regretless.tune import Real
    >>> study = Study({"x": Real(-1, 1)})
    >>> for _ in range(40):
    ...     trial = study.ask()
    ...     study.tell(trial, (trial.params["x"] - 0.3) ** 2)
    >>> round(study.best().params["x"], 2)
    0.3
    """

    _OPTIONS: ClassVar[dict[str, checks.Check]] = OPTION_CHECKS
    _SCHEMA: ClassVar[Schema] = {
        "space": dict[str, Parameter],
        "points": Array(float, None, None),
        "ends": list[tuple[int, float | None, str | None, float | None, int, tuple[float, ...]]],
    }

    direction: str
    method: str
    exploration: float

    def __init__(
        self,
        space: Mapping[str, Parameter] | None = None,
        *,
        path: PathLike | None = None,
        direction: str | None = None,
        method: str | None = None,
        seed: int | None = None,
        exploration: float | None = None,
    ) -> None:
        asked = {"direction": direction, "method": method, "seed": seed, "exploration": exploration}
        given = _checked({name: value for name, value in asked.items() if value is not None})
        options, database = _DEFAULTS | given, None
        own = None if space is None and path is not None else Space(space or {})
        if path is not None:
            description = {"space": own.record(), "options": options} if own else None
            database = StudyDatabase(path, description)
            own, options = _resumed(database, own, given)
        assert own is not None
        self._begin(own, options, database)

    def _begin(self, space: Space, options: State, database: StudyDatabase | None) -> None:
        self._path = database.name if database else None
        self._searcher: Searcher | None = None
        self._progress: dict[int, Progress] = {}
        for name in OPTION_CHECKS:
            setattr(self, name, options[name])
        self._log = TrialLog(space, self._trial_seeds(), database)
        self._log.catch_up()

    def _trial_seeds(self) -> partial[int]:
        return partial(_trial_seed, self._key, METHODS[self.method])

    def _apply_option(self, name: str) -> None:
        if name == "direction":
            super()._apply_option(name)
        self._reseeded()

    def _reseeded(self) -> None:
        with self._lock:
            self._searcher, self._log.seed_of = None, self._trial_seeds()

    @property
    def space(self) -> Space:
        return self._log.space

    @property
    def path(self) -> PathLike | None:
        return self._path

    @property
    def options(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in OPTION_CHECKS}

    @property
    def sign(self) -> float:
        """The factor that turns a score into a loss, of which less is better."""
        return 1.0 if self.direction == "minimize" else -1.0

    def ask(self, *, keep: bool = False) -> Trial:
        """The next trial to run, away from those still pending.

        One whose asker has gone without telling it is handed out again first, unless it was asked
        with `keep`, as for an experiment whose score another process will tell.
        """
        trial = self.ask_within(None, keep=keep)
        assert trial is not None
        return trial

    def ask_within(self, budget: float | None, *, keep: bool = False) -> Trial | None:
        """As `ask`, or None once all who share the study have asked for `budget` trials.

        With a budget, it is also None once the study is `exhausted`.
        """
        log = self._log
        with self._lock:
            self._current_searcher()  # the slow part, before other processes have to wait
            with log.writing():
                trial = log.adopt(keep=keep) if log.pending else None
                if trial is None and (budget is None or len(log.trials) < budget):
                    pending = log.points[list(log.pending)] if log.pending else log.points[:0]
                    searcher = self._current_searcher()
                    point = searcher.propose(len(log.trials), pending)
                    if budget is None or not searcher.exhausted:
                        trial = log.start(point, keep=keep)
        return trial and Trial(trial.number, dict(trial.params), trial.seed)

    def tell(self, trial: Trial | int, score: float, *, seconds: float | None = None) -> None:
        """Record a score. NaN or an infinity fails the trial."""
        self.record(trial, _outcome_of(score)._replace(seconds=seconds))

    def report(self, trial: Trial | int, score: float) -> bool:
        """Give a trial's latest score as it trains, and learn whether to stop it.

        After True the trial has ended as "stopped", and needs no `tell`.
        """
        number, latest = _number(trial), _outcome_of(score).score
        with self._lock:
            self._log.catch_up()
            if refusal := self._log.refusal(number):
                raise refusal
            progress = self._progress.setdefault(number, Progress())
            at_mark = latest is not None and progress.add(latest)
            if stop := at_mark and progress.is_poor(self.stopping_rule(number)):
                self.record(number, TrialOutcome(None))
            return stop

    def stopping_rule(self, trial: Trial | int) -> StoppingRule | None:
        """How poor this trial may look, by the curves so far. A test for noise runs to its end."""
        with self._lock:
            searcher = self._current_searcher()
            rule = searcher.curves.rule(self._log.points[_number(trial)], self.sign)
            repeats = rule and searcher.history.has_score(self._log.points[_number(trial)])
            return None if repeats else rule

    def fail(self, trial: Trial | int, error: object = "", *, seconds: float | None = None) -> None:
        """Record that a trial gave no score. The search turns away from where trials fail."""
        self.record(trial, TrialOutcome(None, str(error) or "it failed", seconds))

    def record(self, trial: Trial | int, outcome: TrialOutcome) -> None:
        """Record how a trial ended. This is what `tell` and `fail` have in common."""
        number, error, seconds = _number(trial), outcome.error, outcome.seconds
        if error is not None:
            error = error[-_LONGEST_ERROR:].encode(errors="backslashreplace").decode()
        if seconds is not None:
            seconds = checks.check_positive("seconds", seconds, zero=True)
        with self._lock, self._log.writing():
            if not (refusal := self._log.refusal(number)):
                if progress := self._progress.pop(number, None):
                    outcome = progress.ending(outcome)
                self._log.end(number, outcome._replace(error=error, seconds=seconds))
        if refusal:
            raise refusal

    def add(self, params: Mapping[str, object], score: float) -> None:
        """Record a setting of your own choice, such as today's default, with its score."""
        point, outcome = self.space.point(params), _outcome_of(score)
        with self._lock, self._log.writing():
            self._log.end(self._log.start(point, keep=True).number, outcome)

    def enqueue(self, params: Mapping[str, object]) -> None:
        """Have a setting of your own choice handed out as the next trial."""
        point = self.space.point(params)
        with self._lock, self._log.writing():
            self._log.release(self._log.start(point, keep=True).number)

    def release(self, *trials: Trial | int) -> None:
        """Give back trials that you will not run, to be handed out again."""
        numbers = [_number(trial) for trial in trials]
        with self._lock, self._log.writing():
            for number in numbers:
                self._log.release(number)
                self._progress.pop(number, None)

    def held(self) -> set[int]:
        """The numbers of the pending trials that this object handed out."""
        with self._lock:
            return set(self._log.claimed)

    def _current_searcher(self) -> Searcher:
        """The searcher, told of every finished trial. One that is interrupted is made anew."""
        searcher, self._searcher, log = self._searcher, None, self._log
        if searcher is None or searcher.history.count > len(log.order):
            searcher = METHODS[self.method](self.space.grid, self._key, self.exploration)
        for number in log.order[searcher.history.count :]:
            searcher.learn(number, log.points[number], log.outcome(number), self.sign)
        self._searcher = searcher
        return searcher

    @property
    def trials(self) -> tuple[Trial, ...]:
        with self._lock:
            self._log.catch_up()
            return tuple(self._log.trials)

    @property
    def stopped(self) -> int:
        """How many trials were stopped early."""
        with self._lock:
            self._log.catch_up()
            return self._log.stopped

    @property
    def exhausted(self) -> bool:
        """Whether asking has found every setting tried, and repeats have shown no noise."""
        with self._lock:
            return self._current_searcher().exhausted

    @property
    def fingerprint(self) -> dict[str, str] | None:
        """Digests of the objective that gave the scores, if the study's file has them."""
        with self._lock:
            database = self._log.database
            found = database.description.get("objective") if database else None
            return found if isinstance(found, dict) else None

    @fingerprint.setter
    def fingerprint(self, parts: dict[str, str]) -> None:
        with self._lock:
            if self._log.database:
                self._log.database.describe(objective=parts)

    def trial(self, number: int) -> Trial:
        with self._lock:
            return self._log.trials[number]

    def counts(self) -> tuple[int, int, int]:
        """How many trials are done, have failed and are pending. The rest are `stopped`."""
        with self._lock:
            log = self._log
            log.catch_up()
            return len(log.order) - log.failures - log.stopped, log.failures, len(log.pending)

    def table(self) -> "pl.DataFrame":
        """A row for each trial, with its state, score, seconds, error and parameters."""
        return as_table(self.trials, self.space.parameters)

    def history(self) -> TrialHistory:
        """The finished trials as points of the unit cube, with scores of which low is good."""
        with self._lock:
            self._log.catch_up()
            return self._current_searcher().history

    def best(self, *, level: float = 0.95) -> Result:
        """The setting with the best estimated true score, and an interval for that score."""
        level = checks.check_fraction("level", level, zero=False, one=False)
        with self._lock:
            history, log = self.history(), self._log
            if not history.completed:
                raise self.failure()
            found = recommend(self.space.grid, history, level, self._current_searcher().surrogate)
            params, estimate = self.space.settings(found.point), found.signed(self.sign)
            luckiest = log.trials[log.order[history.luckiest]]
            return Result(params, estimate, found.noise, level, luckiest, tuple(log.trials), self)

    def glance(self) -> float | None:
        """The search's own quick guess at the best true score, if it has one."""
        with self._lock:
            searcher = self._current_searcher()
            model = searcher.surrogate
            if searcher.history.exact:
                return self.sign * searcher.history.lowest
            if model is None or not model.fitted:
                return None
            return self.sign * model.warp.inverse(model.scores.means(model.incumbent[None])[0])

    def failure(self) -> InputError:
        """The error for a study in which no trial has succeeded."""
        if not self._log.order:
            return InputError("no trial has finished; run some first")
        last = self._log.trials[self._log.order[-1]]
        return TrialsFailed(
            f"all {len(self._log.order)} trials so far failed. "
            f"Trial {last.number}, with {last.params}:\n{last.error}"
        )

    def close(self) -> None:
        """Let go of the file. The trials stay readable here."""
        with self._lock:
            if self._log.database:
                self._log.catch_up()
                self._log.database.close()
                self._log.database = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *problem: object) -> None:
        self.close()

    def __repr__(self) -> str:
        done, failed, pending = self.counts()
        return f"Study({list(self.space.parameters)}, {done=}, {failed=}, {pending=})"

    def _state_to_save(self) -> State:
        trials, log = self.trials, self._log
        ends = [(number, *log.outcome(number)) for number in log.order]
        points = log.points[: len(trials)]
        return self.options | {"space": self.space.parameters, "points": points, "ends": ends}

    def _restore(self, state: State) -> None:
        self._begin(Space(state["space"]), state, None)
        for point in state["points"]:
            self._log.note_start(self._log.checked(point))
        for number, *outcome in state["ends"]:
            self._log.note_end(number, TrialOutcome(*outcome))


def _trial_seed(seed: int, method: type[Searcher], number: int) -> int:
    return zlib.crc32(b"%d %d" % (seed, method.seed_group(number))) >> 1


def _number(trial: Trial | int) -> int:
    return trial.number if isinstance(trial, Trial) else checks.check_count("trial", trial)


def _outcome_of(score: float) -> TrialOutcome:
    try:
        return outcome_of(score)
    except TrialFailure as failure:
        raise InputError(str(failure)) from None


def _checked(options: State) -> State:
    return {name: OPTION_CHECKS[name](name, value) for name, value in options.items()}


def _resumed(database: StudyDatabase, space: Space | None, given: State) -> tuple[Space, State]:
    """Method, seed and exploration may change between runs; the space and direction may not."""
    description = database.description
    try:
        record, options = description["space"], description["options"]
        stored_space = Space(parameters_of(record))
        options = _checked({name: options[name] for name in OPTION_CHECKS})
    except (ValueError, TypeError, LookupError, AttributeError) as error:
        raise database.damaged(error) from error
    try:
        if given.get("direction", options["direction"]) != options["direction"]:
            raise InputError(f"it is to {options['direction']}; do that, or start a new study")
        return stored_space if space is None else space.arranged_as(record), options | given
    except InputError as error:
        database.close()
        raise InputError(f"{database.name}: {error}") from None
