"""A contest of bandits as JSON, on one screen, as a plot and as a page."""

import base64
import io
from pathlib import Path

import numpy as np
from rich.console import Group, RenderableType
from rich.table import Table

from regretless.core.intervals import Estimate
from regretless.replaying.contest import Contest
from regretless.report import words
from regretless.report.page import page, section, table, tag
from regretless.report.terminal import text_line

_COLOURS = {"better": "green", "worse": "red", "unclear": "yellow"}
_BARS = "▁▂▃▄▅▆▇█"
_ESTIMATES = ("doubly_robust", "snips", "ips", "matched", "gain")
_MEANINGS = {
    "all": "Each learner decides a round, is judged on it, and then learns the logged outcome.",
    "matched": "Each learner learns only from the rounds in which it chose as the log did.",
    "none": "The learners are judged as they stand, and learn nothing.",
}


def record(contest: Contest) -> dict[str, object]:
    """Numbers that are not finite become null."""
    best = contest.replays[contest.best]
    learners = {
        name: {key: words.figures(getattr(replay, key)) for key in _ESTIMATES}
        | {"effective_rounds": replay.effective_rounds, "matched_rounds": replay.matched_rounds}
        for name, replay in contest.replays.items()
    }
    return {
        "best": contest.best,
        "verdict": contest.verdict,
        "baseline": words.figures(best.logged),
        "value": words.figures(best.doubly_robust),
        "gain": words.figures(contest.gain),
        "learners": learners,
        "rounds": best.rounds,
        "level": contest.level,
        "learn": contest.learn,
        "notes": _notes(contest),
    }


def terminal(contest: Contest, written: dict[str, Path | None]) -> RenderableType:
    header, rows = _table(contest)
    values = Table(box=None, padding=(0, 0, 0, 2), header_style="dim")
    for place, title in enumerate([*header, "Over time"]):
        values.add_column(title, justify="right" if place else "left", overflow="fold")
    for row, line in zip(rows, _sparklines(contest), strict=True):
        values.add_row(*map(text_line, row), line)
    parts = [text_line(_headline(contest), f"bold {_COLOURS[contest.verdict]}"), "", values, ""]
    parts += [text_line(note, "yellow") for note in _notes(contest)]
    parts += [text_line(_data(contest)), text_line(_MEANINGS[contest.learn])]
    parts += [text_line(f"{what} written to {path}") for what, path in written.items() if path]
    return Group(*parts)  # type: ignore[arg-type]


def picture(contest: Contest, format: str) -> bytes:
    """Each learner's mean reward over the rounds so far."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 4.5), layout="constrained")
    axes, curves = figure.subplots(), _curves(contest)
    rounds = contest.replays[contest.best].curve[:, 0]
    for name, curve in zip(contest.replays, curves, strict=False):
        label = words.printable(name).replace("$", r"\$")
        axes.plot(rounds, curve, label=label, linewidth=2.2 if name == contest.best else 1.2)
    axes.plot(rounds, curves[-1], "--", color="0.35", label="logged")
    low, high = _settled_range(curves)
    axes.set(xlabel="Rounds", ylabel="Mean reward so far (doubly robust)")
    if low < high:
        axes.set_ylim(low - 0.1 * (high - low), high + 0.1 * (high - low))
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside right upper", frameon=False)
    out = io.BytesIO()
    figure.savefig(out, format=format, dpi=130)
    return out.getvalue()


def html(contest: Contest) -> str:
    source = "data:image/svg+xml;base64," + base64.b64encode(picture(contest, "svg")).decode()
    header, rows = _table(contest)
    return page(
        f"regretless: {_headline(contest)}",
        tag("p", _data(contest), class_="soft"),
        tag("h1", _headline(contest), class_=contest.verdict),
        table(header, [list(row) for row in rows]),
        tag("p", _MEANINGS[contest.learn], class_="soft"),
        *(tag("p", note, class_="note") for note in _notes(contest)),
        section("Reward over time", tag("img", src=source, alt="Mean reward so far", width="100%")),
    )


def _notes(contest: Contest) -> list[str]:
    notes, columns = list(contest.notes), contest.columns
    if columns is not None:
        notes.append(f"Context: {words.listed(columns.state)}.")
        if reasons := [f"{name} ({why})" for name, why in columns.left_out.items()]:
            notes.append(f"Left out: {words.listed(reasons, 4)}.")
    return notes


def _headline(contest: Contest) -> str:
    gain = contest.gain
    places = words.decimals(gain.high - gain.low, gain.value)
    value, low, high = (words.number(x, places, signed=True) for x in vars(gain).values())
    says = {
        "better": "beats the logged policy",
        "worse": "is worse than the logged policy",
        "unclear": "may or may not beat the logged policy",
    }[contest.verdict]
    return f"The best learner, {contest.best}, {says}: {value} a round ({low} to {high})."


def _data(contest: Contest) -> str:
    return f"{contest.source}: {words.counted(contest.replays[contest.best].rounds, 'round')}."


def _table(contest: Contest) -> tuple[list[str], list[list[str]]]:
    best = contest.replays[contest.best]
    places = words.decimals(best.logged.high - best.logged.low, best.logged.value)

    def cells(estimate: Estimate, *others: Estimate) -> list[str]:
        value, low, high = (words.number(x, places) for x in vars(estimate).values())
        return [value, f"{low} to {high}", *(words.number(other.value, places) for other in others)]

    rows = [
        [name, *cells(replay.doubly_robust, replay.snips, replay.ips, replay.matched)]
        for name, replay in contest.replays.items()
    ]
    header = ["Learner", "Reward", f"{100 * contest.level:g}% interval", "SNIPS", "IPS", "Replay"]
    return header, [*rows, ["logged", *cells(best.logged), "", "", ""]]


def _curves(contest: Contest) -> np.ndarray:
    """A row for each learner, then one for the logged policy."""
    curves = [replay.curve[:, 1] for replay in contest.replays.values()]
    return np.array([*curves, contest.replays[contest.best].curve[:, 2]])


def _settled_range(curves: np.ndarray) -> tuple[float, float]:
    """The first rounds are mostly noise."""
    later = curves[:, curves.shape[1] // 10 :]
    return later.min(), later.max()


def _sparklines(contest: Contest) -> list[str]:
    curves = _curves(contest)
    low, high = _settled_range(curves)
    points = curves[:, np.linspace(curves.shape[1] // 10, curves.shape[1] - 1, 10).astype(int)]
    heights = np.round((points - low) / (high - low or 1) * (len(_BARS) - 1)).astype(int)
    return ["".join(_BARS[height] for height in row) for row in heights]
