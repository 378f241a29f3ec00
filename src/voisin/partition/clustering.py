"""Finds classes by k-means or by Ward's method, and measures any classes by their silhouettes.

Each works on a sample if the table is large. For Ward's method, SciPy merges the rows of a small table. A
large one is first gathered into micro-clusters. Their sizes must count in each merger, and SciPy takes no
weights, so they are merged here.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from operator import attrgetter

import numpy as np
from numpy.typing import NDArray

from voisin import parallel, progress
from voisin.jit.host import LANES
from voisin.locale import msg
from voisin.metrics.kernels import Moments
from voisin.metrics.outcome import Counts, Floats
from voisin.partition.kernels import (
    Classes,
    Lloyd,
    all_squared_distances,
    as_tiles,
    distance_sums,
)
from voisin.partition.options import MOST_CLASSES
from voisin.table.labels import Codes

# The starts, the tolerance and the passes are scikit-learn's classic defaults. The tolerance is relative to
# the mean variance of the columns.
STARTS, _TOLERANCE, _MOST_PASSES = 10, 1e-4, 300
# The rows drawn for each centre of a start, of which the best is kept. scikit-learn draws as many for
# 8 to 20 classes.
_TRIALS = 4
# The sample on which starts are compared has 20 to 100 rows for each of MOST_CLASSES.
_FEWEST_SAMPLED, _MOST_SAMPLED = 2_000, 10_000
# On fewer, the time is Python's, for which threads only queue.
_FEW_CELLS = 5_000
_SEEKING = msg("Finding classes")

# SciPy holds 8 bytes for each ordered pair of rows: 200 MB.
MOST_ROWS_MERGED = 5_000
# Ten for each of MOST_CLASSES. Merging them takes a time that grows with the cube of their number.
MICRO_CLUSTERS = 1_000
# Micro-clusters need only be small, not settled.
_MICRO_PASSES = 3

# Silhouettes measure every pair of rows: 25 million distances.
MOST_ROWS_COMPARED = 5_000
# However small its share of a large table, about so many rows of a class are drawn. With hundreds of
# classes, all of those serve as neighbours, but only about MOST_ROWS_COMPARED are scored.
_FEWEST_OF_A_CLASS = 30
# Whole tiles, so that only the last task has lanes to spare.
_ROWS_PER_TASK = 16 * LANES

# The search for distinct rows nearly always ends in its first block.
_ROWS_SCANNED = 4096
# "part" in ASCII. Any number would do, but another would change seeded results.
_STREAM = 0x70617274


@dataclass(frozen=True, eq=False)
class Cloud:
    """The prepared rows among which classes are sought."""

    # Centred, so that no offset spoils a running sum.
    X: Floats
    seed: int

    @cached_property
    def squares(self) -> Floats:
        """The squared distance of each row to the centre."""
        return np.einsum("ij,ij->i", self.X, self.X)

    @cached_property
    def distinct(self) -> NDArray[np.intp]:
        """Rows that all differ: as many as there are, up to MOST_CLASSES."""
        cells = self.X.view(f"V{self.X.shape[1] * self.X.itemsize}")[:, 0]
        found: dict[bytes, int] = {}
        for start, stop in parallel.blocks(len(cells), _ROWS_SCANNED):
            found.update(zip(cells[start:stop].tolist(), range(start, stop), strict=True))
            if len(found) >= MOST_CLASSES:
                break
        return np.array(list(found.values())[:MOST_CLASSES])

    def sample(self, size: int) -> tuple[Floats, Floats]:
        """About ``size`` rows, and the number of rows that each stands for.

        Half of the draws favour rows far from the centre, since an even sample would miss a small, distant
        class. The ``distinct`` rows are always drawn, so there are enough for any number of classes.
        """
        if len(self.X) <= size:
            return self.X, np.ones(len(self.X))
        chances = np.minimum(size / 2 * (1 / len(self.X) + self.squares / (self.squares.sum() or 1)), 1.0)
        chances[self.distinct] = 1.0
        drawn = np.flatnonzero(_draws(self.seed, len(self.X)) < chances)
        return self.X[drawn], 1 / chances[drawn]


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
        return _by_size(best.codes)

    # The longest first, so that the threads finish together.
    order = sorted(counts, reverse=True)
    with parallel.budget(1 if X.size < _FEW_CELLS else None):
        found = dict(zip(order, parallel.run(find, order), strict=True))
    return [found[count] for count in counts]


def sample_size(rows: int) -> int:
    """So that all the starts together cost about as much as one on the whole table."""
    return min(max(rows // STARTS, _FEWEST_SAMPLED), _MOST_SAMPLED, rows)


def spread_centres(X: Floats, weights: Floats, count: int, seed: int, starts: int, trials: int) -> Floats:
    """(starts, count, columns), by k-means++: a row is drawn by its squared distance to the centres so far.

    The first centres do not depend on how many follow.
    """
    tiles, each = as_tiles(X), np.arange(starts)
    nearest, chances = np.full((starts, 1, len(X)), np.inf), np.tile(weights, (starts, 1))
    chosen = np.empty((starts, count), np.intp)
    for centre, uniform in enumerate(_draws(seed, count * starts * trials, 1).reshape(count, starts, trials)):
        # The best of several first centres would be the same central row in most starts.
        targets = zip(chances.cumsum(axis=1), uniform if centre else uniform[:, :1], strict=True)
        rows = np.array([running.searchsorted((1 - own) * running[-1]) for running, own in targets])
        squares = all_squared_distances(tiles, X[rows.ravel()]).reshape(*rows.shape, -1)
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
        return _by_size(self.tops(count))

    def tops(self, count: int) -> Codes:
        """The node that holds each row before the last ``count - 1`` mergers."""
        size = len(self.linkage) + 1
        # SciPy's own cut is by height, and gives too few classes where mergers tie.
        top = np.arange(2 * size - 1)
        for merger in reversed(range(size - min(count, size))):
            top[self.linkage[merger, :2].astype(np.intp)] = top[size + merger]
        return top[self.leaves]


def ward(cloud: Cloud) -> Hierarchy:
    # SciPy's clustering is slow to import, and k-means does without it.
    from scipy.cluster import hierarchy
    from scipy.spatial.distance import pdist

    if len(cloud.X) <= MOST_ROWS_MERGED:
        return Hierarchy(hierarchy.linkage(pdist(cloud.X), "ward"), np.arange(len(cloud.X)))
    leaves = _micro_clusters(cloud)
    moments = Moments.of(cloud.X, leaves, int(leaves.max()) + 1)
    return Hierarchy(weighted_linkage(moments.centres[:-1], moments.counts[:-1]), leaves)


def weighted_linkage(centres: Floats, counts: Counts) -> Floats:
    """What SciPy would give if each centre were repeated ``counts`` times, less the mergers at height 0."""
    from scipy.spatial.distance import pdist, squareform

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


@dataclass(frozen=True, eq=False)
class Silhouette:
    # Undefined for a single class.
    mean: float | None
    by_class: Floats
    # The number of rows scored: fewer than all, in a large table.
    n: int


def silhouettes(X: Floats, divisions: Sequence[Codes], seed: int) -> list[Silhouette]:
    """One for each division of the rows into classes, none empty. Each distance serves them all.

    With a the mean distance from a row to the rest of its class, and b the least mean distance to another
    class, its silhouette is (b - a) / max(a, b). A row that is alone in its class has 0.
    """
    counts = [np.bincount(codes) for codes in divisions]
    # Each row has the same draw under every division, so that their silhouettes compare fairly.
    luck = _draws(seed, len(X))

    def chances(own: Counts, fewest: float) -> Floats:
        return np.maximum(MOST_ROWS_COMPARED / len(X), fewest / own)

    drawn = [
        luck < chances(own, _FEWEST_OF_A_CLASS)[codes] for codes, own in zip(divisions, counts, strict=True)
    ]
    rows = np.flatnonzero(np.any(drawn, axis=0))
    # Each class of each division has a line of sums. The last is for rows that a division did not draw.
    firsts = np.cumsum([0, *map(len, counts)])
    spans = [slice(*bounds) for bounds in itertools.pairwise(firsts)]
    numbered = zip(divisions, drawn, spans, strict=True)
    lines = np.column_stack(
        [
            np.where(own[rows], span.start + codes[rows].astype(np.intp), firsts[-1])
            for codes, own, span in numbered
        ]
    )
    sample, sizes = X[rows], np.bincount(lines.ravel(), minlength=firsts[-1] + 1)
    # Of each line: the luck up to which its rows are scored. That includes its luckiest row.
    limits = np.concatenate(
        [*(chances(own, min(_FEWEST_OF_A_CLASS, MOST_ROWS_COMPARED / len(own))) for own in counts), [0]]
    )
    luckiest = np.ones(len(sizes))
    np.minimum.at(luckiest, lines, luck[rows, np.newaxis])
    scored = luck[rows, np.newaxis] <= np.maximum(limits, luckiest)[lines]
    asked = np.flatnonzero(scored.any(axis=1))

    def widths(block: tuple[int, int]) -> Floats:
        some = asked[slice(*block)]
        sums = distance_sums(sample[some], sample, lines, len(sizes))
        columns = zip(lines[some].T, spans, strict=True)
        return np.column_stack([_widths(sums[span], own - span.start, sizes[span]) for own, span in columns])

    found = np.vstack(parallel.run(widths, parallel.blocks(len(asked), _ROWS_PER_TASK)))
    totals, tallies = np.bincount(lines[scored], found[scored[asked]]), np.bincount(lines[scored])
    by_class = [totals[span] / tallies[span] for span in spans]
    return [
        # Each class counts for its size in the table, whatever its share of the sample.
        Silhouette(float((means * own).sum() / len(X)), means, int(tallies[span].sum()))
        if len(own) > 1
        else Silhouette(None, np.full(1, np.nan), len(X))
        for means, own, span in zip(by_class, counts, spans, strict=True)
    ]


def _micro_clusters(cloud: Cloud) -> Codes:
    seeds = np.unique(
        spread_centres(*cloud.sample(_MOST_SAMPLED), MICRO_CLUSTERS, cloud.seed, 1, 1)[0], axis=0
    )
    codes = Lloyd(cloud.X, len(seeds)).settle(seeds, 0.0, _MICRO_PASSES).codes
    return (np.cumsum(np.bincount(codes) > 0) - 1)[codes]


def _widths(sums: Floats, codes: Codes, sizes: Counts) -> Floats:
    """``sums`` is (classes, rows). The width of a row that was not drawn means nothing."""
    own, positions = np.minimum(codes, len(sizes) - 1), np.arange(len(codes))
    inside = sums[own, positions] / np.maximum(sizes[own] - 1, 1)
    means = sums / sizes[:, np.newaxis]
    means[own, positions] = np.inf
    outside = means.min(axis=0)
    larger = np.maximum(inside, outside)
    defined = (sizes[own] > 1) & (larger > 0) & (len(sizes) > 1)
    return np.divide(outside - inside, larger, out=np.zeros(len(codes)), where=defined)


def _draws(seed: int, count: int, stream: int = 0) -> Floats:
    """Uniform numbers, from a stream of their own: a simulated table may well have used the plain seed."""
    return np.random.default_rng([seed, _STREAM + stream]).random(count)


def _by_size(codes: Codes) -> Classes:
    """Number the classes from the largest, and those of one size by their first rows. None is left empty."""
    counts = np.bincount(codes)
    filled = np.flatnonzero(counts)
    order = sorted(filled, key=lambda code: (-counts[code], np.argmax(codes == code)))
    numbers = np.zeros(len(counts), np.int16)
    numbers[order] = np.arange(len(order))
    return numbers[codes]
