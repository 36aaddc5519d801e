import json
import sys

import numpy as np
import pytest

from regretless import InputError, envs
from regretless.cli import main
from regretless.explore import PSRL, UCRL, AdaptiveUCRL, Explorer, simulate

RIVERS = [envs.riverswim(), envs.riverswim(flipped=True)]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("learner", "world"),
    [
        (PSRL(), RIVERS[0]),
        (UCRL(changes="detect"), RIVERS),
        (Explorer(), RIVERS[0]),
        (AdaptiveUCRL(), envs.continuous_riverswim()),
    ],
    ids=["psrl", "detect", "explorer", "adaptive"],
)
def test_a_cluster_gives_the_local_results(client, learner, world):
    here, there = (simulate(learner, world, 2000, runs=21, client=c) for c in (None, client))
    for name in ("curves", "gap_curves", "visits", "reward"):
        np.testing.assert_array_equal(getattr(there, name), getattr(here, name))
    resumed = [simulate(run.learner, world, 500).curves for run in (here, there)]
    np.testing.assert_array_equal(*resumed)


def test_the_command_runs_on_the_workers(client, monkeypatch, capsys):
    def explore(*flags):
        words = ["regretless", "explore", "riverswim", "--steps", "2000", "--json"]
        monkeypatch.setattr(sys, "argv", [*words, *flags])
        with pytest.raises(SystemExit):
            main()
        return json.loads(capsys.readouterr().out)

    def done():
        return sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values())

    before = done()
    assert explore("--scheduler", client.scheduler.address) == explore()
    assert done() >= before + 20


def test_an_address_is_no_client():
    with pytest.raises(InputError, match="client is"):
        simulate(UCRL(), RIVERS, client="a scheduler")
