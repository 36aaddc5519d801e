"""Control from a batch: learn action values, and the policy that is greedy for them."""

from regretless.control.controller import Controller, learn
from regretless.control.experience import collect
from regretless.control.lspi import LSPI
from regretless.control.lstdq import LSTDQ

__all__ = ["LSPI", "LSTDQ", "Controller", "collect", "learn"]
