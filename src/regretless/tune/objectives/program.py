"""Any program as an objective."""

import math
import os
import re
import shutil
import subprocess
from collections.abc import Iterable, Sequence
from tempfile import TemporaryFile
from typing import IO, Any

from regretless.core.errors import InputError
from regretless.parallel.processes import ChildFailed, Children, deadline, ending
from regretless.tune.objectives.attempt import TrialFailure
from regretless.tune.objectives.scores import ScoreReader, ScoreReading

_SLOT = re.compile(r"\{([^{}]+)\}")
_SEARCHED_BYTES = 2**22
_SHOWN_BYTES = 2000


class Program:
    """A command whose `{name}` slots take a trial's settings, and which prints its score.

    No shell is involved. `{trial}` and `{seed}` take the trial's number and seed, and other braces
    are left alone. `score` is as for `ScoreReader`.
    """

    def __init__(
        self, command: Sequence[str | os.PathLike[str]], *, score: str | None = None
    ) -> None:
        if isinstance(command, str) or not command:
            raise InputError('give the command as a list of words: ["python", "train.py", "{x}"]')
        self.command, self.reader = [os.fspath(word) for word in command], ScoreReader(score)
        self.timeout: float | None = None
        self.example: str | None = None
        self._unit: str | None = None
        self._children = Children()

    def check(self, names: Iterable[str], *, here: bool) -> None:
        """Refuse a parameter with no slot and, if it is to run `here`, a missing program."""
        slots = {slot for word in self.command for slot in _SLOT.findall(word)}
        for name in names:
            if name not in slots:
                raise InputError(f"parameter {name!r} is not used; put {{{name}}} in the command")
        first = self.command[0]
        if here and not _SLOT.search(first) and not shutil.which(first):
            raise InputError(
                f"cannot run {first!r}: it is not found, or not executable; "
                "give a program and its arguments as separate words"
            )

    def begin(self, timeout: float | None) -> None:
        self.timeout, self._children = timeout, Children()

    def stop(self) -> None:
        self._children.stop()

    def words(self, values: dict[str, Any]) -> list[str]:
        return [_SLOT.sub(lambda m: str(values.get(m[1], m[0])), word) for word in self.command]

    def __call__(self, /, **values: Any) -> float:
        words = self.words(values)
        # Files, unlike pipes, neither fill memory nor wait for a stray grandchild.
        with TemporaryFile() as output, TemporaryFile() as errors:
            try:
                streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": errors}
                child = self._children.start(words, **streams)
            except (OSError, ValueError) as error:
                raise TrialFailure(f"cannot run {words[0]!r}: {error}") from None
            try:
                with deadline(child, self.timeout):
                    child.wait()
                if child.returncode:
                    raise TrialFailure(f"the program {ending(child.returncode)}")
                return self._accept(self.reader.read(_tail(output, _SEARCHED_BYTES)))
            except (TrialFailure, ChildFailed) as failure:
                said = _tail(errors, _SHOWN_BYTES) or _tail(output, _SHOWN_BYTES)
                raise TrialFailure(f"{failure}\n{said}".rstrip()) from None
            finally:
                self._children.end(child)

    def _accept(self, reading: ScoreReading) -> float:
        """Scores in different units, such as 900 ms and 1.2 s, cannot be compared."""
        if math.isfinite(reading.score):
            if self._unit not in (None, reading.unit):
                raise TrialFailure(
                    f"it printed {reading.text!r:.200}, but earlier {self.example!r:.200}; "
                    "print every score in the same unit"
                )
            self.example, self._unit = reading.text, reading.unit
        return reading.score


def _tail(file: IO[bytes], size: int) -> str:
    file.seek(max(file.seek(0, os.SEEK_END) - size, 0))
    return file.read().decode("utf-8-sig", "replace").strip()
