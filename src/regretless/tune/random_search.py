"""Random search: the method "random"."""

import numpy as np

from regretless.tune.search import cube
from regretless.tune.search.searcher import Searcher


class RandomSearch(Searcher):
    """Draws each parameter uniformly on its own scale, whatever the scores."""

    def _suggest(self, number: int, pending: np.ndarray) -> np.ndarray:
        return cube.random_point(self.grid, self.seed, number)
