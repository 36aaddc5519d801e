import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from regretless import InputError
from regretless.tune import Choice, Integer, Real, Study
from regretless.tune.notation import read_space
from regretless.tune.search import cube
from regretless.tune.space import Space

sizes = st.floats(1e-9, 1e9)
parameters = st.one_of(
    st.builds(lambda a, w: Real(a, a + w), st.floats(-1e3, 1e3), st.floats(1e-3, 1e6)),
    st.builds(lambda a, r: Real(a, a * r, log=True), sizes, st.floats(1.01, 1e9)),
    st.builds(lambda k: Real(-0.3, -0.3 + k / 10, step=0.1), st.integers(1, 99)),
    st.builds(
        lambda a, w, s: Integer(a, a + w, step=s),
        st.integers(-(10**9), 10**9),
        st.integers(0, 10**9),
        st.integers(1, 7),
    ),
    st.builds(lambda a, w: Integer(a, a + w, log=True), st.integers(1, 99), st.integers(0, 10**6)),
    st.just(Choice([1, True, 1.0, None, "a", (2, 3)])),
)


@given(parameters, st.floats(-1, 2))
def test_a_snapped_point_is_a_legal_setting_that_maps_back_to_it(parameter, place):
    space, point = Space({"x": parameter}), np.array([place])
    cube.snap(space.grid, point)
    value = space.settings(point)["x"]
    if not isinstance(parameter, Choice):
        assert parameter.low <= value <= parameter.high
        assert type(value) is (int if isinstance(parameter, Integer) else float)
    assert space.point({"x": value}) == pytest.approx(point, abs=1e-8)


def test_random_search_is_uniform_on_each_scale():
    space = {"rate": Real(1e-4, 1, log=True), "n": Integer(1, 4), "kind": Choice("a", "b")}
    study = Study(space, method="random")
    drawn = [study.ask().params for _ in range(2000)]
    assert np.mean([p["rate"] < 1e-2 for p in drawn]) == pytest.approx(0.5, abs=0.04)
    assert np.bincount([p["n"] for p in drawn])[1:] / 2000 == pytest.approx(0.25, abs=0.04)
    assert np.mean([p["kind"] == "a" for p in drawn]) == pytest.approx(0.5, abs=0.04)


@pytest.mark.parametrize(
    ("parameter", "problem"),
    [
        (Real(1, 0), "reversed"),
        (Real(1, 1), "empty"),
        (Integer(5, 2), "reversed"),
        (Real(0, 1, log=True), "log scale"),
        (Integer(-1, 9, log=True), "log scale"),
        (Real(0, math.inf), "finite"),
        (Real(math.nan, 1), "finite"),
        (Real("0", 1), "finite"),
        (Integer(0, 2.5), "whole"),
        (Real(0, 1, step=0), "step"),
        (Integer(0, 2**60), "values"),
        (Choice([]), "0 options"),
        ((0, 1), "no range"),
    ],
)
def test_a_bad_range_names_its_parameter(parameter, problem):
    with pytest.raises(InputError, match=f"'rate'.*{problem}"):
        Study({"fine": Real(0, 1), "rate": parameter})


@pytest.mark.parametrize(
    ("text", "parameter"),
    [
        ("x=1e-5..1:log", Real(1e-5, 1, log=True)),
        ("x = -1 .. .5", Real(-1, 0.5)),
        ("x=1..512:int:log", Integer(1, 512, log=True)),
        ("x=0..64:step=8", Integer(0, 64, step=8)),
        ("x=0..1:step=0.25", Real(0, 1, step=0.25)),
        ("x=sgd, adam", Choice("sgd", "adam")),
        ("x=../a,../b", Choice("../a", "../b")),
    ],
)
def test_parameters_as_text(text, parameter):
    assert read_space([text]) == {"x": parameter}


@pytest.mark.parametrize(
    "text", ["x", "x=", "x=1..", "x=0...5", "x=0,1..0,5", "x=1..2:lg", "x=1-5", "x=a,,b", "x=a..b"]
)
def test_unclear_text_is_refused(text):
    with pytest.raises(InputError, match="parameter 'x"):
        read_space([text])
