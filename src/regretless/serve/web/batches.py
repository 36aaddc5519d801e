"""Store the requests that arrive together in one transaction, with one wait for the disk.

The transaction runs on the event loop itself, and the next batch gathers in the sockets meanwhile.
A thread would have to win the interpreter's lock back after every row.
"""

import asyncio
import logging
import time

from regretless.core.errors import InputError
from regretless.logs.store.database import StoreError
from regretless.serve.decider import Decider
from regretless.serve.requests import Draft, Feedback
from regretless.serve.web.metrics import Histogram

_FULL = 256  # requests in a batch

notes = logging.getLogger("regretless")


class Batcher:
    """Each `store_` method returns a future, which is done once the request is durable."""

    def __init__(self, decider: Decider) -> None:
        self.latencies = Histogram()  # of the transactions
        self.is_failing = False
        self._decider = decider
        self._drafts: list[tuple[Draft, asyncio.Future]] = []
        self._feedback: list[tuple[Feedback, asyncio.Future]] = []

    def store_decision(self, draft: Draft) -> "asyncio.Future[None]":
        future = self._join()
        self._drafts.append((draft, future))
        return future

    def store_reward(self, feedback: Feedback) -> "asyncio.Future[str]":
        future = self._join()
        self._feedback.append((feedback, future))
        return future

    def _join(self) -> asyncio.Future:
        if not self._drafts and not self._feedback:
            self._loop = asyncio.get_running_loop()
            self._loop.call_soon(self._gather, 0)
        return self._loop.create_future()

    def _gather(self, before: int) -> None:
        """Commit once a turn of the loop has brought no further request. That waits for nobody."""
        if before < (count := len(self._drafts) + len(self._feedback)) < _FULL:
            self._loop.call_soon(self._gather, count)
        else:
            self._commit()

    def _commit(self) -> None:
        drafts, feedback, began = self._drafts, self._feedback, time.perf_counter()
        self._drafts, self._feedback = [], []
        results: list[object] = [None] * len(drafts)
        try:
            results += self._decider.commit([d for d, _ in drafts], [f for f, _ in feedback])
            self.is_failing = False
        except Exception as error:  # noqa: BLE001  Every request of the batch must hear of it.
            if isinstance(error, StoreError) and not self.is_failing:
                notes.warning("Requests are refused until this passes: %s", error)
                self.is_failing = True
            results = [error] * (len(drafts) + len(feedback))
        self.latencies.observe(time.perf_counter() - began)
        for (_, future), result in zip([*drafts, *feedback], results, strict=True):
            if future.cancelled():
                continue
            if isinstance(result, Exception):
                future.set_exception(result)
            else:
                future.set_result(result)
        self._loop.call_soon(self._keep_up)  # after the answers have gone out

    def _keep_up(self) -> None:
        try:
            self._decider.keep_up()
        except InputError:  # it has been closed meanwhile
            return
