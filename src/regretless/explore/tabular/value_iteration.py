"""Extended value iteration (Jaksch, Ortner and Auer 2010), the planner of model-based learners.

It takes confidence sets, and then also chooses the most favourable model in them.
"""

import numpy as np

from regretless.compiled.kernel import lean_inline, lean_kernel
from regretless.compiled.records import Struct
from regretless.explore.common.counts import moves_of
from regretless.explore.tabular.confidence import ConfidenceSets, best_in_kl_ball, best_in_l1_ball
from regretless.explore.tabular.model import TabularModel, mean_reward

EXACT = 1e-7  # the tolerance of the learners that plan only a few times
_DAMPING = 0.85  # τ; below 1, so that a periodic model converges too
_MOST_GREEDY_STEPS = 1000  # and ten more for each state
_POLICY_SWEEPS = 24  # between two greedy steps
_TIE = 1e-10


@lean_kernel
def iterate(model: TabularModel, sets: ConfidenceSets, discount: float, tol: float) -> None:
    """Repeat u ← u + τ(max (r + γ p·u) − u) until the change has a span under `tol`.

    The max is over the actions, and over the p in `sets` unless those are empty. The least and
    greatest change bracket the gain. A model with several gains never converges, and gets the
    policy for a long, finite run.
    """
    clock, states = model.clock[0], model.states
    if not clock.converged:
        for state in states:
            state.value = 0.0
    narrowest = np.inf
    for _ in range(_MOST_GREEDY_STEPS + 10 * len(states)):
        _greedy_step(model, sets, discount)
        low, high = _bracket(states, sets.span)
        clock.gain, clock.converged = high, high - low < tol
        if clock.converged:
            return
        # Sweeps of one policy can undo progress, which plain value iteration never does.
        if high - low < 0.99 * narrowest:
            narrowest = high - low
            for _ in range(_POLICY_SWEEPS):
                _advance(states, low)
                _policy_step(model, discount)
                low, high = _bracket(states, sets.span)
                if high - low < max(tol / 2, narrowest / 20):
                    break
        _advance(states, low)


@lean_inline
def use_estimates(model: TabularModel, place: int, known: bool, otherwise: float) -> None:
    """Plan with what was seen if the pair is `known`; else it stays put and pays `otherwise`."""
    pair, jump = model.pairs[place], model.jumps[place, 0]
    for k in moves_of(pair):
        model.moves[k].chance = model.moves[k].count / pair.visits if known else 0.0
    jump.after, jump.chance = place // model.clock[0].actions, 0.0 if known else 1.0
    pair.reward, pair.ceiling = mean_reward(pair) if known else otherwise, np.inf


@lean_inline
def _advance(states: np.ndarray, low: float) -> None:
    for state in states:
        state.value += _DAMPING * (state.change - low) if state.planned else 0.0


@lean_inline
def _expected_value(model: TabularModel, place: int) -> float:
    """p·u for the chances in the model."""
    _, states, pairs, moves, jumps = model
    total = 0.0
    for k in moves_of(pairs[np.uint64(place)]):
        total += moves[k].chance * states[np.uint64(moves[k].after)].value
    for j in range(jumps.shape[1]):
        jump = jumps[np.uint64(place), j]
        total += jump.chance * states[np.uint64(jump.after)].value
    return total


@lean_inline
def _policy_step(model: TabularModel, discount: float) -> None:
    """Set each state's change under its present action."""
    clock, states, pairs = model.clock[0], model.states, model.pairs
    for s in range(len(states)):
        if states[s].planned:
            place = s * clock.actions + states[s].action
            q = pairs[np.uint64(place)].reward + discount * _expected_value(model, place)
            states[s].change = q - states[s].value
    clock.work += len(states)


@lean_inline
def _greedy_step(model: TabularModel, sets: ConfidenceSets, discount: float) -> None:
    """Give each state its best action, the least tried among equals, and set its change.

    No action has gained more than the values have, so one whose ceiling is too low is skipped.
    """
    clock, states, pairs = model.clock[0], model.states, model.pairs
    top, bottom, rise = -1, np.inf, -np.inf
    for s in range(len(states)):
        if states[s].planned:
            top = s if top < 0 or states[s].value > states[top].value else top
            bottom = min(bottom, states[s].value)
    for state in states:
        if state.planned:
            state.value -= bottom
            rise, state.previous = max(rise, state.value - state.previous), state.value
    for s in range(len(states)):
        state, first = states[s], s * clock.actions
        if not state.planned:
            continue
        own = choice = first + state.action
        best = pairs[own].ceiling = _action_value(model, sets, own, discount, np.int64(top))
        for place in range(first, first + clock.actions):
            pair = pairs[np.uint64(place)]
            if pair.allowed and place != own:
                pair.ceiling += discount * rise
                if pair.ceiling >= best - _TIE:
                    q = pair.ceiling = _action_value(model, sets, place, discount, np.int64(top))
                    fresher = pair.visits < pairs[choice].visits
                    if q > best + _TIE or (fresher and q >= best - _TIE):
                        best, choice = q, place
        state.action, state.change = choice - first, best - state.value
    clock.work += 4 * len(pairs)


@lean_kernel
def _action_value(
    model: TabularModel, sets: ConfidenceSets, place: int, discount: float, top: np.int64
) -> float:
    """r + γ p·u. With confidence sets, p first becomes the best one, which jumps to `top`."""
    _, states, pairs, moves, jumps = model
    pair: Struct = pairs[np.uint64(place)]
    if len(sets.balls) == 0:
        return pair.reward + discount * _expected_value(model, place)
    ball, jump = sets.balls[np.uint64(place)], jumps[np.uint64(place), 0]
    if sets.is_l1:
        value, jump.chance = best_in_l1_ball(pair, ball, moves, states, states[top].value)
    else:
        value, jump.chance = best_in_kl_ball(pair, ball, moves, states, states[top].value)
    jump.after = top
    # The chances fall a hair short of the bound; sweeps of the policy must not lose that.
    pair.reward = ball.reward + value - _expected_value(model, place)
    return ball.reward + value


@lean_kernel
def _bracket(states: np.ndarray, span: float) -> tuple[float, float]:
    """The least and greatest change, once no new value is more than `span` above another."""
    if span < np.inf:
        least = np.inf
        for state in states:
            least = min(least, state.value + state.change) if state.planned else least
        for state in states:
            state.change = min(state.change, least + span - state.value)
    low, high = np.inf, -np.inf
    for state in states:
        if state.planned:
            low, high = min(low, state.change), max(high, state.change)
    return low, high
