"""A comparison of signal controllers as a page, with its curves and a map of delay."""

import base64
import io
from typing import TYPE_CHECKING

import numpy as np

from regretless.report import traffic as shown
from regretless.report.page import Html, page, section, table, tag
from regretless.traffic import Comparison, Learned

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_WORST = 10


def html(result: Comparison) -> str:
    header, rows = shown.rows(result)
    settings: list[list[object]] = [[n, repr(c.acting)] for n, c in result.controllers.items()]
    parts = [
        section("Delay and throughput", _image(curves(result), "Delay and arrivals by controller")),
        section("Where time is lost", _image(delay_map(result), "A map of delay"), _worst(result)),
    ]
    if isinstance(learned := result.controllers.get("learned"), Learned):
        parts.append(section("Training", _image(training(learned), "The delay of each trial")))
    return page(
        f"regretless: {result.simulator.name}",
        tag("h1", shown.headline(result)),
        table(header, [list(row) for row in rows]),
        *(tag("p", note, class_="soft") for note in shown.notes(result)),
        *(
            tag("p", f"SUMO warns: {text}", class_="soft")
            for text in result.simulator.warnings.values()
        ),
        *parts,
        section("Settings", table(["Controller", "Setting"], settings)),
    )


def curves(result: Comparison) -> "Figure":
    figure, (delays, arrivals) = _figure(2)
    names = shown.ranked(result)
    best = result.figures(names[0], "arrivals").mean(axis=0)
    for place, name in enumerate(names):
        seeds, colour = result.figures(name, "delay"), f"C{place}"
        delays.barh(place, seeds.mean(), color=colour, alpha=0.6)
        delays.plot(seeds, np.full(len(seeds), place), "|", color="0.2")
        behind = result.figures(name, "arrivals").mean(axis=0) - best
        arrivals.plot(np.arange(len(best)) / 60, behind, color=colour, linewidth=1)
    delays.set_yticks(range(len(names)), names, parse_math=False)
    delays.invert_yaxis()
    delays.set(xlabel="Mean delay, s; a mark for each seed")
    arrivals.set(xlabel="Minutes")
    arrivals.set_ylabel(f"Arrivals so far, less those of {names[0]}", parse_math=False)
    return figure


def training(learned: Learned) -> "Figure":
    figure, (axes,) = _figure(1)
    for kind in dict.fromkeys(name.partition("(")[0] for _, name, _, _ in learned.trials_):
        points = [trial[2:] for trial in learned.trials_ if trial[1].partition("(")[0] == kind]
        axes.plot(*np.transpose(points), "o", label=kind, markersize=5)
    for stage, hours in {trial[0]: trial[2] for trial in reversed(learned.trials_)}.items():
        axes.annotate(
            stage, (hours, 1), xycoords=("data", "axes fraction"), va="bottom", parse_math=False
        )
        axes.axvline(hours, color="0.85", zorder=0)
    axes.set(xlabel="Simulated hours", ylabel="Mean delay of a trial, s", ylim=(0, None))
    figure.legend(loc="outside right center", frameon=False)
    return figure


def delay_map(result: Comparison) -> "Figure":
    from matplotlib.collections import LineCollection

    simulator, lost, streets = result.simulator, _lost(result), result.simulator.streets()
    figure, panels = _figure(len(lost))
    places = np.array([junction.position for junction in simulator.layout.junctions])
    most = max(max(hours.max() for hours in lost.values()), 1e-9)
    for axes, (name, hours) in zip(panels, lost.items(), strict=True):
        axes.add_collection(LineCollection(streets, colors="0.8", linewidths=1, zorder=0))
        size = min(200, 9000 / len(places))
        dots = axes.scatter(
            places[:, 0],
            places[:, 1],
            size,
            hours,
            cmap="YlOrRd",
            vmin=0,
            vmax=most,
            edgecolors="0.4",
        )
        axes.set_title(name, parse_math=False)
        axes.set_aspect("equal", "datalim")
        axes.set_axis_off()
    figure.colorbar(dots, ax=panels, label="Vehicle-hours lost in a run", shrink=0.8)
    return figure


def _lost(result: Comparison) -> dict[str, np.ndarray]:
    """Vehicle-hours at each junction, under the plan of today, the best rule and the learned."""
    names = [name for name in ("fixed", result.best_rule, "learned") if name in result.outcomes]
    return {
        name: result.figures(name, "junction_delays").mean(axis=0) / 3600
        for name in filter(None, names or shown.ranked(result)[:3])
    }


def _worst(result: Comparison) -> Html:
    lost, names = _lost(result), result.simulator.layout.names
    order = np.argsort(-list(lost.values())[-1])[:_WORST]
    rows: list[list[object]] = [[names[k], *(f"{h[k]:,.2f}" for h in lost.values())] for k in order]
    return table(["Junctions that lose most, in vehicle-hours", *lost], rows)


def _figure(panels: int) -> tuple["Figure", list["Axes"]]:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(10, 3.8), layout="constrained")
    row = figure.subplots(1, panels, squeeze=False)[0]
    for axes in row:
        axes.spines[["top", "right"]].set_visible(False)
    return figure, list(row)


def _image(figure: "Figure", text: str) -> Html:
    figure.savefig(drawn := io.BytesIO(), format="png", dpi=130)
    source = "data:image/png;base64," + base64.b64encode(drawn.getvalue()).decode()
    return tag("img", src=source, alt=text, width="100%")
