"""A comparison of signal controllers: on one screen, and as JSON."""

import math
from pathlib import Path
from typing import Any

from rich.console import RenderableType

from regretless.core.intervals import Estimate
from regretless.report import words
from regretless.report.terminal import screen
from regretless.report.words import finite
from regretless.traffic import Comparison, Grid, Learned, Search, Sumo
from regretless.traffic.signals.controller import Trained
from regretless.traffic.simulators.simulator import STUCK_SECONDS


def record(result: Comparison) -> dict[str, Any]:
    simulator, saving = result.simulator, _saving(result)
    return {
        "network": simulator.name,
        "junctions": len(simulator.layout.junctions),
        "seconds": simulator.seconds,
        "runs": _runs(result),
        "level": result.level,
        "controllers": {name: _figures(result, name) for name in result.outcomes},
        "best_rule": result.best_rule,
        "saving": saving and {key: finite(value) for key, value in vars(saving).items()},
        "notes": notes(result),
        "warnings": list(simulator.warnings.values()),
    }


def terminal(result: Comparison, written: dict[str, Path | None]) -> RenderableType:
    return screen(headline(result), *rows(result), notes(result), written)


def headline(result: Comparison) -> str:
    saving, rule = _saving(result), result.best_rule
    if saving is None or rule is None:
        return f"Mean delay on {result.simulator.name}"
    if saving.low == saving.high == 0:
        return f"Learning found nothing better than {rule}, the best rule"
    share = abs(saving.value) / max(result.delay(rule).value, 1e-9)
    doubt = "" if saving.low > 0 or saving.high < 0 else ", which may be chance"
    way = "less" if saving.value >= 0 else "more"
    return f"learned has {share:.0%} {way} delay than {rule}, the best rule{doubt}"


def ranked(result: Comparison) -> list[str]:
    return sorted(result.outcomes, key=lambda name: result.delay(name).value)


def rows(result: Comparison) -> tuple[list[str], list[list[str]]]:
    header = ["Controller", "Delay, s", f"{100 * result.level:g}% interval", "Arrivals/h"]
    body = []
    for name in ranked(result):
        delay, figures = result.delay(name), _figures(result, name)
        span = (
            f"{max(delay.low, 0):,.1f} to {delay.high:,.1f}" if delay.high < math.inf else "unknown"
        )
        counts = [f"{figures[key]:,.0f}" for key in ("throughput", "longest_wait", "gridlocks")]
        body.append([name, f"{delay.value:,.1f}", span, *counts])
    return [*header, "Longest wait, s", "Gridlocks"], body


def notes(result: Comparison) -> list[str]:
    simulator, learned = result.simulator, result.controllers.get("learned")
    signals = words.counted(len(simulator.layout.junctions), "signal")
    demand = (
        f", {simulator.demand:g} vehicles an hour on main roads"
        if isinstance(simulator, Grid)
        else ""
    )
    runs = f"{words.counted(_runs(result), 'run')} of {simulator.seconds:,} s"
    said = [
        f"{simulator.name}: {signals}{demand}; {runs}, on demand not used in training.",
        "Delay counts all who wanted to travel, also those who never got in or out.",
        "The longest wait is the most that one vehicle stood on its whole trip.",
    ]
    if isinstance(learned, Learned):
        chosen = learned.chosen_
        what = f"kept the rule {chosen!r}, as its search was no better"
        if isinstance(chosen, Search):
            prices = f"prices from {words.counted(chosen.rounds, 'round')} of LSPI"
            what = f"searches ahead with {prices if chosen.rounds else 'its first prices'}"
        said.append(f"learned had {learned.hours_:.3g} simulated hours, and {what}.")
    if any(result.figures(name, "gridlock").any() for name in result.outcomes):
        said.append(f"In a gridlock, a run ended with a vehicle unmoved for {STUCK_SECONDS} s.")
    if isinstance(simulator, Sumo):
        network = simulator.network
        said.append(f"Runs start at second {simulator.begin:g}; --begin and --seconds change them.")
        adaptive = sum(own.is_adaptive for own in network.own)
        if adaptive and "fixed" in result.outcomes:
            said.append(
                f"fixed is the network's own plan, which is actuated at {adaptive:,} of {signals}."
            )
        if "fixed" not in simulator.plans():
            said.append("fixed is left out, as limits cannot cut down a timetable of programs.")
        if alone := network.left_alone:
            said.append(f"These signals keep their own programs: {words.listed(alone, 5)}.")
    return said


def _runs(result: Comparison) -> int:
    return len(next(iter(result.outcomes.values())))


def _saving(result: Comparison) -> Estimate | None:
    rule = result.best_rule
    return result.saving("learned", rule) if rule and "learned" in result.outcomes else None


def _figures(result: Comparison, name: str) -> dict[str, Any]:
    delay, controller = result.delay(name), result.controllers[name]
    reds = result.figures(name, "longest_red").tolist()
    means = ("throughput", "vehicles", "arrived", "inside", "outside")
    return {
        "delay": delay.value,
        "low": finite(delay.low),
        "high": finite(delay.high),
        **{figure: float(result.figures(name, figure).mean()) for figure in means},
        "longest_wait": float(result.figures(name, "longest_wait").max()),
        "longest_red": None if None in reds else max(reds),
        "gridlocks": int(result.figures(name, "gridlock").sum()),
        "delays": result.figures(name, "delay").tolist(),
        "setting": repr(controller.acting),
        **({"training_hours": controller.hours_} if isinstance(controller, Trained) else {}),
    }
