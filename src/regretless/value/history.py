"""The rows that a learner has been given so far, for methods that go back over them."""

from typing import Any

import numpy as np
from scipy import sparse

from regretless.core.checks import check_count
from regretless.core.errors import InputError
from regretless.core.storage import stored
from regretless.rows import Csr, Dense, Rows
from regretless.rows.storages import as_csr
from regretless.rows.transitions import Ending, Transitions, check_transitions, encode

_INDEXES = ("indices", "indptr")


@stored("value._History")
class History:
    """A growing copy of `Transitions`. Adding a row costs its own size, on average."""

    def __init__(self, width: int) -> None:
        self.width, self.count = width, 0
        self._labels: list[Any] = []
        self._ending = Ending()
        self._buffers: dict[str, np.ndarray] = {}
        self._used: dict[str, int] = {}

    def add(self, data: Transitions, *, actions: bool) -> None:
        check_transitions(data, self.width)
        columns = {
            "rewards": data.rewards,
            "terminated": data.terminated,
            "ratios": np.ones(len(data)) if data.ratios is None else data.ratios,
            "follows": data.follows.copy(),
        }
        if actions and data.action_codes is not None:
            columns |= self._merged_actions(data, data.action_codes)
        columns["follows"][0] = self._ending.leads_to(data)
        self._ending = Ending.of(data)
        if "rows" in self._buffers and not isinstance(data.rows, Dense):
            self._become_sparse()
        self._add_rows("rows", data.rows)
        self._add_rows("next_rows", data.next_rows)
        for name, column in columns.items():
            self._append(name, column)
        self.count += len(data)

    def transitions(self) -> Transitions:
        """All the rows so far, as views that the next `add` outdates."""
        data = object.__new__(Transitions)
        data.rows, data.next_rows = self._rows("rows"), self._rows("next_rows")
        data.width, data.episodes, data.action_labels = self.width, None, list(self._labels)
        for name in ("rewards", "terminated", "ratios", "follows", "action_codes", "next_allowed"):
            setattr(data, name, self._view(name) if name in self._buffers else None)
        return data

    def __getstate__(self) -> dict[str, Any]:
        columns = {name: self._view(name) for name in self._buffers}
        return {"width": self.width, "labels": self._labels, "end": self._ending, **columns}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Put the rows through the checks that they passed on arrival."""
        History.__init__(self, check_count("width", state["width"], least=1))
        if state.keys() == {"width", "labels", "end"}:
            return
        matrices = [state.get(side) for side in ("rows", "next_rows")]
        if "rows" not in state:
            shape = (len(state["rewards"]), state["width"])
            for place, side in enumerate(("rows", "next_rows")):
                indexes = [state[f"{side}.{name}"].astype(np.int64) for name in _INDEXES]
                matrices[place] = sparse.csr_array((state[f"{side}.data"], *indexes), shape=shape)
        labels = state["labels"] or None
        data = Transitions(
            matrices[0],
            state["rewards"],
            matrices[1],
            labels and np.array(labels)[state["action_codes"]],
            state["terminated"],
            np.cumsum(~state["follows"]),
            ratios=state["ratios"],
            next_allowed=state.get("next_allowed"),
            action_labels=labels,
        )
        self.add(data, actions=True)
        fingerprint, episode = state["end"]
        self._ending = Ending(float(fingerprint), None if episode is None else str(episode))

    def _merged_actions(self, data: Transitions, codes: np.ndarray) -> dict[str, np.ndarray]:
        """Restate a batch's actions among the labels so far. New labels go at the end."""
        fresh = [label for label in data.action_labels if label not in self._labels]
        if fresh and self._labels and isinstance(fresh[0], str) != isinstance(self._labels[0], str):
            raise InputError(f"actions: {fresh[0]!r} is unlike {self._labels}; keep to one kind")
        self._labels += fresh
        places = encode(data.action_labels, "actions", len(data.action_labels), self._labels)[1]
        if "next_allowed" in self._buffers and fresh:
            wider = ((0, 0), (0, len(fresh)))
            offered = self._view("next_allowed").all(axis=1, keepdims=True)
            self._buffers["next_allowed"] = np.pad(self._view("next_allowed"), wider)
            self._buffers["next_allowed"][:, -len(fresh) :] = offered
        allowed = np.full((len(data), len(self._labels)), data.next_allowed is None)
        if data.next_allowed is not None:
            allowed[:, places] = data.next_allowed
        return {"action_codes": places[codes], "next_allowed": allowed}

    def _add_rows(self, side: str, rows: Rows) -> None:
        if isinstance(rows, Dense) and f"{side}.data" not in self._buffers:
            self._append(side, rows.data)
            return
        rows = as_csr(rows)
        ends = rows.indptr[1:] if f"{side}.data" in self._buffers else rows.indptr
        self._append(f"{side}.indptr", ends + np.uint64(self._used.get(f"{side}.data", 0)))
        self._append(f"{side}.indices", rows.indices)
        self._append(f"{side}.data", rows.data)

    def _become_sparse(self) -> None:
        for side in ("rows", "next_rows"):
            rows = as_csr(self._rows(side))
            del self._buffers[side], self._used[side]
            self._add_rows(side, rows)

    def _rows(self, side: str) -> Rows:
        if side in self._buffers:
            return Dense(self._view(side))
        data, indices, indptr = (self._view(f"{side}.{name}") for name in ("data", *_INDEXES))
        return Csr(data, indices, indptr, (self.count, self.width))

    def _view(self, name: str) -> np.ndarray:
        return self._buffers[name][: self._used[name]]

    def _append(self, name: str, part: np.ndarray) -> None:
        buffer, used = self._buffers.get(name, part[:0]), self._used.get(name, 0)
        needed, kind = used + len(part), np.promote_types(buffer.dtype, part.dtype)
        if needed > len(buffer) or kind != buffer.dtype or not used:
            larger = np.empty((max(needed, used * 3 // 2), *part.shape[1:]), kind)
            larger[:used] = buffer[:used]
            buffer = larger
        buffer[used:needed] = part
        self._buffers[name], self._used[name] = buffer, needed
