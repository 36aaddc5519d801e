"""The words and figures that several parts of a report share."""

import math
import re
from dataclasses import dataclass
from functools import cached_property

from regretless.core.intervals import Estimate
from regretless.logs import Label
from regretless.offline import Evaluation, Improvement, Judgement, Setting
from regretless.policies import TreePolicy
from regretless.report import words
from regretless.report.offline.blocks import Colour, Lines, Span

_MINOR = 0.03  # share of the decisions, below which an action is not named
_UNEVEN = 0.07  # Σ |share − an equal share|, below which a mix is even; twice that for many actions
_MOST_NAMED = 3


@dataclass(frozen=True)
class Wording:
    """How to speak of one result. `truth` has the true values, if the log was made up."""

    result: Evaluation | Judgement
    truth: dict[str, float] | None = None

    @property
    def setting(self) -> Setting:
        return self.result.setting

    @property
    def judgement(self) -> Judgement | None:
        return self.result.judgement if isinstance(self.result, Evaluation) else self.result

    @property
    def tree(self) -> TreePolicy | None:
        policy = self.result.policy if isinstance(self.result, Improvement) else None
        return policy if isinstance(policy, TreePolicy) else None

    @property
    def kept_logged(self) -> bool:
        return isinstance(self.result, Improvement) and self.result.kept_logged

    @property
    def only_action(self) -> Label | None:
        """The action that the policy takes everywhere, but for its exploration, if there is one."""
        assert self.judgement
        shares = self.judgement.comparison.new
        action = max(shares, key=shares.__getitem__)
        if self.tree:
            return None if self.tree.splits or self.tree.allowed else action
        is_constant = shares[action] >= 1 - _MINOR and not self.judgement.drivers
        return action if is_constant and self.setting.actions == "labels" else None

    @property
    def reward(self) -> str:
        """The reward's own name."""
        is_net = self.judgement is not None and self.judgement.costs is not None
        costs = " with costs" if self.setting.minimize else " net of costs"
        return self.setting.columns.roles["reward"] + costs * is_net

    @property
    def decision(self) -> str:
        return "slot" if "slot" in self.setting.columns.roles else "decision"

    @property
    def each(self) -> str:
        """What a value is counted by."""
        spans = {"episodes": "per episode", "run": "from a typical row on"}
        return spans.get(self.setting.kind, f"per {self.decision}")

    @property
    def policy(self) -> str:
        if self.kept_logged:
            return "the saved copy"
        if isinstance(self.result, Evaluation):
            return "the given policy"
        return "the rule" if self.tree else "the new policy"

    @property
    def baseline(self) -> str:
        if self.judgement is None:
            return "the logged policy"
        against = self.judgement.against
        if self.judgement.against_kind == "action":
            return f"always {self.quoted(against)}"
        return {
            "logged": "the logged policy",
            "column": f"the rule in “{against}”",
            "policy": "the baseline policy",
        }[self.judgement.against_kind]

    @property
    def interval(self) -> str:
        return f"{100 * self.setting.level:g}% interval"

    @cached_property
    def places(self) -> int:
        """Decimal places for values and gains alike."""
        if isinstance(self.result, Evaluation) and self.result.judgement is None:
            return places_for([self.result])
        assert self.judgement
        return places_for([self.judgement.baseline, self.judgement.value, self.judgement.gain])

    def action(self, label: Label | None) -> str:
        """A bare number would read as a figure, so it comes with its column's name."""
        text = words.label(label)
        if self.setting.actions == "amounts" and isinstance(label, int | float):
            text = self.amount(label)
        elif isinstance(label, str) and not re.fullmatch(r"-?[0-9.]+", label):
            return label
        if self.setting.actions in ("items", "lists"):
            return f"item {text}"
        return f"{self.setting.columns.roles['action']} = {text}"

    def quoted(self, label: Label | None) -> str:
        """An action, for the middle of a sentence."""
        name = self.action(label)
        return f"“{name}”" if name == label else name

    def amount(self, value: float) -> str:
        """To about a hundredth of the range of the logged amounts."""
        assert self.judgement
        amounts = [float(amount) for amount in self.judgement.comparison.logged]
        return words.number(value, words.decimals((max(amounts) - min(amounts)) / 4, value))

    def is_unbounded(self, estimate: Estimate) -> bool:
        """Whether a value's interval rules out nothing that the rewards allow."""
        lowest, highest = self.setting.limits
        is_all = estimate.low <= lowest < highest <= estimate.high
        return is_all or not math.isfinite(estimate.high - estimate.low)

    def is_unknown(self, gain: Estimate) -> bool:
        """Whether a gain's interval is wider than any value's can be."""
        lowest, highest = self.setting.limits
        return not math.isfinite(gain.high - gain.low) or gain.high - gain.low > highest - lowest

    def mix(self, shares: dict[Label, float]) -> Lines:
        """What a policy does, from each action's share of its decisions."""
        if self.setting.actions == "amounts":
            mean = sum(float(amount) * share for amount, share in shares.items())
            return (f"about {self.amount(mean)}",)
        if not any(share > 0 for share in shares.values()):
            return ("unknown",)
        least = min(_MINOR, max(shares.values()) / 4)
        used = sorted((a for a in shares if shares[a] >= least), key=lambda a: -shares[a])
        rest = sum(shares.values()) - sum(shares[action] for action in used)
        if len(used) == 1 and rest < 2 * _MINOR:
            return (self.action(used[0]),)
        uneven = sum(abs(shares[action] - 1 / len(used)) for action in used) + rest
        if len(used) > 1 and uneven < _UNEVEN * (1 + (len(used) > _MOST_NAMED**2)):
            if len(used) == 2:
                return (" or ".join(self.action(a) for a in shares if a in used) + ", evenly",)
            return (f"an even mix of {'all ' * (len(used) == len(shares))}{len(used):,}",)
        named = [f"{self.action(a)} ({percent(shares[a])})" for a in used[:_MOST_NAMED]]
        named += ["others"] * (len(used) > _MOST_NAMED or rest >= 2 * _MINOR)
        return (*(f"{part}," for part in named[:-1]), named[-1])


def places_for(estimates: list[Estimate]) -> int:
    """Enough for the narrowest interval, but at most one more than the next narrowest needs."""
    widths = sorted(e.high - e.low for e in estimates if 0 < e.high - e.low < math.inf)
    size = max((abs(e.value) for e in estimates if math.isfinite(e.value)), default=0.0)
    width = max(widths[0], widths[len(widths) // 2] / 10) if widths else 0.0
    return words.decimals(width, size)


def figures(estimate: Estimate, places: int, *, signed: bool = False) -> list[str]:
    """The value, and its interval."""
    value, low, high = (
        words.number(figure, places, signed=signed and round(figure, places) != 0)
        for figure in (estimate.value, estimate.low, estimate.high)
    )
    return [
        value,
        f"{low} to {high}" if math.isfinite(estimate.high - estimate.low) else "unbounded",
    ]


def in_brackets(estimate: Estimate, places: int, *, signed: bool = False) -> str:
    value, interval = figures(estimate, places, signed=signed)
    return f"{value} ({interval})"


def gain_span(gain: Estimate) -> Span:
    return Span(gain, colour_of(gain))


def colour_of(gain: Estimate) -> Colour:
    return "better" if gain.low > 0 else "worse" if gain.high < 0 else "unclear"


def roughly(amount: float, *, signed: bool = False) -> str:
    """To two digits.

    >>> roughly(23_712.4), roughly(-0.0456), roughly(0.0)
    ('24,000', '-0.046', '0')
    """
    places = words.decimals(2 * abs(amount), 0.0)
    return words.number(float(f"{amount:.2g}"), places, signed=signed and amount != 0)


def percent(share: float) -> str:
    """A share that is small but not nothing keeps a digit."""
    if 0 < share < 0.0005:
        return "under 0.1%"
    return f"{share:.1%}" if 0 < share < 0.0095 or 0.995 < share < 0.9995 else f"{share:.0%}"


def capitalised(text: str) -> str:
    """Unlike `str.capitalize`, this leaves users' labels as they are."""
    return text[:1].upper() + text[1:]
