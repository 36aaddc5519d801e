"""Read the labellers in files of format 1."""

from regretless.core.schema import State
from regretless.core.seeds import seed_of_format_1

_RENAMED = {
    "_count": "pool_size",
    "_fits": "labels_at_fits",
    "_nearest": "distances",
    "_earlier": "predictions",
}


def labeller_from_format_1(old: State) -> State:
    cost, sampling, seed = old.pop("options")
    fields = {_RENAMED.get(name, name.lstrip("_")): value for name, value in old.items()}
    return fields | {"cost": cost, "sampling": sampling, "seed": seed_of_format_1(seed)}
