"""The options that say what a policy is compared with, and what its decisions cost."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from regretless.core.checks import check_number
from regretless.core.errors import InputError
from regretless.logs import Label, Log
from regretless.offline import targets
from regretless.offline.audit.amendments import without_column
from regretless.offline.data.batch import GROSS_REWARDS
from regretless.offline.results import BaselineKind, Costs
from regretless.offline.space import ActionSpace
from regretless.policies.provenance import Provenance
from regretless.tables.numbers import read_numbers
from regretless.tables.table import Table

# The names of what `Question.prepare` adds to a log's `extras`.
BASELINE, BASELINE_STATES = "baseline", "baseline_states"
SPENT, SPEND_BY_ACTION = "spent", "spend_by_action"


@dataclass(frozen=True)
class Question:
    """The options of `improve` of the same names. `spend` has been set to `costs` if left out."""

    baseline: object = None
    costs: Costs | None = None
    budget: float | None = None
    spend: Costs | None = None
    provenance: Provenance | None = None  # of the baseline; see `for_job`

    @classmethod
    def of(cls, baseline: object, costs: object, budget: object, spend: object) -> "Question":
        """Check all that can be checked without the log."""
        charged, counted = _checked("costs", costs), _checked("spend", spend)
        counted = charged if counted is None else counted
        if budget is None:
            return cls(baseline, charged, None, counted)
        if counted is None:
            raise InputError(
                "a budget needs to know what each action spends; give costs, which also come off "
                "the reward, or spend, which does not. To cap the share of decisions that take an "
                "action, give it a spend of 1"
            )
        return cls(baseline, charged, check_number("budget", budget), counted)

    def for_job(self) -> "Question":
        """Of a baseline policy, which `prepare` asks, a job needs only what it learned from."""
        if self.baseline is None or targets.is_name(self.baseline):
            return self
        return replace(self, baseline=..., provenance=targets.provenance(self.baseline))

    def baseline_action(self, log: Log) -> int | None:
        """The place of the baseline, if it is a single action."""
        kind, label = self.against(log)
        return log.action_labels.index(label) if kind == "action" and label is not None else None

    def against(self, log: Log) -> tuple[BaselineKind, Label | None]:
        """The kind of the baseline, and its name."""
        if self.baseline is None:
            return "logged", None
        if not targets.is_name(self.baseline):
            return "policy", "the given policy"
        named = targets.named(self.baseline, log, "baseline")
        return ("column", named) if isinstance(named, str) else ("action", log.action_labels[named])

    def fixed_spend(self, log: Log) -> np.ndarray | None:
        """Each action's spend, if it is the same in every row."""
        return None if self.spend is None else _fixed("spend", self.spend, log)

    def prepare(self, space: ActionSpace, log: Log) -> Log:
        """Take the costs off the rewards, and add what else is asked of each row to `extras`.

        A column of what was incurred follows from the action, so it leaves the state. So does that
        of a baseline's choices, unless it was named as state: the new policy is to replace that
        rule. But the rule may have swayed the logged actions, so the judge still sees it.
        """
        if self.baseline is None and self.spend is None:
            return log
        extras, rewards = dict(log.extras), log.rewards
        if self.costs is not None:
            costs = _incurred(_amounts("costs", self.costs, log), log)
            extras[GROSS_REWARDS] = rewards
            rewards = rewards + costs if log.options.minimize else rewards - costs
        if self.spend is not None:
            spend = _amounts("spend", self.spend, log)
            extras[SPENT] = _incurred(spend, log)
            if (fixed := self.fixed_spend(log)) is not None:
                self._check_budget(fixed, log)
            elif spend.ndim == 2:
                extras[SPEND_BY_ACTION] = spend
        kind, name = self.against(log)
        if kind in ("column", "policy"):
            extras[BASELINE], extras[BASELINE_STATES] = space.answers(self.baseline, log)
        for option, amounts in (("costs", self.costs), ("spend", self.spend)):
            if isinstance(amounts, str):
                log = _out_of_state(log, _column(option, amounts, log), "what the decision cost")
        if kind == "column" and log.options.state is None:
            log = replace(_out_of_state(log, str(name), "the baseline"), states=log.states)
        return replace(log, rewards=rewards, extras=extras)

    def _check_budget(self, spend: np.ndarray, log: Log) -> None:
        if self.budget is not None and self.budget < spend.min():
            raise InputError(
                f"no policy can meet a budget of {self.budget:g}: the cheapest action, "
                f"{log.action_labels[spend.argmin()]!r}, spends {spend.min():g}. The budget is the "
                "mean spend of one decision; raise it"
            )


def _checked(option: str, amounts: object) -> Costs | None:
    if amounts is None or isinstance(amounts, str):
        return amounts
    if not isinstance(amounts, Mapping):
        raise InputError(
            f"{option} is {amounts!r:.80}; give a dict from actions to numbers, or a column's name"
        )
    return {
        label: value if isinstance(value, str) else check_number(f"{option}[{label!r}]", value)
        for label, value in amounts.items()
    }


def _by_place(option: str, amounts: Mapping[Label, float | str], log: Log) -> list[float | str]:
    """In the order of the log's actions. One that is not named has 0."""
    found: dict[int, float | str] = {}
    for label, value in amounts.items():
        place = targets.action_place(label, log)
        if place < 0:
            raise InputError(f"{option} names {targets.unknown_action(label, log)}")
        if place in found:
            raise InputError(f"{option} names the action {label!r} twice; give it one amount")
        found[place] = value
    return [found.get(place, 0.0) for place in range(len(log.action_labels))]


def _fixed(option: str, amounts: Costs, log: Log) -> np.ndarray | None:
    if isinstance(amounts, str):
        return None
    values = _by_place(option, amounts, log)
    return None if any(isinstance(value, str) for value in values) else np.array(values)


def _amounts(option: str, amounts: Costs, log: Log) -> np.ndarray:
    """Rows × actions; or for a single column, what each row incurred."""
    if isinstance(amounts, str):
        return _numbers(option, amounts, log)
    if (fixed := _fixed(option, amounts, log)) is not None:
        return np.broadcast_to(fixed, (len(log), len(fixed)))
    columns = [
        _numbers(option, value, log) if isinstance(value, str) else np.full(len(log), value)
        for value in _by_place(option, amounts, log)
    ]
    return np.column_stack(columns)


def _incurred(amounts: np.ndarray, log: Log) -> np.ndarray:
    return amounts if amounts.ndim == 1 else amounts[np.arange(len(log)), log.actions]


def _column(option: str, name: str, log: Log) -> str:
    remedy = f"The option {option} takes a column, or an amount for each action"
    return Table(log.table, log.source).find(name, remedy)


def _numbers(option: str, name: str, log: Log) -> np.ndarray:
    name, table = _column(option, name, log), targets.as_table(log)
    if name in log.columns.numbers:
        values = log.states[name]
    else:
        values = read_numbers(table, name, log.options.decimal, f"{option} must be numbers")
    table.refuse(
        name, values.is_null(), f"it is empty, but {option} needs an amount; write 0 for none"
    )
    return values.to_numpy()


def _out_of_state(log: Log, name: str, reason: str) -> Log:
    return without_column(log, name, reason) if name in log.columns.state else log
