"""Data sets of offline reinforcement learning, as tables: Minari's, and D4RL-style HDF5."""
