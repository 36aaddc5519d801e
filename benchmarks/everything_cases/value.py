"""Value estimation, beside SwiftTD and LSTD in NumPy."""

from functools import partial
from typing import Any

import numpy as np

import regretless as rl
from everything_cases.case import CALLS, FORMS, Case, Given, Peer, Spent, Work, each, scratch

ONLINE = ("TD", "GTD", "GTD2", "TDC", "CenteredTD", "FastLSTD", "ILSTD")
WIDTH = 48


def walk(given: Given, steps: int, width: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Features, rewards and next features, which share no memory, among 2,000 states."""
    rng, table = given.rng, given.matrix(2000, width)
    path = np.cumsum(rng.integers(1, 400, steps + 1)) % len(table)
    rewards = (table @ rng.normal(size=width))[path[:-1]] + rng.normal(0, 0.3, steps)
    return table[path[:-1]], rewards, table[path[1:]]


def learner(name: str, **options: Any) -> Any:
    return getattr(rl.value, name)(discount=0.9, **options)


def checks(given: Given) -> Work:
    x, rewards, ahead = walk(given, given.size, WIDTH)
    return partial(rl.Transitions, given.shaped(x), rewards, given.shaped(ahead))


def one_pass(name: str, given: Given, **options: Any) -> Work:
    data = checks(given)
    return lambda: learner(name, **options).partial_fit(data()).weights_


def fit(name: str, given: Given) -> Work:
    data = checks(given)
    return lambda: learner(name).fit(data())


def by_width(given: Given) -> Work:
    x, rewards, ahead = walk(given, 10_000, given.size)
    return lambda: learner("LSTD").fit(rl.Transitions(x, rewards, ahead))


def update(name: str, given: Given) -> Work:
    x, rewards, ahead = walk(given, CALLS, given.size)
    return each(learner(name).update, given.singles(x), rewards.tolist(), given.singles(ahead))


def predict(name: str, given: Given, *, single: bool) -> Work:
    data = walk(given, 500, given.size if single else WIDTH)
    model = learner(name).partial_fit(rl.Transitions(*data))
    if single:
        return each(model.predict, given.singles(data[0][:CALLS]))
    return partial(model.predict, given.shaped(given.matrix(given.size, WIDTH)))


def peer(name: str, given: Given, steps: int = 0, width: int = 0) -> Work:
    """As in `value/speed.py`. The size is whichever of `steps` and `width` is left out."""
    import value
    from workloads import Samples

    x, rewards, ahead = walk(given, steps or given.size, width or given.size)
    data = Samples(x, None, rewards, ahead, np.zeros(len(x), bool))
    return lambda: Spent(getattr(value, name)(data)[0])


def wide(given: Given, steps: int) -> Any:
    """Twenty ones a row among 200,000 columns."""
    from workloads import binary_stream

    return binary_stream(steps, 200_000, 20, given.seed + 50, states=1000)


def wide_fit(name: str, given: Given) -> Work:
    x, _, rewards, ahead, _ = wide(given, given.size)
    return lambda: learner(name).partial_fit(rl.Transitions(x, rewards, ahead)).weights_


def wide_update(given: Given) -> Work:
    x, _, rewards, ahead, _ = wide(given, CALLS)
    rows, next_rows = (
        [rl.value.Ones(row, x.shape[1]) for row in part.indices.reshape(CALLS, -1)]
        for part in (x, ahead)
    )
    return each(learner("TD").update, rows, rewards.tolist(), next_rows)


def wide_swift(given: Given) -> Work:
    import value

    data = wide(given, given.size)
    return lambda: Spent(value.swift(data)[0])


def chain(given: Given) -> Any:
    return rl.envs.random_chain(given.size, 8, seed=given.seed)


def constants(given: Given) -> Work:
    made, bounds = chain(given), rl.value.bounds
    return lambda: bounds.steps_for(bounds.constants(made, 0.9), error=0.1)


def stored(given: Given) -> Work:
    model = learner("TD").partial_fit(rl.Transitions(*walk(given, 20, given.size)))
    return lambda: (model.save(scratch("td.rl")), rl.load(scratch("td.rl")))


ROWS = {"sizes": (100, 10_000), "unit": "rows", "forms": FORMS}
ONE = {"sizes": (6, 60), "unit": "columns", "forms": FORMS, "calls": CALLS}
SWIFT_PASS = Peer("SwiftTD", "swifttd", partial(peer, "swift", width=WIDTH))
SWIFT_STEP = Peer("SwiftTD", "swifttd", partial(peer, "swift", steps=CALLS))
SWIFT_WIDE = Peer("SwiftTD", "swifttd", wide_swift)
NUMPY_ROWS = Peer("NumPy", "numpy", partial(peer, "numpy_lstd", width=WIDTH))
NUMPY_WIDTH = Peer("NumPy", "numpy", partial(peer, "numpy_lstd", steps=10_000))
SMALL = ROWS | {"sizes": (100, 2000)}

CASES = [
    Case("value.Transitions", checks, **ROWS),
    Case(
        "value.TD one pass",
        partial(one_pass, "TD"),
        **ROWS | {"sizes": (100, 4000)},
        peer=SWIFT_PASS,
    ),
    Case("value.TD traces", partial(one_pass, "TD", trace_decay=0.8), **ROWS),
    *(Case(f"value.{name} one pass", partial(one_pass, name), **SMALL) for name in ONLINE[1:]),
    Case("value.TD one pass, wide", partial(wide_fit, "TD"), (300, 3000), "rows", peer=SWIFT_WIDE),
    Case("value.LSTD wide", partial(wide_fit, "LSTD"), (300, 3000), "rows"),
    Case("value.Ones in TD.update", wide_update, (CALLS,), "calls", peer=SWIFT_WIDE, calls=CALLS),
    Case("value.TD fit", partial(fit, "TD"), (100, 1000), "rows"),
    Case("value.TD update", partial(update, "TD"), **ONE, peer=SWIFT_STEP),
    *(Case(f"value.{name} update", partial(update, name), **ONE) for name in ONLINE[1:-1]),
    Case("value.ILSTD update", partial(update, "ILSTD"), **ONE, power=2),
    Case("value.TD predict one", partial(predict, "TD", single=True), **ONE),
    Case("value.TD predict", partial(predict, "TD", single=False), **ROWS),
    Case("value.LSTD fit", partial(fit, "LSTD"), **ROWS, peer=NUMPY_ROWS),
    Case("value.LSTD fit, by width", by_width, (5, 24), "columns", peer=NUMPY_WIDTH, power=2),
    Case("value.LSTD update", partial(update, "LSTD"), **ONE | {"sizes": (6, 30)}, power=2),
    Case("value.LSTD predict one", partial(predict, "LSTD", single=True), **ONE),
    Case(
        "value.MarkovChain fixed_point",
        lambda g: lambda: chain(g).fixed_point(0.9),
        (10, 50),
        "states",
        power=3,
    ),
    Case(
        "value.MarkovChain sample",
        lambda g: partial(rl.envs.random_chain(30, 8).sample, g.size),
        (100, 30_000),
        "rows",
    ),
    Case("value.bounds", constants, (10, 30), "states", power=3),
    Case("value.load after save", stored, (6, 500), "columns"),
]
