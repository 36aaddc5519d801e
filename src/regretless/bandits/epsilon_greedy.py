"""The ε-greedy rule."""

from functools import partial

import numpy as np

from regretless.bandits import migrations
from regretless.bandits.base.tallies import Tallies, TallyBandit, TallyModel, count_reward
from regretless.bandits.engine.model import Offer, Sheet
from regretless.core.storage import stored


class GreedyArrays(Tallies):
    update = count_reward

    def score(self, sheet: Sheet, offer: Offer, count: int, purpose: int) -> bool:
        for arm in range(count):
            sheet.means[arm] = self.means[offer.slots[arm]]
            sheet.scores[arm, 0] = sheet.means[arm] if self.plays[offer.slots[arm]] else np.inf
        return True


@stored("bandits.GreedyModel")
class GreedyModel(TallyModel):
    Arrays = GreedyArrays


@stored("bandits.EpsilonGreedy", upgrades=[partial(migrations.bandit, tallies=GreedyModel)])
class EpsilonGreedy(TallyBandit):
    """Plays the best mean, but for a share `exploration` of uniform choices: by default 0.1.

    It takes the options of `UCB1`.
    """

    _MODEL, _EXPLORATION = GreedyModel, 0.1
