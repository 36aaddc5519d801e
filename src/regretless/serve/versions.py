"""The versions of a model in a store, and each worker's own copy of one."""

import logging
import tempfile
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple, Self

import orjson
import safetensors

from regretless.bandits import ContextualContinuum, Continuum
from regretless.core.errors import InputError
from regretless.core.seeds import seed_or_fresh
from regretless.core.storage import Saveable, load
from regretless.logs.store.database import Database, StoreError
from regretless.logs.store.layout import DECISION_COLUMNS, StoredDecision, StoreState
from regretless.serve.ledger import SLICE

# A snapshot is taken once a restart would spend this many seconds on learning again, or ten times
# what a snapshot costs if that is more.
_MOST_RELEARNING = 0.5

notes = logging.getLogger("regretless")


class PackedModel(NamedTuple):
    """A model as a store keeps it."""

    kind: str
    fingerprint: str  # the same for two models that differ only in their random draws
    learns: bool
    contents: bytes

    @classmethod
    def of(cls, model: object) -> Self:
        if not isinstance(model, Saveable) or not hasattr(model, "decide"):
            raise InputError(
                f"the model is a {type(model).__name__}; give a policy, or a bandit that has "
                "`decide`, or the path of a saved one"
            )
        with _scratch_file() as path:
            model.save(path)
            load(path, features=user_features(model), seed=0).save(path)
            with safetensors.safe_open(path, framework="numpy") as opened:
                fingerprint = opened.metadata()["sha256"]
            contents = zlib.compress(path.read_bytes(), 1)
        return cls(type(model).__name__, fingerprint, hasattr(model, "learn_decision"), contents)

    def is_version(self, database: Database, version: int) -> bool:
        """Whether that version began as this model."""
        query = "SELECT 1 FROM regretless_models WHERE version = ? AND fingerprint = ?"
        return bool(database.rows(query, version, self.fingerprint))

    def known_version(self, database: Database, *, is_control: bool) -> int | None:
        """The latest version that began as this model."""
        return database.rows(
            "SELECT max(version) FROM regretless_models WHERE fingerprint = ? AND is_control = ?",
            self.fingerprint,
            int(is_control),
        )[0][0]

    def add(self, database: Database, learned: int, *, is_control: bool = False) -> int:
        """Store it as a new version, which will learn what settles after the position `learned`."""
        version = database.rows("SELECT count(*) + 1 FROM regretless_models")[0][0]
        values = (
            version,
            self.kind,
            self.fingerprint,
            int(self.learns),
            int(is_control),
            time.time(),
        )
        database.rows("INSERT INTO regretless_models VALUES (?, ?, ?, ?, ?, ?, 0)", *values)
        snapshot = version, learned, self.contents
        database.rows("INSERT INTO regretless_snapshots VALUES (?, ?, ?)", *snapshot)
        return version


def launch(database: Database, state: StoreState, model: PackedModel) -> None:
    """Serve a model that the store is opened with. One that it has had keeps what it learned."""
    known, before = model.known_version(database, is_control=False), state.serving
    state.launched = known or model.add(database, state.settled)
    state.write(database, "launched")
    start_serving(database, state, state.launched)
    if before not in (0, state.serving):
        message = "%s was serving another model, version %d. This one replaces it, as version %d."
        notes.warning(message, database.name, before, state.serving)


def start_serving(
    database: Database, state: StoreState, version: int, *, is_return: bool = False
) -> None:
    """Make every worker take up this version. Unless it returns, note which one it replaced."""
    if version != state.serving and not is_return:
        statement = "UPDATE regretless_models SET replaced = ? WHERE version = ?"
        database.rows(statement, state.serving, version)
    state.serving = version
    state.write(database, "serving")


def learners_at_work(database: Database, state: StoreState) -> list[int]:
    """The serving version and the latest control, if they are bandits."""
    rows = database.rows(
        "SELECT version FROM regretless_models WHERE learns = 1 AND version IN "
        "(?, (SELECT max(version) FROM regretless_models WHERE is_control = 1))",
        state.serving,
    )
    return [version for (version,) in rows]


def earlier_version(database: Database, state: StoreState, wanted: int | None) -> int:
    """The version to roll back to: `wanted`, or else the one that the serving one replaced."""
    query = "SELECT version, replaced FROM regretless_models WHERE is_control = 0 ORDER BY version"
    replaced = {version: before for version, before in database.rows(query)}
    version = replaced[state.serving] if wanted is None else wanted
    if version not in replaced:
        problem = "no earlier version" if wanted is None else f"no version {wanted}"
        raise InputError(f"{database.name} has {problem}; its versions are {list(replaced)[-20:]}")
    return version


def user_features(model: object) -> object:
    """The user's own feature code, which no file holds."""
    return getattr(model, "features", None)


def is_continuous(model: object) -> bool:
    """Whether its actions are amounts, and its probabilities densities."""
    is_bandit = isinstance(model, Continuum | ContextualContinuum)
    return is_bandit or bool(getattr(model, "continuous", False))


class Replica:
    """A worker's copy of one version. It draws its own random numbers.

    A bandit learns the settled decisions in the order of their positions, whoever settled them. A
    snapshot is stored with the position that it has reached, so none is missed or learned twice.
    """

    def __init__(self, database: Database, version: int, features: object = None) -> None:
        self.version, self._database, self._features = version, database, features
        self._snapshot_seconds = self._learning_seconds = 0.0
        self.learned = self._saved = self._skipped = 0
        self._load()
        self.learns = hasattr(self.model, "learn_decision")
        if not self.learns:  # a policy's first decision loads its kernels, or even compiles them
            with suppress(InputError):
                self.model.decide()

    def follow(self, settled: int) -> bool:
        """Learn a slice of what has settled, up to this position. Return whether more is left."""
        if not self.learns or self.learned >= settled:
            return False
        last = min(settled, self.learned + SLICE)
        with self._database.reading():
            rows = self._database.rows(
                f"SELECT {DECISION_COLUMNS} FROM regretless_decisions "
                "WHERE settled > ? AND settled <= ? ORDER BY settled",
                self.learned,
                last,
            )
            was_pruned = len(rows) < last - self.learned and self._stored_position() > self.learned
        if was_pruned:  # which is done only after a snapshot has learned those rows
            self._load()
            return self.learned < settled
        began = time.perf_counter()
        for decision in map(StoredDecision._make, rows):
            self._learn(decision)
            self.learned = decision.settled
        self.learned = last
        self._learning_seconds += time.perf_counter() - began
        return last < settled

    def save_if_due(self) -> None:
        """Take a snapshot if a restart would take long, unless another worker just has."""
        if self._learning_seconds > max(_MOST_RELEARNING, 10 * self._snapshot_seconds):
            self._learning_seconds = 0.0
            with self._database.reading():
                saved, self._saved = self._saved, self._stored_position()
            if self._saved == saved:
                self.save()

    def save_up_to(self, settled: int) -> None:
        """Learn all that has settled up to this position, and take a snapshot."""
        while self.follow(settled):
            pass
        self.save()

    def save(self) -> None:
        """Take a snapshot, if this copy has learned more than the stored one."""
        if self.learned <= self._saved:
            return
        began = time.perf_counter()
        with _scratch_file() as path:
            self.model.save(path)
            contents = zlib.compress(path.read_bytes(), 1)
        with self._database.writing():
            self._database.rows(
                "UPDATE regretless_snapshots SET learned = ?, contents = ? "
                "WHERE version = ? AND learned < ?",
                *(self.learned, contents, self.version, self.learned),
            )
        self._saved, self._snapshot_seconds = self.learned, time.perf_counter() - began

    def _stored_position(self) -> int:
        query = "SELECT learned FROM regretless_snapshots WHERE version = ?"
        return self._database.rows(query, self.version)[0][0]

    def _load(self) -> None:
        with self._database.reading():
            query = "SELECT learned, contents FROM regretless_snapshots WHERE version = ?"
            learned, contents = self._database.rows(query, self.version)[0]
        with _scratch_file() as path:
            try:
                path.write_bytes(zlib.decompress(contents))
                self.model: Any = load(path, features=self._features, seed=seed_or_fresh(None))
            except (InputError, zlib.error) as error:
                name = f"version {self.version} of {self._database.name}"
                problem = str(error).replace(str(path), "it")
                raise InputError(f"cannot load {name}: {problem}") from error
        self.learned = self._saved = learned
        self._learning_seconds = 0.0

    def _learn(self, decision: StoredDecision) -> None:
        rewards = decision.rewards
        try:
            self.model.learn_decision(
                orjson.loads(decision.context),
                orjson.loads(decision.action),
                rewards if decision.slots else rewards[0],
                allowed=decision.offer and orjson.loads(decision.offer),
                probability=orjson.loads(decision.propensity),
            )
        except InputError as error:  # such as another version's decision, of another form
            self._skipped += 1
            if self._skipped.bit_count() == 1:
                message = "Version %d has skipped %d rewards that it cannot learn, such as %s: %s"
                notes.warning(message, self.version, self._skipped, decision.id, error)


@contextmanager
def _scratch_file() -> Iterator[Path]:
    try:
        with tempfile.TemporaryDirectory(prefix="regretless-") as folder:
            yield Path(folder, "model.rl")
    except (OSError, InputError) as error:
        if not isinstance(cause := error.__cause__ or error, OSError):
            raise
        raise StoreError(
            f"cannot write a temporary file: {cause}; make room, or set TMPDIR"
        ) from cause
