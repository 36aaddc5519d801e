import pytest
from traffic.streets import make_scenario


@pytest.fixture(scope="session")
def town(tmp_path_factory):
    pytest.importorskip("libsumo")
    return make_scenario(tmp_path_factory.mktemp("a town"))
