"""Keep objects usable in a forked child, such as a worker of gunicorn or `multiprocessing`."""

import os
import threading
from collections.abc import Callable
from typing import Self, TypeVar
from weakref import WeakValueDictionary

Owner = TypeVar("Owner")


def after_fork(action: Callable[[], object]) -> None:
    """Run `action` in the child of every later fork. Windows has no forks."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=action)


def each_after_fork(action: Callable[[Owner], object]) -> Callable[[Owner], None]:
    """Return a function that enrols an object, so that `action` runs on it after every fork."""
    owners: WeakValueDictionary[int, Owner] = WeakValueDictionary()
    after_fork(lambda: [action(owner) for owner in list(owners.values())])
    return lambda owner: owners.__setitem__(id(owner), owner)


class Locked:
    """Gives each instance a reentrant `_lock`, also when it is loaded, unpickled or copied.

    A forked child gets a new one, because the thread that held the old one is not there to
    release it. Saving, pickling and copying take the lock.
    """

    _lock: threading.RLock

    def __new__(cls, *arguments: object, **options: object) -> Self:
        instance = super().__new__(cls)
        _new_lock(instance)
        _enrol(instance)
        return instance


def _new_lock(owner: Locked) -> None:
    vars(owner)["_lock"] = threading.RLock()


_enrol = each_after_fork(_new_lock)
