"""Make decisions inside a running product, join their rewards, and watch the gain."""

from regretless.logs.store.database import StoreError
from regretless.serve.decider import Decider
from regretless.serve.monitoring import VersionGain, Watch, monitor
from regretless.serve.requests import Decision, UnknownDecision

__all__ = [
    "Decider",
    "Decision",
    "StoreError",
    "UnknownDecision",
    "VersionGain",
    "Watch",
    "monitor",
]
