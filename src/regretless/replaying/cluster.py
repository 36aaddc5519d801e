"""Replay on Dask. Workers read the files; only learners and sums travel.

A learner must meet the rounds in order, so learners run side by side, each through legs of the
log. After each leg it comes back, and so a lost worker costs one leg. A frozen learner has no
order to keep, and its legs run side by side too.
"""

import logging
import pickle
import zlib
from functools import partial
from typing import TYPE_CHECKING

import cloudpickle

from regretless.parallel.cluster import DaskExecutor
from regretless.replaying.files import Piece, Pieces, Reader
from regretless.replaying.replayer import Replayer, ReplaySums, feed
from regretless.replaying.survey import Past

if TYPE_CHECKING:
    from distributed import Client, Future

_LEG_ROUNDS, _LEAST_LEGS = 2**20, 4

progress = logging.getLogger("regretless")


class Workers:
    def __init__(self, client: "Client") -> None:
        self.dask = DaskExecutor(client)
        self.map, self.threads = self.dask.in_order, self.dask.threads()

    def replay(self, replayers: list[Replayer], log: Pieces, pasts: list[Past]) -> None:
        """`pasts` has what precedes each piece, and then the whole log."""
        if replayers[0].is_frozen:
            self._replay_frozen(replayers, log, pasts)
            return
        count, legs = min(self.threads, len(replayers)), _legs(pasts, _LEAST_LEGS)
        teams = [replayers[first::count] for first in range(count)]
        packed, done = [_packed(team) for team in teams], [0] * count
        running: dict[Future, int] = {}

        def start(team: int) -> None:
            pieces = log.pieces[legs[done[team]]]
            (future,) = self.dask.start(partial(_learn, packed[team], log.read, pieces), [[]])
            running[future] = team

        try:
            for team in range(count):
                start(team)
            while running:
                ready = self.dask.first_finished(running)
                while ready:
                    team = running.pop(future := ready.pop())
                    packed[team], done[team] = self.dask.result(future), done[team] + 1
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
        legs = [(pasts[leg.start], log.pieces[leg]) for leg in _legs(pasts, 2 * self.threads)]
        task = partial(_judge, _packed(replayers), log.read)
        for done, tallies in enumerate(self.map(task, legs), 1):
            for replayer, tally in zip(replayers, tallies, strict=True):
                replayer.tally.extend(tally)
            progress.info("Replaying: %d0%%", 10 * done // len(legs))


def _legs(pasts: list[Past], least: int) -> list[slice]:
    """Runs of pieces: about so many, or more where they would be too long."""
    legs, first, rounds = [], 0, min(_LEG_ROUNDS, pasts[-1].rounds // least)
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


def _fed(replayers: list[Replayer], read: Reader, pieces: list[Piece]) -> list[Replayer]:
    for part in Pieces(pieces, read).parts():
        feed(replayers, part)
    return replayers


def _learn(state: bytes, read: Reader, pieces: list[Piece]) -> bytes:
    return _packed(_fed(_unpacked(state), read, pieces))


def _judge(state: bytes, read: Reader, leg: tuple[Past, list[Piece]]) -> list[ReplaySums]:
    (past, pieces), replayers = leg, _unpacked(state)
    for replayer in replayers:
        replayer.start_after(past)
    return [replayer.tally for replayer in _fed(replayers, read, pieces)]
