import datetime as dt

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from regretless.core.errors import InputError
from regretless.logs import read_log


def log_of(options=None, **columns):
    return read_log({"reward": [1, 2, 3, 4], **columns}, **(options or {}))


@pytest.mark.parametrize(
    ("columns", "ends", "kind", "bounds", "terminated"),
    [
        ({}, None, "one-step", [0, 1, 2, 3, 4], [1, 1, 1, 1]),
        ({"episode": [1, 2, 3, 4]}, None, "one-step", [0, 1, 2, 3, 4], [1, 1, 1, 1]),
        ({"episode": [1, 2, 3, 4]}, "cut", "episodes", [0, 1, 2, 3, 4], [0, 0, 0, 0]),
        ({"step": [0] * 4, "terminated": [1] * 4}, None, "one-step", [0, 1, 2, 3, 4], [1] * 4),
        ({"step": [1, 2, 3, 4]}, None, "run", [0, 4], [0, 0, 0, 0]),
        ({"step": [1, 2, 3, 4]}, "terminal", "episodes", [0, 4], [0, 0, 0, 1]),
        ({"episode": ["a"] * 4}, None, "run", [0, 4], [0, 0, 0, 0]),
        ({"terminated": [0, 0, 0, 0]}, None, "run", [0, 4], [0, 0, 0, 0]),
        ({"terminated": [0, 1, 0, 0]}, None, "episodes", [0, 2, 4], [0, 1, 0, 0]),
        (
            {"terminated": [0, 1, 0, 1], "step": [0, 1, 0, 1]},
            None,
            "episodes",
            [0, 2, 4],
            [0, 1] * 2,
        ),
        ({"truncated": [0, 1, 0, 1]}, None, "episodes", [0, 2, 4], [0, 0, 0, 0]),
        ({"truncated": [0, 1, 0, 0]}, "terminal", "episodes", [0, 2, 4], [0, 0, 0, 1]),
        ({"episode": [1, 1, 1, 2]}, "cut", "episodes", [0, 3, 4], [0, 0, 0, 0]),
        ({"episode": [1, 1, 1, 2]}, "terminal", "episodes", [0, 3, 4], [0, 0, 1, 1]),
    ],
)
def test_the_shape_of_a_log(columns, ends, kind, bounds, terminated):
    log = log_of({"ends": ends}, **columns)
    assert (log.kind, log.bounds.tolist(), log.terminated.tolist()) == (kind, bounds, terminated)
    assert (log.states.shape, log.bounds.dtype) == ((4, 0), np.int64)


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"episode": [1, 1, 2, 2]}, r"--ends terminal.*nothing more.*--ends cut.*future"),
        ({"episode": [1, 1, 1, 1], "step": [3, 1, 2, 1]}, r"row 3 .*already has step 1 at row 1"),
        ({"step": [0, 1, 0, 1]}, "step 0 repeats.*--episode"),
        ({"step": [1, 0, 0, 1], "terminated": [0, 1, 0, 1]}, "row 1 .*step 0 is earlier"),
        ({"episode": [1] * 4, "terminated": [0, 1, 0, 0]}, "row 1 .*terminated here.*at row 2"),
        ({"episode": [1] * 4, "truncated": [1, 0, 0, 0]}, "row 0 .*truncated here"),
        ({"episode": [1, None, 2, 2]}, "row 1 .*episode is missing"),
        ({"step": [1, 2, float("nan"), 4]}, "row 2 .*step is missing"),
        ({"step": ["a", "b", "c", "d"]}, "'a' is not a number.*--date-format"),
        ({"step": ["2024-01-01", "2024-02-30", "2024-03-01", "2024-04-01"]}, "'2024-02-30' is not"),
        ({"terminated": [0, 2, 0, 1]}, "row 1 .*2 is not a yes or no"),
        ({"terminated": [False, None, False, True]}, "row 1 .*cell is empty"),
        ({"epsiode": [1, 1, 2, 2]}, "did you mean 'epsiode'"),
        ({"Propensty": [0.5, 0.5, 1, 1]}, "did you mean 'Propensty'"),
    ],
)
def test_a_broken_sequence_is_refused(columns, message):
    with pytest.raises(InputError, match=message):
        log_of(**columns)


def test_options_are_checked():
    with pytest.raises(InputError, match="no episodes to cut off"):
        log_of({"ends": "cut"})
    with pytest.raises(InputError, match="give 'terminal' or 'cut'"):
        log_of({"ends": "over"})
    with pytest.raises(InputError, match="no column 'custmer'; did you mean 'Customer'"):
        log_of({"episode": "custmer"}, Customer=[1, 2, 3, 4])
    with pytest.raises(InputError, match="both reward and action"):
        log_of({"reward": "reward", "action": "reward"})


def test_one_column_may_be_both_the_action_and_the_end():
    log = log_of({"action": "sell", "terminated": "sell"}, sell=[False, True, False, True])
    assert (log.action_labels, log.bounds.tolist()) == ((False, True), [0, 2, 4])


def test_interleaved_episodes_keep_the_order_of_the_file():
    log = log_of({"ends": "cut"}, episode=["10", "9", "10", "9"])
    assert log.rewards.tolist() == log.table["reward"].to_list() == [2, 4, 1, 3]


MOMENTS = [dt.datetime(*day) for day in [(2024, 3, 2, 13), (2023, 12, 25, 0), (2024, 9, 1, 9)]]


@pytest.mark.parametrize(
    "form",
    [
        *("%Y-%m-%d", "%Y/%m/%d", "%Y%m%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d.%m.%y"),
        *("%d %b %Y", "%B %d, %Y", "%d-%b-%y", "%Y-%m", "%b %Y", "%m/%Y", "%Y-W%W"),
        *("%Y-%m-%dT%H:%M:%SZ", "%Y-%m-%d %H:%M:%S.%f+01:00", "%m/%d/%Y %I:%M %p"),
    ],
)
def test_dates_order_the_steps(form):
    log = read_log({"step": [moment.strftime(form) for moment in MOMENTS], "reward": [2, 1, 3]})
    assert log.rewards.tolist() == [1, 2, 3]


@pytest.mark.parametrize(
    "steps",
    [
        MOMENTS,
        pl.Series(MOMENTS).dt.date(),
        ["2024-10-27T02:10+01:00", "2024-10-27T02:50+02:00", "2024-10-27T00:20-0100"],
        ["9:30 am", "12:10 am", "12:05 pm"],
        [2**60 + 1, 2**60, 2**60 + 2],
        ["10", "9", "10.5"],
    ],
)
def test_other_steps(steps):
    assert read_log({"step": steps, "reward": [2, 1, 3]}).rewards.tolist() == [1, 2, 3]


DAYS = [
    dt.datetime(*day, 9) for day in [(2023, 10, 31), (2023, 11, 2), (2024, 2, 1), (2024, 10, 13)]
]


def dated(form, saved, **options):
    """The rewards of a file with its rows out of order, and of Polars' frame of it."""
    cells = [form.format(day) for day in DAYS]
    path = saved("step,reward\n" + "".join(f"{cells[k]},{k}\n" for k in (2, 0, 3, 1)))
    return [read_log(each, **options).rewards.tolist() for each in (path, pl.read_csv(path))]


@pytest.mark.parametrize(
    "form",
    [
        *("{0:%d%m%Y}", "{0.day}{0:%m%Y}", "{0:%m%d%Y}", "{0:%m%Y}", "{0:%Y}{0.month}"),
        *("{0.month}.{0:%Y}", "{0:%d%m%Y%H%M}", "{0:%d%m%Y%H%M%S}", "{0:%Y.%m}", "{0:%y%m%d}"),
    ],
)
def test_dates_that_look_like_numbers_are_put_in_time_order(form, saved):
    assert dated(form, saved) == [[0, 1, 2, 3]] * 2


def test_numbers_that_may_be_dates_take_an_option(saved):
    with pytest.raises(InputError, match=r'may be a date.*"%d%m%y".*"none"'):
        dated("{0:%d%m%y}", saved)
    assert dated("{0:%d%m%y}", saved, date_format="%d%m%y") == [[0, 1, 2, 3]] * 2
    assert dated("{0:%d%m%y}", saved, date_format="none") == [[2, 1, 3, 0]] * 2
    months = saved("step,reward\n2024.10,2\n2024.9,1\n2024.1,0\n")
    with pytest.raises(InputError, match=r"--date-format %Y\.%m"):
        read_log(months)
    assert read_log(months, date_format="%Y.%m").rewards.tolist() == [0, 1, 2]
    with pytest.raises(InputError, match="may have lost a final 0"):
        read_log(pl.read_csv(months), date_format="%Y.%m")
    days = saved("step,reward\n01.02,1\n31.01,0\n")
    with pytest.raises(InputError, match="may be a date"):
        read_log(days)
    assert read_log(days, date_format="%d.%m").rewards.tolist() == [0, 1]


@given(st.integers(0, 10**9) | st.integers(30_150, 30_200), st.sampled_from([1, 7, 60, 0.25, 0.01]))
def test_a_counter_is_never_taken_for_dates(start, stride):
    steps = start + stride * np.arange(30)[::-1]
    assert read_log({"step": steps, "reward": -steps}).rewards.tolist() == sorted(-steps)[::-1]


def test_day_or_month_first_is_asked_only_when_the_order_depends_on_it():
    table = {"step": ["01/02/2024 09:30", "02/01/2024 09:30"], "reward": [1, 2]}
    with pytest.raises(InputError, match='date_format="%d/%m/%Y %H:%M"'):
        read_log(table)
    assert read_log(table, date_format="%d/%m/%Y %H:%M").rewards.tolist() == [2, 1]
    assert read_log(table, date_format="%m/%d/%Y %H:%M").rewards.tolist() == [1, 2]
    with pytest.raises(InputError, match="does not fit the format"):
        read_log(table, date_format="%Y")
    monthly = {"step": ["01/03/2024", "01/02/2024"], "reward": [2, 1]}
    assert read_log(monthly).rewards.tolist() == [1, 2]


@given(st.lists(st.integers(1, 6), min_size=2, max_size=12), st.integers(0, 2**32 - 1))
def test_shuffled_rows_and_dates_give_the_same_log(contents, lengths, seed):
    rng = np.random.default_rng(seed)
    height = sum(lengths)
    table = pl.DataFrame(
        {
            "episode": np.repeat(np.arange(len(lengths)), lengths),
            "step": np.concatenate([np.arange(length) for length in lengths]),
            "x": rng.normal(size=height),
            "action": rng.integers(0, 3, height),
            "reward": rng.normal(size=height),
        }
    )
    log = read_log(table, ends="cut")
    assert np.diff(log.bounds).tolist() == lengths
    assert log.rewards.tolist() == table["reward"].to_list()
    other = table[rng.permutation(height)].with_columns(
        pl.col("step").cast(pl.Date).cast(pl.String), pl.col("episode").cast(pl.String)
    )
    assert contents(read_log(other, ends="cut")) == contents(log)
