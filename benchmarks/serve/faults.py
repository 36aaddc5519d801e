"""Kill the server, fill its disk and crash its database under load, and count what was lost.

    .ci/postgres uv run --all-extras benchmarks/serve/faults.py

Clients decide and reward all the time, and send a reward again until it is acknowledged. `lost`
counts acknowledged decisions and rewards that the store lacks or has otherwise. `doubled` counts
ids that were given twice, and rewards that the bandit learned more or less than once. The disk is
a limit on the size of the server's files; `--small` names a small file system to fill instead.
"""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))
import harness

# isort: split
import os
import random
import resource
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from http.client import HTTPException
from typing import NamedTuple

from serve.servers import Client, Server, scratch_store

import regretless as rl

CLIENTS = 4


class Audit(NamedTuple):
    decisions: int
    rewards: int
    refused: int  # requests that failed, and so had to be sent again
    lost: int
    doubled: int


class Load:
    """Clients that remember all that a server acknowledged."""

    def __init__(self, port: int) -> None:
        self.port, self.refused, self.stopping = port, 0, False
        self.decisions: list[tuple[str, str, float, float]] = []  # id, action, propensity, x
        self.rewards: dict[str, float] = {}
        self.threads = [threading.Thread(target=self._work, daemon=True) for _ in range(CLIENTS)]
        for thread in self.threads:
            thread.start()

    def _work(self) -> None:
        client, rng = Client(self.port), random.Random()

        def until_answered(path: str, body: dict) -> dict:
            nonlocal client
            while True:
                with suppress(OSError, HTTPException):
                    if (answer := client.post(path, body)).status == 200:
                        return answer.body
                    assert answer.status == 503, answer
                self.refused += 1
                client.connection.close()
                time.sleep(0.02)
                client = Client(self.port)

        while not self.stopping:
            x, reward = rng.random(), rng.random()
            made = until_answered("/decide", {"context": {"x": x}})
            self.decisions.append((made["id"], made["action"], made["propensity"], x))
            if until_answered("/reward", {"id": made["id"], "reward": reward})["status"] != "late":
                self.rewards[made["id"]] = reward

    def run_for(self, decisions: int) -> None:
        wanted = len(self.decisions) + decisions
        _wait_until(lambda: len(self.decisions) >= wanted)

    def until_refused(self) -> None:
        wanted = self.refused + 5 * CLIENTS
        _wait_until(lambda: self.refused >= wanted)

    def stop(self) -> None:
        self.stopping = True
        for thread in self.threads:
            thread.join()

    def audit(self, store: str) -> Audit:
        table = rl.read_log(store).table.select("id", "action", "propensity", "x", "reward")
        stored = {row[0]: row for row in table.rows()}
        lost = sum(stored.get(d[0]) != (*d, self.rewards.get(d[0])) for d in self.decisions)
        with rl.Decider(None, store) as decider:
            doubled = abs(decider.model.learned_ - len(self.rewards))
        doubled += len(self.decisions) - len({decision[0] for decision in self.decisions})
        return Audit(len(self.decisions), len(self.rewards), self.refused, lost, doubled)


def _wait_until(holds: Callable[[], bool]) -> None:
    deadline = time.monotonic() + 300
    while not holds():
        assert time.monotonic() < deadline, "the server makes no progress"
        time.sleep(0.002)


def _server(folder: Path, store: str) -> Server:
    rl.bandits.EpsilonGreedy(arms=["a", "b", "c"]).save(model := folder / "model.rl")
    return Server(model, "--store", store, "--wait", 10**6, "--control", "a")


def kills(folder: Path, store: str, count: int) -> Audit:
    server, rng = _server(folder, store), random.Random(0)
    try:
        load = Load(server.port)
        for _ in range(count):
            load.run_for(rng.randrange(10, 120))
            server.kill()
            server = _server(folder, store)
            load.port = server.port
        load.stop()
    finally:
        server.kill()
    return load.audit(store)


def full_disks(folder: Path, store: str, count: int, small: Path | None = None) -> Audit:
    with _server(folder, store) as server:
        load, probe = Load(server.port), server.client

        def limit(size: int) -> None:
            resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (size, -1))

        for _ in range(count):
            load.run_for(20)
            if small is None:
                limit(os.path.getsize(f"{store}-wal") // 2)
            else:
                with suppress(OSError), open(small / "filler", "wb", buffering=0) as filler:
                    while filler.write(bytes(4096)):
                        pass
            load.until_refused()
            limit(-1) if small is None else (small / "filler").unlink()
            _wait_until(lambda: probe().get("/healthz").status == 200)
        load.run_for(20)
        load.stop()
    return load.audit(store)


def database_crashes(folder: Path, store: str, count: int, crash: Callable[[], object]) -> Audit:
    with _server(folder, store) as server:
        load = Load(server.port)
        for _ in range(count):
            load.run_for(50)
            crash()
        load.run_for(50)
        load.stop()
    return load.audit(store)


def main() -> None:
    cases = ["kill", "disk", "kill-postgres", "crash-postgres"]
    options = harness.options(__doc__, cases, kills=100, faults=10, small="")
    rows = []
    for case in options.cases:
        kind = "postgres" if case.endswith("postgres") else "sqlite"
        if kind == "postgres" and "REGRETLESS_POSTGRES_CRASH" not in os.environ:
            continue
        small = Path(options.small) if options.small and case == "disk" else None
        count = options.kills if case == "kill" else options.faults
        with (
            tempfile.TemporaryDirectory() as name,
            scratch_store(kind, small or Path(name)) as store,
        ):
            if case.startswith("kill"):
                fault, audit = "`kill -9`", kills(Path(name), store, count)
            elif case == "disk":
                fault, audit = "full disk", full_disks(Path(name), store, count, small)
            else:
                crash = partial(subprocess.check_call, [os.environ["REGRETLESS_POSTGRES_CRASH"]])
                fault, audit = "database crash", database_crashes(Path(name), store, count, crash)
        rows.append([fault, kind, count, *audit])
    harness.table(["fault", "store", "times", *Audit._fields], rows)


if __name__ == "__main__":
    main()
