"""A log whose action is fixed within each episode is a trial of whole episodes.

Such a log says nothing about changing course midway. Read step by step, it would make one lucky
episode look like many lucky decisions.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from regretless.offline.data.batch import Batch
from regretless.offline.data.folds import Folds

_STRAYS = 0.02  # of the rows that have any but the commonest action


def is_sticky(data: Folds, actions: int) -> bool:
    """Whether nearly every row has the first action of its episode."""
    if 2 * data.total.followed < data.total.units:
        return False
    counts, strays = data.sum(_strays, actions)
    return bool(strays < _STRAYS * (counts.sum() - counts.max()))


def changing_columns(data: Folds) -> set[str]:
    """The state columns that change within some episode."""
    return set().union(*data.each(_changing_columns))


def as_trial(data: Folds, actions: int) -> Folds:
    """Each episode becomes one decision, whose reward is the episode's return.

    After a cut, an episode earns its own recent mean reward for as long as those of its arm last.
    """
    transitions, leaks = data.sum(_leaks, actions)
    # One more transition, which leaks as all do, keeps an arm that never ended finite.
    usual = (data.total.leak + 1 - data.total.discount) / (transitions.sum() + 1)
    return data.changed(partial(_collapsed, (transitions + 1) / (leaks + usual)))


def _first_rows(batch: Batch) -> np.ndarray:
    return np.arange(len(batch)) - batch.steps.position


def _strays(batch: Batch, count: int) -> tuple[np.ndarray, int]:
    actions = batch.steps.actions
    return np.bincount(actions, minlength=count), int(
        (actions != actions[_first_rows(batch)]).sum()
    )


def _changing_columns(batch: Batch) -> set[str]:
    firsts = _first_rows(batch)
    return {column.name for column in batch.states if not column.equals(column.gather(firsts))}


def _leaks(batch: Batch, count: int) -> list[np.ndarray]:
    steps = batch.steps
    terms = steps.weights, steps.weights * (1 - steps.carry)
    return [np.bincount(steps.actions, term, count) for term in terms]


def _collapsed(lifetimes: np.ndarray, batch: Batch) -> Batch:
    steps, bounds = batch.steps, batch.units.bounds
    firsts, lasts, lengths = bounds[:-1], bounds[1:] - 1, np.diff(bounds)
    recent = 2 * (steps.position + 1) > np.repeat(lengths, lengths)
    ahead = (
        steps.cut[lasts] * steps.discount * steps.reach[lasts] * lifetimes[steps.actions[firsts]]
    )

    def returns(rewards: np.ndarray) -> np.ndarray:
        rates = np.add.reduceat(recent * rewards, firsts) / ((lengths + 1) // 2)
        weighted = np.add.reduceat(steps.reach * rewards, firsts) + ahead * rates
        return weighted / np.where(steps.start[firsts] > 0, steps.start[firsts], 1.0)

    ones = np.ones(len(firsts))
    decisions = replace(
        steps[firsts],
        rewards=returns(steps.rewards),
        follows=ones < 0,
        terminated=ones > 0,
        weights=ones,
    )
    units = replace(batch.units, bounds=np.arange(len(bounds)))
    outcomes = {name: returns(values) for name, values in batch.outcomes.items()}
    trial = replace(batch.take_rows(firsts, decisions, units), outcomes=outcomes)
    return trial.take(np.flatnonzero(decisions.start))
