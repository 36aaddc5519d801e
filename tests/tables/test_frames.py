"""What pandas holds, and what it writes by default."""

import datetime as dt
import uuid

import numpy as np
import polars as pl
import pytest

from regretless.logs import as_frame, read_log

pd = pytest.importorskip("pandas")
pytest.importorskip("pyarrow")
ORDER = [2, 0, 3, 1]
INDIA = dt.timezone(dt.timedelta(hours=5, minutes=30))
STEPS = {
    **{freq: pd.period_range("2023-11-30", periods=4, freq=freq) for freq in "YQMWDh"},
    "summer time": pd.date_range("2024-10-27 01:50", periods=4, freq="40min", tz="Europe/Oslo"),
    "offset": pd.date_range("2024-10-27", periods=4, freq="h", tz=INDIA),
    "nanoseconds": pd.to_datetime(1_700_000_000_000_000_000 + np.arange(4)),
    "durations": pd.to_timedelta([-1.5, 9, 10, 108_000], unit="s"),
}


@pytest.fixture(params=["frame", "csv", "parquet"])
def written(request, tmp_path):
    def write(frame):
        if request.param == "frame":
            return frame
        getattr(frame, f"to_{request.param}")(path := tmp_path / f"log.{request.param}")
        return path

    return write


@pytest.mark.parametrize("kind", STEPS)
def test_periods_times_and_durations_order_the_steps(written, kind):
    frame = pd.DataFrame({"step": STEPS[kind], "reward": range(4)}).iloc[ORDER]
    log = read_log(written(frame))
    assert log.rewards.tolist() == [0, 1, 2, 3] and log.columns.state == ()


def test_uuids_intervals_and_durations_are_the_same_in_each_format(written):
    ids = [uuid.UUID(int=2**127 + k // 2) for k in range(4)]
    columns = {"episode": ids, "band": pd.interval_range(0, 4), "wait": STEPS["durations"]}
    frame = pd.DataFrame(columns | {"month": STEPS["M"], "reward": [3, 1, 4, 1]})
    log = read_log(written(frame), ends="cut")
    assert log.table["episode"].to_list() == list(map(str, ids))
    assert log.states.rows()[::3] == [(-1.5, "(0, 1]"), (108_000, "(3, 4]")]
    assert log.columns.left_out["month"] == "a date or time"


def test_a_category_is_labels_even_of_numbers(tmp_path):
    frame = pd.DataFrame({"store": [17, 4, 17, 230], "action": [10, 9, 9, 10], "reward": ORDER})
    frame = frame.astype({"store": "category", "action": "category"})
    frame.to_parquet(tmp_path / "log.parquet")
    for log in map(read_log, (frame, tmp_path / "log.parquet")):
        assert (log.states["store"].to_list(), log.action_labels) == (
            ["17", "4", "17", "230"],
            (9, 10),
        )


@pytest.mark.parametrize("kind", ["csv", "parquet", "excel"])
def test_a_named_index_gives_columns(tmp_path, kind):
    path = tmp_path / f"log.{kind.replace('excel', 'xlsx')}"
    frame = pd.DataFrame({"episode": [1, 1, 2, 2], "step": [0, 1, 0, 1], "reward": ORDER})
    getattr(frame.set_index(["episode", "step"]), f"to_{kind}")(path)
    assert read_log(path, ends="cut").bounds.tolist() == [0, 2, 4]
    getattr(pd.DataFrame({"reward": ORDER}, pd.RangeIndex(9, 5, -1, name="step")), f"to_{kind}")(
        path
    )
    assert read_log(path).rewards.tolist() == ORDER[::-1]


def test_json_of_columns_and_parts_with_and_without_an_index(tmp_path):
    frame = pd.DataFrame({"reward": ORDER, "age": [31, None, 5, 8]})
    frame.iloc[ORDER].to_json(tmp_path / "0.json")
    frame.to_parquet(tmp_path / "1.parquet")
    frame.iloc[ORDER].rename_axis("__null_dask_index__").to_parquet(tmp_path / "2.parquet")
    log = read_log(tmp_path)
    assert log.rewards.tolist() == [3, 2, 1, 0, *ORDER, 3, 2, 1, 0] and log.columns.state == (
        "age",
    )


@pytest.mark.parametrize("texts", [["é", None, "", "07"], [None] * 4])
@pytest.mark.parametrize("dtype", ["string[pyarrow]", "string[python]", object])
def test_pandas_text_is_the_same_however_it_is_stored(dtype, texts):
    half = pd.DataFrame({"plan": pd.Series(texts, dtype=dtype)})
    frame = as_frame(pd.concat([half, half])[1:])
    assert frame.schema == {"plan": pl.String}
    assert frame["plan"].to_list() == (texts * 2)[1:]
