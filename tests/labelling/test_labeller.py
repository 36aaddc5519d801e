import copy
import pickle
from types import SimpleNamespace

import numpy as np
import pandas as pd
import polars as pl
import pytest
from labelling import runs as benchmark
from scipy import sparse
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.datasets import make_blobs, make_classification
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression, RidgeClassifier
from sklearn.naive_bayes import GaussianNB, MultinomialNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.svm import SVC

import regretless as rl
from regretless.labelling import Labeller

POOL, CLASSES = make_blobs(600, centers=[[0, 0], [4, 0], [0, 4]], random_state=0)
NAMES = np.array(["a", "b", "c"])[CLASSES]
WORDS = [f"{name}{name} word{row % 7}" for row, name in enumerate(NAMES)]
GAPS = np.where(np.arange(600)[:, None] % 50 == 7, np.nan, POOL)
ENCODED = make_column_transformer((OneHotEncoder(handle_unknown="ignore"), ["kind"]))
KINDS = {
    "scores": (RidgeClassifier(), POOL),
    "pairwise scores": (SVC(decision_function_shape="ovo"), POOL.tolist()),
    "neighbours": (KNeighborsClassifier(), pl.DataFrame(POOL)),
    "inner folds": (CalibratedClassifierCV(RidgeClassifier(), cv=2), POOL),
    "no variance at first": (GaussianNB(), POOL),
    "sparse": (LogisticRegression(), sparse.coo_matrix(POOL)),
    "hashed": (MultinomialNB(), rl.hash_text(WORDS, width=2**12)),
    "text": (make_pipeline(CountVectorizer(), MultinomialNB()), WORDS),
    "frame": (make_pipeline(ENCODED, RidgeClassifier()), pd.DataFrame({"kind": NAMES})),
    "gaps": (make_pipeline(SimpleImputer(), LogisticRegression()), GAPS),
}


@pytest.mark.parametrize("kind", KINDS)
def test_any_classifier_and_pool_is_learned_from_few_labels(kind):
    classifier, pool = KINDS[kind]
    labeller = Labeller(classifier, pool, cost=1e-3, seed=0).run(lambda rows: NAMES[rows])
    assert labeller.done and not len(labeller.ask()) and len(labeller.labels_) < 120
    assert labeller.classifier_.score(pool, NAMES) > 0.88
    assert not hasattr(classifier, "classes_")


def ratios(columns, classes, costs, seeds, most, sampling="active"):
    """The mean total at the stop, over that of each run's own best stop."""
    args = SimpleNamespace(classifier="logistic", sampling=sampling, most=most)
    labels, errors, gains = np.array([benchmark.run(columns, classes, args, s) for s in seeds]).T
    gains[-1], runs = 0.0, np.arange(len(seeds))
    totals = [(errors + cost * labels, (gains < cost).argmax(axis=0)) for cost in costs]
    return [total[stops, runs].mean() / total.min(axis=0).mean() for total, stops in totals]


@pytest.mark.parametrize("sampling", ["active", "random"])
@pytest.mark.slow
def test_with_noisy_labels_it_stops_near_the_best_in_hindsight(sampling):
    data = make_classification(3000, 12, n_informative=6, flip_y=0.15, random_state=5)
    assert max(ratios(*data, [1e-3, 1e-4], range(4), 600, sampling)) < 1.2


@pytest.mark.slow
def test_on_pendigits_it_stops_near_the_best_in_hindsight(public_data):
    assert max(ratios(*benchmark.table("pendigits"), [1e-2, 1e-3, 1e-4], range(3), 600)) < 1.2


def test_active_sampling_finds_a_small_group_on_the_wrong_side():
    centres, sizes = [[-2, 0], [2, 0], [9, 9]], [1000, 1000, 8]
    pool, groups = make_blobs(sizes, centers=centres, cluster_std=0.7, random_state=0)
    labeller = Labeller(KNeighborsClassifier(1), pool, cost=1e-3, seed=0)
    labeller.run(lambda rows: groups[rows] % 2)
    assert labeller.classifier_.predict([[9, 9]]) == [0] and len(labeller.labels_) < 60


@pytest.mark.parametrize("sampling", ["active", "random"])
def test_a_saved_labeller_resumes_exactly_with_its_pending_rows(sampling, tmp_path):
    forest = ExtraTreesClassifier(3)
    labeller = Labeller(forest, POOL, cost=1e-3, sampling=sampling, seed=1)
    labeller.tell([5, 3], NAMES[[5, 3]])
    first, second = labeller.ask(12), labeller.ask(4)
    labeller.tell(second[::-1], NAMES[second[::-1]])
    labeller.save(tmp_path / "l.rl")
    twin = rl.load(tmp_path / "l.rl")
    assert twin.pending_.tolist() == first.tolist() and twin.gain_ == labeller.gain_
    with pytest.raises(rl.InputError, match="resume"):
        twin.ask()
    for each in (labeller, twin.resume(forest, POOL)):
        each.run(lambda rows: NAMES[rows])
    assert list(twin.labels_.items()) == list(labeller.labels_.items())
    assert (twin.classifier_.predict(POOL) == labeller.classifier_.predict(POOL)).all()


def test_free_labels_use_up_the_candidates_and_one_class_ends_the_search():
    free = Labeller(RidgeClassifier(), POOL, cost=0, candidates=45, seed=0)
    assert len(free.run(lambda rows: CLASSES[rows]).labels_) == 45 and free.done
    alike = Labeller(RidgeClassifier(), POOL, cost=1e-3, seed=0).run(np.zeros_like)
    assert len(alike.labels_) < 40 and not alike.classifier_.predict(POOL).any()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda b: Labeller(LinearRegression(), POOL, cost=1), "classifier"),
        (lambda b: Labeller(SVC, POOL, cost=1), "classifier"),
        (lambda b: Labeller(SVC(), [], cost=1), "some rows"),
        (lambda b: Labeller(SVC(), GAPS, cost=1), "pool, row 7, column 0"),
        (lambda b: Labeller(SVC(), POOL, cost=-1), "cost"),
        (lambda b: Labeller(SVC(), POOL, cost=1, sampling="best"), "sampling"),
        (lambda b: Labeller(SVC(), WORDS, cost=1).tell(range(60), NAMES[:60]), "cannot take"),
        (lambda b: Labeller(SVC(), POOL, cost=1).classifier_, "no labels"),
        (lambda b: b.resume(SVC(), POOL[:9]), "same one"),
        (lambda b: b.tell([1, 600], [0, 1]), "row 600"),
        (lambda b: b.tell([-1], [0]), "a row is -1"),
        (lambda b: b.tell([1, 0], [0, 1]), "row 0 has a label"),
        (lambda b: b.tell([1, 2], [0]), "a label for each"),
        (lambda b: b.tell([1], [np.nan]), "row 1 has the label nan"),
        (lambda b: b.tell([1], ["a"]), "all text or all whole"),
        (lambda b: b.ask(-1), "count"),
        (lambda b: b.run(CLASSES), "function"),
    ],
)
def test_bad_input_is_refused_and_changes_nothing(call, message):
    labeller = Labeller(SVC(), POOL, cost=1e-3, sampling="random", seed=0)
    labeller.tell(0, 1)
    before = pickle.dumps(labeller)
    with pytest.raises(rl.InputError, match=message):
        call(labeller)
    assert pickle.dumps(labeller) == before


def test_an_unseeded_labeller_asks_afresh_after_each_load(tmp_path):
    pool, path = np.random.default_rng(0).normal(size=(500, 2)), tmp_path / "labels.rl"
    labeller = Labeller(LogisticRegression(), pool, cost=0, sampling="random")
    labeller.save(path)

    def asked(**seed):
        return rl.load(path, **seed).resume(LogisticRegression(), pool).ask(9).tolist()

    assert asked() != asked() and asked(seed=1) == asked(seed=1)
    assert not set(copy.copy(labeller).ask(9)) & set(labeller.pending_)
    labeller.cost = 1.0
    assert labeller.done
    with pytest.raises(rl.InputError, match="sampling"):
        labeller.sampling = "active"
