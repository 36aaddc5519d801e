from collections import Counter

import numpy as np
import pytest
from scipy.stats import chisquare

import regretless as rl


@pytest.mark.parametrize("k", [None, 2])
@pytest.mark.parametrize("rival", ["action", "list", "policy"])
def test_a_propensity_is_the_frequency_of_its_action_over_both_sides(
    sqlite, bandit, policy, rival, k
):
    for arm, reward in zip("abc", (1.0, 0.0, 0.5), strict=True):
        bandit.learn_decision({}, arm, reward)
    control = {"action": "b", "list": ["c", "b"], "policy": policy}[rival]
    with rl.Decider(bandit, sqlite, control=control, holdout=0.3, sync=False) as decider:
        made = decider.decide_many([{"x": 1.0}] * 1200, k=k)
    assert np.mean([decision.control for decision in made]) == pytest.approx(0.3, abs=0.08)
    for slot in range(k or 1):
        slots = [(np.atleast_1d(d.action), np.atleast_1d(d.propensity)) for d in made]
        counts = Counter((a[slot], round(p[slot], 6)) for a, p in slots if slot < len(a))
        assert len(counts) == len({action for action, _ in counts})  # one propensity for each
        observed, chances = [*counts.values()], [chance for _, chance in counts]
        if sum(chances) < 1 - 1e-4:  # the slot may be empty, or a rare action may not have come
            observed, chances = [*observed, len(made) - sum(observed)], [*chances, 1 - sum(chances)]
        expected = len(made) * np.array(chances) / sum(chances)
        assert sum(chances) < 1 + 1e-4 and chisquare(observed, expected).pvalue > 1e-8


def test_a_key_keeps_its_side_in_every_worker(database, bandit):
    options = {"control": "a", "holdout": 0.5, "key": "user.id"}
    with rl.Decider(bandit, database, **options) as decider:
        made = decider.decide_many({"user": {"id": user}} for user in range(60))
    with rl.Decider(bandit, database, **options) as decider:
        again = decider.decide_many({"user.id": str(user)} for user in range(60))
        assert decider.decide(key=7).control == made[7].control
    assert [d.control for d in made] == [d.control for d in again]
    assert 5 < sum(decision.control for decision in made) < 55


def test_a_control_never_takes_an_action_that_is_not_on_offer(sqlite, bandit):
    with rl.Decider(bandit, sqlite, control="a", holdout=0.9, wait=0) as decider:
        made = decider.decide_many([{}] * 40, allowed=["b"])
    assert {(decision.action, decision.propensity) for decision in made} == {("b", 1)}
    watch = rl.monitor(sqlite)
    assert (watch.uncompared, watch.model.decisions) == (40, 0)


def test_a_control_keeps_to_the_offer_that_a_policy_reads_in_the_context(sqlite, policy):
    with rl.Decider(policy, sqlite, control="a", holdout=0.9) as decider:
        made = decider.decide_many([{"x": 1, "allowed": "b|c"}] * 20)
    assert "a" not in {decision.action for decision in made}
