"""Every `regretless` command in the manual runs, on made-up files of the names that it uses."""

import re
import shlex
import shutil
import sys
from dataclasses import replace
from pathlib import Path

import h5py
import minari
import numpy as np
import polars as pl
import pytest
from gymnasium import spaces
from minari.data_collector import EpisodeBuffer
from traffic.streets import make_scenario

import regretless as rl
from regretless.cli import main

ROOT = Path(__file__).parents[2]


def commands(page):
    blocks = re.findall(r"^```(\w*)\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)
    text = "".join(block for kind, block in blocks if kind in ("", "sh")).replace("\\\n", "")
    return re.findall(r"^(?:.*uv run (?:--extra \w+ )?)?regretless (.*)", text, re.MULTILINE)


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
    with h5py.File("cartpole.hdf5", "w") as file:
        file["observations"], file["actions"] = rng.random((400, 4)), rng.integers(2, size=400)
        file["rewards"], file["terminals"] = np.ones(400), rng.random(400) < 0.1
        file["timeouts"] = np.zeros(400, bool)
    flags = {"terminations": [False, True], "truncations": [False, False]}
    episode = EpisodeBuffer(observations=[0, 1, 0], actions=[0, 1], rewards=[1.0, 2.0], **flags)
    both = dict.fromkeys(["observation_space", "action_space"], spaces.Discrete(2))
    minari.create_dataset_from_buffers("D4RL/door/human-v2", [episode] * 3, **both)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("manual")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.setenv("MINARI_DATASETS_PATH", str(folder / "minari"))
        for write in (write_logs, write_clicks, write_models, write_trajectories):
            write(np.random.default_rng(0))
        Path("train.py").write_text("import sys; print(len(' '.join(sys.argv)) % 7)")
        Path(make_scenario(folder)).rename("city.sumocfg")
    return folder


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    "page",
    [*filter(commands, [ROOT / "README.md", *sorted(ROOT.glob("docs/*/*.md"))])],
    ids=lambda page: page.name,
)
def test_the_commands_run(page, files, client, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(files, tmp_path / "work"))
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(files / "minari"))
    for command in commands(page):
        command = re.sub(r"tcp://\S+", client.scheduler.address, command)
        command = command.replace("python train.py", f"{sys.executable} -S {files}/train.py")
        monkeypatch.setattr(sys, "argv", ["regretless", *shlex.split(command, comments=True)])
        with pytest.raises(SystemExit) as stop:
            main()
        assert not stop.value.code, command
