"""Child processes that can be ended, along with whatever they started."""

import os
import signal
import subprocess
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from regretless.tune.running.attempt import Failure, too_slow


class Children:
    """Each has a session of its own, so Ctrl-C reaches only the tuner, which then ends them."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._live: set[subprocess.Popen[bytes]] = set()
        self._stopped = False

    def __reduce__(self) -> tuple[Any, ...]:
        return Children, ()

    def start(self, command: list[str], **streams: Any) -> subprocess.Popen[bytes]:
        with self._lock:
            if self._stopped:
                raise Failure("the run was stopped")
            child = subprocess.Popen(command, start_new_session=True, **streams)
            self._live.add(child)
        return child

    def end(self, child: subprocess.Popen[bytes]) -> None:
        _kill(child)
        child.wait()
        with self._lock:
            self._live.discard(child)

    def stop(self) -> None:
        """End all that run, and start no more."""
        with self._lock:
            self._stopped = True
            live = list(self._live)
        for child in live:
            self.end(child)


@contextmanager
def deadline(child: subprocess.Popen[bytes], timeout: float | None) -> Iterator[None]:
    """Kill `child` if the block outlasts `timeout`, and then fail the trial."""
    if timeout is None:
        yield
        return
    late = threading.Event()

    def expire() -> None:
        late.set()
        _kill(child)

    timer = threading.Timer(timeout, expire)
    timer.daemon = True
    timer.start()
    try:
        yield
    except (EOFError, OSError):
        if not late.is_set():
            raise
    finally:
        timer.cancel()
    if late.is_set():
        raise Failure(too_slow(timeout))


def ending(status: int) -> str:
    if status >= 0:
        return f"exited with status {status}"
    return f"was killed by signal {-status} ({signal.strsignal(-status)})"


def _kill(child: subprocess.Popen[bytes]) -> None:
    # Once a child is reaped, its number may be someone else's.
    with suppress(ProcessLookupError, PermissionError):
        if child.returncode is None and hasattr(os, "killpg"):
            os.killpg(child.pid, signal.SIGKILL)
        child.kill()
