"""Polars waits for ever in a forked process, if the parent had started its threads."""

import sys
from threading import Thread

from regretless.core.errors import InputError
from regretless.core.forks import after_fork

_PATIENCE = 1.0  # seconds


class _Process:
    """What is known of Polars in this process."""

    is_suspect = False
    probe: Thread | None = None


def polars_may_hang() -> bool:
    """Whether this process was forked from one that had imported Polars."""
    return _Process.is_suspect


def polars_hangs() -> bool:
    """Polars does not say whether it has lost its threads, so try one small query, once."""
    if _Process.is_suspect and _Process.probe is None:
        _Process.probe = Thread(target=_query, daemon=True)
        _Process.probe.start()
        _Process.probe.join(_PATIENCE)
    return _Process.probe is not None and _Process.probe.is_alive()


def check_polars() -> None:
    """Raise where a job on tables would hang."""
    if polars_hangs():
        raise InputError(
            "this process was forked after its parent had used Polars, which then cannot work; "
            'start workers with multiprocessing.get_context("spawn"). Policies and bandits do '
            "still answer here"
        )


def _query() -> None:
    import polars as pl

    # Frames and scans of files have separate pools of threads, and either may be lost.
    pl.DataFrame({"x": [2, 1]}).select(pl.col("x").sort() + 1)
    pl.scan_csv(b"x\n1\n").collect()


def _forked() -> None:
    _Process.is_suspect, _Process.probe = "polars" in sys.modules, None


after_fork(_forked)
