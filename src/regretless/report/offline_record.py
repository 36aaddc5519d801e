"""A result of the main job as JSON. Numbers that are not finite become null."""

from dataclasses import asdict
from typing import Any

from regretless.core.intervals import Estimate
from regretless.report.offline_summary import Summary
from regretless.report.words import figures


def render(summary: Summary) -> dict[str, Any]:
    result, judgement = summary.result, summary.judgement
    record: dict[str, Any] = {}
    if judgement:
        record = {name: figures(estimate) for name, estimate in summary.estimates.items()}
        record |= {"verdict": judgement.verdict, "coverage": asdict(judgement.coverage)}
        record["rules"] = [asdict(rule) for rule in judgement.rules]
    if isinstance(result, Estimate):
        record |= figures(result)
    columns = summary.setting.columns
    used = {"roles": columns.roles, "state": columns.state, "left_out": columns.left_out}
    record |= vars(summary.setting) | {"columns": used, "notes": result.notes}
    return record | ({"truth": summary.truth} if summary.truth else {})
