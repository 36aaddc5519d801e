"""Linear value estimation: learn V(s) = features(s) @ weights from `Transitions`."""

from regretless.rows.single import Ones
from regretless.value import bounds
from regretless.value.centered_td import CenteredTD
from regretless.value.errors import ConvergenceWarning, DivergenceError
from regretless.value.fast_lstd import FastLSTD
from regretless.value.gradient_td import GTD, GTD2, TDC
from regretless.value.ilstd import ILSTD
from regretless.value.lstd import LSTD
from regretless.value.markov_chain import MarkovChain
from regretless.value.step_sizes import Decay
from regretless.value.td import TD

__all__ = [
    "GTD",
    "GTD2",
    "ILSTD",
    "LSTD",
    "TD",
    "TDC",
    "CenteredTD",
    "ConvergenceWarning",
    "Decay",
    "DivergenceError",
    "FastLSTD",
    "MarkovChain",
    "Ones",
    "bounds",
]
