"""Where shards are held between passes, and where the work on them runs."""

import mmap
import pickle
import tempfile
import weakref
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from copy import deepcopy
from dataclasses import dataclass
from threading import Lock
from typing import IO, Any, TypeVar

from regretless.core.errors import InputError
from regretless.parallel.threads import allowed_threads, one_thread

Result = TypeVar("Result")
Tasks = Sequence[tuple[object, ...]]

_MOST_AT_ONCE = 4  # shards in memory, whatever the number of cores
_ALIGNMENT = 64  # bytes
_LEAST_MAPPED = 2**16  # bytes; smaller arrays may end up in results, which must hold no file open


@dataclass(frozen=True, eq=False)
class Held:
    """Stands for a stored value. In a task's arguments it is replaced by that value."""

    place: Any


class Pool:
    """Holds values in memory, and runs tasks on threads. A task is a tuple of arguments."""

    def call(self, function: Callable[..., Result], tasks: Tasks) -> Iterator[Result]:
        """The results, in order."""

        def run(task: tuple[object, ...]) -> Result:
            return function(*(self._load(a) if isinstance(a, Held) else a for a in task))

        threads = min(allowed_threads(), _MOST_AT_ONCE, len(tasks))
        if threads < 2:
            yield from map(run, tasks)
            return
        executor, waiting = ThreadPoolExecutor(threads), deque[Future[Result]]()
        try:
            for task in tasks:
                waiting.append(executor.submit(one_thread()(run), task))
                if len(waiting) > 2 * threads:
                    yield waiting.popleft().result()
            while waiting:
                yield waiting.popleft().result()
        finally:
            executor.shutdown(cancel_futures=True)

    def totals(
        self,
        function: Callable[..., Result],
        tasks: Tasks,
        groups: Sequence[int],
        add: Callable[..., Result],
    ) -> dict[int, Result]:
        """The sum of each group's results."""
        return self.add_up(groups, self.call(function, tasks), add)

    @staticmethod
    def add_up(
        groups: Sequence[int], results: Iterable[Result], add: Callable[..., Result]
    ) -> dict[int, Result]:
        sums: dict[int, Result] = {}
        for group, result in zip(groups, results, strict=True):
            sums[group] = add(sums[group], result) if group in sums else result
        return sums

    def store(
        self, function: Callable[..., Iterable[object]], tasks: Tasks, count: int
    ) -> list[list[Held]]:
        """Keep each of the `count` values that the function returns for each task."""
        save = self._saver()
        return list(self.call(lambda *task: [*map(save, function(*task))], tasks))

    def fetch(self, values: Sequence[Held]) -> Iterator[Any]:
        return map(self._load, values)

    def _saver(self) -> Callable[[object], Held]:
        return Held

    def _load(self, value: Held) -> object:
        return value.place


class Disk(Pool):
    """Stores values in scratch files, which have no name and so never outlive the process."""

    def fetch(self, values: Sequence[Held]) -> Iterator[Any]:
        return map(deepcopy, super().fetch(values))  # each mapping would hold a file open

    def _saver(self) -> Callable[[object], Held]:
        return _Scratch().save

    def _load(self, value: Held) -> object:
        scratch, spans = value.place
        return scratch.load(spans)


class _Scratch:
    """Its space is freed when no value in it is held any more."""

    def __init__(self) -> None:
        with _explaining_disk():
            self.file, self.lock = tempfile.TemporaryFile(), Lock()  # noqa: SIM115
        weakref.finalize(self, _discard, self.file)

    def save(self, value: object) -> Held:
        arrays: list[memoryview] = []

        def is_small(array: pickle.PickleBuffer) -> bool:
            small = len(array.raw()) < _LEAST_MAPPED
            if not small:
                arrays.append(array.raw())
            return small

        rest, spans = memoryview(pickle.dumps(value, protocol=5, buffer_callback=is_small)), []
        with self.lock, _explaining_disk():
            for part in (rest, *arrays):
                self.file.write(bytes(-self.file.tell() % _ALIGNMENT))
                spans.append((self.file.tell(), self.file.tell() + len(part)))
                self.file.write(part)
            self.file.flush()
        return Held((self, spans))

    def load(self, spans: list[tuple[int, int]]) -> object:
        """Large arrays are mapped, so a pass reads only those that it uses, and copies none."""
        start = spans[0][0] - spans[0][0] % mmap.ALLOCATIONGRANULARITY
        with _explaining_disk():
            size = spans[-1][1] - start
            mapped = mmap.mmap(self.file.fileno(), size, access=mmap.ACCESS_COPY, offset=start)
        rest, *arrays = (memoryview(mapped)[first - start : last - start] for first, last in spans)
        return pickle.loads(rest, buffers=arrays)  # only this process can reach the file


def _discard(file: IO[bytes]) -> None:
    with suppress(OSError):  # on a full disk, closing tries the failed write again
        file.close()


@contextmanager
def _explaining_disk() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(
            f"cannot use scratch space in {tempfile.tempdir or 'a temporary folder'}: "
            f"{error.strerror or error}; free some space, or name a larger folder in TMPDIR"
        ) from error
