"""Tell a network file system, on which processes cannot share an SQLite file."""

from contextlib import suppress
from pathlib import Path

_NETWORK_FILE_SYSTEMS = {"nfs", "nfs4", "cifs", "smb3", "lustre", "gpfs", "ceph", "fuse.sshfs"}


def is_on_network(path: Path, mounts: Path = Path("/proc/self/mounts")) -> bool:
    """Whether a file is on a Windows share, or on a network file system in Linux's `mounts`."""
    kinds = {}
    with suppress(OSError):
        rows = (line.split() for line in mounts.read_text(errors="replace").splitlines())
        kinds = {Path(row[1].replace(r"\040", " ")): row[2] for row in rows}
    kind = next((kinds[folder] for folder in path.parents if folder in kinds), None)
    return kind in _NETWORK_FILE_SYSTEMS or path.drive.startswith("\\\\")
