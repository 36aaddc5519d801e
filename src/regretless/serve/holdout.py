"""Share the traffic between a model and its control, and give each action its true propensity.

With a share h held out, the chance of an action is (1 − h) model(a) + h control(a), whichever of
the two drew it. The drawer's own probability would make a fixed control's rows look as if nothing
else could have happened in them, and so bias every estimate from the log.
"""

import hashlib
import random
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from regretless.core.choice import Choice
from regretless.core.errors import InputError
from regretless.core.forks import after_fork
from regretless.logs.store.layout import Branch
from regretless.serve.requests import Context
from regretless.serve.versions import Replica, is_continuous
from regretless.tables.spelling import label_text

_draws = random.Random()
after_fork(_draws.seed)


class Drawn(NamedTuple):
    """An action with its propensity, or a list of each."""

    branch: Branch
    action: Any
    propensity: Any


class FixedActions:
    """A control that always takes the first of its actions that are on offer."""

    def __init__(self, control: object, model: object, name: str = "control") -> None:
        given = list(control) if isinstance(control, list | tuple) else [control]
        given = [action.item() if hasattr(action, "item") else action for action in given]
        if not given or not all(isinstance(action, str | int | float) for action in given):
            raise InputError(f"{name} is {control!r:.80}; give an action, a list, or a model")
        spellings = {label_text(action): action for action in known_actions(model)}
        self.actions = list(dict.fromkeys(spellings.get(label_text(a), a) for a in given))

    def among(self, allowed: Sequence[Any] | None) -> list[Any]:
        """Its actions that are on offer, as the offer spells them."""
        if allowed is None:
            return self.actions
        ids = [item.get("id") if isinstance(item, Mapping) else item for item in allowed]
        offered = {str(id): id for id in ids}
        return [offered[text] for text in map(str, self.actions) if text in offered]


def known_actions(model: Any) -> Sequence[Any]:
    """The actions that a policy or a bandit has of its own, if any."""
    try:
        return getattr(model, "actions", None) or getattr(model, "arms_", ())
    except InputError:
        return ()


def is_held_out(key: str | None, salt: int, holdout: float) -> bool:
    """A key always gets the same answer, in every worker. Without one it is drawn afresh."""
    if key is None:
        return _draws.random() < holdout
    digest = hashlib.blake2b(key.encode(), digest_size=8, salt=salt.to_bytes(8)).digest()
    return int.from_bytes(digest) < holdout * 2**64


def draw_alone(model: Any, context: Context, allowed: Any, k: int | None) -> Drawn:
    """The model's own decision."""
    if k is None:
        choice: Choice = model.decide(context, allowed)
        return Drawn(Branch.MODEL, _plain(choice.arm), float(choice.probability))
    choices: list[Choice] = model.decide(context, allowed, k=k)
    actions = [_plain(choice.arm) for choice in choices]
    return Drawn(Branch.MODEL, actions, [float(choice.probability) for choice in choices])


def check_alike(model: object, control: object) -> None:
    if is_continuous(model) != is_continuous(control):
        raise InputError("only one of the model and its control picks amounts; give two of a kind")


class Holdout(NamedTuple):
    """A model beside its control, if it has one."""

    serving: Replica
    control: Replica | FixedActions | None
    share: float
    continuous: bool  # amounts keep the drawer's density, and a log leaves the control's out

    def draw(
        self, context: Context, allowed: Any, k: int | None, key: str | None, salt: int
    ) -> Drawn:
        """Both sides read the request, so that a refusal does not depend on the draw."""
        serving, rival, share, continuous = self
        model, fixed = serving.model, None
        control: Any = None
        if rival is None:
            return draw_alone(model, context, allowed, k)
        if isinstance(rival, Replica):
            control = rival.model
        elif not (fixed := rival.among(allowed)[: k or 1]):
            return draw_alone(model, context, allowed, k)._replace(branch=Branch.MODEL_ALONE)
        held_out = is_held_out(key, salt, share)
        if not held_out:
            _, action, own = draw_alone(model, context, allowed, k)
        elif fixed is None:
            _, action, own = draw_alone(control, context, allowed, k)
        else:
            action, own = (fixed[0], 1.0) if k is None else (fixed, [1.0] * len(fixed))
        branch, other = (Branch.CONTROL, model) if held_out else (Branch.MODEL, control)
        if continuous:
            if other is model or fixed is None:
                other.decide(context, allowed, k=k)
            return Drawn(branch, action, own)
        if held_out or fixed is None:
            others = other.decision_probability(context, action, allowed)
        elif k is None:
            others = action == fixed[0]
        else:
            others = [fixed[slot : slot + 1] == [taken] for slot, taken in enumerate(action)]
        mine = share if held_out else 1 - share
        if k is None:
            return Drawn(branch, action, min(mine * own + (1 - mine) * float(others), 1.0))
        mixed = (mine * p + (1 - mine) * float(q) for p, q in zip(own, others, strict=True))
        return Drawn(branch, action, [min(chance, 1.0) for chance in mixed])


def _plain(arm: Any) -> Any:
    return arm if type(arm) is str or not hasattr(arm, "tolist") else arm.tolist()
