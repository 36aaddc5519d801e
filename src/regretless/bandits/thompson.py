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
from regretless.bandits.engine.optimism import bonus, neglect, sampling_terms
from regretless.bandits.offers.encoding import ModelColumns
from regretless.core.storage import stored


class SampledTallies(NamedTuple):
    plays: np.ndarray
    means: np.ndarray
    overall: np.ndarray
    normals: Normals
    ballots: np.ndarray


class ThompsonArrays(SampledTallies):
    update, share = count_reward, share_by_vote

    def score(self, sheet: Sheet, offer: Offer, count: int, purpose: int) -> bool:
        state, means, favourite = sheet.state[0], sheet.means, 0
        for arm in range(count):
            means[arm] = self.means[offer.slots[arm]]
            favourite = arm if means[arm] > means[favourite] else favourite
        settled = 1 / self.plays[offer.slots[favourite]]
        alpha, lift = sampling_terms(state, count, means[favourite], settled, 1.0)
        for arm in range(count):
            slot, draws = offer.slots[arm], sheet.scores[arm]
            plays = self.plays[slot]
            variance = 1 / plays
            centre = (
                means[arm] + bonus(lift, variance, neglect(lift, variance)) if plays else np.inf
            )
            for sample in range(len(draws)):
                draws[sample] = centre
            if plays:
                deviation = alpha * math.sqrt(variance)
                add_normals(self.normals, state.learned, slot, deviation, draws)
        return True


@stored("bandits.ThompsonModel")
class ThompsonModel(TallyModel):
    Arrays = ThompsonArrays

    voters = SAMPLES

    def __init__(self, layout: ModelColumns, settings: Settings) -> None:
        self.normals, self.ballots = new_normals(settings.seed), np.empty((2, SAMPLES))
        super().__init__(layout, settings)


@stored("bandits.Thompson", upgrades=[partial(migrations.bandit, tallies=ThompsonModel)])
class Thompson(TallyBandit):
    """Plays the best draw from N(mean, variance of all rewards / plays), voting as `LinTS` does.

    Once the best arm is well known, the draws narrow and neglected arms are lifted, as in `LinTS`.
    It takes the options of `UCB1`.
    """

    _MODEL = ThompsonModel
