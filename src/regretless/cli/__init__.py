"""The command line. Commands import the library when they run, so that `--help` is quick."""

import io
import sys

import typer

from regretless.cli import bandit, inverse, offline, planning, traffic, tune
from regretless.core.errors import InputError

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


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # for terminals without Unicode
    try:
        app(prog_name="regretless")
    except InputError as error:
        from regretless.report.words import printable

        print("Error:", *map(printable, str(error).splitlines()), file=sys.stderr)
        sys.exit(2)
