"""The search against brute force, over thresholds, missing values and subsets of labels."""

from functools import cache
from itertools import combinations

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from regretless.features.table.coding import Coding
from regretless.offline.learn.trees.bins import fit_bins
from regretless.offline.learn.trees.fitting import nodes_of
from regretless.offline.learn.trees.search import TreeSearch


def small_table(rng, rows):
    def column(values):
        return [values[k] for k in rng.integers(len(values), size=rows)]

    cells = {
        "age": column([-3.5, 0.0, 0.001, 18.0, 1e6]),
        "income": column([1.0, 2.0, 3.0, None]),
        "plan": column(["a", "b", "c", None]),
    }
    return pl.DataFrame(cells, {"age": pl.Float64, "income": pl.Float64, "plan": pl.String})


def every_split(table):
    """Each as the set of rows that pass, from the table's own cells."""
    for column in table:
        cells, values = column.to_list(), sorted(column.drop_nulls().unique())
        groups = [values[:k] for k in range(len(values) + 1)]
        if column.dtype == pl.String:
            groups = [some for k in range(len(values) + 1) for some in combinations(values, k)]
        for group in groups:
            for passing in (group, [*group, None]):
                yield frozenset(i for i, cell in enumerate(cells) if cell in passing)


def brute_force(table, scores, depth, smallest, penalty=0):
    splits = set(every_split(table))

    @cache
    def best(rows, depth):
        sides = [(rows & split, rows - split) for split in splits] if depth else []
        fitting = [pair for pair in sides if min(map(len, pair)) >= smallest]
        split_sums = [best(yes, depth - 1) + best(no, depth - 1) - penalty for yes, no in fitting]
        return max([scores[list(rows)].sum(axis=0).max(), *split_sums])

    return best(frozenset(range(len(scores))), depth)


def searched(table, scores, depth, smallest, penalty=0):
    coding = Coding.fit(table)
    values = coding.transform(table)
    columns = fit_bins(coding, values, 100)
    bins = np.array([column(own) for column, own in zip(columns, values, strict=True)])
    sizes, walks = [c.size for c in columns], [c.walk() for c in columns]
    total, cuts = TreeSearch.of(bins, scores, sizes, walks, smallest, penalty).best(depth)
    nodes = nodes_of(cuts, bins)
    assert total + penalty * len(cuts) == pytest.approx(
        sum(scores[nodes == n].sum(axis=0).max() for n in set(nodes))
    )
    assert np.unique(nodes, return_counts=True)[1].min() >= min(smallest, len(scores))
    assert nodes.max() < 2 ** (depth + 1)
    return total


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.integers(0, 2**32), st.integers(1, 40), st.integers(2, 4), st.integers(1, 5))
def test_it_is_exact_on_small_tables(seed, rows, actions, smallest):
    rng = np.random.default_rng(seed)
    table, scores = small_table(rng, rows), rng.normal(size=(rows, actions))
    for depth in (1, 2, 3):  # a table this small affords every root at depth 3
        expected = brute_force(table, scores, depth, smallest, penalty=seed % 2)
        assert searched(table, scores, depth, smallest, seed % 2) == pytest.approx(expected)


def test_depth_four_comes_near():
    rng, shares = np.random.default_rng(0), []
    for _ in range(5):
        table, scores = small_table(rng, 80), rng.normal(size=(80, 3))
        shares.append(searched(table, scores, 4, 1) / brute_force(table, scores, 4, 1))
    assert 0.95 < np.mean(shares) <= 1 + 1e-9
