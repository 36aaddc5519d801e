"""Keep text from running as a formula in a spreadsheet, in a way that reading undoes."""

import polars as pl

# Text that already starts with apostrophes gets one more, so that taking one off is exact.
_FORMULA = r"['\s]*[=+\-@]"
_NUMBER = r"^ *[+-]?[\d.,]*\d[\d.,]*([eE][+-]?\d+)?%?$"


def guarded(text: pl.Series) -> pl.Series:
    """Put an apostrophe before each cell that would be run."""
    risky = text.str.contains(f"^{_FORMULA}") & ~text.str.contains(_NUMBER)
    return ("'" + text).zip_with(risky, text).alias(text.name) if risky.any() else text


def unguarded(text: pl.Series) -> pl.Series:
    """Undo `guarded`."""
    if text.str.starts_with('="').any():  # how exports keep a spreadsheet off an id's zeros
        text = text.str.replace(r'^="(\d+)"$', "${1}")
    return text.str.replace(f"^'({_FORMULA})", "${1}") if text.str.starts_with("'").any() else text
