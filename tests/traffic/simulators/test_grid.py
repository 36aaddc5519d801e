from contextlib import closing

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import regretless as rl
from regretless.traffic import Fixed, Grid, Limits, LongestQueue, MaxPressure, Search
from regretless.traffic.learning.prices import PriceLearner
from regretless.traffic.signals.controller import GIVEN, CompiledController
from regretless.traffic.simulators import queues
from regretless.traffic.simulators.deciding import Recording

RULES = [Fixed(), Fixed(cycle=80, wave=12.5), LongestQueue(), MaxPressure()]


def searcher(simulator):
    return Search(PriceLearner(simulator.layout, 0).prices, 0)


@given(
    st.integers(1, 3),
    st.integers(1, 4),
    st.sampled_from([30, 600, 3000]),
    st.sampled_from([1, 3, 20, 38]),
    st.integers(0, 99),
)
def test_vehicles_are_conserved_and_all_their_delay_is_counted(rows, columns, demand, travel, seed):
    grid = Grid(f"{rows}x{columns}", demand=demand, travel=travel, seconds=400)
    wanted = queues.waiting_outside(grid.start(seed, 400).streets.entries, 400)[0]
    for controller in (*RULES, searcher(grid)):
        assert grid.run(controller, seed=seed).vehicles == wanted
    # Little's law: add up who is standing, inside or outside, second by second.
    run, policy, standing = grid.start(seed, 400), RULES[2].policy(grid), 0.0
    recording = Recording.of(run.signals)
    for _ in range(400):
        standing += run.advance(policy, recording, 1)
        standing += queues.waiting_outside(run.streets.entries.copy(), run.now)[0]
    assert (run.streets.lines["count"] <= int(travel * 12.5 / 7.5)).all()
    outcome = run.finish()
    assert outcome.arrived + outcome.inside == run.streets.totals[queues.ENTERED]
    assert outcome.delay * outcome.vehicles == pytest.approx(standing)


def test_light_traffic_at_a_fixed_signal_waits_as_theory_says():
    grid = Grid("1x1", demand=8, side_share=1, turning=0, seconds=600_000)
    # Greens of 30, 5, 30 and 5 s, with 4 s between: red for 56 of 86 whole seconds.
    assert grid.run(Fixed()).delay == pytest.approx(56 * 57 / 2 / 86, rel=0.04)


def test_a_saturated_signal_serves_one_vehicle_in_two_seconds_of_green():
    outcome = Grid("1x1", demand=3000, side_share=1, turning=0, seconds=8600).run(Fixed())
    assert outcome.arrived == pytest.approx(4 * 15 * 100, rel=0.01)
    assert outcome.outside > outcome.arrived
    assert outcome.longest_wait > 5000


def test_main_roads_carry_twice_the_traffic_all_the_way_and_the_stated_share_turns():
    grid = Grid("3x3", demand=300, seconds=200_000)
    run = grid.start(0, grid.seconds)
    run.advance(LongestQueue().policy(grid), Recording.of(run.signals), grid.seconds)
    flows = run.signals.lanes["passed"].reshape(3, 3, 4, 2) * 3600 / grid.seconds
    np.testing.assert_allclose(flows[1, :, 0].sum(axis=-1), 300, rtol=0.04)
    np.testing.assert_allclose(flows[:, 2, 3].sum(axis=-1), 150, rtol=0.04)
    assert flows[1, 1, :, 1].mean() == pytest.approx(0.15 * 300, rel=0.05)


def test_a_full_lane_holds_up_the_junction_before_it():
    limits = Limits(max_green=9999, max_red=9999)
    grid = Grid("1x2", demand=1000, side_share=1, turning=0, limits=limits)
    run = grid.start(0, 900)
    run.advance(CompiledController(GIVEN, np.float32([0, 2])), Recording.of(run.signals), 900)
    assert run.signals.lanes["passed"][0] == run.signals.lanes["queue"][8] == 33
    assert run.signals.lanes["blocked"][0]
    assert run.finish().gridlock


@pytest.mark.parametrize("wishes", ["stubborn", "restless", "two only", "search", "rule"])
@pytest.mark.parametrize("demand", [100, 2000])
def test_no_controller_can_break_the_limits(wishes, demand):
    limits = Limits(min_green=6, max_green=25, max_red=50)
    grid, generator = Grid("1x2", demand=demand, limits=limits), np.random.default_rng(0)
    own = {"search": searcher(grid), "rule": LongestQueue(hold=1e6)}.get(wishes)
    phases, greens, waiting = [], [], []
    with closing(grid.start(0, 2000)) as run:
        recording = Recording.of(run.signals)
        for now in range(2000):
            waiting.append(run.signals.lanes["queue"][:8] > 0)
            wish = generator.integers({"restless": 4, "two only": 2}.get(wishes, 1), size=2)
            run.advance(
                own.policy(grid) if own else CompiledController(GIVEN, np.float32(wish)),
                recording,
                1,
            )
            junction = run.signals.junctions[0]
            phases.append(int(junction["phase"]) if now >= junction["green_at"] else -1)
            greens.append(np.arange(8) % 4 == phases[-1])
    at_red, reds = np.array(waiting) & ~np.array(greens), np.zeros(8)
    for row in at_red:
        reds = (reds + 1) * row
        assert reds.max() <= 50
    starts = np.flatnonzero(np.diff(phases)) + 1
    assert len(starts) > 40
    for start, end in zip(starts, starts[1:], strict=False):  # noqa: RUF007
        assert end - start == 4 if phases[start] < 0 else end - start >= 6
        assert not at_red[start + 25 : end].any()


def test_a_seed_gives_the_same_run_in_one_call_or_many():
    grid = Grid("2x3", demand="heavy", seconds=500)
    run, policy = grid.start(3, 500), searcher(grid).policy(grid)
    while run.now < 500:
        run.advance(policy, Recording.of(run.signals), 7)
    delays = [grid.run(searcher(grid), seed=seed).delay for seed in (3, 4)]
    assert run.finish().delay == delays[0] != delays[1]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Grid("0x9"), "rows x columns"),
        (lambda: Grid("7 by 9"), "rows x columns"),
        (lambda: Grid("99999x99999"), "2,500 junctions"),
        (lambda: Grid(demand="rush"), "light, heavy"),
        (lambda: Grid(demand=float("nan")), "light, heavy"),
        (lambda: Grid(travel=39), "at most 38"),
        (lambda: Grid(turning=0.5), "at most 0.4"),
        (lambda: Grid(seconds=10**12), "at most 604,800"),
        (lambda: Grid(limits=Limits(max_red=20)), "max_red is 20.*give 37 or more"),
        (lambda: Grid(limits=Limits(min_green=20, max_green=10)), "max_green is 10"),
        (lambda: Limits(min_green=0), "min_green"),
        (lambda: LongestQueue(reach=21), "reach"),
        (lambda: MaxPressure(period=0), "period"),
        (lambda: Grid("1x1").run("fixed"), "a str does not control signals"),
        (lambda: Grid("1x1").run(rl.traffic.Actuated()), "SUMO's own"),
        (lambda: Grid("1x1").run(Search(np.ones(5), 0)), "finite weights"),
        (lambda: Grid("1x1").run(Search(np.full(32, np.nan), 0)), "finite"),
    ],
)
def test_bad_input_is_named(make, message):
    with pytest.raises(rl.InputError, match=message):
        make()
