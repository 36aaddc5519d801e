import pytest


@pytest.fixture(scope="session")
def town(tmp_path_factory):
    from traffic_streets import make_scenario  # it needs SUMO, and the other tests do not

    return make_scenario(tmp_path_factory.mktemp("a town"))
