"""Redraw the claims of Prashanth's 2015 talk about TD, and print what each plot shows.

uv run benchmarks/value/claims.py [FILE.png]
"""

import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

import regretless as rl
from regretless.value import LSTD, TD, CenteredTD, Decay, FastLSTD, MarkovChain, bounds

GAMMA = 0.5
RUNS = 20
CHAIN = rl.envs.random_chain(20, 4, noise=0.5)
MU = bounds.constants(CHAIN, GAMMA).mu
STEPS = np.geomspace(100, 1_000_000, 13).astype(int)


def stream_errors(make: Callable[[], TD | CenteredTD]) -> np.ndarray:
    """RMS ‖θₙ − θ*‖ over the runs, at each of STEPS."""
    best, squares = CHAIN.fixed_point(GAMMA), np.zeros(len(STEPS))
    for seed in range(RUNS):
        data, learner, first = CHAIN.sample(STEPS[-1], seed), make(), 0
        for place, last in enumerate(STEPS):
            parts = (data.rows.data, data.rewards, data.next_rows.data)
            learner.partial_fit(rl.Transitions(*(part[first:last] for part in parts)))
            squares[place] += ((learner.weights_ - best) ** 2).sum()
            first = last
    return np.sqrt(squares / RUNS)


def draw(axes: Axes, label: str, steps: np.ndarray, errors: np.ndarray) -> None:
    slope = np.polyfit(np.log(steps[-7:]), np.log(errors[-7:]), 1)[0]
    axes.loglog(steps, errors, label=f"{label}: slope {slope:.2f}")
    print(f"{axes.get_title()} | {label}: slope {slope:.2f}, last error {errors[-1]:.2g}")


def root_n(axes: Axes) -> None:
    axes.set(title="The error falls as 1/√n", xlabel="steps", ylabel="RMS ‖θ − θ*‖")
    talk = partial(TD, discount=GAMMA, step_size=Decay.for_td(GAMMA, MU), average=None)
    draw(axes, "the talk's steps, μ known", STEPS, stream_errors(talk))
    draw(axes, "default TD", STEPS, stream_errors(partial(TD, discount=GAMMA)))


def averaging(axes: Axes) -> None:
    axes.set(title="Averaging needs no μ", xlabel="steps", ylabel="RMS ‖θ − θ*‖")
    for label, step_size, average in [
        ("μ guessed 30× too large", Decay.for_td(GAMMA, 30 * MU), None),
        ("averaged, c = 1000", Decay.for_averaging(GAMMA, c=1000), "all"),
        ("averaged, c = 10", Decay.for_averaging(GAMMA, c=10), "all"),
    ]:
        make = partial(TD, discount=GAMMA, step_size=step_size, average=average)
        draw(axes, label, STEPS, stream_errors(make))


def centered_batch(axes: Axes) -> None:
    axes.set(title="Centered TD on a batch: geometric", xlabel="passes", ylabel="‖θ − LSTD's θ‖")
    data, passes = CHAIN.sample(2000), np.arange(1, 31)
    best = LSTD(discount=GAMMA).fit(data).weights_
    for kind in (CenteredTD, FastLSTD):
        fits = [kind(discount=GAMMA, passes=count).fit(data).weights_ for count in passes]
        errors = np.linalg.norm(fits - best, axis=1)
        axes.semilogy(passes, errors, label=kind.__name__)
        print(f"{axes.get_title()} | {kind.__name__}: {errors[19]:.2g} after 20 passes")


def centered_stream(axes: Axes) -> None:
    axes.set(title="Centered TD on a stream: not so", xlabel="steps", ylabel="RMS ‖θ − θ*‖")
    talk = partial(CenteredTD, discount=GAMMA, step_size=0.25, epoch_length=500, growth=1)
    draw(axes, "epochs of 500", STEPS, stream_errors(talk))
    draw(axes, "growing epochs", STEPS, stream_errors(partial(CenteredTD, discount=GAMMA)))


def tracking(axes: Axes) -> None:
    axes.set(title="fLSTD-SA tracks LSTD", xlabel="steps", ylabel="RMS ‖θ − LSTD's θ‖")
    data = CHAIN.sample(10_000)
    best = LSTD(discount=GAMMA).fit(data).weights_
    for label, options in [
        (
            "the talk's steps, μ known",
            {"step_size": Decay.for_fast_lstd(GAMMA, MU), "average": None},
        ),
        ("default", {}),
    ]:
        fit = partial(FastLSTD, discount=GAMMA, **options)
        runs = [[fit(steps=n, seed=s).fit(data).weights_ for s in range(RUNS)] for n in STEPS]
        draw(axes, label, STEPS, np.sqrt(((runs - best) ** 2).sum(axis=2).mean(axis=1)))


def printed_bound(axes: Axes) -> None:
    axes.set(title="The bound of slide 14 fails", xlabel="steps", ylabel="|θ − θ*|")
    steps, one_state = np.arange(1, 1001), MarkovChain([[1]], [0])
    errors = bounds.exact_errors(one_state, 0.5, Decay(0.5, 4), 1000, initial_weights=[1])
    draw(axes, "the exact error", steps, errors[1:])
    draw(axes, "the printed bound", steps, 4 / (steps + 4) ** 2)


def main() -> None:
    figure = Figure(figsize=(13, 7.5), layout="constrained")
    plots = (root_n, averaging, printed_bound, centered_batch, centered_stream, tracking)
    for plot, axes in zip(plots, figure.subplots(2, 3).flat, strict=True):
        plot(axes)
        axes.legend(frameon=False, fontsize="small")
    default = Path(__file__).parents[2] / "docs" / "td_claims.png"
    figure.savefig(sys.argv[1] if len(sys.argv) > 1 else default, dpi=90)


if __name__ == "__main__":
    main()
