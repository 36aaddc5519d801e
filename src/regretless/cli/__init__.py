"""The command line. Commands import the library when they run, so that `--help` is quick."""

import errno
import io
import os
import sys

import typer

from regretless.cli import bandit, inverse, offline, planning, serve, traffic, tune, warm
from regretless.core.errors import InputError

_UNWRITABLE = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EIO, errno.EPIPE)

app = typer.Typer(
    help="Learn better decisions from a log of past ones, with honest error bars.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for command in (offline.demo, offline.evaluate, offline.improve, offline.act, bandit.bandit):
    app.command()(command)
for command in (planning.solve, planning.explore, inverse.inverse, tune.tune, traffic.traffic):
    app.command()(command)
for command in (serve.serve, serve.monitor, warm.warm):
    app.command()(command)
app.add_typer(serve.store, name="store")


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # for terminals without Unicode
    try:
        try:
            app(prog_name="regretless", windows_expand_args=False)  # the readers expand globs
        finally:
            if sys.stdout is not None:
                sys.stdout.flush()
    except InputError as error:
        _fail(" ".join(str(error).splitlines()))
    except OSError as error:
        if error.errno not in _UNWRITABLE:
            raise
        # Python flushes standard output once more as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if error.errno == errno.EPIPE:  # the reader, such as `head`, has all it wants
            sys.exit(1)
        _fail(f"cannot write the output: {error.strerror}; make room, or send it elsewhere")


def _fail(message: str) -> None:
    print("Error:", message, file=sys.stderr)
    sys.exit(2)
