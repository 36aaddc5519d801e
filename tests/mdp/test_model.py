import numpy as np
import pytest
from scipy import sparse

import regretless as rl
from regretless import InputError
from regretless.mdp import MDP

rng = np.random.default_rng(0)
P = rng.dirichlet(np.ones(3), size=(3, 2))
PAID = rng.normal(size=(3, 2, 3))
R = (P * PAID).sum(axis=2)
BY_ACTION = P.transpose(1, 0, 2)


def changed(array, place, value):
    array = array.copy()
    array[place] = value
    return array


@pytest.mark.parametrize(
    "build",
    [
        lambda: MDP(P.tolist(), R.tolist()),
        lambda: MDP(P, PAID),
        lambda: MDP(sparse.coo_matrix(P.reshape(6, 3)), R.reshape(-1)),
        lambda: MDP(sparse.csc_array(P.reshape(6, 3)), sparse.csr_array(PAID.reshape(6, 3))),
        lambda: MDP(P, 0).with_rewards(PAID),
        lambda: MDP.from_counts(P * 7, R),
        lambda: MDP.from_arrays(P, R),
        lambda: MDP.from_arrays(BY_ACTION, R),
        lambda: MDP.from_arrays(BY_ACTION, PAID.transpose(1, 0, 2)),
        lambda: MDP.from_arrays([sparse.csr_matrix(m) for m in BY_ACTION], list(R.T)),
        lambda: MDP.from_arrays(
            P.reshape(6, 3)[::-1],
            R.reshape(-1)[::-1],
            s_indices=[2, 2, 1, 1, 0, 0],
            a_indices=[1, 0, 1, 0, 1, 0],
        ),
    ],
)
def test_every_form_gives_the_same_model(build):
    mdp = build()
    np.testing.assert_allclose(mdp.transitions.toarray(), P.reshape(6, 3), atol=1e-15)
    np.testing.assert_allclose(mdp.rewards, R, atol=1e-15)


def test_a_cube_needs_its_layout():
    cube = P[:2, :, :2] / P[:2, :, :2].sum(axis=2, keepdims=True)
    with pytest.raises(InputError, match="fits two layouts"):
        MDP.from_arrays(cube, R[:2])
    swapped = MDP.from_arrays(cube, R[:2], layout="ass").transitions.toarray()
    np.testing.assert_allclose(swapped, cube.transpose(1, 0, 2).reshape(4, 2))


def test_actions_are_left_out_by_mask_or_by_minus_infinity():
    junk, allowed = changed(P, (1, 0), np.nan), changed(np.ones((3, 2), bool), (1, 0), False)
    for mdp in MDP(junk, R, allowed=allowed), MDP(junk, changed(R, (1, 0), -np.inf)):
        assert (mdp.allowed == allowed).all() and mdp.solve().policy[1] == 1


def test_rounding_is_taken_out():
    mdp = MDP(np.full((3, 1, 3), 0.333333), 1)
    np.testing.assert_allclose(mdp.solve(0.9999).values, 10_000, atol=1e-6, rtol=0)
    np.testing.assert_allclose(MDP(P.astype(np.float32), R).transitions.sum(axis=1), 1, atol=1e-15)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"P": changed(P, (2, 1), 0.3)}, "state 'c', action 1: the probabilities sum to 0.9,"),
        ({"P": changed(P, (2, 1), 0)}, "state 'c', action 1: .* sum to 0, .* allowed="),
        ({"P": changed(P, (1, 0), [1.5, -0.5, 0])}, "state 'b', action 0, next state 'b'.* -0.5"),
        ({"P": changed(P, (1, 1, 2), np.nan)}, "state 'b', action 1, next state 'c'.* nan"),
        ({"P": changed(P, (1, 1, 2), np.inf)}, "state 'b', action 1: .* inf"),
        ({"R": changed(R, (0, 1), np.nan)}, "state 'a', action 1: the reward nan"),
        ({"R": changed(PAID, (0, 1, 2), np.inf)}, "state 'a', action 1, next state 'c'"),
        ({"R": changed(R, 1, -np.inf)}, "state 'b' has no action"),
        ({"R": changed(0 * R, (2, 0), 2), "reward_range": (0, 1)}, "state 'c', action 0: .* 2 "),
        ({"R": R.T}, r"R has shape \(2, 3\)"),
        ({"P": BY_ACTION}, "from_arrays"),
        ({"P": [[1], [0.5, 0.5]]}, "not an array"),
        ({"P": None}, "not an array"),
        ({"start": [0.5, 0.2, 0.2]}, "start sums to 0.9"),
        ({"start": "d"}, "no state"),
        ({"states": "aab"}, "2 different names"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(InputError, match=message):
        MDP(**({"P": P, "R": R, "states": "abc"} | arguments))


def test_nothing_outside_can_change_a_checked_model():
    given = sparse.csr_array(P.reshape(6, 3))
    mdp = MDP(given, R)
    before = mdp.solve().values
    given.indices[:], given.data[:] = 10**9, 0
    with pytest.raises(ValueError, match="WRITEABLE"):
        mdp.transitions.indices.flags.writeable = True
    assert (mdp.solve().values == before).all()
    with pytest.raises(InputError, match="not a sound sparse matrix"):
        MDP(given, R)


@pytest.mark.parametrize("rewards", [R, PAID])
def test_a_saved_model_comes_back(tmp_path, rewards):
    allowed = changed(np.ones((3, 2)), (0, 0), 0)
    mdp = MDP(P, rewards, (0, 1), allowed=allowed, states=[(0, 0), (0, 1), "x"])
    mdp.save(tmp_path / "model.rl")
    loaded = rl.load(tmp_path / "model.rl")
    assert loaded.states == mdp.states and loaded.start.tolist() == [0, 1, 0]
    assert (loaded.transition_rewards == mdp.transition_rewards).all()
    assert (loaded.solve().values == mdp.solve().values).all()


def test_the_reachable_part_keeps_its_values():
    mdp = rl.envs.grid(["S.#.", ".G#."])
    part = mdp.reachable()
    assert part.states == ((0, 0), (0, 1), (1, 0), (1, 1)) and part.diameter() < mdp.diameter()
    assert part.solve().values @ part.start == pytest.approx(mdp.solve().values @ mdp.start)


@pytest.mark.slow
def test_a_large_matrix_that_the_model_shares_cannot_be_edited():
    moves = sparse.csr_array(np.full((3200, 3200), 1 / 3200))
    MDP(moves, 0)
    with pytest.raises(ValueError, match="read-only"):
        moves.data[0] = 1
