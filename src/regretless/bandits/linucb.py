"""LinUCB (Li, Chu, Langford and Schapire 2010) on the exact posterior, at O(d²) a decision."""

from functools import partial

import numpy as np

from regretless.bandits import migrations
from regretless.bandits.base.linear import LinearBandit
from regretless.bandits.engine.model import RANK, Model, Offer, Settings, Sheet
from regretless.bandits.engine.optimism import BonusTerms, bonus, bonus_terms, neglect
from regretless.bandits.offers.encoding import ModelColumns
from regretless.bandits.ridge import kernels
from regretless.bandits.ridge.columns import BOUND, CENTRE
from regretless.bandits.ridge.kernels import RidgePosterior, predict, shift, variance_of
from regretless.bandits.ridge.model import RidgeModel, first_layout
from regretless.compiled.kernel import kernel
from regretless.compiled.vectors import LANES, load, splat, total
from regretless.core.storage import stored


@kernel(inline=True)
def _variance_bound(frame: np.ndarray, x: np.ndarray) -> float:
    """At least the variance, in O(d). It held at the last rebuild, and rewards only lower that."""
    sums = splat(0.0)
    for j in range(0, len(x), LANES):
        away = load(x, j) - load(frame, CENTRE * len(x) + j) * splat(x[0])
        sums = sums + away * away * load(frame, BOUND * len(x) + j)
    return total(sums) * (1 + 1e-6)


def upper_bounds(
    model: RidgePosterior, sheet: Sheet, offer: Offer, count: int, purpose: int
) -> bool:
    """score = mean + bonus(variance), as `optimism` defines it.

    The arm of the highest mean is scored first. An arm that loses even with a bound in place of
    its variance is left at that.
    """
    state, means, scores, z, x = sheet.state[0], sheet.means, sheet.scores, model.z, model.x
    ready, favourite = shift(offer.context, model.x_frame, x), 0
    own_bound = _variance_bound(model.x_frame, x)
    for arm in range(count):
        within, means[arm] = predict(model, offer, arm, z)
        scores[arm, 0], ready = own_bound + _variance_bound(model.z_frame, z), ready & within
        favourite = arm if means[arm] > means[favourite] else favourite
    terms, best = BonusTerms(0.0, 0.0, np.inf, 0.0), -np.inf
    for turn in range(count):
        arm = turn + favourite - count * (turn + favourite >= count)
        bound = scores[arm, 0]
        score = means[arm] + bonus(terms, bound, neglect(terms, bound))
        if score >= best or turn == 0 or purpose == RANK:
            predict(model, offer, arm, z)
            variance = variance_of(model.Q, z, model.nonzero)
            if len(x):
                variance += variance_of(model.P[offer.slots[arm]], x, model.nonzero)
            if turn == 0:
                terms = bonus_terms(state, count, means[arm], variance)
            score = means[arm] + bonus(terms, variance, neglect(terms, variance))
            best = max(best, score)
        scores[arm, 0] = score
    return ready


class UpperBoundArrays(RidgePosterior):
    score, update = upper_bounds, kernels.update


@stored("bandits.UpperBoundModel")
class UpperBoundModel(RidgeModel):
    Arrays = UpperBoundArrays


@stored("bandits.LinUCB", upgrades=[partial(migrations.bandit, exact=UpperBoundModel)])
class LinUCB(LinearBandit):
    """Plays the arm of largest θᵀx + alpha √(xᵀA⁻¹x), where A = ridge I + Σxxᵀ and θ = A⁻¹Σyx.

    The model is shared if offers have `features`, per arm if the bandit has `arms`, and hybrid if
    both (Li, Chu, Langford and Schapire 2010).

    arms: names or a count. Each arm has its own weights on the context.
    catalogue: a matrix of items, of which an offer names `rows`.
    alpha: by default the bonus follows the rewards' noise and rarity, and grows with neglect.
    ridge: by default columns are centred and scaled, there is an intercept, and the ridge is the
        one that makes the rewards likeliest. Give a number for the formula on the raw columns.
    exploration: the share of decisions made uniformly, so that the log can be evaluated.
    half_life: a reward counts half once this many later ones are learned. Default: never.
    changes: "detect" starts afresh whenever the errors show that the world has changed.
    interactions: also learn shared weights on the products of features and context. Without
        `arms` this is always done.
    feature_columns, context_columns: use only these columns, as of wide hashed rows.
    seed: the same seed and calls give the same choices. Default: fresh ones in every process.

    `exploration`, `alpha` and `seed` may be set at any time.

    >>> bandit = LinUCB(arms=["sport", "crime"], seed=0)
    >>> for hour in [9, 23] * 50:
    ...     choice = bandit.choose(context=[hour])
    ...     bandit.learn(choice, (choice.arm == "crime") == (hour > 20))
    >>> bandit.choose(context=[22]).arm
    'crime'
    """

    def _new_model(
        self, layout: ModelColumns, settings: Settings, slots: int, sparse: bool
    ) -> Model:
        return UpperBoundModel(*first_layout(layout, settings, sparse))
