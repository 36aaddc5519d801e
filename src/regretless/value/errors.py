"""The two ways in which learning can fall short."""

import warnings


class DivergenceError(FloatingPointError):
    """The weights ran away. The learner has none to give until it is fitted afresh."""


class ConvergenceWarning(UserWarning):
    """The weights are the best that was found, and are not known to meet `tol`."""


def warn_unconverged(message: str) -> None:
    warnings.warn(message, ConvergenceWarning, stacklevel=3)
