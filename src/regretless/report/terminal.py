"""Pieces of terminal output."""

from rich.text import Text

from regretless.report.words import printable


def text_line(text: object, style: str = "") -> Text:
    """Text that Rich and the terminal show as it is."""
    return Text(printable(text), style)
