"""Build one self-contained HTML page. Plain strings are always escaped."""

import re
from html import escape
from importlib.resources import files


class Html(str):
    """Markup, as opposed to text."""


def tag(name: str, *children: object, **attributes: object) -> Html:
    """An element. `class_` gives `class`, and `aria_label` gives `aria-label`."""
    opening = name + "".join(
        f' {key.rstrip("_").replace("_", "-")}="{escape(str(value))}"'
        for key, value in attributes.items()
    )
    inner = "".join(child if isinstance(child, Html) else escape(str(child)) for child in children)
    return Html(f"<{opening}>{inner}</{name}>")


def section(title: str, *children: object) -> Html:
    return tag("section", tag("h2", title), *children)


def table(header: list[str], rows: list[list[object]], kind: str = "") -> Html:
    head = tag("thead", tag("tr", *(tag("th", cell) for cell in header)))
    body = tag("tbody", *(tag("tr", *(tag("td", cell) for cell in row)) for row in rows))
    return tag("div", tag("table", head, body, class_=kind), class_="scrolls")


def fragment(*children: object) -> Html:
    """A part of another's page, such as a notebook. Its styles apply only inside it."""
    rules = re.sub(r"(:root|\bbody|\bmain) \{", "& {", _style())
    style = tag(
        "style", Html(f".regretless {{\n{rules}& {{ margin: 0; padding: 0.5rem 1rem; }} }}")
    )
    return tag("div", style, *children, class_="regretless")


def page(title: str, *children: object) -> str:
    style = _style()
    return (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        '<meta http-equiv="Content-Security-Policy" '
        "content=\"default-src 'none'; style-src 'unsafe-inline'; img-src data:\">"
        f"{tag('title', title)}{tag('style', style)}</head>"
        f"{tag('body', tag('main', *children))}</html>\n"
    )


def _style() -> Html:
    return Html(files("regretless.report").joinpath("page.css").read_text("utf-8"))
