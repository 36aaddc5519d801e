"""A solved MDP: on one screen, as JSON, and as a page."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from rich.console import RenderableType

from regretless.mdp import MDP, AverageSolution, Solution
from regretless.report import words
from regretless.report.page import page, section, table, tag
from regretless.report.terminal import screen
from regretless.report.words import finite

_ON_SCREEN, _ON_PAGE = 12, 2000


@dataclass
class PlanSummary:
    """`diameter` is None if it was not sought."""

    name: str
    mdp: MDP
    solution: Solution | AverageSolution
    discount: float | None = None
    horizon: int | None = None
    diameter: float | None = None

    def numbers(self) -> dict[str, np.ndarray]:
        """What is known of each state, the headline first; with a horizon, at the first step."""
        best = self.solution
        if isinstance(best, Solution):
            return {"value": best.values[0] if self.horizon else best.values}
        share = self.mdp.stationary_distribution(best.policy)
        return {"gain": best.gain, "bias": best.bias, "share": share}

    def columns(self, most: int | None = None) -> dict[str, list[object]]:
        policy = self.solution.policy[0] if self.horizon else self.solution.policy
        return {
            "state": _plain(self.mdp.states[:most]),
            "action": _plain([self.mdp.actions[action] for action in policy[:most].tolist()]),
            **{name: values[:most].tolist() for name, values in self.numbers().items()},
        }

    @property
    def value(self) -> float:
        best = self.solution
        values = best.gain if isinstance(best, AverageSolution) else self.numbers()["value"]
        return float(values @ self.mdp.start)


def record(plan: PlanSummary) -> dict[str, Any]:
    best, columns = plan.solution, plan.columns()
    figures: dict[str, Any] = {"value": plan.value, "error": finite(best.error)}
    figures |= {"converged": best.converged, "discount": plan.discount, "horizon": plan.horizon}
    if isinstance(best, AverageSolution):
        figures |= {"gain": plan.value, "span": best.span}
    plural = {"state": "states", "action": "policy", "value": "values", "gain": "gains"}
    lists = {plural.get(name, name): column for name, column in columns.items()}
    return figures | diameter_record(plan.diameter) | lists


def terminal(plan: PlanSummary, written: dict[str, Path | None]) -> RenderableType:
    return screen(_headline(plan), *_table(plan, _ON_SCREEN), _notes(plan, _ON_SCREEN), written)


def html(plan: PlanSummary) -> str:
    header, rows = _table(plan, _ON_PAGE)
    return page(
        f"regretless: {plan.name}",
        tag("h1", _headline(plan)),
        *(tag("p", note, class_="soft") for note in _notes(plan, _ON_PAGE)),
        section("The best policy", table(header, [list(row) for row in rows])),
    )


def describe(name: str, mdp: MDP, diameter: float | None) -> str:
    sizes = map(words.counted, (*mdp.shape, mdp.transitions.nnz), ("state", "action", "transition"))
    text = f"{name}: {', '.join(sizes)}"
    if diameter == math.inf:
        return f"{text}; the diameter is infinite, as some state cannot be reached from another."
    return f"{text}." if diameter is None else f"{text}; diameter {diameter:,.6g}."


def diameter_record(diameter: float | None) -> dict[str, Any]:
    """JSON has no infinity: that is a null diameter with `communicating` false."""
    if diameter is None:
        return {}
    return {"diameter": finite(diameter), "communicating": diameter < math.inf}


def _plain(names: Iterable[object]) -> list[object]:
    """Whole numbers if all are, and else text, so that a column has one type."""
    return list(names) if all(type(name) is int for name in names) else list(map(str, names))


def _headline(plan: PlanSummary) -> str:
    if plan.discount is None:
        what = "reward per step"
    else:
        what = "total reward" if plan.discount == 1 else f"value at discount {plan.discount}"
        what += f" over {words.counted(plan.horizon, 'step')}" if plan.horizon else ""
    return f"The best {what} is {plan.value:.10g} from the start."


def _table(plan: PlanSummary, most: int) -> tuple[list[str], list[list[str]]]:
    columns = plan.columns(most)
    cells = [
        [f"{cell:z.6g}" if isinstance(cell, float) else str(cell) for cell in row]
        for row in zip(*columns.values(), strict=True)
    ]
    return [name.capitalize() for name in columns], cells


def _notes(plan: PlanSummary, shown: int) -> list[str]:
    best, hidden = plan.solution, plan.mdp.shape[0] - shown
    notes = [f"{words.counted(hidden, 'more state')}: --out FILE writes all."] * (hidden > 0)
    notes += ["Actions and values are those of the first step."] * bool(plan.horizon)
    short = "" if best.converged else ", which is more than was asked but all that can be certified"
    notes.append(f"The error is at most {best.error:.1e}{short}.")
    if isinstance(best, AverageSolution):
        notes.append(f"The bias has span {best.span:.6g}; Share is the long-run time in a state.")
    return [*notes, describe(plan.name, plan.mdp, plan.diameter)]
