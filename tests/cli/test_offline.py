import io
import json
import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from offline import worlds

import regretless as rl
from regretless.cli import main


@pytest.fixture
def run(monkeypatch, capsys, tmp_path):
    """Run the command line in an empty folder; return its status, output and errors."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "80")

    def run(line):
        monkeypatch.setattr(sys, "argv", ["regretless", *line.split()])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, *capsys.readouterr()

    return run


@pytest.fixture
def table(run):
    table = replace(worlds.machines(), episodes=400).sample(np.random.default_rng(0))[0]
    table.write_csv("log.csv")
    return table


def test_demo_fits_a_screen_and_writes_its_report(run):
    status, out, _ = run("demo")
    assert status == 0 and "is better" in out and "Truth" in out
    assert len(out.splitlines()) <= 24 and max(map(len, out.splitlines())) <= 80
    page = Path("regretless-demo.html").read_text("utf-8")
    assert "no hidden cause of both action and reward" in page and "visits" in page
    assert "http" not in page.replace("http-equiv", "") and "<script" not in page


def test_json_holds_what_python_returns(run, table):
    result = rl.improve(rl.read_log(table), discount=0.9, seed=3)
    record = json.loads(run("improve log.csv --discount 0.9 --seed 3 --json")[1])
    assert record["verdict"] == result.verdict == "better"
    for name in ("baseline", "value", "gain"):
        assert record[name] == pytest.approx(vars(getattr(result, name)))
    record = json.loads(run("evaluate log.csv --discount 0.9 --json")[1])
    assert record["value"] == pytest.approx(rl.evaluate(rl.read_log(table), discount=0.9).value)
    assert record["low"] < record["value"] < record["high"]


def test_no_bound_is_null_in_json_and_explained_elsewhere(run):
    Path("log.csv").write_text("action,reward\na,1\nb,2\n")
    record = json.loads(run("improve log.csv --json --report r.html")[1])
    assert record["gain"] == {"value": 0, "low": -1, "high": 1} and "Too few" in record["notes"][0]
    Path("log.csv").write_text("action,reward\na,0\nb,0\n")
    record = json.loads(run("improve log.csv --json --report r.html")[1])
    assert record["gain"]["low"] is None and "Every reward is 0" in record["notes"][0]
    assert "unbounded" in Path("r.html").read_text("utf-8")


def test_flags_name_the_roles(run, table):
    table.rename({"reward": "profit", "episode": "machine"}).drop("terminated").write_csv("own.csv")
    flags = "--reward profit --episode machine --ends cut --state vibration,load --json"
    columns = json.loads(run(f"evaluate own.csv {flags}")[1])["columns"]
    assert columns["state"] == ["vibration", "load"] and "room_temperature" in columns["left_out"]


def test_a_round_of_learning_feeds_the_next(run, table):
    run("improve log.csv --discount 0.9 --out policy.rl")
    table.drop("action", "propensity").write_csv("today.csv")
    assert run("act policy.rl today.csv --seed 1 --out acted.csv")[0] == 0
    printed = pl.read_csv(io.StringIO(run("act policy.rl today.csv --seed 1")[1]))
    assert printed.equals(pl.read_csv("acted.csv"))
    assert printed["action"].equals(rl.load("policy.rl").act(table, seed=1)["action"])
    assert rl.read_log("acted.csv").propensities.min() > 0
    record = json.loads(run("evaluate log.csv --policy policy.rl --discount 0.9 --json")[1])
    assert record["low"] < record["value"] < record["high"]
    assert "learned on this log" in record["notes"][0]


def test_a_tree_is_printed_saved_and_written_as_sql(run, table):
    status, out, _ = run("improve log.csv --discount 0.9 --depth 2 --out tree.rl --sql tree.sql")
    tree = rl.load("tree.rl")
    assert status == 0 and all(line in out for line in str(tree).splitlines())
    assert Path("tree.sql").read_text("utf-8") == tree.to_sql() + "\n"


def test_act_names_labels_that_are_new(run, table):
    run("improve log.csv --discount 0.9 --out policy.rl")
    Path("today.csv").write_text("vibration,load,room_temperature\n3,HEAVY,20\n3,idle,20\n")
    status, _, errors = run("act policy.rl today.csv")
    assert status == 0 and "idle" in errors and "HEAVY" not in errors


def test_labels_stay_text(run, table):
    names = {"run": "<script>x</script>", "service": "[red]\x1b[2J", "replace": "=1+1"}
    table.with_columns(pl.col("action").replace(names)).rename({"load": "<b>"}).write_csv("log.csv")
    _, out, _ = run("improve log.csv --discount 0.9 --report r.html --out policy.rl")
    page = Path("r.html").read_text("utf-8")
    assert "<script" not in page and "<b>" not in page and "&lt;script&gt;" in page
    assert "\x1b" not in out and "[red]" in out
    assert ",=1+1" not in run("act policy.rl log.csv")[1]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("improve log.csv --reward rewrad --out kept", "'reward'"),
        ("improve missing.csv --out kept", "missing.csv"),
        ("improve log.csv --discount 2 --out kept", "discount"),
        ("improve log.csv --out kept --report nowhere/r.html", "nowhere"),
        ("improve log.csv --out log.csv", "also an input"),
        ("improve *.csv --report log.csv", "also an input"),
        ("improve log.csv --out kept --report kept", "another output"),
        ("improve log.csv --sql kept", "give --depth"),
        ("evaluate log.csv --policy kept", "damaged"),
        ("act kept log.csv --out new.csv", "damaged"),
        ("act missing.rl log.csv", "no such file"),
    ],
)
def test_bad_input_exits_with_2_and_touches_nothing(run, table, line, message):
    Path("kept").write_text("old")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    status, out, errors = run(line)
    assert (status, out) == (2, "") and message in errors
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_a_terminal_without_unicode_gets_its_output(run, table):
    table.with_columns(pl.col("action").replace({"run": "läuft"})).write_csv("log.csv")
    narrow = os.environ | {"PYTHONIOENCODING": "ascii"}
    lines = ("improve log.csv --discount 0.9 --out policy.rl", "act policy.rl log.csv")
    shown, acted = (
        subprocess.check_output([sys.executable, "-m", "regretless", *line.split()], env=narrow)
        for line in lines
    )
    assert b"is better" in shown and "läuft" in acted.decode()


def python(code, folder):
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=folder, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_help_imports_neither_numba_nor_polars(tmp_path):
    code = """
import sys
from regretless.cli import app
app(["--help"], standalone_mode=False)
print("loaded:", {"numba", "polars", "numpy"} & set(sys.modules))
"""
    assert "loaded: set()" in python(code, tmp_path)


@pytest.mark.slow
def test_a_second_run_compiles_nothing(tmp_path):
    code = """
from numba.core import event
from regretless.cli import app
with event.install_recorder("numba:compile") as compiled:
    app(["demo"], standalone_mode=False)
print("compiled:", len(compiled.buffer))
"""
    python(code, tmp_path)
    assert "compiled: 0" in python(code, tmp_path)
