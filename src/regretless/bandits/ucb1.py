"""UCB1 (Auer, Cesa-Bianchi and Fischer 2002)."""

import math
from functools import partial

import numpy as np

from regretless.bandits import migrations
from regretless.bandits.base.tallies import Tallies, TallyBandit, TallyModel, count_reward
from regretless.bandits.engine.model import Offer, Sheet
from regretless.core.storage import stored


class Ucb1Arrays(Tallies):
    update = count_reward

    def score(self, sheet: Sheet, offer: Offer, count: int, purpose: int) -> bool:
        state = sheet.state[0]
        r = state.highest - state.lowest if state.highest > state.lowest else 1.0
        log_t = math.log(state.weight) if state.weight > 1 else 0.0
        for arm in range(count):
            mean, plays = self.means[offer.slots[arm]], self.plays[offer.slots[arm]]
            sheet.means[arm] = mean
            sheet.scores[arm, 0] = mean + r * math.sqrt(2 * log_t / plays) if plays else np.inf
        return True


@stored("bandits.Ucb1Model")
class Ucb1Model(TallyModel):
    Arrays = Ucb1Arrays


@stored("bandits.UCB1", upgrades=[partial(migrations.bandit, tallies=Ucb1Model)])
class UCB1(TallyBandit):
    """Plays the largest mean + r√(2 ln t / plays), where r is the range of the rewards so far.

    It ignores features, and tries each arm once. Made without `arms`, it takes each place in the
    offer for an arm, or with `by_features` each distinct row. Its other options are `LinUCB`'s.
    """

    _MODEL = Ucb1Model
