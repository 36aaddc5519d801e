"""A tuning study in words, for the terminal, and as JSON."""

import math
import shlex
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rich.console import Group
from rich.table import Table
from rich.text import Text

from regretless.report import words
from regretless.tune import Program, Result
from regretless.tune.space import label


@dataclass(frozen=True)
class TuningSummary:
    """`earlier` trials had finished before this run."""

    result: Result
    program: Program | None = None
    earlier: int = 0

    def number(self, value: float) -> str:
        estimate = self.result.estimate
        return words.number(value, words.decimals(estimate.high - estimate.low, estimate.value))

    @property
    def headline(self) -> str:
        result, estimate = self.result, self.result.estimate
        best = f"{'Lowest' if result.study.sign > 0 else 'Highest'} score"
        if estimate.low == estimate.high:
            return f"{best}: {estimate.value:.6g}"
        ends = f"{self.number(estimate.low)} to {self.number(estimate.high)}"
        return f"{best} to expect: {self.number(estimate.value)} ({result.level:.0%}: {ends})"

    @property
    def settings(self) -> list[list[str]]:
        params = self.result.params.items()
        return [[n, f"{v:.6g}" if isinstance(v, float) else str(label(v))] for n, v in params]

    @property
    def arguments(self) -> list[str] | None:
        """The program's command, with the recommended setting."""
        params, names = self.result.params, self.result.study.space.parameters
        return self.program.words(params, names.keys() - params.keys()) if self.program else None

    @property
    def command(self) -> str | None:
        return shlex.join(self.arguments) if self.arguments else None

    @property
    def notes(self) -> list[str]:
        result, estimate = self.result, self.result.estimate
        _, failed, pending = result.study.counts()
        ended, stopped = len(result.trials) - pending, result.study.stopped
        counts = [f"{words.counted(ended, 'trial')} by {result.study.method}"]
        counts += [f"{stopped:,} stopped early"] * bool(stopped)
        counts += [f"{self.earlier:,} from earlier runs"] * bool(self.program and self.earlier)
        counts += [f"{failed:,} failed"] * bool(failed) + [f"{pending} unfinished"] * bool(pending)
        notes = [", ".join(counts) + "."]
        if result.study.exhausted:
            notes.append("Every setting has been tried.")
        elif self.program and self.earlier == ended:
            notes.append("Nothing new was run: raise --budget, or name a new --study.")
        if estimate.low == estimate.high:
            notes.append("Repeated settings gave the same score, so this is the best trial.")
        elif result.noise == 0:
            notes.append("Every trial gave the same score. Check that the parameters are used.")
        elif math.isinf(estimate.high):
            notes.append("There are too few trials for an interval; this is the best of them.")
        else:
            notes.append(
                f"One trial's score varies by about {result.noise:.2g}. "
                f"The luckiest scored {self.number(result.luckiest.score or 0.0)}."
            )
        if self.program and self.program.example:
            notes.append(f"Scores were read from text such as: {self.program.example:.80}")
        errors = Counter(_gist(trial.error) for trial in result.trials if trial.error)
        return notes + [f"{count:,} × {error}" for error, count in errors.most_common(3)]


def _gist(error: str) -> str:
    first, *rest = error.splitlines() or [""]
    parts = rest[-1:] if first.startswith("Traceback") else [first, *rest[-1:]]
    return ": ".join(parts)[:200]


def record(summary: TuningSummary) -> dict[str, Any]:
    result, study = summary.result, summary.result.study
    done, failed, pending = study.counts()
    luckiest = {"number": result.luckiest.number, "score": result.luckiest.score}
    return {
        "params": label(result.params),
        "estimate": words.figures(result.estimate),
        "level": result.level,
        "noise": words.finite(result.noise),
        "luckiest": luckiest | {"params": label(result.luckiest.params)},
        "trials": done + failed + study.stopped,
        "stopped": study.stopped,
        "failed": failed,
        "pending": pending,
        "command": summary.arguments,
        "study": study.path and str(study.path),
        **study.options,
    }


def terminal(summary: TuningSummary, files: dict[str, Path | None]) -> Group:
    settings = Table(box=None, show_header=False, padding=(0, 2))
    for name, value in summary.settings:
        settings.add_row(Text(words.printable(name)), Text(words.printable(value), "bold"))
    lines = [*summary.notes, *(f"{name}: {path}" for name, path in files.items() if path)]
    return Group(
        Text(summary.headline, "bold"),
        "",
        settings,
        "",
        *(Text(words.printable(line), "dim") for line in lines),
    )
