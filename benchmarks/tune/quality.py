"""How good is the recommended setting? Its true value, beside Optuna's TPE and CMA-ES.

    python benchmarks/tune/quality.py --keep FOLDER [--noise 0] [--set more|held-out|bent]

Regret is the mean over seeds, and `covered` the share of 95% intervals that hold the truth.
`width` is their median width.
Optuna's answer is its best trial; with "+model" it is our recommendation from Optuna's trials.
"bayes*50" has 50 workers, on a simulated clock, with log-normal trial lengths.
"""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))
import harness

# isort: split
import heapq
from argparse import Namespace
from collections.abc import Iterator

import numpy as np
from scipy.stats import gmean
from tune.objectives import NOISE, SETS, errors, objective

from regretless import Estimate
from regretless.tune import Real, Study

Answers = Iterator[tuple[np.ndarray, Estimate | None]]
TUNERS = "bayes,uct,uct-tree,uct-talk,rspsa,random,tpe,tpe+model,cmaes"
FLOOR = 1e-4  # a smaller regret counts as this much


def cube(width: int) -> dict[str, Real]:
    return {f"x{i}": Real(0, 1) for i in range(width)}


def answer(study: Study) -> tuple[np.ndarray, Estimate]:
    best = study.best()
    return np.array(list(best.params.values())), best.estimate


def ours(tuner: str, case: str, noise: float, stops: list[int], seed: int) -> Answers:
    method, _, workers = tuner.partition("*")
    width, function = objective(case, seed)
    study, lengths = Study(cube(width), method=method, seed=seed), np.random.default_rng([seed, 2])
    running, now = [], 0.0
    for finished, error in enumerate(errors(seed, stops[-1], noise), 1):
        while len(running) < int(workers or 1):
            trial = study.ask()
            heapq.heappush(running, (now + lengths.lognormal(), trial.number, trial.params))
        now, number, params = heapq.heappop(running)
        study.tell(number, function(np.array(list(params.values()))) + error)
        if finished in stops:
            yield answer(study)


def theirs(tuner: str, case: str, noise: float, stops: list[int], seed: int, keep: str) -> Answers:
    from tune.peers import kept, trials

    peer, _, model = tuner.partition("+")
    rows = kept(keep, trials, peer, case, noise, stops[-1], seed)
    study = Study(cube(rows.shape[1] - 1), method="random")
    for finished, row in enumerate(rows, 1):
        if model:
            study.add(dict(zip(study.space.parameters, row[:-1], strict=True)), row[-1])
        if finished in stops:
            yield answer(study) if model else (rows[rows[:finished, -1].argmin(), :-1], None)


def measure(tuner: str, noise: float, stops: list[int], args: Namespace) -> np.ndarray:
    """The regret, whether the interval held, and its width, by objective, seed and stop."""
    cases = [case for case in SETS[args.set] if case in args.cases]
    figures = np.full((3, len(cases), args.seeds, len(stops)), np.nan)
    for c, s in np.ndindex(len(cases), args.seeds):
        run = tuner, cases[c], noise, stops, args.seed + s
        found = theirs(*run, args.keep) if tuner.startswith(("tpe", "cmaes", "gp")) else ours(*run)
        for stop, (point, estimate) in enumerate(found):
            figures[0, c, s, stop] = truth = objective(cases[c], args.seed + s)[1](point)
            if estimate:
                held = estimate.low <= truth <= estimate.high
                figures[1:, c, s, stop] = held, estimate.high - estimate.low
    return figures


def main() -> None:
    sizes = {"noise": NOISE, "seeds": 20, "trials": "200,1000", "tuners": TUNERS, "keep": ""}
    args = harness.options(__doc__, sum(SETS.values(), ()), set="main", **sizes)
    stops, rows = [int(stop) for stop in args.trials.split(",")], []
    for tuner in args.tuners.split(","):
        figures = measure(tuner, args.noise, stops, args)
        for stop, (regrets, held, widths) in zip(stops, np.moveaxis(figures, -1, 0), strict=True):
            means = regrets.mean(axis=1)
            interval = [None] * 2 if np.isnan(held).any() else [held.mean(), np.median(widths)]
            rows.append([f"`{tuner}`", stop, *means, gmean(np.maximum(means, FLOOR)), *interval])
    cases = [case for case in SETS[args.set] if case in args.cases]
    harness.table(["tuner", "trials", *cases, "geometric mean", "covered", "width"], rows)


if __name__ == "__main__":
    main()
