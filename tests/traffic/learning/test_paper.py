import numpy as np
import pytest

import regretless as rl
from regretless.traffic import Grid, compare, train_paper
from regretless.traffic.learning.paper import PaperSamples


@pytest.mark.parametrize(("size", "width"), [("7x9", 504), ("14x9", 1008), ("14x18", 2016)])
def test_the_features_have_the_talks_sizes(size, width):
    assert Grid(size).layout.lane_count == width


@pytest.mark.parametrize("demand", ["light", "heavy"])
def test_lspi_and_flspi_sa_match_each_other_and_beat_fixed_and_max_pressure(demand):
    names = ["fixed", "max_pressure", "lspi", "flspi_sa"]
    result = compare(Grid("3x4", demand=demand, seconds=1800), names, hours=15, runs=4)
    fixed, pressure, exact, approximate = (result.delay(name).value for name in names)
    assert max(exact, approximate) < 0.8 * min(fixed, pressure)
    assert approximate == pytest.approx(exact, rel=0.05)


@pytest.mark.parametrize("features", ["waits", "printed"])
def test_lspi_ends_at_the_fixed_point_of_its_own_greedy_policy(features):
    samples = PaperSamples.of(Grid("1x2", demand="heavy"), features=features, hours=10)
    theta = samples.fit().weights_ / samples.scales
    data, after = samples.transitions(theta, np.arange(len(samples.rows))), samples.rows + 1
    now, ahead = (np.array(each[0], float) for each in (data.rows, data.next_rows))
    # The features of every phase, by their definitions: rows × phases × junctions × lanes.
    readings = samples.readings[after].reshape(-1, 1, 2, 8).astype(float)
    green = (np.arange(8) % 4 == np.arange(4)[:, None])[:, None]
    stays = (np.arange(4)[:, None] == samples.present[after][:, None])[..., None]
    options = {
        "printed": 0.01 * np.where(green, 7 - readings, readings),
        "waits": readings * np.where(green, np.where(stays, 4, 13), 16),
    }[features]
    q = (options * (theta * samples.scales).reshape(2, 8)).sum(axis=-1)
    chosen, free = (ahead * theta).reshape(-1, 2, 8).sum(axis=-1), samples.chosen[after] >= 0
    np.testing.assert_allclose(chosen[free], q.min(axis=1)[free], rtol=1e-5)
    matrix = now.T @ (now - 0.9 * ahead) + samples.ridge() * np.eye(16)
    np.testing.assert_allclose(theta, np.linalg.solve(matrix, now.T @ data.rewards), rtol=0.03)


def test_the_printed_controller_is_an_option():
    grid = Grid("2x2", seconds=900)
    printed = train_paper(grid, features="printed", solver="sa", hours=5)
    assert isinstance(printed, rl.traffic.Thresholded)
    assert grid.run(printed).delay > 2 * grid.run(train_paper(grid, hours=5)).delay
    with pytest.raises(rl.InputError, match="features is"):
        train_paper(grid, features="queues")
