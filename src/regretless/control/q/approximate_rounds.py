"""The rounds of fLSPI-SA (Prashanth, Korda and Munos 2014): LSPI at O(d) a step."""

import copy
from dataclasses import dataclass
from typing import Any, Self, cast

import numpy as np

from regretless.compiled.kernel import kernel
from regretless.control.q.action_values import greedy, next_offers
from regretless.core.checks import check_count
from regretless.rows import Rows
from regretless.rows.storages import Blocked
from regretless.rows.transitions import TransitionArrays, Transitions
from regretless.value import FastLSTD


@dataclass(kw_only=True, eq=False)
class ApproximateRounds(FastLSTD):
    """fLSTD-SA on state-action features, under a policy that is made greedy before each round.

    The policy is worked out only for the rows that the round draws.
    """

    steps_per_round: int = 500

    _OPTIONS = {"steps_per_round": check_count}

    def learn(self, data: Transitions) -> Self:
        self._offers, self.rounds_ = next_offers(data), 0
        self._shape = (len(data.action_labels), data.width)
        pairs: Any = copy.copy(data)
        pairs.width, pairs.ratios = self._shape[0] * data.width, None
        shape = (len(data), pairs.width)
        pairs.rows = Blocked(data.rows, pairs.action_codes, data.width, shape)
        pairs.next_rows = Blocked(data.next_rows, np.zeros(len(data), np.int32), data.width, shape)
        return self.fit(pairs)

    def _go_over(self, batch: TransitionArrays, first: int, last: int) -> None:
        ahead = cast(Blocked, batch.next_rows)
        # Forming the weights costs their number, which a round on sparse rows must outweigh.
        stride = max(self.steps_per_round, 0 if self.steps else len(self._gains) // 20)
        for start in range(first, last, stride):
            order = self._order(len(batch.rewards), start, min(start + stride, last))
            weights = self.weights_.reshape(self._shape)
            _choose(ahead.rows, order, self._offers, weights, ahead.blocks)
            self._run(batch, order)
            self.rounds_ += 1

    def _name(self) -> str:
        return "LSPI(solver='sa')"


@kernel
def _choose(
    rows: Rows, order: np.ndarray, offers: np.ndarray, weights: np.ndarray, choices: np.ndarray
) -> None:
    for i in order:
        choices[i] = greedy(rows, i, offers, weights)[0]
