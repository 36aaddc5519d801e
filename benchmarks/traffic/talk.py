"""The traffic result of Prashanth's 2015 talk: fLSPI-SA beside LSPI, in quality and in cost.

    uv run benchmarks/traffic/talk.py [--demand heavy] [--out docs/images/traffic.png]

Each grid gives 10,000 samples. Delay is over 10 fresh seeds, and "equal weights" is the linear Q
before any learning. "recursive LSPI" is the method that the talk timed: it updates an inverse
matrix at O(d²) a sample, here by BLAS. That takes minutes, and each sample costs the same, so its
time is scaled up from `--timed` samples. `--out` redraws the talk's figures.
"""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))
import harness

# isort: split
from argparse import Namespace
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.linalg.blas import dger

from regretless import Transitions, traffic
from regretless.traffic.learning.paper import DISCOUNT, SA_STEPS, PaperSamples
from regretless.value import LSTD

TALK = {"7x9": 75, "14x9": 190, "14x18": 666}  # its LSPI's time over that of fLSPI-SA
RULES = ("fixed", "max_pressure", "longest_queue", "learned")
LINEAR = ("equal weights", "LSPI", "fLSPI-SA")


def recursive_lstd(data: Transitions, ridge: float) -> np.ndarray:
    now, ahead = (np.asarray(rows.data, float) for rows in (data.rows, data.next_rows))
    inverse = np.asfortranarray(np.eye(data.width) / ridge)
    for phi, change in zip(now, now - DISCOUNT * ahead, strict=True):  # Sherman and Morrison
        left, right = inverse @ phi, change @ inverse
        inverse = dger(-1 / (1 + right @ phi), left, right, a=inverse, overwrite_a=True)
    return inverse @ (data.rewards @ now)


def recursive_seconds(samples: PaperSamples, rounds: int, timed: int) -> float:
    """The time of so many rounds on all the samples, from that of one round on `timed` of them."""
    rows = np.arange(len(samples.rows))[:timed]
    data = samples.transitions(1 / samples.scales, rows)
    seconds, theta = harness.computed(partial(recursive_lstd, data, samples.ridge()))
    exact = LSTD(discount=DISCOUNT, ridge=samples.ridge(), solver="direct").fit(data).weights_
    assert np.linalg.norm(theta - exact) < 1e-3 * np.linalg.norm(exact)
    return seconds * rounds * len(samples.rows) / len(rows)


def contest(
    size: str, args: Namespace
) -> tuple[PaperSamples, traffic.Comparison, dict[str, float]]:
    grid = traffic.Grid(size, demand=args.demand)
    samples, times = PaperSamples.of(grid, seed=args.seed), {}
    learned = traffic.train(grid, seed=args.seed)
    controllers = learned.rules_ | {"learned": learned}
    controllers["equal weights"] = samples.controller(1 / samples.scales, 0)
    for solver, name in (("sa", "fLSPI-SA"), ("exact", "LSPI")):
        fit = partial(samples.fit, solver, seed=args.seed)
        times[name], controllers[name] = harness.computed(fit, 7 if solver == "sa" else 3)
    times["recursive LSPI"] = recursive_seconds(samples, controllers["LSPI"].rounds_, args.timed)
    return samples, traffic.compare(grid, controllers, seed=args.seed), times


def tracking(axes: Axes, samples: PaperSamples, seed: int) -> None:
    """The distance of fLSTD-SA from LSTD for one policy, relative to where it starts."""
    count, policy = len(samples.rows), 1 / samples.scales
    data = samples.transitions(policy, np.arange(count))
    exact = LSTD(discount=DISCOUNT, ridge=samples.ridge(), solver="direct").fit(data).weights_
    learner, errors = samples.approximator(0 * policy), [1.0]
    for row in np.random.default_rng(seed).integers(count, size=SA_STEPS):
        learner.partial_fit(samples.transitions(policy, np.array([row])))
        errors.append(np.linalg.norm(learner.weights_ - exact) / np.linalg.norm(exact))
    harness.report(samples.simulator.name, "fLSTD-SA", 0.0, error_after_500_steps=errors[-1])
    axes.plot(errors)
    axes.set(title="Tracking error", xlabel="Step k of fLSTD-SA", ylim=(0, 1))
    axes.set(ylabel=r"$\|\theta_k - \hat\theta_T\|_2 \,/\, \|\hat\theta_T\|_2$")


def throughput(axes: Axes, result: traffic.Comparison) -> None:
    fixed = result.figures("fixed", "arrivals").mean(axis=0)
    for name, style in (("LSPI", "-"), ("fLSPI-SA", "--"), ("max_pressure", ":")):
        axes.plot(result.figures(name, "arrivals").mean(axis=0) - fixed, style, label=name)
    axes.set(title="Throughput", xlabel="Seconds", ylabel="Arrivals, less those of fixed timing")
    axes.legend(frameon=False)


def main() -> None:
    args = harness.options(__doc__, TALK, demand="light", timed=500, out="")
    figure = Figure(figsize=(12, 3.7), layout="constrained")
    panels, rows = figure.subplots(1, 3), []
    for place, size in enumerate(args.cases):
        samples, result, times = contest(size, args)
        delays = [result.delay(name).value for name in (*RULES, *LINEAR)]
        ratios = [times[name] / times["fLSPI-SA"] for name in ("recursive LSPI", "LSPI")]
        rows.append([size, *delays, *ratios, TALK[size]])
        for side, (name, seconds) in enumerate(times.items()):
            bar = panels[2].bar(place + 0.3 * (side - 1), 1000 * seconds, 0.3, color=f"C{side}")
            bar.set_label(None if place else name)
        if place == 0:
            tracking(panels[0], samples, args.seed)
            throughput(panels[1], result)
    speed_ups = "speed-up on recursive LSPI", "on ours", "the talk's"
    harness.table(["grid", *(f"`{name}`" for name in RULES), *LINEAR, *speed_ups], rows)
    panels[2].set_xticks(range(len(args.cases)), args.cases)
    panels[2].set(title="Runtime", ylabel="Milliseconds", yscale="log")
    panels[2].legend(frameon=False, loc="upper left")
    for axes in panels:
        axes.spines[["top", "right"]].set_visible(False)
    if args.out:
        figure.savefig(args.out, dpi=100)


if __name__ == "__main__":
    main()
