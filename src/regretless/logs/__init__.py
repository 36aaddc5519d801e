"""From tables to checked logs of decisions."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from regretless.logs.allowed import read_allowed
    from regretless.logs.log import Columns, Log
    from regretless.logs.log_files import LogFiles
    from regretless.logs.reading import read_log, read_table
    from regretless.logs.states import read_states
    from regretless.tables.frames import as_frame
    from regretless.tables.labels import Label
    from regretless.tables.writing import write_table

__all__ = ["Columns", "Label", "Log", "LogFiles", "read_allowed", "read_log", "read_states"]
__all__ += ["as_frame", "read_table", "write_table"]
_HOMES = (
    "tables.frames",
    "logs.log",
    "logs.states",
    "logs.allowed",
    "logs.reading",
    "tables.writing",
)


def __getattr__(name: str) -> object:
    """Load a name on first use, so that the command line gets `options` without Polars."""
    for home in _HOMES if name in __all__ else ():
        if hasattr(module := import_module(f"regretless.{home}"), name):
            return globals().setdefault(name, getattr(module, name))
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
