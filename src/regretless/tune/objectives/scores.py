"""Read a score from what a program printed, and refuse wherever that would be a guess."""

import re
from typing import NamedTuple

from regretless.core.errors import InputError
from regretless.tune.objectives.attempt import TrialFailure

_DIGITS = r"[-+]?(?:(?:\d+\.\d*|\.\d+|\d+)(?:e[-+]?\d+)?|nan|inf(?:inity)?)"
# A number that is no part of a word, a version, a date, a time, a fraction or a number with commas.
_LONE_NUMBER = re.compile(rf"(?<![\w./+-])(?<!\d[,:])({_DIGITS})(?!\w|[.,:/-]\d)", re.IGNORECASE)
_COLOURS = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
_CURRENCY = re.compile(r"[$€£¥](?=[-+]?\.?\d)")

_LINK = r"(?:[\"':=\s]|->|\b(?:is|was|of)\b)"
# NumPy and PyTorch wrap a number as they print it: np.float64(0.5), tensor([0.5]).
_OPENERS = r"(?:[\w.]*[(\[])*"
_VALUE = re.compile(rf"{_LINK}*({_OPENERS})\s*({_DIGITS})(?!(?<=[a-z])\w)", re.IGNORECASE)
# What shows that a number goes on: 1,5 or 1:30 or 1m30s or 1.5D-3 or 12k or 2 x 10^-3.
_GOES_ON = re.compile(r"[.,:/_^]\d|[a-zA-Z][-+]?\d|[kKMG]\b| ?[x×*] ?10")
_UNIT = re.compile(r" ?(%|(?:[nuµm]?s|secs?|min|h|[kKMGT]i?B)\b)")
_NO_VALUE = r"(?:none|null|nil|n/?a|undefined|unknown|unavailable|missing|diverged|failed)\b"

_SCORE_WORD = (
    r"(?<![a-z])(?:score|loss|accuracy|acc|error|auc|f1|r2|r?mse|mae|reward|return|cost|profit"
    r"|objective|metric|result|fitness|perplexity|precision|recall)(?![a-z])"
)
_ENDS_IN_SCORE_WORD = re.compile(rf"{_SCORE_WORD}{_LINK}*{_OPENERS}$")
_STARTS_WITH_SCORE_WORD = re.compile(rf"%? {_SCORE_WORD}")
_SIGNS_OF_NO_SCORE = re.compile(rf"^\W*{_NO_VALUE}|\bdiverged\b|{_SCORE_WORD} ?[:=]")
_NAME_IT = "print it alone on the last line, or name it with --score"


class ScoreReading(NamedTuple):
    """A score, the text that held it, and the unit that followed it, if any."""

    score: float
    text: str
    unit: str = ""


class ScoreReader:
    """Finds the score in a program's output, or raises `TrialFailure`.

    `score` is the name that comes before the number, or a regular expression with one group. Its
    last occurrence counts, and if that one holds no number an earlier one is never used instead.
    Without it, the score is the one number on the last line that has digits.
    """

    def __init__(self, score: str | None = None) -> None:
        self.score = score
        self._pattern: re.Pattern[str] | None = None
        if score is None:
            return
        if not score.strip():
            raise InputError("score is empty; give the name that the program prints before it")
        source = score if "(" in score else rf"(?<![\w/-]){re.escape(score)}(?![\w/]|[.-][a-z])()"
        try:
            self._pattern = re.compile(source, re.MULTILINE)
        except re.error as error:
            raise InputError(f"score is {score!r}: {error}; give a name or a pattern") from None
        if self._pattern.groups != 1:
            raise InputError(f"score is {score!r}; put one group, in brackets, around the number")

    def read(self, output: str) -> ScoreReading:
        output = _COLOURS.sub("", output).replace("−", "-").replace("\r\n", "\n")
        if self._pattern is None:
            return _read_last_line(_CURRENCY.sub("", output).splitlines())
        by_pattern = "(" in (self.score or "")
        reading = (_read_pattern if by_pattern else _read_name)(self._pattern, output)
        if reading is None:
            raise TrialFailure(f"it printed no number for {self.score!r}")
        return reading

    def read_line(self, line: str) -> float | None:
        """The score on one line of progress. With no name, it must be alone or called a score."""
        parts = _parts(_COLOURS.sub("", line))
        if self._pattern is None and (parts is None or _claim(parts[0], parts[2]) < 2):
            return None
        try:
            return self.read(line).score
        except TrialFailure:
            return None


def _read_name(name: re.Pattern[str], output: str) -> ScoreReading | None:
    """The number after the last mention of the name, passing over mentions in mere prose."""
    prose: dict[str, str] = {}
    for line in reversed(output.splitlines()):
        for mention in reversed(list(name.finditer(line))):
            before, after = line[: mention.start()], _CURRENCY.sub("", line[mention.end() :])
            text = (mention[0] + after).strip()
            if value := _VALUE.match(after):
                rest = after[value.end() :]
                in_list = "[" in value[1] and not rest.lstrip().startswith("]")
                in_groups = "." not in value[2] and re.match(r" \d{3}\b(?! *[a-z])", rest)
                if in_list or in_groups or _GOES_ON.match(rest):
                    raise _no_number(text)
                if _wording(before) in prose:  # a later line of the same form had no number
                    raise _no_number(prose[_wording(before)])
                return ScoreReading(float(value[2]), mention[0] + value[0], _unit(rest))
            is_prose = re.match(rf"[.,!]| +(?!{_LINK}*{_NO_VALUE})[a-z]", after, re.IGNORECASE)
            if not is_prose or _LONE_NUMBER.search(after):
                raise _no_number(text)
            prose[_wording(before)] = text
    return None


def _read_pattern(pattern: re.Pattern[str], output: str) -> ScoreReading | None:
    """The group of the last match, unless the pattern cut a number or missed a later one."""
    match = next(reversed(list(pattern.finditer(output))), None)
    if match is None:
        return None
    try:
        score = float(match[1])
    except (TypeError, ValueError):
        raise _no_number(match[0]) from None
    start, end = match.span(1)
    cut_left = start == match.start() and re.search(r"(\d[.,]?|(?<!\w)-)$", output[:start][-2:])
    if cut_left or (end == match.end() and re.match(r"[.,]?\d|[eE][-+]?\d", output[end:])):
        raise TrialFailure(
            f"the pattern takes only {match[1]!r} of a longer number; widen its group"
        )
    lead, trail = output[match.start() : start], output[end : match.end()]
    if re.search(r"[^\W\d]", lead):
        alike = re.sub(r"\d+", r"\\d+", rf"(?<!\w){re.escape(lead)}.*{re.escape(trail)}")
        if later := re.search(alike, output[match.end() :]):
            raise _no_number(later[0])
    return ScoreReading(score, match[0], _unit(output[end : end + 8]))


def _read_last_line(lines: list[str]) -> ScoreReading:
    """The one number on the last line with digits, unless another line has as good a claim."""
    numbered = [i for i, line in enumerate(lines) if re.search(r"\d", line) or _parts(line)]
    if not numbered:
        raise TrialFailure(
            "it printed no number; print the score on the last line of standard output"
        )
    last = numbered[-1]
    line, parts = lines[last].strip(), _parts(lines[last])
    if parts is None:
        raise TrialFailure(f"the score in {line!r:.200} is unclear; {_NAME_IT}")
    before, number, after = parts
    for later in lines[last + 1 :]:
        said = later.strip().lower()
        if _SIGNS_OF_NO_SCORE.search(said) or (_has_words(before) and said.startswith(before)):
            raise _no_number(later.strip())
    claim = _claim(before, after)
    if not claim:
        raise TrialFailure(f"the number in {line!r:.200} does not look like a score; {_NAME_IT}")
    for other in reversed(lines[:last] if claim < 2 else []):
        rival = _parts(other)
        is_rival = rival and (rival[0], rival[2]) != (before, after) and _claim(rival[0], rival[2])
        if is_rival or (rival is None and re.search(rf"{_SCORE_WORD}{_LINK}+\S*\d", other.lower())):
            both = f"{other.strip()!r:.200} or in {line!r:.200}"
            raise TrialFailure(f"the score could be in {both}; {_NAME_IT}")
    return ScoreReading(float(number), line, _unit(after))


def _parts(line: str) -> tuple[str, str, str] | None:
    """The text before a line's only number in lower case, the number, and the text after it."""
    parts = _LONE_NUMBER.split(line.strip())
    return (parts[0].lower(), parts[1], parts[2]) if len(parts) == 3 else None


def _claim(before: str, after: str) -> int:
    """2 for a number that is alone or called a score, 1 for one with another label, 0 in prose."""
    has_unit = bool(_UNIT.match(after)) or _has_words(after)
    labelled = _has_words(re.sub(rf"{_OPENERS}$", "", before))
    if _ENDS_IN_SCORE_WORD.search(before) or _STARTS_WITH_SCORE_WORD.match(after.lower()):
        return 2
    if not labelled:
        return 1 if has_unit else 2
    if re.search(r"\b(?:in|after|at|on|to|took|with)\s*$", before):
        return 0
    return int(not has_unit or bool(re.search(r"(?:[:=]|\bis|\bwas)\s*$", before)))


def _has_words(text: str) -> bool:
    return any(map(str.isalpha, text))


def _wording(text: str) -> str:
    return re.sub(r"[-+\d.\s]+", " ", text)


def _unit(rest: str) -> str:
    unit = _UNIT.match(rest)
    return unit[1] if unit else ""


def _no_number(text: str) -> TrialFailure:
    return TrialFailure(f"it printed {text!r:.200}, which holds no single plain number")
