"""Replay a bandit on a log: what would it have earned?"""

import logging
import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from regretless.bandits.offers.logs import as_bandit_log
from regretless.core.checks import check_fraction
from regretless.core.errors import InputError
from regretless.core.files import PathLike
from regretless.logs import Log, LogFiles
from regretless.logs.bandit import BanditLog
from regretless.logs.streaming.batches import Mapper
from regretless.parallel.threads import using_workers
from regretless.replaying.cluster import Workers
from regretless.replaying.files import (
    READING,
    Options,
    Piece,
    Pieces,
    Reader,
    pieces_of_files,
    pieces_of_log,
)
from regretless.replaying.order import Glimpse
from regretless.replaying.replayer import Replay, Replayable, Replayer, feed
from regretless.replaying.survey import Past, Survey

if TYPE_CHECKING:
    from distributed import Client

_Whole = PathLike | Log | LogFiles | BanditLog
LogSource = _Whole | Iterable[_Whole] | Callable[[], Iterable[BanditLog]]

progress = logging.getLogger("regretless")


def replay(
    bandit: Replayable,
    log: LogSource,
    *,
    learn: str = "all",
    level: float = 0.95,
    workers: int | None = None,
    client: "Client | None" = None,
    **reading: object,
) -> Replay:
    """Let `bandit` decide each round of `log`, in order, and then learn. It is left trained.

    log: a file, folder, glob or list of files, which is read in parts; a `BanditLog`; what
        `read_log` gives; or the parts that `stream_bandit_log` gives.
    learn: "all" learns from every logged round, as a warm start does. "matched" learns only where
        it chose the logged arm, thinned to make the log uniform, and so meets what it would have
        met live, in a shorter run. "none" judges it as it stands.
    workers: the most threads to use on this machine.
    client: a Dask client, whose workers then read the files.
    reading: for files, the options of `read_log` or of `read_bandit_log`.

    The bandit's own predictions are the model of the doubly robust value.
    """
    level = check_fraction("level", level, zero=False, one=False)
    replayer, notes = Replayer(bandit, learn), list[str]()
    if isinstance(log, Iterator) and client is None and not reading:
        glimpse = Glimpse()
        for part in _parts_of(log):
            replayer.weigh(replayer.evidence(part))
            replayer.add(part)
            glimpse = glimpse.then(Glimpse.of(part))
        glimpse.refuse_sorted("the stream")
    else:
        with using_workers(workers, client):
            (surveyed := SurveyedLog(log, client, reading)).replay([replayer])
        notes = [*surveyed.survey.notes(), *surveyed.pieces.notes]
    result = replayer.tally.result(level)
    return replace(result, notes=(*result.notes, *notes))


class SurveyedLog:
    """A log that has been read through once, so that its faults show before anything learns."""

    def __init__(self, log: LogSource, client: "Client | None", reading: Options) -> None:
        if unknown := sorted(reading.keys() - READING):
            raise InputError(f"there is no option {unknown[0]!r}; check its spelling")
        self.workers = None if client is None else Workers(client)
        self.mapped: Mapper = map if self.workers is None else self.workers.map
        if _names_files(log):
            self.pieces = pieces_of_files(log, reading, self.mapped, remote=client is not None)
        elif client is not None or reading:
            name = "client" if client is not None else next(iter(reading))
            raise InputError(f"{name}= is for a log in files; give its path, or leave that out")
        elif isinstance(log, Log):
            self.pieces = pieces_of_log(log)
        elif isinstance(log, Iterator):
            raise InputError("a stream can be read only once; give a function that starts it")
        else:
            self.pieces = Pieces([log if callable(log) else list(_parts_of(log)).copy], _started)
        self.survey, self.pasts = Survey(), [Past()]
        for survey in self.mapped(partial(_surveyed, self.pieces.read), self.pieces.pieces):
            self.survey.add(survey)
            self.pasts.append(self.survey.past)
        first, *others = self.survey.sources or ["the log"]
        self.source = self.pieces.source or first + " and others" * bool(others)
        if not self.survey.past.rounds:
            raise InputError(
                f"{self.source} has no rounds with a reward; log each action's outcome and "
                "probability"
            )
        if not self.pieces.is_in_order:
            self.survey.glimpse.refuse_sorted(self.source)

    def replay(self, replayers: list[Replayer]) -> None:
        for replayer in replayers:
            if replayer.provenance is not None:
                look = partial(_evidence, replayer, self.pieces.read)
                replayer.weigh(sum(self.mapped(look, self.pieces.pieces), np.zeros(())))
        if self.workers is not None:
            self.workers.replay(replayers, self.pieces, self.pasts)
            return
        for part in self.pieces.parts():
            feed(replayers, part)
            progress.info(
                "Replaying: %d0%%", 10 * replayers[0].past.rounds // self.pasts[-1].rounds
            )


def _names_files(log: object) -> bool:
    names = log if isinstance(log, list | tuple) else [log]
    are_paths = bool(names) and all(isinstance(name, str | os.PathLike) for name in names)
    return are_paths or isinstance(log, LogFiles)


def _parts_of(log: object) -> Iterator[BanditLog]:
    parts = log if isinstance(log, Iterable) and not isinstance(log, str | bytes) else [log]
    return map(as_bandit_log, parts)


def _started(start: Callable[[], object]) -> Iterator[BanditLog]:
    return _parts_of(start())


def _surveyed(read: Reader, piece: Piece) -> Survey:
    return Survey.of(read(piece))


def _evidence(replayer: Replayer, read: Reader, piece: Piece) -> np.ndarray:
    return sum(map(replayer.evidence, read(piece)), np.zeros(()))
