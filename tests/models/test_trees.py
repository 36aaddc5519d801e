"""Trees that are kept as arrays predict what scikit-learn does."""

import numpy as np
import pytest
from sklearn.ensemble import ExtraTreesRegressor, HistGradientBoostingRegressor

from regretless.models.trees import Trees

AXES = np.array([3, 0, 2])


@pytest.mark.parametrize("rows", [1, 7, 700])
@pytest.mark.parametrize("family", ["boosting", "forest"])
def test_stored_trees_predict_as_the_fitted_ones(family, rows):
    rng = np.random.default_rng(0)
    dense = rng.normal(size=(700, 4)).round(1).astype(np.float32)
    points, target = dense[:, AXES], np.sin(dense[:, 0]) * dense[:, 3] + rng.normal(size=700)
    if family == "boosting":
        model = HistGradientBoostingRegressor(max_iter=20).fit(points, target)
        trees = Trees.of_boosting(model, AXES, [1])
    else:
        model = ExtraTreesRegressor(10, random_state=0).fit(points, target)
        trees = Trees.of_forest(model, AXES, 1)
    out = np.zeros((rows, 2), np.float32)
    trees.add_to(dense[:rows], out)
    np.testing.assert_allclose(out[:, 1], model.predict(points[:rows]), atol=1e-5)
    assert not out[:, 0].any()
