"""Save, load, pickle and copy objects through one declared schema. Loading runs no stored code.

A class lists what it saves in `_SCHEMA`, in the types of `regretless.core.schema`:

    @stored("control.Agent", upgrades=[agent_from_format_1])
    class Agent(Saveable, Seeded):
        _OPTIONS = {"discount": check_fraction}      # saved too, under their own names
        _SCHEMA = {
            "actions": Field("_actions", Labels("actions")),
            "steps": Field("_steps", COUNT),
            **once_fitted(weights=Array(float, "actions", "width")),
        }

The keys are the names in the file, so renaming an attribute changes only its `Field`. A schema adds
to those of the base classes. Every value is checked against it when it is saved and when it is
loaded, because a checksum shows only that a file is whole, and kernels check no bounds. A part that
is saved only inside other objects derives from `Stored`, and a whole model from `Saveable`.

Hooks. A field's attribute may be a property that converts it. Otherwise, override `_state_to_save`
to return the values by their names in the file, and `_restore` to take them up. `__init__` is not
called on loading, so `_restore` is also the place to rebuild caches, and to `expect` relations that
the types cannot state. Pickling and copying use the same two hooks, and a copy, shallow or deep,
shares nothing with its original.

Kinds. The kind names the class in files for ever, wherever the class moves. To find it, `load`
imports the package that the kind starts with, and then the others.

Migrations. Each object in a file has a version, which is 1 in files of format 1. `upgrades[0]`
turns the fields of version 1 into those of version 2, and so on, so a change to a schema appends
one function. Objects inside the fields are already loaded, and the result is checked like any
other. A room keeps these functions in its `migrations.py`, with `retired` for kinds that are gone.

A class with no `_SCHEMA`, such as a user's own policy, can be pickled and copied but not saved.
"""

import copy
import pkgutil
from collections.abc import Callable, Sequence
from contextlib import nullcontext, suppress
from importlib import import_module
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Self, TypeVar

import numpy as np

from regretless.core.errors import InputError
from regretless.core.files import PathLike
from regretless.core.model_file import Tensors, read_model_file, write_model_file
from regretless.core.options import inherited
from regretless.core.schema import Checked, Record, Schema, SchemaError, State, expect
from regretless.core.seeds import Seeded, check_seed, start_draws

Class = TypeVar("Class", bound=type)
Instance = TypeVar("Instance", bound="Stored")
Upgrade = Callable[[State], State]


class _Kind(NamedTuple):
    name: str
    cls: type
    upgrades: Sequence[Upgrade]


_BY_NAME: dict[str, _Kind] = {}
_BY_CLASS: dict[type, _Kind] = {}
_RECORDS: dict[tuple[type, bool], Record] = {}
_RETIRED: dict[str, Callable[[State], object]] = {}


def stored(kind: str, *, upgrades: Sequence[Upgrade] = ()) -> Callable[[Class], Class]:
    """Let the instances of a class be saved under the name `kind`."""

    def register(cls: Class) -> Class:
        _BY_NAME[kind] = _BY_CLASS[cls] = _Kind(kind, cls, upgrades)
        return cls

    return register


def retired(kind: str, convert: Callable[[State], object] = dict) -> None:
    """Load a kind whose class is gone as `convert(fields)`, by default as a dict of its fields.

    Those are unchecked, so pass them to `restored`, or leave them to the upgrade of their holder.
    """
    _RETIRED[kind] = convert


def stored_kinds() -> dict[type, str]:
    """The kind of each stored class that has been imported."""
    return {cls: kind.name for cls, kind in _BY_CLASS.items()}


class Stored:
    """An object whose state is what its `_SCHEMA` declares."""

    _SCHEMA: ClassVar[Schema]

    def _state_to_save(self) -> State:
        """Return the values by their names in the file. They need not be copies."""
        return _record(type(self)).state_of(self)

    def _restore(self, state: State) -> None:
        """Take up checked values, which nothing else holds, in an instance that is still empty."""
        fields = _record(type(self)).fields
        for name, value in state.items():
            object.__setattr__(self, fields[name].attribute, value)

    def __getstate__(self) -> State:
        if not hasattr(self, "_SCHEMA"):
            return vars(self)
        lock = getattr(self, "_lock", None)
        with lock or nullcontext():
            state = self._state_to_save()
            if isinstance(self, Seeded):
                used = self.seed is not None and "_rng" in vars(self)
                generator = self._rng.bit_generator.state if used else None
                state = state | {"seed": self.seed, "generator": generator}
            return copy.deepcopy(state) if lock else state

    def __setstate__(self, state: State) -> None:
        if not hasattr(self, "_SCHEMA"):
            return vars(self).update(state)
        if not isinstance(self, Seeded):
            return self._restore(state)
        generator, seed = state.pop("generator"), state["seed"]
        start_draws(self, seed)
        vars(self)["_restoring"] = True  # `_restore` may call `__init__`, which sets the seed again
        self._restore(state)
        del vars(self)["_restoring"]
        if seed is None:
            self._reseeded()
        elif generator is not None:
            self._rng.bit_generator.state = generator

    def __copy__(self) -> Self:
        return copy.deepcopy(self)


class Saveable(Stored):
    """A stored object that has a file of its own."""

    def save(self, path: PathLike) -> None:
        """Write this to one file, which `regretless.load` reads."""
        tensors: Tensors = {}
        try:
            tree = _encode(self, tensors)
        except SchemaError as error:
            raise InputError(
                f"cannot save this {type(self).__name__}, as it would not load again ({error}); "
                "learn it again"
            ) from error
        write_model_file(path, tree, tensors)


class UserCode:
    """Holds a user's feature code, which is left out of a file and supplied again to `load`."""

    def __init__(self, code: Any) -> None:
        self.code = code


def load(path: PathLike, *, features: object = None, seed: int | None = None) -> Any:
    """Read what `save` wrote.

    Files hold no code, so a policy learned on your own `features` needs them again here.
    A model that was made with a seed resumes its draws exactly, and one made without draws afresh.
    Give a `seed` to start its draws from that instead.
    """
    file, seed = Path(path).expanduser(), check_seed("seed", seed)
    if not file.is_file():
        raise InputError(f"{path}: no such file; give the path of a saved model")
    try:
        tree, tensors = read_model_file(file)
        decoder = _Decoder(tensors, features)
        model = decoder.decode(tree)
        if type(model) not in _BY_CLASS:
            raise ValueError("it holds no model")
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    except OSError as error:
        raise InputError(f"cannot read {path}: {error}") from error
    except Exception as error:
        raise InputError(
            f"{path} is damaged, or was not saved by regretless ({error}); "
            "restore it from a copy or learn it again"
        ) from error
    if seed is not None:
        # The outermost object is the last to be decoded. It takes the seed, and its parts the next.
        for offset, owner in enumerate(reversed(decoder.seeded)):
            owner._set_option("seed", seed + offset)
    return model


def restored(cls: type[Instance], fields: State) -> Instance:
    """Build an instance from fields as they are in a file of today, after checking them."""
    instance = cls.__new__(cls)
    defaults: State = {"generator": None} if isinstance(instance, Seeded) else {}
    instance.__setstate__(_record(cls, in_file=True).read(defaults | fields, {}))
    return instance


def _record(cls: type, *, in_file: bool = False) -> Record:
    """All the fields of a class. A file also has the state of a seeded object's generator."""
    if (cls, in_file) not in _RECORDS:
        options = {name: Checked(check) for name, check in inherited(cls, "_OPTIONS").items()}
        generator = {"generator": dict | None} if in_file and issubclass(cls, Seeded) else {}
        _RECORDS[cls, in_file] = Record(options | inherited(cls, "_SCHEMA") | generator)
    return _RECORDS[cls, in_file]


def _encode(item: object, tensors: Tensors) -> object:
    """Return `item` as JSON values, and put its arrays into `tensors`."""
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
    if (kind := _BY_CLASS.get(type(item))) is None:
        raise InputError(f"cannot save a {type(item).__name__}; use numbers, text or arrays")
    record = _record(kind.cls, in_file=True)
    record.read(state := record.write(item.__getstate__()), {})
    fields = {name: _encode(part, tensors) for name, part in state.items()}
    return {"kind": kind.name, "version": len(kind.upgrades) + 1, "fields": fields}


class _Decoder:
    """Undoes `_encode`, and lists the objects that draw at random."""

    def __init__(self, tensors: Tensors, features: object) -> None:
        self.tensors, self.features = tensors, features
        self.seeded: list[Seeded] = []

    def decode(self, item: object) -> Any:
        match item:
            case list():
                return [self.decode(part) for part in item]
            case {"tensor": name}:
                return self.tensors[name]
            case {"tuple": parts}:
                return tuple(self.decode(parts))
            case {"dict": pairs}:
                return dict(self.decode(pairs))
            case {"code": _}:
                if self.features is None:
                    raise InputError(
                        "it was learned on your own features, and files hold no code; "
                        "pass them again in Python: regretless.load(path, features=...)"
                    )
                return UserCode(self.features)
            case {"kind": name, "fields": fields, **rest}:
                state = {field: self.decode(part) for field, part in fields.items()}
                instance = _build(name, rest.get("version", 1), state)
                if isinstance(instance, Seeded):
                    self.seeded.append(instance)
                return instance
        return item


def _build(name: str, version: Any, fields: State) -> object:
    _import_kind(name)
    if name in _RETIRED:
        return _RETIRED[name](fields)
    expect(type(version) is int and version >= 1, "a version")
    if name not in _BY_NAME or version > len(_BY_NAME[name].upgrades) + 1:
        raise InputError(f"it holds a {name!r:.80} from a later version; upgrade regretless")
    _, cls, upgrades = _BY_NAME[name]
    for upgrade in upgrades[version - 1 :]:
        fields = upgrade(fields)
    return restored(cls, fields)


def _import_kind(kind: str) -> None:
    if kind in _BY_NAME or kind in _RETIRED:
        return
    found = pkgutil.iter_modules([str(Path(__file__).parents[1])])
    packages = [package.name for package in found if package.ispkg]
    for package in sorted(packages, key=lambda name: name != kind.partition(".")[0]):
        with suppress(ImportError):  # the package of an extra that is not installed
            import_module(f"regretless.{package}")
        if kind in _BY_NAME or kind in _RETIRED:
            return
