"""k-means: scikit-learn tries several starts, on a sample if the table is large, and the best is settled."""

from __future__ import annotations

import warnings
from collections.abc import Sequence

from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import ThreadpoolController

from voisin import parallel, progress
from voisin.clustering.cloud import Cloud, by_size
from voisin.clustering.lloyd import Classes, settle
from voisin.locale import msg

STARTS = 10
_FEWEST_SAMPLED, _MOST_SAMPLED = 2_000, 10_000
# Relative to the mean variance of the columns, and the same as scikit-learn's.
_TOLERANCE = 1e-4
_MOST_PASSES = 300
_SEEKING = msg("Finding classes")


def sample_size(rows: int) -> int:
    """So that all the starts together cost about as much as one on the whole table."""
    return min(max(rows // STARTS, _FEWEST_SAMPLED), _MOST_SAMPLED, rows)


def k_means(cloud: Cloud, counts: Sequence[int]) -> list[Classes]:
    """A partition for each number of classes. None depends on which others are asked for."""
    X = cloud.X
    sample, weights = cloud.sample(sample_size(len(X)))
    tolerance = 0.0 if len(X) <= _MOST_SAMPLED else _TOLERANCE * cloud.squares.sum() / X.size
    pools = ThreadpoolController()
    openmp = pools.select(user_api="openmp")

    def find(count: int) -> Classes:
        # OpenMP's threads add up their sums as they finish, so each fit gets one. That limit is set
        # thread by thread, whereas that of BLAS holds for the process.
        with openmp.limit(limits=1):
            model = KMeans(count, n_init=STARTS, random_state=cloud.seed).fit(sample, sample_weight=weights)
        codes = by_size(settle(X, model.cluster_centers_, tolerance, _MOST_PASSES))
        progress.advance(_SEEKING, 1, len(counts))
        return codes

    # The longest first, so that the threads finish together.
    order = sorted(counts, reverse=True)
    with pools.limit(limits=1), warnings.catch_warnings():
        # It warns of classes left empty, which the caller sees from the codes.
        warnings.simplefilter("ignore", ConvergenceWarning)
        found = dict(zip(order, parallel.run(find, order), strict=True))
    return [found[count] for count in counts]
