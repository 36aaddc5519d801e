"""The commands for a tabular MDP: solve it, or learn it by acting."""

import math
from collections.abc import Collection
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option
from typer.models import OptionInfo

import regretless as rl
from regretless.cli import console, models
from regretless.cli.options import (
    Json,
    Report,
    Roles,
    Scheduler,
    Seed,
    Spelling,
    Workers,
    with_flags,
)
from regretless.core.checks import check_count, check_fraction
from regretless.core.errors import InputError
from regretless.parallel.cluster import connected

if TYPE_CHECKING:
    from regretless.explore import Learner
    from regretless.mdp import MDP

Model = Annotated[str, Argument(metavar="MODEL", help=models.HELP)]
Log = Annotated[bool, Option("--log", help="MODEL is a log of decisions: count its moves.")]
Diameter = Annotated[
    bool | None, Option(help="Find the diameter. Default: if quick.", show_default=False)
]

_LEARNERS = ("ucrl", "ucrl-l1", "psrl", "rmax", "e3", "q-learning")
_TIMED = ("switches", "window")
_CHANGES = {"detect": ("probing",), "restart": _TIMED, "window": _TIMED}  # with their flags
_DETECTS = "Default: detect, if there are several models."
_PICTURES = (".png", ".svg", ".pdf")
_QUICK_DIAMETER = 3_000_000  # states × transitions


def _changing(text: str, metavar: str) -> OptionInfo:
    return Option(help=text, metavar=metavar, rich_help_panel="A world that changes")


@dataclass
class Source:
    """Keywords of `load_model`."""

    start: Annotated[str | None, Option(metavar="STATE", help="Default: any state.")] = None
    layout: Annotated[
        str | None, Option(metavar="sas|ass", help="The axes of P in a .npz, if S = A.")
    ] = None
    arrays: Annotated[
        list[str] | None, Option(metavar="P,R,START", help="Their names in a .npz.")
    ] = None


@with_flags(Source, Roles, Spelling)
def solve(
    model: Model,
    discount: Annotated[
        float | None, Option(help="1 gives the total reward. Default: 0.99, or 1 with a horizon.")
    ] = None,
    horizon: Annotated[int | None, Option(help="Plan for this many steps.")] = None,
    average: Annotated[
        bool, Option("--average", help="Maximise the reward per step; episodes restart.")
    ] = False,
    tol: Annotated[float, Option(help="The error to certify.")] = 1e-8,
    diameter: Diameter = None,
    log: Log = False,
    out: Annotated[Path | None, Option(metavar="FILE", help="Write a row for each state.")] = None,
    json: Json = False,
    report: Report = None,
    **reading: Any,
) -> None:
    """Find the best policy of a known MDP, with a certified error."""
    if average and (discount is not None or horizon is not None):
        raise InputError("--average has no discount and no horizon; give one or the other")
    console.check_outputs([out, report], [model])
    with console.progress("Solving"):
        from regretless.report import planning

        mdp = models.load_model(model, restart=average, log=log, **reading)
        if average:
            plan = planning.PlanSummary(model, mdp, mdp.solve_average(tol=tol))
        elif horizon is None:
            discount = 0.99 if discount is None else discount
            plan = planning.PlanSummary(model, mdp, mdp.solve(discount, tol=tol), discount)
        else:
            discount = 1.0 if discount is None else discount
            solution = mdp.solve_horizon(
                check_count("horizon", horizon, least=1), discount=discount
            )
            plan = planning.PlanSummary(model, mdp, solution, discount, horizon)
        plan.diameter = _diameter(mdp, diameter if average else bool(diameter))
    if out:
        from regretless.logs import write_table

        write_table(plan.columns(), out)
    console.write_outputs({report: lambda path: path.write_text(planning.html(plan), "utf-8")})
    if json:
        console.show_json(planning.record(plan))
    else:
        console.show(planning.terminal(plan, {"Policy": out, "Report": report}))


@with_flags(Source, Roles, Spelling)
def explore(
    model: Annotated[
        list[str],
        Argument(metavar="MODEL...", help=f"{models.HELP} Several take equal stretches of a run."),
    ],
    learner: Annotated[
        list[str] | None,
        Option(metavar="A,B", help=f"{', '.join(_LEARNERS)} or all. Default: ucrl,psrl."),
    ] = None,
    steps: Annotated[int, Option(help="Of each run.")] = 100_000,
    runs: Annotated[int, Option(help="Of each learner, with seeds counted from --seed.")] = 20,
    delta: Annotated[float, Option(help="The chance that UCRL's sets may fail.")] = 0.05,
    changes: Annotated[
        list[str] | None,
        _changing(f"Add UCRLs that forget: {', '.join(_CHANGES)} or all. {_DETECTS}", "A,B"),
    ] = None,
    switches: Annotated[
        int | None, _changing("The changes that restart and window expect.", "COUNT")
    ] = None,
    window: Annotated[int | None, _changing("Or the steps that they keep.", "STEPS")] = None,
    probing: Annotated[
        float | None, _changing("How often detect retries idle actions, 0 to 1.", "RATE")
    ] = None,
    epsilon: Annotated[float, Option(help="An action with a larger gap counts as bad.")] = 0.01,
    noise: Annotated[
        bool, Option("--noise", help="Draw each reward from the two ends of the range.")
    ] = False,
    diameter: Diameter = None,
    log: Log = False,
    seed: Seed = 0,
    workers: Workers = None,
    scheduler: Scheduler = None,
    plot: Annotated[
        Path | None, Option(metavar="FILE", help="Draw regret beside the bounds: png, svg or pdf.")
    ] = None,
    json: Json = False,
    report: Report = None,
    **reading: Any,
) -> None:
    """Let learners loose in an MDP that they do not know, and compare their regret."""
    names = _chosen(learner or ["ucrl,psrl"], _LEARNERS, "learner")
    ways = _chosen(changes or ["detect"] * (len(model) > 1), _CHANGES, "way to follow changes")
    flags = {"switches": switches, "window": window, "probing": probing}
    given = {flag: value for flag, value in flags.items() if value is not None}
    if unused := [flag for flag in given if not any(flag in _CHANGES[way] for way in ways)]:
        takers = " or ".join(way for way in _CHANGES if unused[0] in _CHANGES[way])
        raise InputError(f"--{unused[0]} needs --changes {takers}; add that, or leave it out")
    if plot and plot.suffix.lower() not in _PICTURES:
        raise InputError(f"cannot draw {plot}; end its name in {', '.join(_PICTURES)}")
    if not 0 <= epsilon < math.inf:
        raise InputError(f"epsilon is {epsilon}; give a number, 0 or more")
    check_fraction("delta", delta, zero=False, one=False)
    console.check_outputs([plot, report], [*model])
    with console.progress("Exploring"), connected(scheduler) as client:
        from regretless.report import exploration

        learners = {name: _learner(name, delta) for name in names}
        for name, way in product([name for name in names if "ucrl" in name] or ["ucrl"], ways):
            options = {flag: given[flag] for flag in _CHANGES[way] if flag in given}
            learners[f"{name}-{way}"] = _learner(name, delta, changes=way, **options)
        read = {name: models.load_model(name, restart=True, log=log, **reading) for name in model}
        mdps = [read[name] for name in model] if model[1:] else [read[model[0]].reachable()]
        results = {
            name: rl.explore.simulate(
                agent,
                mdps,
                steps,
                seed=seed,
                runs=runs,
                noise="bernoulli" if noise else None,
                workers=workers,
                client=client,
            )
            for name, agent in learners.items()
        }
        widths = [_diameter(mdp, diameter) for mdp in {id(mdp): mdp for mdp in mdps}.values()]
        widest = None if None in widths else max(width or 0.0 for width in widths)
        race = exploration.Race(", ".join(model), mdps, results, widest, delta, epsilon)
        kind = plot.suffix[1:].lower() if plot else ""
        console.write_outputs(
            {
                plot: lambda path: path.write_bytes(exploration.picture(race, kind)),
                report: lambda path: path.write_text(exploration.html(race), "utf-8"),
            }
        )
    if json:
        console.show_json(exploration.record(race))
    else:
        console.show(exploration.terminal(race, {"Plot": plot, "Report": report}))


def _chosen(given: list[str], known: Collection[str], kind: str) -> list[str]:
    names = [name.strip().lower() for part in given for name in part.split(",")]
    if unknown := [name for name in names if name not in (*known, "all")]:
        raise InputError(f"{unknown[0]!r} is no {kind}; give {', '.join(known)} or all")
    return list(known) if "all" in names else names


def _learner(name: str, delta: float, **forgetting: Any) -> "Learner":
    room = rl.explore
    if name.startswith("ucrl"):
        return room.UCRL(delta=delta, confidence="kl" if name == "ucrl" else "l1", **forgetting)
    return {"psrl": room.PSRL, "rmax": room.RMax, "e3": room.E3, "q-learning": room.QLearning}[
        name
    ]()


def _diameter(mdp: "MDP", wanted: bool | None) -> float | None:
    if wanted is None:
        wanted = mdp.shape[0] * mdp.transitions.nnz <= _QUICK_DIAMETER
    return mdp.diameter() if wanted else None
