"""The safetensors file of a model: arrays as tensors, and all else as JSON, under one checksum."""

import hashlib
import json
from pathlib import Path

import numpy as np
import safetensors
import safetensors.numpy

from regretless.core.errors import InputError
from regretless.core.files import PathLike, replacing

FORMAT = 2

Tensors = dict[str, np.ndarray]

# safetensors caps its header at 100 MB, so longer JSON than this goes into a tensor of bytes.
_LONGEST_IN_HEADER = 1_000_000


def write_model_file(path: PathLike, tree: object, tensors: Tensors) -> None:
    """Write a tree of JSON values and the arrays that it names, whole or not at all."""
    model = json.dumps(tree)
    metadata = {"regretless": str(FORMAT), "sha256": _checksum(model, tensors)}
    if len(model) <= _LONGEST_IN_HEADER:
        metadata["model"] = model
    else:
        tensors = tensors | {"model": np.frombuffer(model.encode(), np.uint8)}
    try:
        contents = safetensors.numpy.save(tensors, metadata)
    except safetensors.SafetensorError as error:
        raise InputError(
            f"cannot write {path}: a model file cannot hold these {len(tensors):,} arrays "
            f"({error}); save a smaller model"
        ) from error
    with replacing(path) as draft:
        draft.write_bytes(contents)


def read_model_file(path: Path) -> tuple[object, Tensors]:
    """Return the tree and the arrays of a file whose checksum matches."""
    with safetensors.safe_open(path, framework="numpy") as opened:
        metadata = opened.metadata() or {}
        if int(metadata["regretless"]) > FORMAT:
            raise InputError(
                f"it has format {metadata['regretless']}, and this regretless reads up to "
                f"{FORMAT}; upgrade regretless"
            )
        tensors = {name: opened.get_tensor(name) for name in opened.keys()}  # noqa: SIM118
    model = metadata.get("model") or tensors.pop("model").tobytes().decode()
    if metadata["sha256"] != _checksum(model, tensors):
        raise ValueError("its checksum does not match")
    return json.loads(model), tensors


def _checksum(model: str, tensors: Tensors) -> str:
    digest = hashlib.sha256(model.encode())
    for name, tensor in sorted(tensors.items()):
        digest.update(f"{name} {tensor.dtype} {tensor.shape}".encode())
        digest.update(tensor.reshape(-1).view(np.uint8).data)
    return digest.hexdigest()
