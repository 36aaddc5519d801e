"""Linear value estimation: learn V(s) = features(s) @ weights from `Transitions`."""

from regretless.rows.single import Ones
from regretless.value.lstd import LSTD
from regretless.value.outcomes import ConvergenceWarning, DivergenceError

__all__ = ["LSTD", "ConvergenceWarning", "DivergenceError", "Ones"]
