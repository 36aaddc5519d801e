"""Tune noisy, slow functions and programs."""

from regretless.core.extras import require
from regretless.tune.jobs import maximize, minimize, optimize
from regretless.tune.objectives.program import Program
from regretless.tune.space import Choice, Integer, Real
from regretless.tune.study import Study
from regretless.tune.trials import Result, Trial, TrialsFailed

__all__ = [
    "Choice",
    "Integer",
    "Program",
    "Real",
    "Result",
    "Study",
    "Trial",
    "TrialsFailed",
    "maximize",
    "minimize",
    "optimize",
]
_EXTRAS = {"UCTSampler": ("optuna_sampler", "optuna"), "UCTSearchCV": ("sklearn_search", "sklearn")}


def __getattr__(name: str) -> type:
    if name not in _EXTRAS:
        raise AttributeError(f"module 'regretless.tune' has no attribute {name!r}")
    module, extra = _EXTRAS[name]
    return getattr(require(f"regretless.tune.{module}", extra), name)
