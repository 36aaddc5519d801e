"""A log of choices, placed in a model that is given or estimated."""

from dataclasses import dataclass, replace
from numbers import Real

import numpy as np
import polars as pl

from regretless.core.errors import InputError
from regretless.inverse.choices import Choices
from regretless.inverse.data.demonstrations import UNKNOWN, Demonstrations
from regretless.inverse.data.dynamics import estimate_dynamics
from regretless.inverse.data.state_space import StateSpace
from regretless.logs import Label
from regretless.logs.state_columns import read_state_column
from regretless.mdp import MDP
from regretless.mdp.checks import check_size
from regretless.tables.labels import label_text
from regretless.tables.wording import listed, option


@dataclass(frozen=True, eq=False)
class PlacedChoices:
    space: StateSpace
    actions: tuple[Label, ...]
    allowed: np.ndarray
    shown: Demonstrations
    given: MDP | None

    def model(self, shown: Demonstrations) -> tuple[MDP, np.ndarray | None]:
        """The given model, or the one that these rows suggest, with its counts of moves."""
        if self.given is not None:
            return self.given, None
        end = None if self.space.shown.all() else len(self.allowed) - 1
        return estimate_dynamics(
            shown, self.allowed, positions=self.space.positions, end=end, actions=self.actions
        )


def place_choices(choices: Choices, model: MDP | None, bins: int | None) -> PlacedChoices:
    table, decimal, roles = choices.table, choices.notation.decimal, choices.roles
    ended, onward = choices.episodes.terminated, None
    if "next_state" in roles:
        if len(choices.state) != 1:
            raise InputError(
                f"column {roles['next_state']!r} needs a state of one column; name it with "
                f"{option('state')}"
            )
        is_label = choices.state[0].dtype == pl.String
        onward = read_state_column(table, roles["next_state"], is_label, decimal)
        if onward.dtype != choices.state[0].dtype:
            raise InputError(f"column {onward.name!r} holds text, and the state numbers; fix it")
        if not {"episode", "step"} & set(roles):
            ended = choices.episodes.flags.get("terminated", np.zeros(len(ended), bool))
        table.refuse(onward.name, onward.is_null().to_numpy() & ~ended, "it is missing; give it")
    if model is None:
        columns = choices.state
        if onward is not None:
            columns = [pl.concat([columns[0], onward.filter(~ended).alias(columns[0].name)])]
        space = StateSpace.of_log(columns, bins, bool(ended.any()))
        labels, actions = choices.action_labels, choices.actions.astype(np.int64)
    elif bins is not None or "allowed" in roles:
        raise InputError("a model has its own states and allowed actions; leave out bins, allowed")
    else:
        space = StateSpace.of_model(model.states, choices.state)
        labels, actions = _in_model(choices, model)
    states = space.places(table, decimal)
    after = np.roll(states, -1)
    after[choices.episodes.bounds[1:] - 1] = UNKNOWN
    if onward is not None:
        renamed = replace(space, axes=(replace(space.axes[0], name=onward.name),))
        going = np.flatnonzero(~ended)
        after[going] = renamed.places(table.take(going), decimal)
    after[ended] = len(space.codes) - 1 if model is None else UNKNOWN
    shown = Demonstrations(states, actions, after, choices.episode, np.ones(len(states)))
    if model is not None:
        shown.check(model, lambda row: ", ".join(table.place(row)))
    allowed = _allowed(choices, space, states) if model is None else model.allowed
    return PlacedChoices(space, labels, allowed, shown, model)


def _in_model(choices: Choices, model: MDP) -> tuple[tuple, np.ndarray]:
    """The actions' names, and each row's place among them. Numbers may stand for places."""
    names = tuple(model.actions)
    if all(isinstance(label, Real) for label in choices.action_labels) and not any(
        isinstance(name, Real) for name in names
    ):
        names = tuple(range(len(names)))
    if len({type(name) for name in names}) > 1 or not isinstance(names[0], str | Real):
        names = tuple(map(str, names))
    known = {label_text(name): place for place, name in enumerate(names)}
    places = np.array([known.get(label_text(label), UNKNOWN) for label in choices.action_labels])
    problem = f"{{}} is an unknown action; the model has {listed(names)}"
    choices.table.refuse(choices.roles["action"], places[choices.actions] == UNKNOWN, problem)
    return names, places[choices.actions]


def _allowed(choices: Choices, space: StateSpace, states: np.ndarray) -> np.ndarray:
    check_size(len(space.codes), len(choices.action_labels))
    allowed = np.ones((len(space.codes), len(choices.action_labels)), bool)
    allowed[~space.shown, 1:] = False  # nothing is left to choose, so the end is worth 0
    if choices.offers is not None:
        allowed[states] = choices.offers
        choices.table.refuse(
            choices.roles["allowed"],
            (allowed[states] != choices.offers).any(axis=1),
            f"{{}} differs from a later row of the same state; add what decides it to "
            f"{option('state')}",
        )
    return allowed
