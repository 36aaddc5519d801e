"""A learner that rewards itself for extending and consolidating what it knows."""

import math
from functools import partial
from typing import ClassVar, Unpack

import numpy as np
from scipy import sparse

from regretless.compiled.kernel import lean_inline, lean_kernel
from regretless.core.checks import (
    Check,
    check_count,
    check_number,
    check_positive,
    optional,
)
from regretless.core.errors import InputError
from regretless.core.schema import Field, Schema, expect
from regretless.core.storage import stored
from regretless.explore import migrations
from regretless.explore.common.counts import moves_of
from regretless.explore.common.score import Scorecard
from regretless.explore.tabular import skills
from regretless.explore.tabular.curiosity import (
    CURIOSITY_SCHEMA,
    Curiosity,
    CuriosityOptions,
    blank_curiosity,
    choose,
    set_home,
)
from regretless.explore.tabular.learner import Kernels, Learner, WorldOptions
from regretless.explore.tabular.model import (
    COUNTED,
    TabularModel,
    count_step,
)
from regretless.explore.tabular.world import Outline, TabularWorld, goes_on, take_step
from regretless.mdp import MDP


@lean_inline
def observe(
    model: TabularModel,
    tables: Curiosity,
    options: CuriosityOptions,
    state: int,
    action: int,
    reward: float,
    after: int,
) -> int:
    """Count a step, and set its pair's internal reward: novelty/n + progress + surprise, weighted.

    The pair's chances trail its estimates. By the squared error on all its steps, the estimates
    beat them by just the squared distance between the two, and that is the progress.
    """
    outcome = count_step(model, state, action, reward, after)
    if outcome != COUNTED:
        return outcome
    place, moves, search = state * model.clock[0].actions + action, model.moves, tables.search[0]
    pair, progress, purity = model.pairs[place], 0.0, 0.0
    n = pair.visits
    for k in moves_of(pair):
        share = moves[k].count / n
        moves[k].chance += (share - moves[k].chance) * 2 / (n + 1)
        progress += (share - moves[k].chance) ** 2
        purity += share * share
    tables.progress[place] = progress
    pair.reward = (
        options.novelty / n + options.progress * progress + options.surprise * (1 - purity)
    )
    search.highest = max(search.highest, pair.reward)
    set_home(tables, state)
    here, there = tables.states[state], tables.states[after]
    if there.hops > here.hops + 1 and here.distance <= options.radius:  # until the next survey
        there.hops = there.distance = here.hops + 1
        search.highest = max(search.highest, options.discovery)
    return outcome


@lean_kernel
def run(
    model: TabularModel,
    tables: Curiosity,
    options: CuriosityOptions,
    world: TabularWorld,
    score: Scorecard,
    chance: np.random.Generator,
) -> None:
    while goes_on(model, score):
        state = score.progress[0].state
        action = choose(model, tables, options, state)
        reward, after = take_step(model, world, score, chance, action)
        observe(model, tables, options, state, action, reward, after)


_check_weight = partial(check_positive, zero=True, most=1e12)


@stored("explore.Explorer", upgrades=[migrations.explorer_from_format_1])
class Explorer(Learner):
    """Learn the way around with no outside reward (after Lim and Auer 2012).

    It heads for the pair with the best internal reward for its distance. That is `discovery` for
    an untried pair, which may reach a new state; and after n tries,

        `novelty`/n + `progress` × the recent fall in prediction error + `surprise` × that error.

    Noise keeps the error high but lets it fall no further, so `surprise` is drawn to it for ever,
    and is there for comparison. With `radius`, only states that may be within that many expected
    steps of `start` are of interest; the start is by default the first state it sees. `reset`
    names an action that is known to lead there. Other keywords are `Learner`'s.

    >>> from regretless.envs import grid
    >>> from regretless.explore import simulate
    >>> maze = grid(["S#G", "..."], slip=0)
    >>> explorer = simulate(Explorer(), maze, steps=50).learner
    >>> float(maze.hitting_times(1, explorer.route(1))[0])
    4.0
    """

    _OPTIONS: ClassVar[dict[str, Check]] = {
        "radius": optional(partial(check_number, least=1)),
        "start": optional(check_count),
        "reset": optional(check_count),
        "discovery": partial(_check_weight, zero=False),
        **dict.fromkeys(("novelty", "progress", "surprise"), _check_weight),
    }
    _SCHEMA: ClassVar[Schema] = {"curiosity": Field("_curiosity", CURIOSITY_SCHEMA, fitted=True)}

    def __init__(
        self,
        *,
        radius: float | None = None,
        start: int | None = None,
        reset: int | None = None,
        discovery: float = 10.0,
        novelty: float = 1.0,
        progress: float = 1.0,
        surprise: float = 0.0,
        **world: Unpack[WorldOptions],
    ) -> None:
        self.radius = None if radius == math.inf else radius
        self.start, self.reset, self.discovery = start, reset, discovery
        self.novelty, self.progress, self.surprise = novelty, progress, surprise
        super().__init__(**world)

    @property
    def start_(self) -> int | None:
        """The state that `radius` is measured from, or None before the first step."""
        home = int(self._curiosity.search["home"][0]) if self._allowed.any() else -1
        return home if home >= 0 else None

    @property
    def progress_(self) -> np.ndarray:
        """S × A: how far the squared error of predicting the next state has lately fallen."""
        return np.zeros(self._allowed.shape) + self._curiosity.progress.reshape(self._states, -1)

    @property
    def internal_rewards_(self) -> np.ndarray:
        """S × A, before the radius is applied; 0 for the reset and for actions not allowed."""
        rewards = np.where(self.visits_ > 0, self._column("reward"), self.discovery)
        return rewards * (self._allowed & ~self._resets())

    def distances(self) -> np.ndarray:
        """The expected steps from the start to each state by `route`, in the model seen so far.

        They are ∞ where it knows no sure way. This takes a solve for each state seen.
        """
        model, times = self.estimated_mdp(), np.full(self._states, np.inf)
        if (home := self.start_) is not None:
            for state in {home, *self.counts_.indices.tolist()}:
                times[state] = model.hitting_times(state)[home]
        return times

    def estimated_mdp(self) -> MDP:
        """As for any learner, with its start, and with the reset wherever that is allowed."""
        if (home := self.start_) is None:
            return super().estimated_mdp()
        resets = np.flatnonzero(self._resets() & (self.visits_ == 0))
        places = resets, np.full(len(resets), home)
        assumed = sparse.csr_array((np.ones(len(resets)), places), self.counts_.shape)
        return self._model_of(self.counts_ + assumed, home)

    def _resets(self) -> np.ndarray:
        return (np.arange(self._actions) == self.reset) & self._allowed

    def _fallback(self) -> skills.Fallback:
        """Where it is lost, it starts again if it can."""
        (policy, seen), resets = super()._fallback(), self._resets()
        if self.start_ is not None:
            resets[self.start_] = False
        return skills.Fallback(np.where(resets.any(axis=1, keepdims=True), resets, policy), seen)

    def _begin(self, outline: Outline) -> None:
        allowed, start = outline.allowed, self.start
        if start is not None and not (start < len(allowed) and allowed[start].any()):
            raise InputError(f"start is {start}, which is no state that occurs; correct it")
        check_count("reset", self.reset or 0, most=allowed.shape[1] - 1)
        super()._begin(outline)

    def _make_tables(self) -> None:
        self._curiosity = blank_curiosity(self._model, -1 if self.start is None else self.start)

    def _check_tables(self) -> None:
        expect(-1 <= self._curiosity.search["home"][0] < self._states, "the start")
        expect((self.reset or 0) < self._actions, "the reset")
        self._curiosity.states["found"] = self._model.clock["deadline"] = 0

    def _kernels(self) -> Kernels:
        limits = self.radius or 1e300, -1 if self.reset is None else self.reset
        weights = self.discovery, self.novelty, self.progress, self.surprise
        given = self._model, self._curiosity, CuriosityOptions(*limits, *weights)
        return Kernels(partial(choose, *given), partial(observe, *given), partial(run, *given))
