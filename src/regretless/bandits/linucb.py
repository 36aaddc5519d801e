"""Linear bandits on the exact posterior, at O(d²) a decision."""

from typing import Any

from regretless.bandits.bandit import Bandit
from regretless.bandits.encoding import Encoding
from regretless.bandits.exact.model import ExactModel
from regretless.bandits.model import Model, Settings
from regretless.bandits.normals import SAMPLES, checked_samples
from regretless.core.storage import stored


@stored("bandits.LinUCB")
class LinUCB(Bandit):
    """Plays the arm of largest θᵀx + alpha √(xᵀA⁻¹x), where A = ridge I + Σxxᵀ and θ = A⁻¹Σyx.

    The model is shared if offers have `features`, per arm if the bandit has `arms`, and hybrid if
    both (Li, Chu, Langford and Schapire 2010).

    arms: names or a count. Each arm has its own weights on the context.
    catalogue: a matrix of items, of which an offer names `rows`.
    alpha: by default it follows the rewards' noise and the size of the offer.
    ridge: by default columns are centred and scaled, there is an intercept, and the ridge is the
        one that makes the rewards likeliest. Give a number for the formula on the raw columns.
    exploration: the share of decisions made uniformly, so that the log can be evaluated.
    half_life: a reward counts half once this many later ones are learned. Default: never.
    changes: "detect" starts afresh whenever the errors show that the world has changed.
    interactions: also learn shared weights on the products of features and context. Without
        `arms` this is always done.
    feature_columns, context_columns: use only these columns, as of wide hashed rows.
    seed: the same seed and calls give the same choices. Default: a fresh one.

    >>> bandit = LinUCB(arms=["sport", "crime"], seed=0)
    >>> for hour in [9, 23] * 50:
    ...     choice = bandit.choose(context=[hour])
    ...     bandit.learn(choice, (choice.arm == "crime") == (hour > 20))
    >>> bandit.choose(context=[22]).arm
    'crime'
    """

    def _new_model(self, encoding: Encoding, settings: Settings, slots: int) -> Model:
        return ExactModel(encoding.layout(dense=True), settings)


@stored("bandits.LinTS")
class LinTS(Bandit):
    """Thompson sampling: plays the best arm under a draw of θ from N(A⁻¹Σyx, alpha² A⁻¹).

    It keeps `samples` draws, renewed at each reward, and follows one at random. So an arm's
    probability is exactly its share of their votes. The other options are those of `LinUCB`.
    """

    def __init__(self, *, samples: int = SAMPLES, **options: Any) -> None:
        super().__init__(**options)
        self._method = self._checked_method(samples=samples)

    def _checked_method(self, **method: Any) -> dict[str, Any]:
        return {"samples": checked_samples(method["samples"])}

    def _new_model(self, encoding: Encoding, settings: Settings, slots: int) -> Model:
        return ExactModel(encoding.layout(dense=True), settings, self._method["samples"])
