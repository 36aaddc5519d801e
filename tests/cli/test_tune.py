import json
import re
import signal
import subprocess
import sys
import time

import polars as pl
import pytest

from regretless.cli import main
from regretless.tune import Study

# Prints (x − 0.3)² with noise, and fails for one kind.
PROGRAM = (
    'BEGIN { if (ARGV[2] == "bad") { print "no such kind" > "/dev/stderr"; exit 4 }; srand({seed});'
    ' print "step 1 loss", (ARGV[1] - 0.3) ^ 2 + rand() / 20 }'
)
TUNE = ["-p", "x=0..1", "-p", "kind=<b>$a$,bad", "--score", "loss"]
COMMAND = ["--", "awk", PROGRAM, "{x}", "{kind}"]


@pytest.fixture
def tune(monkeypatch, capsys, tmp_path):
    monkeypatch.chdir(tmp_path)

    def call(*arguments):
        monkeypatch.setattr(sys, "argv", ["regretless", "tune", *arguments])
        with pytest.raises(SystemExit) as stopped:
            main()
        return stopped.value.code, *capsys.readouterr()

    return call


def test_it_tunes_resumes_and_reports(tune, tmp_path):
    status, out, _ = tune(*TUNE, "--budget", "30", "--workers", "3", *COMMAND)
    assert status == 0
    assert "Lowest score to expect" in out
    assert "status 4: no such kind" in out
    files = ["--report", "r.html", "--out", "t.csv", "--json"]
    record = json.loads(tune(*TUNE, "--budget", "70", *files, *COMMAND)[1])
    assert record["params"] == {"x": pytest.approx(0.3, abs=0.12), "kind": "<b>$a$"}
    assert record["trials"] == len(pl.read_csv(tmp_path / "t.csv")) == 70
    assert len(list(tmp_path.glob("tune-*"))) == 1
    assert "Nothing new was run" in tune(*TUNE, "--budget", "70", *COMMAND)[1]
    page = (tmp_path / "r.html").read_text()
    assert page.count("data:image/png") == 2
    assert "kind = " in page
    assert "<b>" not in page
    assert json.loads(tune("--study", record["study"], "--json")[1])["params"] == record["params"]


def test_a_broken_program_stops_the_run_with_its_own_error(tune, tmp_path):
    status, _, err = tune("-p", "x=0..1", "--", "sh", "-c", "echo 'no data' >&2; exit 1", "{x}")
    assert status == 2
    assert "all 8 trials so far failed" in err
    assert err.endswith("status 1\nno data\n")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("-p x=1..0 -- echo {x}", "'x'.*reversed"),
        ("-p x=0..1:log -- echo {x}", "'x'.*log scale"),
        ("-p x=0..1 -- echo {y}", "'x' is not used"),
        ("-p x=0..1 -- no-such-program {x}", "cannot run"),
        ("-p x=0..1 --score (a)(b) -- echo {x}", "one group"),
        ("-p x=0..1 --out t.doc -- echo {x}", "t.doc"),
        ("-p x=0..1", "give parameters and a command"),
        ("--study none.db", "no such file"),
    ],
)
def test_bad_input(arguments, message, tune, tmp_path):
    status, _, err = tune(*arguments.split())
    assert status == 2
    assert re.search(message, err)
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_loses_nothing(stop, tune, tmp_path):
    script = 'if [ {trial} -ge 6 ] && [ ! -e go ]; then touch "at$1"; sleep 600; fi; echo "$0"'
    arguments = ["-p", "x=0..1", "--budget", "12", "--workers", "2", "--study", "s.db", "--json"]
    arguments += ["--", "sh", "-c", script, "{x}", "{trial}"]
    with subprocess.Popen(
        [sys.executable, "-m", "regretless", "tune", *arguments],
        stdout=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # noqa: PLW1509
    ) as child:
        while len(list(tmp_path.glob("at*"))) < 2 and child.poll() is None:
            time.sleep(0.02)
        child.send_signal(stop)
        record = json.loads(child.communicate(timeout=120)[0])
    assert (child.returncode, record["trials"], record["pending"]) == (130, 6, 2)
    before = [trial.params for trial in Study(path="s.db").trials]
    (tmp_path / "go").touch()
    assert json.loads(tune(*arguments)[1])["trials"] == 12
    assert [trial.params for trial in Study(path="s.db").trials[:8]] == before


def test_a_changed_program_gets_a_new_study_and_the_old_one_is_kept(tune, tmp_path):
    def run(target, *options):
        (tmp_path / "f.sh").write_text(f"awk -v x=$1 'BEGIN {{ print (x - {target}) ^ 2 }}'")
        status, out, err = tune("-p", "x=0..1", "--json", *options, "--", "sh", "f.sh", "{x}")
        return json.loads(out) if status == 0 else None, err

    first, _ = run(0.2, "--budget", "20")
    second, said = run(0.8, "--budget", "25")
    assert second["params"]["x"] == pytest.approx(0.8, abs=0.05)
    assert "f.sh has changed" in said
    assert run(0.2, "--budget", "21")[0]["study"] == first["study"] != second["study"]
    refused, said = run(0.8, "--study", first["study"])
    assert refused is None
    assert "--same-objective" in said
    assert run("0.80", "--budget", "26", "--same-objective")[0]["study"] == second["study"]


def test_conditions_and_stopping_early(tune, tmp_path):
    script = (
        'BEGIN { loss = ARGV[2] == "--m" ? (ARGV[3] - 0.8) ^ 2 : 0.5;'
        ' for (i = 1; i <= 10; i++) print "epoch", i, "loss", loss + 1 / i }'
    )
    options = ["-p", "opt=sgd,adam", "-p", "m=0..1 when opt=sgd", "--score", "loss", "--stop-early"]
    options += ["--budget", "25", "--json", "--report", "r.html", "--out", "t.csv"]
    record = json.loads(tune(*options, "--", "awk", script, "{opt}", "--m", "{m}")[1])
    assert record["params"] == {"opt": "sgd", "m": pytest.approx(0.8, abs=0.1)}
    table = pl.read_csv(tmp_path / "t.csv")
    assert (record["trials"], table["score"].null_count()) == (25, record["stopped"])
    assert table["m"].is_null().equals(table["opt"] == "adam")
    assert f"{record['stopped']} stopped early" in (tmp_path / "r.html").read_text()
