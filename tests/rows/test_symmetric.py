import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from regretless.compiled.vectors import padded
from regretless.rows import symmetric


@given(st.integers(1, 40))
def test_tiles_act_as_the_full_matrix(width):
    rng, size = np.random.default_rng(width), padded(width)
    full, x = rng.normal(size=(width, width)), rng.normal(size=width) * (rng.random(width) < 0.7)
    full += full.T
    tiles, long, out = (
        np.zeros(symmetric.packed_size(size)),
        np.pad(x, (0, size - width)),
        np.empty(size),
    )
    symmetric.pack(np.tril(full), tiles)
    symmetric.subtract_square(tiles, long)
    full -= np.outer(x, x)
    symmetric.product(tiles, long, out)
    np.testing.assert_allclose(out, np.pad(full @ x, (0, size - width)), atol=1e-10)
    forms = (
        symmetric.quadratic(tiles, long),
        symmetric.sparse_quadratic(tiles, long, x.nonzero()[0]),
    )
    np.testing.assert_allclose(forms, x @ full @ x, atol=1e-9)
