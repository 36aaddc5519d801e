"""The labels of the slots of Vowpal Wabbit's conditional contextual bandit, CCB.

A slot's label is `action:cost:probability,action:probability,…` and then, if only some actions may
fill it, their list. Actions count from 0. The probabilities are given the earlier slots, whereas a
list is judged by the chance of an action in a slot. For slot s the propensity is therefore

    p_s(a) × Π (1 − p_i(a))        over the earlier slots i,

the chance, along the logged list, that a was passed over until s and then taken. The indicator of
"a in slot s" divided by it has mean 1, as it has for a true probability. Where a label lists only
the action taken, the others are taken to have shared the rest evenly.
"""

from regretless.core.errors import InputError
from regretless.logs.bandit.log import RAREST
from regretless.logs.bandit.scanning import LARGEST


class ShownList:
    """One event's slots, read in order."""

    def __init__(self, actions: int) -> None:
        self.actions, self.slot = actions, -1
        self.passed_over = dict.fromkeys(range(actions), 1.0)  # for the actions not yet shown

    def add(self, line: bytes) -> tuple[int, int, float, float] | None:
        """Read what follows "ccb slot". Return the slot, action, cost and propensity, if any."""
        self.slot += 1
        words = [word for word in line.partition(b"|")[0].split(b" ")[:-1] if word[:1] not in b"'"]
        outcomes = [word for word in words if b":" in word]
        if not outcomes:
            return None
        try:
            ((first, *others),) = (outcome.split(b",") for outcome in outcomes)
            taken, paid, chance = first.split(b":")
            action, cost = int(taken), float(paid)
            chances = {int(a): float(p) for a, p in (other.split(b":") for other in others)}
            chances[action] = float(chance)
            included = [int(a) for word in words if b":" not in word for a in word.split(b",")]
        except ValueError:
            raise InputError("this is not a slot's label; write action:cost:probability") from None
        self._check(action, cost, chances)
        passed_over = self.passed_over
        propensity = chances[action] * passed_over.pop(action)
        if propensity < RAREST:
            raise InputError("its action had no chance of this slot; log the one that it had")
        if not others:
            rivals = [other for other in included or passed_over if other in passed_over]
            chances = dict.fromkeys(rivals, (1 - chances[action]) / max(len(rivals), 1))
        for other in chances.keys() & passed_over.keys():
            passed_over[other] *= 1 - chances[other]
        return self.slot, action, cost, propensity

    def _check(self, action: int, cost: float, chances: dict[int, float]) -> None:
        if not 0 <= action < self.actions:
            raise InputError(f"action {action} is not one of the {self.actions}; count them from 0")
        if action not in self.passed_over:
            raise InputError(f"action {action} is in an earlier slot too; show each at most once")
        if not abs(cost) <= LARGEST:
            raise InputError(f"its cost is {cost}; give a finite number")
        if not all(0 <= chance <= 1 + 1e-6 for chance in chances.values()):
            raise InputError("it has a probability outside [0, 1]; log each action's chance")
