"""Child processes that can be ended, along with whatever they started."""

import os
import signal
import subprocess
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from regretless.core.errors import InputError

Child = subprocess.Popen[bytes]


class ChildFailed(InputError):
    """A child process died, ran out of time or was stopped."""


class Children:
    """Each has a session of its own, so Ctrl-C reaches only the parent, which then ends them."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._live: set[Child] = set()
        self._stopped = False

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return Children, ()

    def start(self, command: list[str], **options: Any) -> Child:
        with self._lock:
            if self._stopped:
                raise ChildFailed("the run was stopped")
            child = subprocess.Popen(command, start_new_session=True, **options)
            self._live.add(child)
        return child

    def end(self, child: Child) -> None:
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
def deadline(child: Child, timeout: float | None) -> Iterator[None]:
    """Kill `child` if the block outlasts `timeout`, and then raise `ChildFailed`."""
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
        raise ChildFailed(f"timed out after {timeout:g} s")


def ending(status: int) -> str:
    """How a process ended, in words that follow its name."""
    if status >= 0:
        return f"exited with status {status}"
    return f"was killed by signal {-status} ({signal.strsignal(-status)})"


def _kill(child: Child) -> None:
    # Once a child is reaped, its number may be someone else's.
    with suppress(ProcessLookupError, PermissionError):
        if child.returncode is None and hasattr(os, "killpg"):
            os.killpg(child.pid, signal.SIGKILL)
        child.kill()
