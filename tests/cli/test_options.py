import inspect
import os
import subprocess
import sys
import types
from dataclasses import dataclass

import pytest
import typer
from typer.testing import CliRunner

import regretless as rl
from regretless.cli import main
from regretless.cli.options import with_flags
from regretless.logs.options import LogOptions
from regretless.tables.notation import setting


def test_a_new_option_of_a_log_is_a_flag():
    @dataclass(frozen=True, kw_only=True)
    class More(LogOptions):
        shop: str | None = setting("Where.", "COLUMN", role=True, label=True)
        tidy: bool | None = setting("How.", "", flag="--tidy/--messy")

    app, given = typer.Typer(), []
    app.command()(with_flags(More)(lambda **keywords: given.append(More(**keywords))))
    CliRunner().invoke(app, "--shop s --messy --state a,b --state c", catch_exceptions=False)
    assert given == [More(shop="s", tidy=False, state=["a", "b", "c"])]
    assert given[0].roles["shop"] == "s" and "s" in given[0].labels and "shop" not in More().roles
    assert set(vars(LogOptions())) < set(inspect.signature(rl.read_log).parameters)


def test_the_flags_load_no_polars():
    script = "import sys, regretless.cli; sys.exit('polars' in sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_glob_stays_one_argument_on_windows(saved, tmp_path, monkeypatch, capsys):
    for day in "12":
        saved("action,profit\na,1\n", f"{day}.csv")
    monkeypatch.setattr(typer.core, "os", types.SimpleNamespace(**(vars(os) | {"name": "nt"})))
    monkeypatch.setattr(sys, "argv", ["regretless", "evaluate", str(tmp_path / "*.csv")])
    with pytest.raises(SystemExit):
        main()
    assert "and 1 more has no column 'reward'" in capsys.readouterr().err
