"""What every command does around its work: show progress, guard its outputs, print."""

import io
import json
import logging
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any

from rich.console import Console, RenderableType
from rich.segment import Segment, Segments
from rich.text import Text

from regretless.core.errors import InputError
from regretless.core.files import replacing
from regretless.core.text import printable
from regretless.report.terminal import text_line

_QUIET_SECONDS = 2.0


class _Progress(logging.Handler):
    """Messages may hold users' text, which neither Rich nor the terminal may obey."""

    def __init__(self, console: Console, show: Callable[[Text], None]) -> None:
        super().__init__()
        self.console, self.show = console, show
        self.warned: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        message = record.getMessage()
        if record.levelno < logging.WARNING:
            self.show(text_line(message))
        elif message not in self.warned:
            self.warned.add(message)
            self.console.print(text_line(f"Note: {message}"), soft_wrap=True)


@contextmanager
def progress(first: str) -> Iterator[None]:
    """Show the library's progress on standard error: a spinner, or lines once work is long."""
    console, logger = Console(stderr=True, highlight=False), logging.getLogger("regretless")
    began, shown = time.monotonic(), set()

    def line(message: Text) -> None:
        if time.monotonic() - began > _QUIET_SECONDS and message.plain not in shown:
            shown.add(message.plain)
            console.print(message)

    with ExitStack() as stack:
        spinner = stack.enter_context(console.status(first)) if console.is_terminal else None
        handler = _Progress(console, spinner.update if spinner else line)
        stack.callback(logger.setLevel, logger.level)
        stack.callback(logger.removeHandler, handler)
        logger.setLevel(logging.INFO)
        logger.addHandler(handler)
        yield


def check_outputs(outputs: list[Path | None], inputs: list[str | Path | None]) -> None:
    """Refuse, before any work, outputs that cannot be written or would destroy an input."""
    from regretless.tables.files.folders import is_among

    taken = set()
    for output in filter(None, outputs):
        path = output.expanduser().resolve()
        if path in taken or any(is_among(path, name) for name in inputs if name):
            raise InputError(f"{output} is also an input or another output; choose another name")
        if path.is_dir() or not path.parent.is_dir():
            raise InputError(f"cannot write {output}: give a file's name, in a folder that exists")
        taken.add(path)


def write_outputs(writers: Mapping[Path | None, Callable[[Path], object]]) -> None:
    """Write all the files that have a path, or none of them."""
    with ExitStack() as stack:
        for path, write in writers.items():
            if path is not None:
                write(stack.enter_context(replacing(path)))


def show(result: RenderableType) -> None:
    """Print a result. Whatever control characters are left in its text are spelt out."""
    console = Console(highlight=False)
    parts = console.render(result, console.options.update(width=min(console.width, 100)))
    safe = (Segment(printable(part.text, keep="\n"), part.style) for part in parts)
    console.print(Segments(safe), crop=False)


class _TerminalData(io.BytesIO):
    """Takes a table as bytes, and prints it with its control characters spelt out."""

    def write(self, data: Any) -> int:
        sys.stdout.write(printable(bytes(data).decode(errors="backslashreplace"), keep="\n"))
        return len(data)


def data_output() -> IO[bytes]:
    """Standard output for a table: its exact bytes in a file or a pipe, whatever the locale."""
    return _TerminalData() if sys.stdout.isatty() else sys.stdout.buffer


def show_json(record: dict[str, Any]) -> None:
    print(json.dumps(record, allow_nan=False))
