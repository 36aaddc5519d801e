"""Traffic signal control, on a compiled grid or in SUMO. `traffic.gym` has the environments."""

from regretless.traffic.actuated import Actuated
from regretless.traffic.comparison import Comparison, compare
from regretless.traffic.fixed import Fixed
from regretless.traffic.learned import Learned
from regretless.traffic.learning.paper import train_paper
from regretless.traffic.learning.training import train
from regretless.traffic.linear_q import LinearQ, Thresholded
from regretless.traffic.longest_queue import LongestQueue
from regretless.traffic.max_pressure import MaxPressure
from regretless.traffic.search import Search
from regretless.traffic.signals.controller import SignalController
from regretless.traffic.signals.layout import Limits
from regretless.traffic.simulators.grid import Grid
from regretless.traffic.simulators.simulator import Outcome, Simulator
from regretless.traffic.simulators.sumo.simulator import Sumo

Controller = SignalController

__all__ = [
    "Actuated",
    "Comparison",
    "Controller",
    "Fixed",
    "Grid",
    "Learned",
    "Limits",
    "LinearQ",
    "LongestQueue",
    "MaxPressure",
    "Outcome",
    "Search",
    "Simulator",
    "Sumo",
    "Thresholded",
    "compare",
    "train",
    "train_paper",
]
