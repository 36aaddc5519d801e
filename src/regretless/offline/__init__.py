"""The main job: values and better policies from a log of decisions."""

from regretless.offline.acting import act
from regretless.offline.api import evaluate, improve
from regretless.offline.judge.support import Coverage
from regretless.offline.results import (
    Evaluation,
    Improvement,
    Judgement,
    Robustness,
    Setting,
    Shortfall,
)
from regretless.offline.rules import Rule
from regretless.policies import Policy

__all__ = [
    "Coverage",
    "Evaluation",
    "Improvement",
    "Judgement",
    "Policy",
    "Robustness",
    "Rule",
    "Setting",
    "Shortfall",
    "act",
    "evaluate",
    "improve",
]
