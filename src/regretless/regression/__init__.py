"""Least squares."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from regretless.regression.least_squares import LeastSquares
    from regretless.regression.stochastic import SAG, SVRG, FastGD

__all__ = ["SAG", "SVRG", "FastGD", "LeastSquares"]


def __getattr__(name: str) -> Any:
    """The learners load on first use, so that this package's other modules stay quick to import."""
    if name not in __all__:
        raise AttributeError(f"module 'regretless.regression' has no attribute {name!r}")
    home = "least_squares" if name == "LeastSquares" else "stochastic"
    return getattr(import_module(f"regretless.regression.{home}"), name)
