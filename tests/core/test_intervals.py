import numpy as np
import pytest
from scipy import stats

from regretless.core.intervals import interval


def of_mean(sample, level=0.95):
    errors = (sample - sample.mean()) / len(sample)
    unseen = (-errors.min(), errors.max() or np.inf)
    return interval(sample.mean(), errors, len(sample), level, unseen=unseen)


@pytest.mark.parametrize("level", [0.8, 0.95])
def test_a_symmetric_sample_gets_students_interval(level):
    sample = np.linspace(-1, 5, 40)
    found = of_mean(sample, level)
    expected = stats.t.interval(level, 39, sample.mean(), stats.sem(sample))
    assert (found.low, found.high) == pytest.approx(expected)


@pytest.mark.parametrize("size", [30, 200, 2000])
@pytest.mark.parametrize(
    "law",
    [
        stats.norm(),
        stats.t(2.5),
        stats.lognorm(1),
        stats.lognorm(2),
        stats.pareto(1.5),
        stats.bernoulli(0.003),
    ],
    ids=lambda law: f"{law.dist.name}{law.args}",
)
def test_means_are_covered(law, size):
    samples, mean = law.rvs((1000, size), random_state=0), law.mean()
    assert np.mean([found.low <= mean <= found.high for found in map(of_mean, samples)]) >= 0.89


def test_one_sample_gives_no_bound():
    assert interval(3.0, np.zeros(1), 1, 0.95).high == np.inf
