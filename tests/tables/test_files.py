import datetime as dt
import gzip
import json
from contextlib import suppress

import polars as pl
import pytest
import xlsxwriter
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from regretless.core.errors import InputError
from regretless.logs import read_log, read_table

CLEAN = """\
episode,step,wear,load,action,reward,terminated
1,0,0.5,light,run,1200.5,false
1,1,1.25,heavy,fix,-3,true
2,0,0.75,heavy,run,8.25,false
2,1,2.5,light,run,0,false
"""
HEADER, *ROWS = CLEAN.splitlines()
GERMAN = CLEAN.replace(",", ";").replace(".", ",")
FORMS = {
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "runs of spaces": " " + CLEAN.replace(",", "   ").replace("\n", " \r\n "),
    "spaces after commas": CLEAN.replace(",", ", ").replace("light", '"light"'),
    "decimal commas": GERMAN,
    "thousands points": GERMAN.replace("1200,5", "1.200,5"),
    "thousands spaces": GERMAN.replace("1200,5", "1\u00a0200,50 €"),
    "accounting": CLEAN.replace("1200.5", '"$1,200.50"').replace("-3", "($3.00)"),
    "minus sign": CLEAN.replace("-3", "−3"),
    "loud header": CLEAN.replace(HEADER, HEADER.upper().replace(",", " , ")),
    "title": "Repairs, 2024\nMade by,Ann\n\n" + CLEAN,
    "most titles": "Repairs\n" * 199 + CLEAN,
    "quotes among spaces": CLEAN.replace(",", "  ").replace("light", '"light"'),
    "padded title": "Repairs,,,,,,\n,,,,,,\n" + CLEAN,
    "separator line": "sep=;\n" + GERMAN,
    "empty rows": CLEAN.replace("true\n", "true\n\n,,,,,,\n  \n") + "\n\n",
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "yes and no": CLEAN.replace("true", "Yes").replace("false", "no"),
    "ones and zeros": CLEAN.replace("true", "1").replace("false", "0"),
    "only ends marked": CLEAN.replace("true", "TRUE").replace("false", ""),
    "shuffled": "\n".join([HEADER, *reversed(ROWS)]),
    "index": "\n".join(["," + HEADER, *(f"{n},{row}" for n, row in enumerate(ROWS))]),
}


@pytest.fixture
def clean(saved, contents):
    return contents(read_log(saved(CLEAN, "clean.csv")))


def test_the_clean_file(saved):
    log = read_log(saved(CLEAN))
    assert log.rewards.tolist() == [1200.5, -3, 8.25, 0]
    assert (log.action_labels, log.actions.tolist()) == (("fix", "run"), [1, 0, 1, 1])
    assert log.states.rows() == [(0.5, "light"), (1.25, "heavy"), (0.75, "heavy"), (2.5, "light")]
    assert log.terminated.tolist() == [False, True, False, False]
    assert log.bounds.tolist() == [0, 2, 4]
    assert repr(log).endswith("log.csv: 4 decisions in 2 episodes, 2 actions, 2 state columns)")


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_clean_result(form, saved, contents, clean):
    assert contents(read_log(saved(FORMS[form]))) == clean


@pytest.mark.parametrize(
    ("name", "writer"),
    [("a.parquet", "parquet"), ("a.jsonl", "ndjson"), ("a.json", "json"), ("a.XLSX", "excel")],
)
def test_each_format_gives_the_clean_result(name, writer, tmp_path, saved, contents, clean):
    path = tmp_path / name
    getattr(pl.read_csv(CLEAN.encode()), f"write_{writer}")(path)
    assert contents(read_log(path)) == clean
    assert contents(read_log(saved(gzip.compress(path.read_bytes()), name + ".gz"))) == clean


def test_several_files_are_one_log(saved, tmp_path, contents, clean):
    first = saved("\n".join([HEADER, *ROWS[:3]]), "day2.csv")
    second = saved(gzip.compress(f"{HEADER.title()}\n{ROWS[3]}".encode()), "day10.csv.gz")
    assert contents(read_log([first, second])) == clean
    assert read_table(tmp_path / "day*")["reward"].to_list() == [1200.5, -3, 8.25, 0]
    saved(f"{HEADER}\n\n{ROWS[0]}", "day11.csv")
    with pytest.raises(InputError, match=r"day11.csv, column 'step', line 3.*line 2 of .*day2.csv"):
        read_log(tmp_path / "day*")
    with pytest.raises(InputError, match=r"short.csv has no column 'step'"):
        read_log([first, saved("episode\n1\n", "short.csv")])


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_takes_an_option(encoding, saved):
    path = saved("city,reward\nZürich,1\nGenève,2\n".encode(encoding))
    with pytest.raises(InputError, match=r"line \d: this is not UTF-8.*--encoding"):
        read_log(path)
    assert read_table(path, encoding=encoding)["city"].to_list() == ["Zürich", "Genève"]


@pytest.mark.parametrize(
    ("text", "point", "comma"), [("1,234", 1234, 1.234), ("1.234", 1.234, 1234)]
)
def test_an_ambiguous_number_takes_an_option_or_another_column(text, point, comma, saved):
    path = saved(f"x;reward\n1;7\n2;{text}\n")
    with pytest.raises(InputError, match=r"'reward', line 3: .* decimals or thousands.*--decimal"):
        read_log(path)
    assert read_log(path, decimal=".").rewards[1] == point
    assert read_log(path, decimal=",").rewards[1] == comma
    assert read_log(saved(f"x;reward\n0.5;7\n2;{text}\n")).rewards[1] == point
    assert read_log(saved(f"x;reward\n0,5;7\n2;{text}\n")).rewards[1] == comma
    assert read_log(saved(f"x;reward\n0,5;7 €\n2;{text} €\n")).rewards[1] == comma


def test_percentages_are_numbers_or_labels_by_their_role(saved):
    log = read_log(saved("action,propensity,reward\n5%,25%,1\n10%,50 %,2\nnone,100%,3\n"))
    assert log.action_labels == ("10%", "5%", "none")
    assert log.propensities.tolist() == [0.25, 0.5, 1]


def test_types_hold_for_the_whole_file(saved):
    rows = "whole,id,share,gaps,late\n" + "1,7,0.5,0.5,\n" * 3000 + "1.5,007,low,NA,2\n"
    table = read_table(saved(rows))
    assert table.row(0) == (1.0, "7", "0.5", 0.5, None)
    assert table.row(-1) == (1.5, "007", "low", None, 2)


def test_a_file_in_blocks_is_read_as_a_small_one_is(saved, limit_memory):
    limit_memory(whole_bytes=2**16)
    text = "id,reward,code,note\n" + "".join(f'{n},{n / 8},1.10,"a\nb"\n' for n in range(50_000))
    table = read_table(saved(text + "007,1 234.5,V10,\n"))
    assert table.rows()[-2:] == [("49999", 6249.875, "1.10", "a\nb"), ("007", 1234.5, "V10", None)]
    assert table.row(0) == ("0", 0, "1.10", "a\nb") and table.height == 50_001
    faults = {
        "7,1": " has 2 cells",
        "7,1,1,1,1": " has 5 cells",
        f",{49_999 * 3125},,": ": .* totals",
    }
    for row, message in faults.items():
        with pytest.raises(InputError, match=f"line 100002{message}"):
            read_table(saved(f"{text}{row}\n"))


def test_the_limit_on_columns_holds_for_every_source(saved):
    wide = dict.fromkeys(map(str, range(10_001)), 1)
    for source in (wide, saved(json.dumps(wide), "a.jsonl")):
        with pytest.raises(InputError, match="10,001 columns"):
            read_table(source)


def test_long_ids_keep_every_digit(saved):
    ids = ["12345678901234567890123", "12345678901234567890124"]
    assert read_table(saved("id\n" + "\n".join(ids)))["id"].to_list() == ids


def test_one_column_keeps_its_spaces_and_gaps(saved):
    table = read_table(saved("machine load\nvery high\n\nvery low\n\n"))
    assert table.to_dict(as_series=False) == {"machine load": ["very high", None, "very low"]}


def test_numbers_may_name_columns(saved):
    log = read_log(saved("1,0,reward\n1,a,1\n2,b,5\n"))
    assert log.states.to_dict(as_series=False) == {"1": [1, 2], "0": ["a", "b"]}


def test_a_line_is_counted_past_titles_gaps_breaks_and_sorting(saved):
    text = 'Title\n\nstep,note,reward\n3,"two\nlines",1\n\n2,b,oops\n1,c,3\n'
    with pytest.raises(InputError, match=r"log.csv, column 'reward', line 7: 'oops' is not a num"):
        read_log(saved(text))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("x,reward\n", "has no rows"),
        *(
            (f"Title{pad}\n" * n + "x,reward\n1,2\n3,4\n", "no header in its first 200 rows")
            for pad, n in [("", 200), (",", 200), (",", 900)]
        ),
        ("\n" * 900 + "x,reward\n1,2\n", "no header in its first 200 rows"),
        ("1,2\n3,4\n", "has no header"),
        ("*,reward\n1,2\n", "cannot be named"),
        ("x,x,reward\n1,2,3\n", "several columns named 'x'"),
        ("x,reward\n1,2\n3,4,5\n6,7\n", "line 3 has 3 cells, but the header has 2"),
        ("x,reward\n3,4,5\n6,7,8\n9,1,2\n", "line 2 has 3 cells, but the header has 2"),
        ("reward,x,y\n1,2,3\n3,4\n6,7,8\n", "line 3 has 2 cells, but the header has 3"),
        ('reward,x\n1,a\n2,"b\n3,c\n', "line 3: a quote is not closed"),
        ("x,reward\na,1\nb,2\nTotal,3\n", "line 4: 'Total' starts a row of totals"),
        ("x,reward\na,1\nb,\n", "'reward', line 3: the reward is missing"),
        ("x,reward\na,1\nb,-inf\n", "'reward', line 3: -inf is not finite"),
        ("x,reward\na,1\nb,1e200\n", "'reward', line 3: 1e.200 is beyond"),
        ("x,reward\na,$1\nb,€2\n", "line 3: '€2' is not in the unit"),
        ("x;reward\na;1,5\nb;2,5\nc;3.5\n", "line 4: '3.5' does not have the decimal mark ','"),
        ("x,rewrd\na,1\n", "no column 'reward'; did you mean 'rewrd'?"),
        ("reward,propensity\n1,0.5\n1,0\n", r"'propensity', line 3: 0.0 is outside \(0, 1\]"),
        ("reward,action\n1,a\n1,\n", "'action', line 3: the action is missing"),
        ("reward,action\n1,Run\n1,run\n", "line 3: 'run' is nearly 'Run' at line 2"),
        (",".join(f"c{n}" for n in range(10_001)), "the limit is 10,000"),
    ],
    ids=lambda value: value[:30],
)
def test_bad_files_name_the_cause(text, message, saved):
    with pytest.raises(InputError, match=message):
        read_log(saved(text))


@pytest.mark.parametrize("name", ["a.csv.gz", "a.parquet", "a.xlsx", "a.jsonl", "a.xls"])
def test_damaged_files_are_named(name, saved):
    with pytest.raises(InputError, match=name):
        read_log(saved("not what the name says", name))


def test_a_missing_file_suggests_the_near_one(saved, tmp_path):
    saved(CLEAN, "visits.csv")
    with pytest.raises(InputError, match=r"did you mean .*visits.csv"):
        read_log(tmp_path / "visit.csv")


def test_unpacking_stops_at_the_limit(saved, limit_memory):
    limit_memory(unpacked_bytes=100)
    with pytest.raises(InputError, match="unpacks to more than"):
        read_log(saved(gzip.compress(CLEAN.encode()), "log.csv.gz"))


@pytest.mark.parametrize("first", [2**64, -(2**63) - 5, 10**30])
def test_long_ids_in_json_lines_stay_apart(saved, first):
    text = "".join(json.dumps({"id": first + k, "reward": 0.1}) + "\n" for k in range(3))
    assert [*map(int, read_table(saved(text, "a.jsonl"))["id"])] == [first, first + 1, first + 2]


def test_json_lines_as_python_writes_them(saved):
    rows = [{"user": {"age": 31}, "reward": 1}, {"user": {"age": float("nan")}, "Reward": 2.5}]
    text = "\n\n".join(map(json.dumps, rows))
    assert read_table(saved(text, "a.jsonl"), numbers=["user.age"]).row(0) == (31, 1)
    assert read_log(saved(text, "a.jsonl")).states["user.age"].to_list() == [31, None]
    assert read_log(saved('{"reward": true}\n{"reward": 0}', "a.jsonl")).rewards.tolist() == [1, 0]
    with pytest.raises(InputError, match="line 4 is not JSON"):
        read_log(saved(text + '\n{"reward": ', "a.jsonl"))
    with pytest.raises(InputError, match="'reward', line 3: the reward is missing"):
        read_log(saved('{"reward": 1}\n\n{"x": 1}\n', "a.jsonl"))


def workbook(path, **sheets):
    with xlsxwriter.Workbook(path, {"default_date_format": "dd/mm/yyyy"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(rows):
                sheet.write_row(number + 2, 1, row)
    return path


def test_a_sheet_keeps_its_digits_ids_and_dates(tmp_path):
    rows = [
        ["Visits"],
        ["step", "shop", "text", "stored", "reward"],
        [dt.date(2024, 2, 1), "007", "1,5", 1.234, 1 / 3],
        [dt.date(2024, 1, 2), 7, "1.234", "n/a", 1e-12],
    ]
    path = workbook(tmp_path / "a.xlsx", notes=[["About"], ["Made by Ann"]], data=rows)
    for decimal in (None, ","):
        log = read_log(path, decimal=decimal)
        assert log.rewards.tolist() == [1e-12, 1 / 3]
        assert log.states.rows() == [(1234, None, "7"), (1.5, 1.234, "007")]


def test_sheets_are_chosen_and_named(tmp_path):
    path = workbook(tmp_path / "a.xlsx", may=[["reward"], [1]], june=[["reward"], [2], ["x"]])
    with pytest.raises(InputError, match=r"sheets 'may', 'june'; choose one with sheet="):
        read_log(path)
    assert read_log(path, sheet="May").rewards.tolist() == [1]
    with pytest.raises(InputError, match="sheet 'june', column 'reward', row 5: 'x'"):
        read_log(path, sheet="june")


def test_a_stray_cell_far_away_is_refused_before_it_fills_memory(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write(0, 0, "reward")
        sheet.write(1_000_000, 100, "stray")
    with pytest.raises(InputError, match="delete stray cells"):
        read_log(tmp_path / "a.xlsx")


SCRAPS = st.sampled_from([*',;"\n\r\t .-%$\0{}[]:é*', "", "007", "1e999", "NA", "01/02/2024"])


@pytest.mark.slow
@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=150)
@given(st.sampled_from(sorted(FORMS)), st.lists(st.tuples(st.integers(0, 200), SCRAPS), max_size=5))
def test_a_mangled_file_gives_a_log_or_a_clear_error(saved, form, edits):
    text = FORMS[form]
    for place, scrap in edits:
        text = text[:place] + scrap + text[place + 1 :]
    with suppress(InputError):
        log = read_log(saved(text))
        assert log.bounds[-1] == len(log) == log.states.height
