import numpy as np
import pytest
from scipy import sparse

from regretless import InputError, Transitions
from regretless.value import LSTD

STATES = np.eye(4)
GOOD = {"features": STATES[:3], "rewards": [1, 2, 3], "next_features": STATES[1:]}


def with_nan(row):
    states = np.eye(4)
    states[row, 2] = np.nan
    return {"features": states[:-1], "next_features": states[1:]}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (with_nan(1), "features, row 1, column 2"),
        (with_nan(3), "next_features, row 2, column 2"),
        ({"next_features": np.eye(3)}, "same columns"),
        ({"features": np.ones((0, 4)), "next_features": np.ones((0, 4))}, "at least one row"),
        ({"rewards": [1, np.inf, 3]}, "rewards, row 1"),
        ({"rewards": [1, 2]}, "each of 3 rows"),
        ({"rewards": ["a", "b", "c"]}, "rewards is not an array of real numbers"),
        ({"terminated": [0, 0.5, 1]}, "terminated, row 1"),
        ({"ratios": [1, 1, -1]}, "ratios, row 2"),
        ({"actions": ["a", None, "b"]}, "actions, row 1"),
        ({"actions": [0, 1, np.nan]}, "actions, row 2"),
        ({"actions": np.array(["a", 1, "b"], object)}, "mixes kinds"),
        ({"actions": [0, 1, 2], "action_labels": [0, 1]}, "actions, row 2"),
        ({"actions": [0, 1, 1], "action_labels": [0, 1, 1]}, "repeats"),
        ({"actions": [0, 1, 1], "next_allowed": np.ones((3, 3))}, "a column per action"),
        ({"actions": [0, 1, 1], "next_allowed": [[1, 1], [0, 0], [1, 0]]}, "next_allowed, row 1"),
        ({"next_allowed": np.ones((3, 2))}, "give actions too"),
        ({"episodes": [1, 1]}, "episodes has shape"),
    ],
)
def test_bad_input_is_named(change, message):
    with pytest.raises(InputError, match=message):
        Transitions(**GOOD | change)


@pytest.mark.parametrize("actions", [[7, 2, 7], [-1, 10**12, -1], ["b", "a", "b"], [0.5, 0.1, 0.5]])
def test_any_labels_become_codes(actions):
    data = Transitions(**GOOD, actions=actions)
    assert data.action_labels == sorted(set(actions))
    assert [data.action_labels[code] for code in data.action_codes] == actions


def test_a_row_follows_only_within_an_unbroken_episode():
    states, ahead = STATES[[0, 1, 2, 0, 1]], STATES[[1, 2, 3, 1, 2]]
    ended = [False, True, False, False, False]
    inferred = Transitions(states, np.zeros(5), ahead, terminated=ended)
    assert inferred.follows.tolist() == [False, True, False, False, True]
    labelled = Transitions(states, np.zeros(5), ahead, episodes=list("aaabc"))
    assert labelled.follows.tolist() == [False, True, True, False, False]


@pytest.mark.parametrize("count", [4, 9000])
@pytest.mark.parametrize("convert", [np.array, np.asfortranarray, lambda x: x.astype(int)[::-1]])
def test_shifted_views_of_one_array_keep_their_values(convert, count):
    states = convert(np.arange(4.0 * count).reshape(count, 4))
    data = Transitions(states[:-1], np.ones(count - 1), states[1:])
    np.testing.assert_array_equal(data.rows.data, states[:-1])
    np.testing.assert_array_equal(data.next_rows.data, states[1:])


@pytest.mark.parametrize(
    ("row", "place"), [(0, "^features, row 0"), (-1, "^next_features, row 8998")]
)
def test_a_fault_in_shifted_views_is_named(row, place):
    states = np.ones((9000, 4))
    states[row] = np.nan
    with pytest.raises(InputError, match=place):
        Transitions(states[:-1], np.ones(8999), states[1:])


def test_mixed_storages_give_the_same_values():
    mixed = Transitions(sparse.csr_array(STATES[:3]), [1, 2, 3], STATES[1:])
    np.testing.assert_allclose(LSTD(discount=0.5).fit(mixed).weights_, [2.75, 3.5, 3, 0])


def test_a_later_edit_of_the_indices_does_not_reach_the_kernels():
    matrix = sparse.csr_array(STATES)
    data = Transitions(matrix, [1, 2, 3, 4], matrix)
    matrix.indices[:] = 10**9
    np.testing.assert_allclose(LSTD(discount=0.5).fit(data).weights_, [2, 4, 6, 8])
