"""Write api.md from the docstrings: `uv run docs/api.py`. A test keeps the two in step."""

import inspect
import re
from functools import cached_property
from pathlib import Path
from typing import Any

import regretless as rl

HEADER = """# API reference

`docs/api.py` writes this page from the docstrings. Names are under `import regretless as rl`. Bad
input raises `rl.InputError`, a `ValueError`. The [guides](../../README.md#docs) have the examples.
"""


def render() -> str:
    rooms = [name for name in rl.__all__ if inspect.ismodule(getattr(rl, name))]
    top = {f"rl.{name}": getattr(rl, name) for name in rl.__all__ if name not in rooms}
    listed: dict[Any, str] = {}
    parts = [HEADER, " · ".join(f"[{room}](#rl{room})" for room in rooms), "## rl"]
    parts += [entry(name, item, listed) for name, item in sorted(top.items())]
    for room in rooms:
        module = getattr(rl, room)
        parts += [f"## rl.{room}", text(module)]
        for name in sorted(module.__all__):
            item = getattr(module, name)
            if not any(item is other for other in top.values()):
                parts.append(entry(f"rl.{room}.{name}", item, listed))
    return "\n\n".join(part.strip() for part in parts if part) + "\n"


def entry(name: str, item: Any, listed: dict[Any, str]) -> str:
    parts = [f"### {name}"]
    if inspect.isclass(item) or inspect.isroutine(item):
        parts.append(f"```text\n{call(name.rpartition('.')[2], item)}{text(item, True)}\n```")
    if inspect.isclass(item):
        parts.append("\n".join(members(item, listed, name)))
    return "\n\n".join(parts)


def members(cls: type, listed: dict[Any, str], title: str) -> list[str]:
    """What several classes inherit is described under the first of them."""
    lines, inherited = [], {}
    for name in dir(cls):
        owner = next((base for base in cls.__mro__ if name in vars(base)), object)
        member = getattr(cls, name, None)
        if name.startswith("_") or not owner.__module__.startswith("regretless"):
            continue
        if not (inspect.isroutine(member) or isinstance(member, property | cached_property)):
            continue
        if (first := listed.setdefault((owner, name), title)) != title:
            inherited.setdefault(first, []).append(f"`{name}`")
            continue
        summary = " ".join(text(member).partition("\n\n")[0].split())
        head = name if isinstance(member, property | cached_property) else call(name, member)
        lines.append(f"- `{head}` {summary}".rstrip())
    return lines + [f"- As in `{first}`: {', '.join(names)}" for first, names in inherited.items()]


def call(name: str, item: Any) -> str:
    if inspect.isclass(item) and issubclass(item, BaseException):
        return name
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in inspect.signature(item).parameters.values()
        if parameter.name != "self" and not parameter.name.startswith("_")
    ]
    return name + re.sub(r"<[^<>]*>", "…", str(inspect.Signature(parameters)))


def text(item: Any, below: bool = False) -> str:
    """The docstring, less its examples; a dataclass's made-up one counts as none."""
    words = re.sub(
        r"\n*>>>.*?(\n\n|$)", "\n\n", inspect.getdoc(item) or "", flags=re.DOTALL
    ).strip()
    if not words or words.startswith(f"{getattr(item, '__name__', '')}("):
        return ""
    return "\n\n" * below + words


if __name__ == "__main__":
    (Path(__file__).parent / "reference/api.md").write_text(render(), "utf-8")
