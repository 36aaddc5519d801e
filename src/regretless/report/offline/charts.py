"""Intervals and curves as inline SVG. Places are in per cent, so text keeps its size."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from regretless.core.intervals import Estimate
from regretless.report import words
from regretless.report.offline.blocks import Curve, Plot, Span
from regretless.report.page import Html, tag

_OUTSIZED = 5.0  # times the median width, from which an interval runs off the axis


@dataclass(frozen=True)
class Axis:
    low: float
    high: float

    @classmethod
    def over(cls, points: Sequence[float] | np.ndarray, margin: float = 0.04) -> Self:
        finite = [float(point) for point in points if math.isfinite(point)] or [0.0]
        low, high = min(finite), max(finite)
        pad = margin * (high - low) if high > low else abs(high) or 1.0
        return cls(low - pad, high + pad)

    @classmethod
    def of_estimates(cls, estimates: Sequence[Estimate], marks: Sequence[float]) -> Self:
        """One interval that is far wider than the rest does not squeeze them into dots."""
        estimates = sorted(estimates, key=lambda e: e.high - e.low)
        middle = estimates[len(estimates) // 2]
        usual = [e for e in estimates if e.high - e.low <= _OUTSIZED * (middle.high - middle.low)]
        ends = [end for e in usual for end in (e.low, e.high)]
        return cls.over([*ends, *(e.value for e in estimates), *marks])

    def at(self, value: float) -> float:
        return round(100 * min(max((value - self.low) / (self.high - self.low), 0), 1), 2)

    def ticks(self) -> list[tuple[float, str]]:
        """From two to seven round numbers, with their places."""
        least = (self.high - self.low) / 6.5
        power = math.floor(math.log10(least))
        step = next(size * 10.0**power for size in (1, 2, 5, 10) if size * 10.0**power >= least)
        steps = range(math.ceil(self.low / step - 1e-9), math.floor(self.high / step + 1e-9) + 1)
        places = max(-math.floor(math.log10(step) + 1e-9), 0)
        return [(self.at(k * step), words.number(k * step, places)) for k in steps]


def interval(span: Span, axis: Axis) -> Html:
    """An end that is off the axis is an arrow. An interval with no bounds is not drawn."""
    estimate = span.estimate
    if not math.isfinite(estimate.high - estimate.low + estimate.value + span.mark):
        return Html()
    low, value, high, mark = (
        f"{axis.at(x)}%" for x in (estimate.low, estimate.value, estimate.high, span.mark)
    )
    ends = (estimate.low < axis.low, low, "◀"), (estimate.high > axis.high, high, "▶")
    return tag(
        "svg",
        tag("line", x1=mark, x2=mark, y1=0, y2="100%", class_="old mark"),
        tag("line", x1=low, x2=high, y1="50%", y2="50%", stroke_width=3),
        *(tag("text", arrow, x=x, y="50%", class_="arrow") for is_off, x, arrow in ends if is_off),
        tag("circle", cx=value, cy="50%", r=5),
        class_=f"span {span.colour}",
        aria_hidden="true",
    )


def plot(shown: Plot) -> Html:
    curves = shown.curves
    xs = np.concatenate([[*c.x, *(x for _, x, _ in c.marks)] for c in curves])
    points = [Estimate(*ends) for c in curves for ends in zip(c.y, c.low, c.high, strict=True)]
    axes = Axis.over(xs, 0.0), Axis.of_estimates(points, [0.0] * shown.shows_zero)
    return tag("div", *(_panel(shown, curve, *axes) for curve in curves), class_="panels")


def _panel(shown: Plot, curve: Curve, across: Axis, up: Axis) -> Html:
    def points(xs: np.ndarray, ys: np.ndarray) -> str:
        pairs = zip(xs.tolist(), ys.tolist(), strict=True)
        return " ".join(
            f"{across.at(x)},{100 - up.at(y):.2f}" for x, y in pairs if not math.isnan(y)
        )

    parts = []
    for place, text in up.ticks():
        y, kind = f"{100 - place:.2f}%", "zero" if not text.strip("0.") else "grid"
        parts.append(tag("line", x1=0, x2="100%", y1=y, y2=y, class_=kind))
        parts.append(tag("text", text, x=-6, y=y, dy="0.35em", text_anchor="end"))
    for place, text in across.ticks():
        parts.append(tag("text", text, x=f"{place}%", y="100%", dy="1.3em", text_anchor="middle"))
    outline = f"{points(curve.x, curve.low)} {points(curve.x[::-1], curve.high[::-1])}"
    lines = tag("polygon", points=outline), tag("polyline", points=points(curve.x, curve.y))
    parts.append(
        tag("svg", *lines, viewBox="0 0 100 100", preserveAspectRatio="none", class_="new")
    )
    for row, (name, amount, colour) in enumerate(curve.marks):
        x, is_right = f"{across.at(amount)}%", across.at(amount) > 70
        side = {"dx": -4, "text_anchor": "end"} if is_right else {"dx": 4}
        parts.append(tag("line", x1=x, x2=x, y1=0, y2="100%", class_=f"{colour} mark"))
        parts.append(tag("text", name, x=x, y=12 + 14 * row, class_=colour, **side))
    ends = (words.label(float(figure[k])) for k in (0, -1) for figure in (curve.x, curve.y))
    summary = "{} against {}: at {} it is {}, and at {} it is {}"
    picture = tag(
        "svg", *parts, role="img", aria_label=summary.format(shown.y_label, shown.x_label, *ends)
    )
    indent = f"padding-left:{1 + max(len(text) for _, text in up.ticks())}ch"
    return tag(
        "figure",
        tag("figcaption", tag("strong", curve.title), tag("div", shown.y_label, class_="soft")),
        tag("div", picture, class_="plot", style=indent),
        tag("div", shown.x_label, class_="soft across"),
    )
