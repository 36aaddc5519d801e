"""The settings and regret bounds of György, Linder, Lugosi and Ottucsák (2007).

In its symbols: n rounds, N paths of up to K edges, E edges once all are padded to K, C covering
paths, b basis paths, m switches, and a share ε of rounds whose losses are asked for.
"""

import math

from regretless.bandits.paths.graph import Graph
from regretless.core.errors import InputError


class Theory:
    """Where the horizon is too short for a theorem, half of the rounds explore."""

    def __init__(
        self,
        graph: Graph,
        covering: float,
        switches: int,
        queries: float,
        delta: float,
        total: bool,
    ) -> None:
        self.k, self.e, self.c = graph.length, float(graph.spans.sum()), covering
        self.log_n, self.b = graph.log_paths, graph.edges - len(graph.names) + 2
        self.m, self.asked, self.delta = switches, queries, delta
        self.total = total

    def settings(self, rounds: int) -> dict[str, float]:
        n, k, m = max(rounds * self.asked, self.m + 2), self.k, self.m
        share = m / (n - 1)
        if self.total:
            exploration = min((k * self.b * self._basis_doubt() / n) ** (1 / 3), 0.5)
            return {"exploration": exploration, "rate": exploration**2, "share": share}
        rate = min(math.sqrt(self._nats(n) / (4 * n * k**2 * self.c)), 1 / (4 * k * self.c))
        bias = min(math.sqrt(k * (m + 1) * self._doubt() / (n * self.e)), 1.0)
        return {"exploration": 2 * rate * k * self.c, "rate": rate, "bias": bias, "share": share}

    def bound(self, rounds: int) -> float:
        """Theorems 1, 3, 4 and 5, or the most that can be lost if that is less."""
        n, k, e, m = rounds * self.asked, self.k, self.e, self.m
        if (self.asked < 1) + (m > 0) + self.total > 1:
            raise InputError(
                'the paper has a bound for one of queries, switches and feedback="total"; '
                "leave out the others"
            )
        if self.total:
            bound = 9.1 * k**2 * self.b * (k * self.b * self._basis_doubt() * n**2) ** (1 / 3)
        elif self.asked < 1:
            sure = math.log(2 / self.delta)
            terms = 4 * math.sqrt(k * self.c * self.log_n) + 5 * math.sqrt(e * self._doubt())
            bound = math.sqrt(n * k) * (terms + math.sqrt(8 * k * sure))
            bound = (bound + 4 * k / 3 * (sure + self.log_n)) / self.asked
        else:
            terms = math.sqrt(4 * k * self.c * self._nats(max(n, m + 2)))
            bound = 2 * math.sqrt(n * k) * (terms + math.sqrt(e * (m + 1) * self._doubt()))
        return min(bound, k * rounds)

    def _nats(self, n: float) -> float:
        later = self.m * (1 + math.log((n - 1) / self.m)) if self.m else 0.0
        return (self.m + 1) * max(self.log_n, 1e-9) + later

    def _doubt(self) -> float:
        return math.log(self.e * (self.m + 1) * (2 if self.asked < 1 else 1) / self.delta)

    def _basis_doubt(self) -> float:
        return math.log(4 * self.b / self.delta) + self.log_n
