import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def public_data():
    """The folder of public data sets that docs/benchmarks.md lists."""
    folder = os.environ.get("REGRETLESS_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("REGRETLESS_DATA does not name the folder of public data sets")
    return Path(folder)
