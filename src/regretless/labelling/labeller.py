"""Ask for labels while they are worth their cost."""

import logging
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Self

import numpy as np
from numpy.typing import ArrayLike

from regretless.core.checks import check_choice, check_count, check_positive
from regretless.core.errors import InputError
from regretless.core.forks import Locked
from regretless.core.schema import Array, Field, Labels, Size, State, expect
from regretless.core.seeds import Seeded
from regretless.core.storage import Saveable, stored
from regretless.labelling import curves, models
from regretless.labelling.migrations import labeller_from_format_1
from regretless.labelling.models import Label, Pool
from regretless.labelling.sampling import CandidatePoints, pick

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator

_GROWTH = 10  # the classifier is fitted again when the labels have grown by one in this many


@stored("labelling.Labeller", upgrades=[labeller_from_format_1])
class Labeller(Saveable, Seeded, Locked):
    """Minimises error rate + cost × labels (Dimitrakakis and Savu-Krohn 2008).

    classifier: any of scikit-learn's, or a pipeline. It is copied, and left as it is.
    pool: the rows without labels, in any form that the classifier takes.
    cost: of one label, as an error rate. If a label costs 2, an error 10, and the classifier will
        make 50,000 decisions, it is 2 / (10 × 50,000).
    sampling: "active" asks for typical, doubtful and remote rows, and "random" for any.
    candidates: of a larger pool, only a random sample of this many rows is asked for.

    Every method may be called from any thread. A refused call changes nothing.

    >>> from sklearn.linear_model import LogisticRegression
    >>> pool = np.random.default_rng(0).normal(size=(2000, 2))
    >>> labeller = Labeller(LogisticRegression(), pool, cost=1e-3, seed=0)
    >>> while len(rows := labeller.ask()):
    ...     labeller.tell(rows, pool[rows, 0] > 0)
    >>> len(labeller.labels_) < 60, labeller.classifier_.score(pool, pool[:, 0] > 0) > 0.95
    (True, True)
    """

    _OPTIONS = {
        "cost": partial(check_positive, zero=True),
        "sampling": partial(check_choice, choices=("active", "random")),
    }
    _SCHEMA = {
        "pool_size": Field("_count", Size("pool", least=1)),
        "candidates": Field("_candidates", Array(np.int64, "candidates", below="pool")),
        "opening": Field("_opening", Array(np.int64, None, below="candidates")),
        "labels": Field("_labels", dict[int, Label]),
        "pending": Field("_pending", list[int]),
        "classes": Field("_classes", Labels("classes")),
        "labels_at_fits": Field("_fits", list[int]),
        "measures": Field("_measures", list[list[float]]),
        "has_model": Field("_has_model", bool),
        "margins": Field("_margins", Array(float, "candidates", finite=False)),
        "distances": Field("_nearest", Array(float, "candidates", finite=False)),
        "predictions": Field("_earlier", Array(np.int32, None, "candidates", below="classes")),
    }

    def __init__(
        self,
        classifier: "BaseEstimator",
        pool: Pool,
        *,
        cost: float,
        sampling: str = "active",
        candidates: int = 50_000,
        seed: int | None = None,
    ) -> None:
        self.cost, self.sampling, self.seed = cost, sampling, seed
        self._count = models.checked_pool(pool)[1]
        order = np.random.default_rng(self._key).permutation(self._count)
        self._candidates = order[: check_count("candidates", candidates, least=1)].copy()
        size = len(self._candidates)
        self._labels: dict[int, Label] = {}
        self._pending: list[int] = []
        self._classes: list[Label] = []
        self._fits: list[int] = []
        self._measures: list[list[float]] = []
        self._has_model = False
        self._margins, self._nearest = np.zeros(size), np.full(size, 1e30)
        self._earlier = np.zeros((0, size), np.int32)  # the classes that the last fits gave
        self.resume(classifier, pool)
        self._opening = self._places.typical(self._key)

    def resume(self, classifier: "BaseEstimator", pool: Pool) -> Self:
        """After `regretless.load`, give these again: a file holds neither code nor the pool."""
        template = models.checked_classifier(classifier, self._key)
        pool, count = models.checked_pool(pool)
        if count != self._count:
            raise InputError(f"pool has {count:,} rows and had {self._count:,}; give the same one")
        models.check_values(template, pool)
        with self._lock:
            self._features = models.rows_of(pool, self._candidates)
            self._places = CandidatePoints(
                self._features if self.sampling == "active" else None, self._nearest
            )
            self._classifier: BaseEstimator = template
            self._pool, self._final = pool, None
        return self

    @property
    def labels_(self) -> dict[int, Label]:
        """The label of each row that was told."""
        with self._lock:
            return dict(self._labels)

    @property
    def pending_(self) -> np.ndarray:
        """The rows that were asked for and not yet told."""
        with self._lock:
            return np.array(self._pending, np.int64)

    @property
    def gain_(self) -> float:
        """The fall in the error rate that one more label is expected to bring."""
        with self._lock:
            counts = np.array(self._fits, np.int64)
            measures = np.reshape(self._measures, (-1, curves.MEASURES))
            if not self._has_model:
                return curves.unseen_gain(counts, measures, searching=False)
            searching = 0 < len(self._opening) < self._fits[-1]
            least = curves.unseen_gain(counts, measures, searching=searching)
            return max(curves.seen_gain(counts, measures, self._batch()), least)

    @property
    def done(self) -> bool:
        """Whether a label is now worth less than it costs, or none is left to ask for."""
        with self._lock:
            return self.gain_ < self.cost or not (self._pending or self._free().any())

    @property
    def classifier_(self) -> "BaseEstimator":
        """The classifier, fitted to all labels. Until it can be, one that names the commonest."""
        with self._lock:
            if not self._labels:
                raise InputError("there are no labels yet; `ask` for rows and `tell` their labels")
            if self._final is None:
                self._final = self._fitted(self._labels)
            return self._final

    def ask(self, count: int | None = None) -> np.ndarray:
        """Rows of the pool to label next, which are not handed out again; none once `done`.

        By default they are a tenth as many as the labels so far. A `count` is given even if done.
        """
        with self._lock:
            self._check_resumed()
            if count is None:
                count = 0 if self.done else self._batch()
            free = self._free()
            count = min(check_count("count", count), int(free.sum()))
            if self.sampling == "active":
                places = pick(self._places, self._margins, free, count, self._opening)
            else:
                places = np.flatnonzero(free)[:count]
            self._pending += self._candidates[places].tolist()
            return self._candidates[places]

    def tell(self, rows: ArrayLike, labels: ArrayLike) -> None:
        """Record labels, at any later time and in any order, also of rows that were not asked."""
        with self._lock:
            self._check_resumed()
            told = self._checked(rows, labels)
            known = self._labels | told
            due = self._fits[-1] + self._batch() if self._fits else 1
            self._final = self._refit(known) if len(known) >= due else None
            unasked = told.keys() - set(self._pending)
            self._places.visit(np.flatnonzero(np.isin(self._candidates, list(unasked))))
            self._labels, self._pending = known, [row for row in self._pending if row not in told]

    def run(self, label: Callable[[np.ndarray], ArrayLike]) -> Self:
        """Ask and tell until done. `label(rows)` returns the labels of these rows of the pool."""
        if not callable(label):
            raise InputError(f"label is {label!r:.80}; give a function from rows to their labels")
        while len(rows := self.pending_) or len(rows := self.ask()):
            self.tell(rows, label(rows))
            logging.getLogger("regretless").info("%d labels", len(self._labels))
        return self

    def __repr__(self) -> str:
        state = f"the next gains {self.gain_:.2g} and costs {self.cost:.2g}"
        return f"<Labeller: {len(self._labels):,} labels of {self._count:,}; {state}>"

    def _batch(self) -> int:
        return max(self._fits[-1] // _GROWTH, 1) if self._fits else 1

    def _free(self) -> np.ndarray:
        return ~np.isin(self._candidates, [*self._labels, *self._pending])

    def _check_resumed(self) -> None:
        if self._classifier is None:
            raise InputError("this labeller was loaded; call `resume(classifier, pool)` first")

    def _fitted(self, labels: dict[int, Label]) -> "BaseEstimator":
        self._check_resumed()
        rows = sorted(labels)
        features = models.rows_of(self._pool, rows)
        return models.fitted(self._classifier, features, [labels[row] for row in rows])

    def _refit(self, labels: dict[int, Label]) -> "BaseEstimator":
        model = self._fitted(labels)
        classes = list(dict.fromkeys([*self._classes, *model.classes_.tolist()]))
        chances = models.chances(model, self._features, classes)
        now = chances.argmax(axis=1).astype(np.int32)[None]
        changed = curves.changes(chances, self._earlier if self._fits else now)
        ranked = np.sort(chances, axis=1)
        margins = ranked[:, -1] - ranked[:, -2:][:, 0]
        doubt = curves.doubt(margins[~np.isin(self._candidates, list(labels))])
        measures = [*changed.tolist(), doubt, float(self._surprised(labels))]
        self._has_model, self._margins = not models.is_stand_in(model), margins
        self._classes, self._earlier = classes, np.vstack((self._earlier, now))[-curves.LAG :]
        self._fits, self._measures = [*self._fits, len(labels)], [*self._measures, measures]
        return model

    def _surprised(self, labels: dict[int, Label]) -> bool:
        """Whether the last fit was wrong about a label that came after it."""
        if not self._fits:
            return True
        places = np.flatnonzero(np.isin(self._candidates, list(labels)[self._fits[-1] :]))
        guesses = zip(self._candidates[places], self._earlier[-1, places], strict=True)
        return any(labels[row] != self._classes[guess] for row, guess in guesses)

    def _checked(self, rows: ArrayLike, labels: ArrayLike) -> dict[int, Label]:
        numbers, names = (np.atleast_1d(np.asarray(part, object)) for part in (rows, labels))
        if numbers.ndim != 1 or numbers.shape != names.shape:
            raise InputError(
                f"rows has shape {numbers.shape} and labels {names.shape}; give a label for each"
            )
        told: dict[int, Label] = {}
        first = next(iter(self._labels.values()), None)
        for number, name in zip(numbers, names, strict=True):
            row = check_count("a row", number)
            name = name.item() if isinstance(name, np.generic) else name
            first = name if first is None else first
            if isinstance(number, bool) or row >= self._count:
                raise InputError(f"row {number} is not in the pool; give 0 to {self._count - 1:,}")
            if row in told or row in self._labels:
                raise InputError(f"row {row} has a label already; tell each row once")
            whole = isinstance(name, int) or (isinstance(name, float) and name.is_integer())
            if not (isinstance(name, str) if isinstance(first, str) else whole):
                raise InputError(
                    f"row {row} has the label {name!r:.80}; give all text or all whole numbers"
                )
            told[row] = name
        return told

    def _apply_option(self, name: str) -> None:
        if name != "cost":
            super()._apply_option(name)

    def _reseeded(self) -> None:
        """Shuffle the candidates, whose order decides random picks and ties."""
        with self._lock:
            order = np.random.default_rng(self._key).permutation(self._candidates.argsort())
            self._candidates, self._earlier = self._candidates[order], self._earlier[:, order]
            self._margins, self._nearest = self._margins[order], self._nearest[order]
            self._opening = np.argsort(order)[self._opening]
            if self._classifier is not None:
                self._features = models.rows_of(self._pool, self._candidates)
                self._places.reorder(order, self._nearest)

    def _restore(self, state: State) -> None:
        super()._restore(state | {"labels": {}})
        self._classifier = self._final = None
        self._labels = self._checked(list(state["labels"]), list(state["labels"].values()))
        fits, measures = self._fits, np.reshape(self._measures, (-1, curves.MEASURES))
        expect(len(self._earlier) == min(len(fits), curves.LAG), "the predictions")
        expect(len(measures) == len(fits) and (measures[:, 3] > 0).all(), "a fit's measures")
        expect((np.diff([0, *fits, len(self._labels) + 1]) > 0).all(), "a fit's count of labels")
        expect(all(0 <= row < self._count for row in self._pending), "a pending row")
        expect(fits or not self._has_model, "the classifier's state")

    def __deepcopy__(self, memo: dict[int, object]) -> Self:
        """Unlike a file, a copy needs no `resume`. Both read the same pool, which never changes."""
        twin = type(self).__new__(type(self))
        twin.__setstate__(self.__getstate__())
        return twin if self._classifier is None else twin.resume(self._classifier, self._pool)
