import math
import os
import sys
import threading
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from importlib import import_module
from multiprocessing import get_context

import pytest

from regretless import InputError
from regretless.tune import Choice, Program, Real, Study, TrialsFailed, minimize, optimize

LINE = {"x": Real(0, 1)}


def errors(function, moods, **options):
    """Run one trial in each mood."""
    study = Study({"mood": Choice(moods)})
    for mood in moods:
        study.enqueue({"mood": mood})
    optimize(study, function, budget=len(moods), **options)
    assert study.counts()[2] == 0
    return {trial.params["mood"]: trial.error for trial in study.trials}


def moody(released=None):
    def function(mood):
        print("chatter")
        actions = {
            "hang": lambda: released.wait() if released else time.sleep(600),
            "crash": lambda: os._exit(3),
            "raise": lambda: 1 / 0,
            "exit": sys.exit,
            "nan": lambda: math.nan,
            "text": lambda: "low",
        }
        return actions.get(mood, lambda: 1.0)()

    return function


@pytest.mark.parametrize("workers", [1, 3])
def test_a_hang_a_crash_or_a_nan_fails_that_trial_alone(workers):
    moods = ["hang", "fine", "crash", "raise", "exit", "nan", "text", "well"]
    found = errors(moody(), moods, timeout=1.5, workers=workers)
    assert found.pop("fine") is found.pop("well") is None
    expected = ["timed out", "status 3", "ZeroDivisionError", "SystemExit", "nan", "one number"]
    assert all(text in error for text, error in zip(expected, found.values(), strict=True))


def test_a_timeout_without_processes_frees_the_executors_slot():
    released = threading.Event()
    with ThreadPoolExecutor(1) as pool:
        options = {"executor": pool, "workers": 2, "timeout": 0.5, "processes": False}
        found = errors(moody(released), ["hang", "fine"], **options)
    released.set()
    assert found == {"hang": "timed out after 0.5 s", "fine": None}


def test_a_crash_that_breaks_a_process_pool_fails_that_trial_alone(tmp_path, monkeypatch):
    source = "import os\ndef run(mood): return os._exit(9) if mood == 'crash' else 1.0"
    (tmp_path / "crashing.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    with ProcessPoolExecutor(2, get_context("spawn")) as pool:
        found = errors(import_module("crashing").run, ["a", "crash", "b", "c", "d"], executor=pool)
    assert [mood for mood, error in found.items() if error] == ["crash"]


def test_all_workers_run_at_once_and_a_slow_trial_holds_up_no_other():
    barrier, others_done = threading.Barrier(8), threading.Event()
    calls, lock, finished = [], threading.Lock(), []

    def function(x):
        with lock:
            calls.append(x)
            place = len(calls)
        if place <= 8:
            barrier.wait(30)
        if place == 1:
            assert others_done.wait(60)
        return x

    def count(trial):
        finished.append(trial)
        if len(finished) == 39:
            others_done.set()

    best = minimize(function, LINE, budget=40, workers=8, callback=count)
    assert [trial.state for trial in best.trials] == ["done"] * 40
    assert len(set(calls[:8])) == 8


def test_when_the_first_trials_all_fail_it_stops_with_their_error():
    calls = []

    def broken(x):
        calls.append(x)
        raise OSError("no such data")

    with pytest.raises(TrialsFailed, match="OSError: no such data"):
        minimize(broken, LINE, budget=100)
    assert len(calls) == 8


def test_quick_failures_do_not_stop_a_run_whose_slow_trials_succeed():
    enough, failed = threading.Event(), []

    def count(trial):
        failed.append(trial)
        if len(failed) == 8:
            enough.set()

    def function(x):
        return math.nan if x > 0.2 else enough.wait(60) * x

    assert len(minimize(function, LINE, budget=30, workers=12, callback=count).trials) == 30


def test_a_callback_or_the_clock_ends_a_run():
    assert len(minimize(lambda x: x, LINE, callback=lambda t: t.number == 11).trials) == 12
    assert minimize(lambda x: x, LINE, budget=None, time_limit=0.2).trials


@pytest.mark.parametrize(
    "options",
    [
        {"budget": 0},
        {"workers": 0},
        {"timeout": -1},
        {"method": "tpe"},
        {"level": 95},
        {"seed": -1},
        {"executor": 4},
        {"exploration": math.nan},
        {"seed_argument": "x"},
    ],
)
def test_bad_options_are_named_and_make_no_file(options, tmp_path):
    with pytest.raises(InputError, match=next(iter(options))):
        minimize(lambda x: x, LINE, study=tmp_path / "s.db", **options)
    assert not list(tmp_path.iterdir())


def test_an_objective_that_does_not_take_the_parameters_is_refused():
    with pytest.raises(InputError, match="keywords x"):
        minimize(lambda params: 0, LINE)


def test_arguments_reach_a_program_untouched_by_any_shell(tmp_path):
    text = "$(echo a); 'b' {trial} *"
    code = "import sys; open(sys.argv[1], 'w').write(repr(sys.argv[2:])); print(1)"
    program = Program([sys.executable, "-c", code, tmp_path / "seen", "-{x}", '{"a": {trial}}'])
    minimize(program, {"x": Choice([text])}, budget=1)
    assert (tmp_path / "seen").read_text() == repr([f"-{text}", '{"a": 0}'])


def test_a_timeout_kills_what_a_program_started(tmp_path):
    fifo = tmp_path / "fifo"
    os.mkfifo(fifo)
    reader = os.open(fifo, os.O_RDONLY | os.O_NONBLOCK)
    program = Program(["sh", "-c", 'sleep "$0" > "$1" & wait; echo 1', "{mood}", fifo])
    assert errors(program, ["600", "0"], timeout=1) == {"600": "timed out after 1 s", "0": None}
    # The end of the pipe shows that no one holds it open.
    assert os.read(reader, 1) == b""
    os.close(reader)
