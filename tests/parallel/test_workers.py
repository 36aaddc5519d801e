"""Every job that spreads out takes `workers` and `client`."""

import inspect
import threading

import pytest

import regretless as rl
from regretless.parallel.threads import spread, using_workers

JOBS = [rl.evaluate, rl.improve, rl.act, rl.replay, rl.compare_bandits]
JOBS += [rl.explore.simulate, rl.traffic.compare]


@pytest.mark.parametrize("job", JOBS)
def test_the_arguments_are_the_same(job):
    parameters = inspect.signature(job).parameters
    assert parameters["workers"].default is parameters["client"].default is None


def test_one_worker_is_the_calling_thread():
    with using_workers(1):
        assert spread(lambda *ends: threading.get_ident(), 8, cost=1e9) == [threading.get_ident()]


@pytest.mark.parametrize("options", [{"workers": 0}, {"workers": 2, "client": object()}])
def test_bad_workers_are_refused(options):
    with pytest.raises(rl.InputError, match="workers is"):
        rl.explore.simulate(rl.explore.UCRL(), rl.envs.riverswim(), 10, **options)


@pytest.mark.slow
def test_traffic_on_a_cluster_gives_the_local_delays(client):
    grid, rules = rl.traffic.Grid("2x2", seconds=60), {"queue": rl.traffic.LongestQueue()}
    here, there = (rl.traffic.compare(grid, rules, runs=2, client=c) for c in (None, client))
    assert there.delay("queue") == here.delay("queue")
