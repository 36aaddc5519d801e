"""LinUCB for wide, sparse features, at O(non-zeros) a decision. Its model is in `kalman`."""

from functools import partial
from typing import Unpack

from regretless.bandits import migrations
from regretless.bandits.base.linear import LinearBandit, LinearOptions
from regretless.bandits.engine.model import Model, Settings
from regretless.bandits.kalman.model import MOST_CELLS, KalmanModel
from regretless.bandits.linucb import UpperBoundModel
from regretless.bandits.offers.encoding import ModelColumns
from regretless.bandits.tracking_linucb import SOLVERS, TrackingModel
from regretless.core.checks import check_choice, check_count
from regretless.core.errors import InputError
from regretless.core.storage import stored

_NARROW = 192  # columns, up to which the exact model takes microseconds too
_NARROW_CELLS = 2**22  # arms × columns², which bounds its memory

_upgrade = partial(
    migrations.bandit, exact=UpperBoundModel, kalman=KalmanModel, tracking=TrackingModel
)


@stored("bandits.FastLinUCB", upgrades=[_upgrade])
class FastLinUCB(LinearBandit):
    """LinUCB whose time follows the non-zeros on offer, whatever the width.

    method: "kalman" keeps one variance a weight, in bounded memory. "auto" is that, except up to
        192 columns, where the exact model is about as quick and earns more. "gd", "svrg" and "sag"
        are the fLinUCB of Korda, Prashanth and Munos (2015), which keep every row that they learn
        from and earn less.
    cells: the most weights for the features, and again for all arms' contexts, at 104 bytes each.
        Beyond that weights are shared, as by hashing.

    The other options are those of `LinUCB`.
    """

    _OPTIONS = {
        "method": partial(check_choice, choices=("auto", "kalman", *SOLVERS)),
        "cells": partial(check_count, least=1, most=MOST_CELLS),
    }

    def __init__(
        self, *, method: str = "auto", cells: int = 2**20, **options: Unpack[LinearOptions]
    ) -> None:
        super().__init__(**options)
        self.method, self.cells = method, cells
        for name in ("half_life", "changes"):
            if method in SOLVERS and getattr(self, name) is not None:
                raise InputError(f"method {method!r} cannot forget; leave out it or {name}")

    def _new_model(
        self, layout: ModelColumns, settings: Settings, slots: int, sparse: bool
    ) -> Model:
        width = layout.features + layout.context
        if self.method == "auto" and width <= _NARROW and slots * width**2 <= _NARROW_CELLS:
            return UpperBoundModel(layout, settings, grows=False)
        if self.method in SOLVERS:
            return TrackingModel(layout, settings, self.method)
        return KalmanModel(layout, settings, self.cells)
