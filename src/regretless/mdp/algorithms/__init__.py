"""The compiled algorithms under the solvers: Bellman sweeps, graph searches and partitions."""
