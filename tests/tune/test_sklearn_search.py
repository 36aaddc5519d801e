import pickle

import numpy as np
import pytest
from scipy import stats
from sklearn.base import clone
from sklearn.datasets import make_regression
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, GroupKFold, ShuffleSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from regretless import InputError
from regretless.tune import Real, UCTSearchCV

X, Y = make_regression(60, 40, noise=60, random_state=0)


def test_it_matches_a_fine_grid_and_behaves_as_an_estimator():
    pipeline = make_pipeline(StandardScaler(), Ridge())
    space = {"ridge__alpha": stats.loguniform(1e-3, 1e4), "ridge__fit_intercept": [True]}
    search = clone(UCTSearchCV(pipeline, space, n_iter=30, cv=3, random_state=0)).fit(X, Y)
    grid = GridSearchCV(pipeline, {"ridge__alpha": np.geomspace(1e-3, 1e4, 50)}, cv=3).fit(X, Y)
    assert search.best_score_ > grid.best_score_ - 1e-3
    assert len(search.cv_results_["params"]) == 30
    assert search.best_estimator_[-1].alpha == search.best_params_["ridge__alpha"]
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(search)).predict(X), search.predict(X))


@pytest.mark.parametrize("once", [False, True], ids=["splitter", "generator"])
def test_every_candidate_is_scored_on_the_same_folds(once):
    def splits():
        splitter = ShuffleSplit(2, test_size=0.3, random_state=np.random.RandomState(0))
        return splitter.split(X) if once else splitter

    space = {"alpha": Real(1e-3, 1e4, log=True)}
    search = UCTSearchCV(Ridge(), space, n_iter=12, cv=splits(), random_state=0).fit(X, Y)
    tried = {"alpha": [params["alpha"] for params in search.cv_results_["params"]]}
    grid = GridSearchCV(Ridge(), tried, cv=splits()).fit(X, Y)
    np.testing.assert_allclose(*(each.cv_results_["mean_test_score"] for each in (search, grid)))
    assert search.best_params_ == search.study_.best().params


def test_the_metric_that_refit_names_is_tuned():
    scoring = {"score": "r2", "other": lambda model, x, y: -model.score(x, y)}
    space = {"alpha": Real(1, 100)}
    search = UCTSearchCV(Ridge(), space, n_iter=4, scoring=scoring, refit="other", cv=2).fit(X, Y)
    told = [trial.score for trial in search.study_.trials]
    assert told == list(search.cv_results_["mean_test_other"][:3])
    with pytest.raises(InputError, match="several metrics"):
        search.set_params(refit=False).fit(X, Y)


def test_groups_several_metrics_and_failing_settings():
    options = {"scoring": ["r2", "neg_max_error"], "refit": "r2", "cv": GroupKFold(2)}
    search = UCTSearchCV(Ridge(), {"alpha": Real(-10, 40)}, n_iter=20, random_state=0, **options)
    search.fit(X, Y, groups=np.arange(60) % 4)
    assert search.best_params_["alpha"] > 0
    assert search.study_.counts()[1] > 0


def test_bad_input_is_named():
    with pytest.raises(InputError, match="'alpha'"):
        UCTSearchCV(Ridge(), {"alpha": stats.norm()}).fit(X, Y)
    with pytest.raises(InputError, match="'alpha' parameter of Ridge"):
        UCTSearchCV(Ridge(), {"alpha": Real(-2, -1)}).fit(X, Y)
