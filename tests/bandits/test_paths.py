import json
import math

import numpy as np
import pytest
from bandits.path_worlds import SETTINGS, grid, ladder, regret
from hypothesis import given
from hypothesis import strategies as st

import regretless as rl
from regretless.bandits import Route, ShortestPath
from regretless.bandits.paths.basis import spanner
from regretless.bandits.paths.graph import Graph

# Paths of two to four edges, a parallel pair, and a dead end.
UNEVEN = [(2, 4), (0, 1), (0, 2), (1, 2), (1, 2), (1, 3), (2, 3), (3, 4), (1, 9)], 0, 4
PAIRS = st.lists(st.tuples(st.integers(0, 5), st.integers(1, 3)), max_size=16)


def all_paths(edges, node, target):
    """A row of 0 and 1 for each path."""
    if node == target:
        return np.zeros((1, len(edges)))
    onward = [
        all_paths(edges, head, target) + np.eye(len(edges))[place]
        for place, (tail, head) in enumerate(edges)
        if tail == node
    ]
    return np.vstack([np.zeros((0, len(edges))), *onward])


def step(router, losses, total):
    route = router.choose()
    if route.wanted:
        router.learn(route, losses[route.edges].sum() if total else losses[route.edges])
    return route


@given(PAIRS)
def test_counts_covers_and_spanners_agree_with_listing_the_paths(pairs):
    graph = Graph(edges := [(0, 3), (3, 6), *((u, u + ahead) for u, ahead in pairs)], 0, 6)
    paths = all_paths(edges, 0, 6)[:, graph.given]
    assert math.exp(graph.log_paths) == pytest.approx(len(paths))
    assert graph.length == paths.sum(axis=1).max() and (paths @ graph.spans == graph.length).all()
    losses = np.random.default_rng(0).normal(size=graph.edges)
    assert losses[graph.shortest(losses)].sum() == pytest.approx((paths @ losses).min())
    cover = graph.cover()
    balance = np.bincount(graph.heads, cover)[1:-1] - np.bincount(graph.tails, cover)[1:]
    assert cover.min() >= 1 and not balance.any()
    basis, duals = spanner(graph)
    assert len(basis) == np.linalg.matrix_rank(paths)
    assert set(map(tuple, basis)) <= set(map(tuple, paths))
    np.testing.assert_allclose(paths @ duals.T @ basis, paths, atol=1e-9)
    assert np.abs(paths @ duals.T).max() <= 2 + 1e-6


@pytest.mark.parametrize("graph", [ladder(7), grid(5)])
def test_the_spanner_of_a_long_graph_has_small_coefficients(graph):
    checked = Graph(*graph)
    assert np.abs(all_paths(*graph)[:, checked.given] @ spanner(checked)[1].T).max() <= 2 + 1e-6


@pytest.mark.parametrize(("switches", "rounds"), [(0, 300), (40, 15)])
def test_the_papers_algorithm_equals_its_form_over_listed_paths(switches, rounds):
    router = ShortestPath(*UNEVEN, method="paper", horizon=500, switches=switches, seed=0)
    paths, graph, rng = all_paths(*UNEVEN), Graph(*UNEVEN), np.random.default_rng(0)
    cover, spans, m = np.zeros(9), np.zeros(9), switches
    cover[graph.given], spans[graph.given] = graph.cover(), graph.spans
    k, c, e, weights = 4, cover[1:3].sum(), spans.sum(), np.full(len(paths), 1 / len(paths))
    nats = (m + 1) * math.log(len(paths)) + m * (1 + math.log(499 / max(m, 1)))
    eta = min(math.sqrt(nats / (4 * 500 * k * k * c)), 1 / (4 * k * c))
    beta, gamma = math.sqrt(k * (m + 1) / (500 * e) * math.log(e * (m + 1) / 0.05)), 2 * eta * k * c
    for losses in rng.random((rounds, 9)):
        chances = (1 - gamma) * weights @ paths + gamma * cover / c
        np.testing.assert_allclose(router.probabilities(), chances, rtol=1e-9)
        played = np.isin(np.arange(9), step(router, losses, False).edges)
        gains = (beta * spans + played * (spans - losses)) / np.maximum(chances, 1e-99)
        weights *= np.exp(eta * paths @ gains)
        weights = (1 - m / 499) * weights / weights.sum() + m / 499 / len(paths)


def test_the_papers_rule_on_totals_equals_its_form_over_listed_paths():
    router = ShortestPath(*UNEVEN, method="paper", horizon=10**6, feedback="total", seed=0)
    paths, graph = all_paths(*UNEVEN), Graph(*UNEVEN)
    basis = spanner(graph)[0] @ np.eye(9)[graph.given]
    b, logs = len(basis), np.zeros(len(paths))
    share = (4 * b / 10**6 * math.log(4 * b * len(paths) / 0.05)) ** (1 / 3)
    for losses in np.random.default_rng(0).random((400, 9)):
        if (row := json.loads(step(router, losses, True).to_json())["basis"]) >= 0:
            logs -= (
                share**2 * paths @ np.linalg.pinv(basis)[:, row] * (basis[row] @ losses) * b / share
            )
    chances = (1 - share) * np.exp(logs) @ paths / np.exp(logs).sum() + share * basis.mean(axis=0)
    assert np.ptp(logs) > 0.1
    np.testing.assert_allclose(router.probabilities(), chances, rtol=1e-9)


@pytest.mark.parametrize("method", ["adaptive", "paper"])
@pytest.mark.parametrize("setting", SETTINGS)
def test_paths_are_drawn_with_their_stated_chances(method, setting):
    router = ShortestPath(*UNEVEN, method=method, horizon=600, **SETTINGS[setting], seed=0)
    router.simulate(np.random.default_rng(0).random((300, 9)) * np.linspace(0, 1, 9))
    chances, routes = router.probabilities(), [router.choose() for _ in range(8000)]
    counts = np.bincount(np.concatenate([route.edges for route in routes]), minlength=9)
    np.testing.assert_allclose(counts / 8000, chances, atol=0.02)
    np.testing.assert_allclose(routes[0].probabilities, chances[routes[0].edges])
    asked = SETTINGS[setting].get("queries", 1)
    assert np.mean([route.wanted for route in routes]) == pytest.approx(asked, abs=0.015)


@pytest.mark.parametrize("setting", SETTINGS)
def test_among_1e20_paths_the_regret_is_under_the_bound_and_half_of_chance(setting):
    router = ShortestPath(*ladder(67), **SETTINGS[setting], seed=0)
    lost, by_chance = regret(router, "ladder", 40_000, SETTINGS[setting].get("switches", 0), 0)
    assert router.log_paths_ > math.log(1e20)
    assert lost < min(router.regret_bound(40_000), by_chance / 2)


def test_the_papers_settings_keep_their_bound_where_chance_would_not():
    router = ShortestPath(*ladder(2), method="paper", horizon=200_000, seed=0)
    lost, by_chance = regret(router, "ladder", 200_000, 0, 0)
    bound = 2 * math.sqrt(4e5) * (math.sqrt(16 * math.log(4)) + math.sqrt(4 * math.log(80)))
    assert lost < router.regret_bound() == pytest.approx(bound) and bound < by_chance


def test_tracking_lowers_the_regret_after_switches():
    lost = [
        regret(ShortestPath(*ladder(9), switches=m, seed=0), "grid", 40_000, 3, 0) for m in (3, 0)
    ]
    assert lost[0][0] < 0.8 * lost[1][0]


@pytest.mark.parametrize("method", ["adaptive", "paper"])
@pytest.mark.parametrize("setting", SETTINGS)
def test_steps_with_a_save_equal_one_call(method, setting, tmp_path):
    options = SETTINGS[setting] | {"method": method, "horizon": 300, "max_loss": 8, "seed": 3}
    whole, router = (ShortestPath(*grid(3), **options) for _ in range(2))
    table, paid = 8 * np.random.default_rng(0).random((300, 12)), []
    for t, losses in enumerate(table):
        if t == 100:
            router.save(tmp_path / "p.rl")
            router = rl.load(tmp_path / "p.rl")
        paid.append(losses[step(router, losses, setting == "total").edges].sum())
    np.testing.assert_allclose(paid, whole.simulate(table))
    assert router.nodes(router.best_)[::4] == [(0, 0), (2, 2)]


@pytest.mark.parametrize("feedback", ["edges", "total"])
def test_late_stored_routes_in_any_order_still_teach(feedback):
    router, losses = ShortestPath(*UNEVEN, feedback=feedback, seed=0), np.full(9, 0.9)
    losses[[1, 4, 6, 7]] = 0.1
    for _ in range(60):
        for text in [router.choose().to_json() for _ in range(30)][::-1]:
            paid = losses[(route := Route.from_json(text)).edges]
            router.learn(route, paid.sum() if feedback == "total" else paid)
    assert router.best_.tolist() == router.shortest(losses).tolist() == [1, 4, 6, 7]


def route(*edges, **rest):
    return Route(np.array(edges), np.full(len(edges), 0.5), **rest)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda r: ShortestPath([(0, 1), (1, 2), (2, 1)], 0, 2), "cycle, 1 → 2 → 1"),
        (lambda r: ShortestPath([(0, 1), (1, 1)], 0, 1), "cycle"),
        (lambda r: ShortestPath([(0, 1), (2, 1)], 0, 2), "no path"),
        (lambda r: ShortestPath([], 0, 2), "source, 0, is in no edge"),
        (lambda r: ShortestPath([(0, 1)], 0, 0), "both 0"),
        (lambda r: ShortestPath([(0, 1, 0.5)], 0, 1), "edge 0.*pair"),
        (lambda r: ShortestPath([(0, None)], 0, 1), "edge 0: None"),
        (lambda r: ShortestPath(*UNEVEN, method="paper"), "horizon"),
        (lambda r: ShortestPath(*UNEVEN, queries=0), "queries"),
        (
            lambda r: ShortestPath(*ladder(3000), method="paper", horizon=9, feedback="total"),
            "limit",
        ),
        (lambda r: ShortestPath(*UNEVEN, queries=0.5, switches=1).regret_bound(9), "one of"),
        (lambda r: r.learn(route(2, 0), [0.5, 1.5]), r"entry 1: 1.5 is outside \[0, 1\]"),
        (lambda r: r.learn(route(2, 0), [math.nan, 0]), "entry 0: nan"),
        (lambda r: r.learn(route(2, 0), 0.5), "each of its 2 edges"),
        (lambda r: r.learn(route(2, 0, wanted=False), [0, 0]), "not asked"),
        (lambda r: r.learn(route(2, 99), [0, 0]), "not a choice"),
        (lambda r: r.learn(route(2, 6), [0, 0]), "not a choice"),
        (lambda r: r.learn(route(2, 0, 0), [0, 0, 0]), "not a choice"),
        (lambda r: r.learn(route(2, 0, _basis=0), [0, 0]), "not a choice"),
        (lambda r: r.learn([2, 0], [0, 0]), "not a choice"),
        (lambda r: r.simulate(np.zeros((5, 8))), "rounds × 9"),
        (lambda r: r.simulate(-np.eye(9)[::-1]), "round 0, entry 8"),
        (lambda r: r.shortest([math.inf] * 9), "not finite"),
        (lambda r: r.nodes([0]), "no path"),
        (lambda r: Route.from_json('{"edges": [0.5]}'), "not a stored route"),
    ],
)
def test_bad_input_is_refused_and_changes_nothing(call, message, contents):
    router = ShortestPath(*UNEVEN, seed=0)
    before = contents(router)
    with pytest.raises(rl.InputError, match=message):
        call(router)
    assert contents(router) == before
