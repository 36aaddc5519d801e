"""From files and frames to validated tables."""

from regretless.logs.allowed import read_allowed
from regretless.logs.log import Columns, Log
from regretless.logs.log_files import LogFiles
from regretless.logs.reading import read_log, read_table
from regretless.logs.states import read_states
from regretless.tables.frames import as_frame
from regretless.tables.labels import Label
from regretless.tables.writing import write_table

__all__ = [
    "Columns",
    "Label",
    "Log",
    "LogFiles",
    "as_frame",
    "read_allowed",
    "read_log",
    "read_states",
    "read_table",
    "write_table",
]
