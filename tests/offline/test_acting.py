"""What `act` does to a table, with a policy that needs no fitting."""

import io

import numpy as np
import polars as pl
import pytest
import xlsxwriter

import regretless as rl
from regretless.logs import read_states


class Threshold(rl.Policy):
    actions = ("low", "high")
    state_types = (("x",), ())

    def _of_frame(self, frame, allowed):
        is_high = read_states(frame, ["x"], [])["x"].fill_null(0).to_numpy() > 2
        return np.eye(2)[1 * is_high]

    def _of_cells(self, numbers, labels, allowed):
        raise NotImplementedError


def acted(source, **options):
    rl.act(Threshold(), source, out := io.BytesIO(), **options)
    return out.getvalue().decode().splitlines()


ROWS = [
    "x,phone,code,flag,share,day,note",
    "1.50,+4915112345678,250.10,TRUE,5%,01/02/2024,'=1+1",
    'NA,007,1E5,False,"1,234",2024-1-2, padded ',
    '"$3,000.00",12,-0.0,true,"-2,5",,NA',
]


@pytest.mark.parametrize("large", [False, True])
def test_cells_pass_through_as_they_were_written(saved, limit_memory, large):
    limit_memory(whole_bytes=0 if large else 10**6)
    files = [saved(f"{ROWS[0]}\n{row}\n", f"{k}.csv") for k, row in enumerate(ROWS[1:])]
    added = [",action,propensity", ",low,1.0", ",low,1.0", ",high,1.0"]
    expected = [row + more for row, more in zip(ROWS, added, strict=True)]
    assert acted(files) == acted(saved("\n".join(ROWS))) == expected


def test_a_typed_output_has_numbers_where_no_spelling_is_lost(saved, tmp_path):
    rl.act(Threshold(), saved("x,age,code\n1.50,31,1.10\n3,5,1.1\n"), tmp_path / "out.parquet")
    assert pl.read_parquet(tmp_path / "out.parquet").row(0) == (1.5, 31, "1.10", "low", 1)


def test_the_policys_own_numbers_get_a_decimal_point(saved):
    assert acted(saved("x;other\n1.234;0,5\n"))[1] == '1234,"0,5",high,1.0'


def test_a_tables_own_action_is_kept_and_is_no_state_of_the_next_log(saved, caplog):
    lines = acted(saved("x,Action,propensity,reward\n1,call,0.5,1\n3,wait,0.25,0\n"))
    assert lines[:2] == [
        "x,replaced_Action,replaced_propensity,reward,action,propensity",
        "1,call,0.5,1,low,1.0",
    ]
    assert "'Action' is kept as 'replaced_Action'" in caplog.text
    assert rl.read_log(saved("\n".join(lines))).columns.state == ("x",)


def test_an_input_is_never_overwritten(saved, tmp_path):
    path = saved("x\n1\n", "today.csv")
    (tmp_path / "link.csv").symlink_to(path)
    for source in (path, tmp_path, tmp_path / "t*.csv", [path]):
        for out in (path, tmp_path / "link.csv"):
            with pytest.raises(rl.InputError, match="is also an input"):
                rl.act(Threshold(), source, out)
    assert path.read_text() == "x\n1\n"


def test_a_json_part_may_lack_a_column_but_not_all_may(saved):
    first, second = saved('{"id":1}', "0.json"), saved('{"id":2,"x":3}', "1.json")
    assert acted([first, second])[1:] == ["1,,low,1.0", "2,3,high,1.0"]
    with pytest.raises(rl.InputError, match="has no column 'x'"):
        acted(first)


def test_a_placeholder_is_not_passed_on(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
        (sheet := book.add_worksheet()).write_row(0, 0, ["x", "price"])
        sheet.write_row(1, 0, [1, "=A2*2"])
    with pytest.raises(rl.InputError, match="'price', row 2: the formula has no stored result"):
        acted(tmp_path / "a.xlsx")
