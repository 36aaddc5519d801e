"""A result of the main job on one screen."""

from pathlib import Path

from rich.console import Group, RenderableType
from rich.table import Table

from regretless.report import words
from regretless.report.offline_summary import Summary, favourites
from regretless.report.terminal import text_line

_COLOURS = {"better": "green", "worse": "red", "unclear": "yellow"}
_RULES = 3


def render(summary: Summary, written: dict[str, Path | None]) -> RenderableType:
    judgement = summary.judgement
    colour = _COLOURS[judgement.verdict] if judgement else ""
    values = Table(box=None, padding=(0, 0, 0, 2), header_style="dim")
    for place, title in enumerate(summary.header):
        values.add_column(title, justify="right" if place else "left", overflow="fold")
    for row in summary.rows():
        values.add_row(*row)
    parts: list[RenderableType] = [
        text_line(f"{summary.headline}.", f"bold {colour}"),
        "",
        values,
        "",
    ]
    if judgement and judgement.verdict == "better":
        parts += [_changes(summary), ""]
    elif judgement:
        parts += [text_line(summary.advice), ""]
    parts += [text_line(note, "yellow") for note in summary.result.notes]
    parts += [text_line(summary.data), text_line(summary.meaning)]
    parts.append(text_line(f"State: {words.listed(summary.setting.columns.state, 5)}"))
    if summary.setting.columns.left_out:
        parts.append(text_line(f"Left out: {summary.left_out(4)}"))
    if judgement:
        parts.append(text_line("This assumes no hidden cause of both action and reward."))
    parts += [text_line(f"{what} written to {path}") for what, path in written.items() if path]
    return Group(*parts)


def _changes(summary: Summary) -> Table:
    assert summary.judgement
    table = Table(
        "Biggest changes", "Was", "Now", box=None, padding=(0, 0, 0, 2), header_style="dim"
    )
    rules = sorted(
        summary.judgement.rules,
        key=lambda rule: -rule.share * sum(abs(rule.new[a] - rule.logged[a]) for a in rule.new),
    )
    for rule in rules[:_RULES]:
        where = ", ".join(rule.conditions) or "everywhere"
        table.add_row(
            text_line(where),
            text_line(favourites(rule.logged)[0]),
            text_line(favourites(rule.new)[0]),
        )
    return table
