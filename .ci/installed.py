"""Checks for an installed regretless, which `.ci/installed` runs. Each argument names one."""

import json
import re
import subprocess
import sys
from http.client import HTTPConnection
from pathlib import Path

import numpy as np

import regretless as rl

NO_SERVER = f"postgresql:///none?host={Path.cwd()}"  # no socket is in this scratch folder


def command(*arguments: str) -> subprocess.CompletedProcess[str]:
    program = Path(sys.executable).with_name("regretless")
    return subprocess.run([program, *arguments], capture_output=True, text=True, check=False)


def succeed(*arguments: str) -> subprocess.CompletedProcess[str]:
    run = command(*arguments)
    assert run.returncode == 0, run.stderr
    return run


def write_log(name: str = "log.csv", seed: int = 0) -> None:
    rl.envs.subscriptions().sample(np.random.default_rng(seed))[0].write_csv(name)


def job() -> None:
    first = succeed("demo", "--json")
    assert "Compiling" in first.stderr and json.loads(first.stdout)["verdict"] == "better"
    write_log()
    options = "--discount", "0.9", "--json", "--report", "report.html"
    improved = json.loads(succeed("improve", "log.csv", "--out", "policy.rl", *options).stdout)
    write_log("later.csv", seed=1)  # a policy cannot be judged on the rows that it learned from
    judged = json.loads(succeed("evaluate", "later.csv", "--policy", "policy.rl", *options).stdout)
    assert improved["verdict"] == judged["verdict"] == "better"
    succeed("act", "policy.rl", "log.csv", "--out", "decisions.parquet")
    assert len(rl.read_log("decisions.parquet")) == len(rl.read_log("log.csv"))


def absent() -> None:
    Path("steps.hdf5").write_bytes(b"\x89HDF\r\n\x1a\n")
    Path("city.sumocfg").write_text("<configuration/>")
    for extra, arguments in {
        "dask": ("improve", "log.csv", "--scheduler", "tcp://127.0.0.1:1"),
        "gym": ("solve", "FrozenLake-v1"),
        "hdf5": ("improve", "steps.hdf5"),
        "postgres": ("monitor", NO_SERVER),
        "serve": ("serve", "policy.rl", "--port", "0"),
        "sumo": ("traffic", "city.sumocfg"),
    }.items():
        run = command(*arguments)
        assert run.returncode == 2 and f'pip install ".[{extra}]"' in run.stderr, run.stderr
    try:
        rl.tune.UCTSampler()
    except rl.InputError as error:
        assert 'pip install ".[optuna]"' in str(error)
    else:
        raise AssertionError("UCTSampler is there without its extra")


def dask() -> None:
    from distributed import Client

    write_log()
    with Client(processes=False, dashboard_address="127.0.0.1:0") as client:
        log = rl.read_log("log.csv", stream=True)
        assert rl.improve(log, discount=0.9, client=client).verdict == "better"


def gym() -> None:
    succeed("solve", "FrozenLake-v1")


def hdf5() -> None:
    import h5py

    with h5py.File("steps.hdf5", "w") as file:
        file["observations"], file["actions"] = np.eye(6), np.arange(6) % 2
        file["rewards"], file["terminals"] = np.ones(6), np.arange(6) % 3 == 2
        file["timeouts"] = np.zeros(6, bool)
    assert rl.evaluate(rl.read_log("steps.hdf5"), discount=1).value == 3


def minari() -> None:
    import os

    import gymnasium
    import minari
    from minari.data_collector import EpisodeBuffer

    os.environ["MINARI_DATASETS_PATH"] = str(Path("store").absolute())
    flags = {"terminations": [False, True], "truncations": [False, False]}
    episode = EpisodeBuffer(observations=[0, 1, 0], actions=[0, 1], rewards=[1.0, 2.0], **flags)
    spaces = dict.fromkeys(["observation_space", "action_space"], gymnasium.spaces.Discrete(2))
    minari.create_dataset_from_buffers("tiny-v0", [episode] * 2, **spaces)
    assert rl.evaluate(rl.read_log("tiny-v0"), discount=1).value == 3


def optuna() -> None:
    import optuna

    optuna.logging.set_verbosity(optuna.logging.WARNING)
    study = optuna.create_study(sampler=rl.tune.UCTSampler(seed=0))
    study.optimize(lambda trial: (trial.suggest_float("x", 0, 1) - 0.3) ** 2, n_trials=40)
    assert abs(study.best_params["x"] - 0.3) < 0.05


def postgres() -> None:
    run = command("monitor", NO_SERVER)
    assert run.returncode == 2 and "pip install" not in run.stderr, run.stderr


def serve() -> None:
    rl.bandits.UCB1(arms=["call", "mail"]).save("bandit.rl")
    line = [Path(sys.executable).with_name("regretless"), "serve", "bandit.rl", "--port", "0"]
    with subprocess.Popen(line, stdout=subprocess.PIPE, text=True) as server:
        try:
            port = int(re.findall(r"127\.0\.0\.1:(\d+)", server.stdout.readline())[0])
            client = HTTPConnection("127.0.0.1", port, timeout=120)
            client.request("POST", "/decide", "{}", {"Content-Type": "application/json"})
            assert json.load(client.getresponse())["action"] in ("call", "mail")
        finally:
            server.terminate()


def sklearn() -> None:
    from sklearn.linear_model import Ridge

    x, space = np.random.default_rng(0).normal(size=(60, 3)), {"alpha": rl.tune.Real(0.01, 100)}
    assert rl.tune.UCTSearchCV(Ridge(), space, n_iter=15).fit(x, x[:, 0]).score(x, x[:, 0]) > 0.8


def sumo() -> None:
    Path("city.sumocfg").write_text(
        '<configuration><input><net-file value="none.net.xml"/></input></configuration>'
    )
    import libsumo

    assert libsumo.getVersion() and "none.net.xml" in command("traffic", "city.sumocfg").stderr


if __name__ == "__main__":
    assert Path(rl.__file__).is_relative_to(sys.prefix), "this is not the installed copy"
    for name in sys.argv[1:]:
        globals()[name]()
        print(name, "works")
