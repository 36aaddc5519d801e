from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import regretless as rl
from regretless.features import Fourier, Polynomial, Radial, Tiles

LOW, HIGH = np.array([-1.0, 0, 10]), np.array([1.0, 5, 11])
UNIT = np.random.default_rng(0).random((200, 3))
STATES = LOW + UNIT * (HIGH - LOW)
BASES = [Fourier, Polynomial, Radial, Tiles]


def in_order(columns):
    return columns[:, np.argsort(columns.sum(axis=0))]


def test_fourier_is_every_cosine():
    waves = np.array(list(product(range(3), repeat=3)))
    for interactions in (1, 3):
        exact = np.cos(np.pi * UNIT @ waves[(waves > 0).sum(axis=1) <= interactions].T)
        found = Fourier(LOW, HIGH, order=2, interactions=interactions)(STATES)
        np.testing.assert_allclose(in_order(found), in_order(exact), atol=1e-12)


def test_polynomial_spans_the_monomials():
    found = Polynomial(LOW, HIGH, degree=3)(STATES)
    powers = [p for p in product(range(4), repeat=3) if sum(p) <= 3]
    monomials = np.prod(UNIT[:, None] ** powers, axis=2)
    assert found.shape == monomials.shape and np.linalg.cond(found) < 30
    np.testing.assert_allclose(found @ np.linalg.lstsq(found, monomials)[0], monomials, atol=1e-12)


def test_radial_is_a_grid_of_bells():
    centres = np.array(list(product([0, 0.5, 1], repeat=3)))
    bells = np.exp(-((UNIT[:, None] - centres) ** 2).sum(axis=2) / (2 * 0.25**2))
    options = {"centres": 3, "spread": 0.5}
    np.testing.assert_allclose(Radial(LOW, HIGH, normalised=False, **options)(STATES), bells)
    np.testing.assert_allclose(Radial(LOW, HIGH, **options)(STATES).T, bells.T / bells.sum(axis=1))
    assert Radial(LOW, HIGH)([1e6, -1e6, 0]).sum() == pytest.approx(1)


@given(st.integers(1, 6), st.integers(1, 9), st.sampled_from([None, 2**22]))
def test_two_states_share_the_tiles_that_hold_both(tiles, tilings, width):
    many = np.tile(UNIT[:40], 5) if width else UNIT[:40]  # so many coordinates need the hash
    rows = Tiles(0 * many[0], 0 * many[0] + 1, tiles=tiles, tilings=tilings, width=width)(many)
    offsets = np.outer(range(tilings), 2 * np.arange(many.shape[1]) + 1) % tilings / tilings
    cells = np.floor(many[:, None] * tiles + offsets)
    shared = (cells[:, None] == cells).all(axis=3).sum(axis=2)
    assert ((rows @ rows.T).toarray() != shared).sum() <= (2 if width else 0)


@pytest.mark.parametrize("kind", BASES)
def test_a_basis_fits_saves_and_feeds_a_learner(kind, tmp_path):
    kind().fit(STATES).save(tmp_path / "basis")
    basis = rl.load(tmp_path / "basis")
    rows = basis.transform(STATES)
    model = rl.value.LSTD(discount=0, ridge=1e-6).fit(rl.Transitions(rows, UNIT[:, 0], rows))
    assert rows.shape == (200, basis.width_)
    assert model.predict(basis(STATES[7])) == pytest.approx(model.predict(rows)[7])
    assert abs(model.predict(rows) - UNIT[:, 0]).mean() < 0.02
    assert np.isfinite(model.predict(basis([[1e9, -1e9, 0]]))).all()


@pytest.mark.parametrize("kind", BASES)
def test_bad_input_is_named(kind):
    for call, message in [
        (lambda: kind(LOW, HIGH)([[0, 0, 0], [0, np.nan, 0]]), "row 1, column 1"),
        (lambda: kind(LOW, HIGH)([0, 0]), "rows of 3 numbers"),
        (lambda: kind(HIGH, LOW), "pairs that rise"),
        (lambda: kind([0], [np.inf]), "not finite"),
        (lambda: kind()(STATES), "call fit"),
        (lambda: kind(np.zeros(500), np.ones(500)), "that makes"),
    ]:
        with pytest.raises(rl.InputError, match=message):
            call()
