import pytest


@pytest.fixture
def saved(tmp_path):
    """Write text or bytes to a file, and return its path."""

    def save(content, name="log.csv"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


@pytest.fixture(scope="session")
def contents():
    """All that a log says, in a form that `==` compares."""

    def plain(array):
        return None if array is None else array.tolist()

    def describe(log):
        arrays = (log.rewards, log.actions, log.propensities, log.allowed, log.terminated)
        return log.kind, log.action_labels, log.states.rows(), *map(plain, (log.bounds, *arrays))

    return describe
