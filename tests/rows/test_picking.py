import numpy as np
import pytest
from scipy import sparse

from regretless.rows import as_matrix, as_rows
from regretless.rows.picking import picked

RNG = np.random.default_rng(0)
LEFT, RIGHT = (RNG.normal(size=shape) * (RNG.random(shape) < 0.5) for shape in ((6, 5), (3, 4)))


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
def test_picked_rows_and_columns(storage):
    picks, columns = np.array([4, 0, 4]), np.array([1, 4])
    rows = picked(as_rows(storage(LEFT)), picks, columns)
    np.testing.assert_array_equal(as_matrix(rows).toarray(), LEFT[picks][:, columns])
