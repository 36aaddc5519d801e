"""Tell the layouts apart."""

from pathlib import Path

from regretless.tables.files.formats import MINARI_METADATA
from regretless.tables.table import Table
from regretless.tables.trajectories.d4rl import read_d4rl
from regretless.tables.trajectories.hdf5 import opened
from regretless.tables.trajectories.minari import read_minari


def read_trajectories(path: Path) -> Table:
    if path.name != MINARI_METADATA:
        with opened(path) as arrays:
            if "episode_0" not in arrays.file and "episode_1" not in arrays.file:
                return read_d4rl(arrays)
    return read_minari(path)
