"""A `Decider` behind HTTP."""

from regretless.serve.web.app import DecisionApp

__all__ = ["DecisionApp"]
