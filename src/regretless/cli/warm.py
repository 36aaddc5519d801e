"""The command that compiles ahead of time, by making each package's usual calls on small inputs."""

import tempfile
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument

import regretless as rl
from regretless.cli import console
from regretless.core.checks import check_choice

if TYPE_CHECKING:
    import numpy as np


def _numbers(*shape: int) -> "np.ndarray":
    import numpy as np

    return np.random.default_rng(0).random(shape)


def _matrices(rows: int, width: int) -> list["np.ndarray"]:
    """A dense matrix, a sparse one and one of sparse ones, as each has kernels of its own."""
    from scipy.sparse import csr_array

    x = _numbers(rows, width)
    return [x, csr_array(x * (x < 0.5)), csr_array(x < 0.5, dtype=float)]


def _main_job() -> None:
    import numpy as np

    table = rl.envs.subscriptions().sample(np.random.default_rng(0))[0]
    policy = rl.improve(rl.read_log(table), discount=0.9).policy
    policy.act(table.head(3)), policy.decide()
    x = _numbers(4, 2000)
    steps = {"x": x[0], "shop": np.where(x[1] < 0.5, "a", "b"), "action": 1 * (x[2] < 0.5)}
    rl.improve(rl.read_log(steps | {"reward": x[3] + x[0] * (x[2] < 0.5)}), depth=2)


def _bandits() -> None:
    bandits = rl.bandits
    for kind in (bandits.LinUCB, bandits.LinTS, bandits.FastLinUCB):
        for features in _matrices(5, 4)[:2]:
            bandit = kind()
            bandit.learn(bandit.choose(features), 1.0)
        bandit = kind(arms=["a", "b"])
        bandit.learn(bandit.choose(context=[0.5, 1.0]), 1.0)
        bandits.simulate(kind(), _numbers(50, 5), features=_numbers(50, 5, 4))
        for allowed in (["a", "b"], [{"id": "a", "size": 1}, {"id": "b", "size": 2}]):
            bandit = kind()
            bandit.learn(bandit.decide({"plan": "basic"}, allowed), 1.0)
            bandit.learn_decision({}, bandit.decide({}, allowed, k=2)[0].arm, 1.0, allowed=allowed)
    for baseline in (bandits.UCB1, bandits.Thompson, bandits.EpsilonGreedy):
        plain = baseline(arms=["a", "b"])
        plain.learn(plain.choose(), 1.0)
    for other in (bandits.FixedShare(3), bandits.Continuum(0, 1)):
        other.learn(other.choose(), 1.0)
    router = bandits.ShortestPath([("a", "b"), ("a", "b")], "a", "b")
    router.learn(router.choose(), [0.5])


def _replay() -> None:
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "log.vw")).write_text("1:-1:0.5 |u a\n2:0:0.5 |u b\n" * 100)
        rl.compare_bandits(rl.read_bandit_log(path))


def _value() -> None:
    value = rl.value
    for x in _matrices(3001, 20):
        data = rl.Transitions(x[:-1], _numbers(3000), x[1:])
        row = x[0] if hasattr(x, "flags") else x[[0]]
        kinds = value.LSTD, value.TD, value.GTD2, value.CenteredTD, value.FastLSTD, value.ILSTD
        for learner in (*(kind(discount=0.5) for kind in kinds), value.TD(trace_decay=0.5)):
            learner.partial_fit(data).update(row, 1.0, row)
            learner.predict(x), learner.predict(row)


def _regression() -> None:
    for x in _matrices(3000, 20):
        for kind in (rl.regression.LeastSquares, rl.regression.SVRG):
            model = kind().fit(x, _numbers(3000)).partial_fit(x, _numbers(3000))
            model.partial_fit(_numbers(20), 1.0).predict(x)


def _control() -> None:
    states = _numbers(501, 2)
    for x in (*_matrices(501, 4), rl.features.Tiles([0, 0], [1, 1])(states)):
        data = rl.Transitions(x[:-1], _numbers(500), x[1:], 1 * (states[1:, 0] < 0.5))
        rl.control.LSPI(discount=0.5).fit(data).predict(x)


def _planning() -> None:
    for mdp in (rl.envs.riverswim(6), rl.envs.grid(20), rl.envs.random_mdp(2000, 3)):
        mdp.chain(mdp.solve(0.99).policy).stationary_distribution()


def _explore() -> None:
    explore = rl.explore
    for kind in (explore.UCRL, explore.PSRL, explore.RMax, explore.QLearning):
        learner = explore.simulate(kind(), rl.envs.riverswim(6), 100).learner
        learner.observe(0, int(learner.act(0)), 0.0, 1)
    explore.simulate(explore.AdaptiveUCRL(), rl.envs.continuous_riverswim(), 100)


def _inverse() -> None:
    for mdp in (rl.envs.grid(3), rl.envs.random_mdp(4000, 2)):
        rows = rl.inverse.demonstrate(mdp, rl.inverse.soft_policy(mdp), episodes=50, steps=5)
        rl.inverse.LikelihoodIRL(mdp, _numbers(mdp.shape[0], 2)).fit(rows.states, rows.actions)


def _tune() -> None:
    study = rl.tune.Study({"x": rl.tune.Real(0, 1)}, seed=0)
    for _ in range(30):
        trial = study.ask()
        study.tell(trial, trial.params["x"] ** 2)


def _traffic() -> None:
    grid = rl.traffic.Grid("1x2", seconds=300)
    rl.traffic.compare(grid, learned=rl.traffic.train(grid, hours=2, seed=0), runs=2)


_PARTS: dict[str, Callable[[], None]] = {
    "improve": _main_job,
    "bandits": _bandits,
    "replay": _replay,
    "value": _value,
    "regression": _regression,
    "control": _control,
    "mdp": _planning,
    "explore": _explore,
    "inverse": _inverse,
    "tune": _tune,
    "traffic": _traffic,
}


def warm(
    parts: Annotated[
        list[str] | None, Argument(metavar="[PART]...", help=f"Default: {', '.join(_PARTS)}.")
    ] = None,
) -> None:
    """Compile now, and cache, what a first call would otherwise wait for."""
    from regretless.compiled.cache import cache_folder

    chosen, folder = [check_choice("part", p, _PARTS) for p in parts or _PARTS], cache_folder()
    for part in chosen:
        began = time.monotonic()
        with console.progress(f"Warming {part}"), warnings.catch_warnings(action="ignore"):
            _PARTS[part]()
        print(f"{part}: {time.monotonic() - began:.0f} s", flush=True)
    print(f"The cache is under {folder}")
