"""What every command does around its work: show progress, guard its outputs, print."""

import json
import logging
import os
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from glob import glob
from pathlib import Path
from typing import Any

from rich.console import Console, RenderableType

from regretless.errors import InputError
from regretless.files import replacing

_QUIET_SECONDS = 2.0


class _Progress(logging.Handler):
    def __init__(self, show: Callable[[str], None]) -> None:
        super().__init__()
        self.show = show

    def emit(self, record: logging.LogRecord) -> None:
        self.show(record.getMessage())


@contextmanager
def progress(first: str) -> Iterator[None]:
    """Show the library's progress on standard error: a spinner, or lines once work is long."""
    console, logger = Console(stderr=True, highlight=False), logging.getLogger("regretless")
    began, shown = time.monotonic(), set()

    def line(message: str) -> None:
        if time.monotonic() - began > _QUIET_SECONDS and message not in shown:
            shown.add(message)
            console.print(message)

    with ExitStack() as stack:
        spinner = stack.enter_context(console.status(first)) if console.is_terminal else None
        handler = _Progress(spinner.update if spinner else line)
        stack.callback(logger.setLevel, logger.level)
        stack.callback(logger.removeHandler, handler)
        logger.setLevel(logging.INFO)
        logger.addHandler(handler)
        yield


def check_outputs(outputs: list[Path | None], inputs: list[str | Path | None]) -> None:
    """Refuse, before any work, outputs that cannot be written or would destroy an input."""
    names = [os.path.expanduser(name) for name in inputs if name]
    taken = {
        Path(match).resolve() for name in names for match in (name, *glob(name, recursive=True))
    }
    for output in filter(None, outputs):
        path = output.expanduser().resolve()
        if path in taken:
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
    console = Console(highlight=False)
    console.print(result, width=min(console.width, 100))


def show_json(record: dict[str, Any]) -> None:
    print(json.dumps(record, allow_nan=False))
