"""The tuner as a search class for scikit-learn."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, Self, TypeAlias

import numpy as np
from joblib import effective_n_jobs
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, is_classifier
from sklearn.model_selection import BaseCrossValidator, RandomizedSearchCV, check_cv
from sklearn.utils import check_random_state

from regretless.core.checks import check_count
from regretless.core.errors import InputError
from regretless.core.intervals import Estimate
from regretless.tune.running.loop import HOPELESS
from regretless.tune.space import Choice, Integer, Parameter, Real
from regretless.tune.study import Study

CvResults = dict[str, np.ndarray]  # as in `cv_results_`
Distribution = Any  # a frozen distribution of SciPy's, whose class has no public name
Scorer = str | Callable[..., float]
Splits: TypeAlias = int | BaseCrossValidator | Iterable[tuple[ArrayLike, ArrayLike]] | None


class UCTSearchCV(RandomizedSearchCV):
    """Use it as `RandomizedSearchCV`, whose options and attributes it has.

    `param_distributions` holds `Real`, `Integer`, `Choice`, lists, or SciPy's `uniform`,
    `loguniform` and `randint`. The last of the `n_iter` candidates is the recommended setting, and
    is `best_params_` even if another was luckier. `best_estimate_` has an interval for its score,
    and `study_` the trials. With several metrics, the one that `refit` names is tuned.
    """

    def __init__(
        self,
        estimator: BaseEstimator,
        param_distributions: Mapping[str, Parameter | Sequence[object] | Distribution],
        *,
        n_iter: int = 50,
        method: str = "bayes",
        scoring: Scorer | Sequence[str] | Mapping[str, Scorer] | None = None,
        n_jobs: int | None = None,
        refit: bool | str | Callable[[CvResults], int] = True,
        cv: Splits = None,
        verbose: int = 0,
        pre_dispatch: int | str = "2*n_jobs",
        random_state: int | np.random.RandomState | None = None,
        error_score: float | str = np.nan,
        return_train_score: bool = False,
    ) -> None:
        self.method = method
        super().__init__(
            estimator,
            param_distributions,
            n_iter=n_iter,
            random_state=random_state,
            scoring=scoring,
            n_jobs=n_jobs,
            refit=refit,
            cv=cv,
            verbose=verbose,
            pre_dispatch=pre_dispatch,
            error_score=error_score,
            return_train_score=return_train_score,
        )

    def fit(self, X: ArrayLike, y: ArrayLike | None = None, **params: object) -> Self:
        """Search. Unless `refit` is a function, the best candidate is the recommended one."""
        refit = self._given_refit = self.refit
        # A callable `refit` is scikit-learn's public way to name the best candidate.
        self.refit: object = _last if refit and not callable(refit) else refit
        try:
            super().fit(X, y, **params)
        finally:
            self.refit = refit
        if not callable(refit):
            results = self.cv_results_
            self.best_index_, self.best_params_ = _last(results), results["params"][-1]
            self.best_score_ = self._tuned_scores(results)[-1]
        return self

    def _run_search(self, evaluate_candidates: Callable[..., CvResults]) -> None:
        """The hook that scikit-learn documents for a search of one's own."""
        budget = check_count("n_iter", self.n_iter, least=2) - 1
        if not isinstance(self.param_distributions, Mapping):
            raise InputError("param_distributions is not a dict; give one, of names to ranges")
        space = {name: _parameter(name, each) for name, each in self.param_distributions.items()}
        seed = int(check_random_state(self.random_state).randint(2**31))
        study = Study(space, direction="maximize", method=self.method, seed=seed)
        if not isinstance(self.cv, Iterator):  # scikit-learn has used one up, and keeps its folds
            folds = _SameFolds(self.cv, self.estimator)
            evaluate_candidates = partial(evaluate_candidates, cv=folds)
        # Folds already run side by side; candidates fill the jobs that are left.
        splits = getattr(self, "n_splits_", 1)  # older releases count them only after the search
        batch = math.ceil(effective_n_jobs(self.n_jobs) / splits)
        while study.counts()[0] or study.counts()[1] < HOPELESS:
            trials = [trial for _ in range(batch) if (trial := study.ask_within(budget))]
            if not trials:
                break
            scores = self._scores(evaluate_candidates, [trial.params for trial in trials])
            for trial, score in zip(trials, scores, strict=True):
                study.fail(trial, score) if isinstance(score, str) else study.tell(trial, score)
        best = study.best()
        self.study_, self.best_estimate_ = study, best.estimate
        (score,) = self._scores(evaluate_candidates, [best.params])
        if isinstance(score, str) or not math.isfinite(score):
            # A setting that was never tried may yet fail.
            evaluate_candidates([best.luckiest.params])
            self.best_estimate_ = Estimate(best.luckiest.score or 0.0, -math.inf, math.inf)

    def _scores(
        self, evaluate: Callable[..., CvResults], candidates: list[dict[str, object]]
    ) -> list[float | str]:
        """Each candidate's mean score, or its error as text."""
        try:
            results = evaluate(candidates)
        except ValueError as error:
            # scikit-learn raises this when a whole batch fails, and a batch here can be just one.
            if "fits failed" not in str(error):
                raise
            return [str(error)] * len(candidates)
        return list(self._tuned_scores(results)[-len(candidates) :])

    def _tuned_scores(self, results: CvResults) -> np.ndarray:
        means = [name for name in results if name.startswith("mean_test_")]
        key = means[0] if len(means) == 1 else f"mean_test_{self._given_refit}"
        if key not in results:
            raise InputError("scoring has several metrics; name the one to tune in refit")
        return results[key]


def _last(results: CvResults) -> int:
    return len(results["params"]) - 1


class _SameFolds:
    """A splitter that draws its folds once, so that all candidates are scored on the same ones."""

    def __init__(self, cv: Splits, estimator: BaseEstimator) -> None:
        self._cv, self._classifier = cv, is_classifier(estimator)
        self._folds: list[tuple[np.ndarray, np.ndarray]] = []

    def split(
        self, x: ArrayLike, y: ArrayLike, **metadata: object
    ) -> list[tuple[np.ndarray, np.ndarray]]:
        if not self._folds:
            splitter = check_cv(self._cv, y, classifier=self._classifier)
            self._folds = list(splitter.split(x, y, **metadata))
        return self._folds


def _parameter(name: str, given: Distribution) -> Parameter:
    """The range of a distribution, of a list of options, or of a parameter of our own."""
    if isinstance(given, Real | Integer | Choice):
        return given
    if not hasattr(given, "rvs"):
        return Choice(given)
    kind = getattr(getattr(given, "dist", None), "name", None)
    if kind not in ("uniform", "loguniform", "reciprocal", "randint"):
        raise InputError(f"parameter {name!r}: {kind} has no plain range; give Real or Integer")
    low, high = given.support()
    return Integer(low, high) if kind == "randint" else Real(low, high, log=kind != "uniform")
