"""A study's file never mixes the scores of two objectives."""

import sys
from functools import partial
from pathlib import Path

import pytest

from regretless import InputError
from regretless.tune import Program, Real, Study, TrialsFailed, minimize

LINE = {"x": Real(0, 1)}
SOURCE = """
import math
TARGET = 0.2
calls = 0
def distance(x, power=2):
    return math.fabs(x - TARGET) ** power
class Model:
    def loss(self, x):
        return distance(x) + 0
def objective(x):
    global calls
    calls += 1
    return Model().loss(x) * 1
"""


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def tune(objective, budget, **options):
    return len(minimize(objective, LINE, budget=budget, study="s.db", **options).trials)


def defined(source):
    names = {}
    exec(source, names)  # noqa: S102
    return names["objective"]


@pytest.mark.parametrize(
    ("old", "new", "part"),
    [
        ("* 1", "* -1", "the code of the objective"),
        ("+ 0", "+ 1", "the code of Model.loss"),
        ("x - TARGET", "x + TARGET", "the code of distance"),
        ("0.2", "0.8", "the value of TARGET"),
        ("power=2", "power=1", "the value of power"),
    ],
)
def test_a_changed_function_is_refused_until_the_user_vouches_for_it(old, new, part):
    tune(defined(SOURCE), 3)
    changed = defined(SOURCE.replace(old, new))
    with pytest.raises(InputError, match=f"{part} has changed"):
        tune(changed, 5)
    assert Study(path="s.db").counts() == (3, 0, 0)
    assert tune(changed, 5, same_objective=True) == 5
    assert tune(changed, 6) == 6


def test_comments_counters_and_the_place_in_the_file_are_no_change():
    tune(objective := defined(SOURCE), 3)
    tune(objective, 4)
    assert tune(defined("# Now with a comment.\n\n" + SOURCE), 5) == 5


def test_the_arguments_of_a_partial_count():
    def loss(x, target):
        return abs(x - target)

    tune(partial(loss, target=0.2), 3)
    with pytest.raises(InputError, match="value of target"):
        tune(partial(loss, target=0.8), 5)


def test_an_objective_that_never_gave_a_score_may_be_mended():
    with pytest.raises(TrialsFailed):
        tune(lambda x: 1 / 0, 10)
    assert tune(lambda x: x, 12) == 12


@pytest.fixture
def program():
    Path("run.sh").write_text(f'echo ran >> log.txt; "{sys.executable}" -S -B train.py "$1"')
    Path("train.py").write_text("import sys, model\nprint(model.loss(float(sys.argv[1])))")
    Path("model.py").write_text("def loss(x): return abs(x - float(open('target.txt').read()))")
    Path("target.txt").write_text("0.2")
    Path("log.txt").write_text("from an earlier run\n")
    return Program(["sh", "run.sh", "{x}"])


@pytest.mark.parametrize("name", ["run.sh", "train.py", "model.py", "target.txt"])
def test_a_change_to_any_file_of_a_program_is_refused(name, program):
    tune(program, 1)
    Path(name).write_text(Path(name).read_text() + "\n5")
    with pytest.raises(InputError, match=f"the file {name} has changed"):
        tune(program, 2)


def test_what_a_program_writes_is_no_change_but_another_command_is(program):
    tune(program, 1)
    Path("model.py").write_text("# A comment.\n" + Path("model.py").read_text())
    assert tune(program, 2) == 2
    with pytest.raises(InputError, match="the command has changed"):
        tune(Program(["sh", "run.sh", "{x}", "--fast"]), 3)


def test_an_edit_during_a_run_stops_it(program):
    def edit(trial):
        Path("model.py").write_text("def loss(x): return -x")

    with pytest.raises(InputError, match=r"model\.py has changed"):
        tune(program, 9, callback=edit)
    assert Study(path="s.db").counts() == (1, 0, 0)
