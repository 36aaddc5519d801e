"""What all apprentices share: a world, demonstrations in it, and a policy that they learn."""

from typing import Any, Self

import numpy as np

from regretless.core.checks import check_fraction
from regretless.core.errors import InputError
from regretless.core.storage import Fits, Saveable
from regretless.inverse.demonstrations import Demonstrations, Labels, places, read_demonstrations
from regretless.inverse.dynamics import estimate_dynamics
from regretless.inverse.features import by_action, checked_features
from regretless.inverse.soft import SoftPlanner
from regretless.mdp import MDP
from regretless.parallel.threads import serial_blas

_MOST_UNNAMED_ACTIONS = 1000


class Apprentice(Saveable):
    """After `fit`, `policy_` is S × A and `mdp_` is the model, as given or as estimated."""

    mdp_: MDP
    policy_: np.ndarray
    log_policy_: np.ndarray

    def __init__(self, mdp: MDP | None, features: Any) -> None:
        if not (isinstance(mdp, MDP) or (mdp is None and features is not None)):
            raise InputError(
                f"mdp is a {type(mdp).__name__}; give a regretless.mdp.MDP, or None and features "
                "to estimate one from the demonstrations"
            )
        self.mdp = mdp
        self.features: Any = None if features is None else checked_features(features, mdp)

    def fit(
        self,
        states: Any,
        actions: Any,
        *,
        episodes: Any = None,
        next_states: Any = None,
        terminated: Any = None,
        weights: Any = None,
    ) -> Self:
        """Learn from the expert's `actions` in `states`, given by name or by place.

        `episodes` (an id for each row, rows in order) or `next_states` tells what followed. The
        moves are then checked against the model, or counted if there is none. Nothing follows a
        `terminated` row: a counted model gets a last state for that, which pays nothing.
        A row stands for `weights` decisions.
        """
        rows = states, actions, episodes, next_states, weights, terminated
        if self.mdp is not None:
            shown = read_demonstrations(Labels(self.mdp.states, self.mdp.actions), *rows)
            shown.check(self.mdp)
            return self.fit_checked(self.mdp, shown)
        count, by_pair = len(self.features), self.features.ndim == 3
        choices = self.features.shape[1] if by_pair else _MOST_UNNAMED_ACTIONS
        shown = read_demonstrations(Labels(range(count), range(choices)), *rows, end=count)
        ends = bool((shown.after == count).any())
        allowed = np.ones((count + ends, choices if by_pair else shown.actions.max() + 1), bool)
        allowed[count:, 1:] = False
        mdp, moves = estimate_dynamics(shown, allowed, end=count if ends else None)
        return self.fit_checked(mdp, shown, moves)

    @serial_blas()
    def fit_checked(self, mdp: MDP, shown: Demonstrations, moves: np.ndarray | None = None) -> Self:
        """As `fit`, on read demonstrations. `moves` counts those that `mdp` was estimated from."""
        features = None if self.features is None else self._features_in(mdp)
        vars(self).update(self._learn(mdp, features, shown, moves), mdp_=mdp)
        return self

    def probabilities(self, states: Any) -> np.ndarray:
        """Rows × actions."""
        self._check_fitted()
        return self.policy_[places(states, self.mdp_.states, "states")]

    def predict(self, states: Any) -> np.ndarray:
        """The place of the likeliest action in each state."""
        return self.probabilities(states).argmax(axis=1)

    def score(self, states: Any, actions: Any) -> float:
        """The mean log-likelihood of these choices."""
        self._check_fitted()
        shown = read_demonstrations(Labels(self.mdp_.states, self.mdp_.actions), states, actions)
        shown.check(self.mdp_)
        return float(self.log_policy_[shown.states, shown.actions].mean())

    def _learn(
        self, mdp: MDP, features: Any, shown: Demonstrations, moves: np.ndarray | None
    ) -> dict[str, Any]:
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
            raise InputError(f"this {type(self).__name__} has learned nothing yet; call fit first")

    def __getstate__(self) -> dict[str, Any]:
        shared = self.mdp is not None and getattr(self, "mdp_", None) is self.mdp
        return vars(self) | ({"mdp_": None} if shared else {})

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if state.get("mdp_", True) is None:
            self.mdp_ = state["mdp"]

    def _check_loaded(self, fits: Fits) -> None:
        Apprentice.__init__(self, self.mdp, self.features)
        if any(name.endswith("_") for name in vars(self)):
            fits(isinstance(self.mdp_, MDP), "the model")
            fits.array(self.policy_, *self.mdp_.shape)
            fits.array(self.log_policy_, *self.mdp_.shape, finite=False)
            fits(np.allclose(self.policy_.clip(0, 2).sum(axis=1), 1), "the policy")


class RewardLearner(Apprentice):
    """An apprentice that explains the expert by rewards: `rewards_` = `features @ weights_`."""

    weights_: np.ndarray
    rewards_: np.ndarray

    def __init__(self, mdp: MDP | None, features: Any, discount: float) -> None:
        if features is None:
            raise InputError("features is None; give (S, k) by state or (S, A, k) by action too")
        super().__init__(mdp, features)
        self.discount = check_fraction("discount", discount, one=False)

    def _check_loaded(self, fits: Fits) -> None:
        super()._check_loaded(fits)
        RewardLearner.__init__(self, self.mdp, self.features, self.discount)
        if hasattr(self, "mdp_"):
            *places, count = self._features_in(self.mdp_).shape
            fits.array(self.weights_, count)
            fits.array(self.rewards_, *places)

    @serial_blas()
    def plan(
        self, mdp: MDP | None = None, features: Any = None, *, greedy: bool = False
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
