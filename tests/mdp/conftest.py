import numpy as np
import pytest

STRUCTURES = ("dense", "sparse", "deterministic", "periodic", "multichain", "absorbing", "skewed")


def draw_model(structure, seed):
    """P, R and the allowed actions of a small MDP. Odd seeds have whole rewards, and so ties."""
    rng = np.random.default_rng(seed)
    S, A = rng.integers(2, 9), rng.integers(1, 4)
    state = np.arange(S)
    possible = np.ones((S, S), bool)
    if structure == "periodic":
        period = rng.integers(2, S + 1)
        possible = (state[:, None] + 1) % period == state % period
    elif structure == "multichain":
        block = rng.integers(3, size=S)
        possible = (block[:, None] == block) | (block[:, None] == 0)
    elif structure == "absorbing":
        possible = state[:, None] <= state
    most = {"dense": S, "deterministic": 1}.get(structure, 2)
    P = np.zeros((S, A, S))
    for s, a in np.ndindex(S, A):
        after = rng.choice(np.flatnonzero(possible[s]), most, replace=structure != "dense")
        weights = (
            10 ** rng.uniform(-3, 0, most) if structure == "skewed" else rng.random(most) + 0.1
        )
        np.add.at(P[s, a], after, weights / weights.sum())
    allowed = rng.random((S, A)) < 0.8
    allowed[state, rng.integers(A, size=S)] = True
    return P, rng.integers(-1, 2, (S, A)) * 1.0 if seed % 2 else rng.normal(size=(S, A)), allowed


@pytest.fixture(params=STRUCTURES)
def models(request):
    return [draw_model(request.param, seed) for seed in range(25)]
