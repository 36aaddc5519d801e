"""A policy or a bandit at work: every decision is stored, and later joined with its reward."""

import logging
import os
import time
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any, Self

import orjson

from regretless.core.checks import check_count, check_flag, check_fraction, check_positive
from regretless.core.errors import InputError
from regretless.core.files import PathLike
from regretless.core.storage import load
from regretless.logs.store.database import StoreError
from regretless.logs.store.layout import Branch, StoreState, open_store
from regretless.serve import archive, ledger, requests, versions
from regretless.serve.holdout import FixedActions, check_alike
from regretless.serve.monitoring import Range, Watch, checked_terms, read_watch
from regretless.serve.requests import Context, Decision, Draft, Feedback, RewardStatus
from regretless.serve.versions import PackedModel
from regretless.serve.worker import Worker

notes = logging.getLogger("regretless")


class Decider:
    """Makes decisions, stores each before it returns it, and joins the rewards that follow.

    model: a policy, a bandit, or the path of a saved one. The store keeps a copy, and the copy
        learns. To open a store again with the same model, or with None, goes on where it left off,
        swaps included. A different model is swapped in.
    store: an SQLite file, which is made if need be, or a postgresql:// URL.
    wait: the seconds after which a decision with no reward settles at `default_reward`.
    control: an action, a list of actions or another model, which gets the share `holdout` of the
        decisions, by default 5%. `monitor` compares the model with it.
    key: the field of a context that says whose decision it is. A key always gets the same side.
    sync: whether each write waits for the disk. Without that it survives a crash of this program,
        but a power cut can take the latest writes.

    Any number of threads and processes may share a store, and a `Decider` may cross a fork.

    >>> import tempfile, regretless as rl
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     bandit = rl.bandits.UCB1(arms=["call", "mail"])
    ...     with rl.Decider(bandit, store=f"{folder}/decisions.db") as decider:
    ...         decision = decider.decide({"age": 34})
    ...         decider.reward(decision.id, 1.0), decider.reward(decision.id, 1.0)
    ('counted', 'repeated')
    """

    def __init__(
        self,
        model: Any = None,
        store: PathLike = "decisions.db",
        *,
        wait: float = 600.0,
        holdout: float | None = None,
        control: Any = None,
        key: str | None = None,
        default_reward: float = 0.0,
        sync: bool = True,
    ) -> None:
        self._wait = check_positive("wait", wait, zero=True)
        self._default_reward = requests.checked_reward("default_reward", default_reward)
        share, sync = _checked_holdout(holdout, control), check_flag("sync", sync)
        if key is not None and not isinstance(key, str):
            raise InputError(f"key is {key!r:.80}; give the name of a field of the context")
        self._key_field, self._is_closed = key, False
        model, control = _loaded(model), control if share else None
        control = load(control) if isinstance(control, os.PathLike) else control
        packed, features = (
            None if model is None else PackedModel.of(model),
            _features(control, model),
        )
        if hasattr(control, "save"):
            if model is not None:
                check_alike(model, control)
            control = PackedModel.of(control)
        elif control is not None:
            FixedActions(control, model)  # so that it is refused before the store changes
        self._database = database = open_store(store, create=model is not None, sync=sync)
        self._lock = database.lock
        try:
            self._worker = Worker(database, packed, control, share, features)
        except BaseException:
            database.close()
            raise
        self._catch_up_if_possible()

    def decide(
        self,
        context: Context | None = None,
        allowed: Iterable[Any] | None = None,
        *,
        k: int | None = None,
        key: object = None,
    ) -> Decision:
        """Draw an action, or with `k` a list of them, as the model's `decide` does, and store it.

        `key` says whose decision it is, if the context does not.
        """
        with self._lock:
            self.keep_up()
            draft = self.draw(context, allowed, k, key)
            self.commit([draft], [])
        return draft.decision

    def reward(self, id: str, reward: float | Sequence[float], *, slot: int | None = None) -> str:
        """Store what a decision earned. Return "counted", or else "repeated" or "late".

        For a list, give a reward for each slot; or one number, which its slots share evenly; or one
        `slot`'s reward, counting from 0. The other slots then have until `wait` has passed.
        """
        (status,) = self.commit([], [requests.checked_feedback(id, reward, slot)])
        if isinstance(status, InputError):
            raise status
        self.keep_up()
        return status

    def decide_many(
        self,
        contexts: Iterable[Context],
        allowed: Iterable[Any] | None = None,
        *,
        k: int | None = None,
    ) -> list[Decision]:
        """`decide` for each context. All are stored or none, with one wait for the disk."""
        offer = None if allowed is None else requests.checked_offer(allowed)
        with self._lock:
            self.keep_up()
            drafts = [self.draw(context, offer, k, None) for context in contexts]
            self.commit(drafts, [])
        return [draft.decision for draft in drafts]

    def reward_many(self, rewards: Mapping[str, Any] | Iterable[tuple[str, Any]]) -> list[str]:
        """`reward` for each pair of an id and a reward. If one is refused, none is stored."""
        pairs = rewards.items() if isinstance(rewards, Mapping) else rewards
        feedback = [requests.checked_feedback(id, reward) for id, reward in pairs]
        statuses = self.commit([], feedback, whole=True)
        self.keep_up()
        return list(map(str, statuses))

    def status(self, *, level: float = 0.95, reward_range: Range | None = None) -> Watch:
        """What `monitor` says of the store."""
        terms = checked_terms(level, reward_range)
        self._check_open()
        with self._database.reading():
            return read_watch(self._database, *terms)

    def swap(self, model: Any, *, learn_past: bool = False) -> int:
        """Serve another model, in every worker, and return its version.

        A bandit learns the rewards that settle from now on; with `learn_past`, first all those in
        the store.
        """
        packed = PackedModel.of(model := _loaded(model))
        with self._lock:
            self._check_open()
            self._worker.features += _features(model)
            with self._database.writing():
                learned = 0 if learn_past else StoreState.read(self._database).settled
                version = packed.add(self._database, learned)
            self._worker.serve(version, is_new=True)
        return version

    def rollback(self, version: int | None = None) -> int:
        """Serve the version that the present one replaced, or this `version`, and return it.

        A bandit first learns the rewards that settled while it was away.
        """
        wanted = None if version is None else check_count("version", version, least=1)
        with self._lock:
            self._check_open()
            with self._database.reading():
                state = StoreState.read(self._database)
                wanted = versions.earlier_version(self._database, state, wanted)
            self._worker.serve(wanted, is_new=False)
        return wanted

    def export(
        self, path: PathLike, *, before: datetime | float | None = None, prune: bool = False
    ) -> int:
        """Write old decisions to a new Parquet file, which `read_log` reads. Return how many.

        Those are the ones made `before` a time, by default all, up to the first that is awaited.
        With `prune`, they are deleted from the store once the file is on the disk.
        """
        archive.check_export_name(path)
        last = self._last_before(before)
        count = archive.export(self._database, path, last)
        if prune:
            self._prune(last)
        return count

    def prune(self, before: datetime | float) -> int:
        """Delete what `export` would write, and return how many. Models and gains are kept."""
        return self._prune(self._last_before(requests.checked_time("before", before)))

    @property
    def model(self) -> Any:
        """The model that is serving. A bandit has learned every settled reward."""
        with self._lock:
            if not self._is_closed:
                self._worker.catch_up()
            return self._worker.serving.model

    @property
    def version(self) -> int:
        """The version of the model that this worker is serving."""
        with self._lock:
            if not self._is_closed:
                self.keep_up()
            return self._worker.serving.version

    def close(self) -> None:
        """Save what the models have learned, so that the next start is quick, and disconnect."""
        with self._lock:
            if not self._is_closed:
                self._catch_up_if_possible(save=True)
                self._is_closed = True
                self._database.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"Decider({self._database.name})"

    # The steps of `decide` and `reward`, for a server that stores many requests at once.

    def draw(self, context: object, allowed: object, k: object, key: object) -> Draft:
        """Check a request and decide it. Nobody may act on the decision until it is committed."""
        fields = requests.checked_context(context)
        context_json = requests.as_json("context", fields)
        if k is not None:
            k = check_count("k", k, least=1, most=requests.LONGEST_LIST)
        if key is None and self._key_field is not None:
            key = _field(fields, self._key_field)
        unit = None if key is None or key == "" else requests.checked_key(key)
        with self._lock:
            worker, replica = self._worker, self._worker.serving
            if allowed is None and not replica.learns:
                allowed = replica.model.offer_in(fields)
            offer = None if allowed is None else requests.checked_offer(allowed)
            offer_json = None if offer is None else requests.as_json("allowed", offer)
            branch, action, propensity = worker.holdout.draw(
                fields, offer, k, unit, worker.state.salt
            )
            head = worker.experiment, int(branch), unit, 0 if k is None else len(action)
        drawn = orjson.dumps(action).decode(), orjson.dumps(propensity).decode()
        decision = Decision("", action, propensity, replica.version, branch is Branch.CONTROL)
        return Draft(decision, (*head, context_json, offer_json, *drawn))

    def commit(
        self, drafts: Sequence[Draft], feedback: Sequence[Feedback], *, whole: bool = False
    ) -> list[RewardStatus | InputError]:
        """Store decisions and rewards in one transaction, and return what became of each reward.

        With `whole`, a reward that is refused is raised, and nothing is stored.
        """
        database, statuses = self._database, []
        with self._lock:
            self._check_open()
            with database.writing():
                state, now = StoreState.read(database), time.time()
                if drafts:
                    ledger.add_decisions(
                        database, state, drafts, now, self._wait, self._default_reward
                    )
                if feedback:
                    statuses = ledger.add_rewards(database, state, feedback, now)
                for status in statuses if whole else ():
                    if isinstance(status, InputError):
                        raise status
            self._worker.has_stored(state, len(drafts) + len(feedback))
        return statuses

    def keep_up(self) -> bool:
        """Do a slice of the upkeep that is due, and return whether more is left.

        `decide` and `reward` call this. A server also calls it while it is idle.
        """
        with self._lock:
            self._check_open()
            return self._worker.keep_up()

    def check_store(self, *, writing: bool = False) -> None:
        """Raise a `StoreError` if the store cannot be read, or with `writing` be written."""
        with self._database.writing() if writing else self._database.reading():
            state = StoreState.read(self._database)
            for step in (1, -1) if writing else ():  # SQLite skips a write that changes nothing
                state.late += step
                state.write(self._database, "late")

    def _check_open(self) -> None:
        if self._is_closed:
            raise InputError("this Decider is closed; open another on its store")

    def _catch_up_if_possible(self, save: bool = False) -> None:
        try:
            self._worker.catch_up()
            for replica in self._worker.replicas if save else ():
                replica.save()
        except StoreError as error:
            notes.warning("Upkeep is put off, and nothing is lost: %s", error)

    def _last_before(self, before: datetime | float | None) -> int:
        moment = None if before is None else requests.checked_time("before", before)
        with self._lock:
            self._check_open()
            self._worker.catch_up()
            return archive.last_before(self._database, self._worker.state, moment)

    def _prune(self, last: int) -> int:
        with self._lock:
            self._worker.save_learners()
        return archive.prune(self._database, last)


def _features(*models: object) -> list[object]:
    return [code for code in map(versions.user_features, models) if code is not None]


def _loaded(model: Any) -> Any:
    return load(model) if isinstance(model, str | os.PathLike) else model


def _checked_holdout(holdout: object, control: object) -> float:
    if holdout is None:
        return 0.0 if control is None else 0.05
    share = check_fraction("holdout", holdout, one=False)
    if share and control is None:
        raise InputError(
            f"holdout is {share:g}, but there is no control; give an action or a model"
        )
    return share


def _field(context: Context, name: str) -> object:
    """The value of a field, which may be nested: `user.id` is also the `id` in `user`."""
    if name in context or "." not in name:
        return context.get(name)
    outer, _, inner = name.partition(".")
    return _field(context[outer], inner) if isinstance(context.get(outer), Mapping) else None
