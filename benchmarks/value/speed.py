# /// script
# requires-python = ">=3.11"
# dependencies = ["regretless", "swifttd==0.2.2"]
# [tool.uv]
# build-constraint-dependencies = ["scikit-build-core==0.9.10"]
# [tool.uv.sources]
# regretless = { path = "../..", editable = true }
# ///
"""Policy evaluation with default options, beside SwiftTD and LSTD in NumPy.

    uv run benchmarks/value/speed.py [--case td] [--width 504]     (SwiftTD needs a C++ compiler)

td: one pass, and single steps. `error` is the RMS value error over the RMS true value.
lstd: `Transitions` and the fit. `gap` is the relative distance from NumPy's values.
wide: LSTD on a million sparse rows and columns, counted in passes of TD.
cold: a new process that imports regretless and fits a small batch.
"""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))
import harness

# isort: split
import subprocess
import sys
import tracemalloc
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import workloads
from scipy.sparse import csr_array, issparse
from workloads import GAMMA, Floats, Samples

import regretless as rl

MILLION = 1_000_000
CHECKED = 2000  # the error is measured on this many final rows, after learning
SETTINGS = {
    "alpha": 0.03,
    "decay": 0.999,
    "epsilon": 1e-5,
    "eta": 0.1,
    "eta_min": 1e-10,
    "meta_step_size": 1e-3,
}


def as_lists(rows: Floats | csr_array) -> list[list[float]]:
    """Convert to what SwiftTD reads fastest: lists of values, or of indices."""
    if isinstance(rows, np.ndarray):
        return rows.tolist()
    return rows.indices.reshape(rows.shape[0], -1).tolist()


def swift(data: Samples) -> tuple[float, Floats]:
    import swifttd

    steps, d = data.features.shape
    binary = issparse(data.features)
    kind = swifttd.SwiftTDBinaryFeatures if binary else swifttd.SwiftTDNonSparse
    learner = kind(d, gamma=GAMMA, lambda_=0.0, **SETTINGS)
    step, seconds = learner.step, 0.0
    step(as_lists(data.features[:1])[0], 0.0)
    for first in range(0, steps, 32):  # small blocks stay in the cache
        block = slice(first, first + 32)
        rows, rewards = as_lists(data.next_features[block]), data.rewards[block]
        pairs = list(zip(rows, rewards.tolist(), strict=True))
        start = harness.clock()
        for row, reward in pairs:
            step(row, reward)
        seconds += harness.clock() - start
    checked = as_lists(data.features[-CHECKED:])
    return seconds, np.array([learner.predict(row) for row in checked])


def numpy_lstd(data: Samples) -> tuple[float, Floats]:
    steps, d = data.features.shape
    start = harness.clock()
    a, b = 1e-3 * np.eye(d), np.zeros(d)
    for first in range(0, steps, 1024):
        block = slice(first, first + 1024)
        x, change = data.features[block], -GAMMA * data.next_features[block]
        change += x
        a += x.T @ change
        b += data.rewards[block] @ x
    weights = np.linalg.solve(a, b)
    return harness.clock() - start, data.features[-CHECKED:] @ weights


def transitions(data: Samples) -> rl.Transitions:
    return rl.Transitions(data.features, data.rewards, data.next_features)


def one_pass(data: Samples) -> tuple[float, Floats]:
    checked = transitions(data)
    seconds, td = harness.computed(lambda: rl.value.TD(discount=GAMMA).partial_fit(checked), 5)
    return seconds, td.predict(data.features[-CHECKED:])


def checks_and_pass(data: Samples) -> tuple[float, Floats]:
    seconds, td = harness.computed(
        lambda: rl.value.TD(discount=GAMMA).partial_fit(transitions(data)), 3
    )
    return seconds, td.predict(data.features[-CHECKED:])


def single_steps(data: Samples) -> tuple[float, Floats]:
    def singles(rows: Floats | csr_array) -> list[Any]:
        if isinstance(rows, np.ndarray):
            return list(rows)
        return [rl.value.Ones(c, rows.shape[1]) for c in rows.indices.reshape(rows.shape[0], -1)]

    td, seconds = rl.value.TD(discount=GAMMA), 0.0
    update = td.update
    for first in range(0, len(data.rewards), 1000):
        block = slice(first, first + 1000)
        parts = (
            singles(data.features[block]),
            data.rewards[block].tolist(),
            singles(data.next_features[block]),
        )
        steps = list(zip(*parts, strict=True))
        start = harness.clock()
        for row, reward, next_row in steps:
            update(row, reward, next_row)
        seconds += harness.clock() - start
    return seconds, td.predict(data.features[-CHECKED:])


def samples(width: int, steps: int, seed: int) -> Samples:
    if width == MILLION:
        return workloads.binary_stream(steps, width, 32, seed)
    return workloads.dense_stream(steps, width, seed)


def td_case(width: int, steps: int, seed: int) -> None:
    data, times = samples(width, steps, seed), {}
    truth = data.features[-CHECKED:] @ workloads.stream_weights(width, seed)
    learners: dict[str, Callable[[Samples], tuple[float, Floats]]] = {
        "SwiftTD": swift,
        "TD.partial_fit": one_pass,
        "Transitions + TD.partial_fit": checks_and_pass,
        "TD.update": single_steps,
    }
    for name, learn in learners.items():
        learn(samples(width, 100, seed))
        times[name], values = learn(data)
        figures = {
            "us_per_step": times[name] / steps * 1e6,
            "speed_up": times["SwiftTD"] / times[name],
        }
        harness.report(f"td d={width}", name, times[name], **figures, error=distance(values, truth))


def lstd_case(width: int, steps: int, seed: int) -> None:
    data, repeats = samples(width, steps, seed), 1 if width > 400 else 5
    peer, exact = min((numpy_lstd(data) for _ in range(repeats)), key=lambda run: run[0])
    harness.report(f"lstd d={width}", "numpy", peer)
    fit = partial(fit_lstd, data)
    seconds, model = min(
        (harness.computed(fit) for _ in range(repeats + 1)), key=lambda run: run[0]
    )
    gap = distance(model.predict(data.features[-CHECKED:]), exact)
    figures = {"speed_up": peer / seconds, "route": model.route_, "error_": model.error_}
    harness.report(f"lstd d={width}", "LSTD", seconds, **figures, gap=gap)


def wide_case(states: int, seed: int) -> None:
    fit_lstd(samples(MILLION, 5000, seed))
    data = workloads.binary_stream(MILLION, MILLION, 32, seed, states)
    td_seconds = one_pass(data)[0]
    tracemalloc.start()
    seconds, model = harness.computed(partial(fit_lstd, data))
    inputs = 2 * (data.features.data.nbytes + data.features.indices.nbytes)
    gigabytes = (inputs + tracemalloc.get_traced_memory()[1]) / 1e9
    tracemalloc.stop()
    figures = {"td_passes": seconds / td_seconds, "gigabytes_with_inputs": gigabytes}
    harness.report(f"wide states={states}", "LSTD", seconds, **figures, error_=model.error_)


def cold_case() -> None:
    for name in ("TD", "LSTD"):
        script = (
            "import regretless as rl; data = rl.Transitions([[1.0]], [1], [[0.5]]); "
            f"rl.value.{name}().partial_fit(data).weights_"
        )
        run = partial(subprocess.run, [sys.executable, "-c", script], check=True)
        run()
        harness.report("cold", name, harness.timed(run, 3)[0])


def fit_lstd(data: Samples) -> rl.value.LSTD:
    return rl.value.LSTD(discount=GAMMA).fit(transitions(data))


def distance(values: Floats, truth: Floats) -> float:
    return float(np.linalg.norm(values - truth) / np.linalg.norm(truth))


def main() -> None:
    args = harness.options(__doc__, ["td", "lstd", "wide", "cold"], steps=100_000, width=0)
    if "td" in args.cases:
        for width in [args.width] if args.width else [10, 100, 504, 1008, 2016, MILLION]:
            td_case(width, args.steps, args.seed)
    if "lstd" in args.cases:
        for width in [args.width] if args.width else [2, 10, 30, 100, 250, 504, 1008, 2016]:
            lstd_case(width, args.steps, args.seed)
    if "wide" in args.cases:
        for states in (4096, 100_000):
            wide_case(states, args.seed)
    if "cold" in args.cases:
        cold_case()


if __name__ == "__main__":
    main()
