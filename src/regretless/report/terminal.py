"""Pieces of terminal output."""

from pathlib import Path

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from regretless.core.text import printable


def text_line(text: object, style: str = "") -> Text:
    """Text that Rich and the terminal show as it is."""
    return Text(printable(text), style)


def screen(
    headline: str,
    header: list[str],
    rows: list[list[str]],
    notes: list[str],
    written: dict[str, Path | None],
) -> RenderableType:
    shown = Table(box=None, padding=(0, 0, 0, 2), header_style="dim")
    for place, title in enumerate(header):
        shown.add_column(text_line(title), justify="right" if place else "left", overflow="fold")
    for row in rows:
        shown.add_row(*map(text_line, row))
    files = [f"{what} written to {path}" for what, path in written.items() if path]
    return Group(text_line(headline, "bold"), "", shown, "", *map(text_line, notes + files))
