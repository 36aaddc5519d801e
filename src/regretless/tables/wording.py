"""Phrases that the reader's messages share."""

import shlex
from collections.abc import Sequence


def option(name: str, value: str | None = None) -> str:
    """Spell an option for both Python and the command line.

    >>> option("date_format", "%d/%m/%Y")
    'date_format="%d/%m/%Y" (--date-format %d/%m/%Y)'
    """
    flag = "--" + name.replace("_", "-")
    return (
        f"{name}= ({flag})" if value is None else f'{name}="{value}" ({flag} {shlex.quote(value)})'
    )


def shown(value: object) -> str:
    """A cell's value, cut short enough for one line."""
    text = repr(value) if isinstance(value, str) else str(value)
    return text if len(text) <= 60 else text[:57] + "..."


def listed(values: Sequence[object], most: int = 12) -> str:
    more = f" and {len(values) - most:,} more" if len(values) > most else ""
    return ", ".join(map(shown, values[:most])) + more


def first_line(error: BaseException) -> str:
    """The gist of another library's error, without its advice about its own options."""
    return str(error).strip().partition("\n")[0][:200]
