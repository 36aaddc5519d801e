import os

import numpy as np
import pytest
from serve.servers import scratch_store

import regretless as rl


@pytest.fixture
def postgres(tmp_path, request):
    """A new store on the server that `.ci/postgres` starts."""
    if "REGRETLESS_POSTGRES" not in os.environ:
        assert not request.config.getoption("--all-extras"), "run this under .ci/postgres"
        pytest.skip("REGRETLESS_POSTGRES does not name a server")
    with scratch_store("postgres", tmp_path) as url:
        yield url


@pytest.fixture
def sqlite(tmp_path):
    return str(tmp_path / "decisions.db")


@pytest.fixture(params=["sqlite", "postgres"])
def database(request):
    """A new store of each kind."""
    return request.getfixturevalue(request.param)


@pytest.fixture
def bandit():
    return rl.bandits.EpsilonGreedy(arms=["a", "b", "c"], exploration=0.3)


@pytest.fixture(scope="session")
def policy():
    """It prefers "b" where x is positive, and "c" elsewhere."""
    rng = np.random.default_rng(0)
    x, action = rng.normal(size=900), rng.choice(["a", "b", "c"], 900)
    reward = (action == np.where(x > 0, "b", "c")) + rng.normal(0, 0.3, 900)
    log = rl.read_log({"x": x, "action": action, "reward": reward, "propensity": [1 / 3] * 900})
    return rl.improve(log, exploration=0.3).policy
