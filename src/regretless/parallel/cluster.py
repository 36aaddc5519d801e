"""Reach a Dask cluster."""

import logging
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from typing import Any

from regretless.core.errors import InputError
from regretless.core.extras import require

_PATIENCE, _WORKER_PATIENCE = 5, 30  # seconds


@contextmanager
def connected(scheduler: str | None) -> Iterator[Any]:
    """A client of the scheduler at this address, or None if there is no address."""
    if scheduler is None:
        yield None
        return
    distributed = require("distributed", "dask")
    try:
        client = distributed.Client(scheduler, timeout=_PATIENCE, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"no Dask scheduler answers at {scheduler!r}; start one with `dask scheduler`, and "
            "give the address that it prints, such as tcp://127.0.0.1:8786"
        ) from error
    with client:
        try:
            client.wait_for_workers(1, timeout=_WORKER_PATIENCE)
        except TimeoutError:
            raise InputError(
                f"the Dask scheduler at {scheduler!r} has no worker; start one with "
                f"`dask worker {scheduler}`"
            ) from None
        yield client


def check_client(client: Any) -> int:
    """Return how many threads its workers have now."""
    if not isinstance(client, require("distributed", "dask").Client) or client.asynchronous:
        raise InputError(f"client is {client!r:.80}; give a blocking distributed.Client")
    if client.status != "running":
        raise InputError(f"client is {client.status}; connect a new one")
    with naming_losses():
        threads = sum(client.nthreads().values())
    if not threads:
        logging.getLogger("regretless").warning("The cluster has no workers; waiting for one")
    return threads


@contextmanager
def naming_losses() -> Iterator[None]:
    """Explain the losses that Dask cannot make good."""
    distributed = require("distributed", "dask")
    try:
        yield
    except distributed.KilledWorker as error:
        raise InputError(
            "several Dask workers died on the same part of the job; give each more memory"
        ) from error
    except (CancelledError, OSError) as error:
        raise InputError("the Dask scheduler was lost; start it, and run this again") from error
