"""A reward that is named like a harm needs its direction said."""

from regretless.core.errors import InputError
from regretless.logs.options import LogOptions
from regretless.offline.audit import names


def check_direction(source: str, reward: str, options: LogOptions) -> None:
    if options.minimize is None and names.is_harm(reward):
        raise InputError(
            f"{source}, column {reward!r}: the name suggests that less is better, but a reward is "
            "maximised. Give minimize=True (--minimize) if less is better, or minimize=False "
            "(--maximize) if more is"
        )
