"""From files and frames to validated tables."""

from regretless.logs.allowed import read_allowed
from regretless.logs.frames import as_frame
from regretless.logs.labels import Label
from regretless.logs.log import Columns, Log
from regretless.logs.reading import read_log, read_table
from regretless.logs.states import read_states
from regretless.logs.writing import table_text, write_table

__all__ = [
    "Columns",
    "Label",
    "Log",
    "as_frame",
    "read_allowed",
    "read_log",
    "read_states",
    "read_table",
    "table_text",
    "write_table",
]
