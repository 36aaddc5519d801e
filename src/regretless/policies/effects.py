"""What the effects of actions are measured from."""

import numpy as np
import polars as pl

from regretless.core.errors import InputError
from regretless.policies.policy import Policy
from regretless.tables.labels import Label, find_labels
from regretless.tables.wording import listed


def baseline_shares(
    frame: pl.DataFrame,
    actions: tuple[Label, ...],
    baseline: Label | Policy | None,
    default: int | None,
) -> np.ndarray | None:
    """The baseline's probabilities of `actions`; without one, of the action at `default`.

    None stands for the logged policy.
    """
    if baseline is None:
        return None if default is None else np.eye(1, len(actions), default)
    labels = baseline.actions if isinstance(baseline, Policy) else [baseline]
    places = np.array(find_labels(labels, actions))
    if places.min() < 0:
        raise InputError(
            f"the baseline has {labels[places.argmin()]!r:.80}, which is not one of the "
            f"policy's actions: {listed(actions)}"
        )
    one_hot = 1.0 * (places[:, None] == np.arange(len(actions)))
    return baseline.probabilities(frame) @ one_hot if isinstance(baseline, Policy) else one_hot
