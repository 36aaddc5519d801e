import re
import runpy
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"


def run(name):
    return runpy.run_path(str(EXAMPLES / f"{name}.py"))


def test_the_changing_river():
    assert len(run("changing_river")["run"].learner.restarts_) == 2


@pytest.mark.slow
def test_the_mountain_car():
    pytest.importorskip("gymnasium")
    assert sum(run("mountain_car")["lengths"]) / 20 < 190


def test_the_curious_rooms():
    assert run("curious_rooms")["earned"] > 0.95


def test_merging_states(capsys):
    assert run("merge_states")["merged"].mdp.shape == (6, 2)
    derived, solved = re.findall(r"\[.*\]", capsys.readouterr().out)
    assert derived == solved
