"""A report as a page that can be forwarded, or as the output of a notebook's cell."""

from regretless.report.offline import charts
from regretless.report.offline.blocks import (
    Block,
    Bullets,
    Cell,
    Folded,
    Listing,
    Paragraph,
    Report,
    Section,
    Share,
    Span,
)
from regretless.report.page import Html, fragment, page, section, tag


def render(report: Report) -> str:
    sections = map(_section, report.sections)
    return page(f"regretless: {report.advice}", *_opening(report), *sections)


def in_notebook(report: Report) -> str:
    """The sections that have nothing for a terminal are folded away."""
    parts = [
        _section(own)
        if not own.title or any(map(_is_prominent, own.blocks))
        else tag("details", tag("summary", own.title), *map(_block, own.blocks))
        for own in report.sections
    ]
    return fragment(*_opening(report), *parts)


def _opening(report: Report) -> list[Html]:
    advice = tag("strong", report.advice, class_=report.colour)
    return [
        tag("h1", advice, report.grounds, class_="sentence"),
        tag("p", report.data, class_="soft"),
    ]


def _is_prominent(block: Block) -> bool:
    if isinstance(block, Paragraph):
        return block.is_brief and block.style != "terminal"
    return bool(block.brief_rows) if isinstance(block, Listing) else not isinstance(block, Bullets)


def _section(own: Section) -> Html:
    blocks = map(_block, own.blocks)
    return section(own.title, *blocks) if own.title else tag("section", *blocks)


def _block(block: Block) -> Html:
    if isinstance(block, Paragraph):
        if block.style == "terminal":
            return Html()
        return tag("pre" if block.style == "code" else "p", block.text, class_=block.style)
    if isinstance(block, Bullets):
        return tag("ul", *(tag("li", item) for item in block.items))
    if isinstance(block, Folded):
        return tag("details", tag("summary", block.title), tag("pre", block.code))
    return _listing(block) if isinstance(block, Listing) else charts.plot(block)


def _listing(listing: Listing) -> Html:
    """On a narrow screen each row becomes a card, whose cells carry their columns' titles."""
    spans = [cell for row in listing.rows for cell in row if isinstance(cell, Span)]
    estimates, marks = [span.estimate for span in spans], [span.mark for span in spans]
    axis = charts.Axis.of_estimates(estimates, marks) if spans else None
    columns = [j for j in range(len(listing.header)) if any(row[j] for row in listing.rows)]

    def kind(j: int) -> str:
        is_chart = any(isinstance(row[j], Span) for row in listing.rows)
        return "chart" if is_chart else "figure" if j in listing.figures else ""

    def shown(cell: Cell) -> object:
        if isinstance(cell, Span):
            assert axis is not None
            return charts.interval(cell, axis)
        if isinstance(cell, Share):
            width = f"width:{65 * cell.value:.1f}%"
            return tag("div", tag("span", class_=f"bar {cell.colour}", style=width), cell.text)
        if isinstance(cell, tuple):
            return Html(" ".join(tag("span", line, class_="line") for line in cell))
        return cell or ""

    kinds = {j: kind(j) for j in columns}
    head = tag("tr", *(tag("th", listing.header[j], class_=kinds[j]) for j in columns))
    rows = (
        tag(
            "tr",
            *(tag("td", shown(row[j]), class_=kinds[j], title=listing.header[j]) for j in columns),
        )
        for row in listing.rows
    )
    has_bars = any(isinstance(cell, Share) for cell in listing.rows[0])
    shape = "shares" if has_bars else "cards" if len(columns) > 4 + bool(spans) else "compact"
    shape = shape if any(listing.header) else "pairs"
    parts = [tag("thead", head)] * any(listing.header) + [tag("tbody", *rows)]
    return tag("div", tag("table", *parts, class_=f"answer {shape}"), class_="scrolls")
