"""Work on data that is cut into shards: in memory, on a scratch disk, or on a Dask cluster."""

from regretless.parallel.shards.passes import Shards, add, others
from regretless.parallel.shards.pools import Disk, Held, Pool
from regretless.parallel.shards.remote import Cluster
from regretless.parallel.shards.shuffle import regroup

__all__ = ["Cluster", "Disk", "Held", "Pool", "Shards", "add", "others", "regroup"]
