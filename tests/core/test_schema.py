import copy
import multiprocessing
import pickle
import threading
from typing import NamedTuple

import numpy as np
import pytest
from scipy import sparse

import regretless as rl
from regretless.core.checks import check_count, check_fraction
from regretless.core.forks import Locked
from regretless.core.model_file import read_model_file, write_model_file
from regretless.core.schema import (
    COUNT,
    Array,
    Field,
    Labels,
    Maybe,
    Record,
    SparseMatrix,
    as_type,
    once_fitted,
)
from regretless.core.seeds import Seeded
from regretless.core.storage import Saveable, restored, retired, stored

ARM = np.dtype([("pulls", np.int64), ("sums", np.float64, 2)])


class Best(NamedTuple):
    places: np.ndarray
    note: str | None


def from_version_1(old):
    return {"names": old.pop("labels")} | old


@stored("tests.Toy", upgrades=[from_version_1])
class Toy(Saveable, Seeded, Locked):
    _OPTIONS = {"exploration": check_fraction, "width": check_count}
    _SCHEMA = {
        "names": Field("_names", Labels("arms")),
        "arms": Field("_arms", Array(ARM, "arms")),
        "rows": Field("_rows", Maybe(SparseMatrix("arms", "width"))),
        "best": Field(
            "_best", Record({"places": Array(int, None, below="arms"), "note": str | None}, Best)
        ),
        **once_fitted(weights=Array(float, "width+1"), steps=COUNT),
    }

    def __init__(self, names=("a", "b"), seed=None):
        self.exploration, self.width, self.seed = 0.5, 3, seed
        self._names, self._arms = list(names), np.ones(len(names), ARM)
        self._rows, self._best = sparse.eye_array(len(names), 3).tocsr(), Best(np.arange(2), None)

    def fit(self):
        self.weights_, self.steps_ = np.arange(4.0), 7
        return self

    def draw(self):
        with self._lock:
            return self._key, self._rng.random()

    def _apply_option(self, name):
        if name != "exploration":
            super()._apply_option(name)


def reloaded(model, path, **options):
    model.save(path)
    return rl.load(path, **options)


@pytest.fixture(params=["file", "pickle", "copy", "deepcopy"])
def twin_of(request, tmp_path):
    return {
        "file": lambda model: reloaded(model, tmp_path / "toy.rl"),
        "pickle": lambda model: pickle.loads(pickle.dumps(model)),
        "copy": copy.copy,
        "deepcopy": copy.deepcopy,
    }[request.param]


def test_a_twin_is_equal_and_shares_nothing(twin_of):
    toy = Toy().fit()
    twin = twin_of(toy)
    assert (twin._arms == toy._arms).all() and (twin._rows != toy._rows).nnz == 0
    assert (twin._names, twin.steps_, twin.exploration, type(twin._best)) == (
        ["a", "b"],
        7,
        0.5,
        Best,
    )
    twin.weights_[:], twin._best.places[:], twin._rows.data[:] = 9, 0, 9
    assert (toy.weights_[1], toy._best.places[1], toy._rows.sum()) == (1, 1, 2)
    assert not hasattr(twin_of(Toy()), "weights_")


def test_a_seeded_twin_resumes_and_an_unseeded_one_draws_afresh(twin_of):
    seeded, unseeded = Toy(seed=3), Toy()
    seeded.draw(), unseeded.draw()
    assert twin_of(seeded).draw() == seeded.draw()
    keys, draws = zip(
        twin_of(unseeded).draw(), twin_of(unseeded).draw(), unseeded.draw(), strict=True
    )
    assert len(set(keys)) == len(set(draws)) == 3


def test_load_reseeds(tmp_path):
    for toy in (Toy(), Toy(seed=1)):
        loaded = reloaded(toy, tmp_path / "toy.rl", seed=5)
        assert (loaded.seed, loaded.draw()) == (5, Toy(seed=5).draw())
    with pytest.raises(rl.InputError, match="seed is -1"):
        rl.load(tmp_path / "toy.rl", seed=-1)


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_fork_draws_afresh_unless_seeded_though_another_thread_holds_the_lock():
    context, seeded, unseeded = multiprocessing.get_context("fork"), Toy(seed=3), Toy()
    unseeded.draw()
    holder = threading.Thread(target=unseeded._lock.acquire)
    holder.start(), holder.join()
    answers = context.Queue()
    for _ in range(2):
        work = lambda: answers.put((seeded.draw(), unseeded.draw()))  # noqa: E731
        context.Process(target=work, daemon=True).start()
    first, second = answers.get(timeout=60), answers.get(timeout=60)
    assert first[0] == second[0] == seeded.draw()
    assert not set(first[1]) & set(second[1])


def test_an_option_takes_effect_or_raises():
    toy = Toy()
    toy.exploration = 0.1
    for name, value in {"exploration": 2, "width": 4, "explore": 0.2}.items():
        with pytest.raises(rl.InputError, match=name):
            setattr(toy, name, value)
    assert (toy.exploration, toy.width) == (0.1, 3)


@pytest.mark.parametrize(
    ("attribute", "value", "message"),
    [
        ("_names", ["a", "a"], "names"),
        ("_names", ["a", "b", "c"], r"arms: the shape \(2,\)"),
        ("_best", Best(np.array([2]), None), "best: places: a value above 1"),
        ("_best", Best(np.array([-1]), None), "below 0"),
        ("_best", Best(np.array([0.0]), None), "float64"),
        ("_best", Best(np.array([0]), 1), "note"),
        ("weights_", np.zeros(3), "weights"),
        ("weights_", np.full(4, np.nan), "not finite"),
        ("steps_", 0.5, "steps"),
    ],
)
def test_what_would_not_load_is_not_saved(attribute, value, message, tmp_path):
    setattr(toy := Toy().fit(), attribute, value)
    with pytest.raises(rl.InputError, match=message):
        toy.save(tmp_path / "toy.rl")
    assert not list(tmp_path.iterdir())


def test_versions_and_retired_kinds(tmp_path):
    Toy().fit().save(path := tmp_path / "toy.rl")
    tree, tensors = read_model_file(path)
    old = {"labels" if name == "names" else name: part for name, part in tree["fields"].items()}
    retired("tests.Gone", lambda fields: restored(Toy, from_version_1(fields)))
    for kind in ("tests.Toy", "tests.Gone"):
        write_model_file(path, {"kind": kind, "fields": old}, tensors)
        assert rl.load(path)._names == ["a", "b"]
    write_model_file(path, tree | {"version": 3}, tensors)
    with pytest.raises(rl.InputError, match="upgrade regretless"):
        rl.load(path)
    del tree["fields"]["steps"]
    write_model_file(path, tree, tensors)
    with pytest.raises(rl.InputError, match="missing or unknown: steps"):
        rl.load(path)


def test_python_types_are_checked_throughout():
    kind = as_type(dict[tuple[int, str], list[float | None]])
    assert kind.read(kind.write({(1, "a"): [0.5, None]}), {}) == {(1, "a"): [0.5, None]}
    for wrong in ({(1, 2): []}, {(1, "a"): ["x"]}, {(1,): []}, []):
        with pytest.raises(ValueError):
            kind.read(wrong, {})


@pytest.mark.slow
def test_a_model_too_large_for_the_header_is_saved(tmp_path):
    names = [letter * 51_000_000 for letter in "ab"]
    assert reloaded(Toy(names), tmp_path / "toy.rl")._names == names
