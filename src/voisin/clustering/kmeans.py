"""k-means: several starts are tried, on a sample if the table is large, and the best is settled."""

from __future__ import annotations

from collections.abc import Sequence
from operator import attrgetter

import numpy as np

from voisin import parallel, progress
from voisin.clustering.cloud import Cloud, by_size, draws
from voisin.clustering.ledger import Floats
from voisin.clustering.lloyd import Classes, Lloyd
from voisin.clustering.tiles import all_squared_distances, as_tiles
from voisin.locale import msg
from voisin.simd.host import LANES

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
