"""The online shortest path (György, Linder, Lugosi and Ottucsák 2007). Its rules are in `paths`."""

import math
from collections.abc import Callable, Iterable
from functools import cached_property, partial

import numpy as np
from numpy.typing import ArrayLike

from regretless.bandits import migrations
from regretless.bandits.base.learner import (
    SimpleLearner,
    check_rounds,
    check_scale,
    foreign_choice,
)
from regretless.bandits.offers.matrices import NO_IDS, Table, floats, within
from regretless.bandits.paths import rounds
from regretless.bandits.paths.basis import spanner
from regretless.bandits.paths.chains import Paths
from regretless.bandits.paths.graph import Edge, Graph, Node, check_edges, check_node
from regretless.bandits.paths.route import Route
from regretless.bandits.paths.theory import Theory
from regretless.compiled.records import pinned
from regretless.core.checks import check_choice, check_fraction, optional
from regretless.core.errors import InputError
from regretless.core.schema import Array, Number, State, expect
from regretless.core.storage import stored

CHAINS = 16


def _from_format_1(old: State) -> State:
    return migrations.simple_learner(old, "chains", *rounds.SUMS)


@stored("bandits.ShortestPath", upgrades=[_from_format_1])
class ShortestPath(SimpleLearner):
    """Picks a path from `source` to `target` each round, while the edges' losses change at will.

    edges: pairs (from, to) of a graph without cycles. A pair may repeat, as parallel edges.
    feedback: "edges" if each edge of the chosen path shows its loss, "total" if only their sum.
    queries: the share of rounds in which the losses are asked for; see `route.wanted`.
    switches: roughly how often the best path will change.
    method: "adaptive" sets its own rate. "paper" has the rules and settings of György, Linder,
        Lugosi and Ottucsák (2007), for which `regret_bound` is proved. It needs the `horizon`.
    delta: the chance that the bound may fail.
    max_loss: an edge's loss lies between 0 and this.

    >>> router = ShortestPath([("a", "b"), ("b", "c"), ("a", "c")], "a", "c", seed=0)
    >>> delays = np.array([0.1, 0.2, 0.9])
    >>> for _ in range(200):
    ...     route = router.choose()
    ...     router.learn(route, delays[route.edges])
    >>> router.nodes(router.best_)
    ['a', 'b', 'c']
    """

    _OPTIONS = {
        "edges": check_edges,
        "source": check_node,
        "target": check_node,
        "feedback": partial(check_choice, choices=("edges", "total")),
        "queries": partial(check_fraction, zero=False),
        "switches": check_rounds,
        "method": partial(check_choice, choices=("adaptive", "paper")),
        "horizon": optional(partial(check_rounds, least=1)),
        "delta": partial(check_fraction, zero=False, one=False),
        "max_loss": check_scale,
    }
    _SCHEMA = {
        "chains": Number(int, 1, CHAINS),
        **dict.fromkeys(rounds.SUMS, Number(float, 0)),
        **dict.fromkeys(("turns", "flows"), Array(float, None, None, least=0)),
        **dict.fromkeys(("masses", "chances"), Array(float, None, least=0)),
    }

    def __init__(
        self,
        edges: Iterable[Edge],
        source: Node,
        target: Node,
        *,
        feedback: str = "edges",
        queries: float = 1.0,
        switches: int = 0,
        method: str = "adaptive",
        horizon: int | None = None,
        delta: float = 0.05,
        max_loss: float = 1.0,
        seed: int | None = None,
    ) -> None:
        self.feedback, self.queries = feedback, queries
        self.switches, self.method = switches, method
        self.horizon, self.delta, self.max_loss = horizon, delta, max_loss
        if method == "paper" and horizon is None:
            raise InputError('method="paper" needs the number of rounds; give `horizon`')
        self.edges, self.source, self.target = edges, source, target
        self._graph = Graph(list(self.edges), self.source, self.target)
        self._total, self._most = feedback == "total", self.max_loss or 1.0
        self._start(rounds.FIELDS, seed)
        self._build(self._graph)

    def _build(self, graph: Graph) -> None:
        cover, paper = graph.cover(), self.method == "paper"
        covering = float(cover[: graph.starts[1]].sum())
        self._theory = Theory(graph, covering, self.switches, self.queries, self.delta, self._total)
        settings = {
            "rule": self._total + 2 * paper,
            "chains": 1,
            "log_paths": graph.log_paths,
            "freedom": self._theory.b,
            "switches": self.switches,
            "queries": self.queries,
            "share": math.nan,
        } | (self._theory.settings(self.horizon) if paper and self.horizon else {})
        for name, value in settings.items():
            self._state[name] = value
        basis = duals = np.empty((0, graph.edges))
        if paper and self._total:
            basis, duals = spanner(graph)
        room, places = CHAINS if paper and self.switches else 1, np.full(len(graph.pairs), -1)
        places[graph.given] = np.arange(graph.edges)
        self._arrays = Paths(
            self._record,
            graph.starts,
            graph.heads,
            graph.spans,
            graph.given,
            places,
            turns=np.zeros((room + 1, graph.edges)),
            flows=np.zeros((room + 1, graph.edges)),
            masses=np.ones(room),
            cover=basis.mean(axis=0) if len(basis) else cover / covering,
            chances=np.zeros(graph.edges),
            basis=basis,
            duals=duals,
            steps=np.zeros(graph.edges),
            nodes=np.zeros(len(graph.names)),
            edges=np.zeros(graph.length, np.int64),
            odds=np.zeros(graph.length),
            losses=np.zeros(graph.length),
        )
        rounds.begin(self._arrays)

    @cached_property
    def _choose(self) -> Callable[..., tuple[int, int, bool]]:
        return pinned(partial(rounds.choose, self._arrays))

    @cached_property
    def _learn(self) -> Callable[..., bool]:
        return pinned(partial(rounds.learn, self._arrays), NO_IDS, np.empty(0), 0, np.empty(0), 1.0)

    @property
    def log_paths_(self) -> float:
        """The natural logarithm of the number of paths."""
        return self._graph.log_paths

    @property
    def best_(self) -> np.ndarray:
        """The edges of the likeliest path."""
        with self._lock:
            turns = self._arrays.turns[self._arrays.masses[: self._state["chains"]].argmax()]
            return self._graph.given[self._graph.shortest(-np.log(turns))]

    def choose(self) -> Route:
        """Draw a path."""
        with self._lock:
            (count, basis, wanted), arrays = self._choose(), self._arrays
            return Route(arrays.edges[:count].copy(), arrays.odds[:count].copy(), wanted, basis)

    def learn(self, route: Route, loss: ArrayLike) -> None:
        """Learn a wanted route's loss, at any later time and in any order. Lower is better.

        `loss` has an entry for each of `route.edges`, or with feedback="total" is their sum.
        """
        if not (
            isinstance(route, Route)
            and _is_vector(route.edges, np.int64)
            and _is_vector(route.probabilities, np.float64)
            and isinstance(route._basis, int)
        ):
            raise foreign_choice()
        if not route.wanted:
            raise InputError("this route's loss was not asked for; learn only if `route.wanted`")
        count = len(route.edges)
        most = self._most * count * (1 + 1e-12) if self._total else self._most
        losses = within(loss, "loss", 0.0, most, "max_loss")
        if losses.shape != (() if self._total else (count,)):
            wanted = "the route's total" if self._total else f"one for each of its {count} edges"
            raise InputError(f"loss has shape {losses.shape}; give {wanted}, or change `feedback`")
        played = route.edges, route.probabilities, route._basis, losses.reshape(-1)
        with self._lock:
            if not self._learn(*played, 1 / self._most):
                raise foreign_choice()

    def simulate(self, losses: ArrayLike) -> np.ndarray:
        """Choose and learn for each row of rounds × edges. Return what each round's path cost.

        The learner sees only what `feedback` and `queries` allow.
        """
        table = within(losses, "losses", 0.0, self._most, "max_loss")
        if table.shape[1:] != (len(self._graph.pairs),):
            raise self._misshapen(table, "rounds × ")
        paid = np.empty(len(table))
        with self._lock:
            rounds.play(self._arrays, table, 1 / self._most, paid)
        return paid

    def probabilities(self) -> np.ndarray:
        """The chance that `choose` would now put each edge on the path."""
        chances = np.zeros(len(self._graph.pairs))
        with self._lock:
            chances[self._graph.given] = np.minimum(self._arrays.chances, 1.0)
        return chances

    def shortest(self, losses: ArrayLike) -> np.ndarray:
        """The edges of the shortest path under known losses, such as their sums in hindsight."""
        known = floats(losses, "losses")
        if known.shape != (len(self._graph.pairs),):
            raise self._misshapen(known, "")
        if not np.isfinite(known).all():
            place = np.isfinite(known).argmin()
            raise InputError(f"losses, entry {place}: {known[place]} is not finite; fill it")
        return self._graph.given[self._graph.shortest(known[self._graph.given])]

    def nodes(self, route: Route | Iterable[int]) -> list[Node]:
        """The nodes along a route, or along edges such as `best_`."""
        nodes, pairs = [self._graph.source], self._graph.pairs
        try:
            for edge in route.edges if isinstance(route, Route) else route:
                expect(edge >= 0 and pairs[edge][0] == nodes[-1], "an edge")
                nodes.append(pairs[edge][1])
        except (ValueError, TypeError, IndexError):
            raise InputError("these edges are no path from the source; give a route") from None
        return nodes

    def regret_bound(self, rounds: int | None = None) -> float:
        """The paper's bound on the loss over `rounds`, by default the horizon, less that of the
        best path, or of the best sequence of paths with `switches` changes."""
        count = check_rounds("rounds", self.horizon if rounds is None else rounds, least=1)
        return self._most * self._theory.bound(count)

    def _simulate(
        self, rewards: Table, *offers: Table
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        raise InputError("paths have losses and not rewards; call this learner's own `simulate`")

    def __repr__(self) -> str:
        paths = f"10^{self.log_paths_ / math.log(10):.1f} paths"
        return f"<ShortestPath: {self._graph.edges:,} edges, {paths}, {self.learned_:,} rounds>"

    def _misshapen(self, losses: np.ndarray, rows: str) -> InputError:
        count = len(self._graph.pairs)
        return InputError(f"losses has shape {losses.shape}; give {rows}{count:,}, one an edge")

    def _learned_arrays(self, restoring: bool = False) -> dict[str, np.ndarray]:
        return {
            name: getattr(self._arrays, name) for name in ("turns", "flows", "masses", "chances")
        }

    def _restore(self, state: State) -> None:
        super()._restore(state)
        arrays, chains = self._arrays, self._state["chains"]
        expect(chains <= len(arrays.masses) and arrays.masses.all(), "a chain's mass")
        expect(arrays.turns[:chains].all(), "a turn")


def _is_vector(array: object, kind: type) -> bool:
    """Whether a kernel can read it as it is."""
    return (
        type(array) is np.ndarray
        and array.dtype == kind
        and array.ndim == 1
        and array.flags.c_contiguous
    )
