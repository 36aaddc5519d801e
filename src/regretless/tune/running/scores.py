"""Read a score from what a program printed."""

import re

from regretless.core.errors import InputError
from regretless.tune.running.attempt import Failure

# Not part of a word, a version, a date, a time, a fraction, or a number with commas.
_NUMBER = (
    r"(?<![\w./+-])(?<!\d[,:])"
    r"([-+]?(?:(?:\d+\.\d*|\.\d+|\d+)(?:e[-+]?\d+)?|nan|inf(?:inity)?))"
    r"(?!\w|[.,:/-]\d)"
)
_ANY_NUMBER = re.compile(_NUMBER, re.IGNORECASE)
_COLOURS = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
# After a name, "1,5" is taken whole and refused, lest an earlier line's score be used instead.
_LIKE_A_NUMBER = r"([-+]?(?:\.?\d(?:[.,:/]?\d|\.?e[-+]?\d)*|(?:nan|inf|infinity)\b))"
# The wrappers in which NumPy and PyTorch print a number.
_WRAPPER = r"(?:[\w.]+\()?"


class ScoreReader:
    """By default, the one number on the last line that has digits.

    `score` is the name that comes before the number, or a regular expression with one group. Its
    last occurrence counts.
    """

    def __init__(self, score: str | None = None) -> None:
        self.score, self._pattern = score, None
        if score is None:
            return
        if not score.strip():
            raise InputError("score is empty; give the name that the program prints before it")
        source = rf"(?<![\w/-]){re.escape(score)}(?!\w)[\"':= \t]*{_WRAPPER}(?i:{_LIKE_A_NUMBER})"
        try:
            self._pattern = re.compile(score if "(" in score else source, re.MULTILINE)
        except re.error as error:
            raise InputError(f"score is {score!r}: {error}; give a name or a pattern") from None
        if self._pattern.groups != 1:
            raise InputError(f"score is {score!r}; put one group, in brackets, around the number")

    def read(self, output: str) -> tuple[float, str]:
        """The score, and the text that held it."""
        output = _COLOURS.sub("", output).replace("−", "-").replace("\r\n", "\n")
        if self._pattern is not None:
            matches = list(self._pattern.finditer(output))
            if not matches:
                raise Failure(f"it printed no number for {self.score!r}")
            try:
                return float(matches[-1][1]), matches[-1][0]
            except (TypeError, ValueError):
                raise Failure(f"it printed {matches[-1][0]!r:.200}, which is no number") from None
        for line in reversed(output.splitlines()):
            numbers = _ANY_NUMBER.findall(line)
            if len(numbers) == 1:
                return float(numbers[0]), line.strip()
            if numbers or re.search(r"\d", line):
                raise Failure(
                    f"the score in {line.strip()!r:.200} is unclear; print it alone on the last "
                    "line, with a decimal point and no commas, or name it with --score"
                )
        raise Failure("it printed no number; print the score on the last line of standard output")
