"""Start `regretless serve` on the loopback and talk to it, for the benchmarks and the tests."""

import json
import multiprocessing
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http.client import HTTPConnection
from pathlib import Path
from typing import Any, NamedTuple, Self
from uuid import uuid4


class Answer(NamedTuple):
    status: int
    body: Any  # parsed, if it is JSON
    headers: dict[str, str]


class Client:
    """One connection, which is kept open."""

    def __init__(self, port: int) -> None:
        self.connection = HTTPConnection("127.0.0.1", port, timeout=120)

    def get(self, path: str, headers: dict[str, str] | None = None) -> Answer:
        return self.request("GET", path, None, headers)

    def post(self, path: str, body: object, headers: dict[str, str] | None = None) -> Answer:
        raw = json.dumps(body).encode() if isinstance(body, dict | list) else body
        return self.request("POST", path, raw, headers)

    def request(self, method: str, path: str, body: Any, headers: dict[str, str] | None) -> Answer:
        self.connection.request(method, path, body, headers or {})
        response = self.connection.getresponse()
        text, is_json = response.read(), "json" in response.getheader("content-type", "")
        return Answer(
            response.status, json.loads(text) if is_json else text, dict(response.headers)
        )


class Server:
    """The command, in a process that is forked from one that has done the imports."""

    def __init__(self, *arguments: object) -> None:
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload(["regretless.cli", "regretless.serve.web.server", "uvicorn"])
        lines, printed = context.Pipe(duplex=False)
        words = ["serve", *map(str, arguments), "--port", "0"]
        self.process = context.Process(target=_command, args=(words, printed))
        self.process.start()
        printed.close()
        with lines, open(lines.fileno(), closefd=False) as output:
            first = output.readline()
        if not first:
            raise RuntimeError("the server did not start")
        self.address = first.split()[4]
        self.port = int(self.address.rpartition(":")[2])

    def client(self) -> Client:
        return Client(self.port)

    def stop(self, number: int = signal.SIGTERM) -> int | None:
        """Send a signal to the server's first process, and return how it ended."""
        if self.process.is_alive():
            os.kill(self.process.pid, number)
        self.process.join(30)
        return self.process.exitcode

    def kill(self) -> None:
        """`kill -9` the server and its workers."""
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.join()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        if self.stop() is None:
            self.kill()


def _command(words: list[str], printed: Any) -> None:
    from regretless.cli import main

    os.setpgid(0, 0)
    sys.stdin = None  # Uvicorn would hand its descriptor to workers that lack it
    sys.stdout = open(printed.fileno(), "w", closefd=False)  # noqa: SIM115
    sys.argv = ["regretless", *words]
    main()


@contextmanager
def scratch_store(kind: str, folder: Path) -> Iterator[str]:
    """A new "sqlite" store in the folder, or a "postgres" one in a schema of its own."""
    if kind == "sqlite":
        yield str(folder / f"{uuid4().hex}.db")
        return
    import psycopg

    url, name = os.environ["REGRETLESS_POSTGRES"], f"store_{uuid4().hex}"
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute(f"CREATE SCHEMA {name}")
    try:
        settings = f"options=-csearch_path%3D{name}&application_name={name}"
        yield f"{url}{'&' if '?' in url else '?'}{settings}"
    finally:
        with psycopg.connect(url, autocommit=True) as connection:
            connection.execute(f"DROP SCHEMA {name} CASCADE")
