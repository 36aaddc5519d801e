import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from regretless.tune.search import cells, cube
from regretless.tune.search.tree import SettingTree

GRID = np.array([[0, 0, 0, 0], [4, 0, 0, 0], [3, 1, 0, 0]], float)
NONE = np.zeros((0, 1))


@given(st.integers(0, 99), st.integers(1, 120), st.booleans(), st.booleans())
def test_every_node_holds_the_sums_of_the_trials_in_its_cell(seed, count, halving, at_once):
    points = np.array([cube.random_point(GRID, seed, number % 50) for number in range(count)])
    scores = np.random.default_rng(seed).normal(size=count)
    tree = SettingTree(GRID, exploration=1.0, halving=halving)
    tree.replace(points[: count * at_once], scores[: count * at_once])
    for point, score in zip(points[tree.count :], scores[tree.count :], strict=True):
        tree.add(point, score)
    waiting = [(0, np.ones(count, bool))]
    for node, inside in waiting:
        assert tree.links[node, cells.COUNT] == inside.sum() > 0
        expected = scores[inside].mean(), scores[inside].var() * inside.sum()
        assert tree.sums[node, 1:] == pytest.approx(expected, abs=1e-9)
        if child := tree.links[node, cells.CHILD]:
            axis, cut = tree.links[node, cells.AXIS], tree.sums[node, cells.CUT]
            upper = points[:, axis] != cut if axis == 2 else points[:, axis] > cut
            waiting += [(child, inside & ~upper), (child + 1, inside & upper)]
    assert len(waiting) == tree.size


def test_the_talks_rule_halves_the_better_leaf_and_samples_its_unvisited_half():
    tree = SettingTree(GRID[:1], exploration=1.0, halving=True)
    tree.add(np.array([0.1]), 0.0)
    assert all(tree.draw(cube.stream(0, n), NONE)[0, 0] > 0.5 for n in range(20))
    tree.add(np.array([0.9]), 1.0)
    assert all(0.25 < tree.draw(cube.stream(0, n), NONE)[0, 0] < 0.5 for n in range(20))


def test_pending_trials_count_as_visits_and_leave_no_trace():
    tree = SettingTree(GRID[:1], exploration=2.0, halving=True)
    tree.replace(np.array([[0.1], [0.9]]), np.array([0.0, 1.0]))
    before = tree.links.copy()
    assert tree.draw(cube.stream(0, 0), np.full((10, 1), 0.3))[0, 0] > 0.5
    np.testing.assert_array_equal(tree.links, before)


def test_the_first_cut_is_on_the_axis_that_matters():
    points = np.array([cube.random_point(GRID, 0, number) for number in range(100)])
    tree = SettingTree(GRID, exploration=1.0)
    tree.replace(points, -1.0 * (points[:, 2] == 0.5))
    assert (tree.links[0, cells.AXIS], tree.sums[0, cells.CUT]) == (2, 0.5)
    assert tree.draw(cube.stream(0, 0), points[:0])[0, 2] == 0.5
