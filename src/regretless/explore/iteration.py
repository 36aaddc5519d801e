"""Extended value iteration, which plans for every model-based learner."""

from typing import Any

import numpy as np

from regretless.compiled.kernel import lean_inline, lean_kernel
from regretless.explore.confidence import favour_kl, favour_l1
from regretless.explore.memory import UCRL_L1, Memory, row

_STEP = 0.85  # below 1, so that a periodic model converges too
_CHOICES = 1000
_TIE = 1e-10
_SWEEPS = 24  # of the policy alone, between two choices of policy and model


@lean_kernel
def iterate(memory: Memory, discount: float, tol: float) -> None:
    """Repeat u ← u + τ(max (r + γ p·u) − u) until the change has a span under `tol`.

    UCRL's max is also over the plausible p. The least and greatest change bracket the gain.
    A model with several gains never settles: it gets the policy for a long, finite run.
    """
    head, states = memory.head[0], memory.states
    if not head.settled:
        for state in states:
            state.value = 0.0
    record = np.inf
    for _ in range(_CHOICES + 10 * len(states)):
        low, high = _choose(memory, discount)
        head.gain, head.settled = high, high - low < tol
        if head.settled:
            return
        enough = max(tol / 2, (high - low) / 20)
        # Sweeps of one policy can undo progress, which plain value iteration never does.
        sweeps, record = (_SWEEPS, high - low) if high - low < 0.99 * record else (0, record)
        for _ in range(sweeps):
            _advance(states, low)
            low, high = _follow(memory, discount)
            if high - low < enough:
                break
        _advance(states, low)


@lean_inline
def _advance(states: np.ndarray, low: float) -> None:
    for state in states:
        state.value += _STEP * (state.change - low) if state.action >= 0 else 0.0


@lean_inline
def ahead(memory: Memory, place: int) -> float:
    """p·u for the chances in the plan."""
    _, states, pairs, moves, jumps = memory
    total = 0.0
    for k in row(pairs[np.uint64(place)]):
        total += moves[k].chance * states[np.uint64(moves[k].after)].value
    for j in range(jumps.shape[1]):
        jump = jumps[np.uint64(place), j]
        total += jump.chance * states[np.uint64(jump.after)].value
    return total


@lean_kernel
def _follow(memory: Memory, discount: float) -> tuple[float, float]:
    head, states, pairs = memory.head[0], memory.states, memory.pairs
    for s in range(len(states)):
        if states[s].action >= 0:
            place = s * head.actions + states[s].action
            worth = pairs[np.uint64(place)].pay + discount * ahead(memory, place)
            states[s].change = worth - states[s].value
    head.work += len(states)
    return _bracket(head, states)


@lean_kernel
def _choose(memory: Memory, discount: float) -> tuple[float, float]:
    """Give each state its best action, the least tried among equals.

    No action has gained more than the values have, so one whose ceiling is too low is skipped.
    """
    head, states, pairs = memory.head[0], memory.states, memory.pairs
    top, bottom, rise = -1, np.inf, -np.inf
    for s in range(len(states)):
        if states[s].action >= 0:
            top = s if top < 0 or states[s].value > states[top].value else top
            bottom = min(bottom, states[s].value)
    for state in states:
        if state.action >= 0:
            state.value -= bottom
            rise, state.earlier = max(rise, state.value - state.earlier), state.value
    for s in range(len(states)):
        state, first = states[s], s * head.actions
        if state.action < 0:
            continue
        own = choice = first + state.action
        best = pairs[own].ceiling = _worth(memory, own, discount, top)
        for place in range(first, first + head.actions):
            pair = pairs[np.uint64(place)]
            if pair.allowed and place != own:
                pair.ceiling += discount * rise
                if pair.ceiling >= best - _TIE:
                    worth = pair.ceiling = _worth(memory, place, discount, top)
                    fresher = pair.visits < pairs[choice].visits
                    if worth > best + _TIE or (fresher and worth >= best - _TIE):
                        best, choice = worth, place
        state.action, state.change = choice - first, best - state.value
    head.work += 4 * len(pairs)
    return _bracket(head, states)


@lean_kernel
def _worth(memory: Memory, place: int, discount: float, top: int) -> float:
    head, states, pairs, moves, jumps = memory
    pair, jump = pairs[np.uint64(place)], jumps[np.uint64(place), 0]
    if head[0].method > UCRL_L1:
        return pair.pay + discount * ahead(memory, place)
    if head[0].method == UCRL_L1:
        value, jump.chance = favour_l1(pair, moves, states, states[top].value)
    else:
        value, jump.chance = favour_kl(pair, moves, states, states[top].value)
    jump.after = top
    # The chances fall a hair short of the bound; sweeps of the policy must not lose that.
    pair.pay = pair.reward + value - ahead(memory, place)
    return pair.reward + value


@lean_inline
def _bracket(head: Any, states: np.ndarray) -> tuple[float, float]:
    """The least and greatest change, once no new value is more than `span` above another."""
    if head.span > 0:
        least = np.inf
        for state in states:
            least = min(least, state.value + state.change) if state.action >= 0 else least
        for state in states:
            state.change = min(state.change, least + head.span - state.value)
    low, high = np.inf, -np.inf
    for state in states:
        if state.action >= 0:
            low, high = min(low, state.change), max(high, state.change)
    return low, high
