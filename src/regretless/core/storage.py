"""Models as safetensors files: arrays as tensors, all else as JSON. Loading runs no stored code."""

import hashlib
import json
import math
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import safetensors
import safetensors.numpy

from regretless.core.errors import InputError
from regretless.core.files import PathLike, replacing

FORMAT = 1

Class = TypeVar("Class", bound=type)
_CLASSES: dict[str, type] = {}
_KINDS: dict[type, str] = {}


def stored(kind: str) -> Callable[[Class], Class]:
    """Let instances be saved under `kind`: "room.Name", where importing the room defines it.

    An instance is its `__getstate__()`, by default its attributes: arrays, numbers, text, None,
    other stored instances, and lists, tuples and dicts of these. A class that hands its arrays to
    kernels checks their shapes in `__setstate__`, or in a method `_check_loaded(fits)`, which only
    `load` calls: a checksum shows that a file is whole, not that `save` wrote it.
    """

    def register(cls: Class) -> Class:
        _CLASSES[kind], _KINDS[cls] = cls, kind
        return cls

    return register


class Saveable:
    """Gives a `stored` class its `save`."""

    def save(self, path: PathLike) -> None:
        """Write this to one file, which `regretless.load` reads."""
        tensors: dict[str, np.ndarray] = {}
        model = json.dumps(_encode(self, tensors))
        metadata = {"regretless": str(FORMAT), "model": model, "sha256": _checksum(model, tensors)}
        with replacing(path) as draft:
            draft.write_bytes(safetensors.numpy.save(tensors, metadata))


def load(path: PathLike, *, features: Any = None) -> Any:
    """Read what `save` wrote.

    Files hold no code, so a policy learned on your own `features` needs them again here.
    """
    file = Path(path).expanduser()
    if not file.is_file():
        raise InputError(f"{path}: no such file; give the path of a saved model")
    try:
        with safetensors.safe_open(file, framework="numpy") as opened:
            metadata = opened.metadata() or {}
            if int(metadata["regretless"]) > FORMAT:
                raise InputError(
                    f"it has format {metadata['regretless']}, and this regretless reads up to "
                    f"{FORMAT}; upgrade regretless"
                )
            tensors = {name: opened.get_tensor(name) for name in opened.keys()}  # noqa: SIM118
        if metadata["sha256"] != _checksum(metadata["model"], tensors):
            raise ValueError("its checksum does not match")
        model = _decode(json.loads(metadata["model"]), tensors, features)
        if type(model) not in _KINDS:
            raise ValueError("it holds no model")
        return model
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    except OSError as error:
        raise InputError(f"cannot read {path}: {error}") from error
    except Exception as error:
        raise InputError(
            f"{path} is damaged, or was not saved by regretless ({error}); "
            "restore it from a copy or learn it again"
        ) from error


class UserCode:
    """Holds a user's feature code, which is left out of a file and supplied again to `load`."""

    def __init__(self, code: Any) -> None:
        self.code = code


class Fits:
    """Checks that the parts of a loaded instance belong together."""

    def __init__(self) -> None:
        self.sizes: dict[str, int] = {}

    def __call__(self, holds: object, part: str) -> None:
        if not holds:
            raise ValueError(f"{part} does not fit the rest")

    def array(self, array: Any, *shape: int | str, dtype: Any = float, finite: bool = True) -> None:
        """An axis that is given by name must have the same size, above 0, wherever it occurs."""
        self(isinstance(array, np.ndarray) and array.ndim == len(shape), "an array")
        self(array.dtype == dtype and (not finite or np.isfinite(array).all()), "an array")
        for size, wanted in zip(array.shape, shape, strict=True):
            if isinstance(wanted, str):
                wanted = self.sizes.setdefault(wanted, size or 1)
            self(size == wanted, f"an array of shape {array.shape}")

    def labels(self, labels: Any, count: int) -> None:
        self(isinstance(labels, list | tuple) and len(set(labels)) == count, "a list of labels")
        self(len(labels) == count, "a list of labels")
        numbers = (isinstance(label, int | float) and not math.isnan(label) for label in labels)
        self(all(isinstance(label, str) for label in labels) or all(numbers), "a label")


def _checksum(model: str, tensors: dict[str, np.ndarray]) -> str:
    digest = hashlib.sha256(model.encode())
    for name, tensor in sorted(tensors.items()):
        digest.update(f"{name} {tensor.dtype} {tensor.shape}".encode())
        digest.update(tensor.reshape(-1).view(np.uint8).data)
    return digest.hexdigest()


def _encode(item: Any, tensors: dict[str, np.ndarray]) -> Any:
    if isinstance(item, np.generic):
        return item.item()
    if item is None or isinstance(item, str | int | float):
        return item
    if isinstance(item, np.ndarray):
        name = str(len(tensors))
        tensors[name] = np.asarray(item, order="C")
        return {"tensor": name}
    if isinstance(item, list):
        return [_encode(part, tensors) for part in item]
    if isinstance(item, tuple):
        return {"tuple": _encode(list(item), tensors)}
    if isinstance(item, dict):
        return {"dict": _encode([list(pair) for pair in item.items()], tensors)}
    if isinstance(item, UserCode):
        return {"code": "features"}
    if type(item) not in _KINDS:
        raise InputError(f"cannot save a {type(item).__name__}; use numbers, text or arrays")
    state = item.__getstate__() or {}
    fields = {name: _encode(part, tensors) for name, part in state.items()}
    return {"kind": _KINDS[type(item)], "fields": fields}


def _decode(item: Any, tensors: dict[str, np.ndarray], features: Any) -> Any:
    match item:
        case list():
            return [_decode(part, tensors, features) for part in item]
        case {"tensor": name}:
            return tensors[name]
        case {"tuple": parts}:
            return tuple(_decode(parts, tensors, features))
        case {"dict": pairs}:
            return dict(_decode(pairs, tensors, features))
        case {"code": _}:
            if features is None:
                raise InputError(
                    "it was learned on your own features, and files hold no code; "
                    "pass them again in Python: regretless.load(path, features=...)"
                )
            return UserCode(features)
        case {"kind": kind, "fields": fields}:
            import_module(f"regretless.{kind.partition('.')[0].lstrip('_')}")
            instance: Any = object.__new__(_CLASSES[kind])
            state = {name: _decode(part, tensors, features) for name, part in fields.items()}
            getattr(instance, "__setstate__", vars(instance).update)(state)
            fits = Fits()
            for name, value in vars(instance).items():  # no field may hide a method
                fits(callable(value) or not callable(getattr(type(instance), name, None)), name)
            if hasattr(instance, "_check_loaded"):
                instance._check_loaded(fits)
            return instance
    return item
