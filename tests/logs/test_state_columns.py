import datetime as dt

import numpy as np
import pytest

from regretless.core.errors import InputError
from regretless.logs import read_log

rng = np.random.default_rng(0)
LENGTHS = rng.integers(1, 30, 80)
N = LENGTHS.sum()
EPISODE = np.repeat(np.arange(80), LENGTHS)
LAST = np.append(np.diff(EPISODE) != 0, True)
CELL = rng.integers(0, 12, N)
ACTION = CELL % 3
REWARD = rng.normal(0, 20, N)
PROPENSITY = rng.uniform(0.1, 1, N)
BASE = {
    "episode": EPISODE,
    "action": ACTION,
    "reward": REWARD,
    "propensity": PROPENSITY,
    "terminated": LAST,
}
DAYS = [dt.date(2024, 1, 1) + dt.timedelta(int(day)) for day in rng.integers(0, 300, N)]

LEFT_OUT = {
    "Unnamed: 0": (np.arange(N) % 7, "an unnamed index"),
    "counter": (rng.permutation(N) + 1000, "a row id"),
    "orderID": (rng.permutation(10 * N)[:N], "a row id"),
    "token": ([f"x{n:x}" for n in range(N)], "a row id"),
    "customer": ([f"c{n}" for n in EPISODE], "an episode id"),
    "when": (DAYS, "a date or time"),
    "seen": ([day.strftime("%d/%m/%Y") for day in DAYS], "a date or time"),
    "date": ([int(day.strftime("%Y%m%d")) for day in DAYS], "a date or time"),
    "created_at": (1.7e9 + rng.uniform(0, 1e6, N), "a date or time"),
    "version": (["v2"] * N, "constant"),
    "unused": ([None] * N, "empty"),
    "gaps": (np.full(N, np.nan), "empty"),
    "tags": ([[1, 2]] * N, "holds lists"),
    "offer": (np.array(["b", "c", "a"])[ACTION], "copies the action"),
    "price": (np.array([9.5, 0, 4])[ACTION], "copies the action"),
    "euros": (np.round(3 - 0.92 * REWARD, 2), "copies the reward"),
    "partly": (np.where(CELL == 0, np.nan, REWARD), "copies the reward"),
    "weight": (1 / PROPENSITY, "copies the propensity"),
    "over": (LAST, "copies terminated"),
    "propensity_score": (rng.random(N), "looks like a propensity"),
    "nextWear": (rng.random(N), "looks like the next state"),
}
KEPT = {
    "pressure": rng.normal(size=N),
    "seconds_on_page": rng.exponential(40, N),
    "time": rng.exponential(40, N),
    "cell": CELL,  # the logging policy is a function of it
    "store_id": rng.integers(0, 40, N),
    "income": rng.permutation(100 * N)[:N],
    "birth_weight": rng.normal(size=80)[EPISODE],
    "forecast": REWARD + rng.normal(0, 1, N),
    "ticked": np.where(CELL < 4, 1.0, np.nan),
    "auction": rng.integers(0, 2, N),
    "size": np.array(["1", "2", "3+"])[rng.choice(3, N, p=[0.5, 0.45, 0.05])],
}


@pytest.mark.parametrize("name", LEFT_OUT)
def test_left_out_with_the_reason(name):
    values, reason = LEFT_OUT[name]
    columns = read_log(BASE | {name: values}).columns
    assert columns.state == ()
    assert columns.left_out[name].startswith(reason)


def test_true_state_is_kept():
    columns = read_log(BASE | KEPT).columns
    assert (columns.numbers, columns.labels, columns.left_out) == (tuple(KEPT)[:-1], ("size",), {})


def test_a_relabelled_reward_is_left_out():
    won = REWARD > 0
    log = read_log({"reward": won, "result": np.where(won, "won", "lost"), "points": 3 * won})
    assert log.columns.left_out == dict.fromkeys(["result", "points"], "copies the reward")


def test_one_shared_outlier_makes_no_copy():
    reward, size = REWARD.copy(), rng.normal(size=N)
    reward[5] = size[5] = 1e9
    assert read_log({"reward": reward, "size": size}).columns.state == ("size",)


def test_a_small_table_keeps_its_state():
    table = {"cell": [0, 1, 2, 3], "room": list("abcd"), "action": [3, 1, 0, 2]}
    assert read_log(table | {"reward": [0, 0, 0, 1]}).columns.state == ("cell", "room")
    chain = {"state": np.arange(100), "reward": np.arange(100)}
    assert read_log(chain).columns.state == ("state",)


def test_named_columns_are_kept_and_the_rest_listed():
    table = BASE | {"Counter": np.arange(N), "same": np.ones(N), "cell": CELL, "x": REWARD}
    columns = read_log(table, state=["counter", "same", "cell"], categorical="cell").columns
    assert (columns.numbers, columns.labels) == (("Counter", "same"), ("cell",))
    assert columns.left_out == {"x": "not listed as state"}
    assert read_log(table, state=[]).states.shape == (N, 0)


def test_a_slip_does_not_turn_numbers_into_labels():
    weights = [f"{value:.2f}" for value in rng.normal(70, 9, N)]
    weights[3], weights[7] = "n/a", "71 kg"
    with pytest.raises(InputError, match=r"'weight', row 7 .*'71 kg'.*--categorical"):
        read_log(BASE | {"weight": weights})
    weights[7] = "71"
    assert read_log(BASE | {"weight": weights}).states["weight"][[3, 7]].to_list() == [None, 71]


def test_measurements_with_units_or_many_unknowns_are_not_taken_for_labels():
    with pytest.raises(InputError, match=r"row 0 .*'50 kg' is not a number"):
        read_log(BASE | {"weight": [f"{50 + n % 40} kg" for n in range(N)]})
    with pytest.raises(InputError, match=r"row 0 .*'unknown' is not a number"):
        read_log(BASE | {"weight": [str(n / 7) if n % 2 else "unknown" for n in range(N)]})


def test_a_duration_is_a_number_of_seconds():
    log = read_log({"wait": np.array([1, 3], "timedelta64[m]"), "reward": [1, 2]})
    assert log.states["wait"].to_list() == [60, 180]
