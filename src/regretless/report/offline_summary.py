"""What there is to say about a result of the main job, for the terminal and the page alike."""

import math
from dataclasses import dataclass
from typing import Self

from regretless.core.intervals import Estimate
from regretless.logs import Label
from regretless.offline import Evaluation, Judgement, Setting
from regretless.report import words

ASSUMPTION = (
    "There is no hidden cause of both action and reward: whatever swayed the logged "
    "decisions is in the state columns or the propensities."
)
_TITLES = {"baseline": "Logged policy", "value": "New policy", "gain": "Gain"}
_VERDICTS = {
    "better": "The new policy is better",
    "worse": "The new policy is worse",
    "unclear": "It is unclear whether the new policy is better",
}


@dataclass(frozen=True)
class Summary:
    result: Evaluation | Judgement
    judgement: Judgement | None
    estimates: dict[str, Estimate]
    truth: dict[str, float] | None

    @classmethod
    def of(cls, result: Evaluation | Judgement, truth: dict[str, float] | None = None) -> Self:
        if isinstance(result, Evaluation) and result.judgement is None:
            return cls(result, None, {"baseline": result}, truth)
        judgement = result.judgement if isinstance(result, Evaluation) else result
        return cls(result, judgement, {name: getattr(judgement, name) for name in _TITLES}, truth)

    @property
    def setting(self) -> Setting:
        return self.result.setting

    @property
    def headline(self) -> str:
        if self.judgement:
            return _VERDICTS[self.judgement.verdict]
        return f"The logged policy is worth {self.rows()[0][1]}"

    @property
    def advice(self) -> str:
        if not self.judgement:
            return ""
        return {
            "better": "The whole interval of the gain lies above zero.",
            "worse": "The whole interval of the gain lies below zero. Keep the logged policy.",
            "unclear": "The interval of the gain includes zero. More data, or more varied "
            "actions, would narrow it.",
        }[self.judgement.verdict]

    @property
    def data(self) -> str:
        setting = self.setting
        source = "A made-up log of subscribers" if self.truth else setting.source
        shape = {
            "one-step": ", each on its own",
            "run": " in one long run",
            "episodes": f" in {words.counted(setting.episodes, 'episode')}"
            + (f", {setting.cut_off:,} of them cut off" if setting.cut_off else ""),
        }[setting.kind]
        return f"{source}: {words.counted(setting.rows, 'decision')}{shape}."

    @property
    def meaning(self) -> str:
        if self.setting.kind == "one-step":
            return "A value is the mean reward of a decision."
        start = "a typical row" if self.setting.kind == "run" else "an episode's start"
        return (
            f"A value is the reward to expect from {start}, at discount {self.setting.discount:g}."
        )

    @property
    def header(self) -> list[str]:
        interval = f"{100 * self.setting.level:g}% interval"
        return ["", "Value", interval, *["Truth"] * bool(self.truth)]

    @property
    def places(self) -> int:
        width = min(estimate.high - estimate.low for estimate in self.estimates.values())
        return words.decimals(width, self.estimates["baseline"].value)

    def rows(self) -> list[list[str]]:
        rows = []
        for name, estimate in self.estimates.items():
            figures = [estimate.value, estimate.low, estimate.high]
            figures += [self.truth[name]] if self.truth else []
            value, low, high, *true = (
                words.number(figure, self.places, signed=name == "gain") for figure in figures
            )
            span = "unbounded" if math.isinf(estimate.high - estimate.low) else f"{low} to {high}"
            rows.append([_TITLES[name], value, span, *true])
        return rows

    @property
    def coverage(self) -> str:
        assert self.judgement
        coverage = self.judgement.coverage
        return (
            f"{words.counted(coverage.rows, 'decision')} judged the policy. They tell as much "
            f"as {coverage.effective_rows:,.0f} made by the policy itself would."
        )

    def left_out(self, most: int | None = None) -> str:
        columns = self.setting.columns.left_out
        return words.listed(
            [f"{name or '(unnamed)'} ({why})" for name, why in columns.items()], most
        )


def favourites(
    chances: dict[Label, float],
) -> list[str]:
    """The likeliest action, such as "call (80%)", and the next if it is common too."""
    first, *others = sorted(chances.items(), key=lambda item: -item[1])[:2]
    shown = [first, *(item for item in others if item[1] >= 0.1)]
    return [f"{action} ({chance:.0%})" for action, chance in shown]
