"""A result of the main job as an HTML page."""

import math

from regretless.core.intervals import Estimate
from regretless.logs import Label
from regretless.offline import Judgement
from regretless.report import words
from regretless.report.offline_summary import ASSUMPTION, Summary, favourites
from regretless.report.page import Html, page, section, table, tag

_MOST_ACTIONS = 12


def render(summary: Summary) -> str:
    judgement = summary.judgement
    parts = [
        tag("p", summary.data, class_="soft"),
        tag("h1", summary.headline, class_=judgement.verdict if judgement else ""),
        tag("p", summary.advice),
        _values(summary),
        tag("p", summary.meaning, class_="soft"),
        *(tag("p", note, class_="note") for note in summary.result.notes),
    ]
    if judgement:
        parts += [_rules(summary, judgement), _coverage(summary, judgement)]
    return page(f"regretless: {summary.headline}", *parts, _assumptions(summary), _columns(summary))


def _values(summary: Summary) -> Html:
    estimates, truth = summary.estimates, summary.truth or {}
    # The gain shares the axis, with its zero at the logged policy's value.
    origin = estimates["baseline"].value
    shifts = {name: origin * (name == "gain") for name in estimates}
    points = [
        point + shifts[name]
        for name, estimate in estimates.items()
        for point in (estimate.low, estimate.value, estimate.high, truth.get(name, math.nan))
    ]
    finite = [point for point in points if math.isfinite(point)] or [0.0]
    pad = 0.05 * (max(finite) - min(finite)) or 1.0
    low, high = min(finite) - pad, max(finite) + pad
    verdict = summary.judgement.verdict if summary.judgement else ""
    colours = {"baseline": "old", "value": "new", "gain": verdict}
    bars = [
        _bar(e, low - shifts[name], high - shifts[name], origin - shifts[name], colours[name])
        for name, e in estimates.items()
    ]
    rows: list[list[object]] = [[*row, bar] for row, bar in zip(summary.rows(), bars, strict=True)]
    return table([*summary.header, "Dashed: no change" if verdict else ""], rows, "values")


def _bar(estimate: Estimate, low: float, high: float, mark: float, colour: str) -> Html:
    def at(value: float) -> str:
        return f"{100 * min(max((value - low) / (high - low), 0), 1):.2f}%"

    if math.isnan(estimate.value + mark):
        return Html()
    ink = {"stroke": "currentColor"}
    return tag(
        "svg",
        tag(
            "line",
            x1=at(mark),
            x2=at(mark),
            y1="-40%",
            y2="140%",
            class_="old",
            stroke_dasharray=3,
            **ink,
        ),
        tag(
            "line",
            x1=at(estimate.low),
            x2=at(estimate.high),
            y1="50%",
            y2="50%",
            stroke_width=3,
            **ink,
        ),
        tag("circle", cx=at(estimate.value), cy="50%", r=5, fill="currentColor"),
        class_=colour,
        aria_hidden="true",
    )


def _rules(summary: Summary, judgement: Judgement) -> Html:
    explained = judgement.rules[0].advantage is not None
    rows: list[list[object]] = [
        [
            " and ".join(rule.conditions) or "everywhere",
            f"{rule.share:.0%}",
            _actions(rule.logged),
            tag("strong", _actions(rule.new)),
            *(
                []
                if rule.advantage is None
                else [words.number(rule.advantage, summary.places, signed=True)]
            ),
        ]
        for rule in judgement.rules
    ]
    why = (
        " “Why” is what the model expects the change to add per decision, later rewards "
        "included. It has no interval and may flatter the policy."
    )
    return section(
        "Where the new policy differs",
        tag("p", f"It changes about {judgement.comparison.changed:.0%} of the logged decisions."),
        table(["When", "Rows", "The log did", "The new policy does", *["Why"] * explained], rows),
        tag("p", "These rules sum up the policy, which is finer.", why * explained, class_="soft"),
    )


def _actions(chances: dict[Label, float]) -> Html:
    return tag("div", *(tag("div", action) for action in favourites(chances)))


def _coverage(summary: Summary, judgement: Judgement) -> Html:
    comparison = judgement.comparison
    shares = [(action, old, comparison.new[action]) for action, old in comparison.logged.items()]
    commonest = sorted(shares, key=lambda row: -max(row[1:]))
    rows: list[list[object]] = [
        [action, _share(logged, "old"), _share(new, "new")]
        for action, logged, new in commonest[:_MOST_ACTIONS]
    ]
    untried = (
        f" {judgement.coverage.untried:.1%} of its decisions are actions that the log never "
        "tries in such states."
    )
    rest = len(commonest) - len(rows)
    return section(
        "How well the log covers it",
        tag("p", summary.coverage, untried),
        table(["Action", "In the log", "By the new policy, in the same states"], rows),
        tag("p", f"And {words.counted(rest, 'rarer action')}." * bool(rest), class_="soft"),
    )


def _share(share: float, colour: str) -> Html:
    bar = tag("span", class_=f"bar {colour}", style=f"width:{12 * share:.2f}rem")
    return tag("div", bar, f"{share:.0%}")


def _assumptions(summary: Summary) -> Html:
    setting = summary.setting
    items = ["The future resembles the log."]
    items.append(
        "The run forgets its past within a small part of its length."
        if setting.kind == "run"
        else "Episodes do not affect each other."
        if setting.kind == "episodes"
        else "Rows do not affect each other."
    )
    if summary.judgement:
        items[:0] = [ASSUMPTION, "The state columns were known before each decision."]
        if "propensity" not in setting.columns.roles:
            items.append("The log has no propensities, so they were estimated from the state.")
        if setting.kind != "one-step":
            items.append(
                "An action's later effects show in the next state. This is checked against "
                "observed returns, which can miss a small failure."
            )
    if setting.cut_off:
        items.append("What follows a cut resembles what followed such states within the log.")
    title = "What the verdict assumes" if summary.judgement else "What this assumes"
    return section(title, tag("ul", *(tag("li", item) for item in items)))


def _columns(summary: Summary) -> Html:
    columns = summary.setting.columns
    rows: list[list[object]] = [
        [
            "Roles",
            words.listed(
                [
                    role if role == name else f"{name} ({role})"
                    for role, name in columns.roles.items()
                ]
            ),
        ],
        ["State, as numbers", words.listed(columns.numbers)],
        ["State, as labels", words.listed(columns.labels)],
        ["Left out", summary.left_out()],
    ]
    return section("Columns", table(["Use", "Columns"], rows))
