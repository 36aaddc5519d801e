"""What every learner of an unknown MDP does: act, observe, save and resume."""

import math
import operator
from numbers import Real
from threading import Lock
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse

from regretless.core.checks import check_count
from regretless.core.errors import InputError
from regretless.core.storage import Fits, Saveable
from regretless.explore import skills
from regretless.explore.memory import NEVER, Memory, blank, from_columns, to_columns
from regretless.explore.notes import Notes, blank_notes, notes_from, roomier
from regretless.explore.steps import IMPOSSIBLE, NO_ROOM, bound, replan
from regretless.mdp import MDP
from regretless.mdp.checks import Names, allowed_pairs, reward_bounds

MOST_PAIRS = 20_000_000


class Learner(Saveable):
    """States and actions are whole numbers from 0.

    To go step by step, give `states` and `actions`; `simulate` and `play` fill them in.
    `allowed` (S × A) leaves actions out; a state with none is one that never occurs.
    Rewards must lie in `reward_range`, by default (0, 1).
    """

    _JUMPS: ClassVar[int] = 1

    def __init__(
        self,
        method: int,
        options: dict[str, float],
        *,
        states: int | None = None,
        actions: int | None = None,
        allowed: Any = None,
        reward_range: tuple[float, float] | None = None,
        seed: int | None = None,
    ) -> None:
        self._method, self._options = method, options
        self._declared = reward_bounds(reward_range)
        self._seed = None if seed is None else check_count("seed", seed)
        self._states = self._actions = 0
        self._lock = Lock()  # kernels release the GIL, and a server may call from many threads
        if any(given is not None for given in (states, actions, allowed)):
            if states is None and actions is None and np.ndim(allowed) == 2:
                states, actions = np.shape(allowed)
            shape = check_count("states", states, least=1), check_count("actions", actions, least=1)
            check_size(*shape)
            self._begin(allowed_pairs(allowed, Names(*map(range, shape))), (0.0, 1.0))
            self._draw_from(self._seed)

    def act(self, state: int) -> int:
        """The action to play now."""
        if type(state) is not int or not 0 <= state < self._states:
            state = self._place("state", state, self._states)
        with self._lock:
            action = self._planned(state)
            if action < 0:
                self._check_occurs("state", state)
                action = replan(self._memory, self._rng, state)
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
            while (outcome := self._learn(state, action, scaled, next_state)) == NO_ROOM:
                self._make_room()
        if outcome == IMPOSSIBLE:
            self._check_occurs("next_state", next_state)
            raise InputError(f"state {state} does not allow action {action}; correct `allowed`")

    @property
    def steps_(self) -> int:
        return int(self._known.head["time"][0])

    @property
    def rounds_(self) -> int:
        """How often it has planned."""
        return int(self._known.head["rounds"][0])

    @property
    def policy_(self) -> np.ndarray:
        """The action it means to play in each state; −1 in a state that never occurs."""
        return self._known.states["action"].copy()

    @property
    def visits_(self) -> np.ndarray:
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
        seen = self._memory.moves[places]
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

    def route(self, goal: Any) -> np.ndarray:
        """The quickest way known to a state, or to any in a list, as S × A probabilities."""
        return skills.route(self.estimated_mdp(), self._fallback(), goal)

    def solve(self, rewards: Any, discount: float = 0.99) -> np.ndarray:
        """The best policy known for other rewards, (S,) or S × A, as S × A probabilities."""
        return skills.solve(self.estimated_mdp(), self._fallback(), rewards, discount)

    def _fallback(self) -> skills.Fallback:
        """Where it knows nothing to the purpose, a policy plays at random."""
        allowed = self._column("allowed") != 0
        allowed[~allowed.any(axis=1), 0] = True
        return skills.Fallback(allowed / allowed.sum(axis=1)[:, None], self.visits_.sum(axis=1) > 0)

    def __repr__(self) -> str:
        sizes = f"states={self._states}, actions={self._actions}" if self._states else ""
        return f"{type(self).__name__}({sizes}{f', steps={self.steps_:,}' if sizes else ''})"

    def __getstate__(self) -> dict[str, Any]:
        state = {name: vars(self)[name] for name in ("_method", "_options", "_declared", "_seed")}
        if self._states:
            with self._lock:
                state["tables"], state["range"] = to_columns(self._memory), (self._low, self._high)
                trail = self._notes.trail[: self._memory.head["newest"][0]]
                state["notes"] = to_columns(self._notes._replace(trail=trail))
                state["rng"] = self._rng.bit_generator.state
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        given = {"reward_range": state["_declared"], "seed": state["_seed"]}
        Learner.__init__(self, state["_method"], state["_options"], **given)
        if "tables" in state:
            self._low, self._high = reward_bounds(state["range"]) or (0.0, 1.0)
            self._rng = np.random.default_rng(0)
            self._rng.bit_generator.state = state["rng"]
            memory = from_columns(state["tables"])
            self._hold(memory, notes_from(state["notes"], memory))

    def _check_loaded(self, fits: Fits) -> None:
        """A draw from a posterior of negative counts, or of NaN, would never end."""
        usual = type(self)()._options  # type: ignore[call-arg]
        fits(self._options.keys() == usual.keys(), "an option")
        fits(all(math.isfinite(option) for option in self._options.values()), "an option")
        if self._states:
            head, _, pairs, moves, _ = self._memory
            fits(head["method"] == self._method and 0 <= head["prior"] <= 10, "the method")
            fits(min(pairs["visits"].min(), moves["count"].min()) >= 0, "a count")
            for name in ("first", "total", "squares"):
                fits((np.abs(pairs[name]) <= NEVER).all(), "a sum of rewards")

    def _fit_to(
        self, allowed: np.ndarray, rewards: tuple[float, float], entropy: list[int] | None
    ) -> None:
        """Take on a world's outline and a stream of random numbers, unless it has a past."""
        if self._states and (self._states, self._actions) != allowed.shape:
            raise InputError(
                f"the learner has {self._states} states and {self._actions} actions, and the world "
                f"{allowed.shape[0]} and {allowed.shape[1]}; give a new learner"
            )
        if not self._states or not self.steps_:
            check_size(*allowed.shape)
            own = self._column("allowed") != 0 if self._states else True
            self._begin(allowed & own, rewards)
            self._draw_from(entropy and [*entropy, self._seed or 0])

    def _twin(self, entropy: list[int]) -> Self:
        """A copy with a stream of random numbers of its own."""
        twin = object.__new__(type(self))
        vars(twin).update(vars(self), _lock=Lock())
        twin._hold(Memory(*map(np.copy, self._memory)), Notes(*map(np.copy, self._notes)))
        twin._draw_from([*entropy, self._seed or 0])
        return twin

    def _draw_from(self, entropy: int | list[int] | None) -> None:
        seeds = np.random.SeedSequence(entropy)
        self._rng = np.random.default_rng(seeds)
        self._memory.head["salt"] = seeds.generate_state(1, np.uint64)[0] >> np.uint64(2)

    def _begin(self, allowed: np.ndarray, rewards: tuple[float, float]) -> None:
        if not allowed.any():
            raise InputError("allowed is false everywhere; allow some action")
        self._low, self._high = self._declared or rewards
        memory = blank(allowed, self._method, self._JUMPS, self._options)
        self._hold(memory, blank_notes(memory))

    def _make_room(self) -> None:
        self._hold(*roomier(self._memory, self._notes))

    def _hold(self, memory: Memory, notes: Notes) -> None:
        self._memory, self._notes = memory, notes
        self._states, self._actions = len(memory.states), int(memory.head["actions"][0])
        self._planned, self._learn = bound(memory, notes)

    @property
    def _known(self) -> Memory:
        if not self._states:
            raise InputError(
                f"this learner does not know its world's size; give {type(self).__name__}"
                "(states=..., actions=...)"
            )
        return self._memory

    def _column(self, name: str) -> np.ndarray:
        return self._known.pairs[name].reshape(self._states, -1).copy()

    def _unscaled(self, rewards: Any) -> Any:
        return self._low + (self._high - self._low) * rewards

    def _place(self, name: str, value: Any, count: int) -> int:
        try:
            if 0 <= (place := operator.index(value)) < count:
                return place
        except TypeError:
            pass
        last = len(self._known.states) - 1 if name != "action" else count - 1
        raise InputError(f"{name} is {value!r}; give a whole number from 0 to {last}")

    def _check_occurs(self, name: str, state: int) -> None:
        if self._memory.states["action"][state] < 0:
            raise InputError(f"{name} is {state}, which allows no action; correct `allowed`")


def check_learner(learner: object) -> None:
    if not isinstance(learner, Learner):
        raise InputError(f"the learner is {learner!r:.60}; give one such as UCRL() or PSRL()")


def check_size(states: int, actions: int) -> None:
    if states * actions > MOST_PAIRS:
        raise InputError(
            f"{states:,} states × {actions:,} actions is over the limit of {MOST_PAIRS:,} pairs, "
            "each of which must be tried; merge some states"
        )
