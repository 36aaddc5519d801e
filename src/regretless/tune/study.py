"""A study: ask for settings, tell their scores, and read off the best."""

import math
import threading
import zlib
from collections.abc import Mapping
from numbers import Real
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from regretless.core.checks import check_count, check_fraction
from regretless.core.errors import InputError
from regretless.core.files import PathLike
from regretless.core.storage import Saveable, stored
from regretless.tune.book import Book, outcome_of
from regretless.tune.history import History
from regretless.tune.ledger import Ledger
from regretless.tune.recommend import recommend
from regretless.tune.rspsa import RSPSA
from regretless.tune.searcher import Searcher
from regretless.tune.space import Parameter, Space, parameters_of
from regretless.tune.trials import Result, Trial, TrialsFailed, as_table
from regretless.tune.uct import GuidedUCT, TalkUCT, VarianceUCT

if TYPE_CHECKING:
    import polars as pl

METHODS: dict[str, type[Searcher]] = {
    "uct": GuidedUCT,
    "uct-tree": VarianceUCT,
    "uct-talk": TalkUCT,
    "rspsa": RSPSA,
    "random": Searcher,
}
_DEFAULTS = {"direction": "minimize", "method": "uct", "seed": 0, "exploration": 1.0}
_LONGEST_ERROR = 4000


@stored("tune.Study")
class Study(Saveable):
    """Trials of one space. With a `path` they are kept in SQLite, and a study there is resumed.

    Options that are left out are those of the stored study, or else: minimise, by "uct", with
    seed 0 and exploration 1. Threads may share a study, and processes may share its file.

    >>> from regretless.tune import Real
    >>> study = Study({"x": Real(-1, 1)})
    >>> for _ in range(40):
    ...     trial = study.ask()
    ...     study.tell(trial, (trial.params["x"] - 0.3) ** 2)
    >>> round(study.best().params["x"], 2)
    0.3
    """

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
        given = {name: value for name, value in asked.items() if value is not None}
        options, ledger = checked_options(_DEFAULTS | given), None
        own = None if space is None and path is not None else Space(space or {})
        if path is not None:
            ledger = Ledger(path, {"space": own.record(), "options": options} if own else None)
            own, options = _resumed(ledger, own, given)
        assert own is not None
        self.space, self.options, self.path = own, options, path
        self.sign = 1.0 if options["direction"] == "minimize" else -1.0
        self._lock = threading.RLock()
        self._searcher: Searcher | None = None
        seed, luck = options["seed"], METHODS[options["method"]].luck
        self._book = Book(own, lambda n: zlib.crc32(b"%d %d" % (seed, luck(n))) >> 1, ledger)
        self._book.catch_up()

    def ask(self, *, keep: bool = False) -> Trial:
        """The next trial to run, away from those still pending.

        One whose asker has gone without telling it is handed out again first, unless it was asked
        with `keep`, as for an experiment whose score another process will tell.
        """
        trial = self._ask(None, keep=keep)
        assert trial is not None
        return trial

    def ask_within(self, budget: float, *, keep: bool = False) -> Trial | None:
        """As `ask`, or None once all who share the study have asked for `budget` trials.

        It is also None when every setting has been tried and repeats have shown no noise.
        """
        return self._ask(budget, keep=keep)

    def _ask(self, budget: float | None, *, keep: bool) -> Trial | None:
        book = self._book
        with self._lock:
            self._informed()  # the slow part, before other processes have to wait
            with book.writing():
                trial = book.adopt(keep=keep) if book.pending else None
                if trial is None and (budget is None or len(book.trials) < budget):
                    pending = book.points[list(book.pending)] if book.pending else book.points[:0]
                    searcher = self._informed()
                    point = searcher.propose(len(book.trials), pending)
                    if budget is None or not searcher.exhausted:
                        trial = book.start(point, keep=keep)
        return trial and Trial(trial.number, dict(trial.params), trial.seed)

    def tell(self, trial: Trial | int, score: float, *, seconds: float | None = None) -> None:
        """Record a score. NaN or an infinity fails the trial."""
        self._end(trial, *outcome_of(score), seconds)

    def fail(self, trial: Trial | int, error: object = "", *, seconds: float | None = None) -> None:
        """Record that a trial gave no score. The search turns away from where trials fail."""
        text = str(error)[-_LONGEST_ERROR:].encode(errors="backslashreplace").decode()
        self._end(trial, None, text or "it failed", seconds)

    def add(self, params: Mapping[str, Any], score: float) -> None:
        """Record a setting of your own choice, such as today's default, with its score."""
        point, outcome = self.space.point(params), outcome_of(score)
        with self._lock, self._book.writing():
            self._book.end(self._book.start(point, keep=True).number, *outcome, None)

    def enqueue(self, params: Mapping[str, Any]) -> None:
        """Have a setting of your own choice handed out as the next trial."""
        point = self.space.point(params)
        with self._lock, self._book.writing():
            self._book.release(self._book.start(point, keep=True).number)

    def release(self, *trials: Trial | int) -> None:
        """Give back trials that you will not run, to be handed out again."""
        numbers = [self._number(trial) for trial in trials]
        with self._lock, self._book.writing():
            for number in numbers:
                self._book.release(number)

    def held(self) -> set[int]:
        """The numbers of the pending trials that this object handed out."""
        with self._lock:
            return self._book.claimed()

    def _number(self, trial: Trial | int) -> int:
        return trial.number if isinstance(trial, Trial) else check_count("trial", trial)

    def _end(self, trial: Trial | int, score: float | None, error: str | None, time: Any) -> None:
        number = self._number(trial)
        if time is not None and not (isinstance(time, Real) and 0 <= float(time) < math.inf):
            raise InputError(f"seconds is {time!r}; give how long the trial took")
        with self._lock, self._book.writing():
            refusal = self._book.refusal(number)
            if refusal is None:
                self._book.end(number, score, error, None if time is None else float(time))
        if refusal:
            raise refusal

    def _informed(self) -> Searcher:
        """The searcher, told of every finished trial. One that is interrupted is made anew."""
        searcher, self._searcher, book = self._searcher, None, self._book
        if searcher is None or searcher.history.count > len(book.order):
            method, options = METHODS[self.options["method"]], self.options
            searcher = method(self.space.grid, options["seed"], options["exploration"])
        for number in book.order[searcher.history.count :]:
            score = book.trials[number].score
            loss = math.nan if score is None else self.sign * score
            searcher.learn(number, book.points[number], loss)
        self._searcher = searcher
        return searcher

    @property
    def trials(self) -> tuple[Trial, ...]:
        with self._lock:
            self._book.catch_up()
            return tuple(self._book.trials)

    @property
    def exhausted(self) -> bool:
        """Whether asking has found every setting tried, and repeats have shown no noise."""
        with self._lock:
            return self._informed().exhausted

    @property
    def fingerprint(self) -> dict[str, str] | None:
        """Digests of the objective that gave the scores, if the study's file has them."""
        with self._lock:
            ledger = self._book.ledger
            found = ledger.description.get("objective") if ledger else None
            return found if isinstance(found, dict) else None

    @fingerprint.setter
    def fingerprint(self, parts: dict[str, str]) -> None:
        with self._lock:
            if self._book.ledger:
                self._book.ledger.describe(objective=parts)

    def trial(self, number: int) -> Trial:
        with self._lock:
            return self._book.trials[number]

    def counts(self) -> tuple[int, int, int]:
        """How many trials are done, have failed and are pending."""
        with self._lock:
            book = self._book
            book.catch_up()
            return len(book.order) - book.failures, book.failures, len(book.pending)

    def table(self) -> "pl.DataFrame":
        return as_table(self.trials, self.space.parameters)

    def history(self) -> History:
        """The finished trials as points of the unit cube, with scores of which low is good."""
        with self._lock:
            self._book.catch_up()
            return self._informed().history

    def best(self, *, level: float = 0.95) -> Result:
        """The setting with the best estimated true score, and an interval for that score."""
        level = check_fraction("level", level, zero=False, one=False)
        with self._lock:
            history, book = self.history(), self._book
            if not history.successes:
                raise self.failure()
            found = recommend(self.space.grid, history, level, self._informed().surrogate)
            params, estimate = self.space.settings(found.point), found.signed(self.sign)
            luckiest = book.trials[book.order[history.luckiest]]
            return Result(params, estimate, found.noise, level, luckiest, tuple(book.trials), self)

    def glance(self) -> float | None:
        """The search's own quick guess at the best true score, if it has one."""
        with self._lock:
            searcher = self._informed()
            model = searcher.surrogate
            if searcher.history.exact:
                return self.sign * searcher.history.lowest
            if model is None or not model.fitted:
                return None
            return self.sign * model.scale.back(model.scores.means(model.leader[None])[0])

    def failure(self) -> InputError:
        """The error for a study in which no trial has succeeded."""
        if not self._book.order:
            return InputError("no trial has finished; run some first")
        last = self._book.trials[self._book.order[-1]]
        return TrialsFailed(
            f"all {len(self._book.order)} trials so far failed. "
            f"Trial {last.number}, with {last.params}:\n{last.error}"
        )

    def close(self) -> None:
        """Let go of the file. The trials stay readable here."""
        with self._lock:
            if self._book.ledger:
                self._book.catch_up()
                self._book.ledger.close()
                self._book.ledger = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *problem: object) -> None:
        self.close()

    def __repr__(self) -> str:
        done, failed, pending = self.counts()
        return f"Study({list(self.space.parameters)}, {done=}, {failed=}, {pending=})"

    def __getstate__(self) -> dict[str, Any]:
        with self._lock:
            trials, book = self.trials, self._book
            return {
                "space": self.space.parameters,
                "options": self.options,
                "points": book.points[: len(trials)].copy(),
                "ends": [
                    [n, trials[n].score, trials[n].error, trials[n].seconds] for n in book.order
                ],
            }

    def __setstate__(self, state: dict[str, Any]) -> None:
        Study.__init__(self, state["space"], **state["options"])
        for point in np.asarray(state["points"], float):
            self._book.note_start(self._book.checked(point))
        for end in state["ends"]:
            self._book.note_end(*end)


def checked_options(options: dict[str, Any]) -> dict[str, Any]:
    for name, allowed in (("direction", ("minimize", "maximize")), ("method", tuple(METHODS))):
        if options[name] not in allowed:
            raise InputError(f"{name} is {options[name]!r}; give one of {', '.join(allowed)}")
    seed, exploration = check_count("seed", options["seed"]), options["exploration"]
    if seed >= 2**62:
        raise InputError(f"seed is {seed}; give one below 2⁶²")
    if not isinstance(exploration, Real) or not 0 <= float(exploration) <= 100:
        raise InputError(f"exploration is {exploration!r}; give a number from 0 to 100")
    return options | {"seed": seed, "exploration": float(exploration)}


def _resumed(
    ledger: Ledger, space: Space | None, given: dict[str, Any]
) -> tuple[Space, dict[str, Any]]:
    """Method, seed and exploration may change between runs; the space and direction may not."""
    try:
        record, options = ledger.description["space"], ledger.description["options"]
        stored_space, options = Space(parameters_of(record)), checked_options(options)
    except (ValueError, TypeError, LookupError, AttributeError) as error:
        raise ledger.damaged(error) from error
    try:
        if given.get("direction", options["direction"]) != options["direction"]:
            raise InputError(f"it is to {options['direction']}; do that, or start a new study")
        space = stored_space if space is None else space.arranged_as(record)
    except InputError as error:
        ledger.close()
        raise InputError(f"{ledger.name}: {error}") from None
    return space, checked_options(options | given)
