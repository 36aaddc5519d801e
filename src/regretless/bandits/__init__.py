"""Bandits: choose an arm, with its probability, and learn from its reward."""

from regretless.bandits.base.bandit import ActionTable, Bandit
from regretless.bandits.contextual_continuum import ContextualContinuum
from regretless.bandits.continuum import Continuum
from regretless.bandits.epsilon_greedy import EpsilonGreedy
from regretless.bandits.fast_linucb import FastLinUCB
from regretless.bandits.fixed_share import FixedShare
from regretless.bandits.lints import LinTS
from regretless.bandits.linucb import LinUCB
from regretless.bandits.paths.route import Route
from regretless.bandits.pege import PEGE
from regretless.bandits.shortest_path import ShortestPath
from regretless.bandits.simulation import Run, simulate
from regretless.bandits.thompson import Thompson
from regretless.bandits.ucb1 import UCB1
from regretless.core.choice import Choice

__all__ = [
    "PEGE",
    "UCB1",
    "ActionTable",
    "Bandit",
    "Choice",
    "ContextualContinuum",
    "Continuum",
    "EpsilonGreedy",
    "FastLinUCB",
    "FixedShare",
    "LinTS",
    "LinUCB",
    "Route",
    "Run",
    "ShortestPath",
    "Thompson",
    "simulate",
]
