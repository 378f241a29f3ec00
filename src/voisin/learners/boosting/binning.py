"""Chooses the features of a table, so that the trees only ever compare a bin with a cut.

A column of numbers gives its rank. With missing cells it gives two ranks, in which they come first and last,
and an indicator. A category gives an indicator for each of its commonest levels, and its levels' mean
targets. Each fold has its own means, which know nothing of its held-out rows.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from voisin import parallel
from voisin.jit.load_store import start_of
from voisin.learners.boosting.kernels.predictor import BLOCK, MOST_BINS, Binning, bin_rows

# A number's edges are chosen on at most this many rows.
_SAMPLE = 50_000
# This share of its edges are evenly spaced in value and not in rank, which gives a long tail some.
_EVENLY_SPACED = 0.25
_ROWS_A_TASK = 256 * BLOCK
# Measured on nine real tables with categories of up to 167 levels, where they matter little:
# the most indicators for a category, the least share of the rows for one, and the rows at the overall mean
# that are added to each level.
_MOST_INDICATORS, _RAREST, _PRIOR_ROWS = 12, 0.005, 10.0
# A row's own target shows through its level's mean. That does little harm with so few levels, or if the
# means vary this many times more than by chance.
_FEW_LEVELS, _BEYOND_CHANCE = 32, 3
# Classes are dealt among this many targets, whose means are each a feature.
_MOST_TARGETS = 4
_SHARED = -1


class _BinnedFeature(NamedTuple):
    # The bin of each place, and the one fold that may use it.
    table: NDArray[Any]
    fold: int = _SHARED
    # Training rows whose bins are not those of the table, and their bins.
    exceptions: tuple[NDArray[np.intp], NDArray[np.uint8]] | None = None


def binned(features: Binning, X: NDArray[Any]) -> NDArray[np.uint8]:
    """(blocks, features, BLOCK). The last block is filled out with zeros."""
    if X.shape[1:] != features.categorical.shape:
        raise ValueError(f"X is {X.shape}, but the trees were grown on {len(features.categorical)} columns.")
    bins = np.zeros((-(-len(X) // BLOCK), features.feature_counts.sum(), BLOCK), np.uint8)

    def fill(span: tuple[int, int]) -> None:
        cells = np.ascontiguousarray(X[span[0] : span[1]], np.float64)
        bin_rows(features, start_of(cells), len(cells), bins[span[0] // BLOCK :])

    parallel.run(fill, parallel.blocks(len(X), _ROWS_A_TASK))
    return bins


class BinnedTable:
    """The training rows' bins. ``trains`` has, for each fold, the rows' weights, 0 for those held out."""

    def __init__(
        self,
        X: NDArray[Any],
        y: NDArray[Any],
        n_classes: int,
        categorical: NDArray[np.bool_],
        trains: list[NDArray[np.float32]],
        rng: np.random.Generator,
    ) -> None:
        order = rng.permutation(np.flatnonzero(sum(trains)))
        sample = X[np.sort(order[:_SAMPLE])] if len(order) < len(X) or len(X) > _SAMPLE else X
        targets, weights = (
            _targets(y[order], n_classes, rng),
            [train[order] for train in trains if categorical.any()],
        )

        def choose(column: int) -> tuple[NDArray[np.float64], list[_BinnedFeature]]:
            if categorical[column]:
                return _of_levels(X[:, column][order].astype(np.float64), order, targets, weights)
            return _of_numbers(sample[:, column].astype(np.float64))

        edges, by_column = zip(*parallel.run(choose, range(X.shape[1])), strict=True)
        features = [feature for own in by_column for feature in own]
        self.features = Binning(
            categorical.astype(np.uint8),
            np.array([len(own) for own in edges], np.int32),
            np.array([len(own) for own in by_column], np.int32),
            np.concatenate(edges),
            np.concatenate([feature.table for feature in features]).astype(np.uint8),
        )
        self.bins, self._folds = binned(self.features, X), np.array([feature.fold for feature in features])
        self.bin_counts = np.array([feature.table.max() + 1 for feature in features], np.int64)
        for number, feature in enumerate(features):
            if feature.exceptions:
                rows, bins = feature.exceptions
                self.bins[rows // BLOCK, number, rows % BLOCK], self.bin_counts[number] = bins, MOST_BINS

    def allowed(self, fold: int) -> NDArray[np.int64]:
        """A fold's features, those with most bins first."""
        own = np.flatnonzero((self._folds == _SHARED) | (self._folds == fold))
        return own[np.argsort(-self.bin_counts[own], kind="stable")].astype(np.int64)


def _of_numbers(x: NDArray[np.float64]) -> tuple[NDArray[np.float64], list[_BinnedFeature]]:
    # One bin is kept for missing cells.
    known, most = np.sort(x[~np.isnan(x)]), MOST_BINS - 1
    steps = np.flatnonzero(known[1:] > known[:-1])
    if len(steps) >= most:
        # A value's share of the bins follows its number of rows, up to the share of one bin.
        by_rank = np.minimum(np.diff(steps, prepend=-1) / len(known), 1 / most).cumsum()
        by_value = known[steps + 1] / 2 - known[0] / 2
        shares = by_rank / by_rank[-1] * (1 - _EVENLY_SPACED) + by_value / by_value[-1] * _EVENLY_SPACED
        steps = steps[np.unique(shares.searchsorted(np.arange(1, most) / most))]
    middles = known[steps] / 2 + known[steps + 1] / 2
    between = (known[steps] <= middles) & (middles < known[steps + 1])
    edges = np.append(np.where(between, middles, known[steps]), np.inf)
    places = np.arange(len(edges) + 1)
    missing = places == len(edges)
    if len(known) == len(x):
        return edges, [_BinnedFeature(np.where(missing, edges.searchsorted(known[len(known) // 2]), places))]
    return edges, [_BinnedFeature(places), _BinnedFeature(np.roll(places, -1)), _BinnedFeature(missing)]


def _targets(y: NDArray[Any], n_classes: int, rng: np.random.Generator) -> list[NDArray[Any]]:
    if n_classes <= 2:
        return [y]
    dealt = rng.permutation(n_classes)[y] % _MOST_TARGETS
    return [dealt == target for target in range(min(n_classes, _MOST_TARGETS))]


def _of_levels(
    x: NDArray[np.float64], rows: NDArray[np.intp], targets: list[NDArray[Any]], trains: list[NDArray[Any]]
) -> tuple[NDArray[np.float64], list[_BinnedFeature]]:
    """The cells, their rows, their targets and their weights in each fold all come in one random order."""
    edges = np.append(np.unique(x[~np.isnan(x)]), np.inf)
    size = len(edges) + 1
    places = edges.searchsorted(x).astype(np.min_scalar_type(size))
    counts = np.bincount(places, minlength=size)
    levels = np.count_nonzero(counts)
    common = np.argsort(-counts, kind="stable")[: _MOST_INDICATORS if levels > 2 else 1]
    common = common[counts[common] >= min(max(_RAREST * len(x), 1), counts.max())]
    features = [_BinnedFeature(np.arange(size) == place) for place in common]
    if levels <= 3 and len(common) >= levels - 1:
        return edges, features
    by_level = np.argsort(places, kind="stable")
    firsts = (counts.cumsum() - counts)[places[by_level]]
    for fold, train in enumerate(trains):
        weights = train.astype(np.float64)
        for target in targets:
            terms = weights * (target - np.average(target, weights=weights))
            totals, sizes = np.bincount(places, terms, size), np.bincount(places, weights, size)
            means = totals / (sizes + _PRIOR_ROWS)
            # By chance alone, each level's squared total would be about the sum of its squared terms.
            chance = np.bincount(places, terms * terms, size) / (sizes + _PRIOR_ROWS)
            if levels <= _FEW_LEVELS or (totals * means).sum() > _BEYOND_CHANCE * chance.sum():
                ranks = np.unique(means, return_inverse=True)[1]
                features.append(_BinnedFeature(ranks * MOST_BINS // max(ranks.max() + 1, MOST_BINS), fold))
                continue
            # As in CatBoost, a training row gets the mean of only those rows that come before it.
            sums, masses = (each.cumsum() - each for each in (terms[by_level], weights[by_level]))
            trained = weights[by_level] > 0
            earlier = ((sums - sums[firsts]) / (masses - masses[firsts] + _PRIOR_ROWS))[trained]
            cuts = np.sort(earlier)[np.arange(1, MOST_BINS) * len(earlier) // MOST_BINS]
            exceptions = rows[by_level][trained], cuts.searchsorted(earlier).astype(np.uint8)
            features.append(_BinnedFeature(cuts.searchsorted(means), fold, exceptions))
    return edges, features
