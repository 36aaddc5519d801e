"""Learners' regret in an MDP, or in several by turns, beside the bounds of theory."""

import base64
import io
import math
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from rich.console import RenderableType

from regretless.core.intervals import Estimate
from regretless.explore import UCRL, Bound, Run, lower_bound, upper_bound
from regretless.mdp import MDP
from regretless.report import words
from regretless.report.page import page, section, table, tag
from regretless.report.planning import describe, diameter_record
from regretless.report.terminal import screen
from regretless.report.words import finite

_LISTED = 6


@dataclass
class Race:
    """Runs of equal length. `diameter` is the models' largest, or None if it was not sought."""

    name: str
    mdps: list[MDP]
    runs: dict[str, Run]
    diameter: float | None
    delta: float = 0.05
    epsilon: float = 0.01

    @property
    def any_run(self) -> Run:
        return next(iter(self.runs.values()))

    @property
    def steps(self) -> int:
        return int(self.any_run.times[-1])

    @property
    def mdp(self) -> MDP:
        return self.mdps[0]

    @property
    def changes(self) -> list[int]:
        """The steps at which the next model takes over."""
        return [self.steps * part // len(self.mdps) for part in range(1, len(self.mdps))]

    @cached_property
    def gain(self) -> float:
        """The mean over the models."""
        return float(np.mean([mdp.solve_average().gain @ mdp.start for mdp in self.mdps]))

    def bounds(self, steps: int) -> dict[str, Bound]:
        """In the model's own units of reward; none without one model of finite diameter."""
        if self.changes or self.diameter is None or self.diameter == math.inf:
            return {}
        sizes, (low, high) = (self.diameter, *self.mdp.shape, steps), self.mdp.reward_range
        both = {"upper": upper_bound(*sizes, delta=self.delta), "lower": lower_bound(*sizes)}
        return {k: Bound(b.value * (high - low), b.vacuous, b.proved) for k, b in both.items()}


def record(race: Race) -> dict[str, Any]:
    def figures(estimate: Estimate) -> dict[str, float | None]:
        return {name: finite(figure) for name, figure in asdict(estimate).items()}

    learners = {
        name: {
            "regret": figures(run.interval()),
            "gap_regret": figures(run.interval(gaps=True)),
            "bad_actions": run.bad_actions(race.epsilon),
            "restarts": _restarts(run),
            "curve": run.curves.mean(axis=0).tolist(),
            "gap_curve": run.gap_curves.mean(axis=0).tolist(),
        }
        for name, run in race.runs.items()
    }
    return diameter_record(race.diameter) | {
        "gain": race.gain,
        "steps": race.steps,
        "changes": race.changes,
        "runs": len(race.any_run.curves),
        "epsilon": race.epsilon,
        "bounds": {name: asdict(bound) for name, bound in race.bounds(race.steps).items()},
        "learners": learners,
        "times": race.any_run.times.tolist(),
    }


def terminal(race: Race, written: dict[str, Path | None]) -> RenderableType:
    return screen(_headline(race), *_table(race), _notes(race), written)


def html(race: Race) -> str:
    header, rows = _table(race)
    source = "data:image/svg+xml;base64," + base64.b64encode(picture(race, "svg")).decode()
    return page(
        f"regretless: {race.name}",
        tag("h1", _headline(race)),
        table(header, [list(row) for row in rows]),
        *(tag("p", note, class_="soft") for note in _notes(race)),
        section("Regret over time", tag("img", src=source, alt="Regret curves", width="100%")),
    )


def picture(race: Race, kind: str) -> bytes:
    """Realised regret on plain axes; gap regret beside the bounds on logarithmic ones."""
    from matplotlib.figure import Figure

    figure, times = Figure(figsize=(11, 4.4), layout="constrained"), race.any_run.times
    plain, logs = figure.subplots(1, 2)
    for place, (name, run) in enumerate(race.runs.items()):
        mean, colour = run.gap_curves.mean(axis=0), f"C{place}"
        plain.plot(times, run.curves.mean(axis=0), color=colour)
        plain.fill_between(
            times, *np.quantile(run.curves, [0.1, 0.9], axis=0), fc=colour, alpha=0.15
        )
        logs.plot(times, np.where(mean > 0, mean, np.nan), color=colour, label=name)
    for change in race.changes:
        plain.axvline(change, color="0.8", linewidth=0.8, zorder=0)
    high, low = np.max(ends := [mdp.reward_range for mdp in race.mdps]), np.min(ends)
    logs.plot(times, (high - low) * times, color="0.6", linewidth=0.8, label="the most possible")
    for name, style in zip(race.bounds(race.steps), ("--", ":"), strict=False):
        curve = [race.bounds(int(time))[name].value for time in times]
        logs.plot(times, curve, style, color="0.3", label=f"{name} bound")
    plain.set(xlabel="Steps", ylabel="Regret: mean, and the middle 80% of runs")
    logs.set(xlabel="Steps", ylabel="Sum of gaps", xscale="log", yscale="log")
    for axes in (plain, logs):
        axes.spines[["top", "right"]].set_visible(False)
    figure.suptitle(words.printable(race.name), parse_math=False)
    figure.legend(loc="outside right center", frameon=False)
    figure.savefig(drawn := io.BytesIO(), format=kind, dpi=110)
    return drawn.getvalue()


def _restarts(run: Run) -> list[int]:
    return run.learner.restarts_.tolist() if isinstance(run.learner, UCRL) else []


def _steps(times: list[int]) -> str:
    more = f" and {len(times) - _LISTED:,} more" if len(times) > _LISTED else ""
    return f"step{'s' * (len(times) > 1)} {'; '.join(f'{t:,}' for t in times[:_LISTED])}{more}"


def _headline(race: Race) -> str:
    runs = words.counted(len(race.any_run.curves), "run")
    return f"Mean regret after {words.counted(race.steps, 'step')}, over {runs}"


def _table(race: Race) -> tuple[list[str], list[list[str]]]:
    ranked = sorted(race.runs.items(), key=lambda item: item[1].gap_regret)
    places = min(max(words.decimals(0, ranked[0][1].gap_regret) - 2, 0), 6)

    def shown(estimate: Estimate) -> str:
        value, half = estimate.value, (estimate.high - estimate.low) / 2
        margin = f" ± {words.number(half, places)}" if half < math.inf else ""
        return words.number(value, places) + margin

    rows = [
        [name, shown(run.interval()), shown(run.interval(gaps=True)), f"{bad:,.0f}"]
        for name, run in ranked
        for bad in [run.bad_actions(race.epsilon)]
    ]
    return ["Learner", "Regret", "Sum of gaps", "Bad actions"], rows


def _notes(race: Race) -> list[str]:
    best = "the mean of the models' best gains" if race.changes else "the best gain"
    notes = [f"Regret is steps × {race.gain:.6g}, {best}, less the reward earned."]
    if race.changes:
        notes.append(f"The model changes at {_steps(race.changes)}.")
    for name, run in race.runs.items():
        if name.endswith("-detect"):
            found = f"changes at {_steps(times)}" if (times := _restarts(run)) else "no change"
            notes.append(f"In its first run, {name} found {found}.")
    notes.append("The sum of gaps measures the same with less noise; ± is for 95% confidence.")
    notes.append(f"A bad action has a gap above {race.epsilon:g}.")
    if bounds := race.bounds(race.steps):
        upper, lower = bounds.values()
        empty = ", which is more than can be lost" if upper.vacuous else ""
        small = "" if lower.proved else " (proved only for larger models)"
        notes.append(
            f"Theory: ucrl-l1 loses at most {upper.value:.3g}{empty}; the hardest MDP of this "
            f"size costs any learner {lower.value:.3g}{small}."
        )
    elif race.diameter is None and not race.changes:
        notes.append("The bounds need the diameter, which takes a while here: add --diameter.")
    if np.isinf(race.any_run.gaps[0][race.mdp.allowed]).any():
        notes.append("Some actions lose reward for good, so no learner can be sure of low regret.")
    return [*notes, describe(race.name, race.mdp, race.diameter)]
