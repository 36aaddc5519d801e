"""The commands of the main job."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

import regretless as rl
from regretless.cli import console
from regretless.cli.options import (
    Discount,
    Json,
    Level,
    LogPath,
    Report,
    Roles,
    Scheduler,
    Seed,
    Spelling,
    Workers,
    with_flags,
)
from regretless.cli.questions import Baseline, Budget, CostFlags, SpendFlags, amounts, policy_file
from regretless.core.checks import check_count
from regretless.core.errors import InputError
from regretless.parallel.cluster import connected

if TYPE_CHECKING:
    from regretless.offline import Evaluation, Improvement


def demo(seed: Seed = 0, json: Json = False, report: Report = Path("regretless-demo.html")) -> None:
    """Improve a made-up log of subscribers, and compare the result with the known truth."""
    console.check_outputs([report], [])
    with console.progress("Making a log"):
        import numpy as np

        from regretless.envs.subscriptions import subscriptions

        world, rng = subscriptions(), np.random.default_rng(check_count("seed", seed))
        result = rl.improve(rl.read_log(world.sample(rng)[0]), discount=world.discount, seed=seed)
        policies = world.behaviour, world.tabulate(result.policy, rng)
        baseline, value = (float(world.start @ world.values(policy)) for policy in policies)
    truth = {"baseline": baseline, "value": value, "gain": value - baseline}
    _finish(result, json, report, truth=truth)


@with_flags(Roles, Spelling)
def evaluate(
    log: LogPath,
    policy: Annotated[
        str | None,
        Option(
            metavar="FILE|ACTION|COLUMN",
            help="A saved policy or bandit, one action always, or a column of a rule's choices.",
        ),
    ] = None,
    baseline: Baseline = None,
    costs: CostFlags = None,
    spend: SpendFlags = None,
    discount: Discount = 0.99,
    level: Level = 0.95,
    seed: Seed = 0,
    workers: Workers = None,
    scheduler: Scheduler = None,
    json: Json = False,
    report: Report = None,
    **reading: Any,
) -> None:
    """What is the logged policy worth, or another one?"""
    console.check_outputs([report], [log, policy_file(policy), policy_file(baseline)])
    with console.progress("Reading the log"), connected(scheduler) as client:
        judged, usual = _named_policy(policy), _named_policy(baseline)
        table = rl.read_log(log, **reading, stream=True if client else None)
        result = rl.evaluate(
            table,
            policy=judged,
            baseline=usual,
            costs=amounts("costs", costs),
            spend=amounts("spend", spend),
            discount=discount,
            level=level,
            seed=seed,
            workers=workers,
            client=client,
        )
    _finish(result, json, report)


@with_flags(Roles, Spelling)
def improve(
    log: LogPath,
    out: Annotated[Path | None, Option(metavar="FILE", help="Save the new policy.")] = None,
    discount: Discount = 0.99,
    level: Level = 0.95,
    exploration: Annotated[float, Option(help="Share of decisions left as they were.")] = 0.01,
    baseline: Baseline = None,
    costs: CostFlags = None,
    budget: Budget = None,
    spend: SpendFlags = None,
    depth: Annotated[
        int | None, Option(help="Learn a tree of at most so many levels, from 1 to 4.")
    ] = None,
    sql: Annotated[Path | None, Option(metavar="FILE", help="Write the tree as SQL.")] = None,
    seed: Seed = 0,
    workers: Workers = None,
    scheduler: Scheduler = None,
    json: Json = False,
    report: Report = None,
    **reading: Any,
) -> None:
    """Learn a better policy from a log, and say whether it really is better."""
    if sql and depth is None:
        raise InputError("--sql writes a tree; give --depth too")
    console.check_outputs([out, sql, report], [log, policy_file(baseline)])
    with console.progress("Reading the log"), connected(scheduler) as client:
        table = rl.read_log(log, **reading, stream=True if client else None)
        result = rl.improve(
            table,
            discount=discount,
            level=level,
            exploration=exploration,
            baseline=_named_policy(baseline),
            costs=amounts("costs", costs),
            budget=budget,
            spend=amounts("spend", spend),
            depth=depth,
            seed=seed,
            workers=workers,
            client=client,
        )
    _finish(result, json, report, out, sql)


@with_flags(Spelling)
def act(
    policy: Annotated[Path, Argument(metavar="POLICY", help="From `improve` or `inverse`.")],
    table: Annotated[str, Argument(metavar="TABLE", help="A row for each decision to make.")],
    out: Annotated[Path | None, Option(metavar="FILE", help="Default: CSV on the screen.")] = None,
    seed: Annotated[int | None, Option(help="Repeat the draws. Default: fresh ones.")] = None,
    key: Annotated[
        list[str] | None,
        Option(metavar="COLUMN", help="Rows with the same key get the same draw in every run."),
    ] = None,
    effects: Annotated[
        bool, Option("--effects", help="Add each action's expected lead over the baseline.")
    ] = False,
    workers: Workers = None,
    scheduler: Scheduler = None,
    **reading: Any,
) -> None:
    """Choose an action for each row, and record its propensity for the next round of learning."""
    console.check_outputs([out], [policy, table])
    with console.progress("Choosing actions"), connected(scheduler) as client:
        from regretless.report.words import listed, printable

        sink = out or console.data_output()
        unseen = rl.act(
            _load_policy(policy),
            table,
            sink,
            seed=seed,
            key=key or None,
            effects=effects,
            workers=workers,
            client=client,
            **reading,
        )
    for column, labels in unseen.items():
        note = f"Note: column {column!r} has labels that the log did not: {listed(labels, 5)}"
        print(printable(note), file=sys.stderr)


def _named_policy(text: str | None) -> object:
    """The policy in a file; or else the name itself, of an action or a column."""
    path = policy_file(text)
    return text if path is None else _load_policy(path, "provenance")


def _load_policy(path: Path, needs: str = "inputs") -> Any:
    model = rl.load(path)
    if not hasattr(model, needs):
        raise InputError(
            f"{path} holds a {type(model).__name__}; give a file from `improve --out` or "
            "`inverse --out`"
        )
    return model


def _finish(
    result: "Evaluation | Improvement",
    json: bool,
    report: Path | None,
    out: Path | None = None,
    sql: Path | None = None,
    truth: dict[str, float] | None = None,
) -> None:
    from regretless.report.offline import page, record, summary, terminal

    shown = summary.report(result, truth)
    writers = {report: lambda path: path.write_text(page.render(shown), "utf-8")}
    if isinstance(result, rl.offline.Improvement):
        writers[out] = result.policy.save
        writers[sql] = lambda path: path.write_text(result.policy.to_sql() + "\n", "utf-8")
    console.write_outputs(writers)
    if json:
        console.show_json(record.render(result, truth))
    else:
        console.show(terminal.render(shown, {"Policy": out, "SQL": sql, "Report": report}))
