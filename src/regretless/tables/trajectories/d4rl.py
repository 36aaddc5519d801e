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

_JUMP = 4  # times a move that nine steps in ten stay within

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
        truncated, limit = _time_outs(observations, terminated)
        found = (
            f"at terminals, and after {limit} steps, where observations jump"
            if limit
            else "only at terminals"
        )
        notes.warning(
            "%s has neither timeouts nor next_observations, so episodes end %s; "
            "add timeouts if that is wrong",
            *(source, found),
        )
    ends = np.append(np.flatnonzero((terminated | truncated)[:-1]) + 1, len(rewards))
    lengths, actions = np.diff(ends, prepend=0), parts("actions", "action")
    steps = Trajectories(source, lengths, observations, actions, rewards, terminated, truncated)
    return steps.table([name for name, part in observations.items() if is_whole_scalar(part)])


def _time_outs(observations: Parts, terminated: np.ndarray) -> tuple[np.ndarray, int]:
    """Find a time limit, or 0, by the jump that the observation makes at each reset."""
    jumps, count = np.zeros_like(terminated), len(terminated)
    for part in (p for p in observations.values() if p.dtype.kind == "f" and count > 1):
        moves = np.abs(np.diff(np.nan_to_num(part.reshape(count, -1), posinf=0, neginf=0), axis=0))
        usual = np.quantile(moves, 0.9, axis=0)
        jumps[:-1] |= ((moves > _JUMP * usual) & (usual > 0)).any(axis=1)
    ends = np.flatnonzero(jumps | terminated)
    limit = int(np.bincount(np.diff(ends, prepend=-1)[~terminated[ends]], minlength=1).argmax())
    last_end = np.maximum.accumulate(np.where(terminated, np.arange(count), -1))
    due = ((np.arange(count) - last_end) % max(limit, 1) == 0) & ~terminated
    is_limit = limit >= 10 and (due & jumps).sum() >= max(3, due.sum() / 2)
    return due & is_limit, limit * is_limit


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
