"""A tuning study as an HTML page: the answer, the progress curve, each parameter, and the tree."""

import io
from base64 import b64encode
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from regretless.report import tuning_views as views
from regretless.report.page import Html, page, section, table, tag
from regretless.report.tuning import TuningSummary
from regretless.tune import Choice, Result
from regretless.tune.space import label

_BLUE, _GREY, _RED = "#1f62c9", "#78839a", "#b3261e"
_MOST_DOTS, _MOST_PANELS, _MOST_LABELS = 5000, 12, 12


def html(summary: TuningSummary) -> str:
    result = summary.result
    command = [tag("p", tag("code", summary.command))] if summary.command else []
    return page(
        f"regretless: {summary.headline}",
        tag("h1", summary.headline),
        table(["Parameter", "Recommended"], [list(row) for row in summary.settings]),
        *command,
        *(tag("p", note, class_="soft") for note in summary.notes),
        section(
            "Progress",
            _image(_progress(result), "The score of each trial, and the estimate so far"),
            tag("p", "Scores far worse than the rest are drawn at the edge.", class_="soft"),
        ),
        section("Score by parameter", _image(_parameters(result), "Scores against each parameter")),
        section(
            "The tree",
            tag("p", "Each cell is cut in two. Those in bold hold the recommended setting."),
            _tree(summary),
        ),
    )


def _dots(result: Result) -> tuple[np.ndarray, np.ndarray]:
    """The done or failed trials to draw, and their scores with the worst tail pulled in."""
    history = result.study.history()
    ended = np.setdiff1d(np.arange(history.count), history.stopped)
    shown = ended[np.unique(np.linspace(0, len(ended) - 1, _MOST_DOTS).round().astype(int))]
    high = float(np.nanquantile(history.scores[ended], 0.75))
    edge = high + 3 * (high - history.lowest) if high > history.lowest else history.highest
    return shown, result.study.sign * np.minimum(history.scores[shown], edge)


def _scatter(axes: Axes, places: np.ndarray, scores: np.ndarray) -> None:
    axes.plot(places, scores, ".", color=_GREY, alpha=0.55, markersize=4, label="trial")
    if (failed := np.isnan(scores)).any():
        rug: dict[str, Any] = {
            "transform": axes.get_xaxis_transform(),
            "color": _RED,
            "label": "failed",
        }
        axes.plot(places[failed], np.full(failed.sum(), 0.98), "|", **rug)
    axes.spines[["top", "right"]].set_visible(False)


def _progress(result: Result) -> Figure:
    figure = Figure((8.5, 3.6), layout="constrained")
    axes, (shown, scores), curve = figure.subplots(), _dots(result), views.progress(result)
    _scatter(axes, shown + 1, scores)
    values, lows, highs = np.array([[e.value, e.low, e.high] for e in curve.values()]).T
    axes.plot(list(curve), values, "o-", color=_BLUE, markersize=3, label="recommended setting")
    limits, bounded = axes.get_ylim(), np.isfinite(lows)
    band: Any = {"color": _BLUE, "alpha": 0.2, "lw": 0, "label": f"{result.level:.0%} interval"}
    axes.fill_between(np.array(list(curve))[bounded], lows[bounded], highs[bounded], **band)
    axes.set(xlabel="trials finished", ylabel="score", ylim=limits)
    figure.legend(loc="outside upper center", ncols=4, frameon=False)
    return figure


def _parameters(result: Result) -> Figure:
    space, (shown, scores) = result.study.space, _dots(result)
    points, count = result.study.history().points[shown], min(len(space.axes), _MOST_PANELS)
    columns = min(count, 3)
    rows, best = -(-count // columns), space.point(result.params)
    figure = Figure((8.5, 2.3 * rows), layout="constrained")
    for index, axis in enumerate(space.axes[:count]):
        axes = figure.add_subplot(rows, columns, index + 1)
        active = np.array([space.is_active(index, point) for point in points])
        places, chosen = points[active, index], result.params.get(axis.name, 0.0)
        if isinstance(axis.parameter, Choice):
            chosen = best[index]
            _scatter(axes, places, scores[active])
            names = [f"{label(option)!s:.14}" for option in axis.parameter.options]
            ticks = (np.arange(len(names)) + 0.5) / len(names)
            few = slice(None if len(names) <= _MOST_LABELS else 0)
            axes.set_xticks(
                ticks[few], names[few], parse_math=False, rotation=30 * (len(names) > 3)
            )
            axes.set_xlim(0, 1)
        else:
            _scatter(axes, np.array([axis.setting(p) for p in places.tolist()]), scores[active])
            axes.set_xscale("log" if axis.log and active.any() else "linear")
        if axis.name in result.params:
            axes.axvline(chosen, color=_BLUE, zorder=0)
        axes.set_xlabel(f"{axis.name:.40}", parse_math=False)
    return figure


def _image(figure: Figure, description: str) -> Html:
    picture = io.BytesIO()
    figure.savefig(picture, format="png", dpi=130)
    source = "data:image/png;base64," + b64encode(picture.getvalue()).decode()
    return Html(tag("img", src=source, alt=description, style="width:100%").removesuffix("</img>"))


def _tree(summary: TuningSummary) -> Html:
    cells = views.top_cells(summary.result)
    rows: list[list[object]] = []
    for cell in cells:
        name = tag("strong" if cell.holds_best else "span", cell.condition)
        width = f"width:{10 * cell.trials / cells[0].trials:.2f}rem"
        bar = tag("span", class_=f"bar {'new' if cell.holds_best else 'old'}", style=width)
        rows.append(
            [
                tag("div", name, style=f"padding-left:{1.1 * cell.depth:.1f}rem"),
                tag("div", bar, f"{cell.trials:,}"),
                cell.failed or "",
                "" if cell.median is None else summary.number(cell.median),
            ]
        )
    return table(["Cell", "Trials", "Failed", "Median score"], rows)
