"""Ward's method: merge, again and again, the two groups whose union adds least to the inertia within classes.

SciPy does this on the rows of a small table. A large one is first gathered into micro-clusters. Their sizes
must count in each merger, and SciPy takes no weights, so they are merged here.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.cluster import hierarchy
from scipy.spatial.distance import pdist, squareform

from voisin.clustering.cloud import Cloud, by_size
from voisin.clustering.kmeans import spread_centres
from voisin.clustering.ledger import Counts, Floats
from voisin.clustering.lloyd import Classes, Lloyd
from voisin.clustering.moments import Moments
from voisin.metrics.numbering import Codes

# SciPy holds 8 bytes for each ordered pair of rows: 200 MB.
MOST_ROWS_MERGED = 5_000
MICRO_CLUSTERS = 1_000
_SAMPLED = 10_000
_PASSES = 3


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
