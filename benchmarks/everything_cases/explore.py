"""Learning in an unknown MDP, beside statisticalrl."""

from functools import partial
from typing import Any

import regretless as rl
from everything_cases.case import CALLS, Case, Given, Peer, Spent, Work, each

LEARNERS = ("UCRL", "PSRL", "RMax", "E3", "QLearning", "Explorer")
STEPS = 2000


def world(given: Given, states: int) -> Any:
    return rl.envs.random_mdp(states, 3, 4, seed=given.seed + 50)


def stepwise(name: str, given: Given) -> Work:
    from explore.regret import drive

    mdp = world(given, given.size)

    def work() -> Spent:
        agent = getattr(rl.explore, name)(states=given.size, actions=3, seed=0)
        return Spent(drive(agent.act, agent.observe, mdp, STEPS, given.seed)[0])

    return work


def statistical(name: str) -> Peer | None:
    def prepare(given: Given) -> Work:
        from explore.regret import drive, peer

        mdp = world(given, given.size)
        return lambda: Spent(drive(*peer(name.lower(), mdp, given.seed), mdp, STEPS, given.seed)[0])

    return (
        Peer("statisticalrl", "statisticalrl_learners", prepare) if name in LEARNERS[:2] else None
    )


def simulated(name: str, given: Given) -> Work:
    return partial(rl.explore.simulate, getattr(rl.explore, name)(), world(given, 15), given.size)


def adaptive(given: Given) -> Work:
    river = rl.envs.continuous_riverswim()
    run = partial(rl.explore.simulate, rl.explore.AdaptiveUCRL(), river)
    run(10)  # the river is solved once, for the regret, and `cold` shows that cost
    return partial(run, given.size)


def played(given: Given) -> Work:
    import gymnasium

    lake = gymnasium.make("FrozenLake-v1")
    return lambda: rl.explore.play(rl.explore.PSRL(seed=0), lake, given.size)


def bounds(given: Given) -> Work:
    explore = rl.explore

    def all_four(states: int) -> None:
        explore.upper_bound(10, states, 2, 10**6)
        explore.lower_bound(10, states, 2, 10**6)
        explore.gap_bound(10, states, 2, 10**6, gap=0.1)
        explore.steps_to_epsilon(10, states, 2, epsilon=0.1)

    return each(all_four, [given.size] * CALLS)


CASES = [
    *(
        Case(
            f"explore.{name} step",
            partial(stepwise, name),
            (3, 6),
            "states",
            peer=statistical(name),
            power=2,
            calls=STEPS,
        )
        for name in LEARNERS
    ),
    *(
        Case(f"explore.simulate {name}", partial(simulated, name), (100, 20_000), "steps")
        for name in LEARNERS
    ),
    Case("explore.AdaptiveUCRL", adaptive, (100, 3000), "steps"),
    Case("explore.play", played, (100, 1000), "steps"),
    Case(
        "explore.upper_bound and the others",
        bounds,
        (20,),
        "states",
        calls=CALLS,
        also=("lower_bound", "gap_bound", "steps_to_epsilon"),
        cold=False,
    ),
]
