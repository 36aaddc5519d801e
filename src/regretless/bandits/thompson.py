"""Thompson sampling (Thompson 1933) with a normal posterior for each arm."""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from regretless.bandits import migrations
from regretless.bandits.base.tallies import TallyBandit, TallyModel, count_reward
from regretless.bandits.engine.exploration import share_by_vote
from regretless.bandits.engine.model import Offer, Settings, Sheet
from regretless.bandits.engine.normals import SAMPLES, Normals, add_normals, new_normals
from regretless.bandits.engine.optimism import noise_deviation
from regretless.bandits.offers.encoding import Layout
from regretless.core.storage import stored


class SampledTallies(NamedTuple):
    plays: np.ndarray
    means: np.ndarray
    overall: np.ndarray
    normals: Normals
    ballots: np.ndarray


@stored("bandits.ThompsonModel")
class ThompsonModel(TallyModel):
    class Arrays(SampledTallies):
        update, share = count_reward, share_by_vote

        def score(self, sheet: Sheet, offer: Offer, count: int, purpose: int) -> bool:
            state = sheet.state[0]
            for arm in range(count):
                slot, draws = offer.slots[arm], sheet.scores[arm]
                sheet.means[arm], plays = self.means[slot], self.plays[slot]
                for sample in range(len(draws)):
                    draws[sample] = sheet.means[arm] if plays else np.inf
                if plays:
                    deviation = noise_deviation(state) / math.sqrt(plays)
                    add_normals(self.normals, state.learned, slot, deviation, draws)
            return True

    voters = SAMPLES

    def __init__(self, layout: Layout, settings: Settings) -> None:
        self.normals, self.ballots = new_normals(settings.seed), np.empty((2, SAMPLES))
        super().__init__(layout, settings)


@stored("bandits.Thompson", upgrades=[partial(migrations.bandit, tallies=ThompsonModel)])
class Thompson(TallyBandit):
    """Plays the best draw from N(mean, variance of all rewards / plays), voting as `LinTS` does.

    It takes the options of `UCB1`.
    """

    _MODEL = ThompsonModel
