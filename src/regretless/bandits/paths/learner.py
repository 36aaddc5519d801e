"""The public face of the online shortest path."""

import math
from functools import cached_property
from typing import Any

import numpy as np

from regretless.bandits.inputs import floats, positive
from regretless.bandits.model import NO_IDS, require
from regretless.bandits.paths import rounds
from regretless.bandits.paths.basis import spanner
from regretless.bandits.paths.chains import Paths
from regretless.bandits.paths.graph import Graph
from regretless.bandits.paths.route import Route
from regretless.bandits.paths.theory import Theory
from regretless.bandits.pinning import Pin
from regretless.bandits.standalone import Standalone, checked_rounds, foreign, one_of, within
from regretless.core.checks import check_fraction
from regretless.core.errors import InputError
from regretless.core.storage import stored

CHAINS = 16
_LEARNED = ("turns", "flows", "masses", "chances")


@stored("bandits.ShortestPath")
class ShortestPath(Standalone):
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

    def __init__(
        self,
        edges: Any,
        source: Any,
        target: Any,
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
        options: dict[str, Any] = {
            "feedback": one_of("feedback", feedback, ("edges", "total")),
            "queries": check_fraction("queries", queries, zero=False),
            "switches": checked_rounds("switches", switches, 0),
            "method": one_of("method", method, ("adaptive", "paper")),
            "horizon": None if horizon is None else checked_rounds("horizon", horizon, 1),
            "delta": check_fraction("delta", delta, zero=False, one=False),
            "max_loss": positive("max_loss", max_loss) or 1.0,
        }
        if method == "paper" and horizon is None:
            raise InputError('method="paper" needs the number of rounds; give `horizon`')
        graph = self._graph = Graph(edges, source, target)
        options |= {"edges": graph.pairs, "source": graph.source, "target": graph.target}
        super().__init__(options, seed, rounds.FIELDS)
        self._total, self._most = feedback == "total", options["max_loss"]
        self._build(graph, options)

    def _build(self, graph: Graph, options: dict[str, Any]) -> None:
        cover, paper = graph.cover(), options["method"] == "paper"
        covering = float(cover[: graph.starts[1]].sum())
        self._theory = Theory(graph, covering, options)
        self._fixed = {
            "rule": self._total + 2 * paper,
            "length": graph.length,
            "log_paths": graph.log_paths,
            "freedom": self._theory.b,
            "switches": options["switches"],
            "queries": options["queries"],
            "share": math.nan,
        } | (self._theory.settings(options["horizon"]) if paper else {})
        self._state["chains"] = 1
        self._make_room()
        basis = duals = np.empty((0, graph.edges))
        if paper and self._total:
            basis, duals = spanner(graph)
        room, places = CHAINS if paper and options["switches"] else 1, np.full(len(graph.pairs), -1)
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
        )
        self._pin = Pin(self._arrays)
        self._pin.compile(rounds.begin)(self._pin.address)

    @cached_property
    def _choose(self) -> Any:
        return self._pin.compile(rounds.choose)

    @cached_property
    def _learn(self) -> Any:
        return self._pin.compile(rounds.learn, NO_IDS, np.empty(0), 0, np.empty(0), 1.0)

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
            edges, chances, basis, wanted = self._choose(self._pin.address)
        return Route(edges, chances, wanted, basis)

    def learn(self, route: Route, loss: Any) -> None:
        """Learn a wanted route's loss, at any later time and in any order. Lower is better.

        `loss` has an entry for each of `route.edges`, or with feedback="total" is their sum.
        """
        if not (
            isinstance(route, Route)
            and _is_vector(route.edges, np.int64)
            and _is_vector(route.probabilities, np.float64)
            and isinstance(route._basis, int)
        ):
            raise foreign()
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
            if not self._learn(self._pin.address, *played, 1 / self._most):
                raise foreign()

    def simulate(self, losses: Any) -> np.ndarray:
        """Choose and learn for each row of rounds × edges. Return what each round's path cost.

        The learner sees only what `feedback` and `queries` allow.
        """
        table = within(losses, "losses", 0.0, self._most, "max_loss")
        if table.shape[1:] != (len(self._graph.pairs),):
            raise self._misshapen(table, "rounds × ")
        paid, play = np.empty(len(table)), rounds.play
        with self._lock:
            compiled = self._pin.compile(play, np.empty((0, 0)), 1.0, paid)
            compiled(self._pin.address, table, 1 / self._most, paid)
        return paid

    def probabilities(self) -> np.ndarray:
        """The chance that `choose` would now put each edge on the path."""
        chances = np.zeros(len(self._graph.pairs))
        with self._lock:
            chances[self._graph.given] = np.minimum(self._arrays.chances, 1.0)
        return chances

    def shortest(self, losses: Any) -> np.ndarray:
        """The edges of the shortest path under known losses, such as their sums in hindsight."""
        known = floats(losses, "losses")
        if known.shape != (len(self._graph.pairs),):
            raise self._misshapen(known, "")
        if not np.isfinite(known).all():
            place = np.isfinite(known).argmin()
            raise InputError(f"losses, entry {place}: {known[place]} is not finite; fill it")
        return self._graph.given[self._graph.shortest(known[self._graph.given])]

    def nodes(self, route: Any) -> list[Any]:
        """The nodes along a route, or along edges such as `best_`."""
        nodes, pairs = [self._graph.source], self._graph.pairs
        try:
            for edge in route.edges if isinstance(route, Route) else route:
                require(edge >= 0 and pairs[edge][0] == nodes[-1])
                nodes.append(pairs[edge][1])
        except (ValueError, TypeError, IndexError):
            raise InputError("these edges are no path from the source; give a route") from None
        return nodes

    def regret_bound(self, rounds: int | None = None) -> float:
        """The paper's bound on the loss over `rounds`, by default the horizon, less that of the
        best path, or of the best sequence of paths with `switches` changes."""
        count = checked_rounds("rounds", self._options["horizon"] if rounds is None else rounds, 1)
        return self._most * self._theory.bound(count)

    def simulation_trace(self, *given: Any) -> np.ndarray:
        raise InputError("paths have losses and not rewards; call this learner's own `simulate`")

    def __repr__(self) -> str:
        paths = f"10^{self.log_paths_ / math.log(10):.1f} paths"
        return f"<ShortestPath: {self._graph.edges:,} edges, {paths}, {self.learned_:,} rounds>"

    def _misshapen(self, losses: np.ndarray, rows: str) -> InputError:
        count = len(self._graph.pairs)
        return InputError(f"losses has shape {losses.shape}; give {rows}{count:,}, one an edge")

    def _make_room(self) -> None:
        for name, value in self._fixed.items():
            self._state[name] = value

    def _tensors(self) -> dict[str, np.ndarray]:
        return {name: getattr(self._arrays, name) for name in _LEARNED}

    def _check_tensors(self) -> None:
        arrays, chains = self._arrays, self._state["chains"]
        require(1 <= chains <= len(arrays.masses) and (arrays.masses > 0).all())
        require((arrays.turns[:chains] > 0).all() and (arrays.chances >= 0).all())


def _is_vector(array: Any, kind: type) -> bool:
    """Whether a kernel can read it as it is."""
    return (
        type(array) is np.ndarray
        and array.dtype == kind
        and array.ndim == 1
        and array.flags.c_contiguous
    )
