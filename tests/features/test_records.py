"""Dicts are hashed as tables are, and nested values as their flat spellings."""

import datetime
from decimal import Decimal

import numpy as np
import polars as pl
from hypothesis import given
from hypothesis import strategies as st

import regretless as rl
from regretless.features.records import RecordHasher

cells = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(-9, 9),
    st.floats(-1e6, 1e6),
    st.text("aé =\0", max_size=3),
)


def same(first, second):
    np.testing.assert_allclose(first.toarray(), second.toarray(), atol=1e-6)


@given(st.dictionaries(st.text("abé.", min_size=1, max_size=3), cells, min_size=1, max_size=40))
def test_one_dict_is_a_row_of_a_frame(record):
    frame = pl.DataFrame({name: [value] for name, value in record.items()})
    row = rl.hash_table(record, width=16)
    same(row, rl.hash_table(frame, width=16))
    assert (np.diff(row.indices) > 0).all() and row.data.all()


def test_nested_values_are_their_flat_spellings():
    nested = [{"user": {"age": 3, "at": {"city": "Oslo"}}, "tags": ["a", "b"], "xy": [0.5, 2.0]}]
    flat = {"user.age": 3, "user.at.city": "Oslo", "tags": "a", "xy.0": 0.5, "xy.1": 2.0}
    same(rl.hash_table(nested), rl.hash_table(flat) + rl.hash_table({"tags": "b"}))


def test_other_types_of_value_are_read_as_their_plain_ones():
    day = datetime.date(2020, 1, 2)
    odd = {"a": np.float32(0.5), "b": Decimal(2), "c": np.str_("x"), "d": day, "e": np.True_}
    plain = {"a": 0.5, "b": 2, "c": "x", "d": "2020-01-02", "e": True}
    bandit = rl.bandits.LinUCB(arms=1)
    bandit.learn_decision({}, 0, 0.0)
    bandit.learn_decision(plain, 0, 1.0)
    assert bandit.decide(odd).estimate == bandit.decide(plain).estimate > bandit.decide({}).estimate


@given(st.lists(st.fixed_dictionaries({"a": cells, "b": st.floats(-9, 9)}), min_size=1, max_size=3))
def test_many_dicts_are_hashed_as_each_is_alone(records):
    hasher, records = RecordHasher(16), records * 8
    alone = [hasher.row(record) for record in records]
    rows = hasher.rows(records)
    assert rows.indices.tolist() == np.concatenate([row[0] for row in alone]).tolist()
    assert rows.data.tolist() == np.concatenate([row[1] for row in alone]).tolist()
