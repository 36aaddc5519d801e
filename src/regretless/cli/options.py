"""Options that several commands share."""

import inspect
from collections.abc import Callable, Collection
from dataclasses import Field, fields
from functools import wraps
from pathlib import Path
from typing import Annotated, Any, get_type_hints

from typer import Argument, Option

from regretless.logs.options import LogOptions
from regretless.tables.notation import Notation

LogPath = Annotated[
    str, Argument(metavar="LOG", help="A table (CSV, Parquet, xlsx, …), a folder or a glob.")
]
Discount = Annotated[float, Option(help="What a reward one step later is worth.")]
Level = Annotated[float, Option(help="Confidence level of the intervals.")]
Seed = Annotated[int, Option(help="The same seed gives the same result.")]
Workers = Annotated[int | None, Option(help="The most cores to use. Default: all.")]
Scheduler = Annotated[str | None, Option(metavar="ADDRESS", help="Run on this Dask cluster.")]
Json = Annotated[bool, Option("--json", help="Print one JSON object.")]
Report = Annotated[Path | None, Option(metavar="FILE.html", help="Write a report to share.")]


Command = Callable[..., None]
Roles, Spelling = LogOptions, Notation  # the keywords of `read_log`, and of `read_table`
_PANELS = {None: "Columns (default: their own names)", True: "Where a file is ambiguous"}


def with_flags(*groups: type, only: Collection[str] | None = None) -> Callable[[Command], Command]:
    """Give a command the groups' fields as flags. Those that are set become its `**keywords`.

    A group is a dataclass. Its fields are annotated for Typer, or are declared by `setting`, in
    which case `only` may choose among them.
    """
    annotations = {
        field.name: _annotation(group, field)
        for group in groups
        for field in sorted(fields(group), key=lambda field: "notation" in field.metadata)
        if only is None or not field.metadata or field.name in only
    }
    flags = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
        for name, annotation in annotations.items()
    ]

    def decorate(command: Command) -> Command:
        @wraps(command)
        def run(**arguments: Any) -> None:
            given = {flag.name: arguments.pop(flag.name) for flag in flags}
            command(
                **arguments, **{name: _split(v) for name, v in given.items() if v not in (None, [])}
            )

        *own, _ = inspect.signature(command).parameters.values()
        run.__signature__ = inspect.Signature([*own, *flags])  # type: ignore[attr-defined]
        run.__annotations__ = {flag.name: flag.annotation for flag in (*own, *flags)}
        return run

    return decorate


def _annotation(group: type, field: Field) -> object:
    hint, traits = get_type_hints(group, include_extras=True)[field.name], field.metadata
    if not traits:
        return hint
    shown = {"metavar": traits["metavar"], "rich_help_panel": _PANELS[traits.get("notation")]}
    flag = Option(*filter(None, [traits.get("flag")]), help=traits["help"], **shown)
    return Annotated[list[str] | None if traits.get("many") else hint, flag]


def _split(value: object) -> object:
    if not isinstance(value, list):
        return value
    return [name.strip() for part in value for name in part.split(",") if name.strip()]
