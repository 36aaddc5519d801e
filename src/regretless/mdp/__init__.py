"""Known models: exact planning, and the quantities of average-reward theory."""

from regretless.mdp.chain import Chain
from regretless.mdp.linear import ChainSystem
from regretless.mdp.model import MDP
from regretless.mdp.results import AverageSolution, Solution

__all__ = ["MDP", "AverageSolution", "Chain", "ChainSystem", "Solution"]
