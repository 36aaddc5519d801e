"""The sentence that a report opens with: what to do, what that is worth, and how sure it is."""

import math

from regretless.core.intervals import Estimate
from regretless.offline import Evaluation, Judgement
from regretless.report import words
from regretless.report.offline.phrases import Wording, figures, roughly

_UNCHANGED = 1e-3  # share of the decisions


def headline(say: Wording) -> tuple[str, str]:
    """The advice, and the rest of the sentence."""
    judgement = say.judgement
    if judgement is None:
        assert isinstance(say.result, Evaluation)
        value, interval = figures(say.result, say.places)
        worth = f"The logged policy is worth {value}"
        kind = "mean" if say.setting.kind == "one-step" else "sum"
        return worth, f" {say.each}, as a {kind} of {say.reward} ({say.interval}: {interval})."
    is_action = judgement.against_kind == "action"
    keep = f"Stay with {say.quoted(judgement.against)}" if is_action else f"Keep {say.baseline}"
    if not judgement.coverage.rows:
        return f"{keep} for now", f": this log cannot tell whether {say.policy} is better."
    if say.kept_logged and judgement.verdict != "better":
        rival = "it" if judgement.against_kind == "logged" else "the logged one"
        return keep, f": no learned policy is estimated to beat {rival}."
    is_same = judgement.against_kind == "logged" and judgement.comparison.changed < _UNCHANGED
    if is_same and judgement.verdict == "unclear":
        return keep, f": {say.policy} makes the same decisions, so it changes nothing."
    if judgement.verdict != "worse" and say.is_unbounded(judgement.value):
        return f"{keep} for now", f": this log cannot tell whether {say.policy} is better."
    worth = _worth(say, judgement)
    if judgement.verdict == "better":
        return _advice(say), f": that is better than {say.baseline}, as it {worth}."
    if judgement.budget is not None and judgement.against_kind == "logged":
        advice, verdict = (
            _advice(say),
            "worse" if judgement.verdict == "worse" else "not shown to be better",
        )
        return (
            f"To meet the budget, {advice[0].lower()}{advice[1:]}",
            f": that is {verdict} than the logged policy, which is not held to it, as it {worth}.",
        )
    if judgement.verdict == "worse":
        return keep, f": {say.policy} is worse, as it {worth}."
    return f"{keep} for now", f": it is unclear whether {say.policy} is better, as it {worth}."


def _advice(say: Wording) -> str:
    action, column = say.only_action, say.setting.columns.roles["action"]
    if action is None:
        return "Follow the rule below" if say.tree else f"Switch to {say.policy}"
    if column.casefold() == "action":
        return f"Always choose “{action}”"
    return f"Always set {column} to “{action}”"


def _worth(say: Wording, judgement: Judgement) -> str:
    """In the reward's own direction, and counted in the direction that the verb gives."""
    setting, gain = say.setting, judgement.gain
    change = setting.in_units(gain)
    is_clear = judgement.verdict != "unclear"
    verb = ("raises" if change.value > 0 else "lowers") if is_clear else "changes"
    if verb == "lowers":
        change = Estimate(-change.value, -change.high, -change.low)
    count, unit, places = setting.rows, say.decision, say.places
    if setting.kind == "episodes":
        count, unit = setting.episodes, "episode"
    elif setting.kind == "run":  # a value sums so many discounted decisions
        share = 1 - setting.discount
        change = Estimate(change.value * share, change.low * share, change.high * share)
        places += round(-math.log10(share)) if share else 0
    value, interval = figures(change, places, signed=not is_clear)
    each = f"{value} per {unit} ({say.interval}: {interval})"
    # Where the sign is in doubt, one large total would be what a reader remembers.
    ends = [change.value] if is_clear else [change.low, change.high]
    total = " to ".join(roughly(end * count, signed=not is_clear) for end in ends)
    return f"{verb} {say.reward} by {each}, or about {total} over {words.counted(count, unit)}"
