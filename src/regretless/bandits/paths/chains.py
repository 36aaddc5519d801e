"""Exponential weights over all paths, at a cost linear in the edges.

Weights that are products over a path's edges are a Markov chain: each edge has a turn, its chance
given its tail (Takimoto and Warmuth 2003). An edge's flow is its chance of being on the path.

Fixed share mixes such chains, one begun afresh at each round. To bound the work, two neighbours in
age are merged into the one chain that has their joint flows.
"""

import math
from typing import NamedTuple

import numpy as np

from regretless.compiled.kernel import kernel

# A turn that fell to 0 could never return, and arithmetic on subnormal numbers is slow.
_LEAST_TURN, _LEAST_FLOW = 1e-100, 1e-150


class Paths(NamedTuple):
    state: np.ndarray
    starts: np.ndarray
    heads: np.ndarray
    spans: np.ndarray
    given: np.ndarray  # each edge's place in the user's list
    places: np.ndarray  # and the reverse, with −1 for an edge on no path
    turns: np.ndarray  # a row for each chain, the oldest first, and last the uniform chain
    flows: np.ndarray  # likewise
    masses: np.ndarray  # each chain's share of the mixture
    cover: np.ndarray  # the flows of exploration
    chances: np.ndarray  # the flows of the mixture and exploration together
    basis: np.ndarray
    duals: np.ndarray
    steps: np.ndarray  # by how much to raise each edge's log weight
    nodes: np.ndarray  # this and the rest are scratch
    edges: np.ndarray  # of one path
    odds: np.ndarray  # the chance that each had
    losses: np.ndarray


@kernel
def reweigh(model: Paths, chain: int) -> float:
    """Multiply the weights by exp(steps). Return the log of the factor by which their sum grew."""
    starts, heads, steps, ahead = model.starts, model.heads, model.steps, model.nodes
    turns, last = model.turns[chain], len(starts) - 2
    ahead[last] = 0.0
    for node in range(last - 1, -1, -1):
        first, end, top, total = starts[node], starts[node + 1], -np.inf, 0.0
        for e in range(first, end):
            top = max(top, steps[e] + ahead[heads[e]])
        for e in range(first, end):
            short = steps[e] + ahead[heads[e]] - top
            if short < 0:
                turns[e] *= math.exp(max(short, -400.0))
            total += turns[e]
        scale = 1 / total
        for e in range(first, end):
            turns[e] = max(turns[e] * scale, _LEAST_TURN)
        ahead[node] = top + math.log(total)
    return ahead[0]


@kernel
def spread(model: Paths, chain: int) -> None:
    """Find a chain's flows from its turns."""
    starts, heads, reach = model.starts, model.heads, model.nodes
    turns, flows = model.turns[chain], model.flows[chain]
    for node in range(len(reach)):
        reach[node] = node == 0
    for node in range(len(reach) - 1):
        here = reach[node] if reach[node] > _LEAST_FLOW else 0.0
        for e in range(starts[node], starts[node + 1]):
            flows[e] = here * turns[e]
            reach[heads[e]] += flows[e]


@kernel
def _merge(model: Paths, chain: int, other: int, mass: float) -> None:
    """Add to a chain the `other`, which has this mass."""
    starts, turns, flows = model.starts, model.turns[chain], model.flows[chain]
    model.masses[chain] += mass
    share, added = mass / model.masses[chain], model.flows[other]
    for node in range(len(starts) - 2):
        total = 0.0
        for e in range(starts[node], starts[node + 1]):
            flows[e] += share * (added[e] - flows[e])
            total += flows[e]
        if total > _LEAST_FLOW:
            for e in range(starts[node], starts[node + 1]):
                turns[e] = max(flows[e] / total, _LEAST_TURN)


@kernel
def _copy(model: Paths, chain: int, other: int, mass: float) -> None:
    model.masses[chain] = mass
    for e in range(len(model.heads)):
        model.turns[chain, e], model.flows[chain, e] = model.turns[other, e], model.flows[other, e]


@kernel
def _give_back(model: Paths, share: float) -> None:
    """Fixed share: hand `share` of the weight to a new, uniform chain."""
    state, masses, room = model.state[0], model.masses, len(model.masses)
    for chain in range(state.chains):
        masses[chain] *= 1 - share
    if room == 1:
        _merge(model, 0, room, share)
        return
    if state.chains == room:
        lightest = 0
        for chain in range(room - 1):
            if masses[chain] + masses[chain + 1] < masses[lightest] + masses[lightest + 1]:
                lightest = chain
        _merge(model, lightest, lightest + 1, masses[lightest + 1])
        state.chains -= 1
        for chain in range(lightest + 1, state.chains):
            _copy(model, chain, chain + 1, masses[chain + 1])
    _copy(model, state.chains, room, share)
    state.chains += 1


@kernel
def advance(model: Paths, share: float) -> None:
    """Apply `steps` to every chain, then fixed share, and find the edges' new chances."""
    state, masses, top, total = model.state[0], model.masses, -np.inf, 0.0
    for chain in range(state.chains):
        masses[chain] = math.log(masses[chain]) + reweigh(model, chain)
        top = max(top, masses[chain])
        spread(model, chain)
    for chain in range(state.chains):
        masses[chain] = max(math.exp(masses[chain] - top), _LEAST_TURN)
        total += masses[chain]
    for chain in range(state.chains):
        masses[chain] /= total
    if share > 0:
        _give_back(model, share)
    chances = model.chances
    for e in range(len(chances)):
        chances[e] = state.exploration * model.cover[e]
    for chain in range(state.chains):
        mass, flows = (1 - state.exploration) * masses[chain], model.flows[chain]
        for e in range(len(chances)):
            chances[e] += mass * flows[e]
