"""The rewards behind an expert's choices: on one screen, as JSON, and as a page."""

import math
from pathlib import Path
from typing import Any

from rich.console import Group, RenderableType

from regretless.core.intervals import Estimate
from regretless.inverse import Explanation, LikelihoodIRL
from regretless.report import words
from regretless.report.page import page, section, table, tag
from regretless.report.terminal import screen
from regretless.report.words import finite

_ON_SCREEN = 30
_TITLES = {"rewards": "Learned rewards", "imitation": "Imitation", "classifier": "Classifier"}

Cells = tuple[list[str], list[list[str]]]


def record(result: Explanation) -> dict[str, Any]:
    """Numbers that are not finite are null."""
    learner = result.learner
    weights = {
        name: {**_ends(weight), "stderr": finite(error)}
        for (name, weight), error in zip(result.weights.items(), _errors(result), strict=True)
    }
    held_out = {
        name: {"log_likelihood": _ends(fit.log_likelihood), "accuracy": fit.accuracy}
        | ({"lead": _ends(fit.lead)} if fit.lead else {})
        for name, fit in result.held_out.items()
    }
    return {
        "weights": weights,
        "held_out": held_out,
        "log_likelihood": learner.log_likelihood_ if isinstance(learner, LikelihoodIRL) else None,
        "converged": learner.converged_,
        "separated": learner.separated_,
        "unidentified": learner.unidentified_.tolist(),
        "decisions": result.decisions,
        "episodes": result.episodes,
        "states": int(result.policy.space.shown.sum()),
        "actions": result.policy.actions,
        "discount": learner.discount,
        "level": result.level,
        "columns": {"state": result.policy.state, "left_out": result.left_out},
        "notes": result.notes,
    }


def terminal(result: Explanation, written: dict[str, Path | None]) -> RenderableType:
    header, rows = _weights(result)
    hidden = len(rows) - _ON_SCREEN
    notes = [f"{words.counted(hidden, 'more weight')}: --json has all."] * (hidden > 0)
    notes += [*result.notes, *_setting(result)]
    if not result.held_out:
        return screen(_headline(result), header, rows[:_ON_SCREEN], notes, written)
    return Group(
        screen(_headline(result), header, rows[:_ON_SCREEN], [], {}),
        screen(_verdict(result), *_fits(result), notes, written),
    )


def html(result: Explanation) -> str:
    def drawn(cells: Cells) -> str:
        return table(cells[0], [list(row) for row in cells[1]])

    parts = [section("Weights", drawn(_weights(result)))]
    if result.held_out:
        parts.append(section("Fit", tag("p", _verdict(result)), drawn(_fits(result))))
    return page(
        f"regretless: {result.source}",
        tag("h1", _headline(result)),
        *(tag("p", note, class_="note") for note in result.notes),
        *parts,
        *(tag("p", line, class_="soft") for line in _setting(result)),
    )


def _ends(estimate: Estimate) -> dict[str, float | None]:
    return {name: finite(figure) for name, figure in vars(estimate).items()}


def _errors(result: Explanation) -> list[float]:
    if isinstance(result.learner, LikelihoodIRL):
        return result.learner.stderr_.tolist()
    return [math.nan] * len(result.weights)


def _headline(result: Explanation) -> str:
    return f"The rewards that best explain {words.counted(result.decisions, 'decision')}"


def _figures(estimate: Estimate) -> tuple[str, str, int]:
    places = words.decimals(estimate.high - estimate.low, estimate.value)
    value, low, high = (words.number(figure, places) for figure in vars(estimate).values())
    return value, f"{low} to {high}", places


def _weights(result: Explanation) -> Cells:
    rows = []
    for (name, weight), error in zip(result.weights.items(), _errors(result), strict=True):
        value, ends, places = _figures(weight)
        rows.append([name, value, words.number(error, places).lstrip("+"), ends])
    header = ["Feature", "Weight", "Standard error", f"{result.level * 100:g}% interval"]
    shown = 4 if isinstance(result.learner, LikelihoodIRL) else 2
    return header[:shown], [row[:shown] for row in rows]


def _fits(result: Explanation) -> Cells:
    rows = []
    for name, fit in result.held_out.items():
        lead = "{} ({})".format(*_figures(fit.lead)) if fit.lead else ""
        rows.append(
            [_TITLES[name], f"{fit.log_likelihood.value:z.4f}", f"{fit.accuracy:.1%}", lead]
        )
    return ["Per decision", "Log-likelihood", "Right", "Lead of the rewards"], rows


def _verdict(result: Explanation) -> str:
    lead = result.held_out["imitation"].lead
    assert lead is not None
    how = "better than" if lead.low > 0 else "worse than" if lead.high < 0 else "about as well as"
    return f"On held-out {result.units} they predict {how} imitation"


def _setting(result: Explanation) -> list[str]:
    learner, policy = result.learner, result.policy
    counts = result.episodes, int(policy.space.shown.sum()), len(policy.actions)
    sizes = ", ".join(map(words.counted, counts, ("episode", "state", "action")))
    lines = [f"{result.source}: {sizes}; discount {learner.discount:g}."]
    if isinstance(learner, LikelihoodIRL):
        lines.append(
            f"Log-likelihood {learner.log_likelihood_:z,.3f}. Weights are in units of the "
            "expert's logit noise."
        )
    lines.append(f"State: {words.listed(policy.state, 5)}")
    if result.left_out:
        lines.append(f"Left out: {words.listed(list(result.left_out), 5)}")
    return lines
