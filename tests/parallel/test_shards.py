import os
import sys

import numpy as np
import polars as pl
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from regretless.logs.keys import id_keys
from regretless.parallel.shards import Disk, Pool, Shards, others, regroup, shuffle


@given(st.integers(1, 40), st.integers(1, 9), st.sampled_from([Pool, Disk]))
@example(shuffle.MOST_PIECES**2 + 1, 2, Pool)  # which takes three rounds
def test_regrouping_is_a_stable_filter(shards, blocks, pool):
    labels = np.random.default_rng(shards).integers(shards, size=200)
    frame, pool = pl.DataFrame({"row": range(200), shuffle.SHARD: labels}), pool()
    tasks = [(frame[rows],) for rows in np.array_split(np.arange(200), blocks)]
    groups = regroup(pool, lambda block: block, tasks, shards)
    found = [shuffle.unpacked(*pool.fetch(group))["row"].to_list() for group in groups]
    assert found == [np.flatnonzero(labels == shard).tolist() for shard in range(shards)]


@pytest.mark.parametrize("pool", [Pool, Disk])
def test_passes_add_up_by_group_and_item_by_item(pool):
    pool = pool()
    stored = pool.store(lambda k: [np.arange(3.0) + 3 * k], [(k,) for k in range(4)], 1)
    shards = Shards(pool, [shard for (shard,) in stored], [0, 1, 0, 2])
    sums = shards.sum_by_group(lambda x, factor: (factor * x.sum(), len(x)), 2)
    assert sums == {0: (48, 6), 1: (24, 3), 2: (60, 3)}
    assert others(sums, 1) == (108, 9)
    assert shards.run(lambda resident: resident.each(max)) == [2, 5, 8, 11]


def test_an_id_has_one_key_however_it_is_typed():
    forms = [[7, -3], [7.0, -3.0], ["7", " -3.0"], pl.Series(["7", "-3"], dtype=pl.Categorical)]
    assert [id_keys(pl.Series(form)).tolist() for form in forms] == [[7, -3]] * 4
    assert id_keys(pl.Series([7.5]))[0] == id_keys(pl.Series(["7.5", "a"]))[0] != 7


@given(st.lists(st.sampled_from([0, 3, 8_191, 8_193, 50_000]), max_size=4), st.sampled_from("CF"))
def test_stored_arrays_come_back_whole_whatever_a_pass_does_to_them(sizes, order):
    arrays, pool = [np.arange(2.0 * n).reshape(n, 2).copy(order) for n in sizes], Disk()
    ((_, held),) = pool.store(lambda: ["an odd length", arrays], [()], 2)
    list(pool.call(lambda loaded: [array.fill(-1) for array in loaded], [(held,)]))
    for found, array in zip(next(pool.fetch([held])), arrays, strict=True):
        np.testing.assert_array_equal(found, array)


@pytest.mark.skipif(sys.platform != "linux", reason="counts open files in /proc")
def test_results_hold_no_files_open():
    pool = Disk()
    stored = pool.store(lambda: [(np.ones(3), np.ones(50_000))], [()] * 50, 1)
    before = len(os.listdir("/proc/self/fd"))
    results = [*pool.fetch([held for (held,) in stored]), *pool.call(lambda v: v[0], stored)]
    assert len(results) == 100
    assert len(os.listdir("/proc/self/fd")) <= before
