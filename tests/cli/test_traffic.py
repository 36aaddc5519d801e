import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from traffic.streets import make_scenario
from typer.testing import CliRunner

import regretless as rl
from regretless.cli import app

QUICK = "--seconds 300 --hours 2 --runs 3"


def run(line):
    result = CliRunner().invoke(app, ["traffic", *line.split()], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


@pytest.fixture(autouse=True)
def folder(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)


def test_json_compares_all_and_the_saved_controller_repeats_it():
    trained = json.loads(run(f"2x2 {QUICK} --json --out grid.rl"))["controllers"]
    assert set(trained) == {"fixed", "longest_queue", "max_pressure", "lspi", "flspi_sa", "learned"}
    for figures in trained.values():
        assert figures["low"] < figures["delay"] < figures["high"]
        assert figures["throughput"] == pytest.approx(12 * figures["arrived"])
        assert figures["longest_wait"] > figures["delay"]
    again = json.loads(run(f"2x2 {QUICK} --json --controller grid.rl"))["controllers"]
    assert again == {name: trained[name] for name in again}
    with pytest.raises(rl.InputError, match=r"grid\.rl: this controller was trained for 2x2"):
        run("2x3 --controller grid.rl")


def test_one_run_has_no_interval():
    assert "unknown" in run(f"1x1 {QUICK} --runs 1 --controllers fixed")
    assert json.loads(run(f"1x1 {QUICK} --runs 1 --json"))["controllers"]["fixed"]["high"] is None


@pytest.mark.slow
def test_the_report_has_curves_and_a_map_and_keeps_names_as_text(tmp_path):
    pytest.importorskip("libsumo")
    make_scenario(tmp_path).rename("<b>$town.sumocfg")
    shown = run("<b>$town.sumocfg --hours 0.5 --runs 2 --controllers fixed,learned --report r.html")
    assert "<b>$town.sumocfg: 4 signals" in shown
    page = Path("r.html").read_text("utf-8")
    assert page.count("data:image/png") == 3
    assert "&lt;b&gt;$town" in page
    assert "<b>" not in page


@pytest.mark.slow
def test_sumo_leaves_standard_output_to_the_json_even_with_workers(tmp_path):
    pytest.importorskip("libsumo")
    path = make_scenario(tmp_path, end=60)
    rl.traffic.LongestQueue().save("rule.rl")
    line = f"traffic {path.name} --hours 0.4 --runs 2 --controller rule.rl --json"
    done = subprocess.run(
        [
            sys.executable,
            "-m",
            "regretless",
            *line.split(),
            "--controllers",
            "learned",
            "--workers",
            "2",
        ],
        capture_output=True,
        check=True,
    )
    alone = run(f"{line.removeprefix('traffic')} --controllers learned --workers 1")
    shared, own = (json.loads(text)["controllers"]["learned"] for text in (done.stdout, alone))
    assert shared["vehicles"] == own["vehicles"]
    assert shared["delays"] == pytest.approx(own["delays"], rel=0.05)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("send", "number"), [(os.killpg, "INT"), (os.kill, "INT"), (os.kill, "KILL")]
)
def test_workers_end_in_mid_run_with_the_command(tmp_path, send, number):
    pytest.importorskip("libsumo")
    path, scratch = make_scenario(tmp_path, end=60), tmp_path / "scratch"
    scratch.mkdir()
    rl.traffic.LongestQueue().save("rule.rl")
    line = f"traffic {path} --controller rule.rl --controllers learned --workers 2 --runs 1000"
    with subprocess.Popen(
        [sys.executable, "-m", "regretless", *line.split(), "--seconds", "86400"],
        stderr=subprocess.PIPE,
        env=os.environ | {"TMPDIR": str(scratch)},
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # noqa: PLW1509
    ) as command:
        while sum("regretless.trips.xml" in names for _, _, names in os.walk(scratch)) < 2:
            assert command.poll() is None
            time.sleep(0.05)
        send(command.pid, signal.Signals[f"SIG{number}"])
        # The workers share this pipe, so it closes only when all have gone.
        assert b"Traceback" not in command.communicate(timeout=60)[1]
    assert command.returncode
    assert number == "KILL" or not list(scratch.iterdir())


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("7by9", "no such file; give a .sumocfg file, or a grid"),
        ("2x2 --jitter 3", "--jitter is for SUMO"),
        ("town.sumocfg --demand heavy", "--demand is for a grid"),
        ("2x2 --controllers best", "'best'; give one of"),
        ("2x2 --max-red 10", "max_red is 10"),
        ("2x2 --workers 0", "workers"),
        ("2x2 --out nowhere/grid.rl", "folder that exists"),
        ("2x2 --controller absent.rl", "no such file"),
        ("2x2 --controller other.rl", "other.rl: a TD does not control signals"),
    ],
)
def test_bad_input_is_named(line, message):
    rl.value.TD().save("other.rl")
    with pytest.raises(rl.InputError, match=message):
        run(line)
