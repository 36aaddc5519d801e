"""Saved models with one part changed, and a checksum to match."""

from functools import partial
from itertools import islice

import kinds
import numpy as np

from regretless.core.model_file import read_model_file, write_model_file

VALUES = (None, -1, 0, 7, 10**12, 10**30, 0.5, 1e308, float("nan"), "x", [], {"tensor": "0"})


def other_trees(node, path=""):
    """Each change to the JSON below `node`, as its description and the new node."""
    for value in VALUES:
        yield f"{path}={value}", value
    if isinstance(node, dict):
        for key, part in node.items():
            yield f"{path}/{key} dropped", {k: v for k, v in node.items() if k != key}
            for change, new in other_trees(part, f"{path}/{key}"):
                yield change, node | {key: new}
    elif isinstance(node, list) and node:
        yield f"{path} shorter", node[:-1]
        yield f"{path} longer", node + node[-1:]
        for place, part in enumerate(node[:20]):
            for change, new in other_trees(part, f"{path}/{place}"):
                yield change, [*node[:place], new, *node[place + 1 :]]


@np.errstate(all="ignore")
def cast(array, dtype):
    return np.asarray(array).astype(dtype)


def other_arrays(array):
    for axis, size in enumerate(array.shape):
        for name, places in {
            "empty": [],
            "shorter": range(size - 1),
            "longer": [0] * 2 * size,
        }.items():
            yield f"{name} on axis {axis}", array.take(np.array(places, int), axis)
    yield from {"flat": array.ravel(), "deeper": array[None], "scalar": np.array(1.0)}.items()
    for dtype in (bool, np.int8, np.uint64, np.float16, np.float64):
        yield dtype.__name__, cast(array, dtype)
    for value in (0, -1, 10**9, *((np.nan, np.inf, 1e300) if array.dtype.kind == "f" else ())):
        yield f"all {value}", cast(np.full(array.shape, value), array.dtype)
        for place in range(array.size) if array.size < 25 else (0, 1, -1):
            changed = array.copy()
            changed.flat[place] = cast(value, array.dtype)
            yield f"[{place}]={value}", changed


def forgeries(path):
    tree, tensors = read_model_file(path)
    for change, new in other_trees(tree):
        yield change.replace("/fields", ""), new, tensors
    for name, array in sorted(tensors.items()):
        for change, new in other_arrays(array):
            yield f"tensor {name} {array.shape} {change}", tree, tensors | {name: new.copy()}


def forge(path, tree, tensors):
    write_model_file(path, tree, tensors)


def cases(args):
    def run(kind, tree, tensors):
        forge(path := args.folder / "model.rl", tree, tensors)
        kinds.answers(kind, kinds.load(path))

    for kind in kinds.KINDS:
        if kind.startswith(tuple(args.only or [""])) and kinds.file(kind).suffix == ".rl":
            every = islice(forgeries(kinds.file(kind)), 0, None, args.every)
            for change, tree, tensors in every:
                yield f"{kind} {change}", partial(run, kind, tree, tensors)
