"""The brief parts of a report, on about one screen."""

from pathlib import Path

from rich.console import Group, RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from regretless.report.offline.blocks import Listing, Paragraph, Report
from regretless.report.terminal import text_line

_COLOURS = {"better": "green", "worse": "red", "unclear": "yellow"}
_STYLES = {"note": "yellow", "soft": "dim"}


def render(report: Report, written: dict[str, Path | None]) -> RenderableType:
    """Tables and the rule come first, and the sentences of all sections after them."""
    advice = text_line(report.advice, f"bold {_COLOURS.get(report.colour, '')}")
    parts: list[RenderableType] = [Text.assemble(advice, text_line(report.grounds)), ""]
    sentences = []
    for block in (block for section in report.sections for block in section.blocks):
        if isinstance(block, Listing) and block.brief_rows:
            parts += [_table(block), ""]
        elif isinstance(block, Paragraph) and block.is_brief and block.style == "code":
            parts += [Padding.indent(Group(*map(text_line, block.text.split("\n"))), 2), ""]
        elif isinstance(block, Paragraph) and block.is_brief:
            sentences.append(text_line(block.text, _STYLES.get(block.style, "")))
    files = [f"{what} written to {path}" for what, path in written.items() if path]
    return Group(*parts, *sentences, *map(text_line, [report.data, *files]))


def _table(listing: Listing) -> Table:
    rows = [listing.rows[place] for place in listing.brief_rows]
    columns = listing.brief_columns or [
        j for j, cell in enumerate(rows[0]) if isinstance(cell, str)
    ]
    table = Table(box=None, padding=(0, 0, 0, 2), header_style="dim")
    for j in columns:
        title = listing.header[j]
        if j == 0 and len(rows) < listing.count:
            title += f" ({len(rows)} of {listing.count:,})"
        side = "right" if j in listing.figures else "left"
        table.add_column(text_line(title), justify=side, overflow="fold")  # type: ignore[arg-type]
    for row in rows:
        cells = (row[j] for j in columns)
        table.add_row(*(text_line(" ".join(x) if isinstance(x, tuple) else x) for x in cells))
    return table
