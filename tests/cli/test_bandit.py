import json
import sys

import numpy as np
import pytest

import regretless as rl
from regretless.cli import main

TASTES = {"ann": "crime", "bob": "sport", "cy": "money"}


@pytest.fixture
def run(monkeypatch, capsys, tmp_path):
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["regretless", "bandit", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, *capsys.readouterr()

    return run


def write(path, form):
    """Readers click only on their own topic, and were shown one at random."""
    rng, topics = np.random.default_rng(0), list(TASTES.values())
    lines = ["reader,action,reward,propensity"] * (form == "csv")
    for user, shown in rng.integers(3, size=(600, 2)).tolist():
        reader, click = list(TASTES)[user], int(user == shown)
        if form == "csv":
            lines.append(f"{reader},{topics[shown]},{click},0.33333")
        elif form == "cb":
            lines.append(f"{shown + 1}:{-click}:0.33333 |u {reader}")
        elif form == "r6b":
            lines.append(f"1 id-{shown} {click} |user 1 {user + 2} |id-0 |id-1 |id-2")
        else:
            labels = [f"0:{-click}:0.33333" * (arm == shown) for arm in range(3)]
            lines += [f"shared |u {reader}", *map("{} |t {}".format, labels, topics), ""]
    path.write_text("\n".join(lines))
    return path


@pytest.mark.parametrize("form", ["csv", "cb", "adf", "r6b"])
def test_the_best_learner_finds_each_readers_topic(run, tmp_path, form):
    status, out, _ = run(write(tmp_path / f"log.{form}", form), "--json")
    record = json.loads(out)
    assert (status, record["verdict"], len(record["learners"])) == (0, "better", 6)
    assert record["value"]["value"] > 0.9
    assert record["baseline"]["low"] < 1 / 3 < record["baseline"]["high"]


@pytest.mark.parametrize("learner", ["fast", "linucb"])
def test_the_saved_learner_serves_new_events(run, tmp_path, learner):
    log = write(tmp_path / "<log>.vw", "adf")
    status, out, _ = run(
        log, "--learners", learner, "--out", "m.rl", "--plot", "p.png", "--report", "r.html"
    )
    assert status == 0 and f"{learner}, beats the logged policy" in out
    offer = rl.read_offer("shared |u bob\n|t money\n|t sport\n|t crime")
    assert rl.load("m.rl").estimates(**offer) == pytest.approx([0, 1, 0], abs=0.1)
    assert rl.load("m.rl").seed is None
    assert (tmp_path / "p.png").read_bytes().startswith(b"\x89PNG")
    assert "&lt;log&gt;" in (tmp_path / "r.html").read_text()


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["bad.vw"], "bad.vw, line 2"),
        (["missing.vw"], "no file"),
        (["log.cb", "--out", "log.cb"], "also an input"),
        (["log.cb", "--learners", "best"], "no learner 'best'"),
        (["log.cb", "--plot", "p.txt"], ".png"),
        (["log.cb", "--reward", "click"], "for tables"),
        (["log.cb", "--exploration", "3"], "exploration"),
        (["plain.csv"], "no propensities"),
    ],
)
def test_bad_input_exits_with_a_message(run, tmp_path, arguments, words):
    write(tmp_path / "log.cb", "cb")
    (tmp_path / "bad.vw").write_text("1:0:0.5 | a\n1:0:zero | a\n")
    (tmp_path / "plain.csv").write_text("action,reward\na,1\nb,0\n")
    status, out, error = run(*arguments)
    assert (status, out) == (2, "") and words in error


def test_it_runs_on_every_file_from_vowpal_wabbit(run, public_data):
    for path in (public_data / "vw").iterdir():
        if path.name != "LICENSE":
            assert run(path)[0] == 0
            verdict = json.loads(run(path, "--json")[1])["verdict"]
            # The medium file repeats two noiseless rounds. The other small ones show nothing.
            if path.name != "cb_test_medium.ldf":
                assert (verdict == "better") == ("rcv1" in path.name), path.name
