import os
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings
from scipy import sparse

import regretless as rl

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def public_data():
    """The folder of public data sets that docs/contributors/benchmarking.md lists."""
    folder = os.environ.get("REGRETLESS_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("REGRETLESS_DATA does not name the folder of public data sets")
    return Path(folder)


@pytest.fixture
def saved(tmp_path):
    """Write text or bytes to a file, and return its path."""

    def save(content, name="log.csv"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


@pytest.fixture
def limit_memory():
    """`rl.memory_limits` for the rest of a test, so that a small log is treated as a large one."""
    with ExitStack() as stack:
        yield lambda **limits: stack.enter_context(rl.memory_limits(**limits))


@pytest.fixture(scope="session")
def contents():
    """All that a log says, in a form that `==` compares."""

    def plain(array):
        return None if array is None else array.tolist()

    def describe(log):
        arrays = (log.rewards, log.actions, log.propensities, log.allowed, log.terminated)
        return log.kind, log.action_labels, log.states.rows(), *map(plain, (log.bounds, *arrays))

    return describe


STORAGES = {
    "dense": np.array,
    "dense32": lambda x: np.array(x, np.float32),
    "csr": sparse.csr_array,
    "binary": lambda x: sparse.csr_array(x != 0, dtype=np.float64),
}


# Each storage compiles kernels of its own, so the quick run keeps to the two usual ones.
FURTHER_STORAGES = [pytest.param(name, marks=pytest.mark.slow) for name in ("dense32", "binary")]


@pytest.fixture(scope="session", params=["dense", "csr", *FURTHER_STORAGES])
def store(request):
    """A function from an array to (a matrix in one storage, the float64 array that it equals)."""

    def convert(array):
        matrix = STORAGES[request.param](np.asarray(array))
        return matrix, np.array(matrix.toarray() if sparse.issparse(matrix) else matrix, float)

    return convert


@pytest.fixture(scope="session")
def _cluster_client():
    from distributed import Client, LocalCluster

    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=2, silence_logs=50, **options) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def client(_cluster_client):
    """Of a scheduler and two worker processes on loopback. A killed worker is started again."""
    _cluster_client.wait_for_workers(2, timeout=60)
    return _cluster_client
