"""Calls the kernels of a model, and does what they ask of Python."""

from functools import cached_property
from typing import Any

import numpy as np

from regretless.bandits import loops
from regretless.bandits.encoding import blank
from regretless.bandits.model import DONE, MAINTAIN, NO_IDS, RETRY, Model, Offer


class Runner:
    """Its offers and rows are encoded, and their values finite unless stated."""

    def __init__(self, model: Model) -> None:
        self.model, self.dense = model, model.layout.dense
        self._nothing = blank(1, self.dense)
        self._example = (self._nothing, NO_IDS, self._nothing, NO_IDS)

    @cached_property
    def decide(self) -> Any:
        """`loops.decide`. It may be given dense values that are not finite, and asks to retry."""
        return self.model.pin.compile(loops.decide, self._example, 1)

    @cached_property
    def absorb(self) -> Any:
        """`loops.absorb`."""
        row = self.copied_row(self._nothing, 0)
        return self.model.pin.compile(loops.absorb, row, row, 0, 0.0, 0)

    def copied_row(self, rows: Any, i: int) -> Any:
        if self.dense:
            return rows[i].copy()
        first, last = rows.indptr.item(i), rows.indptr.item(i + 1)
        return rows.indices[first:last].copy(), rows.data[first:last].copy()

    def prepare(self, features: Any, contexts: Any) -> None:
        """Answer RETRY."""
        if self.model.state["learned"] >= self.model.state["due"]:
            self.model.maintain()
        self.model.widen(features, contexts)

    def scores(self, offer: Offer, count: int, purpose: int) -> np.ndarray:
        look = self.model.pin.compile(loops.look, self._example, 1, 0)
        status, scores = look(self.model.pin.address, offer, count, purpose)
        if status == RETRY:
            self.prepare(offer[0], offer[2])
            status, scores = look(self.model.pin.address, offer, count, purpose)
        assert status == DONE
        return scores

    def settle(self, status: int, row: Any, context: Any, *rest: Any) -> None:
        """Finish a call of `absorb` that did not return DONE."""
        if status == RETRY:
            self.prepare(*((row[None], context[None]) if self.dense else (row, context)))
            status = self.absorb(self.model.pin.address, row, context, *rest)
            assert status != RETRY
        if status == MAINTAIN:
            self.model.maintain()

    def play(self, offer: Offer, task: loops.Task, trace: np.ndarray) -> None:
        example = loops.Task(0, NO_IDS, np.empty(0), NO_IDS, np.empty((0, 3)))
        play = self.model.pin.compile(
            loops.play, self._example, example, np.empty((0, 0)), 0, False
        )
        status, t, decided = MAINTAIN, 0, False
        while status != DONE:
            status, t, decided = play(self.model.pin.address, offer, task, trace, t, decided)
            if status == MAINTAIN:
                self.model.maintain()
            elif status == RETRY and self.dense:
                self.prepare(offer[0][task.starts[t] : task.starts[t + 1]], offer[2][t : t + 1])
            elif status == RETRY:
                self.prepare(None, None)
