"""The options that say how a file is written. Commands import them, so they load no Polars."""

from dataclasses import dataclass, field
from typing import Any

from regretless.core.errors import InputError


def setting(help: str, metavar: str, **traits: object) -> Any:
    """Declare an option that is None by default, with what its command-line flag shows."""
    return field(default=None, metadata={"help": help, "metavar": metavar, **traits})


@dataclass(frozen=True, kw_only=True)
class Notation:
    """How a file is written. None leaves a matter to the file."""

    decimal: str | None = setting("The decimal mark.", ".|,", notation=True)
    encoding: str | None = setting("Such as cp1252. Default: UTF-8.", "NAME", notation=True)
    separator: str | None = setting("What parts the columns.", "MARK", notation=True)
    sheet: str | None = setting("The sheet of a workbook.", "NAME", notation=True)

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise InputError(f"decimal is {self.decimal!r}; give '.' or ','")
