"""Least squares."""

from regretless.regression.least_squares import LeastSquares
from regretless.regression.stochastic import SAG, SVRG, FastGD

__all__ = ["SAG", "SVRG", "FastGD", "LeastSquares"]
