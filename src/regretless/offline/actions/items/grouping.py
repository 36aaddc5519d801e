"""Sort a log's items into a few groups of like items, each with enough rows to judge by."""

import numpy as np

from regretless.features.table.landmarks import spread_out
from regretless.logs import Label
from regretless.logs.choices import Items
from regretless.models.items.features import ItemFeatures
from regretless.models.items.known import KnownItems, nearest

_ALWAYS_SINGLE, _MOST_SINGLE, _ROWS_PER_SINGLE = 40, 200, 1_500  # items that are each a group
_FEWEST_GROUPS, _MOST_GROUPS, _ROWS_PER_GROUP = 4, 24, 1_500
_POPULAR = 1 / 30  # share of the rows from which an item is a group by itself
_MOST_FLAGGED, _ROWS_PER_FLAG = 64, 150
_SAMPLE, _ROUNDS = 5_000, 10  # of k-means


def group_items(items: Items) -> KnownItems:
    """Each item is its own group if all are common. Otherwise only the popular ones are."""
    catalogue, rows = items.catalogue, len(items.shown)
    shown, counts = np.unique(items.shown, return_counts=True)
    features = ItemFeatures.fit(catalogue.features)
    vectors = features(catalogue.features)[0][shown]
    groups, centres = np.arange(len(shown), dtype=np.int32), vectors
    if len(shown) > (_MOST_SINGLE if np.median(counts) >= _ROWS_PER_SINGLE else _ALWAYS_SINGLE):
        is_popular = counts >= _POPULAR * rows
        wanted = int(
            np.clip(counts[~is_popular].sum() / _ROWS_PER_GROUP, _FEWEST_GROUPS, _MOST_GROUPS)
        )
        groups[~is_popular], centres = _k_means(vectors[~is_popular], counts[~is_popular], wanted)
        groups[is_popular] = len(centres) + np.arange(is_popular.sum())
    commonest = np.argsort(-counts, kind="stable")[:_MOST_FLAGGED]
    # Where many items are about as common, the first few have no better claim than the rest.
    least = max(_ROWS_PER_FLAG, 2 * counts[commonest[-1]] * (len(shown) > _MOST_SINGLE))
    flagged = np.sort(commonest[counts[commonest] >= min(least, rows / _ALWAYS_SINGLE / 2)])
    return KnownItems(features, tuple(catalogue.ids.gather(shown)), groups, flagged, centres)


def group_labels(known: KnownItems, counts: np.ndarray) -> tuple[Label, ...]:
    """A group of one item has its id. `counts` are the rows of each known item."""
    if known.count == len(known.ids):
        return known.ids
    order = np.lexsort((-counts, known.groups))
    firsts = order[known.groups[order].searchsorted(np.arange(known.count))]
    return tuple(
        f"{size:,} items like {known.ids[first]}" if size > 1 else str(known.ids[first])
        for size, first in zip(np.bincount(known.groups), firsts, strict=True)
    )


def _k_means(vectors: np.ndarray, counts: np.ndarray, wanted: int) -> tuple[np.ndarray, np.ndarray]:
    """Each item's group, and the groups' centres. Items with no features are cut by popularity."""
    rng = np.random.default_rng(0)
    points = vectors[rng.choice(len(vectors), _SAMPLE, p=counts / counts.sum())]
    if not np.ptp(points, axis=0).any():
        order, groups = np.argsort(counts, kind="stable"), np.empty(len(counts), int)
        groups[order] = (counts[order].cumsum() - 1) * wanted // counts.sum()
        used, groups = np.unique(groups, return_inverse=True)
        return groups, points[: len(used)]
    centres = np.unique(spread_out(points, wanted, rng), axis=0)
    for _ in range(_ROUNDS):
        members = nearest(points, centres)
        sizes = np.bincount(members, minlength=len(centres))
        # A group with too few rows could not be judged, so its items go to their neighbours.
        kept = np.flatnonzero(sizes >= _SAMPLE / wanted / 4)
        centres = np.array([points[members == k].mean(axis=0) for k in kept])
    if len(centres) < 2:  # the seeds were outliers, as in text; so cut along the widest axis
        widest = np.linalg.svd(points - points.mean(axis=0), full_matrices=False)[2][0]
        slices = np.array_split(points[np.argsort(points @ widest)], wanted)
        centres = np.array([part.mean(axis=0) for part in slices])
    used, groups = np.unique(nearest(vectors, centres), return_inverse=True)
    return groups, centres[used]
