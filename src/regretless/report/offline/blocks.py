"""What a report is made of. All text is plain, and is escaped by whatever shows it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from regretless.core.intervals import Estimate

Colour = Literal["old", "new", "better", "worse", "unclear"]


@dataclass(frozen=True)
class Span:
    """An interval to draw. Those in one table share an axis, on which `mark` is a dashed line."""

    estimate: Estimate
    colour: Colour
    mark: float = 0.0


@dataclass(frozen=True)
class Share:
    """A fraction, drawn as a bar beside its text."""

    value: float
    text: str
    colour: Colour


Lines = tuple[str, ...]  # one below another where there is room, or else joined by spaces
Cell = str | Lines | Span | Share | None


@dataclass(frozen=True)
class Listing:
    """A table whose first column names the rows. A terminal shows only its `brief` part."""

    header: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    figures: Sequence[int] = ()  # the columns that hold numbers
    brief_rows: Sequence[int] = ()
    brief_columns: Sequence[int] | None = None  # None for all that are not drawn
    count: int = 0  # how many things the brief rows were picked from


@dataclass(frozen=True)
class Paragraph:
    """A `note` is a warning, `soft` explains what is near it, and `code` keeps its lines.

    One for the `terminal` stands in for a part of the page that is too long.
    """

    text: str
    style: Literal["plain", "note", "soft", "code", "terminal"] = "plain"
    is_brief: bool = False  # whether a terminal shows it too


@dataclass(frozen=True)
class Bullets:
    items: Sequence[str]


@dataclass(frozen=True)
class Folded:
    """Code that is shown on request."""

    title: str
    code: str


@dataclass(frozen=True, eq=False)
class Curve:
    """A line with its band, and named places on the horizontal axis."""

    title: str
    x: np.ndarray
    y: np.ndarray
    low: np.ndarray
    high: np.ndarray
    marks: Sequence[tuple[str, float, Colour]] = ()


@dataclass(frozen=True)
class Plot:
    """Curves side by side, on the same axes."""

    x_label: str
    y_label: str
    curves: Sequence[Curve]
    shows_zero: bool = False


Block = Listing | Paragraph | Bullets | Folded | Plot


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[Block]


@dataclass(frozen=True)
class Report:
    """`advice` and `grounds` are the two halves of the sentence that it opens with."""

    advice: str
    grounds: str
    colour: Colour
    data: str  # what it is about
    sections: Sequence[Section]

    @property
    def headline(self) -> str:
        return f"{self.advice}{self.grounds}"
