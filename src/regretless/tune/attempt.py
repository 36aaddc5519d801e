"""One call of an objective, wherever it runs. Workers get this as code, so it needs only Python."""

import threading
import time
import traceback
from collections.abc import Callable
from typing import Any, NamedTuple


class Outcome(NamedTuple):
    score: float | None
    error: str | None
    seconds: float | None


class Failure(Exception):
    """Fails a trial with this message alone, and no traceback."""


def attempt(
    function: Callable[..., Any], arguments: dict[str, Any], timeout: float | None = None
) -> Outcome:
    """Call `function`. A thread cannot be killed, so past the `timeout` it is left behind."""
    if timeout is not None:
        outcomes: list[Outcome] = []
        thread = threading.Thread(
            target=lambda: outcomes.append(attempt(function, arguments)), daemon=True
        )
        thread.start()
        thread.join(timeout)
        return outcomes[0] if outcomes else Outcome(None, f"timed out after {timeout:g} s", timeout)
    start, score, error = time.perf_counter(), None, None
    try:
        score = as_number(function(**arguments))
    except Failure as failure:
        error = str(failure)
    except (Exception, SystemExit) as raised:  # noqa: BLE001
        frames = raised.__traceback__ and raised.__traceback__.tb_next
        error = "".join(traceback.format_exception(type(raised), raised, frames)).rstrip()
    return Outcome(score, error, time.perf_counter() - start)


def as_number(score: Any) -> float:
    """A tensor becomes a float here, where it was made, and so need not travel."""
    try:
        if not isinstance(score, str | bytes):
            return float(score.item() if hasattr(score, "item") else score)
    except OverflowError:
        return float("inf")
    except (TypeError, ValueError, RuntimeError):
        pass
    raise Failure(f"the score is {score!r:.80}; give one number")


def attempt_as_tuple(function: Callable[..., Any], arguments: dict[str, Any]) -> tuple[Any, ...]:
    """For a worker that has this module only as code, and so cannot pickle an `Outcome`."""
    return tuple(attempt(function, arguments))
