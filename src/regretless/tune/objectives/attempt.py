"""One call of an objective, wherever it runs. Workers get this as code, so it needs only Python."""

import threading
import time
import traceback
from collections.abc import Callable
from typing import Any, NamedTuple

LARGEST_SCORE = 1e150


class TrialOutcome(NamedTuple):
    """How a trial ended: with a score, or else with an error."""

    score: float | None
    error: str | None = None
    seconds: float | None = None


class TrialFailure(Exception):
    """Fails a trial with this message alone, and no traceback."""


def attempt(
    function: Callable[..., object], arguments: dict[str, object], timeout: float | None = None
) -> TrialOutcome:
    """Call `function`. A thread cannot be killed, so past the `timeout` it is left behind."""
    if timeout is not None:
        outcomes: list[TrialOutcome] = []
        thread = threading.Thread(
            target=lambda: outcomes.append(attempt(function, arguments)), daemon=True
        )
        thread.start()
        thread.join(timeout)
        return [*outcomes, TrialOutcome(None, f"timed out after {timeout:g} s", timeout)][0]
    start = time.perf_counter()
    try:
        outcome = outcome_of(function(**arguments))
    except TrialFailure as failure:
        outcome = TrialOutcome(None, str(failure))
    except (Exception, SystemExit) as raised:  # noqa: BLE001
        frames = raised.__traceback__ and raised.__traceback__.tb_next
        lines = traceback.format_exception(type(raised), raised, frames)
        outcome = TrialOutcome(None, "".join(lines).rstrip())
    return outcome._replace(seconds=time.perf_counter() - start)


def attempt_as_tuple(
    function: Callable[..., object], arguments: dict[str, object]
) -> tuple[object, ...]:
    """For a worker that has this module only as code, and so cannot pickle a `TrialOutcome`."""
    return tuple(attempt(function, arguments))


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
