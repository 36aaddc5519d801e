"""The command that compares bandits on a log."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from regretless.cli import console
from regretless.cli.options import (
    Json,
    Level,
    Report,
    Roles,
    Scheduler,
    Seed,
    Spelling,
    Workers,
    with_flags,
)
from regretless.core.errors import InputError
from regretless.parallel.cluster import connected

_PICTURES = ("png", "svg", "pdf")
_FORMATS = "table, cb, cb_eval, adf, ccb, ca, json, r6a or r6b"
_TEXT = "Vowpal Wabbit and Yahoo! logs"


@with_flags(Roles, Spelling)
def bandit(
    log: Annotated[
        str,
        Argument(
            metavar="LOG", help="Tables, Vowpal Wabbit or Yahoo! logs: a file, folder or glob."
        ),
    ],
    out: Annotated[Path | None, Option(metavar="FILE", help="Save the best learner.")] = None,
    plot: Annotated[Path | None, Option(metavar="FILE.png", help="Plot the rewards.")] = None,
    learners: Annotated[
        str | None,
        Option(metavar="A,B", help="Of fast, linucb, lints, ucb1, epsilon, thompson."),
    ] = None,
    learn: Annotated[
        str, Option(metavar="all|matched", help="From every round, or as if live.")
    ] = "all",
    exploration: Annotated[float | None, Option(help="Share of uniform choices.")] = None,
    half_life: Annotated[float | None, Option(help="Rewards until one counts half.")] = None,
    format: Annotated[
        str | None, Option(metavar="NAME", help=f"{_FORMATS}. Default: as it looks.")
    ] = None,
    width: Annotated[int, Option(help="Columns to hash features into.")] = 2**18,
    actions: Annotated[
        int | None, Option(help="On offer in a cb log.", rich_help_panel=_TEXT)
    ] = None,
    skip_malformed: Annotated[
        bool, Option("--skip-malformed", help="Count bad events and go on.", rich_help_panel=_TEXT)
    ] = False,
    level: Level = 0.95,
    seed: Seed = 0,
    workers: Workers = None,
    scheduler: Scheduler = None,
    json: Json = False,
    report: Report = None,
    **reading: object,
) -> None:
    """Which bandit would earn most on this log? Compare them, and save the best."""
    console.check_outputs([out, plot, report], [log])
    picture = "png" if plot is None else plot.suffix.lower().lstrip(".")
    if picture not in _PICTURES:
        raise InputError(f"cannot plot to {plot}; end its name in .png, .svg or .pdf")
    if learn not in ("all", "matched"):
        raise InputError(f"learn is {learn!r}; give all or matched")
    with console.progress("Reading the log"), connected(scheduler) as client:
        from regretless.replaying.contest import compare_bandits
        from regretless.report import bandits as shown

        given: dict[str, object] = {"exploration": exploration, "half_life": half_life}
        given |= {"format": format, "actions": actions, "skip_malformed": skip_malformed}
        contest = compare_bandits(
            log,
            learners and [name.strip().lower() for name in learners.split(",")],
            learn=learn,
            level=level,
            seed=seed,
            workers=workers,
            client=client,
            width=width,
            **{name: value for name, value in given.items() if value is not None},
            **reading,
        )
        console.write_outputs(
            {
                out: contest.bandits[contest.best].save,
                plot: lambda path: path.write_bytes(shown.picture(contest, picture)),
                report: lambda path: path.write_text(shown.html(contest), "utf-8"),
            }
        )
    if json:
        console.show_json(shown.record(contest))
    else:
        console.show(shown.terminal(contest, {"Best learner": out, "Plot": plot, "Report": report}))
