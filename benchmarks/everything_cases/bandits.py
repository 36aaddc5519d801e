"""Bandits, one round at a time and simulated, beside Vowpal Wabbit."""

from functools import partial
from typing import Any

import numpy as np

import regretless as rl
from everything_cases.case import CALLS, DENSE, FORMS, Case, Given, Peer, Spent, Work, each

LINEAR = ("LinUCB", "FastLinUCB", "LinTS")
COUNTING = ("UCB1", "Thompson", "EpsilonGreedy", "FixedShare")
ARMS = 12


def made(name: str, *arguments: Any, **options: Any) -> Any:
    return getattr(rl.bandits, name)(*arguments, seed=0, **options)


def offers(given: Given, rounds: int, width: int) -> tuple[np.ndarray, np.ndarray]:
    """A row for each arm of each round, and rounds × arms of clicks."""
    x, rng = given.matrix(rounds * ARMS, width), given.rng
    chances = 0.3 + 0.1 * x @ rng.normal(size=width)
    return x, 1.0 * (rng.random(len(x)) < chances).reshape(rounds, ARMS)


def rounds_of(name: str, given: Given) -> Work:
    x, clicks = offers(given, CALLS, given.size)
    bandit = made(name)

    def play(offer: Any, paid: list[float]) -> None:
        choice = bandit.choose(offer)
        bandit.learn(choice, paid[choice.index])

    return each(play, map(given.shaped, np.split(x, CALLS)), clicks.tolist())


def contexts(given: Given) -> Work:
    x, clicks = offers(given, CALLS, given.size)
    bandit = made("LinUCB", arms=ARMS)

    def play(context: Any, paid: list[float]) -> None:
        choice = bandit.choose(context=context)
        bandit.learn(choice, paid[choice.index])

    return each(play, given.singles(x[:CALLS]), clicks.tolist())


def from_dicts(bandit: Any, given: Given) -> Work:
    rows = given.matrix(CALLS, given.size).tolist()
    records = [{f"x{j}": value for j, value in enumerate(row)} for row in rows]
    return each(lambda record: bandit.learn(bandit.decide(record), record["x0"]), records)


def lists(given: Given) -> Work:
    bandit, rows = made("LinUCB", arms=ARMS), given.matrix(CALLS, given.size).tolist()

    def play(record: dict[str, float]) -> None:
        for choice in bandit.decide(record, k=3):
            bandit.learn(choice, record["x0"])

    return each(play, [{f"x{j}": value for j, value in enumerate(row)} for row in rows])


def plain_rounds(bandit: Any, given: Given) -> Work:
    return each(lambda paid: bandit.learn(bandit.choose(), paid), given.rng.random(CALLS).tolist())


def simulated(name: str, given: Given) -> Work:
    x, clicks = offers(given, given.size, 24)
    x, clicks = given.shaped(x), clicks if given.form == "sparse" else given.shaped(clicks)
    if name in COUNTING:
        return lambda: rl.bandits.simulate(made(name, arms=ARMS), clicks)
    return lambda: rl.bandits.simulate(made(name), clicks, features=x)


def wabbit(case: str, given: Given) -> Work:
    from bandits import peer
    from bandits.problems import Problem

    x, clicks = offers(given, CALLS, given.size)
    features = x.reshape(CALLS, ARMS, -1) if case == "shared" else x[:CALLS]
    problem = Problem(features, None, clicks, clicks)
    return lambda: Spent(peer.play(problem, peer.SETTINGS[case], given.seed)[0])


def feeds(given: Given) -> Work:
    from bandits.problems import catalogue

    return plain_rounds(
        made("FastLinUCB", catalogue=catalogue(given.rng, given.size, 50_000)), given
    )


def warm_start(given: Given) -> Work:
    x, clicks = offers(given, given.size, 24)
    log = {"rewards": clicks[:, 0], "chosen": np.arange(given.size) % ARMS, "names": range(ARMS)}
    context = given.shaped(x[: given.size])
    return lambda: made("LinUCB").fit(rl.BanditLog(**log, contexts=context))


def pege(given: Given) -> Work:
    return plain_rounds(made("PEGE", catalogue=given.shaped(given.matrix(given.size, 6))), given)


def router(given: Given) -> Work:
    from bandits.path_worlds import ladder

    bandit = made("ShortestPath", *ladder(given.size // 2))

    def play(losses: np.ndarray) -> None:
        route = bandit.choose()
        bandit.learn(route, losses[route.edges])

    return each(play, given.rng.random((CALLS, given.size)))


def counting(name: str, given: Given) -> Work:
    return plain_rounds(made(name, arms=given.size), given)


def vw(case: str) -> Peer:
    return Peer("VW", "vowpalwabbit", partial(wabbit, case))


ONE = {"sizes": (4, 20), "unit": "columns", "forms": FORMS, "calls": CALLS, "power": 2}
BY_ARMS = {"sizes": (3, 50), "unit": "arms", "calls": CALLS}
DICTS = {"sizes": (3, 10), "unit": "fields", "calls": CALLS}
CASES = [
    *(
        Case(f"bandits.{name} round", partial(rounds_of, name), **ONE, peer=vw("shared"))
        for name in LINEAR
    ),
    Case("bandits.LinUCB round, by context", contexts, **ONE, peer=vw("disjoint")),
    Case("bandits.FastLinUCB round, catalogue", feeds, **BY_ARMS | {"sizes": (10, 200)}),
    *(Case(f"bandits.{name} round", partial(counting, name), **BY_ARMS) for name in COUNTING),
    *(
        Case(f"bandits.simulate {name}", partial(simulated, name), (20, 1000), "rounds", FORMS)
        for name in LINEAR
    ),
    *(
        Case(f"bandits.simulate {name}", partial(simulated, name), (20, 2000), "rounds", DENSE)
        for name in COUNTING
    ),
    Case("bandits.BanditLog and fit", warm_start, (20, 2000), "rounds", FORMS),
    Case("bandits.PEGE round", pege, **BY_ARMS | {"sizes": (10, 100)}, forms=FORMS),
    Case(
        "bandits.Continuum round",
        lambda g: plain_rounds(made("Continuum", [0] * g.size, [1] * g.size), g),
        (2,),
        "axes",
        calls=CALLS,
    ),
    Case(
        "bandits.FastLinUCB decide", lambda g: from_dicts(made("FastLinUCB", arms=ARMS), g), **DICTS
    ),
    Case(
        "bandits.ContextualContinuum round",
        lambda g: from_dicts(made("ContextualContinuum", 0, 1), g),
        **DICTS | {"power": 2},
    ),
    Case("bandits.LinUCB decide a list", lists, **DICTS | {"power": 2}),
    Case("bandits.ShortestPath round", router, (4, 40), "edges", calls=CALLS),
]
