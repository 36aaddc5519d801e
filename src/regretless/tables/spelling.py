"""The text of one label. This loads no Polars, so a single decision can use it."""

import re
import unicodedata

FLAGS = {
    **dict.fromkeys(("true", "yes", "t", "y", "1", "1.0"), True),
    **dict.fromkeys(("wahr", "vrai", "verdadero", "verdadeiro", "vero", "waar"), True),
    **dict.fromkeys(("false", "no", "f", "n", "0", "0.0"), False),
    **dict.fromkeys(("falsch", "faux", "falso", "onwaar"), False),  # Excel's, in translation
}

_WHOLE = re.compile(r"(0|-?[1-9][0-9]*)(?:\.0+)?")
# Programs differ in how they print a small number, and no id is spelt like this.
SMALL_NUMBER = r"-?([1-9](\.[0-9]+)?e-[0-9]{1,3}|0\.0000[0-9]*[1-9])"
_MIDNIGHT = re.compile(r"(\d{4}-\d\d-\d\d)[ T]00:00:00(\.0+)?")


def label_text(value: object) -> str | None:
    """The text of one label, or None if it is missing.

    A number keeps its spelling, so that the versions 1.1 and 1.10 differ; but 3.0 is 3.

    >>> [label_text(value) for value in (3, 3.0, " 3.0", "003", "1.10", True, "TRUE", "")]
    ['3', '3', '3', '003', '1.10', 'true', 'true', None]
    """
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    # NFKC joins what looks alike: composed accents, no-break spaces, full-width letters.
    text = "" if value is None else unicodedata.normalize("NFKC", str(value))
    text = " ".join(text.replace("\0", "").split())
    if text in ("", "nan", "NaN"):
        return None
    if text.lower() in ("true", "false"):
        return text.lower()
    if whole := _WHOLE.fullmatch(text):
        return whole[1]
    if re.fullmatch(SMALL_NUMBER, text):
        return repr(float(text))
    midnight = _MIDNIGHT.fullmatch(text)
    return midnight[1] if midnight else text
