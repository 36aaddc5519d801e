"""Normal draws for Thompson sampling, which needs hundreds for one decision.

They are windows on one shuffled table of quantiles. The window depends on the rewards learned, not
on the decisions made, so between two rewards the policy is one fixed distribution and the
probability that it reports is exact.
"""

from typing import Any

import numpy as np
from scipy.special import ndtri

from regretless.bandits.compiling import inlined
from regretless.errors import InputError, check_count
from regretless.rows.ops import draw

SAMPLES, MOST_SAMPLES = 128, 4096
_SIZE = 2**15


def checked_samples(samples: Any) -> int:
    if check_count("samples", samples, least=1) > MOST_SAMPLES:
        raise InputError(f"samples is {samples}; give at most {MOST_SAMPLES}")
    return int(samples)


def normal_table(seed: int) -> np.ndarray:
    quantiles = np.random.default_rng(seed).permutation(ndtri((np.arange(_SIZE) + 0.5) / _SIZE))
    return np.append(quantiles, quantiles[:MOST_SAMPLES])


@inlined
def add_normals(table: np.ndarray, state: Any, source: int, scale: float, out: np.ndarray) -> None:
    """out += scale × standard normals, which are the same for the same `source` of doubt."""
    start = np.uint64(draw(~state.seed + state.learned, source, _SIZE))
    for sample in range(len(out)):
        out[sample] += scale * table[start + np.uint64(sample)]
