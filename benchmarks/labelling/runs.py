"""Label a table on past any stop, and record the held-out error at each fit."""

import os
from pathlib import Path
from typing import Any

import numpy as np
from bandits import problems
from sklearn.datasets import load_breast_cancer, load_digits
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from regretless.labelling import Labeller

CLASSIFIERS = {
    "logistic": LogisticRegression(max_iter=300),
    "forest": RandomForestClassifier(30),
    "svc": SVC(),
    "tree": DecisionTreeClassifier(),
}


def table(name: str) -> tuple[np.ndarray, np.ndarray]:
    """Mushroom's columns are flags. Pixels and pen positions share one scale."""
    if name == "cancer":
        columns, classes = load_breast_cancer(return_X_y=True)
        return (columns - columns.mean(0)) / columns.std(0), classes
    if name == "digits":
        columns, classes = load_digits(return_X_y=True)
    else:
        columns, classes = problems.labelled(Path(os.environ["REGRETLESS_DATA"]), name)
    return columns if name == "mushroom" else (columns - columns.mean(0)) / columns.std(), classes


def run(columns: np.ndarray, classes: np.ndarray, args: Any, seed: int) -> np.ndarray:
    """A row for each fit: the labels, the held-out error, and the next label's expected gain."""
    order = np.random.default_rng(seed).permutation(len(classes))
    pool, held = np.split(order, [2 * len(order) // 3])
    options = {"cost": 0.0, "sampling": args.sampling, "seed": seed}
    labeller, fits = Labeller(CLASSIFIERS[args.classifier], columns[pool], **options), []
    while len(labeller.labels_) < args.most and len(rows := labeller.ask()):
        labeller.tell(rows, classes[pool[rows]])
        error = 1 - labeller.classifier_.score(columns[held], classes[held])
        fits.append((len(labeller.labels_), error, labeller.gain_))
    return np.array(fits)
