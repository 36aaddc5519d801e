import signal
import subprocess
import sys

import polars as pl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from regretless.core.errors import InputError
from regretless.logs import read_log, write_table

ACTIONS = ["=1+1", "'=1+1", "-5 off", "@home", "+", "<script>", 'a, "b"\nc', "007", "1,5", "NA"]


def test_formulas_stay_text_and_numbers_stay_numbers(tmp_path):
    table = pl.DataFrame(
        {"=x": ["=1+1", " @a", "-3"], "y": [-1.5, 2, None], "z": [["-a", "b"]] * 3}
    )
    write_table(table, tmp_path / "out.csv")
    assert (
        tmp_path / "out.csv"
    ).read_text() == "'=x,y,z\n'=1+1,-1.5,'-a|b\n' @a,2.0,'-a|b\n-3,,'-a|b\n"


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".parquet", ".jsonl"])
@pytest.mark.parametrize(
    "actions", [ACTIONS, [-1, 2], ["1,5", "2,5"], ["5%", "-5%"], [True, False]]
)
def test_a_written_table_reads_back_as_the_same_log(actions, suffix, tmp_path, contents):
    table = pl.DataFrame({"action": actions, "allowed": [actions] * len(actions)}).with_columns(
        reward=-1.125 * pl.int_range(pl.len()), **{"=note": pl.lit("-x")}
    )
    write_table(table, tmp_path / f"out{suffix}")
    log = read_log(tmp_path / f"out{suffix}", state="=note")
    assert log.action_labels == tuple(sorted(actions))
    assert contents(log) == contents(read_log(table, state="=note"))


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.text("='+-@,;\t\"|x ", max_size=4), min_size=1, max_size=6))
def test_any_text_reads_back(tmp_path, starts):
    table = {"action": [f"{start}k" for start in starts], "reward": range(len(starts))}
    write_table(table, tmp_path / "out.csv")
    assert read_log(tmp_path / "out.csv").action_labels == read_log(table).action_labels


def test_a_failure_leaves_the_old_file(saved, tmp_path):
    path = saved("old", "out.parquet")
    with pytest.raises(InputError, match="cannot write"):
        write_table(pl.DataFrame({"x": pl.Series([object()], dtype=pl.Object)}), path)
    with pytest.raises(InputError, match=r"end its name in \.csv"):
        write_table({"x": [1]}, tmp_path / "out.docx")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize("name", ["SIGTERM", "SIGINT"])
def test_a_signal_stops_an_endless_parquet_file_and_leaves_no_draft(tmp_path, name):
    code = f"""
import itertools, os, signal, polars as pl
from regretless.tables.writing import write_parts
signal.signal(signal.SIGINT, signal.default_int_handler)
def frames():
    for turn in itertools.count():
        if turn == 3:
            os.kill(os.getpid(), signal.{name})
        yield pl.DataFrame({{"a": [turn]}})
write_parts(frames(), "out.parquet")
"""
    command = [sys.executable, "-c", code]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, timeout=60, check=False)
    assert done.returncode == -getattr(signal, name) and not list(tmp_path.iterdir())
