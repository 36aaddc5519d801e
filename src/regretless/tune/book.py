"""Which trials were asked and how they ended: in memory, and in step with any file."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from regretless.core.errors import InputError
from regretless.tune.attempt import Failure, as_number
from regretless.tune.ledger import FREE, KEPT, Ledger
from regretless.tune.space import Space, label
from regretless.tune.tree import with_room
from regretless.tune.trials import Trial

# A trial that was running each time its whole process died is the likely cause.
_MOST_DEATHS = 5
LARGEST_SCORE = 1e150


class Book:
    """`order` lists the finished trials. The methods that change anything need `writing`."""

    def __init__(self, space: Space, seeds: Any, ledger: Ledger | None) -> None:
        self.space, self.ledger, self._seed_of = space, ledger, seeds
        self.trials: list[Trial] = []
        self.points = np.zeros((0, len(space.axes)))
        self.order: list[int] = []
        self.pending: dict[int, None] = {}
        self.failures = 0
        self._claimed: set[int] = set()
        # True while memory may differ from the file, as after Ctrl-C in the middle of a change.
        self._in_doubt = False

    def catch_up(self) -> None:
        if self.ledger is None:
            return
        doubt, self._in_doubt = self._in_doubt, True
        if doubt:
            self.trials, self.order, self.pending, self.failures = [], [], {}, 0
        starts, ends = self.ledger.news(len(self.trials), len(self.order), certainly=doubt)
        try:
            for number, point in starts:
                if number != len(self.trials):
                    raise ValueError(f"trial {len(self.trials)} is missing")
                self.note_start(self.checked(np.frombuffer(point, "<f8")))
            for end in ends:
                self.note_end(*end)
        except (ValueError, TypeError, LookupError) as error:
            raise self.ledger.damaged(error) from error
        self._in_doubt = False

    def checked(self, point: np.ndarray) -> np.ndarray:
        if point.shape != (len(self.space.axes),) or not 0 <= point.min() <= point.max() <= 1:
            raise ValueError("a trial lies outside the space")
        return point

    @contextmanager
    def writing(self) -> Iterator[None]:
        if self.ledger is None:
            yield
            return
        with self.ledger.writing():
            self.catch_up()
            self._in_doubt = True
            yield
        self._in_doubt = False

    def note_start(self, point: np.ndarray) -> Trial:
        number = len(self.trials)
        self.points = with_room(self.points, number + 1)
        self.points[number] = point
        self.trials.append(Trial(number, self.space.settings(point), self._seed_of(number)))
        self.pending[number] = None
        return self.trials[number]

    def note_end(
        self, number: int, score: float | None, error: str | None, seconds: float | None
    ) -> None:
        if score is not None and not abs(score) <= LARGEST_SCORE:
            raise ValueError(f"trial {number} has the score {score}")
        del self.pending[number]
        old = self.trials[number]
        state: Any = "failed" if score is None else "done"
        self.trials[number] = Trial(number, old.params, old.seed, state, score, error, seconds)
        self.order.append(number)
        self.failures += score is None
        self._claimed.discard(number)

    def start(self, point: np.ndarray, *, keep: bool) -> Trial:
        trial = self.note_start(point)
        if self.ledger:
            params, owner = json.dumps(label(trial.params)), KEPT if keep else self.ledger.owner
            self.ledger.start(trial.number, params, point.astype("<f8").tobytes(), owner)
        self._claimed.add(trial.number)
        return trial

    def end(self, number: int, *outcome: Any) -> None:
        if self.ledger:
            self.ledger.finish(number, len(self.order), *outcome)
        self.note_end(number, *outcome)

    def adopt(self, *, keep: bool) -> Trial | None:
        """Take over the first pending trial that no one is running."""
        others = [number for number in self.pending if number not in self._claimed]
        found = self.ledger.abandoned(others) if self.ledger else ((n, 0) for n in others)
        for number, deaths in found:
            if deaths >= _MOST_DEATHS:
                self.end(number, None, f"the tuner died {deaths} times while running it", None)
                continue
            if self.ledger:
                self.ledger.hand(number, KEPT if keep else self.ledger.owner)
            self._claimed.add(number)
            return self.trials[number]
        return None

    def release(self, number: int) -> None:
        if number in self.pending and self.ledger:
            self.ledger.hand(number, FREE)
        self._claimed.discard(number)

    def claimed(self) -> set[int]:
        return set(self._claimed)

    def refusal(self, number: int) -> InputError | None:
        """Why a score for this trial cannot be taken, if it cannot."""
        if number in self.pending:
            return None
        if 0 <= number < len(self.trials):
            return InputError(f"trial {number} has already finished; tell each trial once")
        return InputError(f"there is no trial {number}; tell one that `ask` returned")


def outcome_of(score: Any) -> tuple[float | None, str | None]:
    """A score as a float, or else why it fails its trial."""
    try:
        value = as_number(score)
    except Failure as failure:
        raise InputError(str(failure)) from None
    return (value, None) if abs(value) <= LARGEST_SCORE else (None, f"the score was {value}")
