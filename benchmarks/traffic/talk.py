"""The traffic result of Prashanth's 2015 talk: fLSPI-SA beside LSPI, in quality and in cost.

    uv run benchmarks/traffic/talk.py [--demand heavy] [--out docs/images/traffic.png]

Each grid gives 10,000 samples. Delay is over 10 fresh seeds, and "equal weights" is the linear Q
before any learning. "recursive LSPI" is the method that the talk timed: it updates an inverse
matrix at O(d²) a sample, here by BLAS, and `apart` is how far its weights are from LSPI's. It takes
minutes on the largest grid; `--recursive 0` leaves it out. `--out` redraws the talk's figures.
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

from regretless import traffic
from regretless.traffic.learning.paper import DISCOUNT, SA_STEPS, PaperSamples
from regretless.value import LSTD

TALK = {"7x9": 75, "14x9": 190, "14x18": 666}  # its LSPI's time over that of fLSPI-SA


def recursive_lspi(samples: PaperSamples, rounds: int) -> traffic.LinearQ:
    theta = np.zeros(len(samples.scales))
    for _ in range(rounds):
        data = samples.transitions(theta, np.arange(len(samples.rows)))
        now, ahead = (np.asarray(rows.data, float) for rows in (data.rows, data.next_rows))
        inverse = np.asfortranarray(np.eye(len(theta)) / samples.ridge())
        for phi, change in zip(now, now - DISCOUNT * ahead, strict=True):  # Sherman and Morrison
            left, right = inverse @ phi, change @ inverse
            inverse = dger(-1 / (1 + right @ phi), left, right, a=inverse, overwrite_a=True)
        theta = inverse @ (data.rewards @ now)
    return samples.controller(theta, rounds)


def contest(
    size: str, args: Namespace
) -> tuple[PaperSamples, traffic.Comparison, dict[str, float]]:
    grid = traffic.Grid(size, demand=args.demand)
    samples, times = PaperSamples.of(grid, seed=args.seed), {}
    controllers = traffic.train(grid, seed=args.seed).rules_
    controllers["equal weights"] = samples.controller(1 / samples.scales, 0)
    for solver, name in (("sa", "fLSPI-SA"), ("exact", "LSPI")):
        fit = partial(samples.fit, solver, seed=args.seed)
        times[name], controllers[name] = harness.computed(fit, 7 if solver == "sa" else 3)
    if args.recursive:
        exact = controllers["LSPI"]
        times["recursive LSPI"], same = harness.computed(
            partial(recursive_lspi, samples, exact.rounds_)
        )
        apart = np.linalg.norm(same.weights_ - exact.weights_) / np.linalg.norm(exact.weights_)
        harness.report(size, "recursive LSPI", times["recursive LSPI"], apart=apart)
    result = traffic.compare(grid, controllers, seed=args.seed)
    for name in controllers:
        harness.report(size, name, times.get(name, 0.0), delay=result.delay(name).value)
    ratios = {name: seconds / times["fLSPI-SA"] for name, seconds in times.items()}
    harness.report(size, "times fLSPI-SA's cost", 0.0, **ratios, talk=TALK[size])
    return samples, result, times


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
    args = harness.options(__doc__, TALK, demand="light", recursive=1, out="")
    figure = Figure(figsize=(12, 3.7), layout="constrained")
    panels = figure.subplots(1, 3)
    for place, size in enumerate(args.cases):
        samples, result, times = contest(size, args)
        for side, (name, seconds) in enumerate(times.items()):
            bar = panels[2].bar(place + 0.3 * (side - 1), 1000 * seconds, 0.3, color=f"C{side}")
            bar.set_label(None if place else name)
        if place == 0:
            tracking(panels[0], samples, args.seed)
            throughput(panels[1], result)
    panels[2].set_xticks(range(len(args.cases)), args.cases)
    panels[2].set(title="Runtime", ylabel="Milliseconds", yscale="log")
    panels[2].legend(frameon=False, loc="upper left")
    for axes in panels:
        axes.spines[["top", "right"]].set_visible(False)
    if args.out:
        figure.savefig(args.out, dpi=100)


if __name__ == "__main__":
    main()
