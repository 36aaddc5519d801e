"""How good is the recommended setting? Its true value, beside Optuna's TPE and CMA-ES.

    python -m tune.quality --keep FOLDER [--noise 0] [--set more|held-out|bent]
    python -m tune.quality --keep FOLDER --trials 25,40,60 --tuners tpe,gp,bayes

`regret` is the mean over seeds, and `covered` the share of 95% intervals that hold the truth.
`width` is their median width.
Optuna's answer is its best trial; with "+model" it is our recommendation from Optuna's trials.
"bayes*50" has 50 workers, on a simulated clock, with log-normal trial lengths.
After "tpe" and "gp", `ratios` are to the better of those two on each objective.
"""

import harness

# isort: split
import heapq
import json
from collections.abc import Iterator

import numpy as np
from tune.objectives import NOISE, SETS, errors, objective

from regretless import Estimate
from regretless.tune import Real, Study

Answers = Iterator[tuple[np.ndarray, Estimate | None]]
TUNERS = "bayes,uct,uct-tree,uct-talk,rspsa,random,tpe,tpe+model,cmaes"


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


def ratios(regrets: np.ndarray, peers: np.ndarray) -> dict[str, object]:
    """Regrets below a ten-thousandth of the mean score count as that much."""
    each = np.maximum(regrets, 1e-4) / np.maximum(peers, 1e-4)
    return {"ratios": each.round(2).tolist(), "mean_ratio": np.exp(np.log(each).mean()).round(2)}


def main() -> None:
    sizes = {"noise": NOISE, "seeds": 20, "trials": "200,1000", "tuners": TUNERS, "keep": ""}
    args = harness.options(__doc__, sum(SETS.values(), ()), set="main", **sizes)
    cases = [case for case in SETS[args.set] if case in args.cases]
    stops = [int(stop) for stop in args.trials.split(",")]
    peers: dict[int, np.ndarray] = {}
    for tuner in args.tuners.split(","):
        regrets, covered, widths = np.zeros((3, len(cases), args.seeds, len(stops)))
        for c, s in np.ndindex(len(cases), args.seeds):
            run = tuner, cases[c], args.noise, stops, args.seed + s
            found = (
                theirs(*run, args.keep) if tuner.startswith(("tpe", "cmaes", "gp")) else ours(*run)
            )
            for stop, (point, estimate) in enumerate(found):
                regrets[c, s, stop] = truth = objective(cases[c], args.seed + s)[1](point)
                covered[c, s, stop] = estimate.low <= truth <= estimate.high if estimate else np.nan
                widths[c, s, stop] = estimate.high - estimate.low if estimate else np.nan
        columns = regrets.mean(1).T, covered.mean((0, 1)), np.median(widths, axis=(0, 1))
        for stop, means, share, width in zip(stops, *columns, strict=True):
            line = dict(zip(cases, means, strict=True))
            line["geometric_mean"] = np.exp(np.log(np.maximum(means, 1e-16)).mean())
            line |= {} if np.isnan(share) else {"covered": share, "width": width}
            rounded = {name: float(f"{value:.3g}") for name, value in line.items()}
            if tuner in ("tpe", "gp"):
                peers[stop] = np.minimum(peers.get(stop, np.inf), means)
            elif stop in peers:
                rounded |= ratios(means, peers[stop])
            print(json.dumps({"tuner": tuner, "trials": stop, **rounded}), flush=True)


if __name__ == "__main__":
    main()
