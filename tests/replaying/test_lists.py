"""Ranked lists are replayed by slot, and their intervals are clustered by request."""

from dataclasses import replace

import numpy as np
import pytest

import regretless as rl
from regretless.bandits import UCB1, LinUCB

APPEAL, ATTENTION = np.array([0.9, 0.7, 0.5, 0.3, 0.1]), np.array([1.0, 0.6, 0.3])


def lists(count, seed, luck=0.0):
    """Random lists of three items out of five. A request's slots share its visitor's mood."""
    rng = np.random.default_rng(seed)
    items = rng.permuted(np.tile(np.arange(5), (count, 1)), axis=1)[:, :3]
    rewards = APPEAL[items] * ATTENTION + rng.normal(0, luck, (count, 1))
    return rl.BanditLog(
        rewards=rewards.ravel(),
        chosen=items.ravel(),
        propensities=np.full(items.size, 0.2),
        names=list(range(5)),
        slots=np.tile(np.arange(3), count),
        requests=np.arange(count).repeat(3),
    )


@pytest.mark.slow
def test_intervals_cover_what_a_bandits_lists_earn_though_slots_share_their_luck():
    bandit = LinUCB(exploration=0.5, seed=0).fit(lists(500, 0))
    shown = np.array([[choice.index for choice in bandit.rank(3)] for _ in range(20_000)])
    truth, covered, unclustered = np.mean(APPEAL[shown] * ATTENTION), [], []
    for seed in range(1, 201):
        log = lists(300, seed, luck=2)
        result = rl.replay(bandit, log, learn="none")
        values = result.ips, result.snips, result.doubly_robust
        covered.append([value.low <= truth <= value.high for value in values])
        alone = rl.replay(bandit, replace(log, slots=None, requests=None), learn="none").logged
        unclustered.append((result.logged.high - result.logged.low) / (alone.high - alone.low))
    assert np.mean(covered, axis=0).min() >= 0.9
    assert np.median(unclustered) == pytest.approx(3**0.5, rel=0.1)
    assert any("other items" in note for note in result.notes)


def test_a_list_is_ranked_before_any_of_its_rewards_is_learned():
    first = lists(1, 0)
    found = [
        rl.replay(UCB1(arms=5, seed=0), replace(first, rewards=rewards)).effective_rounds
        for rewards in ([9, 0, 0], [-9, 0, 0])
    ]
    assert found[0] == found[1] > 0


def test_a_learning_bandit_finds_the_best_list_in_vowpal_wabbits_log(tmp_path):
    log, events = lists(2_000, 0), []
    for items, rewards in zip(log.chosen.reshape(-1, 3), log.rewards.reshape(-1, 3), strict=True):
        actions = [f"ccb action |item n{item}" for item in range(5)]
        slots = [f"ccb slot {items[slot]}:{-rewards[slot]}:{1 / (5 - slot)} |" for slot in range(3)]
        events.append("\n".join(["ccb shared |user a", *actions, *slots]))
    (path := tmp_path / "lists.vw").write_text("\n\n".join(events))
    result = rl.replay(LinUCB(seed=0), path)
    assert result.rounds == 6_000
    assert result.doubly_robust.value == pytest.approx(APPEAL[:3] @ ATTENTION / 3, abs=0.02)
    assert rl.compare_bandits(path, seed=0).gain.low > 0.1
