"""Learn sequential decisions from data, on a CPU, with honest error bars."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from regretless.core.errors import InputError as InputError
    from regretless.core.storage import load as load

# Names load on first use, so that `regretless --help` imports neither Numba nor Polars.
_ROOMS = (
    "bandits",
    "control",
    "envs",
    "explore",
    "features",
    "inverse",
    "labelling",
    "mdp",
    "offline",
    "regression",
    "serve",
    "traffic",
    "tune",
    "value",
)
_HOMES = {
    "BanditLog": "logs.bandit",
    "Decider": "serve",
    "Estimate": "core.intervals",
    "InputError": "core.errors",
    "Log": "logs",
    "LogFiles": "logs",
    "Policy": "policies",
    "Transitions": "rows.transitions",
    "act": "offline",
    "compare_bandits": "replaying.contest",
    "evaluate": "offline",
    "hash_table": "features.hashing",
    "hash_text": "features.hashing",
    "improve": "offline",
    "load": "core.storage",
    "memory_limits": "parallel.memory",
    "monitor": "serve",
    "off_policy_values": "replaying.weighting",
    "read_bandit_log": "logs.bandit",
    "read_log": "logs",
    "read_offer": "logs.bandit",
    "replay": "replaying.api",
    "stream_bandit_log": "logs.bandit",
}
__all__ = [*_ROOMS, *_HOMES]  # noqa: PLE0604


def __getattr__(name: str) -> Any:
    if name in _ROOMS:
        return import_module(f"regretless.{name}")
    if name in _HOMES:
        globals()[name] = getattr(import_module(f"regretless.{_HOMES[name]}"), name)
        return globals()[name]
    raise AttributeError(f"module 'regretless' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(__all__)
