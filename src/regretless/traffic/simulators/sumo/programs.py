"""A signal's own program: its green phases, and safe ways from each to any other."""

import math
from dataclasses import dataclass
from typing import NamedTuple, Self

from regretless.traffic.signals.layout import MIN_GREEN

Stage = tuple[str, int]  # the lights of all links, and for how many seconds

# SUMO's letters for a link that may go: 2 with priority, 1 giving way. O and o are a dark signal.
STRENGTH = {"G": 2, "g": 1, "O": 2, "o": 1}
_DEFAULT_YELLOW, _LONGEST_CLEARANCE = 3, 5  # seconds


class Phase(NamedTuple):
    """One `<phase>` of a program, with the numbers of the phases that may follow it."""

    state: str
    duration: float
    min_duration: float
    max_duration: float
    successors: tuple[int, ...]

    @property
    def stage(self) -> Stage:
        return self.state, max(math.ceil(self.duration), 1)


@dataclass(frozen=True)
class SignalProgram:
    """`greens` numbers the phases that a controller may choose, in the order of the cycle.

    `ways` holds the program's own stages between two greens, by their places in `greens`.
    """

    phases: list[Phase]
    greens: list[int]
    ways: dict[tuple[int, int], list[Stage]]

    @classmethod
    def of(cls, phases: list[Phase]) -> Self:
        """Follow the successors from the first phase. One that is never reached is left out."""
        order = _reached(phases, 0, stops=[])
        before = {after: phases[k] for k in reversed(order) for after in phases[k].successors}
        greens = [k for k in order if _is_green(phases[k], before.get(k))]
        ways: dict[tuple[int, int], list[Stage]] = {}
        for first, green in enumerate(greens):
            for after in phases[green].successors:
                *between, last = _reached(phases, after, stops=greens, branch=False)
                if last in greens:
                    ways.setdefault((first, greens.index(last)), [phases[k].stage for k in between])
        return cls(phases, greens, ways)

    @property
    def states(self) -> list[str]:
        """The lights of each green phase."""
        return [self.phases[k].state for k in self.greens]

    @property
    def planned(self) -> list[int]:
        """The seconds of each green phase."""
        return [self.phases[k].stage[1] for k in self.greens]

    @property
    def shortest(self) -> list[int]:
        """Each green's own minimum. SUMO reports the duration where the program gives none."""
        own = [
            least if 0 < least < most else min(MIN_GREEN, duration)
            for _, duration, least, most, _ in (self.phases[k] for k in self.greens)
        ]
        return [max(math.ceil(seconds), 1) for seconds in own]

    @property
    def served_links(self) -> int:
        """How many links get a green in some phase."""
        return sum(any(map(_strength, lights)) for lights in zip(*self.states, strict=True))

    def change(self, first: int, second: int) -> list[Stage]:
        """The stages between two greens: the program's own, or else ones timed like them."""
        if first == second:
            return []
        if (first, second) in self.ways:
            return self.ways[first, second]
        before, after = self.states[first], self.states[second]
        losing = [_strength(a) > _strength(b) for a, b in zip(before, after, strict=True)]
        if not any(losing):
            return []
        own = next((way for (start, _), way in self.ways.items() if start == first), [])
        if not any(_is_yellow(state) for state, _ in own):
            yellows = [t for way in self.ways.values() for state, t in way if _is_yellow(state)]
            own = [*own, ("y" * len(before), max(yellows, default=_DEFAULT_YELLOW))]
        stages, warned = [], False
        for state, seconds in own:
            lights = (
                _losing_light(old, new, planned, _is_yellow(state), warned) if loses else old
                for old, new, planned, loses in zip(before, after, state, losing, strict=True)
            )
            stages.append(("".join(lights), seconds))
            warned |= _is_yellow(state)
        return stages


def _reached(phases: list[Phase], start: int, stops: list[int], branch: bool = True) -> list[int]:
    """The phases that follow from `start`, depth first, up to and including any of `stops`."""
    order, waiting = [], [start]
    while waiting:
        if (k := waiting.pop()) not in order:
            order.append(k)
            if k not in stops:
                waiting += reversed(phases[k].successors[: None if branch else 1])
    return order


def _losing_light(old: str, new: str, planned: str, yellow: bool, warned: bool) -> str:
    """The light of a link that is about to lose its green or its priority."""
    if yellow:
        return "r" if planned == "r" else "y"
    if warned:
        return new if _strength(new) else "r"
    return "r" if planned == "r" else old  # as a crossing clears before the cars' yellow


def _strength(light: str) -> int:
    return STRENGTH.get(light, 0)


def _is_yellow(state: str) -> bool:
    return "y" in state.lower()


def _is_green(phase: Phase, before: Phase | None) -> bool:
    """A short phase that frees no link only clears the junction, and is no green."""
    if set(phase.state) & set("yYu") or not set(phase.state) & set(STRENGTH):
        return False
    if before is None or phase.stage[1] > _LONGEST_CLEARANCE:
        return True
    return any(_strength(a) < _strength(b) for a, b in zip(before.state, phase.state, strict=True))
