import math
import sqlite3
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

import regretless as rl
from regretless.core.files import is_on_network
from regretless.tune import Choice, Integer, Real, Study, minimize
from regretless.tune.study import METHODS

SPACE = {"x": Real(0, 1), "n": Integer(1, 30, log=True), "kind": Choice("a", None, (1, 2))}
SCRIPT = """
import sys, time, numpy as np
from regretless.tune import *
def loss(x, seed):
    time.sleep(0.003)
    return (x - 0.3) ** 2 + np.random.default_rng(seed).normal(0, 0.1)
best = minimize(loss, {"x": Real(0, 1)}, budget=300, study=sys.argv[1], seed_argument="seed")
"""


def loss(x, n, kind, seed):
    noise = np.random.default_rng(seed).normal(0, 0.1)
    return math.nan if x > 0.9 else (x - 0.3) ** 2 + n / 30 + (kind == "a") + noise


def run(budget, function=loss, **options):
    return minimize(function, SPACE, budget=budget, seed_argument="seed", **options)


def story(trials):
    return [(trial.params, trial.score) for trial in trials]


def rows(path, query):
    with closing(sqlite3.connect(path)) as db, db:
        return db.execute(query).fetchall()


@pytest.mark.parametrize("method", METHODS)
def test_a_resumed_run_repeats_an_unbroken_one(method, tmp_path):
    whole = run(90, method=method, seed=3)
    run(7, method=method, seed=3, study=tmp_path / "s.db")
    run(41, study=tmp_path / "s.db")
    resumed = run(90, study=tmp_path / "s.db")
    assert story(resumed.trials) == story(whole.trials)
    assert (resumed.params, resumed.estimate) == (whole.params, whole.estimate)
    assert story(run(90, method=method, seed=4).trials) != story(whole.trials)
    assert [file.name for file in tmp_path.iterdir()] == ["s.db"]


def test_a_saved_study_goes_on_exactly_and_looking_changes_nothing(tmp_path):
    study = run(40).study
    pending = study.ask()
    study.save(tmp_path / "s.rl")
    loaded = rl.load(tmp_path / "s.rl")
    assert loaded.ask() == pending
    loaded.release(pending)
    rl.tune.optimize(
        loaded, loss, budget=70, seed_argument="seed", callback=lambda _: loaded.best()
    )
    assert story(loaded.trials) == story(run(70).trials)


def test_a_loaded_study_takes_another_seed_and_its_options_can_be_set(tmp_path):
    study = run(12).study
    study.save(tmp_path / "s.rl")
    same, other = (rl.load(tmp_path / "s.rl", seed=seed).ask() for seed in (None, 5))
    assert same.seed != other.seed
    assert same.params != other.params
    study.method = "random"
    assert study.ask().params == run(13, method="random").trials[12].params
    for name, value in (("direction", "maximize"), ("exploration", -1), ("budget", 5)):
        with pytest.raises(rl.InputError, match=name):
            setattr(study, name, value)


def test_ctrl_c_at_any_line_loses_nothing(tmp_path):
    whole, path = run(40), tmp_path / "s.db"
    for lines in np.random.default_rng(0).integers(1, 900, 150).tolist():
        left = [lines]

        def interrupt(frame, event, argument, left=left):
            if event == "line" and "regretless/tune" in frame.f_code.co_filename:
                left[0] -= 1
                if not left[0]:
                    raise KeyboardInterrupt
            return interrupt

        with Study(SPACE, path=path) as study:
            sys.settrace(interrupt)
            try:
                rl.tune.optimize(study, loss, budget=40, seed_argument="seed")
            except KeyboardInterrupt:
                pass
            finally:
                sys.settrace(None)
    assert story(run(40, study=path).trials) == story(whole.trials)


@pytest.mark.slow
def test_kills_change_nothing(tmp_path):
    path = tmp_path / "s.db"
    Study({"x": Real(0, 1)}, path=path).close()
    for count in (5, 60, 170):
        with subprocess.Popen([sys.executable, "-c", SCRIPT, path]) as child:
            while rows(path, "SELECT count(*) FROM trials")[0][0] < count and child.poll() is None:
                time.sleep(0.005)
            child.kill()
    # All in new processes: this one's kernels may have been compiled to round differently.
    results = []
    for file in (path, tmp_path / "whole.db"):
        subprocess.run([sys.executable, "-c", SCRIPT, file], check=True)
        results.append(story((study := Study(path=file)).trials))
        study.close()
    assert results[0] == results[1] and len(results[0]) == 300
    assert sorted(file.name for file in tmp_path.iterdir()) == ["s.db", "whole.db"]


@pytest.mark.slow
def test_processes_share_one_budget(tmp_path):
    path = tmp_path / "s.db"
    children = [subprocess.Popen([sys.executable, "-c", SCRIPT, path]) for _ in range(3)]
    assert [child.wait() for child in children] == [0, 0, 0]
    assert Study(path=path).counts() == (300, 0, 0)
    assert rows(path, "SELECT count(DISTINCT finished), sum(deaths) FROM trials") == [(300, 0)]


def test_a_pending_trial_is_handed_out_again_only_when_its_asker_has_gone(tmp_path):
    first, second = (Study(SPACE, path=tmp_path / "s.db") for _ in range(2))
    dropped, kept = first.ask(), first.ask(keep=True)
    assert second.ask().number == 2
    first.close()
    assert second.ask() == dropped
    assert second.ask().number == 3
    second.tell(kept.number, 1.5)
    assert Study(path=tmp_path / "s.db").trials[1].score == 1.5


def test_threads_share_a_study(tmp_path):
    study = Study(SPACE, path=tmp_path / "s.db")

    def work(_):
        trial = study.ask()
        study.tell(trial, loss(**trial.params, seed=trial.seed))
        return trial.number

    with ThreadPoolExecutor(6) as pool:
        assert sorted(pool.map(work, range(120))) == list(range(120))


def test_own_settings():
    study, mine = Study(SPACE), {"x": 0.25, "n": 7, "kind": None}
    study.add(mine, 2.0)
    study.enqueue(mine | {"n": 9})
    assert study.ask().params == mine | {"n": 9}
    assert study.table().row(0) == (0, "done", 2.0, None, None, 0.25, 7, "None")
    for wrong, name in (
        ({"x": 2}, "x"),
        ({"n": 2.5}, "n"),
        ({"kind": "z"}, "kind"),
        ({"z": 1}, "z"),
    ):
        with pytest.raises(rl.InputError, match=f"parameter '{name}'"):
            study.add(mine | wrong, 1.0)


def test_a_bad_tell_changes_nothing(tmp_path):
    study = Study(SPACE, path=tmp_path / "s.db")
    first, second = study.ask(), study.ask()
    study.tell(first, np.float32(1))
    before = study.trials
    for trial, score in (
        (first, 2),
        (9, 2),
        (-1, 2),
        (second, "2"),
        (second, None),
        (second, [1, 2]),
    ):
        with pytest.raises(rl.InputError):
            study.tell(trial, score)
    assert study.trials == before == Study(SPACE, path=tmp_path / "s.db").trials


@pytest.mark.parametrize(
    ("space", "name"),
    [
        (SPACE | {"x": Real(0, 2)}, "x"),
        (SPACE | {"n": Integer(1, 30)}, "n"),
        (SPACE | {"kind": Choice("a", "b")}, "kind"),
        (SPACE | {"extra": Real(0, 1)}, "extra"),
        ({"x": SPACE["x"], "kind": SPACE["kind"]}, "n"),
    ],
)
def test_resuming_with_another_space_names_the_parameter(space, name, tmp_path):
    Study(SPACE, path=tmp_path / "s.db").close()
    with pytest.raises(rl.InputError, match=f"parameter '{name}'"):
        Study(space, path=tmp_path / "s.db")


def test_resuming_allows_another_order_but_not_another_direction(tmp_path):
    before = run(10, study=tmp_path / "s.db").trials
    assert Study(dict(reversed(SPACE.items())), path=tmp_path / "s.db").trials == before
    with pytest.raises(rl.InputError, match="to minimize"):
        Study(SPACE, path=tmp_path / "s.db", direction="maximize")


@pytest.mark.parametrize(
    "damage",
    [
        "UPDATE trials SET point = x'00' WHERE number = 3",
        "UPDATE trials SET score = 'high' WHERE number = 3",
        "DELETE FROM trials WHERE number = 3",
        "UPDATE study SET description = '{}'",
        "DELETE FROM study",
        "PRAGMA application_id = 7",
    ],
)
def test_a_damaged_study_is_refused(damage, tmp_path):
    run(10, study=tmp_path / "s.db")
    rows(tmp_path / "s.db", damage)
    with pytest.raises(rl.InputError, match=r"s\.db is damaged"):
        Study(SPACE, path=tmp_path / "s.db")


def test_other_files_are_left_alone(tmp_path):
    (tmp_path / "notes.txt").write_text("precious\n" * 99)
    for path in (tmp_path / "notes.txt", tmp_path, tmp_path / "none" / "s.db"):
        with pytest.raises(rl.InputError, match=path.name):
            Study(SPACE, path=path)
    assert (tmp_path / "notes.txt").read_text() == "precious\n" * 99


def test_a_network_file_system_is_told_by_the_nearest_mount(tmp_path):
    mounts = tmp_path / "mounts"
    mounts.write_text("a / ext4 rw\nb /my\\040home nfs4 rw\nc /my\\040home/fast xfs rw\n")
    names = ["/s.db", "/my home/me/s.db", "/my home/fast/s.db"]
    assert [is_on_network(Path(name), mounts) for name in names] == [False, True, False]


def test_on_a_network_file_system_one_opener_at_a_time_has_the_study(tmp_path, monkeypatch):
    monkeypatch.setattr("regretless.tune.storage.database.is_on_network", lambda path: True)
    run(3, study=tmp_path / "s.db")
    with Study(path=tmp_path / "s.db"), pytest.raises(rl.InputError, match="local"):
        Study(path=tmp_path / "s.db")
    assert len(run(5, study=tmp_path / "s.db").trials) == 5
