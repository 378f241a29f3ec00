"""Finds classes by k-means or by Ward's method, on a weighted sample if the table is large.

SciPy does this on the rows of a small table. A large one is first gathered into micro-clusters. Their sizes
must count in each merger, and SciPy takes no weights, so they are merged here.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from operator import attrgetter

import numpy as np
from scipy.cluster import hierarchy
from scipy.spatial.distance import pdist, squareform

from voisin import parallel, progress
from voisin.jit.host import LANES
from voisin.locale import msg
from voisin.metrics.inertia import Moments
from voisin.metrics.kernels.sums import Counts, Floats
from voisin.partition.kernels.distances import (
    Classes,
    Cloud,
    Lloyd,
    all_squared_distances,
    as_tiles,
    by_size,
    draws,
)
from voisin.table.labels import Codes

STARTS = 10
# The rows drawn for each centre of a start, of which the best is kept.
_TRIALS = 4
_FEWEST_SAMPLED, _MOST_SAMPLED = 2_000, 10_000
# Relative to the mean variance of the columns, and the same as scikit-learn's.
_TOLERANCE = 1e-4
_MOST_PASSES = 300
# On fewer, the time is Python's, for which threads only queue.
_FEW_CELLS = 5_000
_SEEKING = msg("Finding classes")

# SciPy holds 8 bytes for each ordered pair of rows: 200 MB.
MOST_ROWS_MERGED = 5_000
MICRO_CLUSTERS = 1_000
_SAMPLED = 10_000
_PASSES = 3


def sample_size(rows: int) -> int:
    """So that all the starts together cost about as much as one on the whole table."""
    return min(max(rows // STARTS, _FEWEST_SAMPLED), _MOST_SAMPLED, rows)


def k_means(cloud: Cloud, counts: Sequence[int]) -> list[Classes]:
    """A partition for each number of classes. None depends on which others are asked for."""
    X = cloud.X
    sample, weights = cloud.sample(sample_size(len(X)))
    loose = _TOLERANCE * cloud.squares.sum() / X.size
    tolerance = 0.0 if len(X) <= _MOST_SAMPLED else loose
    starts = spread_centres(sample, weights, max(counts), cloud.seed, STARTS, _TRIALS)

    def find(count: int) -> Classes:
        on_sample = Lloyd(sample, count, weights)
        tried = (
            on_sample.settle(start[:count], tolerance if sample is X else loose, _MOST_PASSES)
            for start in starts
        )
        best = max(tried, key=attrgetter("between"))
        if sample is not X:
            best = Lloyd(X, count).settle(best.centres, tolerance, _MOST_PASSES)
        progress.advance(_SEEKING, 1, len(counts))
        return by_size(best.codes)

    # The longest first, so that the threads finish together.
    order = sorted(counts, reverse=True)
    with parallel.budget(1 if X.size < _FEW_CELLS else None):
        found = dict(zip(order, parallel.run(find, order), strict=True))
    return [found[count] for count in counts]


def spread_centres(X: Floats, weights: Floats, count: int, seed: int, starts: int, trials: int) -> Floats:
    """(starts, count, columns), by k-means++: a row is drawn by its squared distance to the centres so far.

    The first centres do not depend on how many follow.
    """
    tiles, each = as_tiles(X), np.arange(starts)
    nearest, chances = np.full((starts, 1, len(X)), np.inf), np.tile(weights, (starts, 1))
    chosen = np.empty((starts, count), np.intp)
    for centre, uniform in enumerate(draws(seed, count * starts * trials, 1).reshape(count, starts, trials)):
        # The best of several first centres would be the same central row in most starts.
        targets = zip(chances.cumsum(axis=1), uniform if centre else uniform[:, :1], strict=True)
        rows = np.array([running.searchsorted((1 - own) * running[-1]) for running, own in targets])
        squares = np.empty((*rows.shape, len(tiles) * LANES))
        all_squared_distances(tiles, X[rows.ravel()], squares)
        squares = np.minimum(squares[..., : len(X)], nearest)
        best = np.einsum("str,r->st", squares, weights).argmin(axis=1)
        chosen[:, centre], nearest[:, 0] = rows[each, best], squares[each, best]
        chances = nearest[:, 0] * weights
    return X[chosen]


@dataclass(frozen=True, eq=False)
class Hierarchy:
    # In SciPy's form, over the leaves. A height is the root of twice the inertia that the merger adds.
    linkage: Floats
    # The leaf of each row: itself, or its micro-cluster.
    leaves: Codes

    @property
    def condensed(self) -> bool:
        """Whether the leaves are micro-clusters."""
        return len(self.linkage) + 1 < len(self.leaves)

    def cut(self, count: int) -> Classes:
        return by_size(self.tops(count))

    def tops(self, count: int) -> Codes:
        """The node that holds each row before the last ``count - 1`` mergers."""
        size = len(self.linkage) + 1
        # SciPy's own cut is by height, and gives too few classes where mergers tie.
        top = np.arange(2 * size - 1)
        for merger in reversed(range(size - min(count, size))):
            top[self.linkage[merger, :2].astype(np.intp)] = top[size + merger]
        return top[self.leaves]


def ward(cloud: Cloud) -> Hierarchy:
    if len(cloud.X) <= MOST_ROWS_MERGED:
        return Hierarchy(hierarchy.linkage(pdist(cloud.X), "ward"), np.arange(len(cloud.X)))
    leaves = _micro_clusters(cloud)
    moments = Moments.of(cloud.X, leaves, int(leaves.max()) + 1)
    return Hierarchy(weighted_linkage(moments.centres[:-1], moments.counts[:-1]), leaves)


def weighted_linkage(centres: Floats, counts: Counts) -> Floats:
    """What SciPy would give if each centre were repeated ``counts`` times, less the mergers at height 0."""
    sizes, size = counts.astype(np.float64), len(counts)
    costs = squareform(pdist(centres, "sqeuclidean")) * 2 / np.add.outer(1 / sizes, 1 / sizes)
    np.fill_diagonal(costs, np.inf)
    nodes, held = np.arange(size), np.ones(size)
    linkage = np.empty((size - 1, 4))
    for merger in range(size - 1):
        a, b = divmod(int(costs.argmin()), size)
        linkage[merger] = *sorted(nodes[[a, b]]), np.sqrt(costs[a, b]), held[a] + held[b]
        # Lance and Williams's update. The union takes the place of a.
        joint = (sizes[a] + sizes) * costs[a] + (sizes[b] + sizes) * costs[b] - sizes * costs[a, b]
        costs[a] = costs[:, a] = joint / (sizes[a] + sizes[b] + sizes)
        costs[b] = costs[:, b] = np.inf
        nodes[a], held[a], sizes[a] = size + merger, held[a] + held[b], sizes[a] + sizes[b]
    return linkage


def _micro_clusters(cloud: Cloud) -> Codes:
    seeds = np.unique(spread_centres(*cloud.sample(_SAMPLED), MICRO_CLUSTERS, cloud.seed, 1, 1)[0], axis=0)
    codes = Lloyd(cloud.X, len(seeds)).settle(seeds, 0.0, _PASSES).codes
    return (np.cumsum(np.bincount(codes) > 0) - 1)[codes]
