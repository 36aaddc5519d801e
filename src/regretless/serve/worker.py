"""What one process holds of a store: its copies of the models, and its share of the upkeep.

Upkeep is to take up a swap, settle the overdue, learn, and renew tallies and snapshots. It needs no
thread, as every call does a slice of it. Whoever calls a `Worker` holds its database's lock.
"""

import logging
import time
from contextlib import suppress
from typing import Any

import orjson

from regretless.core.errors import InputError
from regretless.core.forks import each_after_fork
from regretless.logs.store.database import Database, StoreError
from regretless.logs.store.layout import StoreState, experiments
from regretless.serve import ledger, versions
from regretless.serve.holdout import FixedActions, Holdout, check_alike
from regretless.serve.tally import StoreTallies
from regretless.serve.versions import PackedModel, Replica

_UPKEEP_SECONDS = 0.05  # so also how stale a worker's model may be
_TALLY_SECONDS, _TALLY_ROWS = 2.0, 2 * ledger.SLICE  # the stored tallies are renewed after either

notes = logging.getLogger("regretless")


class Worker:
    """`control` is a `PackedModel`, one or more actions, or None if `share` is 0.

    `features` are the user's own feature code, which a policy needs to be loaded.
    """

    state: StoreState  # as it was last seen
    experiment: int
    holdout: Holdout

    def __init__(
        self,
        database: Database,
        model: PackedModel | None,
        control: Any,
        share: float,
        features: list[object],
    ) -> None:
        self.database, self.features = database, features
        self.replicas: list[Replica] = []  # the model's, and then the control's if it is a model
        self._control, self._share = control, share
        self._upkeep_due = self._tally_due = 0.0
        self._unloadable = self._tallied = self._unkept_rows = 0
        self._control_version = self._launch(model)
        self._take_up(self.replica(self.state.serving))
        _enrol(self)

    @property
    def serving(self) -> Replica:
        if not self.replicas:
            self._take_up(self.replica(self.state.serving))
        return self.replicas[0]

    def has_stored(self, state: StoreState, rows: int) -> None:
        """Note a transaction of decisions or rewards, and the state that it left."""
        self._unkept_rows += rows
        if state.serving != self.state.serving or self._unkept_rows >= ledger.SLICE:
            self._upkeep_due = 0.0
        self.state = state

    def keep_up(self) -> bool:
        """Do the upkeep that is due, in step with what was stored. Return whether more is left."""
        try:
            for _ in range(1 + self._unkept_rows // ledger.SLICE):
                is_due = time.monotonic() >= self._upkeep_due
                is_behind = self._upkeep() if is_due else self._follow()
        except InputError as error:
            self._upkeep_due, is_behind = time.monotonic() + 1, False
            notes.warning("Upkeep is put off: %s", error)
        return is_behind

    def catch_up(self) -> None:
        """Do all the upkeep that is due now. What other workers add meanwhile may be left."""
        is_behind, state = self._upkeep(fully=True), self.state
        oldest = min([state.summed, *(each.learned for each in self.replicas if each.learns)])
        for _ in range(2 + (state.decisions - oldest) // ledger.SLICE):
            is_behind = is_behind and self._upkeep(fully=True)

    def serve(self, version: int, *, is_new: bool) -> None:
        """Bring a version up to date here, and only then hand it to the other workers."""
        replica = self.replica(version)
        for control in self.replicas[1:]:
            check_alike(replica.model, control.model)
        self.catch_up()
        replica.save_up_to(self.state.settled)
        with self.database.writing():
            self.state = StoreState.read(self.database)
            versions.start_serving(self.database, self.state, version, is_return=not is_new)
        self._take_up(replica)

    def save_learners(self) -> None:
        """Give every bandit that may be at work a snapshot that has learned all that is settled."""
        with self.database.reading():
            self.state = StoreState.read(self.database)
            wanted = versions.learners_at_work(self.database, self.state)
        held = {replica.version: replica for replica in self.replicas}
        for version in {*held, *wanted}:
            (held.get(version) or self.replica(version)).save_up_to(self.state.settled)

    def replica(self, version: int) -> Replica:
        """Load a version. If it is a policy on the user's features, try the latest code first."""
        for features in self.features[:0:-1]:
            with suppress(InputError):
                return Replica(self.database, version, features)
        return Replica(self.database, version, next(iter(self.features), None))

    def _launch(self, model: PackedModel | None) -> int | None:
        """Settle which version serves, and return the version of the control if it is a model."""
        database = self.database
        control = self._control if isinstance(self._control, PackedModel) else None
        with database.reading():  # a mere restart writes nothing
            self.state = state = StoreState.read(database)
            is_same = model is None or model.is_version(database, state.launched)
            known = None if control is None else control.known_version(database, is_control=True)
        if model is None and not state.serving:
            raise InputError(f"{database.name} has no model yet; give one")
        if is_same and (control is None or known):
            return known
        with database.writing():
            self.state = state = StoreState.read(database)
            if model is not None and not model.is_version(database, state.launched):
                versions.launch(database, state, model)
            if control is None:
                return None
            known = control.known_version(database, is_control=True)
            return known or control.add(database, state.settled, is_control=True)

    def _take_up(self, replica: Replica) -> None:
        """Serve this copy from now on. If that fails, the present one goes on."""
        replicas, described = [replica], dict[str, object]()
        control: Replica | FixedActions | None = None
        if self._control_version is not None:
            replicas += self.replicas[1:] or [self.replica(self._control_version)]
            check_alike(replica.model, replicas[1].model)
            control, described = replicas[1], {"version": self._control_version}
        elif self._control is not None:
            control = FixedActions(self._control, replica.model)
            described = {"actions": control.actions}
        continuous = versions.is_continuous(replica.model)
        terms = replica.version, orjson.dumps(described).decode(), self._share, int(continuous)
        self.experiment = self._experiment(terms)
        self.replicas, self.holdout = replicas, Holdout(replica, control, self._share, continuous)

    def _experiment(self, terms: tuple[int, str, float, int]) -> int:
        """The number of the experiment with these terms, which is added if it is new."""
        for transaction in (self.database.reading, self.database.writing):
            with transaction():
                known = experiments(self.database)
                if number := next((n for n, row in known.items() if row[1:] == terms), 0):
                    break
                if transaction == self.database.writing:
                    statement = "INSERT INTO regretless_experiments VALUES (?, ?, ?, ?, ?, NULL)"
                    self.database.rows(statement, number := len(known) + 1, *terms)
        return number

    def _follow(self) -> bool:
        are_behind = [replica.follow(self.state.settled) for replica in self.replicas]
        if any(are_behind):
            self._upkeep_due = 0.0
        return any(are_behind)

    def _upkeep(self, *, fully: bool = False) -> bool:
        database, now = self.database, time.time()
        self._upkeep_due, self._unkept_rows = time.monotonic() + _UPKEEP_SECONDS, 0
        with database.reading():
            self.state = StoreState.read(database)
            is_behind = bool(ledger.overdue(database, now, 1))
        if self.state.serving not in (self.serving.version, self._unloadable):
            self._take_up_swap()
        if is_behind:
            with database.writing():
                state = StoreState.read(database)
                is_behind = ledger.settle_overdue(database, state, now) == ledger.SLICE
            self.state = state
        is_behind |= self._follow()
        news = self.state.decisions + self.state.settled - self._tallied
        if news and (fully or news >= _TALLY_ROWS or time.monotonic() >= self._tally_due):
            is_behind |= self._renew_tallies()
        for replica in self.replicas:
            replica.save_if_due()
        if is_behind:
            self._upkeep_due = 0.0
        return is_behind

    def _take_up_swap(self) -> None:
        try:
            self._take_up(self.replica(self.state.serving))
        except StoreError:
            raise
        except InputError as error:
            self._unloadable = self.state.serving
            notes.warning("Version %d goes on serving here: %s", self.serving.version, error)

    def _renew_tallies(self) -> bool:
        with self.database.writing():
            tallies, is_behind = (
                StoreTallies(self.database, state := StoreState.read(self.database)),
                True,
            )
            for _ in range(2 * _TALLY_ROWS // ledger.SLICE):
                is_behind = is_behind and tallies.advance()
            tallies.save()
        self.state = state
        if not is_behind:
            self._tallied = state.decisions + state.settled
            self._tally_due = time.monotonic() + _TALLY_SECONDS
        return is_behind

    def _drop_replicas(self) -> None:
        self.replicas, self._upkeep_due = [], 0.0


# A forked child loads the models again, so that it draws its own numbers.
_enrol = each_after_fork(Worker._drop_replicas)
