"""The tuner as a search class for scikit-learn."""

import math
from collections.abc import Callable, Mapping
from typing import Any, ClassVar

import numpy as np
from joblib import effective_n_jobs
from sklearn.model_selection._search import BaseSearchCV
from sklearn.utils import check_random_state

from regretless.core.checks import check_count
from regretless.core.errors import InputError
from regretless.core.intervals import Estimate
from regretless.tune.running.loop import HOPELESS
from regretless.tune.space import Choice, Integer, Parameter, Real
from regretless.tune.study import Study


class UCTSearchCV(BaseSearchCV):
    """Use it as `RandomizedSearchCV`, whose options and attributes it has.

    `param_distributions` holds `Real`, `Integer`, `Choice`, lists, or SciPy's `uniform`,
    `loguniform` and `randint`. The last of the `n_iter` candidates is the recommended setting, and
    is `best_params_` even if another was luckier. `best_estimate_` has an interval for its score,
    and `study_` the trials. With several metrics, the one that `refit` names is tuned.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {**BaseSearchCV._parameter_constraints}

    def __init__(
        self,
        estimator: Any,
        param_distributions: Mapping[str, Any],
        *,
        n_iter: int = 50,
        method: str = "uct",
        scoring: Any = None,
        n_jobs: int | None = None,
        refit: Any = True,
        cv: Any = None,
        verbose: int = 0,
        pre_dispatch: Any = "2*n_jobs",
        random_state: Any = None,
        error_score: Any = np.nan,
        return_train_score: bool = False,
    ) -> None:
        self.param_distributions, self.n_iter = param_distributions, n_iter
        self.method, self.random_state = method, random_state
        super().__init__(
            estimator,
            scoring=scoring,
            n_jobs=n_jobs,
            refit=refit,
            cv=cv,
            verbose=verbose,
            pre_dispatch=pre_dispatch,
            error_score=error_score,
            return_train_score=return_train_score,
        )

    def _run_search(self, evaluate_candidates: Callable[..., dict[str, Any]]) -> None:
        left = check_count("n_iter", self.n_iter, least=2) - 1
        if not isinstance(self.param_distributions, Mapping):
            raise InputError("param_distributions is not a dict; give one, of names to ranges")
        space = {name: _parameter(name, each) for name, each in self.param_distributions.items()}
        seed = int(check_random_state(self.random_state).randint(2**31))
        study = Study(space, direction="maximize", method=self.method, seed=seed)
        # Folds already run side by side; candidates fill the jobs that are left.
        splits = getattr(self, "n_splits_", 1)  # scikit-learn 1.6 counts them only after the search
        batch = math.ceil(effective_n_jobs(self.n_jobs) / splits)
        while left and (study.counts()[0] or study.counts()[1] < HOPELESS):
            trials = [study.ask() for _ in range(min(batch, left))]
            left -= len(trials)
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

    def _scores(self, evaluate: Callable[..., Any], candidates: list[dict[str, Any]]) -> list[Any]:
        """Each candidate's mean score, or its error as text."""
        try:
            results = evaluate(candidates)
        except ValueError as error:
            # scikit-learn raises this when a whole batch fails, and a batch here can be just one.
            if "fits failed" not in str(error):
                raise
            return [str(error)] * len(candidates)
        key = "mean_test_score" if "mean_test_score" in results else f"mean_test_{self.refit}"
        if key not in results:
            raise InputError("scoring has several metrics; name the one to tune in refit")
        return list(results[key][-len(candidates) :])

    @staticmethod
    def _select_best_index(refit: Any, refit_metric: str, results: dict[str, Any]) -> int:
        if callable(refit):
            return BaseSearchCV._select_best_index(refit, refit_metric, results)
        return len(results["params"]) - 1


def _parameter(name: str, given: Any) -> Parameter:
    if isinstance(given, Real | Integer | Choice):
        return given
    if not hasattr(given, "rvs"):
        return Choice(given)
    kind = getattr(getattr(given, "dist", None), "name", None)
    if kind not in ("uniform", "loguniform", "reciprocal", "randint"):
        raise InputError(f"parameter {name!r}: {kind} has no plain range; give Real or Integer")
    low, high = given.support()
    return Integer(low, high) if kind == "randint" else Real(low, high, log=kind != "uniform")
