"""One dict gets the probabilities that its row gets in a table, from every kind of policy."""

import copy
import pickle
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import chisquare

import regretless as rl
from regretless.features.table.automatic import Automatic
from regretless.features.table.basis import Basis
from regretless.features.table.cells import Prototypes, StateTable
from regretless.features.table.coding import Coding
from regretless.features.table.landmarks import Landmarks
from regretless.features.table.view import View
from regretless.models.behaviour.gaps import Gaps
from regretless.models.behaviour.model import Behaviour
from regretless.models.blend import Blend
from regretless.models.linear.effects import Effects
from regretless.models.trees import Trees
from regretless.policies import LearnedPolicy
from regretless.policies.provenance import Provenance
from regretless.policies.tilt import AdvantageVariance, Tilt

FIXTURES = Path(__file__).parents[1] / "fixtures"
ACTIONS = ("a", "b", "c", "d", "e")


def states(rows, seed=0):
    rng = np.random.default_rng(seed)
    x = np.where(rng.random(rows) < 0.1, np.nan, rng.normal(size=rows))
    columns = {"x": x, "user.age": 1.0 * rng.integers(18, 22, rows), "y": rng.normal(size=rows)}
    columns |= {"plan": rng.choice(["gold", "basic"], rows)}
    columns |= {"shop": [f"s{shop}" for shop in rng.integers(50, size=rows)]}
    return pl.DataFrame(columns).fill_nan(None)


@cache
def with_every_part():
    """A policy of random weights, with all the parts that `improve` can give one."""
    rng, table, count = np.random.default_rng(0), states(400), len(ACTIONS)
    values = (coding := Coding.fit(table)).transform(table)
    basis = Basis.fit(coding, values, 30).with_product(np.array([1, 2]), np.array([3, 4]))
    axes, dense = np.array([1, 2, 5]), basis.transform(values)
    landmarks = Landmarks.of(axes, np.ones(3), dense[:20, axes], 2.0)
    cells = StateTable.fit(values[:, :40]), Prototypes.fit(dense, axes, 900, rng)
    features = Automatic(basis, {4: coding.size(4)}, cells, landmarks)
    width, widths = len(features.layout.groups), features.block_widths

    def blend():
        blocks = tuple(rng.normal(0, 0.3, (cells, count)) for cells in widths)
        children = np.array([1, 0, 0]), np.array([2, 0, 0])
        stumps = [
            Trees.single(k % count, np.array([k % width, -1, -1]), np.zeros(3), children, leaves)
            for k, leaves in enumerate(rng.normal(0, 0.03, (300, 3)))
        ]
        kernel = landmarks, Effects(rng.normal(0, 0.2, (count, len(landmarks))))
        linear = Effects(rng.normal(0, 0.1, (count, width)), blocks)
        return Blend(linear, kernel, Trees.joined(stumps))

    gaps = Gaps(count, np.array([[1, 0, 3, 1]]), np.array([[0, np.inf]], np.float32))
    blocks = tuple(0.1 * rng.random((cells, count)) for cells in widths)
    seen = {k: rng.random((widths[k], count)) < 0.6 for k in (0, 1)}
    variance = AdvantageVariance(0.02 * rng.random(count), 0.2, blocks, seen)
    tilt = Tilt(blend(), 1.0, variance, np.full(count, 0.05, np.float32), 1.0, 0.1)
    behaviour = Behaviour(gaps, blend(), 0.01)
    return LearnedPolicy(ACTIONS, None, View(coding, features), behaviour, tilt, Provenance())


@cache
def learned(kind):
    rng, table = np.random.default_rng(0), states(1500)
    action, sign = rng.integers(len(ACTIONS), size=len(table)), (table["y"] > 0).to_numpy()
    reward = (action == sign + 2 * (table["plan"] == "gold").to_numpy()) + rng.random(len(table))
    reading, options = {}, {"exploration": 0.3}
    if kind in ("amounts", "steps"):
        action = action + rng.random(len(table))
        reading = {"continuous": True} | ({"amounts": [1, 2, 4]} if kind == "steps" else {})
    elif kind == "items":
        reading = {"items": {"id": range(5), "size": [1.0, 3.0, 2.0, 5.0, 4.0]}}
    elif kind == "tree":
        options |= {"depth": 2}
    elif kind == "own features":
        options |= {"features": own_features}
    log = rl.read_log(table.with_columns(action=action, reward=reward), **reading)
    return rl.improve(log, **options).policy


def own_features(table):
    return table.select(pl.col("y").fill_null(0), pl.col("plan").eq_missing("gold")).to_numpy()


def policy_of(kind):
    return with_every_part() if kind == "every part" else learned(kind)


def chances_of(policy, context, allowed=None):
    return [policy.decision_probability(context, action, allowed) for action in policy.actions]


SLOW_KINDS = ("learned", "tree", "steps", "items", "own features")
KINDS = ["every part", *(pytest.param(kind, marks=pytest.mark.slow) for kind in SLOW_KINDS)]


@pytest.mark.parametrize("kind", KINDS)
def test_a_dict_gets_the_probabilities_of_its_row(kind):
    policy, table = policy_of(kind), states(60, seed=1)
    odd = {"x": [None, 1e200, -3], "plan": [" GOLD ", None, "new"], "shop": ["S1", "", "s1"]}
    table = pl.concat([table, table[:3].with_columns(pl.DataFrame(odd, strict=False))])
    found = [chances_of(policy, row) for row in table.to_dicts()]
    np.testing.assert_allclose(found, policy.probabilities(table), rtol=0, atol=1e-12)
    some = [choice.arm for choice in policy.decide({}, k=2)]
    found = [chances_of(policy, row, some) for row in table.to_dicts()]
    offers = table.with_columns(allowed=pl.lit("|".join(map(str, some))))
    np.testing.assert_allclose(found, policy.probabilities(offers), rtol=0, atol=1e-12)


@pytest.mark.parametrize("name", ["offline.Policy", "offline.Policy-cells", "offline.Policy-large"])
def test_so_it_does_from_the_oldest_files(name):
    policy = rl.load(FIXTURES / "kinds" / f"{name}.rl")
    row = dict.fromkeys(policy.state_types[0], 1) | dict.fromkeys(policy.state_types[1], "s1")
    row |= {"can": "b|c"}
    np.testing.assert_allclose(chances_of(policy, row), policy.probabilities([row])[0], atol=1e-12)


@given(
    x=st.none() | st.floats(allow_infinity=False) | st.integers(-(2**62), 2**62),
    age=st.sampled_from([18, 19.0, "20", None, "n/a", 99]),
    plan=st.sampled_from(["gold", "Basic", "", None, 7, True]),
    shop=st.text("s12 ", max_size=3),
    allowed=st.lists(st.sampled_from(ACTIONS), min_size=1),
)
def test_any_cell_is_read_as_a_table_reads_it(x, age, plan, shop, allowed):
    policy, row = with_every_part(), {"x": x, "y": 0.5, "plan": plan, "shop": shop}
    (expected,) = policy.probabilities([row | {"user.age": age, "allowed": "|".join(allowed)}])
    sparse = {name.upper(): cell for name, cell in row.items() if cell is not None}
    context = sparse | {"user": {"age": age}, "tags": ["ignored"]}
    items = [{"id": action, "size": 1} for action in allowed]
    np.testing.assert_allclose(chances_of(policy, context, items), expected, rtol=0, atol=1e-12)
    choice = policy.decide(context, items)
    assert choice.arm == allowed[choice.index]
    assert choice.probability == pytest.approx(expected[ACTIONS.index(choice.arm)], abs=1e-12)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("k", [None, 3])
def test_probabilities_are_frequencies(kind, k):
    policy, context, count = policy_of(kind), states(1).row(0, named=True), 1_500
    lists = [policy.decide(context, k=k) if k else [policy.decide(context)] for _ in range(count)]
    assert all(len({choice.arm for choice in choices}) == (k or 1) for choices in lists)
    for slot in zip(*lists, strict=True):
        drawn = Counter((choice.arm, choice.probability) for choice in slot)
        common = {chance_of: n for chance_of, n in drawn.items() if chance_of[1] > 0.01}
        expected = [count * chance for _, chance in common]
        rest = count - sum(common.values()), count - sum(expected)
        assert chisquare([*common.values(), rest[0] + 9], [*expected, rest[1] + 9]).pvalue > 1e-9


@pytest.mark.slow
def test_an_amount_comes_with_its_density():
    policy, context = learned("amounts"), states(1).row(0, named=True)
    choices = [policy.decide(context) for _ in range(2_000)]
    for choice in choices[:50]:
        assert policy.decision_probability(context, choice.arm) == pytest.approx(choice.probability)
    grid = np.linspace(-1, 6, 1_400)
    shares = np.cumsum([policy.decision_probability(context, x) for x in grid]) * 7 / 1_399
    drawn = np.sort([choice.arm for choice in choices]).searchsorted(grid) / len(choices)
    assert abs(drawn - shares).max() < 0.1


@pytest.mark.parametrize(
    ("context", "allowed", "message"),
    [
        ({"x": "tall"}, None, "field 'x': 'tall' is not a number"),
        ({"x": np.inf}, None, "field 'x': inf is not finite"),
        ({"x": 10**400}, None, "field 'x'.* is not a number"),
        ({"plan": ["gold"]}, None, "field 'plan'.* is not a label"),
        ([1.0], None, "give a dict"),
        ({}, [], "none of the actions"),
        ({}, [{"size": 1}], "none of the actions"),
    ],
)
def test_bad_requests_are_refused(context, allowed, message):
    with pytest.raises(rl.InputError, match=message):
        with_every_part().decide(context, allowed)


def test_threads_copies_and_changed_policies_get_their_own_probabilities():
    policy, rows = with_every_part(), states(100).to_dicts()
    alone = [chances_of(policy, row) for row in rows]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda row: chances_of(policy, row), rows)) == alone
    for twin in (copy.deepcopy(policy), pickle.loads(pickle.dumps(policy))):
        assert chances_of(twin, rows[0]) == alone[0]
    changed = replace(policy, tilt=replace(policy.tilt, exploration=1.0))
    assert [chances_of(changed, row) for row in rows] != alone


@pytest.mark.slow
def test_no_decision_calls_polars(tmp_path):
    kinds = ["every part", "tree", "amounts", "steps", "items"]
    for kind in kinds:
        policy_of(kind).save(tmp_path / kind)
    program = """
import sys, regretless as rl
policies = [rl.load(path) for path in sys.argv[1:]]
sys.setprofile(lambda frame, *_: "/polars/" in frame.f_code.co_filename and print(frame))
for policy in policies:
    policy.decide({"x": 1, "plan": "1.50", "user": {"age": "19"}})
"""
    assert subprocess.check_output([sys.executable, "-c", program, *kinds], cwd=tmp_path) == b""


@pytest.mark.slow
def test_new_items_as_dicts_are_scored_as_in_a_new_catalogue():
    rng, rows = np.random.default_rng(0), 3_000
    items = [
        {"id": f"n{i}", "tags": [f"topic{i % 3}", f"w{i % 17}"], "size": {"words": rng.random()}}
        | {"desk": f"d{i % 40}", "place": [rng.random(), 0.5 * (i % 2)], "kind": "uv"[i % 2]}
        for i in range(200)
    ]
    shown, likes = rng.integers(150, size=rows), rng.integers(3, size=rows)
    table = {"likes": [f"t{k}" for k in likes], "action": [f"n{i}" for i in shown]}
    table |= {"reward": 1.0 * (shown % 3 == likes), "propensity": [1 / 150] * rows}
    catalogue = pl.DataFrame(items).unnest("size").rename({"words": "size.words"})
    policy = rl.improve(rl.read_log(table, items=catalogue[:150]), exploration=0.2).policy
    for first in (140, 147, 160):
        offer, context = items[first : first + 9], {"likes": f"t{first % 3}"}
        (expected,) = policy.with_items(catalogue[first : first + 9]).probabilities([context])
        found = [policy.decision_probability(context, item["id"], offer) for item in offer]
        np.testing.assert_allclose(found, expected)
        assert expected.argmax() % 3 == 0
        choice = policy.decide(context, offer)
        assert (choice.arm, choice.probability) == (offer[choice.index]["id"], found[choice.index])
