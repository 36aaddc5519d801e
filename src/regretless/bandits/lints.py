"""Linear Thompson sampling (Agrawal and Goyal 2013), with exact probabilities."""

import math
from functools import partial
from typing import NamedTuple, Unpack

import numpy as np

from regretless.bandits import migrations
from regretless.bandits.base.linear import LinearBandit, LinearOptions
from regretless.bandits.engine.exploration import share_by_vote
from regretless.bandits.engine.model import Model, Offer, Settings, Sheet
from regretless.bandits.engine.normals import (
    MOST_SAMPLES,
    SAMPLES,
    Normals,
    add_normals,
    new_normals,
)
from regretless.bandits.engine.optimism import bonus, neglect, sampling_terms
from regretless.bandits.offers.encoding import ModelColumns
from regretless.bandits.offers.matrices import Row
from regretless.bandits.ridge import kernels
from regretless.bandits.ridge.kernels import RidgePosterior, predict, shift, variance_of
from regretless.bandits.ridge.model import RidgeModel, first_layout
from regretless.compiled.kernel import kernel
from regretless.compiled.records import Struct
from regretless.compiled.vectors import aligned_zeros
from regretless.core.checks import check_count
from regretless.core.schema import Number
from regretless.core.storage import stored
from regretless.rows.symmetric import half_product, inner

_SPREAD = 0.5  # of the posterior's, which explores more than pays
_MOST_FACTORS = 64  # what variance is left after these is sampled arm by arm
_LEFT, _OWN, _TOTAL = range(3)  # an arm's variances: of z̃ᵀβ beyond the factors; xᵀPx; in all

_update = kernel(inline=True)(kernels.update)


class SampledPosterior(NamedTuple):
    posterior: RidgePosterior
    normals: Normals
    ballots: np.ndarray
    rows: np.ndarray  # z̃ for each place; this and the rest are scratch
    halves: np.ndarray  # its `half_product` with Q
    loadings: np.ndarray
    variances: np.ndarray


class SampledArrays(SampledPosterior):
    share = share_by_vote

    def update(
        self, state: Struct, row: Row, context: Row, slot: int, reward: float, note: int
    ) -> bool:
        return _update(self.posterior, state, row, context, slot, reward, note)

    def score(self, sheet: Sheet, offer: Offer, count: int, purpose: int) -> bool:
        """Joint draws of the arms' means, from N(mean, α² covariance)."""
        state, model, variances = sheet.state[0], self.posterior, self.variances
        ready, favourite = shift(offer.context, model.x_frame, model.x), 0
        for arm in range(count):
            within, sheet.means[arm] = predict(model, offer, arm, self.rows[arm])
            if not (ready and within):
                return False
            half_product(model.Q, self.rows[arm], self.halves[arm])
            shared, own = 2 * inner(self.rows[arm], self.halves[arm]), 0.0
            if len(model.x):
                own = variance_of(model.P[offer.slots[arm]], model.x, model.nonzero)
            variances[arm, _LEFT], variances[arm, _OWN] = shared, own
            variances[arm, _TOTAL] = max(shared + own, 0.0)
            favourite = arm if sheet.means[arm] > sheet.means[favourite] else favourite
        factors = _factorise(self.rows, self.halves, count, self.loadings, variances)
        mean, variance = sheet.means[favourite], variances[favourite, _TOTAL]
        alpha, lift = sampling_terms(state, count, mean, variance, _SPREAD)
        for arm in range(count):
            draws, variance = sheet.scores[arm], variances[arm, _TOTAL]
            centre = sheet.means[arm] + bonus(lift, variance, neglect(lift, variance))
            for sample in range(len(draws)):
                draws[sample] = centre
            for factor in range(factors + 1):
                source, loading = factor, self.loadings[arm, factor]
                if factor == factors:  # what the arm shares with no other
                    source = _MOST_FACTORS + (offer.slots[arm] if len(model.x) else arm)
                    loading = math.sqrt(variances[arm, _LEFT] + variances[arm, _OWN])
                if loading != 0:
                    add_normals(self.normals, state.learned, source, alpha * loading, draws)
        return True


@kernel
def _factorise(
    rows: np.ndarray, halves: np.ndarray, count: int, L: np.ndarray, variances: np.ndarray
) -> int:
    """Fill L with a pivoted Cholesky factor of the arms' z̃ᵀQz̃, and return its number of columns."""
    factor, negligible = 0, 0.0
    while True:
        pivot = 0
        for arm in range(count):
            pivot = arm if variances[arm, _LEFT] > variances[pivot, _LEFT] else pivot
        largest = variances[pivot, _LEFT]
        if factor == 0 and largest > 0:
            negligible = 1e-12 * largest
        is_last = factor == _MOST_FACTORS or not largest > negligible
        for arm in range(count):
            L[arm, factor] = 0.0
            if not variances[arm, _LEFT] > negligible:
                variances[arm, _LEFT] = 0.0
            elif not is_last:
                common = inner(halves[arm], rows[pivot]) + inner(halves[pivot], rows[arm])
                for earlier in range(np.uint64(factor)):
                    common -= L[arm, earlier] * L[pivot, earlier]
                L[arm, factor] = common / math.sqrt(largest)
                variances[arm, _LEFT] -= L[arm, factor] * L[arm, factor]
        if is_last:
            return factor
        variances[pivot, _LEFT], factor = 0.0, factor + 1


@stored("bandits.SampledModel")
class SampledModel(RidgeModel):
    Arrays = SampledArrays
    _ARGUMENTS = (*RidgeModel._ARGUMENTS, "voters")
    _SCHEMA = {"voters": Number(int, 1, MOST_SAMPLES)}

    def __init__(self, layout: ModelColumns, settings: Settings, grows: bool, voters: int) -> None:
        self.voters, self.normals = voters, new_normals(settings.seed)
        super().__init__(layout, settings, grows)

    def make_room(self, places: int) -> None:
        super().make_room(places)
        self._bind()

    def _bind(self) -> None:
        room = len(self.sheet.means)
        self.posterior = RidgePosterior(*(getattr(self, name) for name in RidgePosterior._fields))
        self.rows, self.halves = aligned_zeros(2, room, len(self.z))
        self.ballots, self.variances = np.empty((2, self.voters)), np.empty((room, 3))
        self.loadings = np.empty((room, _MOST_FACTORS + 1))
        super()._bind()


@stored("bandits.LinTS", upgrades=[partial(migrations.bandit, exact=SampledModel)])
class LinTS(LinearBandit):
    """Thompson sampling: plays the best arm under a draw of θ from N(A⁻¹Σyx, alpha² A⁻¹).

    It keeps `samples` draws, renewed at each reward, and follows one at random. So an arm's
    probability is exactly its share of their votes. By default alpha is half the noise's deviation,
    and less once the best arm is well known, when the draws of neglected arms are lifted. The
    other options are those of `LinUCB`.
    """

    _OPTIONS = {"samples": partial(check_count, least=1, most=MOST_SAMPLES)}

    def __init__(self, *, samples: int = SAMPLES, **options: Unpack[LinearOptions]) -> None:
        super().__init__(**options)
        self.samples = samples

    def _new_model(
        self, layout: ModelColumns, settings: Settings, slots: int, sparse: bool
    ) -> Model:
        return SampledModel(*first_layout(layout, settings, sparse), self.samples)
