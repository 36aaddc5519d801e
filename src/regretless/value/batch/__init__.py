"""The machinery of LSTD and LSPI: the equations of a batch, and their solution."""
