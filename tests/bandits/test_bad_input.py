import json
from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from regretless import InputError
from regretless.bandits import (
    PEGE,
    UCB1,
    Choice,
    EpsilonGreedy,
    FastLinUCB,
    LinTS,
    LinUCB,
    Thompson,
    simulate,
)

Kalman = partial(FastLinUCB, method="kalman")


def spoilt(offer):
    """Each way to get an offer wrong, with a word of its message."""
    for name, part in offer.items():
        if name == "rows":
            for rows, word in (([40], "row 40 is not"), ([-1], "row -1"), ([], "empty")):
                yield offer | {name: np.array(rows, np.int64)}, word
            yield offer | {name: [0.5]}, "whole numbers"
            continue
        for value in (np.nan, np.inf, -1e200):
            bad = part.copy()
            bad.flat[-1] = value
            yield offer | {name: bad}, f"{name}, row"
            yield offer | {name: sparse.csr_array(np.atleast_2d(bad))}, f"{name}, row"
        yield offer | {name: part[None, None]}, "shape"
        yield offer | {name: part.astype(complex)}, "real numbers"
        if name == "features":
            yield offer | {name: part[:0]}, "empty|0 rows"


@pytest.mark.parametrize("played", [0, 20])
def test_a_bad_offer_is_refused_and_changes_nothing(case, contents, played):
    make, world = case
    bandit, offer = make(), world.offer(30)
    if isinstance(bandit, UCB1 | EpsilonGreedy | Thompson):
        offer = {}
    world.play(bandit, range(played))
    before, cases = contents(bandit), [*spoilt(offer), (offer | {"arms": ["z"]}, "no .*arm")]
    if played:
        wrong = {name: part[..., 1:] for name, part in offer.items() if name != "rows"}
        cases += [(offer | {name: part}, "columns") for name, part in wrong.items()]
    for bad, word in cases:
        for call in (bandit.choose, bandit.probabilities, partial(bandit.rank, 2)):
            with pytest.raises(InputError, match=word):
                call(**bad)
    assert contents(bandit) == before


def test_a_bad_reward_is_refused_and_changes_nothing(case, contents):
    make, world = case
    bandit = make()
    choice, rewards = bandit.choose(**world.offer(0)), world.rewards.copy()
    before, rewards[-1, -1] = contents(bandit), np.nan
    for reward in (np.nan, np.inf, np.float32("nan"), 1e300, 10**400, None, "1", [1, 2], 1j):
        with pytest.raises(InputError, match="reward"):
            bandit.learn(choice, reward)
    with pytest.raises(InputError, match="rewards, row 699, column 4"):
        simulate(bandit, rewards, **world.offers)
    with pytest.raises(InputError, match="give"):
        simulate(bandit, world.rewards[:-1], **world.offers)
    assert contents(bandit) == before


def test_a_fault_in_the_last_round_is_found_before_the_first_is_played(world, contents):
    world, bandit = world("shared"), LinUCB()
    before, world.offers["features"][699, 2, 1] = contents(bandit), np.inf
    with pytest.raises(InputError, match="round 699, row 2, column 1"):
        simulate(bandit, world.rewards, **world.offers)
    assert contents(bandit) == before


def test_a_foreign_or_edited_choice_is_refused(contents):
    bandit = Kalman(seed=0)
    own = bandit.choose(np.eye(3))
    before = contents(bandit)
    for choice in (Kalman().choose(np.eye(4)), LinUCB().choose(np.eye(3)), 0, Choice(0, 0, 1.0)):
        with pytest.raises(InputError, match="choice"):
            bandit.learn(choice, 1.0)
    for row in ([[3], [1.0]], [[0], [np.nan]], [[0, 1], [1.0]], [[-1], [1.0]], [1.0], None):
        record = json.loads(own.to_json())
        record["evidence"][1] = row
        with pytest.raises(InputError, match="not a stored choice"):
            Choice.from_json(json.dumps(record))
    assert contents(bandit) == before


@pytest.mark.parametrize(
    ("call", "word"),
    [
        (lambda: LinUCB(alpha=-1), "alpha"),
        (lambda: LinUCB(ridge=0), "ridge"),
        (lambda: LinUCB(exploration=2), "exploration"),
        (lambda: LinUCB(half_life=np.nan), "half_life"),
        (lambda: LinUCB(seed=-1), "seed"),
        (lambda: LinUCB(arms="ab"), "list of names"),
        (lambda: LinUCB(arms=["a", "a"]), "already"),
        (lambda: LinUCB(arms=[(1, 2)]), "text or numbers"),
        (lambda: LinUCB(arms=2, catalogue=np.eye(2)), "not both"),
        (lambda: LinUCB(arms=[]).choose(context=[1]), "empty"),
        (lambda: LinUCB().choose(), "tells the arms apart"),
        (lambda: LinUCB().choose(context=[1]), "tells the arms apart"),
        (lambda: LinUCB().choose(rows=[1]), "no catalogue"),
        (lambda: LinUCB().choose(np.eye(2, 80_000)), "use FastLinUCB"),
        (lambda: LinUCB(arms=5000).choose(context=np.ones(1000)), "use FastLinUCB"),
        (lambda: LinUCB(feature_columns=[5]).choose(np.eye(2)), "5 cannot be kept"),
        (lambda: LinUCB().rank(0, np.eye(2)), "k is 0"),
        (lambda: LinUCB().weights_, "yet"),
        (lambda: LinUCB(arms=2).fit([1.0], contexts=[[1]]), "`arms` that were chosen"),
        (lambda: LinTS(samples=10**6), "at most"),
        (lambda: FastLinUCB(method="sdca"), "kalman"),
        (lambda: FastLinUCB(method="gd", half_life=9), "cannot forget"),
        (lambda: FastLinUCB(catalogue=[[1, np.nan]]), "catalogue, row 0, column 1"),
        (lambda: FastLinUCB(catalogue=np.eye(2)).add_rows(np.eye(3)), "3 columns"),
        (lambda: FastLinUCB(catalogue=np.eye(2)).remove_rows([2]), "row 2"),
        (lambda: FastLinUCB(catalogue=np.eye(2)).choose(np.eye(2)), "give `rows`"),
        (lambda: PEGE(ball=2).choose(np.eye(2)), "unit ball"),
        (lambda: UCB1(arms=2).remove_arms([7]), "no arm 7"),
        (lambda: simulate(LinUCB(), np.zeros(3)), "rounds × arms"),
        (lambda: simulate(LinUCB(arms=2), np.zeros((3, 4))), "one for each reward"),
    ],
)
def test_misuse_names_its_remedy(call, word):
    with pytest.raises(InputError, match=word):
        call()


@pytest.mark.parametrize("make", [Kalman, LinUCB])
@given(
    st.lists(st.integers(-3, 12), min_size=4, max_size=4),
    st.lists(st.integers(-2, 6), min_size=3, max_size=3),
)
def test_a_sparse_matrix_with_edited_indices_is_refused_or_read_rightly(make, indices, indptr):
    bandit = make(ridge=1, seed=0).fit(np.arange(10.0), features=np.eye(10))
    offer = sparse.csr_array(([1.0, 2, 3, 4], [0, 1, 2, 3], [0, 2, 4]), shape=(2, 10))
    offer.indices, offer.indptr = np.int32(indices), np.int32([0, *indptr[1:]])
    try:
        estimates = bandit.estimates(offer)
    except InputError:
        assert not (
            0 <= indptr[1] <= indptr[2] <= 4 and all(0 <= j < 10 for j in indices[: indptr[2]])
        )
    else:
        np.testing.assert_allclose(estimates, offer @ bandit.weights_)
