"""Small worlds with known answers."""

from regretless.envs.grids import grid, rooms
from regretless.envs.hard_mdps import lower_bound
from regretless.envs.random_mdps import random_mdp
from regretless.envs.rivers import riverswim

__all__ = ["grid", "lower_bound", "random_mdp", "riverswim", "rooms"]
