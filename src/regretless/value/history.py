"""The rows that a learner has been given so far, for methods that go back over them."""

import numpy as np

from regretless.core.errors import InputError
from regretless.core.schema import Array, Labels, ListOf, Maybe, Record, Size, SparseMatrix, State
from regretless.core.storage import Stored, stored
from regretless.rows import Csr, Dense, Rows, as_matrix
from regretless.rows.storages import as_csr
from regretless.rows.transitions import Ending, Transitions, check_transitions, encode
from regretless.value.migrations import history_from_format_1

ENDING = Record({"fingerprint": float, "episode": str | None}, Ending)

_ROWS = {
    "dense": Maybe(ListOf(Array(np.floating, "rows", "width"), 2)),
    "sparse": Maybe(ListOf(SparseMatrix("rows", "width"), 2)),
    "rewards": Array(float, "rows"),
    "terminated": Array(bool, "rows"),
    "ratios": Array(float, "rows"),
    "follows": Array(bool, "rows"),
    "labels": Labels("actions"),
    "actions": Maybe(Array(np.integer, "rows", below="actions")),
    "next_allowed": Maybe(Array(bool, "rows", "actions")),
}


@stored("value._History", upgrades=[history_from_format_1])
class History(Stored):
    """A growing copy of `Transitions`. Adding a row costs its own size, on average."""

    _SCHEMA = {"width": Size("width", least=1), "ending": ENDING, "rows": Maybe(Record(_ROWS))}

    def __init__(self, width: int) -> None:
        self.width, self.count = width, 0
        self._labels: list[str | float] = []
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

    def _state_to_save(self) -> State:
        rows: State | None = None
        if self.count:
            data = self.transitions()
            pair, dense = [as_matrix(data.rows), as_matrix(data.next_rows)], "rows" in self._buffers
            rows = {
                name: self._view(name) for name in ("rewards", "terminated", "ratios", "follows")
            }
            rows |= {"dense": pair if dense else None, "sparse": None if dense else pair}
            rows |= {"labels": self._labels, "actions": data.action_codes}
            rows |= {"next_allowed": data.next_allowed}
        return {"width": self.width, "ending": self._ending, "rows": rows}

    def _restore(self, state: State) -> None:
        """Put the rows through the checks that they passed on arrival."""
        History.__init__(self, state["width"])
        if (rows := state["rows"]) is not None:
            (features, next_features), labels = rows["dense"] or rows["sparse"], rows["labels"]
            data = Transitions(
                features,
                rows["rewards"],
                next_features,
                np.array(labels)[rows["actions"]] if labels else None,
                rows["terminated"],
                np.cumsum(~rows["follows"]),
                ratios=rows["ratios"],
                next_allowed=rows["next_allowed"],
                action_labels=labels or None,
            )
            self.add(data, actions=True)
        self._ending = state["ending"]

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
        data, indices, indptr = (
            self._view(f"{side}.{name}") for name in ("data", "indices", "indptr")
        )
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
