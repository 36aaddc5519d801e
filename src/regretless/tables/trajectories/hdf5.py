"""Arrays from an HDF5 file."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from regretless.core.errors import InputError
from regretless.core.extras import require
from regretless.tables.trajectories.steps import check_size
from regretless.tables.wording import first_line

_DEEPEST = 32  # links may lead in a circle


class Arrays:
    """An open file, which counts the values that it hands out."""

    def __init__(self, file: Any, path: Path) -> None:
        self.file, self.path, self.values = file, path, 0
        self.h5py = require("h5py", "hdf5")

    def parts(self, key: str, name: str) -> dict[str, str]:
        """The arrays at or below `key`, by the names of their columns."""
        if key not in self.file:
            raise InputError(f"{self.path} has no {key!r}; write the data set again")
        node = self.file[key]
        if not isinstance(node, self.h5py.Group) or key.count("/") > _DEEPEST:
            return {name: key}
        found: dict[str, str] = {}
        for child in node:
            found |= self.parts(f"{key}/{child}", f"{name}.{child.removeprefix('_index_')}")
        return found

    def read(self, key: str) -> np.ndarray:
        # h5py's low level, as a data set may have a million small arrays.
        array = self.h5py.h5d.open(self.file.id, key.encode())
        shape, dtype = array.shape, array.dtype
        is_text = dtype.kind in "OS" and self.h5py.check_string_dtype(dtype)
        if not shape or not (is_text or dtype.kind in "biuf"):
            raise InputError(
                f"{self.path}: {key!r} is no array of numbers or text; write it as one"
            )
        width = int(np.prod(shape[1:], dtype=float))
        self.values += shape[0] * max(width, 1) * -(-dtype.itemsize // 8)
        check_size(str(self.path), self.values, width)
        if array.get_offset() is None and not array.get_storage_size() and shape[0] * width:
            self._check_links(key)
        if is_text:
            return self.file[key].asstr("utf-8")[()]
        values = np.empty(shape, dtype)
        array.read(self.h5py.h5s.ALL, self.h5py.h5s.ALL, values)
        return values

    def _check_links(self, key: str) -> None:
        """HDF5 gives zeros for an array whose values stand in a file that is gone."""
        array = self.file[key]
        for link in array.virtual_sources() if array.is_virtual else ():
            if not (self.path.parent / link.file_name).exists():
                raise InputError(f"{self.path}: {key!r} stands in {link.file_name}; restore that")


@contextmanager
def opened(path: Path) -> Iterator[Arrays]:
    h5py = require("h5py", "hdf5")
    try:
        with h5py.File(path, "r") as file:
            yield Arrays(file, path)
    except InputError:
        raise
    except (OSError, KeyError, ValueError, TypeError, RuntimeError, OverflowError) as error:
        raise InputError(
            f"cannot read {path} as HDF5: {first_line(error)}; restore it from a copy"
        ) from error
