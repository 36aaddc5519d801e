"""A reward that is named like a harm needs its direction said."""

from regretless.core.errors import InputError
from regretless.logs import Log
from regretless.offline.audit.evidence import names


def check_direction(log: Log) -> None:
    reward = log.columns.roles["reward"]
    if log.options.minimize is None and names.is_harm(reward):
        raise InputError(
            f"{log.source}, column {reward!r}: the name suggests that less is better, but a "
            "reward is maximised. Give minimize=True (--minimize) if less is better, or "
            "minimize=False (--maximize) if more is"
        )
