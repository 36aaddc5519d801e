"""Ways to spread work: threads, processes, Dask and shards."""
