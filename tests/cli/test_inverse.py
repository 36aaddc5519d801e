import io
import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from typer.testing import CliRunner

import regretless as rl
from regretless.cli import app

READING = "inverse log.csv --ends cut --discount 0.9"


def run(line):
    result = CliRunner().invoke(app, line.split(), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


@pytest.fixture(autouse=True)
def machines(monkeypatch, tmp_path):
    """Wear costs 0.5 a level, and a repair 3."""
    monkeypatch.chdir(tmp_path)
    wear = np.arange(8)
    worn = (np.eye(8) + np.eye(8)[(wear + 1).clip(max=7)]) / 2
    rewards = np.c_[-0.5 * wear, -0.5 * wear - 3]
    mdp = rl.mdp.MDP(np.stack([worn, worn[0 * wear]], 1), rewards, actions=["<b>run", "repair"])
    expert = rl.inverse.soft_policy(mdp, discount=0.9)
    states, actions, episodes = rl.inverse.demonstrate(mdp, expert, episodes=100, steps=30)
    log = {"episode": episodes, "wear": states, "action": np.array(mdp.actions)[actions]}
    pl.DataFrame(log).write_csv("log.csv")
    mdp.save("model.rl")
    return mdp


@pytest.mark.parametrize("model", ["", "--model model.rl"])
def test_json_has_weights_with_intervals_and_the_fit_beside_imitations(model):
    record = json.loads(run(f"{READING} --features wear,action=repair --level 0.99 --json {model}"))
    for name, truth in {"wear": -0.5, "action=repair": -3}.items():
        assert truth - 1 < record["weights"][name]["low"] < truth < record["weights"][name]["high"]
    fits = {name: fit["log_likelihood"]["value"] for name, fit in record["held_out"].items()}
    assert fits["rewards"] > fits["imitation"] and record["converged"] and not record["separated"]


def test_act_takes_the_policy(machines):
    shown = run(f"{READING} --features wear,action --out policy.rl --report report.html")
    assert "Imitation" in shown and len(shown.splitlines()) <= 24
    pl.DataFrame({"Wear": [3] * 4000}).write_csv("new.csv")
    acted = pl.read_csv(io.StringIO(run("act policy.rl new.csv --seed 0"))).filter(action="repair")
    expected = rl.inverse.soft_policy(machines, discount=0.9)[3, 1]
    assert acted["propensity"][0] == pytest.approx(expected, abs=0.05)
    assert acted.height / 4000 == pytest.approx(acted["propensity"][0], abs=0.03)
    pl.DataFrame({"wear": [3, 40]}).write_csv("new.csv")
    with pytest.raises(rl.InputError, match="wear = 40 is an unknown state"):
        run("act policy.rl new.csv")


def test_labels_stay_text_in_the_report():
    run(f"{READING} --features action=<b>run --loss squared --report report.html")
    page = Path("report.html").read_text("utf-8")
    assert "action=&lt;b&gt;run" in page and "<b>" not in page


def test_a_perfect_expert_gets_finite_weights_and_a_note():
    log = pl.read_csv("log.csv").with_columns(action=pl.col("wear") > 1)
    log.write_csv("log.csv")
    record = json.loads(run(f"{READING} --json --greedy --out policy.rl"))
    assert record["separated"] and "perfectly predictable" in record["notes"][0]
    assert all(weight["value"] is not None for weight in record["weights"].values())
    assert rl.load("policy.rl").act(log)["action"].equals(log["action"])


def test_an_impossible_move_is_named_by_its_line():
    Path("log.csv").write_text("episode,wear,action\n1,0,repair\n1,1,repair\n1,5,repair\n")
    with pytest.raises(rl.InputError, match=r"log.csv, line 3: .*state 5.*impossible"):
        run("inverse log.csv --model model.rl")
