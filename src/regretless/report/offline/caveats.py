"""The sections of a report that say how far it can be trusted."""

import numpy as np

from regretless.logs import Label
from regretless.offline import Judgement
from regretless.offline.results import Robustness
from regretless.offline.rules import PolicyChanges
from regretless.report import words
from regretless.report.offline.blocks import (
    Block,
    Bullets,
    Cell,
    Listing,
    Paragraph,
    Section,
    Share,
)
from regretless.report.offline.phrases import Wording, capitalised, percent

_MOST_ACTIONS, _MOST_RANGES = 12, 8
_NO_HIDDEN_CAUSE = (
    "There is no hidden cause of both action and reward: whatever swayed the logged "
    "decisions is in the state columns or the propensities."
)


def overlap(say: Wording, judgement: Judgement) -> Section:
    """How much of what the policy does the log has tried."""
    coverage = judgement.coverage
    text = (
        f"{words.counted(coverage.rows, say.decision)} judged {say.policy}. They tell as much "
        f"about it as {coverage.effective_rows:,.0f} would if it had made them itself. "
    )
    if coverage.untried:
        text += (
            f"{capitalised(percent(coverage.untried))} of its decisions are actions that the log "
            "does not try in such states."
        )
    else:
        text += "It takes no action that the log does not try in such states."
    logged, new = judgement.comparison.logged, judgement.comparison.new
    rows: list[list[Cell]] = []
    for title, actions in _action_groups(say, judgement.comparison):
        was, now = (sum(shares[action] for action in actions) for shares in (logged, new))
        rows.append([title, Share(was, percent(was), "old"), Share(now, percent(now), "new")])
    header = [say.setting.columns.roles["action"], "In the log", f"By {say.policy}"]
    return Section("How well the log covers it", [Paragraph(text), Listing(header, rows)])


def audit(say: Wording) -> Section:
    lines = [Paragraph(line, "note", is_brief=True) for line in say.setting.audit]
    return Section("What the audit of the log found", lines or [Paragraph("Nothing to report.")])


def assumptions(say: Wording) -> Section:
    setting, judgement = say.setting, say.judgement
    units = "Episodes" if setting.kind == "episodes" else "Rows"
    if cluster := setting.columns.roles.get("cluster"):
        units += f" that differ in {cluster}"
    items = ["The future resembles the log.", f"{units} do not affect each other."]
    if setting.kind == "run":
        items[1] = "The run forgets its past within a small part of its length."
    blocks: list[Block] = []
    if judgement:
        items[:0] = [_NO_HIDDEN_CAUSE, "The state columns were known before each decision."]
        if "propensity" not in setting.columns.roles:
            items.append("The log has no propensities, so they were estimated from the state.")
        if setting.kind != "one-step":
            items.append(
                "An action's later effects show in the next state. This is checked against "
                "observed returns, which can miss a small failure."
            )
        if judgement.robustness and judgement.verdict != "unclear":
            blocks.append(Paragraph(_hidden_cause(judgement.robustness), is_brief=True))
        else:
            text = "This assumes no hidden cause of both action and reward."
            blocks.append(Paragraph(text, "terminal", is_brief=True))
    if setting.cut_off:
        items.append("What follows a cut resembles what followed such states within the log.")
    title = "What the verdict assumes" if judgement else "What this assumes"
    return Section(title, [Bullets(items), *blocks])


def columns(say: Wording) -> Section:
    """Every column is named, as one that came after the decision would spoil the verdict."""
    used = say.setting.columns
    roles = [role if role == name else f"{name} ({role})" for role, name in used.roles.items()]
    reasons: dict[str, list[str]] = {}
    for name, why in used.left_out.items():
        reasons.setdefault(why, []).append(name or "(unnamed)")
    left_out = "; ".join(f"{words.listed(names)} ({why})" for why, names in reasons.items())
    lists = {"Roles": roles, "State, as numbers": used.numbers, "State, as labels": used.labels}
    rows = [[title, words.listed(names)] for title, names in lists.items() if names]
    lines = [Paragraph(f"State: {words.listed(used.state)}", "terminal", is_brief=True)]
    if left_out:
        rows.append(["Left out", left_out])
        lines.append(Paragraph(f"Left out: {left_out}", "terminal", is_brief=True))
    return Section("Columns", [Listing(["", ""], rows), *lines])


def _action_groups(say: Wording, comparison: PolicyChanges) -> list[tuple[str, list[Label]]]:
    """Few enough titled groups for a table: ranges of an amount, or else the commonest actions."""
    logged, new = comparison.logged, comparison.new
    if say.setting.actions == "amounts":
        amounts = sorted(map(float, logged))
        runs = np.array_split(amounts, min(len(amounts), _MOST_RANGES))
        titles = (" to ".join(dict.fromkeys(map(say.amount, run[[0, -1]]))) for run in runs)
        return [(f"about {title}", run.tolist()) for title, run in zip(titles, runs, strict=True)]
    ranked = sorted(logged, key=lambda action: -max(logged[action], new[action]))
    rest = ranked[_MOST_ACTIONS:] if len(ranked) > _MOST_ACTIONS + 1 else []
    named = set(ranked) - set(rest)
    groups = [(words.label(action), [action]) for action in logged if action in named]
    return groups + [(f"{len(rest):,} rarer ones", rest)] * bool(rest)


def _hidden_cause(found: Robustness) -> str:
    text = (
        "Unless the actions were drawn at random, a hidden cause of both action and reward could "
        f"undo the verdict. It would have to explain {percent(found.strength)} of what is "
        "unexplained in each."
    )
    if found.column is None:
        return text
    seen = f"The strongest column, {found.column}, explains {percent(found.column_strength)}"
    return f"{text} {seen}{', so that is plausible' * (found.column_strength >= found.strength)}."
