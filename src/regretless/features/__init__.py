"""Columns to feature rows."""

from regretless.features.fourier import Fourier
from regretless.features.polynomial import Polynomial
from regretless.features.radial import Radial
from regretless.features.tabular import TableFeatures
from regretless.features.tiles import Tiles

__all__ = ["Fourier", "Polynomial", "Radial", "TableFeatures", "Tiles"]
