"""From a log of an expert's choices to its rewards, their fit, and a policy."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from regretless.core.checks import check_count, check_fraction
from regretless.core.errors import InputError
from regretless.core.intervals import Estimate
from regretless.inverse.choices import Choices, read_choices
from regretless.inverse.data.terms import RewardTerms
from regretless.inverse.data.world import PlacedChoices, place_choices
from regretless.inverse.fitting.apprentice import Apprentice
from regretless.inverse.fitting.boltzmann import BoltzmannIRL
from regretless.inverse.fitting.held_out import HeldOut, cross_validate, units_of
from regretless.inverse.gradient_irl import GradientIRL
from regretless.inverse.imitation import Imitation
from regretless.inverse.likelihood_irl import LikelihoodIRL
from regretless.inverse.table_policy import TablePolicy
from regretless.logs.states import state_frame
from regretless.mdp import MDP
from regretless.policies.provenance import Fingerprints
from regretless.tables.labels import read_labels
from regretless.tables.names import Names, as_names
from regretless.tables.wording import listed, option

_MOST_CUES, _MOST_CUE_ENTRIES = 400, 30_000_000  # beyond these the classifier sits out


@dataclass(frozen=True, eq=False, repr=False)
class Explanation:
    """`held_out` has "rewards", and its rivals "imitation" and, unless too large, "classifier"."""

    weights: dict[str, Estimate]  # without intervals, the ends are NaN
    held_out: dict[str, HeldOut]
    policy: TablePolicy
    learner: BoltzmannIRL
    notes: tuple[str, ...]
    source: str
    decisions: int
    episodes: int
    units: str  # what was held out whole
    left_out: dict[str, str]
    level: float

    def __repr__(self) -> str:
        return f"Explanation(weights={self.weights})"


def explain(
    source: object,
    *,
    features: Names | None = None,
    feature_table: object = None,
    model: MDP | None = None,
    discount: float = 0.99,
    loss: str = "likelihood",
    covariance: str = "outer",
    penalty: float | str = 0.0,
    max_iterations: int | None = None,
    bins: int | None = None,
    folds: int = 5,
    group: str | None = None,
    greedy: bool = False,
    level: float = 0.95,
    seed: int = 0,
    **reading: Any,
) -> Explanation:
    """Find the rewards behind a log's choices. `reading` takes `read_log`'s keywords, less
    `reward` and `propensity`, and `next_state`.

    `features` are terms such as "mileage*action=keep"; by default the columns of `feature_table`,
    or else rewards for each action that are linear in the state. Without a `model` the dynamics
    are counted, with numbers of many values cut into `bins`. `loss` is "likelihood" or "squared".
    The fit is judged on `folds` parts (0 for none) that keep each episode, or each value of the
    column `group`, whole. The policy chooses as the expert would, or if `greedy` without noise.

    >>> log = {"rain": [0] * 4 + [1] * 4, "action": ["walk"] * 3 + ["bus"] * 4 + ["walk"]}
    >>> explain(log, folds=0).policy.probabilities({"rain": 1}).round(2)
    array([[0.75, 0.25]])
    """
    check_fraction("level", level, zero=False, one=False)
    if check_count("folds", folds) == 1:
        raise InputError("folds is 1; give 2 or more, or 0 to hold nothing out")
    if loss not in ("likelihood", "squared"):
        raise InputError(f"loss is {loss!r}; give 'likelihood' or 'squared'")
    if not isinstance(model, MDP | None):
        raise InputError(f"model is a {type(model).__name__}; give a regretless.mdp.MDP")
    choices = read_choices(source, modelled=model is not None, **reading)
    world = place_choices(choices, model, bins)
    units, unit_name = _units(choices, group)
    mdp, moves = world.model(world.shown)
    terms = RewardTerms(choices, world.space, world.shown.states, world.actions)
    usual = (
        _usual(terms, world)
        if feature_table is None
        else terms.add_table(feature_table, world.allowed)
    )
    names, table = terms.build(as_names(features) or usual)
    options: dict[str, Any] = {"discount": discount, "penalty": penalty, "names": names}
    options["max_iterations"] = max_iterations
    learner = (
        LikelihoodIRL(mdp, table, covariance=covariance, **options)
        if loss == "likelihood"
        else GradientIRL(mdp, table, **options)
    )
    learner.fit_checked(mdp, world.shown, moves)
    rivals: dict[str, Apprentice] = {"rewards": learner, "imitation": Imitation(mdp)}
    cues = (mdp.shape[1] + 1) * (len(names) + 1)
    if cues <= _MOST_CUES and cues * world.allowed.size <= _MOST_CUE_ENTRIES:
        rivals["classifier"] = Imitation(mdp, table)
    seed = check_count("seed", seed)
    held_out = cross_validate(world, rivals, units, folds, level, seed) if folds else {}
    ends = np.full((len(names), 2), np.nan)
    if isinstance(learner, LikelihoodIRL):
        ends = learner.intervals(level)
    rows = np.c_[learner.weights_, ends].tolist()
    chances = learner.plan(greedy=True) if greedy else learner.policy_
    return Explanation(
        weights={name: Estimate(*row) for name, row in zip(names, rows, strict=True)},
        held_out=held_out,
        policy=TablePolicy(world.actions, world.space, chances, _fingerprints(choices, world)),
        learner=learner,
        notes=(*learner.notes_, *_notes(world, terms, moves)),
        source=choices.table.source,
        decisions=len(units),
        episodes=len(choices.episodes.bounds) - 1,
        units=unit_name,
        left_out={k: why for k, why in choices.left_out.items() if k not in terms.columns},
        level=level,
    )


def _fingerprints(choices: Choices, world: PlacedChoices) -> Fingerprints:
    """By which the policy will know this log again."""
    space, bounds, name = world.space, choices.episodes.bounds, choices.roles.get("episode")
    states = state_frame(choices.table, space.numbers, space.labels, choices.notation.decimal)
    ids = None if name is None else choices.table.frame[name].gather(bounds[:-1])
    is_run = choices.episodes.kind == "run"
    return Fingerprints.of_whole(
        states, choices.action_labels, choices.actions, None, bounds, ids, is_run
    )


def _usual(terms: RewardTerms, world: PlacedChoices) -> list[str]:
    """A reward for every step matters only if the episode can end, and one for the state only if
    it can go on."""
    if world.given is not None or world.space.shown.all():
        return terms.usual()
    if (world.shown.after == len(world.allowed) - 1).all():
        return [term for term in terms.usual() if term not in world.space.frame().columns]
    return ["1", *terms.usual()]


def _units(choices: Choices, group: str | None) -> tuple[np.ndarray, str]:
    if group is None:
        return units_of(choices.episode)
    name = choices.table.find(group, f"It was given as {option('group')}")
    labels = read_labels(choices.table, name)
    choices.table.refuse(name, labels.is_null(), "the group is missing; fill it in")
    return labels.rank("dense").cast(pl.Int64).to_numpy() - 1, f"values of {name}"


def _notes(world: PlacedChoices, terms: RewardTerms, moves: np.ndarray | None) -> list[str]:
    notes = [f"{name} was cut into {bins} bins." for name, bins in world.space.binned.items()]
    if terms.averaged:
        notes.append(f"Averaged over the rows of each state: {listed(terms.averaged)}.")
    if moves is not None and not (world.shown.after == len(world.allowed) - 1).all():
        live = world.allowed & world.space.shown[:, None]
        if guessed := int((live & (moves == 0)).sum()):
            notes.append(
                f"The log shows no move for {guessed:,} of {live.sum():,} pairs of state and "
                "action; there the action is taken to do what it does elsewhere."
            )
    return notes
