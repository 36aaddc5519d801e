"""Grid worlds, drawn as text."""

from collections.abc import Mapping, Sequence
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from regretless.core.checks import check_count, check_fraction
from regretless.core.errors import InputError
from regretless.envs.moves import moves
from regretless.mdp import MDP
from regretless.mdp.checks import check_size, numbers

Layout = int | tuple[int, int] | str | Sequence[str]

_STEPS = {"up": (-1, 0), "right": (0, 1), "down": (1, 0), "left": (0, -1)}


def grid(
    layout: Layout = 5,
    *,
    slip: float = 0.2,
    rewards: Mapping[str, float] | ArrayLike | None = None,
    at_goal: Literal["restart", "stay", "move"] = "restart",
    walls: str = "#",
    keep_walls: bool = False,
) -> MDP:
    """Move up, right, down or left; with probability `slip`, to one side or the other instead.

    `layout` is lines of text in which S is a start (with none, any cell) and G a goal; or a side,
    or (height, width), for an open room with S and G in opposite corners. `rewards` is paid for
    acting in a cell: a dict by letter, by default {"G": 1}, or a height × width array.
    From a goal every action leads to the start, or stays, or moves as from any cell.

    States are the open cells, named (row, column). With `keep_walls` the walls are states too,
    which nothing enters, so that cell row × width + column keeps its number when walls move.

    >>> maze = grid(["S#G", "..."], slip=0)
    >>> maze.states[1], float(maze.hitting_times((0, 2))[0])
    ((0, 2), 4.0)
    """
    letters, slip = _letters(layout), check_fraction("slip", slip)
    if at_goal not in ("restart", "stay", "move"):
        raise InputError(f"at_goal is {at_goal!r}; give 'restart', 'stay' or 'move'")
    free = ~np.isin(letters, list(walls))
    if not free.any():
        raise InputError("the layout is all walls; give it an open cell, such as '.'")
    kept = free | keep_walls
    row, column = np.nonzero(kept)
    here, number = np.arange(len(row)), np.full(letters.shape, -1)
    number[kept] = here
    framed = np.pad(np.where(free, number, -1), 1, constant_values=-1)
    ahead = np.stack([framed[row + 1 + dy, column + 1 + dx] for dy, dx in _STEPS.values()], axis=1)
    goal, first = (letters[kept] == letter for letter in "GS")
    moving = free[kept] & ~(goal & (at_goal != "move"))
    ahead = np.where((ahead >= 0) & moving[:, None], ahead, here[:, None])
    after = ahead[:, [[a, (a + 1) % 4, (a - 1) % 4] for a in range(4)]].reshape(-1, 3)
    matrix = moves(after, np.array([1 - slip, slip / 2, slip / 2]), len(here))
    starts = first if first.any() else free[kept]
    start = starts / starts.sum()
    if at_goal == "restart":
        ending = goal.repeat(4).astype(float)
        restarts = sparse.csr_array(ending[:, None]) @ sparse.csr_array(start[None])
        matrix = sparse.diags_array(1 - ending) @ matrix + restarts
    names = list(zip(row.tolist(), column.tolist(), strict=True))
    return MDP(matrix, _paid(rewards, letters)[kept], start, states=names, actions=list(_STEPS))


def rooms(side: int = 3, across: int = 2, down: int = 2) -> list[str]:
    """A layout for `grid`: square rooms, with a door in the middle of each wall between two.

    >>> rooms(3, 2, 1)
    ['S..#...', '.......', '...#..G']
    """
    for name, count in {"side": side, "across": across, "down": down}.items():
        check_count(name, count, least=1)
    check_size((side + 1) ** 2 * across * down, 4)
    row, column = np.indices((down * (side + 1) - 1, across * (side + 1) - 1)) % (side + 1)
    wall = ((row == side) | (column == side)) & (row != side // 2) & (column != side // 2)
    return ["".join(line) for line in _with_corners(np.where(wall, "#", "."))]


def _with_corners(letters: np.ndarray) -> np.ndarray:
    letters[0, 0], letters[-1, -1] = "S", "G"
    return letters


def _letters(layout: Layout) -> np.ndarray:
    parts = np.array(layout.split() if isinstance(layout, str) else layout, object)
    if parts.ndim == 1 and len(parts) and all(isinstance(line, str) for line in parts):
        lines: list[str] = parts.tolist()
        for place, line in enumerate(lines):
            if len(line) != len(lines[0]):
                raise InputError(
                    f"line {place} of the layout has {len(line)} cells, and line 0 has "
                    f"{len(lines[0])}; make them equally long"
                )
        return np.array([list(line) for line in lines], str)
    sides = parts if parts.shape == (2,) else (layout, layout)
    height, width = (check_count("the grid's side", side, least=1) for side in sides)
    check_size(height * width, 4)
    return _with_corners(np.full((height, width), "."))


def _paid(rewards: Mapping[str, float] | ArrayLike | None, letters: np.ndarray) -> np.ndarray:
    if rewards is None or isinstance(rewards, Mapping):
        paid = np.zeros(letters.shape)
        for letter, reward in ({"G": 1.0} if rewards is None else rewards).items():
            paid[letters == letter] = numbers(reward, f"the reward of {letter!r}")
        return paid
    paid = numbers(rewards, "rewards")
    if paid.shape != letters.shape:
        raise InputError(f"rewards has shape {paid.shape}; give {letters.shape}, one for each cell")
    return paid
