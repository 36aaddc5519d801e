"""What every model behind a bandit has in common.

A model is a named tuple of arrays, two kernels over it (`score` and `update`, which `loops.py`
lists), and a `Model` that does the rare, slow work in Python between the kernels' calls.

An offer is the tuple (features, rows, contexts, slots). Place p of it has the features of row
rows[p], or of row p where `rows` is empty, and the arm's own weights in slot slots[p].
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from regretless.bandits.changes import WATCH
from regretless.bandits.compiling import inlined
from regretless.bandits.pinning import Pin
from regretless.core.errors import InputError

Offer = tuple[Any, np.ndarray, Any, np.ndarray]

# What a kernel asks of Python.
DONE, RETRY, MAINTAIN = 0, 1, 2

# Why an offer is scored. LOOK must change nothing; CHOOSE needs only the best scores to be right.
LOOK, RANK, CHOOSE = 0, 1, 2

LARGEST = 1e50  # the square of a product of two features must stay finite
MOST_BYTES = 4 * 2**30
NO_IDS = np.empty(0, np.int64)

_FORGETTING_STEPS = 8  # in a half-life

COMMON = [
    ("seed", "i8"),
    ("draws", "i8"),
    ("exploration", "f8"),
    ("alpha", "f8"),  # NaN: follow the noise
    ("adaptive", "i8"),  # 1: learn the scales, the intercept and the ridge
    ("learned", "i8"),
    ("due", "i8"),  # `maintain` once this many rewards are learned
    ("forgot", "i8"),  # `learned` at the last step of forgetting
    ("weight", "f8"),  # `learned`, less what was forgotten
    ("origin", "f8"),  # of the rewards
    ("noise", "f8"),  # their variance about the model
    ("note", "i8"),  # what `score` wants `update` to be told with the reward
    *WATCH,
]


class Layout(NamedTuple):
    """The form in which a model takes its input."""

    dense: bool
    features: int
    context: int
    arms: bool


@dataclass(frozen=True)
class Settings:
    """The options that reach a model."""

    seed: int
    exploration: float
    alpha: float | None = None
    ridge: float | None = None
    half_life: float | None = None
    changes: str | None = None


@inlined
def spread_of(state: Any) -> float:
    """The noise's deviation. While all rewards are equal so are all means, and any unit will do."""
    return math.sqrt(state.noise) if state.noise > 0 else 1.0


@inlined
def optimism(state: Any, count: int) -> float:
    """The weight of an arm's uncertainty. The best of more arms lies further out."""
    if math.isnan(state.alpha):
        return spread_of(state) * math.sqrt(math.log(max(count, 2)))
    return state.alpha


@inlined
def recency(state: Any) -> float:
    """The newest value's share of a running mean that weighs the nth value by n."""
    return 2 / (state.weight + 1) if state.weight >= 1 else 0.0


class Model:
    """Owns the arrays of one model. `arrays.state` is one record, which starts with `COMMON`."""

    fields: ClassVar[Sequence[Any]] = ()

    def __init__(self, layout: Layout, settings: Settings) -> None:
        self.layout, self.settings, self.slots = layout, settings, 0
        self.record = np.zeros(1, [*COMMON, *self.fields])
        self.state = self.record[0]
        self.state["seed"], self.state["exploration"] = settings.seed, settings.exploration
        self.state["alpha"] = math.nan if settings.alpha is None else settings.alpha
        self.state["adaptive"] = settings.ridge is None
        self.state["watching"] = settings.changes == "detect"
        self.changes: list[int] = []

    @property
    def arrays(self) -> Any:
        return self.pin.arrays

    @arrays.setter
    def arrays(self, arrays: Any) -> None:
        self.pin = Pin(arrays)

    def reserve(self, slots: int) -> None:
        """Make room for arms in slots 0 to `slots` − 1."""
        self.slots = max(self.slots, slots)

    def release(self, slot: int) -> None:
        """Clear a slot for the next arm."""

    def widen(self, features: Any, contexts: Any) -> None:
        """Accept the finite values for which a kernel returned RETRY."""

    def catalogue_changed(self, catalogue: Any) -> None:
        """Hear that rows were added or removed."""

    def tend(self, keep: float) -> int:
        """Scale the evidence by `keep` and do what is due; return the rewards until more is."""
        raise NotImplementedError

    def weights(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """In the user's units: the shared weights, each slot's own, and each slot's intercept."""
        raise InputError("this learner has no linear weights; use `estimates` instead")

    def maintain(self, keep: float = 1.0) -> None:
        """Run `tend`, with any forgetting that is due."""
        state, half_life = self.state, self.settings.half_life
        learned, wait = int(state["learned"]), 2**62
        if half_life is not None:
            step, passed = math.ceil(half_life / _FORGETTING_STEPS), learned - int(state["forgot"])
            if passed >= step:
                keep, state["forgot"], passed = keep * 0.5 ** (passed / half_life), learned, 0
            wait = min(step - passed, wait)
        keep = 0.0 if state["alarm"] else keep
        state["weight"] *= keep
        due = learned + min(wait, self.tend(keep))
        if state["alarm"]:
            self.changes.append(learned)
        if keep == 0:
            state["alarm"] = state["watched"] = state["usual"] = state["odds"] = 0
        state["due"] = due

    def tensors(self) -> dict[str, np.ndarray]:
        """The arrays that `restore` needs."""
        return {name: part for name, part in self.arrays._asdict().items() if name != "state"}

    def snapshot(self) -> dict[str, Any]:
        """A copy of all that was learned."""
        state = {name: self.record[name][0].tolist() for name in self.record.dtype.names or ()}
        tensors = {name: part.copy() for name, part in self.tensors().items()}
        return {"state": state, "changes": list(self.changes)} | tensors

    def restore(self, saved: dict[str, Any]) -> None:
        """Take up a snapshot. It fills the arrays that this model made, so their shapes hold."""
        for name in self.record.dtype.names or ():
            self.record[name][0] = saved["state"][name]
        require(0 <= self.state["exploration"] <= 1 and self.state["learned"] >= 0)
        require(0 <= self.state["weight"] < math.inf)
        self.changes = [int(count) for count in saved["changes"]]
        for name, part in self.tensors().items():
            require(saved[name].shape == part.shape)
            part[...] = saved[name]


def require(sound: Any) -> None:
    """Refuse a saved model whose parts do not fit."""
    if not sound:
        raise ValueError("its parts do not fit together")


def check_bytes(size: float, what: str, remedy: str) -> None:
    if size > MOST_BYTES:
        raise InputError(
            f"{what} would take {size / 2**30:,.1f} GB, and the limit is "
            f"{MOST_BYTES / 2**30:g}; {remedy}"
        )


def grown(array: np.ndarray, larger: np.ndarray) -> np.ndarray:
    """`larger`, starting with the rows of `array`."""
    larger[: len(array)] = array
    return larger
