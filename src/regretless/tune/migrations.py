"""Upgrades of the tuner's objects in older files."""

from regretless.core.schema import State


def study_from_version_1(fields: State) -> State:
    """The options were one dict, and each end a list."""
    options, ends = fields.pop("options"), [tuple(end) for end in fields["ends"]]
    return fields | options | {"ends": ends, "generator": None}


def study_from_version_2(fields: State) -> State:
    """Trials had no steps or curve."""
    return fields | {"ends": [(*end, 0, ()) for end in fields["ends"]]}


def parameter_from_version_1(fields: State) -> State:
    """Parameters had no conditions."""
    return fields | {"conditions": ()}
