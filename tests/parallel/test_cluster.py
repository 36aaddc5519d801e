from itertools import count, islice

import numpy as np
import pytest

from regretless.parallel.cluster import ClusterLost, DaskExecutor


def test_results_come_in_order_and_tuples_are_not_taken_for_tasks(client):
    dask, large = DaskExecutor(client), np.arange(50_000)
    endless = ((abs, -k) for k in count())
    found = dask.in_order(lambda pair: large[pair[0](pair[1])], endless)
    assert list(islice(found, 20)) == list(range(20))
    assert dask.submit(len, (abs, -1)).result() == 2


def test_a_tasks_own_error_comes_back(client):
    with pytest.raises(ZeroDivisionError):
        list(DaskExecutor(client).in_order(lambda k: 1 / k, [1, 0]))


def test_a_lost_scheduler_is_named(client):
    with type(client)(client.scheduler.address, set_as_default=False) as own:
        dask = DaskExecutor(own)
    with pytest.raises(ClusterLost):
        list(dask.in_order(abs, [1]))
