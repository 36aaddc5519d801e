"""Replay on Dask. Workers read the files; only learners and sums travel.

A learner must meet the rounds in order, so learners run side by side, each through legs of the
log. After each leg it comes back, and so a lost worker costs one leg. A frozen learner has no
order to keep, and its legs run side by side too.
"""

import logging
import pickle
import warnings
import zlib
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

import cloudpickle

from regretless.core.extras import require
from regretless.logs.bandit import BanditLog
from regretless.parallel.cluster import check_client, naming_losses
from regretless.replaying.files import Pieces
from regretless.replaying.replayer import Replayer, Tally, feed
from regretless.replaying.survey import Past

LEG_ROUNDS = 2**20
Reader = Callable[[Any], Iterator[BanditLog]]

progress = logging.getLogger("regretless")


class Workers:
    def __init__(self, client: Any) -> None:
        self.client, self.threads = client, check_client(client)

    def map(self, task: Callable[[Any], Any], items: Iterable[Any]) -> Iterator[Any]:
        """Results in order, with only a few waiting at a time."""
        running: deque[Any] = deque()
        try:
            for item in items:
                running.append(self._submit(partial(task, item)))
                if len(running) > 4 * max(self.threads, 2):
                    yield self._result(running.popleft())
            while running:
                yield self._result(running.popleft())
        finally:
            running.clear()  # Dask drops the tasks that nobody waits for

    def replay(self, replayers: list[Replayer], log: Pieces, pasts: list[Past]) -> None:
        """`pasts` has what precedes each piece, and then the whole log."""
        if replayers[0].is_frozen:
            self._replay_frozen(replayers, log, pasts)
            return
        count, legs = min(self.threads or 2, len(replayers)), _legs(pasts, LEG_ROUNDS)
        teams = [replayers[first::count] for first in range(count)]
        packed, done = [_packed(team) for team in teams], [0] * count
        running: dict[Any, int] = {}
        wait = require("distributed", "dask").wait

        def start(team: int) -> None:
            pieces = log.pieces[legs[done[team]]]
            running[self._submit(partial(_learn, packed[team], log.read, pieces))] = team

        try:
            for team in range(count):
                start(team)
            while running:
                with naming_losses(), self.client.as_current():
                    ready = wait(list(running), return_when="FIRST_COMPLETED").done
                while ready:
                    team = running.pop(future := ready.pop())
                    packed[team], done[team] = self._result(future), done[team] + 1
                    if done[team] < len(legs):
                        start(team)
                progress.info("Replaying: %d0%%", 10 * sum(done) // (count * len(legs)))
        finally:
            running.clear()
        for team_replayers, state in zip(teams, packed, strict=True):
            for own, trained in zip(team_replayers, _unpacked(state), strict=True):
                own.bandit.__setstate__(trained.bandit.__getstate__())
                own.past, own.tally = trained.past, trained.tally

    def _replay_frozen(self, replayers: list[Replayer], log: Pieces, pasts: list[Past]) -> None:
        rounds = min(LEG_ROUNDS, pasts[-1].rounds // (2 * max(self.threads, 1)))
        legs = [(pasts[leg.start], log.pieces[leg]) for leg in _legs(pasts, rounds)]
        task = partial(_judge, _packed(replayers), log.read)
        for done, tallies in enumerate(self.map(task, legs), 1):
            for replayer, tally in zip(replayers, tallies, strict=True):
                replayer.tally.extend(tally)
            progress.info("Replaying: %d0%%", 10 * done // len(legs))

    def _submit(self, task: Callable[[], Any]) -> Any:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")  # a learner, and meant
            return self.client.submit(task, pure=False)

    def _result(self, future: Any) -> Any:
        with naming_losses():
            return future.result()


def _legs(pasts: list[Past], rounds: int) -> list[slice]:
    """Runs of pieces, each of at least this many rounds where it can be."""
    legs, first = [], 0
    for last in range(1, len(pasts)):
        if pasts[last].rounds - pasts[first].rounds >= rounds or last == len(pasts) - 1:
            legs.append(slice(first, last))
            first = last
    return legs


def _packed(replayers: list[Replayer]) -> bytes:
    """As bytes, so that a task that is run again starts from the same state."""
    return zlib.compress(cloudpickle.dumps(replayers), 1)


def _unpacked(state: bytes) -> list[Replayer]:
    return pickle.loads(zlib.decompress(state))


def _fed(replayers: list[Replayer], read: Reader, pieces: list[Any]) -> list[Replayer]:
    for part in Pieces(pieces, read).parts():
        feed(replayers, part)
    return replayers


def _learn(state: bytes, read: Reader, pieces: list[Any]) -> bytes:
    return _packed(_fed(_unpacked(state), read, pieces))


def _judge(state: bytes, read: Reader, leg: tuple[Past, list[Any]]) -> list[Tally]:
    (past, pieces), replayers = leg, _unpacked(state)
    for replayer in replayers:
        replayer.start_after(past)
    return [replayer.tally for replayer in _fed(replayers, read, pieces)]
