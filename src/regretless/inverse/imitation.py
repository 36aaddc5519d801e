"""Direct imitation: copy the expert's choices, and ask for no reasons."""

import numpy as np

from regretless.core.schema import State
from regretless.core.storage import stored
from regretless.inverse.data.demonstrations import Demonstrations
from regretless.inverse.data.features import by_action, check_size
from regretless.inverse.fitting.apprentice import Apprentice
from regretless.inverse.likelihood_irl import LikelihoodIRL
from regretless.mdp import MDP
from regretless.rows.storages import Matrix

_SMOOTHINGS = 2.0 ** np.arange(-10, 15)
_PENALTY = 0.1


@stored("inverse.Imitation")
class Imitation(Apprentice):
    """The expert's frequencies in each state, drawn towards those over all states.

    How far is chosen by leaving one decision out. With `features` it is a classifier instead: a
    logit on those of the state, by action, and on those that each action leads to at once.

    >>> corridor = MDP(np.eye(2)[[[0, 1], [0, 1]]], 0)
    >>> Imitation(corridor).fit([0] * 9, [1] * 9).policy_.round(2)
    array([[0.  , 1.  ],
           [0.05, 0.95]])
    """

    def __init__(self, mdp: MDP | None, features: Matrix | None = None) -> None:
        super().__init__(mdp, features)

    def _learn(
        self, mdp: MDP, features: np.ndarray | None, shown: Demonstrations, moves: np.ndarray | None
    ) -> State:
        if features is not None:
            logit = LikelihoodIRL(mdp, _cues(mdp, features), discount=0, penalty=_PENALTY)
            logit.fit_checked(mdp, shown)
            return {"policy_": logit.policy_, "log_policy_": logit.log_policy_}
        policy = smoothed(shown.counts(mdp.shape), mdp.allowed)
        with np.errstate(divide="ignore"):
            return {"policy_": policy, "log_policy_": np.log(policy)}


def smoothed(counts: np.ndarray, allowed: np.ndarray) -> np.ndarray:
    """(counts + α prior) / (visits + α), with the α that best predicts each decision left out."""
    prior = allowed * (counts.sum(axis=0) + 0.5)
    prior /= prior.sum(axis=1, keepdims=True)
    visits = counts.sum(axis=1, keepdims=True)
    state, action = np.nonzero(counts)
    times, usual = counts[state, action], prior[state, action]
    own = np.minimum(times, 1)
    others, rest = times - own, visits[state, 0] - own
    fits = [times @ np.log((others + alpha * usual) / (rest + alpha)) for alpha in _SMOOTHINGS]
    alpha = _SMOOTHINGS[np.argmax(fits)] if rest.any() else 1.0
    return (counts + alpha * prior) / (visits + alpha)


def _cues(mdp: MDP, features: np.ndarray) -> np.ndarray:
    (states, actions), width = mdp.shape, features.shape[-1]
    check_size(states * actions, (actions + 1) * (width + 1))
    table = np.broadcast_to(by_action(features), (states, actions, width))
    here = np.einsum("sa,sak->sk", mdp.allowed / mdp.allowed.sum(axis=1, keepdims=True), table)
    ahead = (mdp.transitions @ here).reshape(states, actions, width)
    crossed = np.einsum("ab,sk->sabk", np.eye(actions)[:, 1:], np.c_[np.ones(states), here])
    return np.concatenate([table, ahead, crossed.reshape(states, actions, -1)], axis=2)
