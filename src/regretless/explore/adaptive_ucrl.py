"""Optimistic learning in continuous spaces, on cells that it refines as it goes."""

from collections.abc import Callable
from functools import cached_property, partial
from numbers import Real
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from regretless.compiled.records import pinned
from regretless.core.checks import (
    Check,
    check_count,
    check_flag,
    check_number,
    check_positive,
    optional,
)
from regretless.core.errors import InputError
from regretless.core.schema import Field, Schema, State
from regretless.core.storage import stored
from regretless.explore import migrations
from regretless.explore.common.agent import Agent
from regretless.explore.common.counts import MOVE, NEVER, doubled
from regretless.explore.continuous.box import ScaledBox, Space, action_shape, action_space, numbered
from regretless.explore.continuous.cells import (
    CELL,
    CLOCK,
    MODEL_SCHEMA,
    NODE,
    PAIR,
    CellModel,
    check_model,
    choose,
    count_step,
    plan,
)
from regretless.explore.continuous.splitting import cells_of, redraw
from regretless.mdp.checks import LARGEST_REWARD, numbers

MOST_GRID_PAIRS = 2_000_000
_GROWTH = 1.2  # of the history, between two drawings of the cells
_FIRST_DRAWING = 8


def _check_grid(name: str, grid: object) -> tuple[int, ...]:
    if not (isinstance(grid, tuple | list) and len(grid) == 2):
        raise InputError(f"{name} is {grid!r}; give two counts, for the states and the actions")
    return tuple(check_count(name, parts, least=1) for parts in grid)


@stored("explore.AdaptiveUCRL", upgrades=[migrations.adaptive_ucrl_from_format_1])
class AdaptiveUCRL(Agent):
    """Optimism on a tree of cells (after Ortner and Ryabko 2012, and Sinclair et al. 2020).

    `states` is a box: (low, high), or a Gymnasium `Box`. `actions` is a box too, or a count.
    `simulate` and `play` fill them in. A state outside its box is refused, or with `clip`,
    counted at the edge.

    It maximises the reward over about `horizon` steps, which by default grows with time.
    Termination is worth 0. `optimism` scales the bonus of what was seldom tried. Without
    `reward_range`, it hopes at first for far more than it has seen, in whatever units, and searches
    about twice as long. Cells are refined during the first `history` steps, which it keeps. `grid`
    fixes them instead, at so many parts along each axis of the states and of the actions.

    >>> agent = AdaptiveUCRL(states=([0, -1], [1, 1]), actions=3)
    >>> agent.observe([0.5, 0], agent.act([0.5, 0]), -1.0, [0.5, 0.1])
    >>> agent.act([0.5, 0]), agent.steps_
    (1, 1)
    """

    _OPTIONS: ClassVar[dict[str, Check]] = {
        "horizon": optional(partial(check_number, least=1, most=1e6)),
        "optimism": partial(check_positive, most=1e6),
        "grid": optional(_check_grid),
        "history": partial(check_count, least=1),
        "clip": check_flag,
    }
    _SCHEMA: ClassVar[Schema] = {
        "states": tuple[np.ndarray, np.ndarray] | None,
        "actions": tuple[np.ndarray, np.ndarray] | int | None,
        "model": Field("_model", MODEL_SCHEMA, fitted=True),
    }

    _model: CellModel
    _greedy = -1, np.zeros(0, np.int64)  # the step at which `predict` last planned, and its pairs

    def __init__(
        self,
        *,
        states: Space = None,
        actions: Space = None,
        reward_range: tuple[float, float] | None = None,
        horizon: float | None = None,
        optimism: float = 1.0,
        grid: tuple[int, int] | None = None,
        history: int = 4_000_000,
        clip: bool = False,
        seed: int | None = None,
    ) -> None:
        self.reward_range, self.horizon, self.optimism = reward_range, horizon, optimism
        self.grid, self.history, self.clip, self.seed = grid, history, clip, seed
        self._set_spaces(states, actions)
        if self._states and self._actions:
            self._begin(None)

    def act(self, state: ArrayLike) -> int | np.ndarray:
        """The action to play now: a number from 0, or an array in the box of actions."""
        states, actions = self._spaces
        point = states.scaled(state, "state", self.clip)
        action = np.empty(1 if isinstance(actions, int) else actions.size)
        with self._lock:
            self._choose(point, action)
        return int(action[0]) if isinstance(actions, int) else actions.unscaled(action)

    def observe(
        self,
        state: ArrayLike,
        action: ArrayLike,
        reward: float,
        next_state: ArrayLike,
        terminated: bool = False,
    ) -> None:
        """Learn from one step, whoever chose its action. A time limit is no termination."""
        (states, actions), clip = self._spaces, self.clip
        low, high = self.reward_range or (-LARGEST_REWARD, LARGEST_REWARD)
        if not (isinstance(reward, Real | np.bool_) and low <= float(reward) <= high):
            raise InputError(
                f"the reward {reward!r} is not in [{low:g}, {high:g}]; correct it or widen "
                "reward_range"
            )
        terminated = check_flag("terminated", terminated)
        here = states.scaled(state, "state", clip)
        # What follows a termination is never used, and may lie outside the box.
        there = states.scaled(next_state, "next_state", clip or terminated)
        played = (
            [numbered(action, actions)]
            if isinstance(actions, int)
            else actions.scaled(action, "action", False)
        )
        step = np.concatenate([here, there, played, [float(reward), float(terminated)]])
        with self._lock:
            if self._count_step(step):
                self._make_room()

    def predict(self, states: ArrayLike) -> np.ndarray:
        """For each row of `states`, the action of highest estimated value, with no bonus: of a
        box of actions, the middle of the best part. It learns nothing from the call."""
        box, actions = self._spaces
        given = np.atleast_1d(numbers(states, "states"))
        rows = [box.scaled(state, "state", self.clip) for state in given]
        with self._lock:
            model = self._known
            if self._greedy[0] != self.steps_:
                clock, cells, pairs = model.clock.copy(), model.cells.copy(), model.pairs.copy()
                clock["optimism"] = 0
                plan(clock[0], cells, pairs, model.moves)
                self._greedy = self.steps_, cells["best"]
            best = self._greedy[1][cells_of(model.nodes, np.reshape(rows, (-1, box.size)))]
        middles = model.boxes[best].mean(axis=1)
        if isinstance(actions, int):
            return middles[:, 0].astype(np.int64)
        return np.reshape([actions.unscaled(row) for row in middles], (-1, *actions.low.shape))

    @property
    def steps_(self) -> int:
        return int(self._known.clock["time"][0])

    @property
    def rounds_(self) -> int:
        """How often it has swept all its values."""
        return int(self._known.clock["rounds"][0])

    @property
    def cells_(self) -> np.ndarray:
        """Cells × (low, high) × axes: the present partition of the states."""
        box, model = self._spaces[0], self._known
        ends = np.tile([[0.0], [1.0]], (len(model.nodes), 1, box.size))
        cells = np.empty((len(model.cells) - 1, 2, box.size))
        for place, (axis, below, cut) in enumerate(model.nodes.tolist()):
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
        if not hasattr(self, "_model"):
            return "AdaptiveUCRL()"
        return f"AdaptiveUCRL(cells={len(self._model.cells) - 1:,}, steps={self.steps_:,})"

    def _apply_option(self, name: str) -> None:
        if name not in ("clip", "optimism", "horizon"):
            super()._apply_option(name)
        elif hasattr(self, "_model"):
            with self._lock:
                self._pass_on_options()

    def _pass_on_options(self) -> None:
        clock, self._greedy = self._model.clock, type(self)._greedy
        clock["horizon"], clock["optimism"], clock["deadline"] = self.horizon or 0, self.optimism, 0

    def _state_to_save(self) -> State:
        spaces = {"states": self._states, "actions": self._actions}
        state = {name: getattr(self, name) for name in self._OPTIONS}
        state |= {name: getattr(space, "ends", space) for name, space in spaces.items()}
        if hasattr(self, "_model"):
            state["model"] = self._model._replace(history=self._model.history[: self.steps_])
        return state

    def _restore(self, state: State) -> None:
        self._set_spaces(state.pop("states"), state.pop("actions"))
        super()._restore(state)
        if "model" in state:
            check_model(self._model, self._spaces[0].size, *action_shape(self._spaces[1]))
            self._make_room()

    def _set_spaces(self, states: Space, actions: Space) -> None:
        self._states = None if states is None else ScaledBox.of(states, "states")
        self._actions = None if actions is None else action_space(actions)

    def _fit_to(self, states: Space, actions: Space, rewards: tuple[float, float] | None) -> bool:
        """Take on a world's spaces, unless it has its own; return whether it has no past."""
        box, moves = self._states or ScaledBox.of(states, "states"), action_space(actions)
        own = self._actions or moves
        if box.size != np.size(states.low if hasattr(states, "low") else states[0]):
            raise InputError(f"the learner's states have {box.size} axes; give a new learner")
        if not (own == moves if isinstance(own, int) else own.lies_in(moves)):
            raise InputError("the learner's actions are not among the world's; give a new learner")
        if hasattr(self, "_model") and self.steps_:
            return False
        self._states, self._actions = box, own
        self._begin(rewards)
        return True

    def _begin(self, rewards: tuple[float, float] | None) -> None:
        (states, actions), grid, rewards = self._spaces, self.grid, self.reward_range or rewards
        count, axes = action_shape(actions)
        if grid and grid[0] ** states.size * (count or grid[1] ** axes) > MOST_GRID_PAIRS:
            raise InputError(f"that grid has over {MOST_GRID_PAIRS:,} pairs; give a coarser one")
        clock, root = np.zeros(1, CLOCK), np.array([(-1, 0, 0.0)], NODE)
        clock["low"], clock["high"] = rewards or (0.0, 1.0)
        clock["actions"], clock["guessing"] = count, rewards is None
        clock["due"] = NEVER if grid else min(_FIRST_DRAWING, self.history)
        history = np.zeros((0, 2 * states.size + axes + 2))
        tables = np.zeros(1, CELL), np.zeros(0, PAIR), np.zeros(0, MOVE), np.zeros((0, 2, axes))
        self._model = redraw(CellModel(clock, root, *tables, history), grid)
        self._pass_on_options()
        self._reseeded()
        self._make_room()

    def _make_room(self) -> None:
        """Redraw the cells if that is due, and see that the next steps fit."""
        model, most = self._known, self.history
        if (time := self.steps_) >= model.clock["due"][0]:
            model = redraw(model, None)
            model.clock["due"] = (
                min(int(time * _GROWTH) + _FIRST_DRAWING, most) if time < most else NEVER
            )
        due = int(model.clock["due"][0])
        if len(model.history) != (rows := 0 if due == NEVER else due):
            history = np.zeros((rows, model.history.shape[1]))
            history[:time] = model.history[: min(time, rows)]
            model = model._replace(history=history)
        while model.clock["used"][0] > len(model.moves) - 2 * len(model.cells):
            model = model._replace(moves=doubled(model.moves))
        self._model = model
        self._unbind()

    @cached_property
    def _choose(self) -> Callable[[np.ndarray, np.ndarray], None]:
        return pinned(partial(choose, self._known), np.zeros(0), np.zeros(0))

    @cached_property
    def _count_step(self) -> Callable[[np.ndarray], bool]:
        return pinned(partial(count_step, self._known), np.zeros(0))

    @property
    def _spaces(self) -> tuple[ScaledBox, ScaledBox | int]:
        if self._states is None or self._actions is None:
            raise InputError(_NO_SPACES)
        return self._states, self._actions

    @property
    def _known(self) -> CellModel:
        if not hasattr(self, "_model"):
            raise InputError(_NO_SPACES)
        return self._model


_NO_SPACES = "this learner does not know its world; give AdaptiveUCRL(states=..., actions=...)"
