import numpy as np
import pytest
from scipy import sparse
from scipy.sparse.linalg import spsolve

import regretless as rl
from regretless.mdp.linear import PolicySystems


@pytest.mark.parametrize("route", ["dense", "band", "sparse", "iterate"])
@pytest.mark.parametrize("sharp", [False, True])
def test_every_route_solves_the_system_and_its_transpose(route, sharp):
    rng, mdp = np.random.default_rng(0), rl.envs.grid(60 if route == "iterate" else 12)
    policy = rng.dirichlet(np.ones(4), mdp.shape[0])
    policy = np.eye(4)[policy.argmax(axis=1)] if sharp else policy
    system = PolicySystems(mdp.transitions, 0.95).of(policy, 1e-11)
    system.pattern.factoring = (np.inf, "sparse") if route == "iterate" else (0, route)
    matrix = sparse.eye_array(len(policy)) - 0.95 * mdp.chain(policy).transitions
    for shape in ((len(policy),), (len(policy), 3)):
        target, start = rng.normal(size=(2, *shape))
        for transposed in (False, True):
            answer = system.solve(target, tol=1e-11, start=start, transposed=transposed)
            expected = spsolve((matrix.T if transposed else matrix).tocsc(), target)
            np.testing.assert_allclose(answer, expected, atol=1e-7)
    assert system.factorised == (route != "iterate")


def test_long_cycles_are_solved_without_a_full_factorisation():
    mdp = rl.envs.random_mdp(6000, 2, 1)
    policy = np.tile([0.999, 0.001], (6000, 1))
    system, target = (
        PolicySystems(mdp.transitions, 0.999).of(policy, 1e-11),
        np.cos(np.arange(6000)),
    )
    matrix = sparse.eye_array(6000) - 0.999 * mdp.chain(policy).transitions
    for transposed in (False, True):
        answer = system.solve(target, tol=1e-11, transposed=transposed)
        np.testing.assert_allclose((matrix.T if transposed else matrix) @ answer, target, atol=1e-7)
    assert not system.factorised
