"""Work in other processes on this machine, which can be killed and never outlive their parent."""

from regretless.parallel.processes.children import Child, ChildFailed, Children, deadline, ending
from regretless.parallel.processes.pool import WorkerProcesses, process_executor

__all__ = [
    "Child",
    "ChildFailed",
    "Children",
    "WorkerProcesses",
    "deadline",
    "ending",
    "process_executor",
]
