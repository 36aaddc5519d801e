"""The compiled bases against their definitions in NumPy."""

from itertools import combinations_with_replacement

import numpy as np
import pandas as pd
import pytest
from numpy.polynomial.legendre import legvander

import regretless as rl
from regretless.features import Fourier, Polynomial, Radial
from regretless.features.bases.box import whole_vectors

STATES = np.random.default_rng(3).uniform(-0.5, 1.5, (40, 3))
BOX = ([0, 0, 0], [1, 1, 1])


@pytest.mark.parametrize(("order", "interactions"), [(0, None), (4, None), (30, 2)])
def test_fourier(order, interactions):
    expected = np.cos(np.pi * STATES.clip(0, 1) @ whole_vectors(3, order, interactions or 3).T)
    found = Fourier(*BOX, order=order, interactions=interactions)(STATES)
    np.testing.assert_allclose(found, expected, atol=1e-12)


@pytest.mark.parametrize("degree", [0, 1, 7])
def test_polynomial(degree):
    terms = combinations_with_replacement(range(4), degree)
    powers = np.array([[term.count(axis) for axis in (1, 2, 3)] for term in terms])
    expected = legvander(2 * STATES - 1, degree)[:, range(3), powers].prod(axis=2)
    np.testing.assert_allclose(Polynomial(*BOX, degree=degree)(STATES), expected, atol=1e-12)


@pytest.mark.parametrize("normalised", [False, True])
def test_radial(normalised):
    gaps = 3 * STATES[:, None] - np.indices((4, 4, 4)).reshape(3, -1).T
    expected = np.exp(-0.5 * (gaps**2).sum(axis=2) / 0.8**2)
    expected /= expected.sum(axis=1, keepdims=True) if normalised else 1
    found = Radial(*BOX, centres=4, spread=0.8, normalised=normalised)(STATES)
    np.testing.assert_allclose(found, expected)


def test_an_option_takes_effect_until_there_are_bounds_and_then_raises():
    basis = Radial()
    basis.centres = 3
    assert basis.fit(STATES).width_ == 3 ** STATES.shape[1]
    with pytest.raises(rl.InputError, match="centres cannot be changed"):
        basis.centres = 9


def test_short_and_long_tables_hash_alike():
    table = pd.DataFrame({"plan": ["a", None, "", "é"] * 200, "new": [True, False] * 400})
    assert (rl.hash_table(table)[:8] != rl.hash_table(table[:8])).nnz == 0
