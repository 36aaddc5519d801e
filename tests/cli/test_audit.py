"""A stop has status 2, and each flag that it offers can be pasted as it is."""

import json
import re
import shlex
import sys

import numpy as np
import pytest
from offline import traps

from regretless.cli import main


@pytest.fixture
def run(monkeypatch, capsys):
    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["regretless", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, *capsys.readouterr()

    return run


@pytest.mark.parametrize("trap", [traps.opened, traps.cost, traps.drop_outs, traps.ramp])
def test_each_reading_of_a_stop_runs(trap, run, tmp_path):
    table, options = trap(np.random.default_rng(0))
    table.rename({"opened": "was opened"}, strict=False).write_csv(path := tmp_path / "log.csv")
    command = "evaluate", path, "--policy", "mail", "--reward", options.get("reward", "reward")
    status, out, error = run(*command)
    readings = re.findall(r"\((--[^()]+)\)", error)
    assert (status, out) == (2, "") and readings
    for flags in readings:
        assert run(*command, *shlex.split(flags))[0] == 0


def test_what_was_done_is_in_the_terminal_and_the_json(run, tmp_path):
    traps.doubled(np.random.default_rng(0))[0].write_csv(path := tmp_path / "log.csv")
    assert "1,000 of 2,000 rows were copies" in run("evaluate", path)[1]
    assert "were copies" in json.loads(run("improve", path, "--json")[1])["audit"][0]
