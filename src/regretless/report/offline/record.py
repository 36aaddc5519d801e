"""A result of the main job as JSON: every field, with null for a number that is not finite."""

from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np
import polars as pl

from regretless.offline import Evaluation, Judgement
from regretless.policies import Policy, TreePolicy
from regretless.report import words
from regretless.report.offline.headline import headline
from regretless.report.offline.phrases import Wording


def render(result: Evaluation | Judgement, truth: dict[str, float] | None = None) -> dict[str, Any]:
    """The setting's fields stand beside the result's, as do those of an evaluation's judgement."""
    say = Wording(result, truth)
    record = {"headline": "".join(headline(say))} | _plain(result.setting)
    record["columns"]["state"] = list(result.columns.state)
    record["action_kind"] = record.pop("actions")  # the judgement has a field of that name too
    if say.judgement:
        record |= {"verdict": say.judgement.verdict} | _plain(say.judgement)
        record["rules"] = record["comparison"].pop("rules")
    if isinstance(result, Evaluation):
        record |= words.figures(result) | {"notes": list(result.notes)}
    record.pop("setting", None)
    return record | ({"truth": truth} if truth else {})


def _plain(value: Any) -> Any:
    if isinstance(value, Policy):
        rule = {"rule": str(value), "sql": value.to_sql()} if isinstance(value, TreePolicy) else {}
        return {"actions": _plain(value.actions), "state": list(value.state)} | rule
    if is_dataclass(value):
        return {field.name: _plain(getattr(value, field.name)) for field in fields(value)}
    if isinstance(value, Mapping):
        return {_plain(key): _plain(part) for key, part in value.items()}
    if isinstance(value, pl.DataFrame):
        return _plain(value.to_dicts())
    if isinstance(value, np.ndarray | np.generic):
        return _plain(value.tolist())
    if isinstance(value, list | tuple):
        return [_plain(part) for part in value]
    return words.finite(value) if isinstance(value, float) else value
