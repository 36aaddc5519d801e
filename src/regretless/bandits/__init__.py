"""Bandits: choose an arm, with its probability, and learn from its reward."""

from regretless.bandits.bandit import Bandit
from regretless.bandits.baselines import UCB1, EpsilonGreedy, Thompson
from regretless.bandits.continuum.bandit import Continuum
from regretless.bandits.fast import FastLinUCB
from regretless.bandits.fixed_share import FixedShare
from regretless.bandits.linucb import LinTS, LinUCB
from regretless.bandits.paths.learner import ShortestPath
from regretless.bandits.paths.route import Route
from regretless.bandits.pege import PEGE
from regretless.bandits.simulation import Run, simulate
from regretless.core.choice import Choice

__all__ = [
    "PEGE",
    "UCB1",
    "Bandit",
    "Choice",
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
