"""Options that several commands share."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import wraps
from pathlib import Path
from typing import Annotated, Any, get_type_hints

from typer import Argument, Option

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


def _column(text: str, metavar: str = "COLUMN") -> Any:
    return Option(help=text, metavar=metavar, rich_help_panel="Columns (default: their own names)")


def _spelling(text: str, metavar: str) -> Any:
    return Option(help=text, metavar=metavar, rich_help_panel="Where a file is ambiguous")


@dataclass
class Roles:
    """Keywords of `read_log`."""

    reward: Annotated[str | None, _column("What each decision earned.")] = None
    action: Annotated[str | None, _column("What was decided.")] = None
    episode: Annotated[str | None, _column("Whose decision it is: a customer, say.")] = None
    step: Annotated[str | None, _column("A number or date that orders an episode.")] = None
    terminated: Annotated[str | None, _column("True where nothing follows.")] = None
    truncated: Annotated[str | None, _column("True where only the log stops.")] = None
    propensity: Annotated[str | None, _column("The chance the action had.")] = None
    allowed: Annotated[str | None, _column("The actions on offer, as a|b|c.")] = None
    state: Annotated[
        list[str] | None, _column("Known when deciding. Default: the rest.", "A,B")
    ] = None
    categorical: Annotated[list[str] | None, _column("Numbers that are labels.", "A,B")] = None
    ends: Annotated[
        str | None, _column("Is an episode over at its last row, or cut off?", "terminal|cut")
    ] = None
    date_format: Annotated[str | None, _spelling("Such as %d/%m/%Y.", "FORMAT")] = None


@dataclass
class Spelling:
    """Keywords of `read_table`."""

    decimal: Annotated[str | None, _spelling("The decimal mark.", ".|,")] = None
    encoding: Annotated[str | None, _spelling("Such as cp1252. Default: UTF-8.", "NAME")] = None
    separator: Annotated[str | None, _spelling("What parts the columns.", "MARK")] = None
    sheet: Annotated[str | None, _spelling("The sheet of a workbook.", "NAME")] = None


Command = Callable[..., None]


def with_flags(*groups: type) -> Callable[[Command], Command]:
    """Give a command the groups' fields as flags. Those that are set become its `**keywords`."""
    flags = [
        inspect.Parameter(
            field.name,
            inspect.Parameter.KEYWORD_ONLY,
            default=None,
            annotation=get_type_hints(group, include_extras=True)[field.name],
        )
        for group in groups
        for field in fields(group)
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


def _split(value: str | list[str]) -> str | list[str]:
    if isinstance(value, str):
        return value
    return [name.strip() for part in value for name in part.split(",") if name.strip()]
