"""Files on disk: write one whole or not at all, and tell whether one is on a network."""

import os
import shutil
import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from uuid import uuid4

from regretless.core.errors import InputError

PathLike = str | os.PathLike[str]

_ENDINGS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
_NETWORK_FILE_SYSTEMS = {"nfs", "nfs4", "cifs", "smb3", "lustre", "gpfs", "ceph", "fuse.sshfs"}
_drafts: set[Path] = set()


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yield an empty draft beside `path`, which takes its place if the block succeeds."""
    target = Path(path).expanduser().resolve()
    if target.exists() and not target.is_file():
        raise InputError(f"cannot write {path}: it is not a regular file; give a file's name")
    draft = target.with_name(f".regretless-{uuid4().hex}.part")
    try:
        with _removed_at_the_end(draft):
            draft.touch(exist_ok=False)
            if target.exists():
                shutil.copymode(target, draft)
            yield draft
            with draft.open("rb+") as written:
                os.fsync(written.fileno())
            draft.replace(target)
    except OSError as error:
        raise InputError(
            f"cannot write {path}: {error.strerror or error}; choose another place"
        ) from error


@contextmanager
def _removed_at_the_end(draft: Path) -> Iterator[None]:
    """Also if a signal ends the process, which would otherwise run no `finally`."""
    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            for number in _ENDINGS:
                if signal.getsignal(number) == signal.SIG_DFL:
                    stack.callback(signal.signal, number, signal.SIG_DFL)
                    signal.signal(number, _end)
        stack.callback(_drafts.discard, draft)
        stack.callback(_remove, draft)
        _drafts.add(draft)
        yield


def _end(number: int, _: object) -> None:
    for draft in _drafts.copy():
        _remove(draft)
    signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)
    raise SystemExit(128 + number)  # the first process of a container outlives that


def _remove(draft: Path) -> None:
    with suppress(OSError):
        draft.unlink()


def is_on_network(path: Path, mounts: Path = Path("/proc/self/mounts")) -> bool:
    """Whether a file is on a Windows share, or on a network file system in Linux's `mounts`.

    Processes cannot share an SQLite file there.
    """
    kinds = {}
    with suppress(OSError):
        rows = (line.split() for line in mounts.read_text(errors="replace").splitlines())
        kinds = {Path(row[1].replace(r"\040", " ")): row[2] for row in rows}
    kind = next((kinds[folder] for folder in path.parents if folder in kinds), None)
    return kind in _NETWORK_FILE_SYSTEMS or path.drive.startswith("\\\\")
