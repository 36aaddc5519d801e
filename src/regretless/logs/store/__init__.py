"""The database in which a `Decider` keeps its decisions, and how that is read as a log."""

from regretless.logs.store.sources import is_store

__all__ = ["is_store"]
