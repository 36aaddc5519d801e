"""The flags that say what a policy is compared with, and what its decisions cost."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from regretless.core.errors import InputError

if TYPE_CHECKING:
    from regretless.offline.results import Costs as Parsed

_PANEL = "Against what, and at what cost"
_AMOUNTS = "ACTION=AMOUNT,…"
# A label may hold commas and equals signs; an amount holds neither.
_PAIR = re.compile(r"(.+?)=([^=,]+)(?:,|$)", re.DOTALL)

Baseline = Annotated[
    str | None,
    Option(
        metavar="ACTION|COLUMN|FILE",
        help="What the gain is over. Default: the logged policy.",
        rich_help_panel=_PANEL,
    ),
]
CostFlags = Annotated[
    list[str] | None,
    Option(
        metavar=_AMOUNTS,
        help="Taken off the reward. Or the column of what each decision cost.",
        rich_help_panel=_PANEL,
    ),
]
Budget = Annotated[
    float | None,
    Option(help="The most that a decision may spend, on average.", rich_help_panel=_PANEL),
]
SpendFlags = Annotated[
    list[str] | None,
    Option(
        metavar=_AMOUNTS,
        help="What counts toward the budget. Default: the costs.",
        rich_help_panel=_PANEL,
    ),
]


def policy_file(text: str | None) -> Path | None:
    """The file that a flag names, unless it names an action or a column."""
    if text is None:
        return None
    path = Path(text)
    try:
        return path if path.suffix == ".rl" or path.expanduser().is_file() else None
    except (OSError, RuntimeError, ValueError):  # a label that no file could be named by
        return None


def amounts(flag: str, given: list[str] | None) -> "Parsed | None":
    """Read `--costs` or `--spend`. An amount that is no number names a column.

    >>> amounts("costs", ["call=2,mail, express=0.5", "gift=gift_price"])
    {'call': 2.0, 'mail, express': 0.5, 'gift': 'gift_price'}
    >>> amounts("costs", ["paid"])
    'paid'
    """
    if not given:
        return None
    if len(given) == 1 and "=" not in given[0]:
        return given[0]
    found: dict[str | int | float, float | str] = {}
    for text in given:
        if _PAIR.sub("", text) or not text:
            raise InputError(
                f"--{flag} is {text!r:.80}; give pairs such as call=2,mail=0.15, with decimal "
                "points, or the name of one column"
            )
        for label, amount in _PAIR.findall(text):
            if label.strip() in found:
                raise InputError(f"--{flag} names {label.strip()!r} twice; give it one amount")
            try:
                found[label.strip()] = float(amount)
            except ValueError:
                found[label.strip()] = amount.strip()
    return found
