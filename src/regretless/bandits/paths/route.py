"""A chosen path, with all that is needed to learn from its losses later."""

import json
from dataclasses import dataclass, field

import numpy as np

from regretless.core.errors import InputError


@dataclass(slots=True, eq=False)
class Route:
    """What `ShortestPath` chose. Give it back to `learn`, in this process or another."""

    edges: np.ndarray  # places in the list of edges, in order from the source
    probabilities: np.ndarray  # the chance that each had of being on the path
    wanted: bool = True  # whether its losses are asked for
    _basis: int = field(default=-1, repr=False)

    def to_json(self) -> str:
        """One line of text, for a queue or a database."""
        record = {
            "edges": self.edges.tolist(),
            "probabilities": self.probabilities.tolist(),
            "wanted": self.wanted,
            "basis": self._basis,
        }
        return json.dumps(record, separators=(",", ":"))

    @classmethod
    def from_json(cls, text: str | bytes) -> "Route":
        """Read what `to_json` wrote."""
        try:
            record = json.loads(text)
            edges, chances = np.array(record["edges"]), np.array(record["probabilities"], float)
            whole = edges.astype(np.int64, casting="safe")
            return cls(whole, chances, bool(record["wanted"]), int(np.int64(record["basis"])))
        except (ValueError, TypeError, LookupError, OverflowError) as error:
            raise InputError(
                f"this is not a stored route ({error!r}); give the text of `route.to_json()`"
            ) from None
