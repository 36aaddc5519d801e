"""LinUCB for wide, sparse features, at O(non-zeros) a decision."""

from typing import Any

from regretless.bandits.bandit import Bandit
from regretless.bandits.encoding import Encoding
from regretless.bandits.exact.model import ExactModel
from regretless.bandits.kalman.model import KalmanModel
from regretless.bandits.model import Model, Settings
from regretless.bandits.tracking import SOLVERS, TrackingModel
from regretless.core.checks import check_count
from regretless.core.errors import InputError
from regretless.core.storage import stored

_METHODS = ("auto", "kalman", *SOLVERS)
_NARROW = 192  # columns, up to which the exact model takes microseconds too
_NARROW_CELLS = 2**22  # arms × columns², which bounds its memory
_MOST_CELLS = 2**26


@stored("bandits.FastLinUCB")
class FastLinUCB(Bandit):
    """LinUCB whose time follows the non-zeros on offer, whatever the width.

    method: "kalman" keeps one variance a weight, in bounded memory; see `kalman.kernels`. "auto"
        is that, except up to 192 columns, where the exact model is about as quick and earns more.
        "gd", "svrg" and "sag" are the fLinUCB of Korda, Prashanth and Munos (2015), which keep
        every row they learn from and earn less; see `tracking`.
    cells: the most weights for the features, and again for all arms' contexts, at 104 bytes each.
        Beyond that weights are shared, as by hashing.

    The other options are those of `LinUCB`.
    """

    def __init__(self, *, method: str = "auto", cells: int = 2**20, **options: Any) -> None:
        super().__init__(**options)
        self._method = self._checked_method(method=method, cells=cells)
        for name in ("half_life", "changes"):
            if method in SOLVERS and self._options[name] is not None:
                raise InputError(f"method {method!r} cannot forget; leave out it or {name}")

    def _checked_method(self, **method: Any) -> dict[str, Any]:
        if method["method"] not in _METHODS:
            raise InputError(f"method is {method['method']!r}; give one of {', '.join(_METHODS)}")
        if check_count("cells", method["cells"], least=1) > _MOST_CELLS:
            raise InputError(f"cells is {method['cells']:,}; give at most {_MOST_CELLS:,}")
        return {
            "method": method["method"],
            "cells": int(method["cells"]),
            "used": method.get("used"),
        }

    def _new_model(self, encoding: Encoding, settings: Settings, slots: int) -> Model:
        # Arms may come later, so a saved bandit must remember what "auto" chose.
        method = self._method["method"]
        if method == "auto":
            width = sum(encoding.model_widths)
            narrow = width <= _NARROW and slots * width**2 <= _NARROW_CELLS
            method = self._method["used"] or ("exact" if narrow else "kalman")
        if method == "exact":
            return ExactModel(encoding.layout(dense=True), settings)
        if method in SOLVERS:
            return TrackingModel(encoding.layout(dense=False), settings, method)
        return KalmanModel(encoding.layout(dense=False), settings, self._method["cells"])

    def _snapshot(self) -> dict[str, Any]:
        used = None if self._form is None else "exact" if self._runner.dense else "kalman"
        return super()._snapshot() | {"method": self._method | {"used": used}}

    def __setstate__(self, saved: dict[str, Any]) -> None:
        afresh = {"used": None} if saved["widths"] is None else {}
        super().__setstate__(saved | {"method": saved["method"] | afresh})
