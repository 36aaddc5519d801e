"""Apprenticeship learning: the rewards behind an expert's behaviour."""

from regretless.inverse.boltzmann import FitWarning
from regretless.inverse.feature_matching import FeatureMatching
from regretless.inverse.gradient_irl import GradientIRL
from regretless.inverse.imitation import Imitation
from regretless.inverse.likelihood_irl import LikelihoodIRL
from regretless.inverse.simulation import demonstrate, soft_policy

__all__ = [
    "FeatureMatching",
    "FitWarning",
    "GradientIRL",
    "Imitation",
    "LikelihoodIRL",
    "demonstrate",
    "soft_policy",
]
