"""Tell a file's format by its name, or by its first bytes if the name does not say."""

import os
import re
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
    return suffix_of(path) in PARQUET or _nameless_start(path).startswith(b"PAR1\x15")


def is_json(path: Path) -> bool:
    return suffix_of(path) in JSON or _nameless_start(path).startswith(b'{"')


def is_spark_part(path: Path) -> bool:
    return bool(re.match(r"part-\d+", path.name))


def _nameless_start(path: Path) -> bytes:
    """Hive and Athena give their files no extension, and Dask calls all of its own `0.part`."""
    if path.suffix not in ("", ".part") or not path.is_file():
        return b""
    with path.open("rb") as file:
        return file.read(5)
