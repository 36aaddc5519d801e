"""What the tuner itself costs, beside Optuna's default sampler."""

import sys
from collections.abc import Iterator
from functools import partial

import regretless as rl
from everything_cases.case import Case, Given, Peer, Work, scratch


def loss(rate: float, layers: int, kind: str) -> float:
    return (rate - 0.2) ** 2 + abs(layers - 3) / 20 + 0.1 * (kind == "a")


def space() -> dict:
    tune = rl.tune
    rate = tune.Real(1e-4, 1, log=True)
    return {"rate": rate, "layers": tune.Integer(1, 9), "kind": tune.Choice("a", "b", "c")}


def search(name: str, given: Given) -> Work:
    return partial(getattr(rl.tune, name), loss, space(), budget=given.size, seed=given.seed)


def with_conditions(given: Given) -> Work:
    def objective(rate: float, kind: str, layers: int = 3) -> float:
        return loss(rate, layers, kind)

    layers = rl.tune.Integer(1, 9).when(kind=["a", "b"])
    return partial(rl.tune.minimize, objective, space() | {"layers": layers}, budget=given.size)


def stopping_early(given: Given) -> Work:
    def training(**setting: object) -> Iterator[float]:
        yield from (loss(**setting) + 1 / epoch for epoch in range(1, 31))

    return partial(rl.tune.minimize, training, space(), budget=given.size, seed=given.seed)


def ask_and_tell(given: Given) -> Work:
    def work() -> None:
        with rl.tune.Study(space(), seed=given.seed) as study:
            for _ in range(given.size):
                trial = study.ask()
                study.tell(trial, loss(**trial.params))

    return work


def on_disk(given: Given) -> Work:
    def work() -> None:
        scratch("study.db").unlink(missing_ok=True)
        with rl.tune.Study(space(), path=scratch("study.db"), seed=given.seed) as study:
            rl.tune.optimize(study, loss, budget=given.size)

    return work


def in_optuna(given: Given, *, ours: bool = False) -> Work:
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    sampler = rl.tune.UCTSampler if ours else optuna.samplers.TPESampler

    def objective(trial: optuna.Trial) -> float:
        rate, layers = trial.suggest_float("rate", 1e-4, 1, log=True), trial.suggest_int("n", 1, 9)
        return loss(rate, layers, trial.suggest_categorical("kind", ["a", "b", "c"]))

    return lambda: optuna.create_study(sampler=sampler(seed=given.seed)).optimize(
        objective, given.size
    )


def cross_validated(given: Given) -> Work:
    from sklearn.linear_model import Ridge

    x, alpha = given.matrix(100, 5), {"alpha": rl.tune.Real(1e-3, 1e3, log=True)}
    return partial(rl.tune.UCTSearchCV(Ridge(), alpha, n_iter=given.size).fit, x, x.sum(axis=1))


def program(given: Given) -> Work:
    command = rl.tune.Program([sys.executable, "-S", "-c", "print({rate})"])
    return partial(rl.tune.minimize, command, {"rate": rl.tune.Real(0, 1)}, budget=given.size)


TRIALS = {"sizes": (5, 30), "unit": "trials"}
OPTUNA = Peer("Optuna", "optuna", in_optuna)
CASES = [
    Case("tune.Study ask and tell", ask_and_tell, **TRIALS, peer=OPTUNA),
    Case(
        "tune.minimize", partial(search, "minimize"), **TRIALS, also=("Real", "Integer", "Choice")
    ),
    Case("tune.minimize with conditions", with_conditions, **TRIALS),
    Case("tune.minimize stopping early", stopping_early, **TRIALS),
    Case("tune.maximize", partial(search, "maximize"), (30,), "trials", cold=False),
    Case("tune.optimize in SQLite", on_disk, **TRIALS),
    Case("tune.UCTSampler", partial(in_optuna, ours=True), **TRIALS, peer=OPTUNA),
    Case("tune.UCTSearchCV", cross_validated, (10,), "trials"),
    Case("tune.Program", program, (10,), "trials", cold=False),
]
