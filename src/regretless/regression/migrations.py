"""Read the regressions in files of format 1."""

from regretless.core.schema import State


def least_squares_from_format_1(old: State) -> State:
    return {"ridge": old["ridge"], "count": old["count_"], "factor": old["_factor"]}


def stochastic_from_format_1(old: State) -> State:
    settings = old["settings"]
    return {name: settings[name] for name in ("ridge", "steps", "decay", "patience", "seed")} | {
        "adaptive": bool(settings["growth"]),
        "step_size": settings["size"],
        "descent": old["descent"],
    }
