"""What Gymnasium's wrappers make of a toy-text table.

A wrapper may be any code. So each outcome of the table is played through a copy of the wrappers,
and what comes out is noted. Random play then checks that nothing else, such as the past or chance,
has a say.
"""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np

from regretless.core.errors import InputError

if TYPE_CHECKING:
    from gymnasium import Env

Row = tuple[float, int, float, bool]  # probability, next state, reward, terminated
Table = dict[tuple[int, int], list[Row]]  # by state and action

_CHECKED_STEPS = 5000
# Gymnasium's wrappers that only check, record or draw. A time limit is no part of a model.
_HARMLESS = {
    *("OrderEnforcing", "PassiveEnvChecker", "TimeLimit", "RecordEpisodeStatistics"),
    *("RecordVideo", "RenderCollection", "HumanRendering"),
}


def through_wrappers(env: "Env", table: Table, states: int) -> tuple[Table, np.ndarray]:
    """The table with the wrappers' actions, rewards and ends, and each state's observation.

    Where observations are not whole numbers, such as one-hot rows, states keep their numbers.
    """
    layers, layer = [], env
    while layer is not getattr(layer, "unwrapped", layer):
        layers.append(layer)
        layer = layer.env  # type: ignore[attr-defined]
    changing = [w for w in layers if not (_is_gymnasiums(w) and type(w).__name__ in _HARMLESS)]
    if not changing:
        return table, np.arange(states)
    with _refusing(", ".join(type(wrapper).__name__ for wrapper in changing)):
        stand_in = _StandIn(layer, table)
        with stand_in.in_place():
            # The copy skips the harmless wrappers, which may write files or open windows.
            swaps = {id(layer): layer}
            for wrapper in reversed(layers):
                inner = swaps[id(wrapper.env)]
                swaps[id(wrapper)] = copy.deepcopy(wrapper, swaps) if wrapper in changing else inner
            return _read_through(swaps[id(env)], stand_in, states)


def check_table(core: "Env", table: Table) -> None:
    """Refuse an environment whose own `step` strays from its table, as a subclass's may."""
    if not hasattr(core, "unwrapped") or _is_gymnasiums(getattr(core, "step", None)):
        return
    with _refusing(type(core).__name__):
        env, generator = copy.deepcopy(core), np.random.default_rng(0)
        try:
            state = env.reset(seed=0)[0]
            env.step(0)
        except NotImplementedError:  # it is a table and nothing more
            return
        state = env.reset()[0]
        for _ in range(_CHECKED_STEPS if (state, 0) in table else 0):
            action = int(generator.integers(len(core.P[state])))  # type: ignore[attr-defined]
            after, reward, terminated, truncated, _ = env.step(action)
            if (after, reward, terminated) not in [row[1:] for row in table[state, action]]:
                raise ValueError(f"state {state}, action {action} paid {reward} and led to {after}")
            state = env.reset()[0] if terminated or truncated else after


class _StandIn:
    """Takes the place of the inner environment's `reset` and `step`, and plays chosen outcomes."""

    def __init__(self, core: Any, table: Table) -> None:
        self.core, self.table = core, table
        self.state, self.outcome = 0, 0
        self.played: list[list[Row]] = []  # the rows of each inner action since it was emptied

    @contextmanager
    def in_place(self) -> Iterator[None]:
        before = vars(self.core).copy()
        self.core.reset, self.core.step = self._reset, self._step
        try:
            yield
        finally:
            vars(self.core).clear()
            vars(self.core).update(before)

    def _reset(self, **_: object) -> tuple[int, dict[str, float]]:
        self.core.s = self.state
        return self.state, {"prob": 1.0}

    def _step(self, action: int) -> tuple[int, float, bool, bool, dict[str, float]]:
        if self.core.s != self.state:
            raise ValueError("it sets the state itself")
        self.played.append(rows := self.table[self.state, int(action)])
        chance, self.state, reward, terminated = rows[self.outcome % len(rows)]
        self.core.s, self.core.lastaction = self.state, action
        return self.state, reward, terminated, False, {"prob": chance}


def _read_through(env: "Env", stand_in: _StandIn, states: int) -> tuple[Table, np.ndarray]:
    actions: Any = env.action_space
    if type(actions).__name__ != "Discrete":
        raise ValueError(f"its actions are {actions}, and not Discrete")
    space: Any = env.observation_space
    numbered = type(space).__name__ == "Discrete"

    def number(observation: object) -> int:
        return int(observation - space.start) if numbered else stand_in.state

    def reset(state: int) -> int:
        stand_in.state = state
        return number(env.reset()[0])

    def step(action: int, outcome: int) -> tuple[Row, bool]:
        stand_in.outcome, stand_in.played = outcome, []
        seen, reward, terminated, truncated, _ = env.step(action + int(actions.start))
        if len(stand_in.played) != 1 or number(seen) != observations[stand_in.state]:
            raise ValueError("a step through it is not one step of the table")
        rows = stand_in.played[0]
        row = rows[outcome % len(rows)][0], stand_in.state, float(reward), bool(terminated)
        return row, bool(terminated or truncated)

    observations = [reset(state) for state in range(states)]
    if sorted(observations) != list(range(states)):
        raise ValueError("its observations do not tell the states apart")
    table: Table = {}
    for state, action in np.ndindex(states, int(actions.n)):
        rows = table[state, action] = []
        while not rows or len(rows) < len(stand_in.played[0]):
            reset(state)
            rows.append(step(action, len(rows))[0])
    generator, over = np.random.default_rng(0), True
    for _ in range(_CHECKED_STEPS):
        if over:
            reset(int(generator.integers(states)))
        rows = table[stand_in.state, action := int(generator.integers(actions.n))]
        found, over = step(action, outcome := int(generator.integers(len(rows))))
        if found != rows[outcome]:
            raise ValueError("it depends on earlier steps, or on chance")
    return table, np.array(observations)


@contextmanager
def _refusing(name: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # the user's code, run on a stand-in, may raise anything
        raise InputError(
            f"the table `P` does not describe {name} ({error}); give the environment without it, "
            "write the model with MDP.from_function, or learn it by acting with explore.play"
        ) from error


def _is_gymnasiums(thing: object) -> bool:
    return getattr(thing, "__module__", "").startswith("gymnasium.")
