"""The command that tunes any program."""

import os
import signal
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option

from regretless.cli import console
from regretless.cli.options import Json, Level, Report, Scheduler
from regretless.core.checks import check_fraction
from regretless.core.errors import InputError
from regretless.parallel.cluster import connected

if TYPE_CHECKING:
    from regretless.report.tuning import TuningSummary
    from regretless.tune import Program

_INTERRUPTED = 130


def tune(
    command: Annotated[
        list[str] | None,
        Argument(metavar="-- COMMAND", help="With {name} where each parameter goes. No shell."),
    ] = None,
    param: Annotated[
        list[str] | None,
        Option(
            "--param",
            "-p",
            metavar="NAME=RANGE",
            help="x=0..1, rate=1e-5..1:log, layers=1..8:int, opt=sgd,adam or "
            "'momentum=0..1 when opt=sgd'. Once for each.",
        ),
    ] = None,
    maximize: Annotated[
        bool | None, Option("--maximize/--minimize", help="Default: low scores are good.")
    ] = None,
    budget: Annotated[int, Option(help="Trials in the whole study.")] = 100,
    workers: Annotated[
        int | None, Option(help="Trials at once. Default: 1, or the cluster's threads.")
    ] = None,
    scheduler: Scheduler = None,
    score: Annotated[
        str | None,
        Option(metavar="NAME", help="The word before the score. Default: the last line's number."),
    ] = None,
    stop_early: Annotated[
        bool, Option("--stop-early", help="Read scores as it prints them, and end poor trials.")
    ] = False,
    timeout: Annotated[float | None, Option(help="Seconds until a trial is killed.")] = None,
    time_limit: Annotated[float | None, Option(help="Seconds until no more start.")] = None,
    study: Annotated[
        Path | None,
        Option(metavar="FILE", help="Keeps and resumes. Default: one named after the command."),
    ] = None,
    same_objective: Annotated[
        bool, Option("--same-objective", help="Keep the old scores though the program has changed.")
    ] = False,
    method: Annotated[
        str | None, Option(metavar="NAME", help="bayes, uct, uct-tree, uct-talk, rspsa or random.")
    ] = None,
    exploration: Annotated[float | None, Option(help="Above 1 searches more widely.")] = None,
    seed: Annotated[int | None, Option(help="The same seed gives the same trials.")] = None,
    level: Level = 0.95,
    out: Annotated[Path | None, Option(metavar="FILE.csv", help="Write the trials.")] = None,
    json: Json = False,
    report: Report = None,
) -> None:
    """Find the best settings of a noisy, slow program. With only --study, show that study."""
    if not (command and (param or study)) and not (study and not param):
        raise InputError(
            "give parameters and a command, as in: "
            "regretless tune --param 'rate=1e-5..1:log' -- python train.py --rate {rate}"
        )
    console.check_outputs([study, out, report], [*filter(os.path.isfile, command or [])])
    if out and out.suffix.lower() not in (".csv", ".tsv", ".parquet", ".jsonl"):
        raise InputError(f"cannot write {out}; end its name in .csv, .tsv, .parquet or .jsonl")
    check_fraction("level", level, zero=False, one=False)
    with ExitStack() as stack:
        with console.progress("Starting"):
            from regretless.report import tuning as shown
            from regretless.tune import Program, Study, TrialsFailed, optimize
            from regretless.tune.notation import read_space
            from regretless.tune.running.loop import TuningRun

            space = read_space(param) if param else None
            direction = None if maximize is None else ("minimize", "maximize")[maximize]
            options: dict[str, Any] = {"method": method, "seed": seed, "exploration": exploration}
            running: dict[str, Any] = {"budget": budget, "workers": workers, "timeout": timeout}
            running |= {"time_limit": time_limit, "same_objective": same_objective}
            running["stop_early"] = stop_early
            program = Program(command, score=score) if command else None
            running["client"] = stack.enter_context(connected(scheduler if program else None))
            if program and space:
                TuningRun(program, Study(space, **options).space, **running)  # before any file
            identity = command, param, score, direction, options
            path = study or _default_path(program, identity, same_objective=same_objective)
            opened = stack.enter_context(Study(space, path=path, direction=direction, **options))
            before, interrupted = sum(opened.counts()[:2]) + opened.stopped, False
            try:
                if program:
                    with _signals_as_interrupts():
                        optimize(opened, program, **running)
            except KeyboardInterrupt:
                interrupted = True
            except TrialsFailed as failure:
                stack.close()
                _stop(str(failure), path if before == 0 and study is None else None)
            if interrupted:
                print(f"Stopped. Run the same command to go on from {path}.", file=sys.stderr)
                if not opened.counts()[0]:
                    raise Exit(_INTERRUPTED)
            summary = shown.TuningSummary(opened.best(level=level), program, before)
            _write(summary, out, report)
        if json:
            console.show_json(shown.record(summary))
        else:
            console.show(shown.terminal(summary, {"Study": path, "Trials": out, "Report": report}))
    if interrupted:
        raise Exit(_INTERRUPTED)


def _write(summary: "TuningSummary", out: Path | None, report: Path | None) -> None:
    if report:
        from regretless.report.tuning_page import html

        console.write_outputs({report: lambda path: path.write_text(html(summary), "utf-8")})
    if out:
        from regretless.logs import write_table

        write_table(summary.result.study.table(), out)


def _default_path(program: "Program | None", identity: object, *, same_objective: bool) -> Path:
    """The same command finds the same study, until its program changes and a new one is begun."""
    from hashlib import sha256

    from regretless.tune import Study
    from regretless.tune.running.guard import changed_part

    stem = f"tune-{sha256(ascii(identity).encode()).hexdigest()[:8]}"
    path, latest, change = Path(f"{stem}.db"), None, None
    for version in count(2):
        if program is None or not path.exists():
            break
        with Study(path=path) as study:
            if not (change := changed_part(study, program)):
                return path
        latest, path = path, Path(f"{stem}-{version}.db")
    if latest and not same_objective:
        from regretless.report.words import printable

        note = f"Since {latest}, {change} has changed; starting {path}."
        print(printable(note), "To keep the old scores, give --same-objective.", file=sys.stderr)
    return latest if latest and same_objective else path


def _stop(message: str, useless: Path | None) -> None:
    """Show the program's own error, line by line. A default study of failures alone is dropped,
    or it would greet the same command once the program is mended."""
    from regretless.report.words import printable

    if useless:
        useless.unlink(missing_ok=True)
    print("Error:", "\n".join(map(printable, message.splitlines())), file=sys.stderr)
    raise Exit(2)


@contextmanager
def _signals_as_interrupts() -> Iterator[None]:
    """So that a scheduler's SIGTERM, or a closed terminal, also ends the running programs."""
    with ExitStack() as stack:
        for name in ("SIGTERM", "SIGHUP"):
            number = getattr(signal, name, None)
            if number and signal.getsignal(number) == signal.SIG_DFL:
                signal.signal(number, signal.default_int_handler)
                stack.callback(signal.signal, number, signal.SIG_DFL)
        yield
