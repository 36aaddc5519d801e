"""The largest values and models that a bandit takes."""

from regretless.core.errors import InputError

LARGEST = 1e50  # the square of a product of two features must stay finite
MOST_ARMS = 1_000_000
MOST_BYTES = 4 * 2**30
MOST_ROUNDS = 10**15


def check_bytes(size: float, what: str, remedy: str) -> None:
    """Refuse to allocate `size` bytes for `what` if that is over the limit."""
    if size > MOST_BYTES:
        raise InputError(
            f"{what} would take {size / 2**30:,.1f} GB, and the limit is "
            f"{MOST_BYTES / 2**30:g}; {remedy}"
        )
