"""The command that learns signal control, and compares it with the standard rules."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option
from typer.models import OptionInfo

import regretless as rl
from regretless.cli import console
from regretless.cli.options import Json, Level, Report, Scheduler, Seed, Workers
from regretless.core.errors import InputError
from regretless.parallel.cluster import connected

if TYPE_CHECKING:
    from regretless.traffic import Controller, Simulator

_NAMES = (
    "Of fixed, actuated, longest_queue, max_pressure, learned, lspi, flspi_sa, lspi_printed and "
    "flspi_sa_printed. Default: the first five, and on a grid the next two."
)


def _limit(text: str) -> OptionInfo:
    return Option(metavar="SECONDS", help=text, rich_help_panel="Limits for every controller")


def _only(simulator: str, metavar: str, text: str) -> OptionInfo:
    return Option(metavar=metavar, help=text, rich_help_panel=f"For {simulator}")


def traffic(
    network: Annotated[
        str, Argument(metavar="7x9|FILE.sumocfg", help="A grid's size, or a SUMO configuration.")
    ],
    hours: Annotated[
        float | None,
        Option(help="Simulated hours of training. Default: 100 on a grid; in SUMO, 20 runs."),
    ] = None,
    runs: Annotated[int, Option(help="Seeds of fresh demand to compare on.")] = 10,
    seconds: Annotated[
        int | None, Option(help="Of a run. Default: an hour on a grid; in SUMO, the whole demand.")
    ] = None,
    controllers: Annotated[str | None, Option(metavar="A,B", help=_NAMES)] = None,
    controller: Annotated[
        Path | None, Option(metavar="FILE", help="Use this saved controller; do not train.")
    ] = None,
    out: Annotated[Path | None, Option(metavar="FILE", help="Save the learned controller.")] = None,
    min_green: Annotated[int | None, _limit("Default: the network's own, or 5.")] = None,
    max_green: Annotated[int | None, _limit("Default: 60, or more if its own plan has.")] = None,
    max_red: Annotated[int | None, _limit("Default: 90, or more if its own plan has.")] = None,
    demand: Annotated[
        str | None,
        _only("a grid", "light|heavy|N", "Vehicles an hour on a main road. Default: light."),
    ] = None,
    begin: Annotated[float | None, _only("SUMO", "SECOND", "Where a run starts.")] = None,
    jitter: Annotated[
        float | None,
        _only("SUMO", "SECONDS", "A seed delays each trip by up to this. Default: 10."),
    ] = None,
    step: Annotated[int | None, _only("SUMO", "SECONDS", "Between decisions. Default: 2.")] = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
    level: Level = 0.95,
    seed: Seed = 0,
    json: Json = False,
    report: Report = None,
) -> None:
    """Learn to control traffic signals, on a grid or in SUMO."""
    console.check_outputs([out, report], [network, controller])
    names = None if controllers is None else controllers.replace(",", " ").split()
    if (out or controller) and names is not None and "learned" not in names:
        names.append("learned")
    with console.progress("Loading the network"), connected(scheduler) as client:
        from regretless.compiled.kernel import thread_count
        from regretless.report import traffic as shown
        from regretless.report.traffic_page import html

        options = {"demand": demand, "begin": begin, "jitter": jitter, "step": step}
        limits = rl.traffic.Limits(min_green=min_green, max_green=max_green, max_red=max_red)
        simulator = _simulator(network, options | {"seconds": seconds, "limits": limits})
        result = rl.traffic.compare(
            simulator,
            names,
            learned=_load(controller, simulator) if controller else None,
            hours=hours,
            runs=runs,
            level=level,
            seed=seed,
            workers=thread_count() if workers is None and client is None else workers,
            client=client,
        )
    console.write_outputs(
        {
            out: lambda path: result.controllers["learned"].save(path),
            report: lambda path: path.write_text(html(result), "utf-8"),
        }
    )
    if json:
        console.show_json(shown.record(result))
    else:
        console.show(shown.terminal(result, {"Controller": out, "Report": report}))


def _simulator(network: str, options: dict[str, Any]) -> "Simulator":
    from regretless.traffic.simulators.grid import is_size

    given = {name: value for name, value in options.items() if value is not None}
    grid = is_size(network) is not None
    for name in given.keys() & ({"begin", "jitter", "step"} if grid else {"demand"}):
        raise InputError(f"--{name} is for {'SUMO' if grid else 'a grid'}; leave it out")
    return (rl.traffic.Grid if grid else rl.traffic.Sumo)(network, **given)


def _load(path: Path, simulator: "Simulator") -> "Controller":
    from regretless.traffic.signals.controller import check_controller

    saved = rl.load(path)
    try:
        check_controller(saved).policy(simulator)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    return saved
