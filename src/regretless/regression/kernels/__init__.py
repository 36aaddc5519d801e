"""The machinery of the regressions: stochastic steps, and the sums of a long batch."""
