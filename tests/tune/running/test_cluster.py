"""Trials on a real scheduler and two worker processes, on loopback."""

import json
import os
import signal
import socket
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from regretless import InputError
from regretless.cli import main
from regretless.tune import Choice, Real, Study, minimize, optimize

LINE = {"x": Real(0, 1)}


def wait_for(condition):
    for _ in range(3000):
        if condition():
            return
        time.sleep(0.02)
    raise TimeoutError


@pytest.mark.slow
def test_killing_a_worker_changes_no_finished_trial_and_loses_none(client, tmp_path):
    marks, seen, killed = tmp_path / "marks", [], []
    marks.mkdir()
    study = Study(LINE, path=tmp_path / "s.db")
    workers = set(client.run(os.getpid).values())

    def objective(x, seed):
        (marks / f"{seed}-{os.getpid()}").touch()
        try:
            if (marks / "trap").exists():
                (marks / "trap").rename(marks / f"caught-{os.getpid()}-{seed}")
                time.sleep(600)
        except FileNotFoundError:
            pass
        return (x - 0.3) ** 2

    def kill_one_midway(trial):
        seen.append(trial)
        if len(seen) == 10:
            (marks / "trap").touch()
        if len(seen) == 15:
            wait_for(lambda: list(marks.glob("caught-*")))
            killed.extend(map(int, next(marks.glob("caught-*")).name.split("-")[1:]))
            assert killed[0] in workers
            os.kill(killed[0], signal.SIGKILL)

    options = {"budget": 40, "seed_argument": "seed", "callback": kill_one_midway}
    optimize(study, objective, client=client, **options)
    study.close()
    trials = Study(path=tmp_path / "s.db").trials
    assert [trial.state for trial in trials] == ["done"] * 40
    assert sorted(seen, key=lambda trial: trial.number) == list(trials)
    assert all(trial.score == (trial.params["x"] - 0.3) ** 2 for trial in trials)
    assert len(list(marks.glob(f"{killed[1]}-*"))) == 2
    assert all(len(list(marks.glob(f"{trial.seed}-*"))) == 1 for trial in seen[:10])
    client.wait_for_workers(2, timeout=60)


def test_one_at_a_time_on_a_cluster_gives_the_trials_of_a_local_run(client):
    space = LINE | {"shape": Choice([(abs, -1), (abs, -2)])}

    def objective(x, shape):
        return (x - 0.3) ** 2 - shape[1]

    here, there = (
        minimize(objective, space, budget=25, **options)
        for options in ({}, {"client": client, "workers": 1})
    )
    assert [(t.params, t.score) for t in here.trials] == [(t.params, t.score) for t in there.trials]
    assert here.estimate == there.estimate


def test_the_command_runs_its_program_on_the_workers(client, tmp_path, monkeypatch, capsys):
    script = f'echo $PPID >> "{tmp_path}/parents"; echo "$0"'
    options = ["-p", "x=0..1", "--budget", "12", "--json", "--study", str(tmp_path / "s.db")]
    options += ["--scheduler", client.scheduler.address, "--timeout", "60"]
    monkeypatch.setattr(
        sys, "argv", ["regretless", "tune", *options, "--", "sh", "-c", script, "{x}"]
    )
    with pytest.raises(SystemExit) as stopped:
        main()
    record = json.loads(capsys.readouterr().out)
    assert (stopped.value.code, record["trials"], record["failed"]) == (0, 12, 0)
    parents = set(map(int, (tmp_path / "parents").read_text().split()))
    assert parents == set(client.run(os.getpid).values())


@pytest.mark.slow
def test_an_absent_scheduler_is_refused_and_makes_no_file(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{deaf.getsockname()[1]}"
        options = ["-p", "x=0..1", "--scheduler", address, "--", "echo", "{x}"]
        monkeypatch.setattr(sys, "argv", ["regretless", "tune", *options])
        with pytest.raises(SystemExit) as stopped:
            main()
    assert stopped.value.code == 2 and "no Dask scheduler" in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("kind", ["client", "executor"])
def test_losing_the_cluster_fails_no_trial(kind, client):
    runner = ThreadPoolExecutor(2)
    if kind == "client":
        runner = type(client)(client.scheduler.address, set_as_default=False)
    study, stop = Study(LINE), runner.close if kind == "client" else runner.shutdown
    with pytest.raises(InputError, match="lost or shut down"):
        optimize(study, lambda x: x, callback=lambda t: t.number == 5 and stop(), **{kind: runner})
    finished = [trial for trial in study.trials if trial.state != "pending"]
    optimize(study, lambda x: x, budget=20, client=client)
    assert study.counts() == (20, 0, 0)
    assert all(study.trial(trial.number) == trial for trial in finished)


def test_bad_uses_of_a_client_are_refused(client):
    lock = threading.Lock()
    with pytest.raises(InputError, match="cannot be sent"):
        minimize(lambda x: lock and x, LINE, client=client)
    with pytest.raises(InputError, match="client is 'a name'"):
        minimize(lambda x: x, LINE, client="a name")
    with pytest.raises(InputError, match="for Dask `client`"):
        minimize(lambda x: x, LINE, executor=client)
    with ThreadPoolExecutor(1) as pool, pytest.raises(InputError, match="one of the two"):
        minimize(lambda x: x, LINE, client=client, executor=pool)
