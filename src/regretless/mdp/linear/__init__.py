"""Solve (I − γP) X = B, for one chain or for one policy after another."""

from regretless.mdp.linear.chains import ChainSystem, PolicySystems
from regretless.mdp.linear.system import ScaledSystem

__all__ = ["ChainSystem", "PolicySystems", "ScaledSystem"]
