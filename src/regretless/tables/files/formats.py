"""Tell a file's format by its name."""

import os
from pathlib import Path

from regretless.tables.files.contents import is_packed

PARQUET = (".parquet", ".pq")
JSON_LINES = (".jsonl", ".ndjson")
JSON = (*JSON_LINES, ".json")
WORKBOOK = (".xlsx", ".xlsm")
HDF5 = (".hdf5", ".h5")
TABLES = (".csv", ".tsv", *PARQUET, *JSON, *WORKBOOK, *HDF5)
FOREIGN = (
    *(".xls", ".xlsb", ".ods", ".zip", ".bz2", ".xz", ".zst", ".tar", ".snappy", ".lz4"),
    *(".pkl", ".npy", ".npz", ".feather", ".arrow", ".orc", ".avro", ".db", ".sqlite", ".rl"),
)
MINARI_METADATA, MINARI_STEPS = "metadata.json", "main_data.hdf5"


def suffix_of(path: Path) -> str:
    """The extension in lower case, less any `.gz`."""
    return (path.with_suffix("") if is_packed(path) else path).suffix.lower()


def holds_trajectories(path: Path) -> bool:
    """Whether this is HDF5, or the file that stands for a Minari data set."""
    if path.name == MINARI_METADATA and os.access(path, os.R_OK) and path.is_file():
        return b'"total_episodes"' in path.read_bytes()
    return suffix_of(path) in HDF5


def is_parquet(path: Path) -> bool:
    """Hive and Athena give their files no extension."""
    if path.suffix or not path.is_file():
        return suffix_of(path) in PARQUET
    with path.open("rb") as file:
        return file.read(5) == b"PAR1\x15"
