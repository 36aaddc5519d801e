"""The exact posterior of a shared, per-arm or hybrid linear model, for LinUCB and LinTS."""
