import json
import shlex
import sys

import numpy as np
import polars as pl
import pytest

import regretless as rl
from regretless.cli import main

ACTIONS = np.array(["No E-Mail", "Mens E-Mail", "call, then mail"])


@pytest.fixture
def run(monkeypatch, capsys, tmp_path):
    """Run the command line beside `log.csv`; return its status, output and errors."""
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    x, actions = rng.normal(size=900), rng.integers(3, size=900)
    reward = (actions == 1) * x + 0.3 * rng.normal(size=900)
    columns = {"x": x, "action": ACTIONS[actions], "reward": reward, "propensity": 1 / 3}
    pl.DataFrame(columns).with_columns(rule=ACTIONS[1 * (x > 0)]).write_csv("log.csv")

    def run(line):
        monkeypatch.setattr(sys, "argv", ["regretless", *shlex.split(line)])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, *capsys.readouterr()

    return run


def test_flags_give_what_the_keywords_do_and_act_writes_effects(run):
    flags = "--baseline 'No E-Mail' --costs 'Mens E-Mail=0.1,call, then mail=0.3' --budget 0.02"
    status, out, _ = run(f"improve log.csv --state x {flags} --out policy.rl --json")
    costs = {"Mens E-Mail": 0.1, "call, then mail": 0.3}
    log = rl.read_log("log.csv", state=["x"])
    result = rl.improve(log, baseline="No E-Mail", costs=costs, budget=0.02)
    assert status == 0
    assert json.loads(out)["gain"]["value"] == pytest.approx(result.gain.value, rel=1e-5)

    assert run("act policy.rl log.csv --effects --out next.csv")[0] == 0
    assert run("act policy.rl next.csv --effects --out later.csv")[0] == 0
    written = pl.read_csv("later.csv")
    names = [f"effect_of_{action}" for action in result.policy.actions]
    np.testing.assert_allclose(written[names], result.policy.effects(log.table), atol=1e-6)
    assert written["replaced_effect_of_Mens E-Mail"].equals(written["effect_of_Mens E-Mail"])
    assert set(rl.read_log("later.csv").columns.state) == {"x", "rule"}


@pytest.mark.parametrize(("policy", "truth"), [("'Mens E-Mail'", 0.0), ("rule", 0.4)])
def test_evaluate_takes_an_action_or_a_column(run, policy, truth):
    status, out, _ = run(f"evaluate log.csv --policy {policy} --baseline 'No E-Mail' --json")
    gain = json.loads(out)["gain"]
    assert status == 0 and truth - 0.2 < gain["low"] < truth < gain["high"] < truth + 0.2


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--baseline nothing", "'nothing', which is not an action"),
        ("--baseline gone.rl", "gone.rl"),
        ("--costs 'Mens E-Mail=0,15'", "decimal points"),
        ("--costs letter=1", "'letter', which is not an action"),
        ("--costs 'Mens E-Mail=1' --costs 'Mens E-Mail=2'", "twice"),
        ("--costs 'Mens E-Mail=nan'", "finite number"),
        ("--costs 'Mens E-Mail=1' --budget -1", "no policy can meet"),
    ],
)
def test_bad_flags_name_their_cause(run, flags, message):
    status, _, error = run(f"improve log.csv {flags}")
    assert status == 2 and message in " ".join(error.split())
