"""The talk's churn case: the held-out log loss of each tuner's answer, as trials go by.

    python benchmarks/tune/churn.py --file Telco-Customer-Churn.csv

RSPSA runs longer, to see how many trials it needs to match UCT. It is judged both by our
recommendation from its trials and by its own centre. It starts in the middle of the ranges, or as
"rspsa-anywhere" at random. Each figure is a mean over seeds.
"""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))
import harness

# isort: split
import json
import runpy
from collections.abc import Iterator
from typing import Any

import numpy as np

from regretless.tune import Study, optimize

EXAMPLE = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "tune_churn.py"))
SPACE = EXAMPLE["SPACE"]
STOPS = (25, 50, 100, 200)
Answers = Iterator[tuple[str, int, dict[str, Any]]]


def ours(churn: Any, method: str, seed: int) -> Answers:
    study = Study(SPACE, method=method.removesuffix("-anywhere"), seed=seed)
    if method == "rspsa-anywhere":
        study._current_searcher().centre = np.random.default_rng(seed).random(len(SPACE))
    for stop in STOPS + (400,) * method.startswith("rspsa"):
        optimize(study, churn.trial, budget=stop, seed_argument="seed")
        yield method, stop, study.best().params
        if method.startswith("rspsa"):
            yield f"{method} centre", stop, study.space.settings(study._current_searcher().centre)


def tpe(churn: Any, _: str, seed: int) -> Answers:
    from tune.peers import optuna, suggested

    def objective(trial: Any) -> float:
        return churn.trial(seed * 10**6 + trial.number, **suggested(trial, SPACE))

    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=seed))
    for stop in STOPS:
        study.optimize(objective, stop - len(study.trials))
        yield "tpe", stop, study.best_params


def main() -> None:
    tuners = {
        "bayes": ours,
        "uct": ours,
        "rspsa": ours,
        "tpe": tpe,
        "random": ours,
        "rspsa-anywhere": ours,
    }
    args = harness.options(__doc__, tuners, file="Telco-Customer-Churn.csv", seeds=10)
    churn = EXAMPLE["Churn"](Path(args.file))
    for method in args.cases:
        losses: dict[tuple[str, int], list[float]] = {}
        for seed in range(args.seed, args.seed + args.seeds):
            for name, stop, params in tuners[method](churn, method, seed):
                losses.setdefault((name, stop), []).append(churn.judge(params))
        for (name, stop), values in sorted(losses.items()):
            mean, error = np.mean(values), np.std(values, ddof=1) / len(values) ** 0.5
            line = {"tuner": name, "trials": stop, "loss": round(mean, 4), "error": round(error, 4)}
            print(json.dumps(line), flush=True)


if __name__ == "__main__":
    main()
