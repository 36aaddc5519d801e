import json
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from offline.rich_worlds import lists, prices

import regretless as rl
from regretless.cli import main


@pytest.mark.parametrize(
    ("world", "flags"),
    [
        (prices, "--continuous --spend action --budget 42"),
        (lists, "--items items.csv --slot position --cluster request --costs 3=0.01"),
    ],
)
def test_improve_and_act_do_as_the_library_does(world, flags, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    case = world(np.random.default_rng(0), 900)
    case.log.write_csv("log.csv")
    case.fresh[:20].write_csv("today.csv")
    case.reading.get("items", case.fresh).write_csv("items.csv")

    def run(line):
        monkeypatch.setattr(sys, "argv", ["regretless", *line.split()])
        with pytest.raises(SystemExit) as stop:
            main()
        out, errors = capsys.readouterr()
        assert stop.value.code == 0, errors
        return out

    shown = json.loads(run(f"improve log.csv {flags} --out policy.rl --report page.html --json"))
    asked = {"spend": "action", "budget": 42} if world is prices else {"costs": {3: 0.01}}
    assert shown["gain"]["value"] == pytest.approx(case.improve(**asked).gain.value, rel=1e-3)
    assert "<svg" in Path("page.html").read_text("utf-8")
    run("act policy.rl today.csv --seed 1 --out next.csv")
    written, drawn = pl.read_csv("next.csv"), rl.load("policy.rl").act(case.fresh[:20], seed=1)
    assert written.columns == drawn.columns
    np.testing.assert_allclose(written["action"], drawn["action"], rtol=1e-6)
