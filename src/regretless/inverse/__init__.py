"""Apprenticeship learning: the rewards behind an expert's behaviour."""

from regretless.inverse.explaining import Explanation, explain
from regretless.inverse.feature_matching import FeatureMatching
from regretless.inverse.fitting.boltzmann import FitWarning
from regretless.inverse.gradient_irl import GradientIRL
from regretless.inverse.imitation import Imitation
from regretless.inverse.likelihood_irl import LikelihoodIRL
from regretless.inverse.simulation import demonstrate, soft_policy
from regretless.inverse.table_policy import TablePolicy

__all__ = [
    "Explanation",
    "FeatureMatching",
    "FitWarning",
    "GradientIRL",
    "Imitation",
    "LikelihoodIRL",
    "TablePolicy",
    "demonstrate",
    "explain",
    "soft_policy",
]
