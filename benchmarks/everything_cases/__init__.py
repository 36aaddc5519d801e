"""The cases of `everything.py`, a file for each room. Each has a list, `CASES`.

A file imports rooms and peers only inside its functions, so that a cold start pays for no others.
"""

from importlib import import_module

from everything_cases.case import Case

ROOMS = (
    "value",
    "control",
    "regression",
    "features",
    "bandits",
    "mdp",
    "envs",
    "explore",
    "inverse",
    "labelling",
    "tune",
    "logs",
    "offline",
    "questions",
    "serve",
    "traffic",
    "commands",
)


def cases(room: str) -> list[Case]:
    return import_module(f"everything_cases.{room}").CASES
