"""A result of the main job as JSON. Numbers that are not finite become null."""

import math
from dataclasses import asdict
from typing import Any

from regretless.intervals import Estimate
from regretless.report.offline_summary import Summary


def render(summary: Summary) -> dict[str, Any]:
    result, judgement = summary.result, summary.judgement
    record: dict[str, Any] = {}
    if judgement:
        record = {name: _estimate(estimate) for name, estimate in summary.estimates.items()}
        record |= {"verdict": judgement.verdict, "coverage": asdict(judgement.coverage)}
        record["rules"] = [asdict(rule) for rule in judgement.rules]
    if isinstance(result, Estimate):
        record |= _estimate(result)
    columns = summary.setting.columns
    used = {"roles": columns.roles, "state": columns.state, "left_out": columns.left_out}
    record |= vars(summary.setting) | {"columns": used, "notes": result.notes}
    return record | ({"truth": summary.truth} if summary.truth else {})


def _estimate(estimate: Estimate) -> dict[str, float | None]:
    figures = {"value": estimate.value, "low": estimate.low, "high": estimate.high}
    return {name: figure if math.isfinite(figure) else None for name, figure in figures.items()}
