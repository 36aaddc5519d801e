"""Learn an unknown MDP by acting in it, with little regret."""

from regretless.explore.adaptive_ucrl import AdaptiveUCRL
from regretless.explore.bounds import Bound, gap_bound, lower_bound, steps_to_epsilon, upper_bound
from regretless.explore.e3 import E3
from regretless.explore.explorer import Explorer
from regretless.explore.playing import Played, play
from regretless.explore.psrl import PSRL
from regretless.explore.q_learning import QLearning
from regretless.explore.rmax import RMax
from regretless.explore.simulation import Run, simulate
from regretless.explore.tabular.learner import Learner
from regretless.explore.ucrl import UCRL

__all__ = [
    "E3",
    "PSRL",
    "UCRL",
    "AdaptiveUCRL",
    "Bound",
    "Explorer",
    "Learner",
    "Played",
    "QLearning",
    "RMax",
    "Run",
    "gap_bound",
    "lower_bound",
    "play",
    "simulate",
    "steps_to_epsilon",
    "upper_bound",
]
