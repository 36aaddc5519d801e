"""Draw a path, and turn its losses into steps. Losses are in [0, 1] and q is an edge's chance.

The paper's rules, with its fixed rate η:

    edges: step = η (β + (1 − loss) [played]) / q, on paths padded to one length
    total: step = −η × total × b / ε × the dual of the basis path played, of b that share ε

The adaptive rules put implicit exploration (Neu 2015) in place of forced paths:

    edges: step = −η × loss × [played] / (q + η × the largest loss / 2)
    total: step = η (c η − z ([played] − turn) [tail visited]) / (q + η)

There z is the total less its recent mean, over its deviation. Without the η below, its term has
the mean of the edge's advantage over its tail, and advantages add up to a path's loss.
"""

import math

import numpy as np

from regretless.bandits.engine.exploration import drawn, uniform
from regretless.bandits.engine.sharing import complexity, next_share
from regretless.bandits.paths.chains import Paths, advance, reweigh, spread
from regretless.compiled.kernel import kernel

EDGES, TOTAL, PAPER_EDGES, PAPER_TOTAL = range(4)
SUMS = ("mean", "variance", "spent", "largest")  # of the losses, for the adaptive rules
FIELDS = [
    *((name, "i8") for name in ("rule", "chains")),
    *((name, "f8") for name in ("rate", "bias", "exploration", "share", "switches", "queries")),
    *((name, "f8") for name in ("log_paths", "freedom", *SUMS)),
]
_OPTIMISM = 0.3  # c
_RECENT = 0.01


@kernel(allocates=False)
def begin(model: Paths) -> None:
    """Give all paths the same weight."""
    for chain in (0, len(model.masses)):
        for e in range(len(model.heads)):
            model.turns[chain, e] = 1.0
        reweigh(model, chain)
        spread(model, chain)
    advance(model, 0.0)


@kernel
def _walk(model: Paths, edges: np.ndarray, odds: np.ndarray) -> tuple[int, int]:
    """Write a path's edges, and the chance that each had. Return its length and basis row."""
    state, starts, row = model.state[0], model.starts, -1
    if uniform(state) >= state.exploration:
        weights = model.turns[drawn(model.masses, state.chains, uniform(state))]
    elif state.rule == PAPER_TOTAL:
        row = int(uniform(state) * len(model.basis))
        weights = model.basis[row]
    else:
        weights = model.cover
    node = count = 0
    while node < len(starts) - 2:
        e, end = starts[node], starts[node + 1]
        if end > e + 1:
            total = 0.0
            for other in range(e, end):
                total += weights[other]
            e += drawn(weights[e:end], end - e, uniform(state) * total)
        edges[count], odds[count], node = e, model.chances[e], model.heads[e]
        count += 1
    return count, row


@kernel
def _edge_steps(model: Paths, edges: np.ndarray, odds: np.ndarray, losses: np.ndarray) -> None:
    state, steps = model.state[0], model.steps
    if state.rule == PAPER_EDGES:
        for e in range(len(steps)):
            steps[e] = state.rate * state.bias * model.spans[e] / model.chances[e]
        for k in range(len(edges)):
            steps[edges[k]] += state.rate * (model.spans[edges[k]] - losses[k]) / odds[k]
        return
    # The rate follows the losses paid, so that they may use little of their range.
    for k in range(len(edges)):
        state.spent += losses[k] * losses[k] / len(edges)
        state.largest = max(state.largest, losses[k])
    if state.spent > 0:
        rate = math.sqrt(complexity(state, state.log_paths) / (len(steps) * state.spent))
        for k in range(len(edges)):
            steps[edges[k]] = -rate * losses[k] / (odds[k] + rate * state.largest / 2)


@kernel
def _total_steps(model: Paths, edges: np.ndarray, total: float) -> None:
    state, steps, starts, chances = model.state[0], model.steps, model.starts, model.chances
    share = max(1 / (state.learned + 1), _RECENT)
    surprise = total - state.mean if state.learned else 0.0
    state.mean += share * (total - state.mean)
    state.variance += share * (surprise * surprise - state.variance)
    z = surprise / math.sqrt(state.variance) if state.variance > 0 else 0.0
    rate = math.sqrt(complexity(state, state.log_paths) / (state.freedom * (state.learned + 1)))
    for e in range(len(steps)):
        steps[e] = _OPTIMISM * rate * rate / (chances[e] + rate)
    node = 0
    for k in range(len(edges)):
        for e in range(starts[node], starts[node + 1]):
            steps[e] -= rate * z * ((e == edges[k]) - model.turns[0, e]) / (chances[e] + rate)
        node = model.heads[edges[k]]


@kernel
def _learn(model: Paths, edges: np.ndarray, odds: np.ndarray, row: int, losses: np.ndarray) -> None:
    """With feedback on totals, only the sum of `losses` is used."""
    state, steps = model.state[0], model.steps
    for e in range(len(steps)):
        steps[e] = 0.0
    if state.rule == TOTAL:
        _total_steps(model, edges, losses.sum())
    elif state.rule != PAPER_TOTAL:
        _edge_steps(model, edges, odds, losses)
    elif row >= 0:
        weight = state.rate * losses.sum() * len(model.basis) / state.exploration
        for e in range(len(steps)):
            steps[e] = -weight * model.duals[row, e]
    advance(model, next_share(state))


@kernel(allocates=False)
def choose(model: Paths) -> tuple[int, int, bool]:
    """Write a path in the user's numbering. Return its length, basis row, and if it is wanted."""
    state, edges = model.state[0], model.edges
    count, row = _walk(model, edges, model.odds)
    for k in range(count):
        edges[k] = model.given[edges[k]]
    return count, row, uniform(state) < state.queries


@kernel(allocates=False)
def learn(
    model: Paths, given: np.ndarray, odds: np.ndarray, row: int, losses: np.ndarray, scale: float
) -> bool:
    """Learn from what `choose` gave. Return False, with nothing changed, if it is not that."""
    if not len(odds) == len(given) <= len(model.edges) or not -1 <= row < len(model.basis):
        return False
    edges, node = model.edges[: len(given)], 0
    for k in range(len(given)):
        e = model.places[given[k]] if 0 <= given[k] < len(model.places) else -1
        if not (model.starts[node] <= e < model.starts[node + 1] and 0 <= odds[k] < 1.001):
            return False
        if odds[k] < model.state[0].exploration * model.cover[e] * 0.999:
            return False
        edges[k], node = e, model.heads[e]
    if node != len(model.starts) - 2:
        return False
    for k in range(len(losses)):
        model.losses[k] = losses[k] * scale
    _learn(model, edges, odds, row, model.losses[: len(losses)])
    return True


@kernel(allocates=False)
def play(model: Paths, table: np.ndarray, scale: float, paid: np.ndarray) -> None:
    """Choose and learn for each row of losses, and write what each path cost."""
    state, edges, odds, losses = model.state[0], model.edges, model.odds, model.losses
    for t in range(len(table)):
        count, row = _walk(model, edges, odds)
        paid[t] = 0.0
        for k in range(count):
            paid[t] += table[t, model.given[edges[k]]]
            losses[k] = table[t, model.given[edges[k]]] * scale
        if uniform(state) < state.queries:
            _learn(model, edges[:count], odds[:count], row, losses[:count])
