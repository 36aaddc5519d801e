"""UCRL: optimism in the face of uncertainty (Jaksch, Ortner and Auer 2010)."""

import math
from functools import partial
from typing import ClassVar, Literal, Unpack

import numpy as np
from scipy.special import rel_entr

from regretless.compiled.kernel import kernel, lean_inline, lean_kernel
from regretless.core.checks import (
    Check,
    check_choice,
    check_count,
    check_fraction,
    check_positive,
    optional,
)
from regretless.core.errors import InputError
from regretless.core.schema import Array, Field, Maybe, Schema, expect
from regretless.core.storage import stored
from regretless.explore import migrations
from regretless.explore.common.counts import NEVER, moves_of
from regretless.explore.common.score import Scorecard
from regretless.explore.tabular import forgetting
from regretless.explore.tabular.confidence import BALL, ConfidenceSets, kl_bounds, l1_bounds
from regretless.explore.tabular.forgetting import ForgettingOptions, ForgettingTables
from regretless.explore.tabular.learner import LONGEST_RUN, Kernels, Learner, WorldOptions
from regretless.explore.tabular.model import (
    COUNTED,
    NO_ROOM,
    TabularModel,
    begin_round,
    count_step,
    planned_action,
)
from regretless.explore.tabular.value_iteration import iterate
from regretless.explore.tabular.world import TabularWorld, goes_on, take_step
from regretless.mdp import MDP
from regretless.mdp.dynamics import entry_rows

_PROBING, _SWITCHES = 0.02, 5
_WELL_TRIED = 2.0  # times √t: the visits after which a pair is trusted to lead nowhere new


@lean_kernel
def plan(model: TabularModel, sets: ConfidenceSets, delta: float, growth: float, state: int) -> int:
    """Begin a round with the best policy of the best plausible model; return its first action.

    The round ends when some pair's visits have grown by the factor `growth`.
    """
    clock = model.clock[0]
    t = clock.time - clock.since + 1
    for place in range(len(model.pairs)):
        pair, ball = model.pairs[place], sets.balls[place]
        if pair.visits != ball.visits or (sets.is_l1 and ball.radius < np.inf):  # L1's grow with t
            ball.reward, ball.radius = _bounds(model, place, sets.is_l1, delta)
            ball.visits, pair.ceiling = pair.visits, np.inf
            pair.limit = max(pair.visits + 1, math.ceil(growth * pair.visits))
    begin_round(clock, NEVER)
    if not (clock.communicating or sets.is_l1):
        _confine(model, sets.balls, state)
    iterate(model, sets, 1.0, 1 / math.sqrt(t))
    return model.states[state].action


@lean_inline
def _bounds(model: TabularModel, place: int, is_l1: bool, delta: float) -> tuple[float, float]:
    if model.pairs[place].visits == 0:
        return 1.0, np.inf
    return l1_bounds(model, place, delta) if is_l1 else kl_bounds(model, place, delta)


@lean_inline
def _confine(model: TabularModel, balls: np.ndarray, state: int) -> None:
    """Plan only among the states seen to follow `state`, if all their pairs are well tried.

    Optimism would otherwise seek for ever a state that cannot be reached. Well tried means 2√t
    times, so the search goes on at a cost of order √t (after Fruit, Pirotta and Lazaric 2018).
    """
    clock, states, pairs = model.clock[0], model.states, model.pairs
    enough, fewest = _WELL_TRIED * math.sqrt(clock.time - clock.since + 1), NEVER
    for s in range(len(states)):
        states[s].change = s == state  # marks 1 for a state found, and 2 once it is searched
    searching = True
    while searching and fewest >= enough:
        searching = False
        for s in range(len(states)):
            if states[s].change == 1:
                states[s].change, searching = 2, True
                for place in range(s * clock.actions, (s + 1) * clock.actions):
                    fewest = min(fewest, pairs[place].visits) if pairs[place].allowed else fewest
                    for k in moves_of(pairs[place]):
                        after = states[model.moves[k].after]
                        after.change = max(after.change, 1)
    for s in range(len(states)):
        planned = states[s].action >= 0 and (fewest < enough or states[s].change > 0)
        if planned != states[s].planned:
            states[s].planned, clock.converged = planned, False
        for place in range(s * clock.actions, (s + 1) * clock.actions):
            if states[s].action >= 0 and not planned:  # a step into this state ends the round
                pairs[place].limit, balls[place].visits = 0, -1
                clock.deadline = clock.since + int(min((fewest / _WELL_TRIED) ** 2, NEVER / 2))
    if not clock.converged:
        for pair in pairs:
            pair.ceiling = np.inf


@lean_inline
def observe(
    model: TabularModel,
    balls: np.ndarray,
    tables: ForgettingTables,
    options: ForgettingOptions,
    state: int,
    action: int,
    reward: float,
    after: int,
) -> int:
    """Count a step in a world that changes."""
    if forgetting.is_full(tables, options):
        return NO_ROOM
    outcome, place = count_step(model, state, action, reward, after), state * model.clock[0].actions
    if outcome == COUNTED:
        forgetting.forget(model, balls, tables, options, place + action, reward, after)
    return outcome


@lean_kernel
def run(
    model: TabularModel,
    sets: ConfidenceSets,
    delta: float,
    growth: float,
    tables: ForgettingTables | None,
    options: ForgettingOptions,
    world: TabularWorld,
    score: Scorecard,
    chance: np.random.Generator,
) -> None:
    """Numba compiles the branch on `tables` away, so a steady world waits for no forgetting."""
    while goes_on(model, score):
        state = score.progress[0].state
        action = planned_action(model, state)
        if action < 0:
            action = plan(model, sets, delta, growth, state)
        reward, after = take_step(model, world, score, chance, action)
        if tables is None:
            count_step(model, state, action, reward, after)
        else:
            observe(model, sets.balls, tables, options, state, action, reward, after)
            if forgetting.is_full(tables, options):
                return


@kernel
def _all_bounds(model: TabularModel, is_l1: bool, delta: float) -> np.ndarray:
    bounds = np.empty((2, len(model.pairs)))
    for place in range(len(model.pairs)):
        bounds[0, place], bounds[1, place] = _bounds(model, place, is_l1, delta)
    return bounds


def _check_growth(name: str, value: object) -> float:
    if (growth := check_positive(name, value, most=2)) <= 1:
        raise InputError(f"{name} is {value!r}; give a number above 1 and at most 2")
    return growth


@stored("explore.UCRL", upgrades=[migrations.ucrl_from_format_1])
class UCRL(Learner):
    """Play the best policy of the best plausible model, round by round.

    The true model is plausible at every step with probability 1 − `delta`. `confidence` is "kl"
    for sets that adapt to the variance and to the successors seen, or "l1" for UCRL2 as printed.
    A round ends when some pair's visits have grown by the factor `growth`: by default 2 for "l1",
    as in UCRL2, and 1.2 for "kl", which plans more often and so loses about a quarter less.
    `span` bounds the bias, in units of the reward range, if you know a bound. Other keywords are
    `Learner`'s.

    In a world that changes, `changes` says how to forget. "detect" starts afresh when a pair's
    rewards or moves have changed, falsely with chance `delta` at most. It tries each idle pair
    again every √(SAt/(1 + changes found))/`probing` steps. "restart" starts afresh on a schedule,
    and "window" counts only the latest steps (Gajane, Ortner and Auer 2018). These two keep up to
    `window` steps, by default 3 and 2 times (SAt/(1 + `switches`))^⅔, for that many changes.

    >>> agent = UCRL(states=2, actions=2)
    >>> agent.observe(0, agent.act(0), 0.0, 1)
    >>> agent.act(0), agent.steps_
    (1, 1)
    """

    _OPTIONS: ClassVar[dict[str, Check]] = {
        "delta": partial(check_fraction, zero=False, one=False),
        "confidence": partial(check_choice, choices=("kl", "l1")),
        "growth": _check_growth,
        "span": optional(check_positive),
        "changes": partial(check_choice, choices=(None, *forgetting.WAYS)),
        "switches": optional(partial(check_count, most=LONGEST_RUN)),
        "window": optional(partial(check_count, least=1, most=LONGEST_RUN)),
        "probing": optional(check_fraction),
    }
    _SCHEMA: ClassVar[Schema] = {
        "balls": Field("_balls", Array(BALL, "pairs", finite=False), fitted=True),
        "forgetting": Field("_forgetting", Maybe(forgetting.FORGETTING_SCHEMA), fitted=True),
    }

    def __init__(
        self,
        *,
        delta: float = 0.05,
        confidence: Literal["kl", "l1"] = "kl",
        growth: float | None = None,
        span: float | None = None,
        changes: Literal["detect", "restart", "window"] | None = None,
        switches: int | None = None,
        window: int | None = None,
        probing: float | None = None,
        **world: Unpack[WorldOptions],
    ) -> None:
        self.delta, self.confidence, self.span = delta, confidence, span
        self.growth = {"kl": 1.2, "l1": 2.0}[confidence] if growth is None else growth
        self.changes, self.switches, self.window, self.probing = changes, switches, window, probing
        for name, value in {"switches": switches, "window": window}.items():
            if value is not None and changes not in ("restart", "window"):
                raise InputError(
                    f"{name} needs changes='restart' or 'window'; give one, or omit it"
                )
        if switches is not None and window is not None:
            raise InputError("switches only serves to choose the window; give one or the other")
        if probing is not None and changes != "detect":
            raise InputError("probing needs changes='detect'; give that, or omit it")
        super().__init__(**world)

    @property
    def optimistic_gain_(self) -> float:
        """The gain of the present plan.

        While the true model is plausible, this is above the best gain among the states planned for.
        """
        return float(self._unscaled(self._known.clock["gain"][0] if self.rounds_ else 1.0))

    @property
    def restarts_(self) -> np.ndarray:
        """The steps at which it started afresh: with "detect", the changes it found."""
        if self.steps_ == 0 or (tables := self._forgetting) is None:
            return np.zeros(0, np.int64)
        return tables.restarts[: tables.status["restarted"][0]].copy()

    def plausible(self, mdp: MDP) -> bool:
        """Whether `mdp` lies in the confidence sets of all that was seen so far."""
        if mdp.shape != self.visits_.shape:
            raise InputError(f"the model has shape {mdp.shape}; give {self.visits_.shape}")
        highest, radius = _all_bounds(self._model, is_l1 := self.confidence == "l1", self.delta)
        counts, moves = self.counts_, mdp.transitions
        rows, tried = entry_rows(counts), self.visits_.reshape(-1) > 0
        if not tried.any():
            return True
        chances, weights = moves[rows, counts.indices], counts.data - (not is_l1)
        shares = weights / np.bincount(rows, weights).clip(1)[rows]
        terms = 2 * (shares - chances).clip(0) if is_l1 else rel_entr(shares, chances)
        modest = mdp.rewards.reshape(-1) <= self._unscaled(highest + 1e-12)
        return bool((modest & (np.bincount(rows, terms, len(tried)) <= radius))[tried].all())

    @property
    def _way(self) -> int:
        return forgetting.WAYS.get(self.changes or "", -1)

    def _make_tables(self) -> None:
        self._balls = np.zeros(len(self._model.pairs), BALL)
        self._balls["visits"] = -1
        self._forgetting = forgetting.blank_tables(self._model, self._way) if self.changes else None

    def _check_tables(self) -> None:
        expect((self._forgetting is None) == (self.changes is None), "the way of forgetting")
        if self._forgetting is not None:
            forgetting.check_tables(self._forgetting, self._model, self._way)

    def _make_room(self) -> None:
        super()._make_room()
        if self._forgetting is not None:
            self._forgetting = forgetting.enlarged(self._forgetting, self._model, self._way)

    def _kernels(self) -> Kernels:
        model, tables = self._model, self._forgetting
        sets = ConfidenceSets(self._balls, self.confidence == "l1", self.span or math.inf)
        switches = _SWITCHES if self.switches is None else self.switches
        probing = _PROBING if self.probing is None else self.probing
        options = ForgettingOptions(self._way, switches, self.window or 0, probing, self.delta)
        return Kernels(
            partial(plan, model, sets, self.delta, self.growth),
            partial(observe, model, self._balls, tables, options)
            if tables
            else partial(count_step, model),
            partial(run, model, sets, self.delta, self.growth, tables, options),
        )
