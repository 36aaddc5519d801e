"""What `evaluate` and `improve` return."""

import math
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Literal, cast

import polars as pl

from regretless.core.intervals import Estimate
from regretless.logs import Columns, Label
from regretless.offline.judge.interval import Uncertain
from regretless.offline.judge.protocol import Findings, Judge
from regretless.offline.judge.support import Coverage
from regretless.offline.rules import PolicyChanges, Rule
from regretless.offline.space import ActionKind
from regretless.policies import Policy

_WIDE = 0.25  # share of what the rewards allow
_WIDER = 10.0  # times the width of the logged policy's interval
_SELDOM = 0.1  # effective decisions for each logged one

Verdict = Literal["better", "worse", "unclear"]
BaselineKind = Literal["logged", "action", "column", "policy"]
# For each action, a number or the column that holds it; or the column of what each row incurred.
Costs = Mapping[Label, float | str] | str


@dataclass(frozen=True)
class Setting:
    """The log and options behind a result."""

    source: str
    kind: Literal["episodes", "run", "one-step"]
    rows: int
    episodes: int
    cut_off: int  # episodes that stop without ending
    columns: Columns
    discount: float
    level: float
    minimize: bool = False  # whether less of the reward is better
    audit: tuple[str, ...] = ()  # what the audit did to the log, a sentence for each thing
    actions: ActionKind = "labels"
    limits: tuple[float, float] = (-math.inf, math.inf)  # the values that the rewards allow

    def in_units(self, value: Estimate) -> Estimate:
        """A value in the reward's own sign. The job works on rewards of which more is better."""
        if not self.minimize:
            return value
        return Estimate(0.0 - value.value, 0.0 - value.high, 0.0 - value.low)

    def describe_direction(self) -> str:
        return (
            f"goal={'minimize' if self.minimize else 'maximize'} {self.columns.roles['reward']!r}"
        )

    def describe_columns(self) -> str:
        return f"state={list(self.columns.state)}, left_out={self.columns.left_out}"


@dataclass(frozen=True)
class Robustness:
    """How strong a hidden cause would undo the verdict, beside the strongest column that is seen.

    A strength is the share that a cause explains of what is otherwise unexplained, in the action
    and in the reward alike.
    """

    strength: float  # 0 if the verdict is "unclear"
    column: str | None
    column_strength: float


@dataclass(frozen=True)
class Shortfall:
    """How much more data would give a verdict four times in five, if the gain is as estimated.

    Both are infinite if more of the same would not do.
    """

    rows: float
    episodes: float  # 0 for one long run


class Reportable:
    """A result that has a report. The code for that is imported only when it is asked for."""

    def to_html(self) -> str:
        """The report as one page that needs no other file, as `--report` writes it."""
        from regretless.report.offline import page, summary

        return page.render(summary.report(cast("Evaluation | Judgement", self)))

    def _repr_html_(self) -> str:
        from regretless.report.offline import page, summary

        return page.in_notebook(summary.report(cast("Evaluation | Judgement", self)))


@dataclass(frozen=True, repr=False)
class Judgement(Reportable):
    """A policy against its baseline, which is the logged policy unless another was chosen."""

    baseline: Estimate
    value: Estimate
    gain: Estimate
    coverage: Coverage
    setting: Setting
    notes: tuple[str, ...]  # why an interval is wide, where there is a reason to give
    comparison: PolicyChanges = field(compare=False)
    _: KW_ONLY
    logged: Estimate  # the logged policy's value
    against: Label | None = None  # the baseline's action or column; None for the logged policy
    against_kind: BaselineKind = "logged"
    actions: dict[Label, Estimate] = field(default_factory=dict, compare=False)  # if always taken
    best_action: Label | None = None
    over_constant: Estimate | None = None  # the gain over the best single action
    outcomes: dict[str, Estimate] = field(default_factory=dict, compare=False)  # the change in each
    costs: Costs | None = field(default=None, compare=False)  # all values are net of them
    budget: float | None = None
    spend: Estimate | None = None  # of one of the policy's decisions, on average
    curve: pl.DataFrame | None = field(default=None, compare=False)  # budget, gain, low, high
    # For amounts: segment, amount, reward, low, high, and the logged and new policies' shares.
    response: pl.DataFrame | None = field(default=None, compare=False)
    # For each column that matters, the share of the decisions that shuffling it changes.
    drivers: dict[str, Estimate] = field(default_factory=dict, compare=False)
    robustness: Robustness | None = None  # where the log has no propensities
    needed: Shortfall | None = None  # where the verdict is "unclear"

    @property
    def verdict(self) -> Verdict:
        return "better" if self.gain.low > 0 else "worse" if self.gain.high < 0 else "unclear"

    @property
    def columns(self) -> Columns:
        return self.setting.columns

    @property
    def audit(self) -> tuple[str, ...]:
        return self.setting.audit

    @property
    def rules(self) -> tuple[Rule, ...]:
        return self.comparison.rules

    def __repr__(self) -> str:
        lines = [
            f"{name}={getattr(self, name)!r}" for name in ("verdict", "baseline", "value", "gain")
        ]
        more = ("against", "best_action", "over_constant", "spend", "robustness", "needed")
        lines += [f"{name}={vars(self)[name]!r}" for name in more if vars(self)[name] is not None]
        lines += [self.setting.describe_direction(), self.setting.describe_columns()]
        lines += [f"audit={line!r}" for line in self.audit]
        lines += [f"note={note!r}" for note in self.notes]
        return f"{type(self).__name__}(\n" + "".join(f"    {line},\n" for line in lines) + ")"


@dataclass(frozen=True, repr=False)
class Improvement(Judgement):
    """A learned policy against its baseline."""

    policy: Policy = field(compare=False)
    kept_logged: bool = False  # whether `policy` is the logged one, as nothing learned beat it
    given_up: Estimate | None = None  # if `policy` is a tree: the full policy's gain over it


@dataclass(frozen=True, repr=False)
class Evaluation(Estimate, Reportable):
    """A policy's value. `judgement` sets it against the logged policy, if it is another."""

    setting: Setting
    notes: tuple[str, ...]
    judgement: Judgement | None = None

    @property
    def columns(self) -> Columns:
        return self.setting.columns

    @property
    def audit(self) -> tuple[str, ...]:
        return self.setting.audit

    def __repr__(self) -> str:
        parts = [self.setting.describe_direction(), self.setting.describe_columns()]
        parts += [f"audit={line!r}" for line in self.audit]
        parts += [f"note={note!r}" for note in self.notes]
        return f"{super().__repr__()[:-1]}, {', '.join(parts)})"


def judgement_of(
    judge: Judge,
    found: Findings,
    notes: list[str],
    setting: Setting,
    comparison: PolicyChanges,
    other: Uncertain | None = None,
) -> Judgement:
    """Turn findings into intervals that agree with each other and with what the rewards allow.

    `other` is the value of the policy that the gain is over, unless that is the logged one.
    """
    logged, value = judge.baseline.estimate(setting.level), found.value.estimate(setting.level)
    baseline = logged if other is None else other.estimate(setting.level)
    lowest, highest = judge.baseline.limits
    gain = found.gain.estimate(setting.level)
    # Where the value was moved to a limit, the gain moves with it.
    moved = value.value - baseline.value
    shift = moved - gain.value
    gain = Estimate(moved, gain.low + min(shift, 0), gain.high + max(shift, 0))
    gain = gain.within(lowest - baseline.high, highest - baseline.low)
    reasons = [*judge.notes, *found.notes]
    width = value.high - value.low
    is_wider = gain.low <= 0 <= gain.high and width > _WIDER * (logged.high - logged.low) > 0
    if not reasons and (is_wider or width > _WIDE * (highest - lowest)):
        reasons.append(_why_wide(found.coverage, setting))
    all_notes = tuple(dict.fromkeys([*notes, *reasons]))
    baseline, value, logged = map(setting.in_units, (baseline, value, logged))
    return Judgement(
        baseline, value, gain, found.coverage, setting, all_notes, comparison, logged=logged
    )


def _why_wide(coverage: Coverage, setting: Setting) -> str:
    """For a wide interval that the judge gave no reason for."""
    if coverage.effective_rows < _SELDOM * coverage.rows:
        return (
            "The interval is wide because the log seldom does what the policy would: its "
            f"{coverage.rows:,} decisions count as about {coverage.effective_rows:,.0f}. Log more "
            "exploration."
        )
    units = {"episodes": "episodes", "run": "stretches of the run", "one-step": "decisions"}
    cluster = setting.columns.roles.get("cluster")
    few = f"values of {cluster!r}" if cluster else f"independent {units[setting.kind]}"
    return f"The interval is wide because the rewards vary much for so few {few}. Log more of them."
