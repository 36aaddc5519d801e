import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import regretless as rl
from regretless.features.table.basis import Basis
from regretless.features.table.coding import MOST_LEVELS, Coding


def fit_share(features, target):
    matrix = features.toarray() if sparse.issparse(features) else features
    left = target - matrix @ np.linalg.lstsq(matrix.astype(float), target, rcond=1e-6)[0]
    return 1 - left.var() / target.var()


@given(st.lists(st.one_of(st.none(), st.floats(-1e6, 1e6, width=32)), min_size=1, max_size=300))
def test_the_basis_is_its_formula(column):
    states = pl.DataFrame({"x": pl.Series(column, dtype=pl.Float64)})
    coding = Coding.fit(states)
    values = coding.transform(states)
    basis = Basis.fit(coding, values, budget=8)
    used, (x,) = np.isfinite(basis.knots[0]), values
    line, cosine = (
        np.interp(x, basis.knots[0, used], y[0, used]) for y in (basis.lines, basis.cosines)
    )
    waves = [np.cos(k * np.arccos(cosine)) for k in range(1, basis.waves[0] + 1)]
    expected = np.column_stack([line, *waves]) * 1.0
    expected[np.isnan(x)] = 0
    found = basis.transform(values)
    np.testing.assert_allclose(found[:, 1 : 1 + expected.shape[1]], expected, atol=1e-3)
    assert (found[:, 0] == 1).all() and found.shape[1] == 1 + expected.shape[1] + (None in column)


def test_curves_and_interactions_are_spanned():
    rng = np.random.default_rng(0)
    x, y, plan = rng.uniform(-2, 2, 4000), rng.lognormal(size=4000), rng.choice(["a", "b"], 4000)
    table = {"x": x, "y": y, "plan": plan}
    features = rl.features.TableFeatures().fit(table).transform(table)
    assert fit_share(features, np.sin(4 * x) + np.log(y) + x**2 * (plan == "a")) > 0.995


def test_few_states_become_a_table(tmp_path):
    rng = np.random.default_rng(0)
    x, y = rng.integers(12, size=(2, 3000))
    table = {"x": x, "y": y}
    rl.features.TableFeatures().fit(table).save(tmp_path / "features")
    features = rl.load(tmp_path / "features")
    assert fit_share(features.transform(table), rng.normal(size=(12, 12))[x, y]) > 0.9999
    assert features.transform({"x": [0.5], "y": [3]})[:, -144:].nnz == 0


def test_clusters_become_cells():
    rng = np.random.default_rng(0)
    cluster = rng.integers(60, size=20_000)
    table = pl.from_numpy(rng.normal(size=(60, 3))[cluster] + rng.normal(0, 0.01, (20_000, 3)))
    target = rng.normal(size=60)[cluster]
    assert fit_share(rl.features.TableFeatures().fit(table, target).transform(table), target) > 0.99


def test_labels_past_the_limit_are_hashed_apart_from_the_common_ones():
    table = {"shop": [f"shop {k}" for k in (*range(MOST_LEVELS), *range(MOST_LEVELS + 500))]}
    columns = rl.features.TableFeatures().fit(table).transform(table).indices[1::2]
    common, rare = set(columns[:MOST_LEVELS]), set(columns[-500:])
    assert len(common) == MOST_LEVELS and len(rare) > 450 and not common & rare


def test_a_basis_that_does_not_fit_never_reaches_the_kernel(tmp_path):
    features = rl.features.TableFeatures().fit(
        {"x": np.arange(500.0) ** 2, "y": np.arange(500.0) % 7}
    )
    features.terms_.basis.products[0, 0] = 10**9
    features.save(tmp_path / "spoilt.rl")
    with pytest.raises(rl.InputError, match="a product"):
        rl.load(tmp_path / "spoilt.rl")
