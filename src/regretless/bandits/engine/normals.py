"""Normal draws for Thompson sampling, which needs hundreds for one decision.

They are windows on one shuffled table of quantiles. The window depends on the rewards learned, not
on the decisions made, so between two rewards the policy is one fixed distribution and the
probability that it reports is exact.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from regretless.compiled.kernel import kernel
from regretless.rows.ops import draw

SAMPLES, MOST_SAMPLES = 128, 4096
_SIZE = 2**15


class Normals(NamedTuple):
    table: np.ndarray
    seed: int


def new_normals(seed: int) -> Normals:
    quantiles = np.random.default_rng(seed).permutation(ndtri((np.arange(_SIZE) + 0.5) / _SIZE))
    return Normals(np.append(quantiles, quantiles[:MOST_SAMPLES]), seed)


@kernel(inline=True)
def add_normals(normals: Normals, learned: int, source: int, scale: float, out: np.ndarray) -> None:
    """out += scale × standard normals, which are the same for the same `source` of uncertainty."""
    start = np.uint64(draw(~normals.seed + learned, source, _SIZE))
    for sample in range(np.uint64(len(out))):
        out[sample] += scale * normals.table[start + sample]
