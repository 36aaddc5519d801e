from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from regretless.core.errors import InputError
from regretless.logs import as_frame, read_allowed, read_log, read_states, read_table

COLUMNS = {"Home City": ["Oslo", None], "AGE": [31, None]}


@pytest.mark.parametrize(
    "table",
    [
        COLUMNS,
        [{"Home City": "Oslo", "AGE": 31}, {"AGE": float("nan")}],
        pl.DataFrame(COLUMNS),
        pl.LazyFrame(COLUMNS).cast({"Home City": pl.Categorical, "AGE": pl.Float32}),
        pd.DataFrame(COLUMNS),
        pd.DataFrame(COLUMNS, dtype=object),
        pd.DataFrame(COLUMNS).astype({"Home City": "category", "AGE": "Int64"}),
        pd.DataFrame(COLUMNS).set_index("Home City"),
        {"Home City": np.array([" Oslo ", ""]), "AGE": [Decimal(31), None]},
    ],
)
def test_any_table_gives_the_same_states(table):
    states = read_states(table, ["age"], ["home_city"])
    assert states.schema == {"age": pl.Float64, "home_city": pl.String}
    assert states.rows() == [(31, "Oslo"), (None, None)]


def test_the_height_survives_without_columns():
    assert read_states(COLUMNS, [], []).height == as_frame([{}, {}]).height == 2
    assert as_frame({"age": 31, "city": "Oslo"}).rows() == [(31, "Oslo")]


def test_pandas_times_order_a_log():
    times = pd.to_datetime(["2024-02-01", "2024-01-01"]).tz_localize("Europe/Oslo")
    assert read_log(pd.DataFrame({"step": times, "reward": [2, 1]})).rewards.tolist() == [1, 2]


@pytest.mark.parametrize("repeats", [1, 300])
@pytest.mark.parametrize(
    ("values", "text"),
    [
        ([3, 3.0, "3", "3.00", np.int8(3)], "3"),
        ([True, "TRUE", "true "], "true"),
        ([0.1, np.float32(0.1), "0.1"], "0.1"),
        ([1e-7, "1e-7", "1e-07", "0.0000001"], "1e-07"),
        *(([text], text) for text in ("1.10", "1E5", "+49", ".5")),
        (["007"], "007"),
        (["New York", "New\u00a0 York\0", "Ｎew York"], "New York"),
        ([float("nan"), "", None], None),
    ],
)
def test_a_label_has_one_text(values, text, repeats):
    for value in values:
        column = np.repeat(value, repeats) if isinstance(value, np.generic) else [value] * repeats
        assert set(read_states({"x": column}, [], ["x"])["x"]) == {text}


@given(st.lists(st.text("01.e+- TRUEna\u00a0é", max_size=5), min_size=1, max_size=10))
def test_a_label_is_the_same_alone_and_among_many(texts):
    alone = read_states({"x": texts}, [], ["x"])["x"]
    many = read_states({"x": texts + [f"k{n}" for n in range(300)]}, [], ["x"])["x"]
    assert many.head(len(texts)).to_list() == alone.to_list()


@pytest.mark.parametrize("label", ["007", "7", "TRUE", "NA", "5%"])
def test_a_table_without_roles_keeps_what_may_be_a_label(label, saved):
    table = read_table(saved(f"shop\n{label}\n8\n"))
    assert read_states(table, [], ["shop"])["shop"][0] == label.replace("TRUE", "true")


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
def test_actions_ids_and_categories_keep_their_spelling(suffix, tmp_path):
    versions = ["1.1", "1.10", "1.2", "10.0"]
    table = pl.DataFrame(dict.fromkeys(["episode", "action", "allowed", "version"], versions))
    write = getattr(table.with_columns(reward=1), "write_" + suffix.replace("xlsx", "excel"))
    write(tmp_path / f"a.{suffix}")
    log = read_log(tmp_path / f"a.{suffix}", categorical="version", state="version")
    assert log.action_labels == tuple(versions) and log.episodes == 4
    assert log.states["version"].to_list() == ["1.1", "1.10", "1.2", "10"]
    assert (log.allowed == np.eye(4)).all()


@pytest.mark.parametrize(
    ("text", "labels"),
    [
        ("action,reward\n0.5,1\n2.0,1\n", (0.5, 2.0)),
        ("action,reward\n10.50,1\n9.90,1\n", ("9.90", "10.50")),
        ("action,reward\n+1,1\n-1,1\n", ("-1", "+1")),
        ("action,reward\n1E5,1\n100000,1\n", ("100000", "1E5")),
        ("action;reward\n0,5;1,5\n1.000;1\n", (0.5, 1000.0)),
        ("action;reward\n1,1;1,5\n1,10;1\n", ("1.1", "1.10")),
    ],
)
def test_actions_are_numbers_only_if_no_spelling_is_lost(text, labels, saved):
    assert repr(read_log(saved(text)).action_labels) == repr(labels)


def test_a_number_without_spelling_finds_its_label():
    assert read_allowed({"can": [[9.9]]}, "can", ("9.90", "10.50")).tolist() == [[True, False]]
    assert read_allowed({"can": ["9.90"]}, "can", (9.9, 10.5)).tolist() == [[True, False]]
    assert read_allowed({"can": ["1.10|2"]}, "can", ("1.1", "2")).tolist() == [[False, True]]


@pytest.mark.parametrize("label", ["007", "7", "1.50", "TRUE", "NA", "5%", "1e3"])
def test_labels_match_between_a_log_and_a_shorter_file(label, saved):
    log = read_log(saved(f"shop,reward\n{label},1\nA1,2\n07,3\n"), state="shop")
    table = read_table(saved(f"shop\n{label}\n", "new.csv"), labels="shop")
    assert read_states(table, [], ["shop"])["shop"][0] == log.states["shop"][0]
    assert log.states["shop"].n_unique() == 3


@given(st.lists(st.integers(-(10**12), 10**12), min_size=1, max_size=8), st.booleans())
def test_written_amounts_read_back(cents, german):
    texts = [f"{cent / 100:,.2f} €" for cent in cents]
    if german:
        texts = [text.translate(str.maketrans(",.", ".,")) for text in texts]
    assert read_states({"x": texts}, ["x"], [])["x"].to_list() == [cent / 100 for cent in cents]


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"agee": [1]}, "no column 'age'; did you mean 'agee'"),
        ({"Age": [1], "AGE": [2]}, "could be any of the columns 'Age', 'AGE'"),
        ({"age": [1, "old"]}, "'age', row 1 .*'old' is not a number"),
        ({"age": [1, None, np.inf]}, "'age', row 2 .*inf is not finite"),
        ({"age": [[1]]}, r"row 0 .*\['1'\] is not a number"),
        ({"age": [1, 2], "x": [1, 2, 3]}, "cannot read the table"),
        (np.ones((2, 2)), "ndarray is not a table"),
    ],
)
def test_bad_states_name_the_cause(table, message):
    with pytest.raises(InputError, match=message):
        read_states(table, ["age"], [])


def test_read_table_checks_named_columns_by_line(saved):
    with pytest.raises(InputError, match="'Age', line 4: 'old' is not a number"):
        read_table(saved("Age,x\n1,a\n\nold,b\n"), numbers=["age"])


@pytest.mark.parametrize(
    "cells",
    [
        ["0|2", "1"],
        [" 2 | 0 | 9", "1.0"],
        ["[0, 2]", "['1']"],
        ["0,2", "1"],
        [[0, 2], [1]],
        pl.Series([[0.0, 2.0, None], [1.0]]),
    ],
)
def test_allowed_actions_in_each_spelling(cells):
    allowed = read_allowed({"Can": cells}, "can", (0, 1, 2))
    assert allowed.tolist() == [[True, False, True], [False, True, False]]


@pytest.mark.parametrize("cells", [["a", "z"], ["a", None], [["a"], []], [["a"], None]])
def test_a_row_must_allow_a_known_action(cells):
    with pytest.raises(InputError, match=r"row 1 .*allows none of the actions 'a', 'b'"):
        read_allowed({"allowed": cells}, "allowed", ("a", "b"))


def test_allowed_is_a_role_unless_it_is_a_flag(saved):
    log = read_log(saved('action,allowed,reward\n0,"0,1",1\n1,1,2\n'))
    assert (log.action_labels, log.allowed.tolist()) == ((0, 1), [[True, True], [False, True]])
    flagged = read_log({"action": ["a", "b"], "allowed": ["yes", "no"], "reward": [1, 2]})
    assert (flagged.allowed, flagged.columns.labels) == (None, ("allowed",))
    with pytest.raises(InputError, match=r"line 3: 'a' lacks the action that was taken, 'b'"):
        read_log(saved("action,allowed,reward\na,a|b,1\nb,a,2\n"))


def test_actions_keep_their_type_and_have_a_limit():
    for actions in ([10, 9], [0.5, 0.25], ["b", "a"], [True, False]):
        labels = read_log({"action": actions, "reward": [1, 2]}).action_labels
        assert repr(labels) == repr(tuple(reversed(actions)))
    with pytest.raises(InputError, match="200,001 rows × 10,000 actions is over the limit"):
        read_allowed({"can": np.zeros(200_001, int)}, "can", range(10_000))
    with pytest.raises(InputError, match="10,001 different actions"):
        read_log({"action": np.arange(10_001), "reward": np.ones(10_001)})
