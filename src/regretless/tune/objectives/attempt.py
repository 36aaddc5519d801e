"""One call of an objective, wherever it runs. Workers get this as code, so it needs only Python."""

import threading
import time
import traceback
from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from typing import Any, NamedTuple

LARGEST_SCORE = 1e150


class TrialOutcome(NamedTuple):
    """How a trial ended: with a final `score`, with an `error`, or else stopped early.

    A trial that gave scores as it trained has their number in `steps`, and their `curve`.
    """

    score: float | None
    error: str | None = None
    seconds: float | None = None
    steps: int = 0
    curve: tuple[float, ...] = ()

    @property
    def stopped(self) -> bool:
        return self.score is None and self.error is None


class Forecast(NamedTuple):
    """A linear forecast of the loss still to come, from the `features` of a curve at one mark.

    The weights have this covariance, in units of `error` squared.
    """

    scales: tuple[float, float, float, float]
    weights: list[float]
    covariance: list[list[float]]
    error: float

    def of(self, curve: Sequence[float]) -> tuple[float, float]:
        """The final loss to expect after this curve, and its standard error."""
        row = features(curve, *self.scales)
        variance = _dot(row, [_dot(row, column) for column in self.covariance])
        return curve[-1] + _dot(row, self.weights), self.error * max(variance, 0.0) ** 0.5


class StoppingRule(NamedTuple):
    """Stop at a mark whose forecast, less one standard error, is still above the `target`.

    `sign` turns scores into losses, and `forecasts` has the fields of a `Forecast` for each mark.
    The rule travels with its trial, so a worker never has to ask.
    """

    sign: float
    target: float
    forecasts: list[tuple]


def step_of(mark: int) -> int:
    """The step at which a curve gets this point: 1, 2, 3, 4, 6, 8, 12, 16, 24, 32, …"""
    return (4 - (mark + 1) % 2) << (mark - 2) // 2 if mark > 1 else mark + 1


def features(
    curve: Sequence[float], centre: float, usual_change: float, unit: float, change_unit: float
) -> tuple[float, ...]:
    """1, the latest loss, and its change since half as many steps; standardised, and kept to ±3."""
    change = curve[-1] - curve[max(len(curve) - 3, 0)]
    standard = (curve[-1] - centre) / unit, (change - usual_change) / change_unit
    return 1.0, *(min(max(each, -3.0), 3.0) for each in standard)


def _dot(a: Sequence[float], b: Sequence[float]) -> float:
    return sum(x * y for x, y in zip(a, b, strict=True))


class Progress:
    """The scores of a trial as it trains. Its `curve` has their mean from each mark to the next."""

    def __init__(self) -> None:
        self.steps, self.curve = 0, list[float]()
        self._total, self._count = 0.0, 0

    def add(self, score: float) -> bool:
        """Take the next score, and return whether it has reached a mark."""
        self.steps, self._total, self._count = self.steps + 1, self._total + score, self._count + 1
        if self.steps < step_of(len(self.curve)):
            return False
        self.curve.append(self._total / self._count)
        self._total, self._count = 0.0, 0
        return True

    def is_poor(self, rule: StoppingRule | None) -> bool:
        """Whether the trial should stop at the mark that it has just reached."""
        if rule is None or len(self.curve) > len(rule.forecasts):
            return False
        forecast = Forecast(*rule.forecasts[len(self.curve) - 1])
        final, error = forecast.of([rule.sign * score for score in self.curve])
        return final - error > rule.target

    def ending(self, outcome: TrialOutcome) -> TrialOutcome:
        return outcome._replace(steps=self.steps, curve=tuple(self.curve))


class TrialFailure(Exception):
    """Fails a trial with this message alone, and no traceback."""


def attempt(
    function: Callable[..., object],
    arguments: dict[str, object],
    rule: StoppingRule | None,
    timeout: float | None = None,
) -> TrialOutcome:
    """Call `function`. A thread cannot be killed, so past the `timeout` it is left behind."""
    if timeout is not None:
        outcomes: list[TrialOutcome] = []
        thread = threading.Thread(
            target=lambda: outcomes.append(attempt(function, arguments, rule)), daemon=True
        )
        thread.start()
        thread.join(timeout)
        return [*outcomes, TrialOutcome(None, f"timed out after {timeout:g} s", timeout)][0]
    start = time.perf_counter()
    try:
        result = function(**arguments)
        outcome = _follow(result, rule) if isinstance(result, Generator) else outcome_of(result)
    except TrialFailure as failure:
        outcome = TrialOutcome(None, str(failure))
    except (Exception, SystemExit) as raised:  # noqa: BLE001
        frames = raised.__traceback__ and raised.__traceback__.tb_next
        lines = traceback.format_exception(type(raised), raised, frames)
        outcome = TrialOutcome(None, "".join(lines).rstrip())
    return outcome._replace(seconds=time.perf_counter() - start)


def attempt_as_tuple(
    function: Callable[..., object], arguments: dict[str, object], rule: tuple | None
) -> tuple[object, ...]:
    """For a worker that has this module only as code, and so exchanges plain tuples."""
    return tuple(attempt(function, arguments, StoppingRule(*rule) if rule else None))


def _follow(scores: Generator[object, None, object], rule: StoppingRule | None) -> TrialOutcome:
    """Read a generator's scores. The final one is what it returns, or else the last it yields."""
    progress, last = Progress(), TrialOutcome(None, "it yielded no score")
    with closing(scores):
        while True:
            try:
                last = outcome_of(next(scores))
            except StopIteration as end:
                return progress.ending(last if end.value is None else outcome_of(end.value))
            # A score that is not finite may yet recover, as when a model has had no positives.
            if last.score is not None and progress.add(last.score) and progress.is_poor(rule):
                return progress.ending(TrialOutcome(None))


def outcome_of(score: Any) -> TrialOutcome:
    """A number or a tensor as an outcome. NaN and infinities fail; anything else raises."""
    try:
        if isinstance(score, str | bytes):
            raise TypeError
        value = float(score.item() if hasattr(score, "item") else score)
    except OverflowError:
        value = float("inf")
    except (TypeError, ValueError, RuntimeError):
        raise TrialFailure(f"the score is {score!r:.80}; give one number") from None
    if abs(value) <= LARGEST_SCORE:
        return TrialOutcome(value)
    return TrialOutcome(None, f"the score was {value}")
