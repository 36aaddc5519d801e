"""Made-up files of the names that the manual's programs use."""

import gzip
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import regretless as rl

ROOT = Path(__file__).parents[2]


def write_logs(rng):
    table = replace(rl.envs.subscriptions(), episodes=300).sample(rng)[0].drop("terminated")
    names = {"reward": "profit", "action": "offer", "episode": "customer", "step": "month"}
    for name in ("visits.csv", "next_year.csv"):
        table.rename(names).write_csv(name)
    table.select("visits", "plan", "minutes_since_login").head(9).write_csv("today.csv")
    for folder in ("logs", "today"):
        Path(folder).mkdir()
        table.rename({"episode": "machine", "step": "month"}).write_parquet(f"{folder}/a.parquet")


def write_clicks(rng):
    reader, item = rng.integers(1, 3, size=(2, 400))
    Path("clicks").mkdir()
    clicks = {"reader": reader, "item": item, "click": reader == item, "chance": 0.5}
    pl.DataFrame(clicks).write_csv("clicks/day.csv")
    lines = (f"{a}:{-int(a == u)}:0.5 |u {u}\n" for a, u in zip(item, reader, strict=True))
    Path("clicks.vw").write_text("".join(lines))


def write_models(rng):
    machine = re.search(
        r"state,action,next.*?(?=```)",
        (ROOT / "docs/researchers/planning.md").read_text(),
        re.DOTALL,
    )
    for name in ("machine.csv", "summer.csv", "winter.csv"):
        Path(name).write_text(machine[0])
    rows, state = [], 0
    for period in range(1500):
        replaced = int(rng.random() < state / 40)
        rows.append((period // 50, period, state, replaced))
        state = min(state * (1 - replaced) + int(rng.integers(2)), 8)
    buses = pl.DataFrame(rows, ["bus_id", "period", "state", "replace"], orient="row")
    buses.write_csv("bus_group4.csv")
    buses.select("state").head(9).write_csv("new.csv")


def write_trajectories(rng):
    import h5py
    import minari
    from gymnasium import spaces
    from minari.data_collector import EpisodeBuffer

    with h5py.File("cartpole.hdf5", "w") as file:
        file["observations"], file["actions"] = rng.random((400, 4)), rng.integers(2, size=400)
        file["rewards"], file["terminals"] = np.ones(400), rng.random(400) < 0.1
        file["timeouts"] = np.zeros(400, bool)
    flags = {"terminations": [False, True], "truncations": [False, False]}
    episode = EpisodeBuffer(observations=[0, 1, 0], actions=[0, 1], rewards=[1.0, 2.0], **flags)
    both = dict.fromkeys(["observation_space", "action_space"], spaces.Discrete(2))
    minari.create_dataset_from_buffers("D4RL/door/human-v2", [episode] * 3, **both)


def write_streets(rng):
    from traffic.streets import make_scenario

    Path(make_scenario(Path.cwd())).rename("city.sumocfg")


def write_training(rng):
    Path("train.py").write_text("import sys; print(len(' '.join(sys.argv)) % 7)")


# Each runs only for a program that matches its pattern, since some need an extra.
WRITERS = {
    r"visits\.csv|next_year\.csv|today\b|logs/": write_logs,
    r"clicks(\.vw|/)": write_clicks,
    r"(machine|summer|bus_group4)\.csv": write_models,
    r"\.hdf5|D4RL/": write_trajectories,
    r"city\.sumocfg": write_streets,
    r"train\.py": write_training,
}


@pytest.fixture
def write_files_for(request, tmp_path, monkeypatch):
    """Enter an empty folder, and return a function that puts there the files a program names."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "minari"))

    def write(program):
        if ".mkdir(" in program:  # it writes its own
            return
        for pattern, writer in WRITERS.items():
            if re.search(pattern, program):
                writer(np.random.default_rng(0))
        if "hillstrom.csv" in program:
            (packed,) = request.getfixturevalue("public_data").glob("hillstrom/*.csv.gz")
            Path("hillstrom.csv").write_bytes(gzip.decompress(packed.read_bytes()))

    return write
