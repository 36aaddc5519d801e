"""Parameters written as text: `rate=1e-5..1:log`, `layers=1..8:int`, `opt=sgd,adam`.

Conditions follow the word "when": `momentum=0..1 when opt=sgd,rmsprop and layers=2..8`.
"""

import re
from collections.abc import Iterable

from regretless.core.errors import InputError
from regretless.tune.space import MOST_CONDITIONS, Choice, Integer, Parameter, Real

_FORMS = "write NAME=LOW..HIGH, with :log, :int, :real or :step=N after it, or NAME=A,B,C"


def read_space(texts: Iterable[str]) -> dict[str, Parameter]:
    space: dict[str, Parameter] = {}
    conditions: dict[str, list[str]] = {}
    for whole in texts:
        text, *clauses = re.split(r"\s+when\s+(?=[\w.-]+\s*=)", whole, maxsplit=1)
        name, _, rest = (part.strip() for part in text.partition("="))
        if not re.fullmatch(r"[\w.-]+", name) or not rest:
            raise InputError(f"parameter {text!r}: {_FORMS}")
        if name in space:
            raise InputError(f"parameter {name!r} is given twice; keep one")
        # Options may be paths, such as ../data, but a range has digits on both sides of its dots.
        is_range = re.search(r"\d\.?\s*\.\.|^\.\.[-+.]?\d", rest) or (
            ".." in rest and "," not in rest and "/" not in rest
        )
        space[name] = _range(name, rest) if is_range else _choice(name, rest)
        conditions[name] = re.split(r"\s+and\s+(?=[\w.-]+\s*=)", clauses[0]) if clauses else []
    for name, clauses in conditions.items():
        for clause in clauses:
            parent, _, values = (part.strip() for part in clause.partition("="))
            space[name] = space[name].when(**{parent: _values(name, space.get(parent), values)})
    return space


def _values(name: str, parent: Parameter | None, text: str) -> list[object]:
    """The values in a condition: options, or numbers and ranges of whole numbers."""
    parts = [part.strip() for part in text.split(",")]
    if not isinstance(parent, Real | Integer):
        return [*parts]
    values: list[object] = []
    for part in parts:
        if ends := re.fullmatch(r"([-+]?\d+)\.\.([-+]?\d+)", part):
            step = max(int(parent.step or 1), 1)
            values += range(int(ends[1]), int(ends[2]) + 1, step)[: MOST_CONDITIONS + 1]
        elif re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?", part):
            values.append(_number(part))
        else:
            raise InputError(
                f"parameter {name!r}: {part!r} in its condition is no number; give one"
            )
    return values


def _choice(name: str, text: str) -> Choice:
    options = [option.strip() for option in text.split(",")]
    if len(options) == 1 and re.fullmatch(r"[-+\d.e]*\d[-:–][-+\d.e]*\d(:\w+)*", text):
        raise InputError(f"parameter {name!r}: {text!r} looks like a range; {_FORMS}")
    if "" in options or len(set(options)) < len(options):
        raise InputError(f"parameter {name!r}: an option is empty or repeated; give each once")
    return Choice(options)


def _range(name: str, text: str) -> Parameter:
    ends, *flags = (part.strip().lower() for part in text.split(":"))
    steps = [flag.removeprefix("step=") for flag in flags if flag.startswith("step=")]
    try:
        if "..." in ends or {*flags} - {"log", "int", "real", *(f"step={s}" for s in steps)}:
            raise ValueError
        low, high = map(_number, ends.split(".."))
        (step,) = map(_number, steps) if steps else (None,)
    except ValueError:
        raise InputError(f"parameter {name!r}: cannot read {text!r}; {_FORMS}") from None
    whole = all(isinstance(number, int) for number in (low, high, step or 1))
    if "int" in flags:
        return Integer(low, high, log="log" in flags, step=1 if step is None else step)  # type: ignore[arg-type]
    if whole and step is not None and "real" not in flags:
        return Integer(int(low), int(high), log="log" in flags, step=int(step))
    return Real(low, high, log="log" in flags, step=step)


def _number(text: str) -> float:
    return int(text) if re.fullmatch(r"\s*[-+]?\d+\s*", text) else float(text)
