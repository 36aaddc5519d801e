import numpy as np
import pytest
from scipy import sparse

from regretless.rows import as_rows
from regretless.rows.picking import crossed, picked, spelt_out

RNG = np.random.default_rng(0)
LEFT, RIGHT = (RNG.normal(size=shape) * (RNG.random(shape) < 0.5) for shape in ((6, 5), (3, 4)))


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
def test_picked_rows_and_columns(storage):
    picks, columns = np.array([4, 0, 4]), np.array([1, 4])
    rows = picked(as_rows(storage(LEFT)), picks, columns)
    np.testing.assert_array_equal(spelt_out(rows), LEFT[picks][:, columns])


def test_crossed_rows_hold_every_product_exactly_or_hashed():
    left, right = (picked(as_rows(part), np.arange(len(part))) for part in (LEFT, RIGHT))
    partners = np.array([0, 0, 1, 2, 2, 2])
    products = np.einsum("ij,ik->ijk", LEFT, RIGHT[partners]).reshape(6, -1)
    np.testing.assert_array_equal(
        spelt_out(crossed(left, right, partners, 20)), np.hstack([LEFT, products])
    )
    hashed = spelt_out(crossed(left, right, partners, 7))
    np.testing.assert_allclose(hashed[:, 5:].sum(axis=1), products.sum(axis=1))
