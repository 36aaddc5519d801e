"""What every model behind a bandit has in common.

A model is a named tuple of arrays with two kernels, which `rounds` calls:

    score(model, sheet, offer, count, purpose)   fills in the sheet's means and scores
    update(model, state, row, context, slot, reward, note)   learns one reward

Either returns False, with nothing changed, if it needs Python first. A `Model` owns the arrays and
does that rare, slow work.
"""

import math
from typing import ClassVar, NamedTuple, Self

import numpy as np

from regretless.bandits.engine.changes import DETECTOR
from regretless.bandits.offers.catalogue import Catalogue
from regretless.bandits.offers.encoding import ModelColumns
from regretless.bandits.offers.limits import LARGEST, MOST_ARMS
from regretless.bandits.offers.matrices import Matrix, Row
from regretless.compiled.kernel import kernel
from regretless.compiled.records import Struct
from regretless.core.errors import InputError
from regretless.core.schema import COUNT, Array, Field, Maybe, Number, Record, State, expect
from regretless.core.storage import Stored

# Why an offer is scored. LOOK must change nothing. Only RANK needs the scores that cannot win.
LOOK, CHOOSE, RANK = range(3)
NEVER = 2**62  # a count of rewards

_FORGETTING_STEPS = 8  # in a half-life

STATE = np.dtype(
    [
        ("seed", "i8"),
        ("draws", "i8"),
        ("exploration", "f8"),
        ("alpha", "f8"),  # below 0: follow the noise
        ("adaptive", "i8"),  # 1: learn the scales, the intercept and the ridge
        ("detects", "i8"),
        ("learned", "i8"),
        ("due", "i8"),  # `maintain` is called once this many rewards are learned
        ("forgot", "i8"),  # `learned` at the last step of forgetting
        ("weight", "f8"),  # `learned`, less what was forgotten
        ("origin", "f8"),  # the first reward; kernels see all rewards less this
        ("lowest", "f8"),
        ("highest", "f8"),
        ("noise", "f8"),  # the rewards' variance about the model
        ("note", "i8"),  # what `score` wants `update` to be told with the reward
        ("predicted", "f8"),  # for the last reward, before it was learned
        ("variance", "f8"),  # of that prediction's error, in units of the noise; 0 if unknown
    ]
)


class Offer(NamedTuple):
    """One round as a kernel sees it.

    Place p has the features of row rows[p] of the catalogue, or of row p where `rows` is empty. If
    arms have names, its own weights are in slot slots[p].
    """

    features: Matrix
    rows: np.ndarray
    context: Row
    slots: np.ndarray


class Sheet(NamedTuple):
    """Where a round is worked out. It has a row for each place, and rows to spare."""

    state: np.ndarray
    means: np.ndarray
    scores: np.ndarray  # places × voters; each voter prefers its largest
    chances: np.ndarray


class Settings(NamedTuple):
    """The options that shape a model. `seed` is for its own draws, not for its choices."""

    ridge: float | None
    half_life: float | None
    seed: int


@kernel(inline=True)
def recency(state: Struct) -> float:
    """The newest value's share of a running mean that weighs the nth value by n."""
    return 2 / (state.weight + 1) if state.weight >= 1 else 0.0


class Model(Stored):
    """Its `arrays` are an `Arrays` tuple of its attributes of the same names."""

    Arrays: ClassVar[type]
    dense: ClassVar[bool] = True  # whether its kernels take arrays or `Csr` rows
    checks_rows: ClassVar[bool] = False  # whether `score` refuses rows outside the catalogue
    voters: int = 1
    grows: bool = False  # whether it starts with few columns, and is to `grow` as more occur

    _ARGUMENTS: ClassVar[tuple[str, ...]] = ("layout", "settings")  # of `__init__`
    _BY_SLOT: ClassVar[tuple[str, ...]] = ()  # the saved arrays that have room for arms to come
    _SCHEMA = {
        "layout": Record({"features": COUNT, "context": COUNT, "arms": bool}, ModelColumns),
        "settings": Record(
            {
                "ridge": Maybe(Number(float, 1 / LARGEST, LARGEST)),
                "half_life": Maybe(Number(float, 1, LARGEST)),
                "seed": Number(int, 0, 2**63 - 1),
            },
            Settings,
        ),
        "slots": Number(int, 0, MOST_ARMS),
        "state": Field("record", Array(STATE, 1)),
        "detector": Array(DETECTOR, 1),
        "changes": list[int],
    }

    def __init__(self, layout: ModelColumns, settings: Settings) -> None:
        self.layout, self.settings, self.slots = layout, settings, 0
        self.record, self.detector = np.zeros(1, STATE), np.zeros(1, DETECTOR)
        self.state = self.record[0]
        self.state["adaptive"] = settings.ridge is None
        self.changes: list[int] = []
        self.awaits_centres = np.zeros(1, np.bool_)  # its `Runner` sets this for the kernels
        self.sheet = Sheet(self.record, np.empty(0), np.empty((0, self.voters)), np.empty(0))

    def _bind(self) -> None:
        """Gather the arrays again, after one was replaced."""
        self.arrays = self.Arrays(*(getattr(self, name) for name in self.Arrays._fields))  # type: ignore[attr-defined]

    def untrained(self) -> Self:
        """A model like this one that has learned nothing, but goes on with its draws."""
        twin = type(self)(*(getattr(self, name) for name in self._ARGUMENTS))
        for name in ("seed", "draws", "exploration", "alpha", "detects"):
            twin.state[name] = self.state[name]
        twin.reserve(self.slots)
        return twin

    def reserve(self, slots: int) -> None:
        """Make room for arms in slots 0 to `slots` − 1."""
        self.slots = max(self.slots, slots)

    def release(self, slot: int) -> None:
        """Clear a slot for the next arm."""

    def make_room(self, places: int) -> None:
        """Make room to score an offer of this size."""
        room = max(places, len(self.sheet.means) * 5 // 4)
        self.sheet = Sheet(
            self.record, np.empty(room), np.empty((room, self.voters)), np.empty(room)
        )

    def prepare(self, features: Matrix, contexts: Matrix) -> None:
        """Do what a kernel needs before it can take these finite rows."""

    def grow(self, features: int, context: int) -> None:
        """Take at least this many columns from now on."""
        raise NotImplementedError

    def catalogue_changed(self, catalogue: Catalogue) -> None:
        """Hear that rows were added or removed."""

    def mean_context(self) -> np.ndarray | None:
        """The mean of the contexts learned from, if the model keeps it."""
        return None

    def weights(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The shared weights, each slot's own weights, and each slot's intercept."""
        raise InputError("this learner has no linear weights; use `estimates` instead")

    def maintain(self, keep: float = 1.0) -> None:
        """Count the rewards so far for `keep` of what they did, and do whatever is due."""
        state, half_life = self.state, self.settings.half_life
        learned, wait = int(state["learned"]), NEVER
        if half_life is not None:
            step, passed = math.ceil(half_life / _FORGETTING_STEPS), learned - int(state["forgot"])
            if passed >= step:
                keep, state["forgot"], passed = keep * 0.5 ** (passed / half_life), learned, 0
            wait = min(step - passed, wait)
        alarm = bool(self.detector["alarm"][0])
        keep = 0.0 if alarm else keep
        state["weight"] *= keep
        due = learned + min(wait, self._tend(keep))
        self.changes += [learned] * alarm
        if keep == 0:
            self.detector[:] = 0
        state["due"] = due

    def _tend(self, keep: float) -> int:
        """Scale the evidence by `keep`, and return the number of rewards until more is due."""
        return NEVER

    def _state_to_save(self) -> State:
        state = super()._state_to_save()
        return state | {name: state[name][: self.slots] for name in self._BY_SLOT}

    def _restore(self, state: State) -> None:
        """Fill a new model's arrays, whose shapes are then sure to be those that kernels expect."""
        type(self).__init__(self, *(state.pop(name) for name in self._ARGUMENTS))
        self.reserve(state.pop("slots"))
        self.changes, state["record"] = state.pop("changes"), state.pop("state")
        for name, saved in state.items():
            own = getattr(self, name)[: self.slots if name in self._BY_SLOT else None]
            expect(own.shape == saved.shape, name)
            own[...] = saved
        counts = (self.state[name] for name in ("draws", "learned", "forgot", "weight", "noise"))
        expect(all(0 <= count <= NEVER for count in counts), "a count")
