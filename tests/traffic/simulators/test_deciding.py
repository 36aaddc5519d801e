from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from regretless.traffic import Grid, LinearQ, LongestQueue, MaxPressure, Search, Thresholded
from regretless.traffic.learning.prices import PriceLearner
from regretless.traffic.simulators.deciding import Recording, decide

GRID = Grid("1x1")
SEARCH = Search(PriceLearner(GRID.layout, 0).prices, 0)
counts = st.lists(st.integers(0, 20), min_size=8, max_size=8).map(np.array)


def choice(controller, queues, beyond=0, coming=()):
    signals = GRID.layout.signals()
    signals.lanes["queue"], signals.lanes["beyond"] = queues, beyond
    for second, lane in coming:
        signals.coming[second, lane] += 1
    decide(signals, controller.policy(GRID), Recording.of(signals), 10, 1)
    return int(signals.junctions["phase"][0])


@given(counts, counts)
def test_the_rules_choose_as_they_are_defined(queues, beyond):
    assert choice(LongestQueue(hold=1), queues, beyond) == queues.reshape(2, 4).sum(0).argmax()
    pressure = np.maximum(queues - beyond, 0).reshape(2, 4).sum(0)
    assert choice(MaxPressure(), queues, beyond) == pressure.argmax()


@given(counts, counts)
def test_the_papers_controller_minimises_its_q(queues, weights):
    k = 1 + 2 * ((queues >= 6).astype(int) + (queues >= 14))
    costs = [weights @ np.where(np.arange(8) % 4 == phase, 7 - k, k) for phase in range(4)]
    known = {"network": "1x1", "fingerprint": GRID.layout.fingerprint, "hours_": 0}
    assert costs[choice(Thresholded(weights_=weights, **known), queues)] == min(costs)


@given(counts)
def test_equal_weights_make_the_linear_q_a_longest_queue_rule(queues):
    known = {"network": "1x1", "fingerprint": GRID.layout.fingerprint, "hours_": 0}
    equal = LinearQ(weights_=np.ones(8), **known)
    assert choice(equal, queues) == choice(LongestQueue(hold=4), queues)


def test_reach_counts_moving_vehicles():
    one_waits = np.eye(8)[2]
    assert choice(LongestQueue(reach=4), one_waits, coming=[(3, 0)]) == 0
    assert choice(LongestQueue(reach=3), one_waits, coming=[(3, 0)]) == 2


def total_delay(order, holds, arrivals):
    """Serve each phase for its hold, vehicle by vehicle; infinite if somebody is left."""
    start, delay, left = 0, 0, {lane: sorted(times) for lane, times in arrivals.items()}
    for phase, hold in zip(order, holds, strict=True):
        ready, times = start, left.get(phase, [])
        while times and max(times[0], ready) < start + hold:
            ready = max(times[0], ready) + 2
            delay += ready - 2 - times.pop(0)
        start += hold + 4
    return np.inf if any(left.values()) else delay


def test_the_search_agrees_with_trying_every_plan():
    generator, clear = np.random.default_rng(0), 0
    for _ in range(60):
        arrivals = {
            lane: generator.integers(-4, 12, generator.integers(1, 4)).clip(0) for lane in (0, 2)
        }
        arrivals = {lane: times.tolist() for lane, times in arrivals.items()}
        best = [
            min(
                total_delay((0, 2, 0), (first, second, 99), arrivals)
                for first, second in product(firsts, range(5, 20))
            )
            for firsts in (range(1, 20), [0])
        ]
        if abs(best[0] - best[1]) >= 3:
            clear += 1
            queues = [arrivals.get(lane, []).count(0) for lane in range(8)]
            coming = [(t, lane) for lane, times in arrivals.items() for t in times if t]
            assert choice(SEARCH, queues, coming=coming) == 2 * np.argmin(best)
    assert clear > 20


@pytest.mark.parametrize("lane", [1, 2, 7])
def test_the_search_serves_a_lone_vehicle_and_rests_when_nobody_comes(lane):
    assert choice(SEARCH, np.eye(8)[lane]) == lane % 4
    assert choice(SEARCH, np.zeros(8)) == 0
