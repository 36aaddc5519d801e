"""The files of format 1, which held each attribute under its own name."""

from regretless.core.schema import State
from regretless.core.seeds import seed_of_format_1


def attributes_from_format_1(old: State) -> State:
    return {name.strip("_"): value for name, value in old.items()}


def lspi_from_format_1(old: State) -> State:
    return attributes_from_format_1(old) | {"seed": seed_of_format_1(old["seed"])}
