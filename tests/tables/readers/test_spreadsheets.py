"""What spreadsheets leave in the files that they save."""

import io
import re
import zipfile
from functools import partial

import pytest
import xlsxwriter

from regretless import InputError, read_log
from regretless.logs import read_table

HEADER = ["reward", "action", "age", "city"]
ROWS = [
    [1, "a", 31.5, "Rome"],
    [5, "b", 40.5, "Oslo"],
    [2, "a", 28.5, "Oslo"],
    [7, "b", 33, "Rome"],
]


def workbook(change=lambda sheet: None, edit=lambda xml: xml):
    with xlsxwriter.Workbook(data := io.BytesIO()) as book:
        sheet = book.add_worksheet()
        for place, row in enumerate([HEADER, *ROWS]):
            sheet.write_row(place, 0, row)
        change(sheet)
    with zipfile.ZipFile(data) as old, zipfile.ZipFile(out := io.BytesIO(), "w") as new:
        for name in old.namelist():
            new.writestr(name, edit(old.read(name)))
    return out.getvalue()


@pytest.mark.parametrize("error", ["#DIV/0!", "#N/A", "#REF!", "#NAME?"])
@pytest.mark.parametrize("column", range(4))
def test_an_error_cell_is_named_in_any_column(saved, error, column):
    book = workbook(lambda sheet: sheet.write_formula(2, column, "=1/0", None, error))
    rows = [HEADER, ROWS[0], [*ROWS[1][:column], error, *ROWS[1][column + 1 :]], *ROWS[2:]]
    text = "\n".join(",".join(map(str, row)) for row in rows)
    for path in (saved(book, "log.xlsx"), saved(text)):
        with pytest.raises(
            InputError, match=rf"'{HEADER[column]}', \w+ 3: '#.*spreadsheet's error"
        ):
            read_log(path)
        if column > 1:
            assert len(read_log(path, state=[])) == 4


@pytest.mark.parametrize("result", [b"", b"<v/>", b"<v></v>"])
def test_a_formula_without_a_result_is_named(saved, result):
    def formula(sheet):
        sheet.write_formula(2, 2, "=6*7", None, 42)

    assert read_table(saved(workbook(formula), "log.xlsx"))["age"][1] == 42
    book = workbook(formula, lambda xml: xml.replace(b"<v>42</v>", result))
    with pytest.raises(InputError, match=r"'age', row 3: .* recalculate"):
        read_log(saved(book, "log.xlsx"))


def test_a_formula_that_gives_empty_text_is_a_gap(saved):
    def formula(sheet):
        sheet.write_formula(2, 2, '=""', None, "x")

    book = workbook(formula, lambda xml: xml.replace(b"<v>x</v>", b"<v></v>"))
    assert read_log(saved(book, "log.xlsx")).states["age"].null_count() == 1


@pytest.mark.parametrize("mode", ["auto", "manual"])
def test_a_placeholder_is_no_result(saved, mode):
    def formulas(results):
        with xlsxwriter.Workbook(data := io.BytesIO()) as book:
            book.set_calc_mode(mode)
            (sheet := book.add_worksheet()).write_row(0, 0, ["reward", "bonus"])
            for row, result in enumerate(results, 1):
                sheet.write_formula(row, 0, "=ROW()-2", None, result)
                sheet.write_formula(row, 1, "=ROW()")
        return saved(data.getvalue(), "log.xlsx")

    with pytest.raises(InputError, match=r"'reward', row 2: .* recalculate"):
        read_log(formulas([0, 0]), state=[])
    assert read_log(formulas([0, 1]), state=[]).rewards.tolist() == [0, 1]
    with pytest.raises(InputError, match=r"'bonus', row 2: .* recalculate"):
        read_log(formulas([0, 1]))


def test_a_zero_that_was_calculated_is_a_result(saved):
    def saved_by_excel(xml):
        return xml.replace(b' fullCalcOnLoad="1"', b"")

    book = workbook(lambda sheet: sheet.write_formula(2, 0, "=1-1"), saved_by_excel)
    assert read_log(saved(book, "log.xlsx")).rewards.tolist() == [1, 0, 2, 7]


def test_a_merged_cell_holds_for_each_of_its_rows_but_is_no_reward(saved):
    book = workbook(lambda sheet: sheet.merge_range("D3:D5", "Bern"))
    assert read_log(saved(book, "log.xlsx")).states["city"].to_list() == ["Rome", *["Bern"] * 3]
    blanked = partial(re.sub, rb'<c r="A4">.*?</c>', b"")
    book = workbook(lambda sheet: sheet.merge_range("A3:A4", 7), blanked)
    with pytest.raises(InputError, match="row 4: the reward is missing"):
        read_log(saved(book, "log.xlsx"))


@pytest.mark.parametrize("cell", [b"XFD1048576", b"D999999999", b"ZZZZZZ5"])
def test_a_far_cell_is_refused_whatever_size_the_sheet_claims(saved, cell):
    book = workbook(edit=lambda xml: xml.replace(b'r="D5"', b'r="%s"' % cell))
    with pytest.raises(InputError, match="delete stray cells"):
        read_log(saved(book, "log.xlsx"))


@pytest.mark.parametrize("units", ["-,-,", "kg,€,", ",(years),"])
def test_a_row_of_units_is_named(saved, units):
    with pytest.raises(InputError, match=r"line 2: .* starts a row of units"):
        read_table(saved(f"a,b,c\n{units}\n1,2,x\n3,4,y\n"))
    with pytest.raises(InputError, match="starts a row of units"):
        read_log(saved(f"a,reward,c\n{units}\n1,2,x\n3,4,y\n"))
    assert read_table(saved("a,b,c\n-,-,z\n1,2,x\n3,4,y\n")).height == 3


@pytest.mark.parametrize(
    ("cells", "ids"), [(['"1,007"', "12"], [1007, 12]), (['="007"', '="12"'], ["007", "12"])]
)
def test_dressed_ids_are_the_plain_ones(saved, cells, ids):
    path = saved("episode,reward\n" + "".join(f"{cell},2.5\n" for cell in cells))
    assert read_table(path, labels=["episode"])["episode"].to_list() == ids


@pytest.mark.parametrize(("label", "warns"), [("OSLO", True), ("Oslo.", True), ("Bern", False)])
def test_a_state_label_in_two_spellings_is_pointed_out(saved, caplog, label, warns):
    read_log(saved(f"reward,city\n1,Oslo\n2,Rome\n3,{label}\n4,Oslo\n"))
    assert (f"has both 'Oslo' and '{label}'" in caplog.text) == warns


def test_rounded_ids_do_not_merge_episodes(saved):
    with pytest.raises(InputError, match="has rounded"):
        read_log(saved("episode,reward\n1.23457E+15,1\n1.23457E+15,2\n"), ends="cut")


@pytest.mark.parametrize(
    "cells",
    [
        ("$1,234.50", " $-   ", "$(2.00)"),
        ("1.234,50 €", "-   €", "-2,00 €"),
        ("1 234,50 kr", "0,00 kr", "-2,00 kr"),
    ],
)
def test_money_and_translated_flags(saved, cells):
    rows = map(";".join, zip(cells, ["FALSCH", "FALSCH", "WAHR"], strict=True))
    log = read_log(saved("\n".join(["reward;terminated", *rows])))
    assert log.rewards.tolist() == [1234.5, 0, -2] and log.terminated.tolist() == [0, 0, 1]
