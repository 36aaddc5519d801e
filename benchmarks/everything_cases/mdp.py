"""Planning, beside QuantEcon."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

import regretless as rl
from everything_cases.case import FORMS, Case, Given, Peer, Work


def random(given: Given) -> Any:
    return rl.envs.random_mdp(given.size, 5, 6, seed=given.seed + 50)


def field(given: Given) -> Any:
    side = round(given.size**0.5)
    return rl.envs.grid(side, slip=0.3, rewards=-given.rng.random((side, side)), at_goal="stay")


def on(
    call: Callable[[Any], Any], world: Callable[[Given], Any] = random
) -> Callable[[Given], Work]:
    return lambda given: partial(call, world(given))


def first_action(mdp: Any) -> np.ndarray:
    return np.zeros(mdp.shape[0], int)


def build(given: Given) -> Work:
    mdp = random(given)
    rewards = mdp.rewards if given.form == "sparse" else given.shaped(mdp.rewards.copy())
    return partial(rl.mdp.MDP, given.shaped(mdp.transitions.toarray()), rewards)


def from_table(given: Given) -> Work:
    import polars as pl

    moves = random(given).transitions.tocoo()
    state, action = np.divmod(moves.row, 5)
    columns = {"state": state, "action": action, "next_state": moves.col, "probability": moves.data}
    table = pl.DataFrame(columns | {"reward": given.rng.random(moves.nnz)})
    return partial(rl.mdp.MDP.from_table, table.to_pandas() if given.form == "pandas" else table)


def from_function(given: Given) -> Work:
    def stock(held: int, ordered: int) -> Iterator[tuple[float, int, float]]:
        for wanted in range(4):
            sold = min(held, wanted)
            yield 0.25, min(held - sold + ordered, given.size - 1), 3 * sold - ordered

    return partial(rl.mdp.MDP.from_function, stock, 0, range(5))


def quantecon(world: Callable[[Given], Any]) -> Peer:
    def prepare(given: Given) -> Work:
        from quantecon.markov import DiscreteDP

        mdp = world(given)
        pairs = np.divmod(np.arange(mdp.rewards.size), mdp.shape[1])
        peer = DiscreteDP(mdp.rewards.flatten(), mdp.transitions.copy(), 0.99, *pairs)
        return partial(peer.solve, "mpi", epsilon=1e-6, max_iter=100_000)

    return Peer("QuantEcon", "quantecon", prepare)


def neighbours(mdp: Any) -> Any:
    base = first_action(mdp)
    return rl.mdp.Neighbours.of(mdp, base, *np.eye(2, len(base), dtype=int)).gain(base)


STATES = {"sizes": (10, 1000), "unit": "states"}
PAIRS = {"sizes": (10, 40), "unit": "states", "power": 2}
CASES = [
    Case("mdp.MDP solve", on(lambda m: m.solve()), **STATES, peer=quantecon(random)),
    Case(
        "mdp.MDP solve a grid",
        on(lambda m: m.solve(), field),
        **STATES,
        peer=quantecon(field),
        power=1.5,
    ),
    Case("mdp.MDP from a matrix", build, **PAIRS | {"sizes": (10, 100)}, forms=FORMS),
    Case("mdp.MDP from_table", from_table, **STATES, forms=("pandas",)),
    Case("mdp.MDP from_function", from_function, **STATES),
    Case("mdp.MDP solve_average", on(lambda m: m.solve_average()), **STATES),
    Case("mdp.MDP solve_horizon", on(lambda m: m.solve_horizon(30)), **STATES),
    Case("mdp.MDP evaluate", on(lambda m: m.evaluate(first_action(m))), **STATES),
    Case("mdp.MDP hitting_times", on(lambda m: m.hitting_times(0)), (10, 300), "states"),
    Case("mdp.MDP diameter", on(lambda m: m.diameter()), **PAIRS | {"sizes": (5, 12)}),
    Case(
        "mdp.Chain stationary",
        on(lambda m: m.chain(first_action(m)).stationary_distribution()),
        **STATES,
    ),
    Case(
        "mdp.ChainSystem",
        on(lambda m: rl.mdp.ChainSystem(m.transitions[::5], 0.95).solve(m.rewards[:, 0])),
        **STATES,
        cold=False,
    ),
    Case("mdp.Neighbours", on(neighbours), **STATES),
    Case(
        "mdp.aggregate",
        on(lambda m: rl.mdp.aggregate(m, 0.3, discount=0.9), field),
        **PAIRS | {"sizes": (9, 100)},
    ),
    Case("mdp.pseudometric", on(lambda m: rl.mdp.pseudometric(m)), **PAIRS),
    Case(
        "mdp.Drift discretised",
        lambda g: partial(rl.envs.continuous_riverswim().discretised, g.size, 11),
        **PAIRS,
    ),
]
