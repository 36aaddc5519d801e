"""The command that finds the rewards behind an expert's choices."""

from dataclasses import make_dataclass
from pathlib import Path
from typing import Annotated, Any

from typer import Option

import regretless as rl
from regretless.cli import console, models
from regretless.cli.options import (
    Discount,
    Json,
    Level,
    LogPath,
    Report,
    Roles,
    Seed,
    with_flags,
)
from regretless.logs.options import WITHOUT_REWARDS

_FEATURES = (
    "Terms of the reward, such as age, age^2, action=repair or age*action. "
    "Default: linear in the state, for each action."
)
_TERMS = Annotated[list[str] | None, Option(metavar="A,B*C", help=_FEATURES)]
_Terms = make_dataclass("_Terms", [("features", _TERMS)])


@with_flags(_Terms, Roles, only=WITHOUT_REWARDS)
def inverse(
    log: LogPath,
    feature_table: Annotated[
        str | None, Option(metavar="FILE", help="Features of each state, or state and action.")
    ] = None,
    model: Annotated[
        str | None, Option(metavar="FILE", help="As for `solve`. Default: count the log's moves.")
    ] = None,
    discount: Discount = 0.99,
    loss: Annotated[str, Option(help="likelihood, or squared (no intervals).")] = "likelihood",
    covariance: Annotated[str, Option(help="outer, hessian, or sandwich by episode.")] = "outer",
    penalty: Annotated[str, Option(metavar="NUMBER|auto", help="Draw rewards towards 0.")] = "0",
    max_iterations: Annotated[int | None, Option(help="Of the search. Default: 200.")] = None,
    bins: Annotated[int | None, Option(help="Cut the state's numbers into this many.")] = None,
    folds: Annotated[int, Option(help="Parts to hold out in turn; 0 for none.")] = 5,
    group: Annotated[
        str | None, Option(metavar="COLUMN", help="Hold out its values whole. Default: episodes.")
    ] = None,
    out: Annotated[Path | None, Option(metavar="FILE", help="Save the policy, for `act`.")] = None,
    greedy: Annotated[bool, Option("--greedy", help="Save it without the expert's noise.")] = False,
    level: Level = 0.95,
    seed: Seed = 0,
    json: Json = False,
    report: Report = None,
    **reading: Any,
) -> None:
    """Find the rewards that explain an expert's choices."""
    console.check_outputs([out, report], [log, model, feature_table])
    with console.progress("Reading the log"):
        from regretless.report import inverse as shown

        spelling = {name: reading[name] for name in ("decimal", "encoding") if name in reading}
        tabular = model is not None and Path(model).suffix not in ("", ".npz", ".rl")
        world = model and models.load_model(model, restart=False, **(spelling if tabular else {}))
        result = rl.inverse.explain(
            log,
            feature_table=feature_table,
            model=world or None,
            discount=discount,
            loss=loss,
            covariance=covariance,
            penalty=_number(penalty),
            max_iterations=max_iterations,
            bins=bins,
            folds=folds,
            group=group,
            greedy=greedy,
            level=level,
            seed=seed,
            **reading,
        )
    console.write_outputs(
        {out: result.policy.save, report: lambda path: path.write_text(shown.html(result), "utf-8")}
    )
    if json:
        console.show_json(shown.record(result))
    else:
        console.show(shown.terminal(result, {"Policy": out, "Report": report}))


def _number(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return text
