# /// script
# requires-python = ">=3.11,<3.14"
# dependencies = ["regretless[serve]", "fastapi", "vowpalwabbit==9.11.*"]
# [tool.uv.sources]
# regretless = { path = "../..", editable = true }
# ///
"""Requests a second of `regretless serve`, which stores every decision before it answers.

    uv run benchmarks/serve/throughput.py      # on Linux, with wrk on the PATH

One process serves, and wrk asks on the loopback, with 30 arms and a context of ten fields. The peer
is FastAPI, Vowpal Wabbit and SQLite, with the same journal and the same wait for the disk. The
empty handler reads the body and answers, on the same Uvicorn. The last column divides by the
server's processor time, which other work disturbs less, but which leaves out the wait for the disk.
"""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))
import harness

# isort: split
import json
import multiprocessing
import os
import socket
import sqlite3
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from uuid import uuid4

import numpy as np
from serve.servers import Client, Server

import regretless as rl

ARMS = [f"a{arm}" for arm in range(30)]
CONTEXT = {f"x{j}": j / 7 for j in range(5)} | {f"c{j}": f"v{j}" for j in range(5)}
SCRIPT = f"""
wrk.method, wrk.body = "POST", '{json.dumps({"context": CONTEXT})}'
wrk.headers["Content-Type"] = "application/json"
function done(run, latency)
    print(run.requests, run.duration, latency:percentile(50), latency:percentile(99),
        run.errors.status + run.errors.timeout)
end
"""


def empty_app(folder: Path) -> Callable:
    async def app(scope: dict, receive: Callable, send: Callable) -> None:
        await receive()
        headers = [(b"content-type", b"application/json"), (b"content-length", b"2")]
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        await send({"type": "http.response.body", "body": b"{}"})

    return app


def peer_app(folder: Path) -> Callable:
    from bandits.decide import Wabbit
    from fastapi import FastAPI, Request, Response

    app, wabbit = FastAPI(), Wabbit("arms", 0)
    database = sqlite3.connect(folder / "peer.db", isolation_level=None)
    database.executescript(
        "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;"
        "CREATE TABLE decisions (id, time, context, action, propensity, reward)"
    )

    @app.post("/decide")
    async def decide(request: Request) -> Response:
        context = (await request.json())["context"]
        ((place, chance),), _ = wabbit.decide(context, None)
        row = uuid4().hex, time.time(), json.dumps(context), ARMS[place], chance
        database.execute("INSERT INTO decisions VALUES (?, ?, ?, ?, ?, NULL)", row)
        return Response(json.dumps({"id": row[0], "action": row[3], "propensity": chance}))

    return app


def _run(make: Callable, folder: Path, listener: socket.socket) -> None:
    import uvicorn

    quiet = dict.fromkeys(("access_log", "proxy_headers", "server_header", "date_header"), False)
    config = uvicorn.Config(make(folder), lifespan="off", ws="none", log_level="error", **quiet)
    uvicorn.Server(config).run([listener])


@contextmanager
def other_server(make: Callable, folder: Path) -> Iterator[tuple[int, int]]:
    """Its port and its process's id."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        context = multiprocessing.get_context("fork")
        (process := context.Process(target=_run, args=(make, folder, listener))).start()
        try:
            yield listener.getsockname()[1], process.pid
        finally:
            process.terminate()
            process.join()


def processor_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def load(port: int, pid: int, script: Path, connections: int, seconds: int) -> list[float]:
    command = ["wrk", "-t1", f"-c{connections}", f"-d{seconds}", "--timeout", "30", "-s", script]
    before = processor_seconds(pid)
    printed = subprocess.check_output([*command, f"http://127.0.0.1:{port}/decide"], text=True)
    count, micros, median, tail, failures = map(float, printed.splitlines()[-1].split())
    assert not failures, printed
    return [
        count / micros * 1e6,
        median / 1e3,
        tail / 1e3,
        count / (processor_seconds(pid) - before),
    ]


def main() -> None:
    options = harness.options(__doc__, ["all"], connections=32, seconds=3, repeats=3)
    with tempfile.TemporaryDirectory() as name, ExitStack() as stack:
        (script := (folder := Path(name)) / "post.lua").write_text(SCRIPT)
        servers = {
            "FastAPI + VW + SQLite": stack.enter_context(other_server(peer_app, folder)),
            "an empty handler": stack.enter_context(other_server(empty_app, folder)),
        }
        rl.bandits.FastLinUCB(arms=ARMS).save(model := folder / "model.rl")
        ours = stack.enter_context(Server(model, "--store", folder / "decisions.db"))
        servers = {"`regretless serve`": (ours.port, ours.process.pid)} | servers
        for port, _ in servers.values():
            assert Client(port).post("/decide", {"context": CONTEXT}).status == 200
        runs = [
            [load(*each, script, options.connections, options.seconds) for each in servers.values()]
            for _ in range(options.repeats)
        ]
    header = ["server", "requests a second", "median, ms", "99%, ms", "a processor second"]
    harness.table(header, ([n, *row] for n, row in zip(servers, np.median(runs, 0), strict=True)))


if __name__ == "__main__":
    main()
