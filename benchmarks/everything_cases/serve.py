"""Decisions that are stored before they return, in an SQLite file: from Python and over HTTP."""

import json
import re
import subprocess
import sys
from contextlib import closing
from functools import cache, partial
from http.client import HTTPConnection
from pathlib import Path
from time import perf_counter
from typing import Any
from uuid import uuid4

import regretless as rl
from everything_cases.case import CALLS, Case, Given, Spent, Work, each, scratch
from everything_cases.questions import result, states

ACTIONS = ["none", "mail", "call"]


def model(kind: str, seed: int) -> Any:
    if kind == "bandit":
        return rl.bandits.LinUCB(arms=ACTIONS, seed=seed)
    return result("labels", seed).policy


def new_path(suffix: str = ".db") -> Path:
    return scratch(uuid4().hex + suffix)


def contexts(count: int, seed: int) -> list[dict]:
    return states(Given(count, seed)).drop("customer").to_dicts()


def rounds(kind: str, given: Given) -> Work:
    decider = rl.Decider(model(kind, given.seed), new_path(), control="none")
    return each(lambda c: decider.reward(decider.decide(c).id, 1.0), contexts(CALLS, given.seed))


def fill(store: Path, requests: list[dict], seed: int) -> None:
    with rl.Decider(model("bandit", seed), store, control="none", holdout=0.2) as decider:
        made = zip(decider.decide_many(requests), requests, strict=True)
        decider.reward_many((d.id, float((d.action == "call") == (c["age"] > 50))) for d, c in made)


def batches(given: Given) -> Work:
    requests = contexts(given.size, given.seed)
    return lambda: fill(new_path(), requests, given.seed)


@cache
def filled(given: Given) -> Path:
    fill(store := new_path(), contexts(given.size, given.seed), given.seed)
    return store


def export(given: Given) -> Work:
    decider = rl.Decider(None, filled(given))
    return lambda: decider.export(new_path(".parquet"))


def over_http(given: Given) -> Work:
    """The clock's time for one client's requests. The server's start is not counted."""
    model("bandit", given.seed).save(saved := new_path(".rl"))
    requests = contexts(CALLS, given.seed)

    def work() -> Spent:
        command = [sys.executable, "-m", "regretless", "serve", saved, "--port", "0"]
        with subprocess.Popen([*command, "--store", new_path()], stdout=subprocess.PIPE) as server:
            try:
                if not (port := re.search(rb"127\.0\.0\.1:(\d+)", server.stdout.readline())):
                    raise RuntimeError("the server did not start")
                return _time_requests(int(port[1]), requests)
            finally:
                server.terminate()

    return work


def _time_requests(port: int, requests: list[dict]) -> Spent:
    with closing(HTTPConnection("127.0.0.1", port, timeout=120)) as connection:

        def post(path: str, **body: object) -> dict:
            connection.request("POST", path, json.dumps(body), {"Content-Type": "application/json"})
            if (answer := connection.getresponse()).status != 200:
                raise RuntimeError(answer.read().decode())
            return json.load(answer)

        post("/reward", id=post("/decide", context=requests[0])["id"], reward=1)
        start = perf_counter()
        for context in requests:
            post("/reward", id=post("/decide", context=context)["id"], reward=1)
        return Spent(perf_counter() - start)


ROUND = {"sizes": (1,), "unit": "round", "calls": CALLS, "cold": False}
STORED = {"sizes": (20, 1000), "unit": "decisions", "cold": False}
CASES = [
    Case("serve.Decider round, bandit", partial(rounds, "bandit"), **ROUND | {"cold": True}),
    Case("serve.Decider round, policy", partial(rounds, "policy"), **ROUND),
    Case("serve.Decider in batches", batches, **STORED),
    Case("serve.Decider export", export, **STORED),
    Case("serve.monitor", lambda g: partial(rl.monitor, filled(g)), **STORED),
    Case(
        "serve.monitor a candidate",
        lambda g: partial(rl.monitor, filled(g), policy="call"),
        **STORED,
    ),
    Case("serve.read_log of a store", lambda g: partial(rl.read_log, filled(g)), **STORED),
]
