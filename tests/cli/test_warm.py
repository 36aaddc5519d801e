import os
import subprocess
import sys

import pytest

USE = """
import logging, regretless as rl
logging.basicConfig(level=logging.INFO)
model = rl.regression.SVRG().fit([[1.0, 2.0], [0.5, 1.0]], [1.0, 2.0])
model.partial_fit([3.0, 1.0], 0.0).predict([[1.0, 1.0]])
"""


def run(*arguments, **variables):
    command, environment = [sys.executable, *arguments], os.environ | variables
    return subprocess.run(command, env=environment, capture_output=True, text=True, check=False)


def test_an_unknown_part_is_refused():
    done = run("-m", "regretless", "warm", "bandit")
    assert done.returncode == 2 and "give one of 'improve', 'bandits'" in done.stderr


@pytest.mark.slow
def test_nothing_is_compiled_after_warming(tmp_path):
    cache = {"NUMBA_CACHE_DIR": str(tmp_path)}
    assert str(tmp_path) in run("-m", "regretless", "warm", "regression", **cache).stdout
    later = run("-c", USE, **cache)
    assert (later.returncode, later.stderr) == (0, "")


@pytest.mark.slow
def test_every_part_runs():
    done = run("-m", "regretless", "warm")
    assert done.returncode == 0, done.stderr
    assert "traffic: " in done.stdout
