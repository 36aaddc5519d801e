"""The command line. Every run is a new process, so each figure is a cold start."""

import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

import regretless as rl
from everything_cases import inverse, offline, questions, serve
from everything_cases.case import CALLS, Case, Given, Work, scratch
from everything_cases.logs import written
from everything_cases.timing import python


def command(name: str, arguments: Callable[[Given], list], unit: str, *sizes: int) -> Case:
    def prepare(given: Given) -> Work:
        return partial(python, "-m", "regretless", name.split()[0], *arguments(given))

    return Case(f"commands.{name}", prepare, sizes, unit, cold=False)


def saved(given: Given) -> Path:
    offline.policy(given.seed).save(path := scratch("policy.rl"))
    return path


def model(given: Given) -> Path:
    rl.envs.random_mdp(given.size, seed=given.seed).save(path := scratch("model.rl"))
    return path


def repairs(given: Given) -> Path:
    inverse.repairs(given).write_csv(path := scratch("repairs.csv"))
    return path


def questioning(given: Given) -> list:
    options = ["--baseline", "none", "--costs", "mail=0.1,call=0.3", "--budget", 0.05, "--depth", 2]
    return [written(given, length=1), *options, "--report", scratch("report.html")]


def pricing(given: Given) -> list:
    questions.prices(given).write_csv(path := scratch("prices.csv"))
    return [path, "--continuous"]


def recommending(given: Given) -> list:
    questions.clicks(given, 3).write_csv(path := scratch("lists.csv"))
    questions.catalogue(given.seed).write_csv(items := scratch("items.csv"))
    return [path, "--items", items, "--slot", "position", "--cluster", "request"]


def tuning(given: Given) -> list:
    program = [sys.executable, "-S", "-c", "print({x})"]
    return ["--param", "x=0..1", "--budget", given.size, "--", *program]


CASES = [
    command("--help", lambda g: [], "run", 1),
    command("demo", lambda g: ["--report", scratch("demo.html")], "run", 1),
    command("evaluate", lambda g: [written(g)], "rows", 400, 8000),
    command("improve", lambda g: [written(g), "--discount", 0.9], "rows", 400, 8000),
    command(
        "act", lambda g: [saved(g), written(g), "--out", scratch("acted.csv")], "rows", 1, 8000
    ),
    command("improve budget and tree", questioning, "rows", 8000),
    command("improve amounts", pricing, "rows", 8000),
    command("improve lists", recommending, "rows", 8001),
    command("act with effects", lambda g: [saved(g), written(g), "--effects"], "rows", 8000),
    Case("commands.serve", serve.over_http, (1,), "round", calls=CALLS, cold=False),
    command("monitor", lambda g: [serve.filled(g)], "decisions", 20, 1000),
    command(
        "store", lambda g: ["prune", serve.filled(g), "--before", "2000-01-01"], "decisions", 1000
    ),
    command("bandit", lambda g: [written(g, length=1)], "rows", 100, 2000),
    command("solve", lambda g: [model(g)], "states", 10, 2000),
    command(
        "explore", lambda g: ["riverswim", "--runs", 4, "--steps", g.size], "steps", 100, 20_000
    ),
    command("inverse", lambda g: [repairs(g), "--ends", "cut"], "rows", 500, 5000),
    command("warm", lambda g: ["regression"], "run", 1),
    command("tune", tuning, "trials", 20),
    command("traffic", lambda g: ["2x2", "--hours", 1, "--runs", 3, "--seconds", 600], "run", 1),
]
