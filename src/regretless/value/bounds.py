"""How many TD(0) steps does a given error take?

The bounds printed in Prashanth's 2015 talk do not hold as they stand; docs/researchers/value.md has
the counter-example. These do: one is exact on a known chain, and two need only its constants.
"""

import math
from collections.abc import Iterator
from itertools import count, islice, repeat
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from regretless.core.checks import check_count, check_fraction, check_positive
from regretless.core.errors import InputError
from regretless.rows import as_rows
from regretless.value.markov_chain import MarkovChain
from regretless.value.step_sizes import Decay


class Constants(NamedTuple):
    """All that the bounds need to know of an on-policy problem."""

    discount: float
    mu: float  # the least eigenvalue of E[φφᵀ]
    radius: float  # the largest ‖φ‖
    noise: float  # √E‖δφ‖² at the fixed point θ*
    distance: float  # ‖θ₀ − θ*‖


class Plan(NamedTuple):
    """A number of steps, and the constant step size for which it is enough."""

    steps: int
    step_size: float


def constants(
    chain: MarkovChain, discount: float, initial_weights: ArrayLike | None = None
) -> Constants:
    """Work out the constants of a known chain."""
    moves, shares, best = chain.moves(), chain.stationary(), chain.fixed_point(discount)
    if (moves.ratio != 1).any():
        raise InputError("the bounds hold only on-policy; use exact_errors for this chain")
    values, squares = chain.features @ best, (chain.features**2).sum(axis=1)
    errors = (chain.rewards - values)[moves.state] + discount * values[moves.after] * ~moves.ends
    variance = ((shares * squares)[moves.state] * moves.chance) @ (errors**2 + chain.noise**2)
    mu = np.linalg.eigvalsh(chain.features.T * shares @ chain.features)[0]
    distance = float(np.linalg.norm(_start(chain, initial_weights) - best))
    return Constants(
        discount, max(0.0, float(mu)), math.sqrt(squares.max()), math.sqrt(variance), distance
    )


def error_bound(problem: Constants, plan: Plan, *, averaged: bool = False) -> float:
    """A limit on the RMS error after independent steps, such as FastLSTD's, with α ≤ 1/(4R²).

    The error is in the last weights, whose mean square e obeys eₙ₊₁ ≤ (1 − α(1−γ)μ) eₙ + 2α²σ².
    If `averaged`, it is in the values of the mean of all iterates, and μ plays no part.
    """
    gap, (steps, step) = _gap(problem, averaged), plan
    check_count("steps", steps, least=1)
    if check_positive("step_size", step) > 1.000001 / (4 * problem.radius**2):
        raise InputError(
            f"step_size is {step}; the bound needs at most {0.25 / problem.radius**2:g}"
        )
    start, noise = problem.distance**2, 2 * step * problem.noise**2
    if averaged:
        return math.sqrt((start / step + noise * (steps + 1)) / (gap * steps))
    left = math.exp(steps * math.log1p(-step * gap))
    return math.sqrt(left * start + (1 - left) * noise / gap)


def steps_for(
    problem: Constants, error: float, *, averaged: bool = False, failure: float | None = None
) -> Plan:
    """Enough steps for `error_bound` to be at most `error`.

    With `failure`, the error itself is within `error` but for that chance, by Markov's inequality.

    >>> steps_for(Constants(discount=0.5, mu=1, radius=1, noise=1, distance=1), 0.1)
    Plan(steps=8478, step_size=0.00125)
    """
    gap, square = _gap(problem, averaged), check_positive("error", error) * error
    if failure is not None:
        square *= check_fraction("failure", failure, zero=False)
    # Half of the squared error is allowed to the noise, and half to the start.
    step, start = 1 / (4 * problem.radius**2), 2 * problem.distance**2 / square
    if problem.noise:
        step = min(step, gap * square / ((8 if averaged else 4) * problem.noise**2))
    steps = (start if averaged else math.log(max(start, 1))) / (step * gap)
    return Plan(max(1, math.ceil(steps)), float(f"{step:.12g}"))


def exact_errors(
    chain: MarkovChain,
    discount: float,
    step_size: float | Decay,
    steps: int,
    *,
    initial_weights: ArrayLike | None = None,
) -> np.ndarray:
    """√E‖θₙ − θ*‖² for n = 0 ... steps, exactly, for plain TD(0) on one run of the chain."""
    errors = _exact_errors(chain, discount, step_size, initial_weights)
    return np.fromiter(islice(errors, check_count("steps", steps) + 1), float)


def exact_steps_for(
    chain: MarkovChain,
    discount: float,
    step_size: float | Decay,
    error: float,
    *,
    initial_weights: ArrayLike | None = None,
    most: int = 100_000,
) -> int | None:
    """The first n at which `exact_errors` is at most `error`; None if that takes over `most`."""
    error = check_positive("error", error)
    errors = islice(_exact_errors(chain, discount, step_size, initial_weights), most + 1)
    return next((n for n, found in enumerate(errors) if found <= error), None)


def approximation_bound(chain: MarkovChain, discount: float) -> float:
    """The most by which the fixed point's values can miss, on-policy: ‖V − ΠV‖ / √(1 − γ²)."""
    check_fraction("discount", discount, one=False)
    if (chain.moves().ratio != 1).any():
        raise InputError("the bound holds only on-policy; compare fixed_point with values")
    roots = np.sqrt(chain.stationary())
    features, values = chain.features * roots[:, None], chain.values(discount) * roots
    missed = values - features @ np.linalg.lstsq(features, values)[0]
    return float(np.linalg.norm(missed) / math.sqrt(1 - discount**2))


def _exact_errors(
    chain: MarkovChain, discount: float, step_size: float | Decay, initial_weights: ArrayLike | None
) -> Iterator[float]:
    """Carry each state's E[uuᵀ], u = (θ − θ*, 1), through u ← u + α (slopeᵀu + noise) ρφ."""
    if not isinstance(step_size, Decay):
        step_size = Decay(check_positive("step_size", step_size), 1, 0)
    moves, best = chain.moves(), chain.fixed_point(discount)
    here = chain.features[moves.state]
    change = discount * chain.features[moves.after] * ~moves.ends[:, None] - here
    slopes = np.column_stack([change, chain.rewards[moves.state] + change @ best])
    pushes = np.column_stack([here, np.zeros(len(here))]) * moves.ratio[:, None]
    arrivals = np.eye(len(chain.start))[moves.after].T * moves.chance
    first = np.append(_start(chain, initial_weights) - best, 1)
    moments = chain.start[:, None, None] * np.outer(first, first)
    for n in count():
        error = math.sqrt(max(0.0, np.einsum("sjj->", moments[:, :-1, :-1])))
        if not error < 1e100:
            yield from repeat(math.inf)
        yield error
        held, push = moments[moves.state], step_size(n) * pushes
        lean = np.einsum("mjk,mk->mj", held, slopes)
        square = np.einsum("mj,mj->m", lean, slopes) + chain.noise**2 * held[:, -1, -1]
        half = push[:, :, None] * (lean + square[:, None] * push / 2)[:, None]
        moments = np.tensordot(arrivals, held + half + half.swapaxes(1, 2), 1)


def _start(chain: MarkovChain, initial_weights: ArrayLike | None) -> np.ndarray:
    width = chain.features.shape[1]
    if initial_weights is None:
        return np.zeros(width)
    if np.shape(initial_weights) != (width,):
        raise InputError(f"initial_weights: give one value for each of the {width} features")
    return as_rows([initial_weights], "initial_weights")[0][0]


def _gap(problem: Constants, averaged: bool) -> float:
    """The least share of the squared error that a step of size 1 removes."""
    check_positive("radius", problem.radius)
    check_positive("noise", problem.noise, zero=True)
    check_positive("distance", problem.distance, zero=True)
    gap = 1 - check_fraction("discount", problem.discount, one=False)
    if averaged:
        return gap
    if not 0 < problem.mu <= problem.radius**2 * 1.000001:
        raise InputError(f"mu is {problem.mu}, outside (0, radius²]; averaged=True needs no mu")
    return gap * problem.mu
