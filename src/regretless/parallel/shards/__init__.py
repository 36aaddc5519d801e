"""Work on data that is cut into shards: in memory, on a scratch disk, or on a Dask cluster."""

from regretless.parallel.shards.lazy import Lazy, PerShard, Shard, lazy, named
from regretless.parallel.shards.passes import ALONE, Shards, Shared
from regretless.parallel.shards.pools import Disk, Held, Pool
from regretless.parallel.shards.remote import Cluster
from regretless.parallel.shards.shuffle import regroup

__all__ = [
    "ALONE",
    "Cluster",
    "Disk",
    "Held",
    "Lazy",
    "PerShard",
    "Pool",
    "Shard",
    "Shards",
    "Shared",
    "lazy",
    "named",
    "regroup",
]
