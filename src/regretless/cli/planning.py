"""The commands for a tabular MDP: solve it, or learn it by acting."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

import regretless as rl
from regretless.cli import console, models
from regretless.cli.options import Json, Report, Roles, Seed, Spelling, with_flags
from regretless.errors import InputError, check_count, check_fraction

if TYPE_CHECKING:
    from regretless.explore import Learner
    from regretless.mdp import MDP

Model = Annotated[str, Argument(metavar="MODEL", help=models.HELP)]
Log = Annotated[bool, Option("--log", help="MODEL is a log of decisions: count its moves.")]
Diameter = Annotated[
    bool | None, Option(help="Find the diameter. Default: if quick.", show_default=False)
]

_LEARNERS = ("ucrl", "ucrl-l1", "psrl", "rmax", "e3", "q-learning")
_PICTURES = (".png", ".svg", ".pdf")
_QUICK_DIAMETER = 3_000_000  # states × transitions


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
            plan = planning.Plan(model, mdp, mdp.solve_average(tol=tol))
        elif horizon is None:
            discount = 0.99 if discount is None else discount
            plan = planning.Plan(model, mdp, mdp.solve(discount, tol=tol), discount)
        else:
            discount = 1.0 if discount is None else discount
            solution = mdp.solve_horizon(
                check_count("horizon", horizon, least=1), discount=discount
            )
            plan = planning.Plan(model, mdp, solution, discount, horizon)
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
    model: Model,
    learner: Annotated[
        list[str] | None,
        Option(metavar="A,B", help=f"{', '.join(_LEARNERS)} or all. Default: ucrl,psrl."),
    ] = None,
    steps: Annotated[int, Option(help="Of each run.")] = 100_000,
    runs: Annotated[int, Option(help="Of each learner, with seeds counted from --seed.")] = 20,
    delta: Annotated[float, Option(help="The chance that UCRL's sets may fail.")] = 0.05,
    epsilon: Annotated[float, Option(help="An action with a larger gap counts as bad.")] = 0.01,
    noise: Annotated[
        bool, Option("--noise", help="Draw each reward from the two ends of the range.")
    ] = False,
    diameter: Diameter = None,
    log: Log = False,
    seed: Seed = 0,
    plot: Annotated[
        Path | None, Option(metavar="FILE", help="Draw regret beside the bounds: png, svg or pdf.")
    ] = None,
    json: Json = False,
    report: Report = None,
    **reading: Any,
) -> None:
    """Let learners loose in an MDP that they do not know, and compare their regret."""
    names = [name.strip().lower() for part in learner or ["ucrl,psrl"] for name in part.split(",")]
    if unknown := [name for name in names if name not in (*_LEARNERS, "all")]:
        raise InputError(f"{unknown[0]!r} is no learner; give {', '.join(_LEARNERS)} or all")
    if plot and plot.suffix.lower() not in _PICTURES:
        raise InputError(f"cannot draw {plot}; end its name in {', '.join(_PICTURES)}")
    if not 0 <= epsilon < math.inf:
        raise InputError(f"epsilon is {epsilon}; give a number, 0 or more")
    check_fraction("delta", delta, zero=False, one=False)
    console.check_outputs([plot, report], [model])
    with console.progress("Exploring"):
        from regretless.report import exploration

        mdp = models.load_model(model, restart=True, log=log, **reading).reachable()
        results = {
            name: rl.explore.simulate(
                _learner(name, delta),
                mdp,
                steps,
                seed=seed,
                runs=runs,
                noise="bernoulli" if noise else None,
            )
            for name in (_LEARNERS if "all" in names else names)
        }
        race = exploration.Race(model, mdp, results, _diameter(mdp, diameter), delta, epsilon)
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


def _learner(name: str, delta: float) -> "Learner":
    room = rl.explore
    if name.startswith("ucrl"):
        return room.UCRL(delta=delta, confidence="kl" if name == "ucrl" else "l1")
    return {"psrl": room.PSRL, "rmax": room.RMax, "e3": room.E3, "q-learning": room.QLearning}[
        name
    ]()


def _diameter(mdp: "MDP", wanted: bool | None) -> float | None:
    if wanted is None:
        wanted = mdp.shape[0] * mdp.transitions.nnz <= _QUICK_DIAMETER
    return mdp.diameter() if wanted else None
