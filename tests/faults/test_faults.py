"""Short seeded runs of the scripts in this folder."""

import subprocess
import sys
from pathlib import Path

import kinds
import numpy as np
import pytest
from forged_models import forge, forgeries
from kinds import fitted

import regretless as rl

HERE = Path(__file__).parent


def assert_clean(script, *arguments, least):
    out = subprocess.check_output([sys.executable, HERE / script, *arguments], text=True)
    *faults, total = out.splitlines()
    assert faults == [] and int(total.split()[0]) >= least


@pytest.mark.slow
def test_spoilt_files_give_only_clear_errors():
    assert_clean("fuzz.py", "files", "--count", "25", least=500)


@pytest.mark.slow
def test_forged_models_give_only_clear_errors():
    assert_clean("fuzz.py", "models", "--every", "74", least=500)


@pytest.mark.parametrize("kind", ["value.LSTD", "regression.LeastSquares", "inverse.Imitation"])
def test_a_file_with_one_array_cut_short_is_refused(kind, tmp_path):
    cut = [parts for change, *parts in forgeries(kinds.file(kind)) if "shorter on axis 0" in change]
    assert cut
    for parts in cut:
        forge(tmp_path / "model.rl", *parts)
        with pytest.raises(rl.InputError, match=r"model\.rl"):
            kinds.load(tmp_path / "model.rl")


@pytest.mark.slow
def test_a_stopped_command_leaves_whole_files_and_no_draft():
    assert_clean("kill.py", "--only", "solve", "--count", "6", least=6)


@pytest.mark.parametrize("size", [1e-200, 1e300])
def test_rewards_that_cannot_be_squared_do_not_hang_the_solver(size):
    rows = fitted.X
    with np.errstate(all="ignore"), pytest.raises(rl.InputError, match="to square"):
        rl.value.LSTD(solver="iterative").fit(rl.Transitions(rows, size * fitted.Y, rows[::-1]))
