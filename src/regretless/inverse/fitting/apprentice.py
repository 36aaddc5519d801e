"""What all apprentices share: a world, demonstrations in it, and a policy that they learn."""

from functools import partial
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from regretless.core.checks import check_fraction
from regretless.core.errors import InputError, NotFittedError
from regretless.core.options import Configurable
from regretless.core.schema import Array, Field, OneOf, Schema, State, expect
from regretless.core.storage import Saveable
from regretless.inverse.data.demonstrations import (
    Demonstrations,
    ModelLabels,
    places,
    read_demonstrations,
)
from regretless.inverse.data.dynamics import estimate_dynamics
from regretless.inverse.data.features import by_action, checked_features
from regretless.inverse.fitting.soft import SoftPlanner
from regretless.mdp import MDP
from regretless.parallel.threads import serial_blas
from regretless.rows.storages import CheckedMatrix, Matrix

_MOST_UNNAMED_ACTIONS = 1000


def learned(**types: object) -> Schema:
    """Declare the attributes that `fit` sets, which a file has under their public names."""
    return {name: Field(name, kind, fitted=True) for name, kind in types.items()}


def _checked_later(name: str, value: object) -> object:
    return value


class Apprentice(Saveable, Configurable):
    """After `fit`, `policy_` is S × A and `mdp_` is the model, as given or as estimated."""

    mdp_: MDP
    policy_: np.ndarray
    log_policy_: np.ndarray

    _OPTIONS = {"mdp": _checked_later, "features": _checked_later}  # together, by `__init__`
    _SCHEMA = {
        "mdp": MDP | None,
        "features": np.ndarray | None,
        **learned(
            mdp_=MDP | None,  # None if it is `mdp`
            policy_=Array(float, "states", "actions", least=0, most=2),
            log_policy_=Array(float, "states", "actions", finite=False),
        ),
    }

    def __init__(self, mdp: MDP | None, features: Matrix | None) -> None:
        if not (isinstance(mdp, MDP) or (mdp is None and features is not None)):
            raise InputError(
                f"mdp is a {type(mdp).__name__}; give a regretless.mdp.MDP, or None and features "
                "to estimate one from the demonstrations"
            )
        self.mdp = mdp
        self.features: CheckedMatrix = None if features is None else checked_features(features, mdp)

    def fit(
        self,
        states: ArrayLike,
        actions: ArrayLike,
        *,
        episodes: ArrayLike | None = None,
        next_states: ArrayLike | None = None,
        terminated: ArrayLike | None = None,
        weights: ArrayLike | None = None,
    ) -> Self:
        """Learn from the expert's `actions` in `states`, given by name or by place.

        `episodes` (an id for each row, rows in order) or `next_states` tells what followed. The
        moves are then checked against the model, or counted if there is none. Nothing follows a
        `terminated` row: a counted model gets a last state for that, which pays nothing.
        A row stands for `weights` decisions.
        """
        rows = states, actions, episodes, next_states, weights, terminated
        if self.mdp is not None:
            shown = read_demonstrations(ModelLabels(self.mdp.states, self.mdp.actions), *rows)
            shown.check(self.mdp)
            return self.fit_checked(self.mdp, shown)
        count, by_pair = len(self.features), self.features.ndim == 3
        choices = self.features.shape[1] if by_pair else _MOST_UNNAMED_ACTIONS
        shown = read_demonstrations(ModelLabels(range(count), range(choices)), *rows, end=count)
        ends = bool((shown.after == count).any())
        allowed = np.ones((count + ends, choices if by_pair else shown.actions.max() + 1), bool)
        allowed[count:, 1:] = False
        mdp, moves = estimate_dynamics(shown, allowed, end=count if ends else None)
        return self.fit_checked(mdp, shown, moves)

    def fit_checked(self, mdp: MDP, shown: Demonstrations, moves: np.ndarray | None = None) -> Self:
        """As `fit`, on read demonstrations. `moves` counts those that `mdp` was estimated from."""
        vars(self).update(self._fitted_to(mdp, shown, moves), mdp_=mdp)
        return self

    @serial_blas()
    def _fitted_to(self, mdp: MDP, shown: Demonstrations, moves: np.ndarray | None = None) -> State:
        # Only `Imitation` may have no features, and its `_learn` takes None.
        features: CheckedMatrix = None if self.features is None else self._features_in(mdp)
        return self._learn(mdp, features, shown, moves)

    def probabilities(self, states: ArrayLike) -> np.ndarray:
        """Rows × actions."""
        self._check_fitted()
        return self.policy_[places(states, self.mdp_.states, "states")]

    def predict(self, states: ArrayLike) -> np.ndarray:
        """The place of the likeliest action in each state."""
        return self.probabilities(states).argmax(axis=1)

    def score(self, states: ArrayLike, actions: ArrayLike) -> float:
        """The mean log-likelihood of these choices."""
        self._check_fitted()
        shown = read_demonstrations(
            ModelLabels(self.mdp_.states, self.mdp_.actions), states, actions
        )
        shown.check(self.mdp_)
        return float(self.log_policy_[shown.states, shown.actions].mean())

    def _learn(
        self, mdp: MDP, features: np.ndarray, shown: Demonstrations, moves: np.ndarray | None
    ) -> State:
        """The attributes to set. Nothing changes before it has succeeded."""
        raise NotImplementedError

    def _features_in(self, mdp: MDP) -> np.ndarray:
        """Checked again, as kernels trust their shape; with zeros for an added last state."""
        features = self.features
        if self.mdp is None and mdp.shape[0] == len(features) + 1:
            features = np.concatenate([features, np.zeros_like(features[:1])])
        return checked_features(features, mdp)

    def _check_fitted(self) -> None:
        if not hasattr(self, "mdp_"):
            raise NotFittedError(self)

    def _apply_option(self, name: str) -> None:
        """Each `fit` reads the options anew, but the model and its features belong together."""
        if name in ("mdp", "features", "names"):
            super()._apply_option(name)

    def _state_to_save(self) -> State:
        state = super()._state_to_save()
        return state | {"mdp_": None} if state.get("mdp_", False) is self.mdp else state

    def _restore(self, state: State) -> None:
        super()._restore(state)
        expect(self.mdp is not None or self.features is not None, "the model")
        if self.features is not None:
            checked_features(self.features, self.mdp)
        if "mdp_" in state:
            self.mdp_ = state["mdp"] if state["mdp_"] is None else state["mdp_"]
            expect(self.policy_.shape == self.mdp_.shape, "the policy")
            expect(np.allclose(self.policy_.sum(axis=1), 1), "the policy")


class RewardLearner(Apprentice):
    """An apprentice that explains the expert by rewards: `rewards_` = `features @ weights_`."""

    weights_: np.ndarray
    rewards_: np.ndarray

    _OPTIONS = {"discount": partial(check_fraction, one=False)}
    _SCHEMA = learned(
        weights_=Array(float, "features"),
        rewards_=OneOf(Array(float, "states"), Array(float, "states", "actions")),
    )

    def __init__(self, mdp: MDP | None, features: Matrix, discount: float) -> None:
        if features is None:
            raise InputError("features is None; give (S, k) by state or (S, A, k) by action too")
        super().__init__(mdp, features)
        self.discount = discount

    def _restore(self, state: State) -> None:
        super()._restore(state)
        expect(self.features is not None, "the features")
        if "mdp_" in state:
            shape = self._features_in(self.mdp_).shape
            expect(shape == self.rewards_.shape + self.weights_.shape, "the rewards")

    @serial_blas()
    def plan(
        self, mdp: MDP | None = None, features: Matrix | None = None, *, greedy: bool = False
    ) -> np.ndarray:
        """The S × A policy that the learned weights give in a changed world.

        It is the expert's, logit noise and all; or with `greedy`, the best for those rewards.
        `features` are needed if the states or their features have changed too.
        """
        self._check_fitted()
        mdp = self.mdp_ if mdp is None else mdp
        if not isinstance(mdp, MDP):
            raise InputError(f"mdp is a {type(mdp).__name__}; give a regretless.mdp.MDP")
        if features is None and list(mdp.states) != list(self.mdp_.states):
            unnamed = isinstance(mdp.states, range) or isinstance(self.mdp_.states, range)
            if not unnamed or mdp.shape[0] != self.mdp_.shape[0]:
                raise InputError(
                    "this world has other states than the one that was learned in; give their "
                    "features too (or, for a grid, keep its numbering with keep_walls=True)"
                )
        table = by_action(
            self._features_in(mdp) if features is None else checked_features(features, mdp)
        )
        if table.shape[2] != len(self.weights_):
            raise InputError(
                f"there are {table.shape[2]} features; give the {len(self.weights_)} of the fit"
            )
        rewards = table @ self.weights_
        if greedy:
            return np.eye(mdp.shape[1])[mdp.with_rewards(rewards).solve(self.discount).policy]
        return SoftPlanner(mdp, self.discount).solve(rewards).policy
