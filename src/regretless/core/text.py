"""Keep users' text from giving orders to a terminal."""

import logging


def printable(text: object, *, keep: str = "") -> str:
    r"""Spell out the characters that are not printable, apart from those in `keep`.

    >>> print(printable("a\x1b[2J"))
    a\x1b[2J
    """
    return "".join(c if c.isprintable() or c in keep else repr(c)[1:-1] for c in str(text))


def _printable_record(record: logging.LogRecord) -> bool:
    message = record.getMessage()
    if not message.isprintable():
        record.msg, record.args = printable(message, keep="\n"), ()
    return True


# The library's notes quote users' text, and by default Python prints them as they are.
logging.getLogger("regretless").addFilter(_printable_record)
