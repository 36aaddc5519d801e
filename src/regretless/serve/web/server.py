"""Run the application under Uvicorn, in one process or several."""

import logging
import multiprocessing
import os
import signal
import socket
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from regretless.core.checks import check_count
from regretless.core.errors import InputError
from regretless.core.extras import require
from regretless.serve.decider import Decider
from regretless.serve.monitoring import checked_terms
from regretless.serve.web.access import checked_token, is_loopback
from regretless.serve.web.app import DecisionApp

_GRACE_SECONDS = 10  # for the requests under way when the server is told to stop
_BACKLOG = 2048


def run_server(
    deciding: dict[str, Any],
    showing: dict[str, Any],
    *,
    host: str,
    port: int,
    workers: int,
    announce: Callable[[str, int], object],
) -> None:
    """Serve until Ctrl-C or SIGTERM. The two dicts are keywords of `Decider` and `DecisionApp`.

    `announce` is given the address and the model's version, once requests can be sent.
    """
    uvicorn, workers = (
        require("uvicorn", "serve"),
        check_count("workers", workers, least=1, most=256),
    )
    checked_terms(showing["level"], showing["reward_range"])
    if checked_token(showing["token"]) is None and not is_loopback(host):
        raise InputError(
            f"other machines could reach {host or 'every address'}, so that needs a token; set "
            "REGRETLESS_TOKEN, or give --token"
        )
    with _listening(host, check_count("port", port, most=65_535)) as listener:
        decider = Decider(**deciding)
        version, port = decider.version, listener.getsockname()[1]
        app: Any = partial(DecisionApp, decider, **showing)
        if workers > 1:
            decider.close()
            app = partial(_worker_app, deciding | {"model": None}, showing)
        config = uvicorn.Config(
            app,
            factory=True,
            workers=workers,
            lifespan="on",
            ws="none",
            log_level="warning",
            access_log=False,
            proxy_headers=False,
            server_header=False,
            date_header=False,
            backlog=_BACKLOG,
            timeout_graceful_shutdown=_GRACE_SECONDS,
            timeout_worker_healthcheck=120,  # a first call may have to compile
        )
        # Uvicorn raises the signal again once it has shut down, and that is no failure.
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        with decider, suppress(KeyboardInterrupt):
            announce(f"http://{f'[{host}]' if ':' in host else host}:{port}", version)
            if workers > 1:
                require("uvicorn.supervisors", "serve").Multiprocess(config, [listener]).run()
            else:
                _log_warnings()
                uvicorn.Server(config).run([listener])


def _listening(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=_BACKLOG)
    except (OSError, TypeError) as error:
        raise InputError(
            f"cannot listen on {host}, port {port}: {error}; choose another --port or --host"
        ) from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # its connections inherit this
    return listener


def _worker_app(deciding: dict[str, Any], showing: dict[str, Any]) -> DecisionApp:
    threading.Thread(target=_end_with_parent, daemon=True).start()
    _log_warnings()
    return DecisionApp(Decider(**deciding), **showing)


def _end_with_parent() -> None:
    """A worker whose supervisor was killed would otherwise keep the port for ever."""
    if (parent := multiprocessing.parent_process()) is not None:
        parent.join()
        os.kill(os.getpid(), signal.SIGTERM)


def _log_warnings() -> None:
    logging.basicConfig(format="%(asctime)s %(message)s", level=logging.WARNING)
