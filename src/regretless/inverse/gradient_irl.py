"""Apprenticeship learning by gradient methods (Neu and Szepesvári 2007)."""

from regretless.core.storage import stored
from regretless.inverse.fitting.boltzmann import BoltzmannIRL
from regretless.inverse.fitting.losses import squared_error


@stored("inverse.GradientIRL")
class GradientIRL(BoltzmannIRL):
    """Rewards r = θ·φ whose policy π is nearest the expert's π_E, where the expert goes:

        J(θ) = Σₛ μ_E(s) Σₐ (π(a | s) − π_E(a | s))²

    An optimal policy has no gradient, so π is the Boltzmann policy of the soft values.
    `features` is (S, k) or (S, A, k). With `mdp=None` the dynamics are estimated.
    `method` is "natural", "plain" or "rprop". `penalty` adds that much of half the rewards' mean
    square to the loss's total over the decisions; "auto" sets it by the evidence.
    `names` are those of the features.

    >>> from regretless.mdp import MDP
    >>> coin = MDP([[[1], [1]]], 0)
    >>> irl = GradientIRL(coin, [[[1], [0]]], discount=0.9).fit([0, 0, 0, 0], [0, 0, 0, 1])
    >>> irl.policy_.round(4), irl.weights_.round(4)
    (array([[0.75, 0.25]]), array([1.0986]))
    """

    _loss = squared_error
