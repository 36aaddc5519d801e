"""Optimistic learning in continuous spaces, on cells that it refines as it goes."""

from numbers import Integral, Real
from threading import Lock
from typing import Any, Self

import numpy as np

from regretless.core.checks import check_count
from regretless.core.errors import InputError
from regretless.core.storage import Saveable, stored
from regretless.explore.box import Box, action_space, numbered, outline
from regretless.explore.cells import CELL, HEAD, KINDS, NODE, Map, entry_points, plan, sound
from regretless.explore.memory import (
    DAMAGED,
    MOVE,
    NEVER,
    PAIR,
    tables_from,
    to_columns,
)
from regretless.explore.notes import doubled
from regretless.explore.splitting import cells_of, redraw
from regretless.mdp.checks import LARGEST_REWARD, numbers, reward_bounds

MOST_GRID_PAIRS = 2_000_000
_GROWTH = 1.2  # of the history, between two drawings of the cells
_FIRST_DRAWING = 8


@stored("explore.AdaptiveUCRL")
class AdaptiveUCRL(Saveable):
    """Optimism on a tree of cells (after Ortner and Ryabko 2012, and Sinclair et al. 2020).

    `states` is a box: (low, high), or a Gymnasium `Box`. `actions` is a box too, or a count.
    `simulate` and `play` fill them in. A state outside its box is refused, or with `clip`,
    counted at the edge.

    It maximises the reward over about `horizon` steps, which by default grows with time.
    Termination is worth 0. `optimism` scales the bonus of what was seldom tried. Without
    `reward_range`, it hopes for a reward of 1, or for the highest seen. Cells are refined during
    the first `history` steps, which it keeps. `grid` fixes them instead, at so many parts along
    each axis of the states and of the actions.

    >>> agent = AdaptiveUCRL(states=([0, -1], [1, 1]), actions=3)
    >>> agent.observe([0.5, 0], agent.act([0.5, 0]), -1.0, [0.5, 0.1])
    >>> agent.act([0.5, 0]), agent.steps_
    (1, 1)
    """

    _map: Map | None
    _lock: Lock
    _greedy: tuple[int, Any] = (-1, None)  # the step at which `predict` last planned, and its pairs

    def __init__(
        self,
        *,
        states: Any = None,
        actions: Any = None,
        reward_range: tuple[float, float] | None = None,
        horizon: float | None = None,
        optimism: float = 1.0,
        grid: tuple[int, int] | None = None,
        history: int = 4_000_000,
        clip: bool = False,
        seed: int | None = None,
    ) -> None:
        if horizon is not None and not (isinstance(horizon, Real) and 1 <= float(horizon) <= 1e6):
            raise InputError(f"horizon is {horizon!r}; give a number of steps from 1 to 10⁶")
        if not (isinstance(optimism, Real) and 0 < float(optimism) <= 1e6):
            raise InputError(f"optimism is {optimism!r}; give a positive number, such as 1")
        if grid is not None and not (isinstance(grid, tuple | list) and len(grid) == 2):
            raise InputError(f"grid is {grid!r}; give two counts, for the states and the actions")
        self._options: dict[str, Any] = {
            "horizon": float(horizon or 0),
            "optimism": float(optimism),
            "grid": grid and tuple(check_count("grid", parts, least=1) for parts in grid),
            "history": check_count("history", history, least=1),
            "clip": bool(clip),
            "seed": None if seed is None else check_count("seed", seed),
            "declared": reward_bounds(reward_range),
        }
        self._take(states, actions)
        if self._states and self._actions:
            self._begin(None)
            self._draw_from(seed)

    def act(self, state: Any) -> Any:
        """The action to play now: a number from 0, or an array in the box of actions."""
        states, actions = self._spaces
        point = states.scaled(state, "state", self._options["clip"])
        action = np.empty(1 if isinstance(actions, int) else actions.size)
        with self._lock:
            entry_points()[0](*self._known, point, action)
        return int(action[0]) if isinstance(actions, int) else actions.unscaled(action)

    def observe(
        self, state: Any, action: Any, reward: float, next_state: Any, terminated: bool = False
    ) -> None:
        """Learn from one step, whoever chose its action. A time limit is no termination."""
        (states, actions), clip = self._spaces, self._options["clip"]
        low, high = self._options["declared"] or (-LARGEST_REWARD, LARGEST_REWARD)
        if not (isinstance(reward, Real | np.bool_) and low <= float(reward) <= high):
            raise InputError(
                f"the reward {reward!r} is not in [{low:g}, {high:g}]; correct it or widen "
                "reward_range"
            )
        if not (isinstance(terminated, Integral | np.bool_) and terminated in (0, 1)):
            raise InputError(f"terminated is {terminated!r}; give True or False")
        here = states.scaled(state, "state", clip)
        # What follows a termination is never used, and may lie outside the box.
        there = states.scaled(next_state, "next_state", clip or bool(terminated))
        played = (
            [numbered(action, actions)]
            if isinstance(actions, int)
            else actions.scaled(action, "action", False)
        )
        step = np.concatenate([here, there, played, [float(reward), float(terminated)]])
        with self._lock:
            if entry_points()[1](*self._known, step):
                self._make_room()

    def predict(self, states: Any) -> np.ndarray:
        """For each row of `states`, the action of highest estimated value, with no bonus: of a
        box of actions, the middle of the best part. It learns nothing from the call."""
        box, actions = self._spaces
        given = np.atleast_1d(numbers(states, "states"))
        rows = [box.scaled(state, "state", self._options["clip"]) for state in given]
        with self._lock:
            known = self._known
            if self._greedy[0] != self.steps_:
                now, cells, pairs = known.head.copy(), known.cells.copy(), known.pairs.copy()
                now["optimism"] = 0
                plan(now[0], cells, pairs, known.moves)
                self._greedy = self.steps_, cells["best"]
            best = self._greedy[1][cells_of(known.nodes, np.reshape(rows, (-1, box.size)))]
        middles = known.boxes[best].mean(axis=1)
        if isinstance(actions, int):
            return middles[:, 0].astype(np.int64)
        return np.reshape([actions.unscaled(row) for row in middles], (-1, *actions.low.shape))

    @property
    def steps_(self) -> int:
        return int(self._known.head["time"][0])

    @property
    def rounds_(self) -> int:
        """How often it has swept all its values."""
        return int(self._known.head["rounds"][0])

    @property
    def cells_(self) -> np.ndarray:
        """Cells × (low, high) × axes: the present partition of the states."""
        box, known = self._spaces[0], self._known
        ends = np.tile([[0.0], [1.0]], (len(known.nodes), 1, box.size))
        cells = np.empty((len(known.cells) - 1, 2, box.size))
        for place, (axis, below, cut) in enumerate(known.nodes.tolist()):
            if axis < 0:
                cells[below] = ends[place]
            else:
                ends[below : below + 2] = ends[place]
                ends[below, 1, axis] = ends[below + 1, 0, axis] = cut
        return box.low.reshape(-1) + cells * (box.high - box.low).reshape(-1)

    @property
    def pairs_(self) -> int:
        """How many pairs of a cell and a part of the actions it tells apart."""
        return len(self._known.pairs)

    def __repr__(self) -> str:
        if self._map is None:
            return "AdaptiveUCRL()"
        return f"AdaptiveUCRL(cells={len(self._map.cells) - 1:,}, steps={self.steps_:,})"

    def __getstate__(self) -> dict[str, Any]:
        spaces = [s.ends if isinstance(s, Box) else s for s in (self._states, self._actions)]
        state: dict[str, Any] = {"options": self._options, "spaces": spaces}
        with self._lock:
            if (known := self._map) is not None:
                kept = known.boxes.copy(), known.history[: self.steps_].copy()
                state |= {"tables": to_columns(known[:5]), "arrays": kept}
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        options = dict(state["options"])
        declared, horizon = options.pop("declared"), options.pop("horizon") or None
        AdaptiveUCRL.__init__(self, reward_range=declared, horizon=horizon, **options)
        self._take(*state["spaces"])
        if "tables" in state:
            arrays = (np.array(array, np.float64, order="C") for array in state["arrays"])
            self._map = Map(*tables_from(state["tables"], KINDS), *arrays)
            if not sound(self._map, self._spaces[0].size, *outline(self._spaces[1])):
                raise InputError(DAMAGED)
            self._make_room()

    def _take(self, states: Any, actions: Any) -> None:
        self._states: Box | None = None if states is None else Box.of(states, "states")
        self._actions: Box | int | None = None if actions is None else action_space(actions)
        self._map, self._lock = None, Lock()

    def _fit_to(
        self,
        states: Any,
        actions: Any,
        rewards: tuple[float, float] | None,
        entropy: list[int] | None,
    ) -> None:
        """Take on a world's spaces, unless it has its own, and a stream of random numbers."""
        box, moves = self._states or Box.of(states, "states"), action_space(actions)
        own = self._actions or moves
        if box.size != np.size(states.low if hasattr(states, "low") else states[0]):
            raise InputError(f"the learner's states have {box.size} axes; give a new learner")
        if not (own == moves if isinstance(own, int) else own.lies_in(moves)):
            raise InputError("the learner's actions are not among the world's; give a new learner")
        if self._map is None or not self.steps_:
            self._states, self._actions = box, own
            self._begin(rewards)
            self._draw_from(entropy and [*entropy, self._options["seed"] or 0])

    def _twin(self, entropy: list[int]) -> Self:
        """A copy with a stream of random numbers of its own."""
        twin = object.__new__(type(self))
        vars(twin).update(vars(self), _lock=Lock(), _map=Map(*map(np.copy, self._known)))
        twin._draw_from([*entropy, self._options["seed"] or 0])
        return twin

    def _draw_from(self, entropy: int | list[int] | None) -> None:
        self._known.head["salt"] = np.random.default_rng(entropy).integers(2**62)

    def _begin(self, rewards: tuple[float, float] | None) -> None:
        (states, actions), options = self._spaces, self._options
        count, axes = outline(actions)
        grid = options["grid"]
        if grid and grid[0] ** states.size * (count or grid[1] ** axes) > MOST_GRID_PAIRS:
            raise InputError(f"that grid has over {MOST_GRID_PAIRS:,} pairs; give a coarser one")
        head, root = np.zeros(1, HEAD), np.array([(-1, 0, 0.0)], NODE)
        head["low"], head["high"] = options["declared"] or rewards or (0.0, 1.0)
        head["actions"], head["due"] = (
            count,
            NEVER if grid else min(_FIRST_DRAWING, options["history"]),
        )
        head["horizon"], head["optimism"] = options["horizon"], options["optimism"]
        history = np.zeros((0, 2 * states.size + axes + 2))
        tables = np.zeros(1, CELL), np.zeros(0, PAIR), np.zeros(0, MOVE), np.zeros((0, 2, axes))
        self._map, self._greedy = redraw(Map(head, root, *tables, history), grid), (-1, None)
        self._make_room()

    def _make_room(self) -> None:
        """Redraw the cells if that is due, and see that the next steps fit."""
        known, most = self._known, self._options["history"]
        if (time := self.steps_) >= known.head["due"][0]:
            known = redraw(known, None)
            known.head["due"] = (
                min(int(time * _GROWTH) + _FIRST_DRAWING, most) if time < most else NEVER
            )
        due = int(known.head["due"][0])
        if len(known.history) != (rows := 0 if due == NEVER else due):
            history = np.zeros((rows, known.history.shape[1]))
            history[:time] = known.history[: min(time, rows)]
            known = known._replace(history=history)
        while known.head["used"][0] > len(known.moves) - 2 * len(known.cells):
            known = known._replace(moves=doubled(known.moves))
        self._map = known

    @property
    def _spaces(self) -> tuple[Box, Box | int]:
        if self._states is None or self._actions is None:
            raise InputError(_NO_SPACES)
        return self._states, self._actions

    @property
    def _known(self) -> Map:
        if self._map is None:
            raise InputError(_NO_SPACES)
        return self._map


_NO_SPACES = "this learner does not know its world; give AdaptiveUCRL(states=..., actions=...)"
