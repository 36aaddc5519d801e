"""Any program as an objective."""

import math
import os
import re
import shutil
import subprocess
from collections.abc import Collection, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory

from regretless.core.errors import InputError
from regretless.parallel.processes import Child, ChildFailed, Children, deadline, ending
from regretless.tune.objectives.attempt import TrialFailure
from regretless.tune.objectives.scores import ScoreReader, ScoreReading

_SLOT = re.compile(r"\{([^{}]+)\}")
_OPTION = re.compile(r"([\w.+-]+=)?\{([^{}]+)\}")
_POLL_EVERY = 0.01  # seconds
_SEARCHED_BYTES = 2**22
_SHOWN_BYTES = 2000
# The value of a parameter whose condition does not hold. None may be an option of a `Choice`.
ABSENT = Ellipsis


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
        self._children, self._follow = Children(), False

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

    def begin(self, timeout: float | None, *, follow: bool) -> None:
        """With `follow`, a call returns a generator of the scores that the program prints."""
        self.timeout, self._follow, self._children = timeout, follow, Children()

    def stop(self) -> None:
        self._children.stop()
        self._follow = False

    def words(self, values: Mapping[str, object], absent: Collection[str] = ()) -> list[str]:
        """The command with its slots filled, and without the options of `absent` parameters.

        `--x={x}`, `x={x}` and the two words `--x {x}` go. Any other slot of theirs is left empty.
        """
        values, words = {**values, **dict.fromkeys(absent, "")}, list[str]()
        for before, word in pairwise(["", *self.command]):
            option = _OPTION.fullmatch(word)
            if option and option[2] in absent and option[1]:
                continue
            if option and option[2] in absent and re.fullmatch(r"--?[A-Za-z][\w.-]*", before):
                words.pop()
                continue
            words.append(_SLOT.sub(lambda slot: str(values.get(slot[1], slot[0])), word))
        return words

    def __call__(self, /, **values: object) -> float | Generator[float, None, float]:
        absent = [name for name, value in values.items() if value is ABSENT]
        scores = self._run(self.words(values, absent))
        if self._follow:
            return scores
        try:
            while True:
                next(scores)
        except StopIteration as end:
            return end.value

    def _run(self, words: list[str]) -> Generator[float, None, float]:
        """Yield the scores printed on the way, if they are followed, and return the final one."""
        # Files, unlike pipes, neither fill memory nor wait for a stray grandchild.
        with TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            output, errors = Path(folder, "output"), Path(folder, "errors")
            child = self._start(words, output, errors)
            try:
                with deadline(child, self.timeout):
                    if self._follow:
                        yield from self._scores_in(output, child)
                    child.wait()
                if child.returncode:
                    raise TrialFailure(f"the program {ending(child.returncode)}")
                return self._accept(self.reader.read(_tail(output, _SEARCHED_BYTES)))
            except (TrialFailure, ChildFailed) as failure:
                said = _tail(errors, _SHOWN_BYTES) or _tail(output, _SHOWN_BYTES)
                raise TrialFailure(f"{failure}\n{said}".rstrip()) from None
            finally:
                self._children.end(child)

    def _start(self, words: list[str], output: Path, errors: Path) -> Child:
        # Python would otherwise hold back what it prints to a file until it ends.
        variables = os.environ | {"PYTHONUNBUFFERED": "1"} if self._follow else None
        with output.open("wb") as stdout, errors.open("wb") as stderr:
            try:
                streams = {"stdin": subprocess.DEVNULL, "stdout": stdout, "stderr": stderr}
                return self._children.start(words, env=variables, **streams)
            except (OSError, ValueError) as error:
                raise TrialFailure(f"cannot run {words[0]!r}: {error}") from None

    def _scores_in(self, output: Path, child: Child) -> Iterator[float]:
        """The score on each whole line that has a clear one, until the program ends."""
        with output.open("rb") as file:
            unread, ended = b"", False
            while (news := file.read(_SEARCHED_BYTES)) or not ended:
                *lines, unread = re.split(rb"[\r\n]", unread[-_SHOWN_BYTES:] + news)
                for line in lines:
                    if (score := self.reader.read_line(line.decode(errors="replace"))) is not None:
                        yield score
                if not news:
                    with suppress(subprocess.TimeoutExpired):
                        ended = child.wait(_POLL_EVERY) is not None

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


def _tail(path: Path, size: int) -> str:
    with path.open("rb") as file:
        file.seek(max(file.seek(0, os.SEEK_END) - size, 0))
        return file.read().decode("utf-8-sig", "replace").strip()
