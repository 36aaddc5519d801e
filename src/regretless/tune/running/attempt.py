"""One call of an objective, wherever it runs. Workers get this as code, so it needs only Python."""

import threading
import time
import traceback
from collections.abc import Callable
from typing import Any, NamedTuple


class Outcome(NamedTuple):
    score: Any
    error: str | None
    seconds: float | None


class Failure(Exception):
    """Fails a trial with this message alone, and no traceback."""


def too_slow(timeout: float) -> str:
    return f"timed out after {timeout:g} s"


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
        return outcomes[0] if outcomes else Outcome(None, too_slow(timeout), timeout)
    start, score, error = time.perf_counter(), None, None
    try:
        score = function(**arguments)
    except Failure as failure:
        error = str(failure)
    except (Exception, SystemExit) as raised:  # noqa: BLE001
        frames = raised.__traceback__ and raised.__traceback__.tb_next
        error = "".join(traceback.format_exception(type(raised), raised, frames)).rstrip()
    return Outcome(score, error, time.perf_counter() - start)
