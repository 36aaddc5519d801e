"""Files saved earlier must open, and go on as they would have."""

import json
import pkgutil
import shutil
from importlib import import_module
from itertools import product

import kinds
import numpy as np
import pytest
from kinds import fitted

import regretless as rl
from regretless.core import storage

FILES = [*map(kinds.file, kinds.KINDS), *sorted(kinds.FORMAT_2.glob("*.rl"))]


@pytest.mark.parametrize("path", FILES, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_a_saved_file_opens_works_and_is_saved_again(path, tmp_path):
    kind = path.stem
    shutil.copy(path, tmp_path)
    model = kinds.load(tmp_path / path.name)
    assert storage.stored_kinds()[type(model)] == kind.partition("-")[0]
    model.save(tmp_path / "again.rl")
    expected = np.array(json.loads(path.with_suffix(".json").read_text()))
    relative, absolute = kinds.tolerance(kind)
    for opened in (model, kinds.load(tmp_path / "again.rl")):
        found = kinds.answers(kind, opened)
        assert found.shape == expected.shape
        assert (abs(found - expected) <= np.maximum(relative * abs(expected), absolute)).all()


def test_every_class_that_can_be_saved_has_a_file():
    for room in pkgutil.iter_modules(rl.__path__):
        if room.ispkg:
            import_module(f"regretless.{room.name}")
    saveable = {
        kind
        for cls, kind in storage.stored_kinds().items()
        if issubclass(cls, storage.Saveable) and cls.__module__.startswith("regretless.")
    }
    assert saveable == {kind.partition("-")[0] for kind in kinds.KINDS}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ["GradientIRL", "LikelihoodIRL", "FeatureMatching", "Imitation"])
def test_no_sound_apprentice_is_taken_for_a_forgery(name, tmp_path):
    states, traits = fitted.STATES, fitted.TRAITS
    ends = {"episodes": np.arange(60) // 5, "terminated": np.arange(60) % 5 == 4}
    worlds, path = [(fitted.world(), {}), (None, ends)], tmp_path / "model.rl"
    for (mdp, rows), features, choices in product(
        worlds, [traits, traits[:, 0]], [fitted.CHOICES, 1 * (states == 2)]
    ):
        (model := getattr(rl.inverse, name)(mdp, features)).save(path)
        rl.load(path)
        model.fit(states, choices, **rows).save(path)
        assert (rl.load(path).policy_ == model.policy_).all()


def test_no_fresh_learner_is_taken_for_a_forgery(tmp_path):
    for kind in fitted.KINDS:
        room, name = kind.partition("-")[0].split(".")
        if room != "inverse" and name != "Controller":
            (model := getattr(getattr(rl, room), name)()).save(tmp_path / "model.rl")
            assert type(rl.load(tmp_path / "model.rl")) is type(model)
