import os
import sys

import pytest

pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform != "linux", reason="needs prlimit")]


@pytest.fixture
def faults():
    import uvicorn  # noqa: F401
    from serve import faults

    return faults


def test_a_killed_server_loses_and_doubles_nothing(faults, tmp_path, database):
    audit = faults.kills(tmp_path, database, 4)
    assert audit.refused and (audit.lost, audit.doubled) == (0, 0)


def test_a_full_disk_loses_and_doubles_nothing(faults, tmp_path, sqlite):
    audit = faults.full_disks(tmp_path, sqlite, 2)
    assert audit.refused and (audit.lost, audit.doubled) == (0, 0)


def test_a_database_that_drops_its_connections_loses_and_doubles_nothing(
    faults, tmp_path, postgres
):
    import psycopg

    def drop():  # only this store's, as other tests share the server
        query = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = %s"
        with psycopg.connect(os.environ["REGRETLESS_POSTGRES"]) as connection:
            assert connection.execute(query, [postgres.rpartition("=")[2]]).fetchall()

    audit = faults.database_crashes(tmp_path, postgres, 3, drop)
    assert (audit.lost, audit.doubled) == (0, 0)
