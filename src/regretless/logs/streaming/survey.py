"""What no piece of a log can tell alone: the number of rows, the columns and the actions."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, Self

import polars as pl

from regretless.logs.building import WholeLog
from regretless.logs.log_files import LogFiles
from regretless.logs.roles import find_roles, read_actions
from regretless.tables.joining import Header, JointSchema, joined
from regretless.tables.labels import holds_single_values, read_labels
from regretless.tables.limits import MOST_ACTIONS
from regretless.tables.table import Table


class PieceSurvey(NamedTuple):
    """What is noted of some rows as they are read."""

    rows: int
    header: Header
    actions: Table | None  # has the first row of each distinct action

    @classmethod
    def of(cls, table: Table, roles: dict[str, str]) -> Self:
        frame, actions = table.frame, None
        for name in (roles[role] for role in ("action", "episode") if role in roles):
            if not holds_single_values(frame[name]):
                read_labels(table, name)  # refuses it
        if "action" in roles and frame.height:
            firsts = frame[roles["action"]].arg_unique().head(MOST_ACTIONS + 1).to_numpy()
            actions = replace(table, frame=frame[roles["action"]].to_frame()).take(firsts)
        return cls(frame.height, Header.of(table), actions)


def combined(files: LogFiles, surveys: Sequence[PieceSurvey]) -> tuple[JointSchema, WholeLog]:
    """Check that the pieces agree, and return what they show of the whole log."""
    schema = JointSchema.of(survey.header for survey in surveys)
    header = Table(pl.DataFrame(schema=schema.types), files.source)
    roles = files.roles | find_roles(header, files.options)  # JSON may show a column late
    distinct = [survey.actions for survey in surveys if survey.actions is not None]
    labels = read_actions(joined(distinct), roles["action"])[0] if distinct else ()
    return schema, WholeLog(sum(survey.rows for survey in surveys), roles, labels)
