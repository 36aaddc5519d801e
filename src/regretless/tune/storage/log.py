"""The record of which trials were asked and how they ended, kept in step with any file."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np

from regretless.core.errors import InputError
from regretless.tune.objectives.attempt import LARGEST_SCORE, TrialOutcome, step_of
from regretless.tune.search.tree import with_room
from regretless.tune.space import Space, label
from regretless.tune.storage.database import FREE, KEPT, StudyDatabase
from regretless.tune.trials import Trial, TrialState

# A trial that was running each time its whole process died is the likely cause.
_MOST_DEATHS = 5


class TrialLog:
    """The trials by number, their `points`, and the `order` in which they finished.

    Call `start`, `end`, `adopt` and `release` inside `writing`, which makes them one transaction.
    """

    def __init__(
        self, space: Space, seeds: Callable[[int], int], database: StudyDatabase | None
    ) -> None:
        self.space, self.database, self.seed_of = space, database, seeds
        self.trials: list[Trial] = []
        self.points = np.zeros((0, len(space.axes)))
        self.order: list[int] = []
        self.pending: dict[int, None] = {}
        self.failures = self.stopped = 0
        self.claimed: set[int] = set()
        # True while memory may differ from the file, as after Ctrl-C in the middle of a change.
        self._may_differ = False

    def outcome(self, number: int) -> TrialOutcome:
        trial = self.trials[number]
        return TrialOutcome(trial.score, trial.error, trial.seconds, trial.steps, trial.curve)

    def catch_up(self) -> None:
        """Read what other processes have written since the last time."""
        if self.database is None:
            return
        reread, self._may_differ = self._may_differ, True
        if reread:
            self.trials, self.order, self.pending = [], [], {}
            self.failures = self.stopped = 0
        starts, ends = self.database.news(len(self.trials), len(self.order), certainly=reread)
        try:
            for number, point in starts:
                if number != len(self.trials):
                    raise ValueError(f"trial {len(self.trials)} is missing")
                self.note_start(self.checked(np.frombuffer(point, "<f8")))
            for number, *outcome in ends:
                self.note_end(number, TrialOutcome(*outcome))
        except (ValueError, TypeError, LookupError) as error:
            raise self.database.damaged(error) from error
        self._may_differ = False

    def checked(self, point: np.ndarray) -> np.ndarray:
        if point.shape != (len(self.space.axes),) or not 0 <= point.min() <= point.max() <= 1:
            raise ValueError("a trial lies outside the space")
        return point

    @contextmanager
    def writing(self) -> Iterator[None]:
        if self.database is None:
            yield
            return
        with self.database.writing():
            self.catch_up()
            self._may_differ = True
            yield
        self._may_differ = False

    def note_start(self, point: np.ndarray) -> Trial:
        number = len(self.trials)
        self.points = with_room(self.points, number + 1)
        self.points[number] = point
        self.trials.append(Trial(number, self.space.settings(point), self.seed_of(number)))
        self.pending[number] = None
        return self.trials[number]

    def note_end(self, number: int, outcome: TrialOutcome) -> None:
        score, error, seconds, steps, curve = outcome
        if not all(abs(each) <= LARGEST_SCORE for each in (score or 0.0, *curve)):
            raise ValueError(f"trial {number} has the score {score}")
        if (outcome.stopped and not curve) or steps < (step_of(len(curve) - 1) if curve else 0):
            raise ValueError(f"trial {number} has no score, or a curve that does not fit its steps")
        del self.pending[number]
        old = self.trials[number]
        state: TrialState = "stopped" if outcome.stopped else "failed" if score is None else "done"
        ending = score, error, seconds, steps, tuple(curve)
        self.trials[number] = Trial(number, old.params, old.seed, state, *ending)
        self.order.append(number)
        self.failures += state == "failed"
        self.stopped += state == "stopped"
        self.claimed.discard(number)

    def start(self, point: np.ndarray, *, keep: bool) -> Trial:
        trial = self.note_start(point)
        if self.database:
            params, owner = json.dumps(label(trial.params)), KEPT if keep else self.database.owner
            self.database.start(trial.number, params, point.astype("<f8").tobytes(), owner)
        self.claimed.add(trial.number)
        return trial

    def end(self, number: int, outcome: TrialOutcome) -> None:
        if self.database:
            self.database.finish(number, len(self.order), outcome)
        self.note_end(number, outcome)

    def adopt(self, *, keep: bool) -> Trial | None:
        """Take over the first pending trial that no one is running."""
        others = [number for number in self.pending if number not in self.claimed]
        found = self.database.abandoned(others) if self.database else ((n, 0) for n in others)
        for number, deaths in found:
            if deaths >= _MOST_DEATHS:
                self.end(
                    number, TrialOutcome(None, f"the tuner died {deaths} times while running it")
                )
                continue
            if self.database:
                self.database.hand(number, KEPT if keep else self.database.owner)
            self.claimed.add(number)
            return self.trials[number]
        return None

    def release(self, number: int) -> None:
        if number in self.pending and self.database:
            self.database.hand(number, FREE)
        self.claimed.discard(number)

    def refusal(self, number: int) -> InputError | None:
        """Why a score for this trial cannot be taken, if it cannot."""
        if number in self.pending:
            return None
        if 0 <= number < len(self.trials):
            return InputError(f"trial {number} has already finished; tell each trial once")
        return InputError(f"there is no trial {number}; tell one that `ask` returned")
