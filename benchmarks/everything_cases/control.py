"""Control from a batch, beside LSPI in NumPy."""

from functools import partial
from typing import Any

import numpy as np

import regretless as rl
from everything_cases.case import CALLS, DENSE, FORMS, Case, Given, Peer, Spent, Work, each
from everything_cases.value import walk


def steps(given: Given, count: int, width: int) -> Work:
    x, rewards, ahead = walk(given, count, width)
    actions = given.rng.integers(4, size=count)
    rewards = rewards * (actions - 1.5)
    return partial(rl.Transitions, given.shaped(x), rewards, given.shaped(ahead), actions)


def lspi(given: Given, **options: Any) -> Work:
    data = steps(given, given.size, 20)
    return lambda: rl.control.LSPI(discount=0.9, **options).fit(data())


def lstdq(given: Given) -> Work:
    data, policy = steps(given, given.size, 20), np.arange(given.size) % 4
    return lambda: rl.control.LSTDQ(discount=0.9).fit(data(), policy)


def predict(given: Given) -> Work:
    agent = rl.control.LSPI(discount=0.9, ridge=1.0).fit(steps(given, 1000, given.size)())
    return each(agent.predict, given.singles(given.matrix(CALLS, given.size)))


def chain(name: str, given: Given) -> Work:
    import workloads
    from control import lspi

    data = workloads.chain(given.size, given.seed + 50)
    return lambda: Spent(getattr(lspi, name)(data)[0])


def cart() -> Any:
    import gymnasium

    return gymnasium.make("CartPole-v1")


def act(given: Given) -> Work:
    controller = rl.control.learn(cart(), steps=500, rounds=1)
    return each(controller.act, given.singles(given.matrix(CALLS, 4)))


ROWS = {"sizes": (300, 5000), "unit": "rows", "forms": FORMS}
CASES = [
    Case("control.LSPI fit", lspi, **ROWS),
    Case(
        "control.LSPI chain walk",
        partial(chain, "ours"),
        (500, 20_000),
        "rows",
        peer=Peer("NumPy", "numpy", partial(chain, "plain")),
    ),
    Case("control.LSPI predict one", predict, (4, 12), "columns", FORMS, calls=CALLS),
    Case("control.LSTDQ fit", lstdq, **ROWS),
    Case(
        "control.collect",
        lambda g: partial(rl.control.collect, cart(), steps=g.size),
        (50, 1000),
        "steps",
    ),
    Case(
        "control.learn",
        lambda g: partial(rl.control.learn, cart(), steps=g.size, rounds=2),
        (200, 600),
        "steps",
    ),
    Case("control.Controller act", act, (4,), "columns", DENSE, calls=CALLS, cold=False),
]
