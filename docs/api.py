"""Write reference/api.md from the docstrings: `uv run docs/api.py`. A test keeps them in step."""

import inspect
import re
from functools import cached_property
from pathlib import Path
from types import ModuleType

import regretless as rl

HEADER = """# API reference

Use this page to look up a call's options. It lists every public name, as found under
`import regretless as rl`; what it does not list may change in any version. Bad input raises
`rl.InputError`, a `ValueError`. The [guides](../../README.md#docs) explain the jobs, and the
[glossary](glossary.md) the words. `docs/api.py` writes this page from the docstrings.
"""

# Members that have no underscore only because another module of the package calls them.
INTERNAL = {
    "rl.BanditLog": "chosen_items first_rounds items opens",
    "rl.Decider": "check_store commit draw keep_up",
    "rl.Estimate": "widened within",
    "rl.Log": "take utilities",
    "rl.LogFiles": "absolute of rows",
    "rl.Policy": "inputs offer_in provenance_types state_types",
    "rl.Transitions": "follows",
    "rl.bandits": "hash_contexts provenance",
    "rl.inverse": "fit_checked inputs offer_in provenance_types state_types",
    "rl.offline": "widened within",
    "rl.offline.Setting": "describe_columns describe_direction in_units",
    "rl.regression": "settings",
    "rl.traffic": "acting check duration record streets",
    "rl.tune.Program": "begin check stop",
    "rl.tune.Study": "ask_within failure glance held history record sign stopping_rule",
}

Owners = dict[tuple[type, str], str]  # the entry under which each inherited member is described


def render() -> str:
    packages = [name for name in rl.__all__ if inspect.ismodule(getattr(rl, name))]
    top = {name: getattr(rl, name) for name in sorted(rl.__all__) if name not in packages}
    owners: Owners = {}
    parts = [HEADER, " · ".join(f"[{name}](#rl{name})" for name in packages), "## rl"]
    parts += [entry(f"rl.{name}", item, owners) for name, item in top.items()]
    for package in packages:
        module = getattr(rl, package)
        parts += [f"## rl.{package}", docstring(module).partition(">>>")[0]]
        for name, item in contents(module).items():
            if not any(item is other for other in top.values()):
                parts.append(entry(f"rl.{package}.{name}", item, owners))
    return "\n\n".join(part.strip() for part in parts if part) + "\n"


def contents(module: ModuleType) -> dict[str, object]:
    """A module's public names, and those of the modules among them."""
    own = [name for name, item in vars(module).items() if inspect.getmodule(item) is module]
    found = {}
    for name in sorted(getattr(module, "__all__", own)):
        if inspect.ismodule(item := getattr(module, name)):
            found |= {f"{name}.{inner}": part for inner, part in contents(item).items()}
        elif not name.startswith("_"):
            found[name] = item
    return found


def entry(title: str, item: object, owners: Owners) -> str:
    name, words = title.rpartition(".")[2], docstring(item)
    # Users do not call the constructor of a class that says what it is "Made by".
    is_called = inspect.isroutine(item) or (
        inspect.isclass(item) and not issubclass(item, BaseException) and "Made by" not in words
    )
    block = f"{call(name, item) if is_called else name}\n\n{words}".strip()
    listed = members(item, title, owners) if inspect.isclass(item) else []
    return "\n\n".join([f"### {title}", f"```text\n{block}\n```", "\n".join(listed)])


def members(cls: type, title: str, owners: Owners) -> list[str]:
    """A line for each public member. What classes share is described under the first of them."""
    internal = f"{INTERNAL.get(title, '')} {INTERNAL.get(title.rpartition('.')[0], '')}".split()
    lines, inherited = [], {}
    for name in dir(cls):
        owner = next((base for base in cls.__mro__ if name in vars(base)), object)
        member = getattr(cls, name, None)
        is_value = isinstance(member, property | cached_property)
        if name.startswith("_") or name in internal or not (is_value or inspect.isroutine(member)):
            continue
        if not owner.__module__.startswith("regretless"):
            continue
        if (first := owners.setdefault((owner, name), title)) != title:
            inherited.setdefault(first, []).append(f"`{name}`")
            continue
        lines.append(f"- `{name if is_value else call(name, member)}` {summary(member)}".rstrip())
    return lines + [f"- As in `{first}`: {', '.join(names)}" for first, names in inherited.items()]


def call(name: str, item: object) -> str:
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in inspect.signature(item).parameters.values()
        if parameter.name != "self" and not parameter.name.startswith("_")
    ]
    return name + re.sub(r"<[^<>]*>", "…", str(inspect.Signature(parameters)))


def docstring(item: object) -> str:
    """The docstring, unless it is only the signature that a dataclass makes up."""
    words = inspect.getdoc(item) or ""
    return "" if re.fullmatch(rf"{getattr(item, '__name__', '')}\(.*\)", words) else words


def summary(member: object) -> str:
    """The first paragraph on one line, with as many more as it takes to end a sentence."""
    words = ""
    for paragraph in docstring(member).split("\n\n"):
        words = " ".join([*words.split(), *paragraph.split()])
        if words.endswith((".", "?")):
            break
    return words


if __name__ == "__main__":
    (Path(__file__).parent / "reference/api.md").write_text(render(), "utf-8")
