"""Chooses the features of a table, so that the trees only ever compare a bin with a cut.

A column of numbers gives its rank. With missing cells it gives two, in which they come first and last.
A category gives an indicator for each of its commonest levels, and its levels' mean targets. Each fold has
its own means, which know nothing of its held-out rows.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from voisin import parallel
from voisin.jit.load_store import start_of
from voisin.learners.boosting.kernels.predictor import BLOCK, Features, bin_rows

# Edges are chosen on at most this many rows.
_SAMPLE = 100_000
_ROWS_A_TASK = 256 * BLOCK
SHARED = -1
P: Any = {"indicators": 8, "rare": 0.02, "few": 8, "prior": 5.0, "means": 1, "uniform": 0.25, "mbins": 64}


def binned(features: Features, X: NDArray[Any]) -> NDArray[np.uint8]:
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
        seed: int,
        most_bins: int = 255,
    ) -> None:
        rng = np.random.default_rng(seed)
        used = np.flatnonzero(sum(trains))
        self._order, self._trains = (
            rng.permutation(used) if categorical.any() or len(used) > _SAMPLE else used,
            trains,
        )
        self._targets = _targets(y[self._order], n_classes, rng) if categorical.any() else []

        def describe(column: int) -> tuple[NDArray[np.float64], list[Any]]:
            if categorical[column]:
                return self._of_levels(X[:, column][self._order].astype(np.float64))
            return _of_numbers(X[:, column][np.sort(self._order[:_SAMPLE])].astype(np.float64), most_bins)

        edges, made = zip(*parallel.run(describe, range(X.shape[1])), strict=True)
        tables, folds, in_training = zip(*(feature for features in made for feature in features), strict=True)
        edge_counts, feature_counts = (
            np.array([len(each) for each in listed], np.int32) for listed in (edges, made)
        )
        self.features = Features(
            categorical.astype(np.uint8),
            edge_counts,
            feature_counts,
            np.concatenate(edges),
            np.concatenate(tables).astype(np.uint8),
        )
        self.bins = binned(self.features, X)
        self.bin_counts, self._folds = (
            np.array([table.max() + 1 for table in tables], np.int64),
            np.array(folds),
        )
        for feature, own in enumerate(in_training):
            if own is not None:
                rows, bins = own
                self.bins[rows // BLOCK, feature, rows % BLOCK] = bins
                self.bin_counts[feature] = max(self.bin_counts[feature], bins.max() + 1)

    def allowed(self, fold: int) -> NDArray[np.int64]:
        """A fold's features, those with most bins first."""
        own = np.flatnonzero((self._folds == SHARED) | (self._folds == fold))
        return own[np.argsort(-self.bin_counts[own], kind="stable")].astype(np.int64)

    def _of_levels(self, x: NDArray[np.float64]) -> tuple[NDArray[np.float64], list[Any]]:
        levels, places = np.unique(x, return_inverse=True)
        edges = np.r_[levels[levels == levels], np.inf]
        size, places = len(edges) + 1, np.where(x == x, places, len(edges))
        counts = np.bincount(places, minlength=size)
        common = np.argsort(-counts, kind="stable")[: 1 if len(levels) <= 2 else P["indicators"]]
        common = common[counts[common] >= min(P["rare"] * len(x), counts.max())]
        features: list[Any] = [(np.arange(size) == place, SHARED, None) for place in common]
        if len(levels) <= 3:
            return edges, features
        by_level = np.argsort(places, kind="stable")
        firsts = (counts.cumsum() - counts)[places[by_level]]
        for fold, train in enumerate(self._trains):
            weights = train[self._order].astype(np.float64)
            for target in self._targets:
                terms = weights * (target - (weights * target).sum() / weights.sum())
                means = np.bincount(places, terms, size) / (np.bincount(places, weights, size) + P["prior"])
                if len(levels) <= P["few"]:
                    features.append((np.unique(means, return_inverse=True)[1], fold, None))
                    continue
                # A training row's own target would show through its level's mean. So, as in CatBoost, it
                # gets the mean of only those rows that come before it in a random order.
                sums, masses = (each[by_level].cumsum() - each[by_level] for each in (terms, weights))
                trained = weights[by_level] > 0
                earlier = ((sums - sums[firsts]) / (masses - masses[firsts] + P["prior"]))[trained]
                cuts = np.unique(np.sort(earlier)[np.arange(1, P["mbins"]) * len(earlier) // P["mbins"]])
                own = self._order[by_level][trained], cuts.searchsorted(earlier).astype(np.uint8)
                features.append((cuts.searchsorted(means), fold, own))
        return edges, features


def _targets(y: NDArray[Any], n_classes: int, rng: np.random.Generator) -> list[NDArray[Any]]:
    if n_classes <= 2:
        return [y]
    dealt = rng.permutation(n_classes) % 4
    return [dealt[y] == group for group in range(min(n_classes, 4))]


def _of_numbers(x: NDArray[np.float64], most_bins: int) -> tuple[NDArray[np.float64], list[Any]]:
    known = np.sort(x[x == x])
    steps = np.flatnonzero(known[1:] > known[:-1])
    if len(steps) >= most_bins:
        # A value's share of the bins follows its number of rows, up to the share of one bin.
        values = known[np.r_[steps, -1]] / 2
        shares = np.minimum(np.diff(np.r_[-1, steps]) / len(known), 1 / most_bins).cumsum()
        shares = (
            shares / shares[-1] * (1 - P["uniform"])
            + (values[1:] - values[0]) / (values[-1] - values[0]) * P["uniform"]
        )
        steps = steps[
            np.unique(shares.searchsorted(np.arange(1, most_bins) / most_bins).clip(0, len(steps) - 1))
        ]
    middles = known[steps] / 2 + known[steps + 1] / 2
    edges = np.r_[np.where(middles < known[steps + 1], middles, known[steps]), np.inf]
    ranks = np.arange(len(edges))
    if len(known) == len(x):
        return edges, [(np.r_[ranks, edges.searchsorted(known[len(known) // 2])], SHARED, None)]
    return edges, [(np.r_[ranks + 1, 0], SHARED, None), (np.r_[ranks, len(edges)], SHARED, None)]
