"""The automatic features of the main job, for use with any estimator."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse

from regretless.core.checks import check_count
from regretless.core.errors import InputError
from regretless.core.schema import ListOf, Schema, State, once_fitted
from regretless.core.storage import Saveable, stored
from regretless.features.table.automatic import Automatic
from regretless.features.table.coding import Coding
from regretless.parallel.threads import serial_blas


def _from_format_1(fields: State) -> State:
    return {name.rstrip("_"): value for name, value in fields.items()}


@stored("features.TableFeatures", upgrades=[_from_format_1])
@dataclass(kw_only=True, eq=False)
class TableFeatures(Saveable):
    """Feature rows for a table of numbers and labels; the first feature is the constant 1.

    >>> table = {"age": [20.0, 35.0, None, 50.0], "plan": ["basic", "gold", "gold", None]}
    >>> TableFeatures().fit(table).transform({"age": [41], "plan": ["new"]}).shape
    (1, 8)
    """

    _SCHEMA: ClassVar[Schema] = {
        "categorical": ListOf(str, make=tuple),
        "seed": int,
        **once_fitted(coding=Coding, terms=Automatic),
    }

    categorical: Sequence[str] = ()
    seed: int = 0

    @serial_blas()
    def fit(self, table: Any, targets: Any = None) -> Self:
        """With `targets`, one a row, also look for interactions and cells that explain them."""
        from regretless.logs import as_frame, read_states  # loads Polars

        frame = as_frame(table)
        if not frame.height:
            raise InputError("the table has no rows; give some to fit on")
        targets = np.zeros(frame.height) if targets is None else np.asarray(targets, float)
        if targets.shape != (frame.height,) or not np.isfinite(targets).all():
            raise InputError(f"targets must be {frame.height} finite numbers, one for each row")
        texts = [name for name, kind in frame.schema.items() if not kind.is_numeric()]
        labels = list(dict.fromkeys([*texts, *self.categorical]))
        states = read_states(frame, [name for name in frame.columns if name not in labels], labels)
        rng = np.random.default_rng(check_count("seed", self.seed))
        coding = Coding.fit(states)
        values = coding.transform(states)
        one_action = np.zeros(frame.height, np.int32)
        self.terms_ = Automatic.fit(coding, values, targets[:, None], one_action, rng)
        self.coding_ = coding
        return self

    def _restore(self, state: State) -> None:
        super()._restore(state)
        if hasattr(self, "coding_"):
            self.terms_.check_fits(self.coding_)

    def transform(self, table: Any) -> np.ndarray | sparse.csr_array:
        """float32 rows; sparse if there is a table of states or a label with many values."""
        from regretless.logs import as_frame, read_states

        if not hasattr(self, "coding_"):
            raise InputError("these features are not fitted; call fit first")
        frame = as_frame(table)
        states = read_states(frame, self.coding_.numbers, self.coding_.labels)
        return self.terms_.transform(self.coding_.transform(states)).matrix()
