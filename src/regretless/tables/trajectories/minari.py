"""Minari's layouts: a group of an HDF5 file, or a folder of Arrow or Parquet, for each episode.

The files are read directly, because Minari's loader may import and run the environment they name.
"""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from regretless.core.errors import InputError
from regretless.tables.files.formats import MINARI_METADATA, MINARI_STEPS
from regretless.tables.table import Table
from regretless.tables.trajectories.hdf5 import Arrays, opened
from regretless.tables.trajectories.steps import (
    Parts,
    Trajectories,
    as_flags,
    check_size,
    is_whole_scalar,
    per_step,
)
from regretless.tables.wording import first_line

_SPACES = {"observations": "observation", "actions": "action"}
_OUTCOMES = ("rewards", "terminations", "truncations")


def read_minari(path: Path) -> Table:
    """`path` is a data set's metadata, or its HDF5 file."""
    metadata = _Metadata(path.with_name(MINARI_METADATA))
    if path.name == MINARI_METADATA and metadata.format != "hdf5":
        return _table(list(_arrow_episodes(path.parent, metadata)), metadata, str(path.parent))
    with opened(path.with_name(MINARI_STEPS) if path.name == MINARI_METADATA else path) as arrays:
        episodes = list(_hdf5_episodes(arrays, metadata))
    return _table(episodes, metadata, str(arrays.path))


class _Metadata:
    """Before version 0.5, Minari wrote no such file."""

    def __init__(self, path: Path) -> None:
        self.kinds: dict[str, str] = {}  # each part of a space, with its type
        try:
            fields = json.loads(path.read_bytes()) if path.exists() else {}
            self.format = str(fields.get("data_format", "hdf5"))
            self.episodes, self.steps = (
                int(fields[key]) if key in fields else None
                for key in ("total_episodes", "total_steps")
            )
            for name in _SPACES.values():
                if f"{name}_space" in fields:
                    self._note(json.loads(fields[f"{name}_space"]), name)
        except (ValueError, KeyError, TypeError, AttributeError, RuntimeError, OverflowError) as e:
            raise InputError(f"{path} is damaged ({first_line(e)}); restore it from a copy") from e
        if self.format not in ("hdf5", "arrow", "parquet"):
            raise InputError(
                f"{path} names the format {self.format!r}; give hdf5, arrow or parquet"
            )
        if images := [name for name, kind in self.kinds.items() if kind == "image"]:
            raise InputError(f"{path.parent}: {images[0]!r} is an image; reduce it to features")

    def _note(self, space: dict[str, Any], name: str) -> None:
        if space["type"] in ("Dict", "Tuple"):
            parts = space["subspaces"]
            for key, part in parts.items() if space["type"] == "Dict" else enumerate(parts):
                self._note(part, f"{name}.{key}")
        else:
            sides = space.get("shape", ())[:2]  # from this size on, Minari stores JPEG
            is_image = space.get("dtype") == "uint8" and len(sides) == 2 and min(sides) >= 32
            self.kinds[name] = "image" if is_image else space["type"]


def _hdf5_episodes(arrays: Arrays, metadata: _Metadata) -> Iterator[Parts]:
    keys = {name: name for name in _OUTCOMES}
    for key, name in _SPACES.items():
        found = arrays.parts(f"episode_0/{key}", name)
        keys |= {column: part.removeprefix("episode_0/") for column, part in found.items()}
    for episode in range(max(len(arrays.file), metadata.episodes or 0)):
        if f"episode_{episode}" not in arrays.file:
            raise InputError(f"{arrays.path} lacks episode {episode}; restore it from a copy")
        yield {name: arrays.read(f"episode_{episode}/{key}") for name, key in keys.items()}


def _arrow_episodes(folder: Path, metadata: _Metadata) -> Iterator[Parts]:
    """An episode's last row holds only its final observation; the rest of it is padding."""
    scan, values = pl.scan_ipc if metadata.format == "arrow" else pl.scan_parquet, 0
    present = sum(path.name.isdecimal() for path in folder.iterdir())
    for episode in range(max(present, metadata.episodes or 0)):
        path = folder / str(episode) / f"part-0.{metadata.format}"
        try:
            rows = scan(path, glob=False, hive_partitioning=False)
            frame = rows.select(*_SPACES, *_OUTCOMES).collect()
        except (OSError, pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
            raise InputError(
                f"cannot read {path}: {first_line(error)}; restore it from a copy"
            ) from error
        parts: Parts = {}
        for column in frame:
            steps = column if column.name == "observations" else column[:-1]
            parts |= _leaves(steps, _SPACES.get(column.name, column.name), path)
        check_size(str(folder), values := values + sum(part.size for part in parts.values()))
        yield parts


def _leaves(column: pl.Series, name: str, path: Path) -> Iterator[tuple[str, np.ndarray]]:
    if column.dtype == pl.Struct:
        for field in column.struct.fields:
            yield from _leaves(column.struct.field(field), f"{name}.{field}", path)
        return
    leaf = column.dtype.inner if isinstance(column.dtype, pl.Array) else column.dtype
    if column.has_nulls() or not (leaf.is_numeric() or leaf in (pl.Boolean, pl.String)):
        raise InputError(f"{path}: {name!r} is no array of numbers or text; write it as one")
    yield name, column.to_numpy()


def _table(episodes: list[Parts], metadata: _Metadata, source: str) -> Table:
    if not episodes or not all(name in episodes[0] for name in _OUTCOMES):
        raise InputError(f"{source} has no episodes of rewards; record some")
    first, lengths = episodes[0], np.array([len(parts.get("rewards", ())) for parts in episodes])
    seen = sorted((name for name in first if name.startswith("observation")), key=_place)
    for episode, (parts, length) in enumerate(zip(episodes, lengths, strict=True)):
        for name, model in first.items():
            shape = (int(length) + (name in seen), *model.shape[1:])
            part = parts.get(name, np.empty(0))
            if part.shape != shape or (part.dtype.kind == "O") != (model.dtype.kind == "O"):
                raise InputError(
                    f"{source}, episode {episode}: {name!r} holds {part.dtype} of shape "
                    f"{part.shape}, not {model.dtype} of shape {shape}; write the data set again"
                )
    if metadata.steps not in (None, lengths.sum()):
        raise InputError(
            f"{source} has {lengths.sum():,} steps, but its metadata counts {metadata.steps:,}; "
            "restore it from a copy"
        )

    def joined(name: str) -> np.ndarray:
        return np.concatenate([p.pop(name)[:n] for p, n in zip(episodes, lengths, strict=True)])

    taken = sorted((name for name in first if name.startswith("action")), key=_place)
    observations, actions = ({name: joined(name) for name in names} for names in (seen, taken))
    rewards = per_step(joined("rewards"), "rewards", source)
    terminated, truncated = (as_flags(joined(name), name, source) for name in _OUTCOMES[1:])
    guesses = {name: "Discrete" for name, part in observations.items() if is_whole_scalar(part)}
    discrete = [
        name for name, kind in (guesses | metadata.kinds).items() if "Discrete" in str(kind)
    ]
    return Trajectories(
        source, lengths, observations, actions, rewards, terminated, truncated
    ).table(discrete)


def _place(name: str) -> list[str]:
    """One order of the parts in every storage, with a tuple's tenth after its second."""
    return [key.zfill(9) if key.isdecimal() else key for key in name.split(".")]
