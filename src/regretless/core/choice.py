"""One decision of a bandit or a policy, with the chance that it had."""

import json
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from regretless.core.errors import InputError

_LARGEST = 1e50  # of a feature
_Row = np.ndarray | tuple[np.ndarray, np.ndarray]  # dense, or columns and values


@dataclass(slots=True, eq=False)
class Choice:
    """What a bandit or a policy chose, and with what probability.

    A bandit takes it back in `learn`, in this process or another. For that it holds its own copy
    of the chosen features, so the offer's arrays may be reused.
    """

    index: int  # the place in the offer
    arm: Any  # the arm's name, its row of the catalogue, or else `index`
    probability: float  # the chance that this place had
    estimate: float = 0.0  # the reward that the learner expected
    # (form, row, context, note), as a bandit wrote it. Kernels trust its types. The form is the
    # offer's two widths, whether the two rows are dense, their widths, and whether arms are named.
    _evidence: Any = field(default=None, repr=False)

    def to_json(self) -> str:
        """One line of text, for a queue or a database."""
        record = {
            "index": self.index,
            "arm": self.arm.tolist() if isinstance(self.arm, np.ndarray) else self.arm,
            "probability": self.probability,
            "estimate": self.estimate,
        }
        if self._evidence is not None:
            form, row, context, note = self._evidence
            record["evidence"] = [form, _listed(row), _listed(context), note]
        return json.dumps(record, separators=(",", ":"))

    @classmethod
    def from_json(cls, text: str | bytes) -> "Choice":
        """Read what `to_json` wrote."""
        try:
            record = json.loads(text)
            choice = cls(*(record[name] for name in ("index", "arm", "probability", "estimate")))
            if "evidence" in record:
                form, row, context, note = record["evidence"]
                dense, width, context_width = form[2:5]
                parts = _row(row, dense, width), _row(context, dense, context_width)
                choice._evidence = (tuple(form), *parts, int(bool(note)))
        except (ValueError, TypeError, LookupError, OverflowError) as error:
            raise InputError(
                f"this is not a stored choice ({error!r}); give the text of `choice.to_json()`"
            ) from None
        return choice


def _listed(row: _Row) -> list[object]:
    return row.tolist() if isinstance(row, np.ndarray) else [part.tolist() for part in row]


def _row(stored: list, dense: bool, width: int) -> _Row:
    values = np.array(stored if dense else stored[1], np.float64)
    columns = np.arange(width) if dense and len(values) == width else np.array(stored[0], np.uint32)
    if values.ndim != 1 or columns.shape != values.shape or (columns >= width).any():
        raise ValueError("its features do not fit their width")
    if not (np.abs(values) <= _LARGEST).all():
        raise ValueError("its features are not finite")
    return values if dense else (columns, values)
