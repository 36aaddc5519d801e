"""D4RL's layout: the steps of all episodes end to end, in one array for each quantity."""

import logging

import numpy as np

from regretless.core.errors import InputError
from regretless.tables.table import Table
from regretless.tables.trajectories.hdf5 import Arrays
from regretless.tables.trajectories.steps import (
    Parts,
    Trajectories,
    as_flags,
    is_whole_scalar,
    per_step,
)
from regretless.tables.wording import listed

notes = logging.getLogger("regretless")


def read_d4rl(arrays: Arrays) -> Table:
    source, keys = str(arrays.path), list(arrays.file)
    ending = "terminations" if "terminations" in keys else "terminals"
    cut = next((key for key in ("timeouts", "truncations") if key in keys), None)
    if missing := [
        key for key in ("observations", "actions", "rewards", ending) if key not in keys
    ]:
        raise InputError(
            f"{source} has no {listed(missing)}, only {listed(keys) or 'nothing'}; write an array "
            "each of observations, actions, rewards, terminals and timeouts, as D4RL does"
        )
    rewards = per_step(arrays.read("rewards"), "rewards", source)

    def read(key: str) -> np.ndarray:
        if len(values := arrays.read(key)) != len(rewards):
            raise InputError(
                f"{source}: {key!r} has {len(values):,} entries, but 'rewards' has "
                f"{len(rewards):,}; give each array one for each step"
            )
        return values

    def parts(key: str, name: str) -> Parts:
        return {column: read(part) for column, part in arrays.parts(key, name).items()}

    observations = parts("observations", "observation")
    terminated = as_flags(read(ending), ending, source)
    truncated = as_flags(read(cut), cut, source) if cut else np.zeros_like(terminated)
    if cut == "timeouts" and truncated.sum() > 1 and terminated[truncated].all():
        notes.warning("%s marks every time-out as terminal too; they are read as time-outs", source)
        terminated = terminated & ~truncated
    if "next_observations" in keys:
        jumps = _jumps(observations, parts("next_observations", "observation"), source)
        if cut and (unmarked := int((jumps & ~(terminated | truncated)[:-1]).sum())):
            notes.warning(
                "%s: %d steps are not followed by their next_observations, so episodes are cut "
                "off there",
                *(source, unmarked),
            )
        truncated[:-1] |= jumps
    elif cut is None:
        notes.warning(
            "%s has neither timeouts nor next_observations, so episodes end only at terminals; "
            "add timeouts if a time limit also ended some",
            source,
        )
    ends = np.append(np.flatnonzero((terminated | truncated)[:-1]) + 1, len(rewards))
    lengths, actions = np.diff(ends, prepend=0), parts("actions", "action")
    steps = Trajectories(source, lengths, observations, actions, rewards, terminated, truncated)
    return steps.table([name for name, part in observations.items() if is_whole_scalar(part)])


def _jumps(observations: Parts, following: Parts, source: str) -> np.ndarray:
    """For each step but the last, whether the next row starts elsewhere than it led."""
    shapes = [{name: p.shape for name, p in parts.items()} for parts in (observations, following)]
    if shapes[0] != shapes[1] or not observations:
        raise InputError(f"{source}: next_observations is not shaped like observations; correct it")
    jumps = []
    for name, part in observations.items():
        starts, reached = part[1:], following[name][:-1]
        if part.dtype.kind == reached.dtype.kind == "f":
            coarser = min(part.dtype, reached.dtype)
            with np.errstate(over="ignore", invalid="ignore"):
                starts, reached = (x.astype(coarser, copy=False) for x in (starts, reached))
                differs = (starts != reached) & ~(np.isnan(starts) & np.isnan(reached))
        else:
            differs = starts != reached
        jumps.append(differs.any(axis=tuple(range(1, part.ndim))))
    return np.logical_or.reduce(jumps)
