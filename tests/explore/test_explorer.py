import numpy as np
import pytest
from explore.autonomy import ball, mastery, rooms, share_watching, task_share

from regretless import InputError, envs
from regretless.explore import Explorer, QLearning, simulate
from regretless.mdp import MDP


def test_it_masters_the_rooms_in_a_fraction_of_a_random_walks_steps():
    world = rooms(5, 2, 0.0)
    goals = ball(world, 14)
    own, walk = (
        np.mean([mastery(learner, world, goals, 14, seed, 10**5)[0] for seed in range(3)])
        for learner in (Explorer(radius=14), QLearning(epsilon=1))
    )
    assert own < walk / 4


@pytest.mark.parametrize("reset", [None, 4])
def test_on_a_sure_grid_it_learns_the_ball_exactly_and_stays_near_it(reset):
    world = rooms(4, 3, 0.0) if reset is None else envs.with_reset(rooms(4, 3, 0.0))
    truth = np.array([world.hitting_times(goal)[0] for goal in range(world.shape[0])])
    run = simulate(Explorer(radius=6, reset=reset), world, 5000)
    np.testing.assert_allclose(run.learner.distances()[truth <= 6], truth[truth <= 6])
    assert run.visits[0][truth > 8].sum() < 0.05 * 5000


def test_it_then_solves_new_tasks_at_once():
    world = rooms(3, 2, 0.2)
    explorer = simulate(Explorer(), world, 8000).learner
    assert min(task_share(explorer, world, goal) for goal in (5, 20, 39)) > 0.95
    best, own = world.hitting_times(39)[0], world.hitting_times(39, explorer.route(39))[0]
    assert best <= own + 1e-9 < 1.05 * best


def test_noise_traps_surprise_but_not_progress():
    world = envs.with_television(rooms(3, 2, 0.0), (1, 1))

    def watching(**weights):
        return share_watching(simulate(Explorer(**weights), world, 20_000))

    assert watching() < 0.35  # the channels hold 24% of the pairs
    assert watching(progress=0, surprise=1) > 0.8


def test_progress_fades_on_noise_is_nil_on_what_is_sure_and_rises_on_change():
    explorer, rng = Explorer(states=4, actions=3), np.random.default_rng(0)
    for step in range(4000):
        for action, after in enumerate([rng.integers(4), 1, 2 + (step > 2000)]):
            explorer.observe(0, action, 0.0, after)
    noisy, sure, changed = explorer.progress_[0]
    assert sure == 0 and 0 < noisy < 1e-3 and changed > 0.02
    np.testing.assert_allclose(explorer.internal_rewards_[0], 1 / 4000 + explorer.progress_[0])
    assert (explorer.internal_rewards_[1:] == 10).all()


def test_it_swims_to_the_end_of_a_long_river():
    assert simulate(Explorer(), envs.riverswim(30), 5000).visits.min() > 0


def test_a_state_that_only_luck_reaches_is_no_trap():
    P = np.zeros((3, 2, 3))
    P[0, 0], P[0, 1, 0], P[1:, :, 0] = [0, 0.999, 0.001], 1, 1
    visits = simulate(Explorer(radius=10), MDP(P, 0, 0), 100_000).visits[0]
    assert visits[0, 1] > 0.2 * visits[0, 0]


def test_where_it_knows_nothing_a_route_is_random_or_resets():
    lost, resetting = Explorer(states=3, actions=2), Explorer(states=3, actions=2, reset=1)
    for explorer in (lost, resetting):
        explorer.observe(0, 0, 0.0, 1)
    assert lost.route(1)[[0, 2]].tolist() == [[1, 0], [0.5, 0.5]]
    assert resetting.route(1)[[0, 2]].tolist() == [[1, 0], [0, 1]]
    assert lost.distances().tolist() == [0, 1, np.inf]


@pytest.mark.parametrize(
    "call",
    [
        lambda: Explorer(radius=0),
        lambda: Explorer(radius=np.nan),
        lambda: Explorer(novelty=-1),
        lambda: Explorer(discovery=0),
        lambda: Explorer(progress="much"),
        lambda: Explorer(states=2, actions=2, reset=2),
        lambda: Explorer(states=2, actions=2, start=2),
        lambda: Explorer(states=2, actions=2).route(2),
        lambda: Explorer(states=2, actions=2).solve([1, 2, 3]),
        lambda: Explorer(states=2, actions=2).observe(0, 0, 2.0, 1),
        lambda: Explorer(allowed=[[1, 1], [0, 0]]).act(1),
        lambda: Explorer().route(0),
    ],
)
def test_bad_input_is_refused(call):
    with pytest.raises(InputError):
        call()
