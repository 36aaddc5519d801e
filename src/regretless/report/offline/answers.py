"""The sections of a report that answer the reader's questions. One with no blocks is left out."""

import math

import numpy as np
import polars as pl

from regretless.core.intervals import Estimate
from regretless.offline import Evaluation, Improvement, Judgement
from regretless.offline.results import Shortfall
from regretless.offline.rules import Rule
from regretless.report import words
from regretless.report.offline.blocks import (
    Block,
    Cell,
    Colour,
    Curve,
    Folded,
    Lines,
    Listing,
    Paragraph,
    Plot,
    Section,
    Share,
    Span,
)
from regretless.report.offline.phrases import (
    Wording,
    capitalised,
    figures,
    gain_span,
    in_brackets,
    percent,
    places_for,
)

_BRIEF_ROWS = 3  # of a long table, on a terminal
_MOST_DRIVERS, _MOST_ACTIONS = 8, 12
_MOST_AMOUNTS = 3  # in a table, as the curve shows them all
_WIDE = 5.0  # times the width of the logged policy's interval
_LOPSIDED = 3.0  # one side of an interval over the other
_MARKED = 0.98  # share of a policy's decisions that must be on a curve to mark their mean


def values(say: Wording) -> Section:
    """The baseline, the policy and the gain, and why they are not surer."""
    judgement, truth = say.judgement, say.truth or {}
    if judgement is None:
        assert isinstance(say.result, Evaluation)
        rows = [[*_value_row(say, "Logged policy", say.result, "old", 0.0)[:3], None]]
    else:
        mark = judgement.baseline.value
        titles = (_title(name) for name in (say.baseline, say.policy))
        gain = "Gain, as a fall" if say.setting.minimize else "Gain"
        rows = [
            _value_row(say, next(titles), judgement.baseline, "old", mark),
            _value_row(say, next(titles), judgement.value, "new", mark),
            [gain, *figures(judgement.gain, say.places, signed=True), None],
        ]
        is_open = judgement.verdict == "unclear" and not say.kept_logged
        if is_open and say.is_unbounded(judgement.value):
            rows[-1][1] = "unknown"
        if judgement.against_kind != "logged":
            rows.insert(0, _value_row(say, "Logged policy", judgement.logged, "old", mark))
    for row, name in zip(rows, truth, strict=False):
        row.insert(3, words.number(truth[name], say.places, signed=name == "gain"))
    header = ["", say.reward, say.interval, *["Truth"] * bool(truth), ""]
    blocks: list[Block] = [Listing(header, rows, range(1, len(header) - 1), range(len(rows)))]
    blocks.append(Paragraph(_meaning(say), "soft", is_brief=True))
    if (
        judgement
        and judgement.needed
        and not (say.kept_logged or say.is_unbounded(judgement.value))
    ):
        blocks.append(Paragraph(_needed(say, judgement.needed), is_brief=True))
    blocks += [Paragraph(note, "note", is_brief=True) for note in say.result.notes]
    return Section("", blocks)


def actions(say: Wording, judgement: Judgement) -> Section:
    """Each action taken always, best first, and whether targeting beats the best of them."""
    if not judgement.actions:
        return Section("", [])
    sign, mark = 1 if say.setting.minimize else -1, judgement.baseline.value
    ranked = sorted(
        judgement.actions.items(),
        key=lambda item: (say.is_unbounded(item[1]), sign * item[1].value),
    )
    if say.is_unbounded(ranked[0][1]):
        text = "The log cannot tell what always taking one action would be worth."
        return Section("The actions side by side", [Paragraph(text)])
    ranked = ranked[: _MOST_AMOUNTS if say.setting.actions == "amounts" else _MOST_ACTIONS]
    rows = [_value_row(say, say.action(a), estimate, "old", mark) for a, estimate in ranked]
    own = _value_row(say, _title(say.policy), judgement.value, "new", mark)
    header = ["Always taking", say.reward, say.interval, ""]
    brief = range(min(len(rows), _BRIEF_ROWS + 1) if say.setting.kind == "one-step" else 0)
    blocks: list[Block] = [
        Listing(header, [*rows, own], (1, 2), brief, count=len(judgement.comparison.logged))
    ]
    if judgement.over_constant is not None and not say.kept_logged:
        blocks.append(Paragraph(_over_constant(say, judgement), is_brief=True))
    notes = [f"The dashed line marks the value of {say.baseline}."]
    usual = judgement.logged.high - judgement.logged.low
    if any(estimate.high - estimate.low > _WIDE * usual for _, estimate in ranked):
        notes.append("An interval is wide where the log seldom takes that action in some states.")
    if "allowed" in say.setting.columns.roles:
        notes.append("Where an action is not allowed, the logged policy decides.")
    if len(rows) < (count := len(judgement.comparison.logged)):
        kind = "bands of the amount" if say.setting.actions == "amounts" else "actions"
        notes.append(f"These are the most promising of {count:,} {kind}.")
    return Section("The actions side by side", [*blocks, Paragraph(" ".join(notes), "soft")])


def response(say: Wording, judgement: Judgement) -> Section:
    """The reward against the amount, overall and in each segment."""
    if (table := judgement.response) is None:
        return Section("", [])
    amount = say.setting.columns.roles["action"]
    title = f"How {say.reward} varies with {amount}"
    segments = table.partition_by("segment", maintain_order=True)
    curves = [_response_curve(part) for part in segments if part["reward"].count() > 1]
    if not curves:
        text = f"Among like states, the log varies {amount} too little to draw this."
        return Section(title, [Paragraph(text)])
    notes = [f"The band is the {say.interval} at each amount that the log tries in such states."]
    if any(curve.marks for curve in curves):
        notes.append(f"Dashed lines mark the mean amounts of the logged policy and {say.policy}.")
    is_change = say.setting.kind != "one-step"
    if is_change:
        notes.append("A point is the change from taking that amount once, later rewards included.")
    plot = Plot(amount, "change in " * is_change + say.reward, curves, is_change)
    return Section(title, [plot, Paragraph(" ".join(notes), "soft")])


def rule(say: Wording, judgement: Judgement) -> Section:
    """Who gets what, and what each segment gains."""
    if say.kept_logged:
        return Section("", [])
    tree, blocks = say.tree, list[Block]()
    if tree is not None and (tree.splits or tree.allowed):
        blocks.append(Paragraph(str(tree), "code", is_brief=True))
    blocks.append(_segments(say, judgement.rules, is_brief=not blocks))
    changed = percent(judgement.comparison.changed)
    notes = [f"{capitalised(say.policy)} changes about {changed} of the logged decisions."]
    if say.setting.actions == "amounts":
        notes.append("“Was” and “Now” are mean amounts.")
    if len(judgement.rules) > 1:
        notes += ["The segments sum it up; it makes finer distinctions."] * (tree is None)
        notes.append(f"The gains are over {say.baseline}, and their {say.interval}s hold together.")
        notes += ["The lower ends allow for the search that picked the leaves."] * (
            tree is not None
        )
    if say.setting.kind != "one-step":
        notes.append(
            "A segment's gain is that of changing one decision, later rewards included, with the "
            "logged policy going on from there."
        )
    if tree is not None and isinstance(judgement, Improvement):
        if judgement.given_up is not None:
            blocks.append(Paragraph(_given_up(say, judgement.given_up), is_brief=True))
        if tree.exploration:
            share = f"{100 * tree.exploration:g}%"
            notes.append(f"The figures count on {share} of exploration, which the SQL leaves out.")
        blocks.append(Folded("The rule as SQL", tree.to_sql()))
    blocks.append(Paragraph(" ".join(notes), "soft"))
    return Section("The rule" if tree else "Who gets what", blocks + _drivers(say, judgement))


def budget(say: Wording, judgement: Judgement) -> Section:
    """What the policy spends, and what other budgets would gain."""
    spend, curve, blocks = judgement.spend, judgement.curve, list[Block]()
    if spend is None:
        return Section("", [])
    limit = "" if judgement.budget is None else f", of a budget of {judgement.budget:,g}"
    spent = in_brackets(spend, min(places_for([spend]), words.decimals(0.0, spend.value)))
    text = f"{capitalised(say.policy)} spends {spent} per {say.decision}{limit}."
    blocks.append(Paragraph(text, is_brief=True))
    if isinstance(costs := judgement.costs, str):
        blocks.append(Paragraph(f"The costs are those in the column “{costs}”.", "soft"))
    elif costs:
        each = (f"{words.label(cost)} for {say.quoted(action)}" for action, cost in costs.items())
        blocks.append(Paragraph(f"Costs: {', '.join(each)}.", "soft"))
    if curve is not None and len(curve) > 1:
        x, y, low, high = (curve[name].to_numpy() for name in ("budget", "gain", "low", "high"))
        marks: list[tuple[str, float, Colour]] = [("spent", spend.value, "new")]
        y_label = f"gain in {say.reward} {say.each}"
        plot = Plot(
            f"budget per {say.decision}", y_label, [Curve("", x, y, low, high, marks)], True
        )
        policy = "the full policy" if say.tree else "the policy"
        note = (
            f"What {policy} would gain over {say.baseline}, under each budget. The "
            f"{say.interval}s of the band hold together."
        )
        blocks += [plot, Paragraph(note, "soft")] if curve["gain"].is_finite().all() else []
    return Section("What it costs", blocks)


def outcomes(say: Wording, judgement: Judgement) -> Section:
    """The change in each other result. Nobody has said which way is good for those."""
    rows: list[list[Cell]] = []
    for name, change in judgement.outcomes.items():
        moves = "rises" if change.low > 0 else "falls" if change.high < 0 else "unclear"
        rows.append([name, *figures(change, places_for([change]), signed=True), moves])
    header = ["Outcome", f"Change {say.each}", say.interval, ""]
    return Section(
        "What else moves", [Listing(header, rows, (1, 2), range(len(rows)))] if rows else []
    )


def _value_row(
    say: Wording, title: str, estimate: Estimate, colour: Colour, mark: float
) -> list[Cell]:
    if say.is_unbounded(estimate):
        is_finite = math.isfinite(estimate.high - estimate.low)
        interval = figures(estimate, say.places)[1]
        return [title, "unknown", f"anything from {interval}" if is_finite else interval, None]
    return [title, *figures(estimate, say.places), Span(estimate, colour, mark)]


def _response_curve(points: pl.DataFrame) -> Curve:
    """From one segment's rows of `Judgement.response`."""
    colours: dict[str, Colour] = {"logged": "old", "new": "new"}
    marks = [
        (name, float(np.average(points["amount"], weights=points[name])), colour)
        for name, colour in colours.items()
        if points[name].sum() >= _MARKED
    ]
    segment, known = points["segment"][0], points.drop_nulls("reward")
    x, y, low, high = (known[name].to_numpy() for name in ("amount", "reward", "low", "high"))
    return Curve("All rows" if segment == "all" else segment, x, y, low, high, marks)


def _title(name: str) -> str:
    return capitalised(name if name == "the rule" else name.removeprefix("the "))


def _meaning(say: Wording) -> str:
    setting = say.setting
    goal = "Less is better, so a gain is a fall" if setting.minimize else "More is better"
    if setting.kind == "one-step":
        return f"{goal}. A value is the mean over {say.decision}s."
    start = "a typical row" if setting.kind == "run" else "an episode's start"
    return f"{goal}. A value is the sum from {start}, at discount {setting.discount:g}."


def _needed(say: Wording, needed: Shortfall) -> str:
    if math.isinf(needed.rows):
        return "More of the same rows would probably not settle it."
    more = f"{needed.rows:,.0f} more {say.decision}s"
    if say.setting.kind == "episodes":
        more = f"{needed.episodes:,.0f} more episodes"
    return f"If the gain is as estimated, about {more} would probably settle it."


def _over_constant(say: Wording, judgement: Judgement) -> str:
    lead, best = judgement.over_constant, say.quoted(judgement.best_action)
    assert lead is not None
    is_learned = isinstance(judgement, Improvement)
    if is_learned and say.only_action is not None and lead.low <= 0:
        return f"No targeting was found that beats the best single action, {best}."
    if say.is_unknown(lead) and lead.low <= 0 <= lead.high:
        return f"The log cannot tell whether {say.policy} beats always taking one action."
    rival = f"always {best}" if judgement.budget is None else f"{best} at random within the budget"
    verb = "beats" if lead.low > 0 else "loses to" if lead.high < 0 else "is not shown to beat"
    subject = "Targeting" if is_learned else capitalised(say.policy)
    text = f"{subject} {verb} {rival}: {in_brackets(lead, say.places, signed=True)}."
    if lead.low <= 0 < lead.value and lead.value - lead.low > _LOPSIDED * (lead.high - lead.value):
        text += " The lower end allows for actions that the log says little about."
    return text


def _given_up(say: Wording, given_up: Estimate) -> str:
    figure = f"{in_brackets(given_up, say.places, signed=True)} {say.each}"
    if given_up.low > 0:
        lost = in_brackets(given_up, say.places)
        return f"The rule gives up {lost} {say.each} against the full policy."
    if given_up.high < 0:
        return f"The rule gives up nothing: the full policy's lead over it is {figure}."
    if say.is_unknown(given_up):
        return "The log cannot tell what the rule gives up against the full policy."
    return f"The full policy is not shown to beat the rule: its lead is {figure}."


def _segments(say: Wording, rules: tuple[Rule, ...], *, is_brief: bool) -> Listing:
    gains = [own.gain for own in rules if own.gain is not None]
    places = places_for(gains)
    if say.setting.kind == "one-step":  # a segment that only explores would ask for more digits
        places = say.places if len(gains) == 1 else min(places, say.places)

    def stacked(gain: Estimate) -> Lines:
        value, interval = figures(gain, places, signed=True)
        return value, f"({interval})"

    rows: list[list[Cell]] = [
        [
            _joined(own.conditions),
            percent(own.share),
            say.mix(own.logged),
            say.mix(own.new),
            "" if own.gain is None else stacked(own.gain),
            None if own.gain is None or len(rules) == 1 else gain_span(own.gain),
        ]
        for own in rules
    ]
    changes = [r.share * sum(abs(r.new[a] - r.logged[a]) for a in r.new) for r in rules]
    most = _BRIEF_ROWS + (len(rules) == _BRIEF_ROWS + 1)
    brief = sorted(np.argsort(changes)[::-1][: most * is_brief].tolist())
    header = ["When", "Rows", "Was", "Now", f"Gain per {say.decision}", ""]
    return Listing(header, rows, (1, 4), brief, (0, 2, 3), len(rows))


def _joined(conditions: tuple[str, ...]) -> str:
    """Brackets keep an "or" from reaching past an "and"."""
    parts = (f"({part})" if " or " in part and len(conditions) > 1 else part for part in conditions)
    return " and ".join(parts) or "everyone"


def _drivers(say: Wording, judgement: Judgement) -> list[Block]:
    shown = list(judgement.drivers.items())[:_MOST_DRIVERS]
    if not shown:
        return []
    rows: list[list[Cell]] = [
        [name, Share(e.value, percent(e.value), "new"), f"{percent(e.low)} to {percent(e.high)}"]
        for name, e in shown
    ]
    header = ["Column that drives it", "Decisions changed by shuffling it", say.interval]
    return [Listing(header, rows, (2,))]
