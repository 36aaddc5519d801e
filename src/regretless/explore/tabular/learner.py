"""What every learner of an unknown finite MDP does: act, observe, save and resume."""

import operator
from collections.abc import Callable
from functools import cached_property, partial
from numbers import Real
from typing import ClassVar, NamedTuple, TypedDict

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from regretless.compiled.records import pinned
from regretless.core.checks import check_count
from regretless.core.errors import InputError
from regretless.core.schema import Field, Schema, State
from regretless.explore.common.agent import Agent
from regretless.explore.common.counts import doubled
from regretless.explore.tabular import skills
from regretless.explore.tabular.model import (
    IMPOSSIBLE,
    MODEL_SCHEMA,
    NO_ROOM,
    TabularModel,
    blank_model,
    check_model,
    planned_action,
)
from regretless.explore.tabular.world import Outline
from regretless.mdp import MDP
from regretless.mdp.checks import Names, allowed_pairs

MOST_PAIRS = 20_000_000
LONGEST_RUN = 10**15  # a cap on options that count steps, so that no kernel's arithmetic overflows


class WorldOptions(TypedDict, total=False):
    """The keywords that every tabular learner passes on to `Learner`."""

    states: int | None
    actions: int | None
    allowed: ArrayLike | None
    reward_range: tuple[float, float] | None
    seed: int | None


class Kernels(NamedTuple):
    """A method's three kernels, with the learner's tables and options already given."""

    plan: partial[int]  # from a state to an action, once `planned_action` has none
    observe: partial[int]  # from a state, action, scaled reward and next state, as `count_step`
    run: partial[None]  # takes steps in a world, with a scorecard and the world's generator


class Learner(Agent):
    """The base of the learners whose states and actions are whole numbers from 0.

    To go step by step, give `states` and `actions`; `simulate` and `play` fill them in.
    `allowed` (S × A) leaves actions out; a state with none is one that never occurs.
    Rewards must lie in `reward_range`, by default (0, 1).
    """

    _SCHEMA: ClassVar[Schema] = {"model": Field("_model", MODEL_SCHEMA, fitted=True)}
    _JUMPS: ClassVar[int] = 1  # of each pair

    _model: TabularModel
    _low: float
    _high: float
    _states = _actions = 0  # until it knows its world

    def __init__(
        self,
        *,
        states: int | None = None,
        actions: int | None = None,
        allowed: ArrayLike | None = None,
        reward_range: tuple[float, float] | None = None,
        seed: int | None = None,
    ) -> None:
        self.reward_range, self.seed = reward_range, seed
        if any(given is not None for given in (states, actions, allowed)):
            if states is None and actions is None and allowed is not None and np.ndim(allowed) == 2:
                states, actions = np.shape(allowed)
            shape = check_count("states", states, least=1), check_count("actions", actions, least=1)
            check_size(*shape)
            self._begin(Outline(allowed_pairs(allowed, Names(*map(range, shape))), (0.0, 1.0)))

    def act(self, state: int) -> int:
        """The action to play now."""
        if type(state) is not int or not 0 <= state < self._states:
            state = self._place("state", state, self._states)
        with self._lock:
            action = self._planned_action(state)
            if action == -1:
                action = self._plan(state)
        if action < 0:
            self._check_occurs("state", state)
        return action

    def observe(self, state: int, action: int, reward: float, next_state: int) -> None:
        """Learn from one step, whoever chose its action. After a termination, `next_state` is
        the first state of the next episode."""
        if type(state) is not int or not 0 <= state < self._states:
            state = self._place("state", state, self._states)
        if type(action) is not int or not 0 <= action < self._actions:
            action = self._place("action", action, self._actions)
        if type(next_state) is not int or not 0 <= next_state < self._states:
            next_state = self._place("next_state", next_state, self._states)
        if type(reward) is not float and isinstance(reward, Real | np.bool_):
            reward = float(reward)
        if type(reward) is not float or not self._low <= reward <= self._high:
            raise InputError(
                f"state {state}, action {action}: the reward {reward!r} is not in "
                f"[{self._low:g}, {self._high:g}]; correct it or widen reward_range"
            )
        scaled = (reward - self._low) / (self._high - self._low)
        with self._lock:
            while (outcome := self._observe(state, action, scaled, next_state)) == NO_ROOM:
                self._make_room()
        if outcome == IMPOSSIBLE:
            self._check_occurs("next_state", next_state)
            raise InputError(f"state {state} does not allow action {action}; correct `allowed`")

    @property
    def steps_(self) -> int:
        """How many steps it has observed."""
        return int(self._known.clock["time"][0])

    @property
    def rounds_(self) -> int:
        """How often it has planned."""
        return int(self._known.clock["rounds"][0])

    @property
    def policy_(self) -> np.ndarray:
        """The action it means to play in each state; −1 in a state that never occurs."""
        return self._known.states["action"].copy()

    @property
    def visits_(self) -> np.ndarray:
        """How often each pair was tried, S × A."""
        return self._column("visits")

    @property
    def rewards_(self) -> np.ndarray:
        """The mean reward seen, S × A; NaN for a pair never tried."""
        visits = np.where(self.visits_ > 0, self.visits_, np.nan)
        return self._unscaled(self._column("first") + self._column("total") / visits)

    @property
    def counts_(self) -> sparse.csr_array:
        """How often each move was seen, (S·A, S)."""
        pairs = self._known.pairs
        indptr = np.concatenate([[0], pairs["length"].cumsum()])
        places = np.repeat(pairs["begin"] - indptr[:-1], pairs["length"]) + np.arange(indptr[-1])
        seen = self._model.moves[places]
        entries = seen["count"].copy(), seen["after"].copy(), indptr
        return sparse.csr_array(entries, shape=(len(pairs), self._states)).sorted_indices()

    def estimated_mdp(self) -> MDP:
        """The model seen so far, in which only the pairs that were tried are allowed.

        In a state never acted in, action 0 stays put and pays the least of the range.
        """
        return self._model_of(self.counts_, None)

    def _model_of(self, counts: sparse.csr_array, start: int | None) -> MDP:
        unseen = np.flatnonzero(np.diff(counts.indptr[:: self._actions]) == 0)
        stays = np.ones(len(unseen)), (unseen * self._actions, unseen)
        rewards = np.nan_to_num(self.rewards_, nan=self._low)
        return MDP.from_counts(counts + sparse.csr_array(stays, counts.shape), rewards, start)

    def route(self, goal: object) -> np.ndarray:
        """The quickest way known to a state, or to any in a list, as S × A probabilities."""
        return skills.route(self.estimated_mdp(), self._fallback(), goal)

    def solve(self, rewards: ArrayLike, discount: float = 0.99) -> np.ndarray:
        """The best policy known for other rewards, (S,) or S × A, as S × A probabilities."""
        return skills.solve(self.estimated_mdp(), self._fallback(), rewards, discount)

    def _fallback(self) -> skills.Fallback:
        """Where it knows nothing to the purpose, a policy plays at random."""
        allowed = self._allowed
        allowed[~allowed.any(axis=1), 0] = True
        return skills.Fallback(allowed / allowed.sum(axis=1)[:, None], self.visits_.sum(axis=1) > 0)

    def __repr__(self) -> str:
        sizes = f"states={self._states}, actions={self._actions}" if self._states else ""
        return f"{type(self).__name__}({sizes}{f', steps={self.steps_:,}' if sizes else ''})"

    def _kernels(self) -> Kernels:
        raise NotImplementedError

    def _make_tables(self) -> None:
        """Set up whatever the method keeps beside the model."""

    def _check_tables(self) -> None:
        """Refuse loaded tables of the method's own on which a kernel would read out of bounds."""

    def _restore(self, state: State) -> None:
        super()._restore(state)
        if "model" in state:
            check_model(self._model, self._JUMPS)
            self._hold(self._model)
            self._check_tables()

    def _fit_to(self, outline: Outline) -> bool:
        """Take on a world's outline, unless it has a past; return whether it did."""
        if self._states and (self._states, self._actions) != (shape := outline.allowed.shape):
            raise InputError(
                f"the learner has {self._states} states and {self._actions} actions, and the world "
                f"{shape[0]} and {shape[1]}; give a new learner"
            )
        if self._states and self.steps_:
            return False
        check_size(*outline.allowed.shape)
        if self._states and (outline.allowed & ~self._allowed).any():
            outline = Outline(outline.allowed & self._allowed, outline.rewards)
        self._begin(outline)
        return True

    def _begin(self, outline: Outline) -> None:
        if not outline.allowed.any():
            raise InputError("allowed is false everywhere; allow some action")
        self._hold(blank_model(outline.allowed, self.reward_range or outline.rewards, self._JUMPS))
        self._model.clock["communicating"] = outline.communicating
        self._make_tables()
        self._reseeded()

    def _make_room(self) -> None:
        """Enlarge whichever tables are nearly full."""
        clock, states, _, moves, _ = self._model
        full = clock["used"][0] > len(moves) - 2 * len(states)
        self._hold(self._model._replace(moves=doubled(moves) if full else moves))

    def _hold(self, model: TabularModel) -> None:
        self._model, self._states = model, len(model.states)
        self._actions, self._low, self._high = model.clock[["actions", "low", "high"]].item()
        self._unbind()

    @cached_property
    def _planned_action(self) -> Callable[[int], int]:
        return pinned(partial(planned_action, self._model), 0)

    @cached_property
    def _plan(self) -> Callable[[int], int]:
        return pinned(self._kernels().plan, 0)

    @cached_property
    def _observe(self) -> Callable[[int, int, float, int], int]:
        return pinned(self._kernels().observe, 0, 0, 0.0, 0)

    @property
    def _allowed(self) -> np.ndarray:
        return self._column("allowed") != 0

    @property
    def _known(self) -> TabularModel:
        if not self._states:
            raise InputError(
                f"this learner does not know its world's size; give {type(self).__name__}"
                "(states=..., actions=...)"
            )
        return self._model

    def _column(self, name: str) -> np.ndarray:
        return self._known.pairs[name].reshape(self._states, -1).copy()

    def _unscaled(self, rewards: np.ndarray | float) -> np.ndarray:
        return np.asarray(self._low + (self._high - self._low) * rewards)

    def _place(self, name: str, value: int, count: int) -> int:
        try:
            if 0 <= (place := operator.index(value)) < count:
                return place
        except TypeError:
            pass
        last = len(self._known.states) - 1 if name != "action" else count - 1
        raise InputError(f"{name} is {value!r}; give a whole number from 0 to {last}")

    def _check_occurs(self, name: str, state: int) -> None:
        if self._model.states["action"][state] < 0:
            raise InputError(f"{name} is {state}, which allows no action; correct `allowed`")


def check_learner(learner: object) -> Learner:
    if not isinstance(learner, Learner):
        raise InputError(f"the learner is {learner!r:.60}; give one such as UCRL() or PSRL()")
    return learner


def check_size(states: int, actions: int) -> None:
    if states * actions > MOST_PAIRS:
        raise InputError(
            f"{states:,} states × {actions:,} actions is over the limit of {MOST_PAIRS:,} pairs, "
            "each of which must be tried; merge some states"
        )
