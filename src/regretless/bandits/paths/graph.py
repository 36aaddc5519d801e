"""A checked acyclic graph, cut down to the edges that lie on a path from source to target."""

import math
from collections.abc import Iterable
from graphlib import CycleError, TopologicalSorter
from itertools import islice

import numpy as np

from regretless.bandits.offers.arms import Name
from regretless.compiled.kernel import kernel
from regretless.core.errors import InputError

MOST_EDGES = 2_000_000

Node = Name | tuple  # a tuple holds nodes
Edge = tuple[Node, Node]


class Graph:
    """Nodes are numbered in order from the source, 0, to the target, and edges by their tail.

    Node u has the edges starts[u] to starts[u + 1]. `given[e]` is edge e's place in the user's
    list. An edge's span is how many edges it stands for once all paths are padded to `length`.
    """

    def __init__(self, pairs: list[Edge], source: Node, target: Node) -> None:
        self.pairs, self.source, self.target = pairs, source, target
        self.names = _between(self.pairs, self.source, self.target)
        number = {name: place for place, name in enumerate(self.names)}
        ends = np.array([[number.get(u, -1), number.get(v, -1)] for u, v in self.pairs])
        used = np.flatnonzero(ends.min(axis=1) >= 0)
        self.given = used[np.argsort(ends[used, 0], kind="stable")]
        self.tails, self.heads = np.ascontiguousarray(ends[self.given].T)
        self.starts = np.searchsorted(self.tails, np.arange(len(self.names) + 1))
        self.edges = len(self.given)
        levels = _levels(self.tails, self.heads, len(self.names))
        self.length, self.spans = int(levels[-1]), 1.0 * (levels[self.heads] - levels[self.tails])
        self.log_paths = _log_paths(self.tails, self.heads, len(self.names))

    def shortest(self, losses: np.ndarray) -> np.ndarray:
        """The edges of the path with the least sum of `losses`, which may be negative."""
        return _shortest(self.starts, self.heads, np.ascontiguousarray(losses, np.float64))

    def cover(self) -> np.ndarray:
        """How many paths use each edge, of a few that between them use every edge."""
        return _cover(self.starts, self.tails, self.heads)


def check_node(where: str, name: object) -> Node:
    name = name.item() if isinstance(name, np.generic) else name
    if isinstance(name, tuple | list):
        return tuple(check_node(where, part) for part in name)
    if isinstance(name, str | int) or (isinstance(name, float) and math.isfinite(name)):
        return name
    raise InputError(f"{where}: {name!r:.80} is no node; name nodes by text, numbers or tuples")


def check_edges(name: str, edges: object) -> list[Edge]:
    if isinstance(edges, str | bytes) or not isinstance(edges, Iterable):
        raise InputError(f"{name} is {edges!r:.80}; give a list of pairs of nodes")
    if len(listed := list(islice(edges, MOST_EDGES + 1))) > MOST_EDGES:
        raise InputError(f"there are over {MOST_EDGES:,} edges; give a smaller graph")
    pairs = []
    for place, edge in enumerate(listed):
        pair = edge.tolist() if isinstance(edge, np.ndarray) else edge
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise InputError(f"edge {place} is {edge!r:.80}; give a pair of nodes: (from, to)")
        pairs.append((check_node(f"edge {place}", pair[0]), check_node(f"edge {place}", pair[1])))
    return pairs


def _between(pairs: list[Edge], source: Node, target: Node) -> list[Node]:
    """The nodes that lie on a path, in an order that every edge follows."""
    before: dict[Node, list[Node]] = {}
    for tail, head in pairs:
        before.setdefault(head, []).append(tail)
        before.setdefault(tail, [])
    for role, name in (("source", source), ("target", target)):
        if name not in before:
            raise InputError(f"the {role}, {name!r}, is in no edge; give a node of the graph")
    if source == target:
        raise InputError(f"the source and the target are both {source!r}; give two nodes")
    try:
        order = list(TopologicalSorter(before).static_order())
    except CycleError as error:
        cycle = " → ".join(map(repr, error.args[1][:12])) + " …" * (len(error.args[1]) > 12)
        raise InputError(f"the graph has a cycle, {cycle}; remove one of its edges") from None
    reached, leading = {source}, {target}
    for name in order:
        if not reached.isdisjoint(before[name]):
            reached.add(name)
    if target not in reached:
        raise InputError(f"no path leads from {source!r} to {target!r}; give edges as (from, to)")
    for name in reversed(order):
        if name in leading:
            leading.update(before[name])
    return [name for name in order if name in reached and name in leading]


@kernel
def _levels(tails: np.ndarray, heads: np.ndarray, nodes: int) -> np.ndarray:
    levels = np.zeros(nodes, np.int64)
    for e in range(len(tails)):
        levels[heads[e]] = max(levels[heads[e]], levels[tails[e]] + 1)
    return levels


@kernel
def _log_paths(tails: np.ndarray, heads: np.ndarray, nodes: int) -> float:
    logs = np.full(nodes, -np.inf)
    logs[0] = 0.0
    for e in range(len(tails)):
        logs[heads[e]] = np.logaddexp(logs[heads[e]], logs[tails[e]])
    return logs[-1]


@kernel
def _shortest(starts: np.ndarray, heads: np.ndarray, losses: np.ndarray) -> np.ndarray:
    last = len(starts) - 2
    ahead, best = np.zeros(last + 1), starts.copy()
    for node in range(last - 1, -1, -1):
        ahead[node] = np.inf
        for e in range(starts[node], starts[node + 1]):
            if losses[e] + ahead[heads[e]] < ahead[node]:
                ahead[node], best[node] = losses[e] + ahead[heads[e]], e
    path, count, node = np.empty(last, np.int64), 0, 0
    while node < last:
        path[count], node = best[node], heads[best[node]]
        count += 1
    return path[:count]


@kernel
def _cover(starts: np.ndarray, tails: np.ndarray, heads: np.ndarray) -> np.ndarray:
    """Put one path on each edge, carry on those that end early, and lead in those that start late.

    One that is carried on takes the edge whose head is most short of paths.
    """
    last = len(starts) - 2
    flow, excess = np.ones(len(tails)), np.zeros(last + 1)
    for e in range(len(tails)):
        excess[heads[e]] += 1
        excess[tails[e]] -= 1
    for node in range(1, last):
        best = starts[node]
        for e in range(starts[node], starts[node + 1]):
            best = e if excess[heads[e]] < excess[heads[best]] else best
        moved = max(excess[node], 0.0)
        flow[best] += moved
        excess[heads[best]] += moved
        excess[node] -= moved
    entries = np.zeros(last + 1, np.int64)
    for e in range(len(tails) - 1, -1, -1):
        entries[heads[e]] = e
    for node in range(last - 1, 0, -1):
        flow[entries[node]] -= excess[node]
        excess[tails[entries[node]]] += excess[node]
    return flow
