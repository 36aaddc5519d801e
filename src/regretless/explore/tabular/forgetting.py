"""How UCRL forgets in a world that changes: by restarts, by a window, or on evidence."""

from typing import NamedTuple

import numpy as np

from regretless.compiled.kernel import lean_inline, lean_kernel
from regretless.compiled.records import Struct
from regretless.core.schema import Array, Record, expect
from regretless.explore.common.counts import doubled, moves_of, record_type, within
from regretless.explore.tabular import detection
from regretless.explore.tabular.model import TabularModel

RESTART, WINDOW, DETECT = range(3)
WAYS = {"restart": RESTART, "window": WINDOW, "detect": DETECT}
_LEAST_STEPS = 4096

# The next probe, or the next change of the window's `width`, is `due` at a step. The window is
# steps[oldest:newest]. The learner has `restarted` so many times.
_STATUS = record_type("due restarted oldest newest width")
_STEP = record_type("pair after", "reward")


class ForgettingOptions(NamedTuple):
    """The options of `UCRL`. A `window` of 0 stands for the default schedule."""

    way: int
    switches: int
    window: int
    probing: float
    delta: float


class ForgettingTables(NamedTuple):
    """A table that the learner's way of forgetting does not use is empty."""

    status: np.ndarray  # one record
    restarts: np.ndarray  # the steps at which they took place
    steps: np.ndarray  # of the window
    tests: np.ndarray  # for change, by pair
    recent: np.ndarray  # the tests' shares, by move


FORGETTING_SCHEMA = Record(
    {
        "status": Array(_STATUS, 1),
        "restarts": Array(np.int64, None, empty=False),
        "steps": Array(_STEP, None),
        "tests": Array(detection.TEST, None, finite=False),
        "recent": Array(detection.RECENT, None),
    },
    make=ForgettingTables,
)


def blank_tables(model: TabularModel, way: int) -> ForgettingTables:
    return ForgettingTables(
        np.zeros(1, _STATUS),
        np.zeros(8, np.int64),
        np.zeros(0, _STEP),
        np.zeros(len(model.pairs) * (way == DETECT), detection.TEST),
        np.zeros(len(model.moves) * (way == DETECT), detection.RECENT),
    )


def check_tables(tables: ForgettingTables, model: TabularModel, way: int) -> None:
    """Refuse loaded tables on which a kernel would read out of bounds."""
    (status,), restarts, steps, tests, recent = tables
    expect(0 <= status["oldest"] <= status["newest"] <= len(steps), "the window")
    expect(within(steps["pair"], 0, len(model.pairs) - 1), "the window")
    expect(0 <= status["restarted"] <= len(restarts), "the count of restarts")
    if way == DETECT:
        expect(len(recent) == len(model.moves), "a test for change")
        expect(np.array_equal(tests["begin"], model.pairs["begin"]), "a test for change")


@lean_inline
def is_full(tables: ForgettingTables, options: ForgettingOptions) -> bool:
    """Whether one more step might not fit."""
    if options.way == WINDOW:
        return tables.status[0].newest >= len(tables.steps)
    return tables.status[0].restarted >= len(tables.restarts)


def enlarged(tables: ForgettingTables, model: TabularModel, way: int) -> ForgettingTables:
    """The tables with room for more steps, and for all the model's moves."""
    status = tables.status[0]
    if 0 < len(tables.recent) < len(model.moves):
        tables = tables._replace(recent=doubled(tables.recent))
    if status["restarted"] == len(tables.restarts):
        tables = tables._replace(restarts=doubled(tables.restarts))
    if way == WINDOW and status["newest"] == len(tables.steps):
        kept = tables.steps[status["oldest"] :]
        tables = tables._replace(steps=np.append(kept, np.zeros(len(kept) + _LEAST_STEPS, _STEP)))
        status["oldest"], status["newest"] = 0, len(kept)
    return tables


@lean_inline
def forget(
    model: TabularModel,
    balls: np.ndarray,
    tables: ForgettingTables,
    options: ForgettingOptions,
    place: int,
    reward: float,
    after: int,
) -> None:
    """Follow up a step of the pair at `place`, which has just been counted."""
    clock, status = model.clock[0], tables.status[0]
    if options.way == WINDOW:
        step = tables.steps[np.uint64(status.newest)]
        step.pair, step.after, step.reward = place, after, reward
        status.newest += 1
        _slide_window(model, balls, tables, options)
    elif options.way == RESTART:
        if clock.time >= _restart_time(clock, status, options):
            _restart(model, balls, tables)
    elif detection.has_changed(
        model, tables.tests, tables.recent, place, reward, after, options.delta
    ):
        _restart(model, balls, tables)
    elif clock.time >= status.due:
        detection.probe_idle_pairs(model, balls, tables.tests)
        wait = np.sqrt(clock.allowed_pairs * clock.time / (status.restarted + 1)) / options.probing
        status.due = clock.time + 1 + int(min(wait, 1e15))


@lean_inline
def _restart_time(clock: Struct, status: Struct, options: ForgettingOptions) -> float:
    """Jaksch, Ortner and Auer's i³/ℓ² for ℓ stretches, slowed by (SA)² as learning takes time."""
    if options.window > 0:
        return clock.since + options.window
    return (status.restarted + 1.0) ** 3 * (clock.allowed_pairs / (options.switches + 1)) ** 2


@lean_kernel
def _restart(model: TabularModel, balls: np.ndarray, tables: ForgettingTables) -> None:
    clock, status = model.clock[0], tables.status[0]
    for place in range(len(balls)):
        pair = model.pairs[place]
        pair.visits = pair.length = pair.limit = 0
        pair.total = pair.squares = 0.0
        balls[place].visits, balls[place].multiplier = -1, 0.0
    detection.reset(tables.tests)
    tables.restarts[status.restarted] = clock.since = status.due = clock.time
    status.restarted += 1
    clock.converged = False


@lean_inline
def _slide_window(
    model: TabularModel, balls: np.ndarray, tables: ForgettingTables, options: ForgettingOptions
) -> None:
    """A change misleads a window for its whole length, so it is shorter than between restarts."""
    clock, status = model.clock[0], tables.status[0]
    if clock.time >= status.due:
        grown = 2 * (clock.allowed_pairs * clock.time / (options.switches + 1)) ** (2 / 3)
        status.width = options.window if options.window > 0 else int(max(grown, 1.0))
        status.due = clock.time + 1 + clock.time // 256
    while status.newest - status.oldest > max(status.width, 0):
        step = tables.steps[np.uint64(status.oldest)]
        _remove_step(model.pairs[np.uint64(step.pair)], model.moves, step.reward, step.after)
        balls[np.uint64(step.pair)].visits = -1
        status.oldest += 1
        clock.since += 1
    if clock.time - clock.began >= status.width:
        clock.deadline = clock.time


@lean_inline
def _remove_step(pair: Struct, moves: np.ndarray, reward: float, after: int) -> None:
    """Undo `add_step`. The limit falls too, so that a round counts only its own visits."""
    for k in moves_of(pair):
        if moves[k].after == after:
            moves[k].count -= 1
            if moves[k].count == 0:
                pair.length -= 1
                moves[k] = moves[pair.begin + pair.length]
            break
    pair.visits, pair.limit = pair.visits - 1, pair.limit - 1
    pair.total -= reward - pair.first
    pair.squares -= (reward - pair.first) ** 2
    if pair.visits == 0:
        pair.total = pair.squares = 0.0
