"""Parameters that exist only under another's value."""

from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import regretless as rl
from regretless.tune import Choice, Integer, Program, Real, Study, minimize
from regretless.tune.notation import read_space
from regretless.tune.study import METHODS

SPACE = {
    "damping": Real(0, 1).when(nesterov=False),
    "opt": Choice("sgd", "adam", "rms"),
    "momentum": Real(0, 1).when(opt=["sgd", "rms"]),
    "nesterov": Choice(True, False).when(opt="sgd"),
    "layers": Integer(1, 4, log=True),
    "width": Integer(1, 9).when(layers=range(3, 5), opt="adam"),
}


def names_for(params):
    opt = params["opt"]
    exists = {
        "momentum": opt != "adam",
        "nesterov": opt == "sgd",
        "damping": opt == "sgd" and params.get("nesterov") is False,
        "width": opt == "adam" and params["layers"] >= 3,
    }
    return {"opt", "layers"} | {name for name in exists if exists[name]}


@given(st.sampled_from(list(METHODS)), st.integers(0, 99))
def test_a_trial_has_just_the_parameters_whose_conditions_hold(method, seed):
    study, rng = Study(SPACE, method=method, seed=seed), np.random.default_rng(seed)
    for _ in range(12):
        trial = study.ask()
        assert set(trial.params) == names_for(trial.params)
        study.tell(trial, rng.normal())
        point = study.history().points[-1]
        np.testing.assert_allclose(study.space.point(trial.params), point, atol=1e-12)


def test_the_best_branch_is_found_with_its_own_parameters_searched_jointly():
    def loss(opt, rate, momentum=None, decay=None):
        if opt == "adam":
            return 0.1 + (rate - 0.4) ** 2 + (decay - 0.5) ** 2
        return 3 * (rate + momentum - 1) ** 2 + (momentum - 0.8) ** 2

    space = {"opt": Choice("sgd", "adam"), "rate": Real(0, 1)}
    space |= {"momentum": Real(0, 1).when(opt="sgd"), "decay": Real(0, 1).when(opt="adam")}
    wanted = pytest.approx({"opt": "sgd", "rate": 0.2, "momentum": 0.8}, abs=0.02)
    assert sum(minimize(loss, space, budget=40, seed=s).params == wanted for s in range(10)) >= 7


def test_an_absent_argument_takes_its_default_or_else_none():
    seen, space = {}, {"on": Choice(False, True)}
    space |= {name: Integer(1, 1).when(on=True) for name in "abc"}

    def objective(on, a, b=7, **rest):
        seen[on] = a, b, rest
        return 0

    minimize(objective, space, budget=2)
    assert seen == {False: (None, 7, {}), True: (1, 1, {"c": 1})}


def test_settings_that_differ_only_in_absent_parameters_are_one_setting():
    space = {"kind": Choice("a", "b"), "n": Integer(1, 5).when(kind="a")}
    trials = minimize(lambda kind, n=9: n, space).trials
    assert len({tuple(trial.params.items()) for trial in trials[:6]}) == 6
    assert len(trials) == 12


def test_conditions_are_kept_in_files_and_may_not_change(tmp_path):
    path = tmp_path / "s.db"
    study = minimize(lambda **params: len(params), SPACE, budget=9, study=path).study
    study.save(tmp_path / "s.rl")
    for opened in (Study(path=path), Study(SPACE, path=path), rl.load(tmp_path / "s.rl")):
        assert opened.trials == study.trials
    absent = ["momentum" not in trial.params for trial in study.trials]
    assert study.table()["momentum"].is_null().to_list() == absent
    with pytest.raises(rl.InputError, match=r"'momentum' was .* when"):
        Study(SPACE | {"momentum": Real(0, 1).when(opt="sgd")}, path=path)


def test_own_settings_must_meet_the_conditions():
    study, plain = Study(SPACE), {"opt": "adam", "layers": 1}
    study.add(plain | {"momentum": None}, 1.0)
    assert study.trials[0].params == plain
    for wrong, name in (({"momentum": 0.5}, "momentum"), ({"layers": 3}, "width")):
        with pytest.raises(rl.InputError, match=f"'{name}'"):
            study.add(plain | wrong, 1.0)


@pytest.mark.parametrize(
    ("change", "problem"),
    [
        ({"x": Real(0, 1).when(absent=1)}, "not in the space"),
        ({"x": Real(0, 1).when(opt="SGD")}, "'SGD' is not among"),
        ({"x": Real(0, 1).when(momentum=0.5)}, "continuous"),
        ({"x": Real(0, 1).when(opt=[])}, "never"),
        ({"x": Real(0, 1).when(opt="adam", nesterov=True)}, "never"),
        ({"x": Choice(1, 2).when(y=1), "y": Choice(1, 2).when(x=1)}, "back to itself"),
        ({"x": Real(0, 1).when(y=range(1001)), "y": Integer(0, 2000)}, "over 1,000"),
    ],
)
def test_a_bad_condition_names_its_parameter(change, problem):
    with pytest.raises(rl.InputError, match=f"'x'.*{problem}"):
        Study(SPACE | change)


def test_an_option_that_is_a_tuple_is_one_value():
    space = {"shape": Choice((1, 2), 1, 2), "x": Real(0, 1).when(shape=(1, 2))}
    study = Study(space)
    found = {(p["shape"], "x" in p) for p in (study.ask().params for _ in range(3))}
    assert found == {((1, 2), True), (1, False), (2, False)}


def test_conditions_as_text():
    texts = ["m=0..1 when opt=sgd, rms and n=1,3..4", "opt=sgd,rms,adam", "n=1..5:int"]
    study = Study(read_space(texts))
    for opt, n in product(["sgd", "rms", "adam"], range(1, 6)):
        study.add({"opt": opt, "n": n} | ({"m": 0} if opt != "adam" and n in (1, 3, 4) else {}), 0)
    assert study.table()["m"].count() == 6
    with pytest.raises(rl.InputError, match="'many' in its condition"):
        read_space(["m=0..1 when n=many", "n=1..5:int"])


def test_a_command_loses_the_options_of_absent_parameters():
    command = ["run", "--a", "{a}", "--m", "{m}", "--m={m}", "net.m={m}", "{m}", "M={m}; go"]
    assert Program(command).words({"a": 1}, ["m"]) == ["run", "--a", "1", "", "M=; go"]
