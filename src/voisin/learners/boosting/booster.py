"""Boosted models while they are being fitted: one for each fold, on a table that is binned once.

``boost_folds`` is the trend of the adjusted neighbours. Its settings were measured on 28 tables of 300 to
3,000 rows, and on five of 12,000 to 260,000. Random cuts, symmetric trees and leaves that lean on their
parents helped. Choosing the depth on held-out rows did not.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voisin import parallel
from voisin.jit.load_store import OCTET, aligned
from voisin.learners.boosting.binning import BinnedTable
from voisin.learners.boosting.ensemble import BoostedTrees
from voisin.learners.boosting.kernels.grower import AHEAD, GrowthArrays, Style
from voisin.learners.boosting.kernels.predictor import BLOCK, MOST_LEAVES, Leaves
from voisin.learners.boosting.kernels.rounds import RoundArrays, boost

# The planes among which classes are dealt.
_PLANES = 3
# A score costs a round about as much as this many features.
_FEATURES_A_SCORE = 3
# The work of one call of the kernel: about a tenth of a second, for which Ctrl-C has to wait.
_WORK_A_CALL = 2**25
# The share of the training weight that a class is given at the start, if it has no row.
_ABSENT = 1e-6

# The rounds between two looks at the held-out loss. Fitting stops once the last few have not lowered it by
# a small share. They are kept, since the mean of the folds gains from more rounds than one fold does.
_TURN, _PATIENCE, _LEAST_FALL = 10, 50, 1e-3
# The most rounds, on a small table and on a large one. With fewer, the learning rate is higher.
_MOST_ROUNDS, _MOST_ROUNDS_IF_LARGE, _FEWEST_ROUNDS = 700, 300, 30
# Limits for very many rows or classes: one model's work, which is under a minute, and all the leaves' values.
_MOST_WORK, _MOST_VALUES = 2**33, 2**25
# The rate starts low, for noisy tables, which stop soon. It rises for the others, and falls at the end.
_LOW_RATE, _HIGH_RATE, _HIGHEST_RATE, _RISING, _FALLING = 0.03, 0.15, 0.3, 1 / 3, 1 / 2
# The first rounds are symmetric, since later trees cannot smooth a rough start. Then one turn in each period
# is. The bins of a turn go through a cycle. Both depend on whether the table has more rows than _LARGE.
_SYMMETRIC_FIRST, _PERIOD, _PERIOD_IF_LARGE = 0.3, 2, 4
_LARGE, _BINS, _BINS_IF_LARGE = 8000, (6, 24, 8), (12, 32, 8)


class Boosters:
    """A model for each fold number in ``fold_of``, or one model if all are -1. Such rows always train."""

    def __init__(
        self,
        X: NDArray[Any],
        y: NDArray[Any],
        n_classes: int,
        weights: NDArray[np.float64] | None,
        categorical: NDArray[np.bool_],
        fold_of: NDArray[np.intp],
        seed: int,
    ) -> None:
        # Kernels work in float32, so weights and targets are brought near 1.
        self.mean_weight = 1.0 if weights is None else float(weights.mean())
        weights = np.ones(len(y)) if weights is None else weights / self.mean_weight
        self._centre, self.unit, rng = 0.0, 1.0, np.random.default_rng(seed)
        if not n_classes:
            used = weights.astype(np.float32) > 0
            self._centre = float(np.median(y[used]))
            self.unit = float(np.abs(y[used] - self._centre).mean()) or 1.0
            y = np.where(used, y - self._centre, 0) / self.unit
        self._held = [
            fold_of == fold for fold in np.flatnonzero(np.bincount(fold_of + 1)[1:]).tolist() or [0]
        ]
        trains = [np.where(held, 0, weights).astype(np.float32) for held in self._held]
        self._table = BinnedTable(X, y, n_classes, categorical, trains, rng)
        self._bases = np.array([_base(y, n_classes, weights * ~held) for held in self._held])
        self._seeds, self.width = rng.integers(2**62, size=len(trains)).tolist(), self._bases.shape[1]
        self._states = [
            _progress(y, n_classes > 0, train, weights * held, base)
            for train, held, base in zip(trains, self._held, self._bases, strict=True)
        ]
        self._held_weight = float(weights[fold_of >= 0].sum()) or 1.0
        self._spaces: list[GrowthArrays] = []
        self._parts: list[list[Leaves]] = [[] for _ in trains]
        # After each round, the held-out rows' mean squared residual, in the square of ``unit``.
        self.losses: list[float] = []
        # What a round costs each model, in cells.
        self.work = len(y) * (len(self._table.allowed(0)) + _FEATURES_A_SCORE * self.width)

    def __len__(self) -> int:
        return len(self._states)

    def prepare(self, leaves: int, bins: int) -> None:
        """Make room for trees of up to so many leaves and bins. ``advance`` must be asked for no more."""
        self._spaces = [_workspace(self._table, fold, self.width, leaves, bins) for fold in range(len(self))]

    def advance(self, rules: Style, rounds: int) -> None:
        """Give each model more trees."""

        def add(task: tuple[int, int]) -> NDArray[np.float64]:
            fold, count = task
            trees, losses = Leaves.zeros(count, count * rules.leaves, self.width), np.empty(count)
            state, space, seed = self._states[fold], self._spaces[fold], self._seeds[fold]
            boost(state, space, rules, seed, len(self.losses), trees, losses)
            self._parts[fold].append(trees)
            return losses

        for start, stop in parallel.blocks(rounds, max(1, _WORK_A_CALL // self.work)):
            losses = parallel.run(add, [(fold, stop - start) for fold in range(len(self))])
            self.losses += (np.sum(losses, axis=0) / self._held_weight).tolist()

    def trees(self) -> BoostedTrees:
        """The mean of the models."""
        parts = [part.first(len(part.sizes)) for own in self._parts for part in own]
        leaves = Leaves._make(map(np.concatenate, zip(*parts, strict=True)))
        base = self._centre + self.unit * self._bases.mean(axis=0)
        return BoostedTrees(self._table.features, leaves, base, self.unit / len(self))

    def out_of_fold(self) -> NDArray[np.float64]:
        """Each row's scores from the model that held it out, or NaN."""
        scores = np.full((len(self._held[0]), self.width), np.nan)
        for rows, state in zip(map(np.flatnonzero, self._held), self._states, strict=True):
            scores[rows] = state.scores[rows // BLOCK, :, rows % BLOCK]
        return self._centre + self.unit * scores


def boost_folds(
    X: NDArray[Any],
    y: NDArray[Any],
    n_classes: int,
    weights: NDArray[np.float64] | None,
    categorical: NDArray[np.bool_],
    fold_of: NDArray[np.intp],
    seed: int,
) -> tuple[BoostedTrees, NDArray[np.float64]]:
    """The mean of the folds' models, and each row's scores from the model that held it out.

    ``categorical`` is a mask of the columns. A row of fold -1 always trains, and its scores are NaN.
    Each fold must leave some weight to train on.
    """
    boosters = Boosters(X, y, n_classes, weights, categorical, fold_of, seed)
    rounds = min(max(_MOST_ROUNDS * (len(y) / 3000) ** -0.25, _MOST_ROUNDS_IF_LARGE), _MOST_ROUNDS)
    rounds = int(max(min(rounds, _MOST_WORK / boosters.work), _FEWEST_ROUNDS))
    symmetric, best_first = _styles(len(y), _MOST_VALUES // (rounds * len(boosters) * boosters.width))
    bins, period = (_BINS_IF_LARGE, _PERIOD_IF_LARGE) if len(y) > _LARGE else (_BINS, _PERIOD)
    boosters.prepare(max(symmetric.leaves, best_first.leaves), max(bins))
    for turn, done in enumerate(range(0, rounds, _TURN)):
        height = min(done / rounds / _RISING, 1, (1 - done / rounds) / _FALLING)
        rate = min((_LOW_RATE + (_HIGH_RATE - _LOW_RATE) * height) * _MOST_ROUNDS / rounds, _HIGHEST_RATE)
        style = symmetric if done < _SYMMETRIC_FIRST * rounds or turn % period == 0 else best_first
        boosters.advance(style._replace(rate=rate, bins=bins[turn % len(bins)]), _TURN)
        if done >= _PATIENCE and boosters.losses[-1] >= boosters.losses[-1 - _PATIENCE] * (1 - _LEAST_FALL):
            break
    return boosters.trees(), boosters.out_of_fold()


def _styles(rows: int, most_leaves: int) -> tuple[Style, Style]:
    """Symmetric trees, and trees grown best leaf first. More rows allow more leaves and fewer draws."""
    most_leaves, large = min(max(most_leaves, 8), MOST_LEAVES), rows > _LARGE
    depth = int(math.log2(min(max(rows / 16, 4), most_leaves)))
    leaves = min(max(rows // (120 if large else 60), 4), most_leaves)
    common = Style(row_share=min(0.7, (rows / 1000) ** -0.3), noise=0.4, l2=0.1, pull=1.0 if large else 4.0)
    return common._replace(symmetric=True, depth=depth, leaves=2**depth), common._replace(
        depth=24, leaves=leaves
    )


def _base(y: NDArray[Any], n_classes: int, weights: NDArray[np.float64]) -> NDArray[np.float64]:
    if not n_classes:
        return np.array([np.average(y, weights=weights)])
    logs = np.log(np.maximum(np.bincount(y, weights, max(n_classes, 2)) / weights.sum(), _ABSENT))
    return logs - logs.mean() if n_classes > 2 else logs[1:] - logs[0]


def _zeros(kind: Any, *shape: int) -> NDArray[Any]:
    return aligned(shape, kind, zeroed=True)


def _progress(
    y: NDArray[Any], classifying: bool, train: NDArray[Any], held: NDArray[Any], base: NDArray[np.float64]
) -> RoundArrays:
    blocks, width = -(-len(y) // BLOCK), len(base)
    rows, planes = blocks * BLOCK, min(width, _PLANES)
    by_row, scores = _zeros(np.float32, 3, rows), _zeros(np.float32, blocks, width, BLOCK)
    by_row[0, : len(y)], by_row[1, : len(y)], by_row[2, : len(y)] = y, train, held
    scores[:] = base[:, np.newaxis]
    return RoundArrays(
        classifying=classifying,
        training=int(np.count_nonzero(train)),
        y=by_row[0],
        weights=by_row[1],
        held=by_row[2],
        leaf=_zeros(np.uint8, rows),
        scores=scores,
        residuals=_zeros(np.float32, blocks, width, BLOCK),
        gradients=_zeros(np.float32, planes, rows),
        curvatures=_zeros(np.float32, planes, rows),
        plane=_zeros(np.int64, width),
        sign=_zeros(np.float32, width),
        gradient=_zeros(np.float64, width),
        curvature=_zeros(np.float64, width),
        stats=_zeros(np.int64, BLOCK),
        sums=_zeros(np.int64, width, MOST_LEAVES),
        before=_zeros(np.int64, MOST_LEAVES),
        steps=_zeros(np.float64, MOST_LEAVES),
    )


def _workspace(table: BinnedTable, fold: int, width: int, leaves: int, bins: int) -> GrowthArrays:
    allowed, rows, planes = table.allowed(fold), len(table.bins) * BLOCK, min(width, _PLANES)
    heights = np.minimum(table.bin_counts[allowed[::OCTET]], bins + 1)
    groups, cells = len(heights), OCTET * int(heights.sum())
    return GrowthArrays(
        bins=table.bins,
        bin_counts=table.bin_counts,
        features=len(allowed),
        allowed=np.resize(allowed, groups * OCTET),
        stats=_zeros(np.int64, planes, rows),
        rows=_zeros(np.int32, rows + AHEAD),
        spare=_zeros(np.int32, rows),
        words=_zeros(np.int64, groups, rows),
        starts=_zeros(np.int64, groups + 1),
        histograms=aligned((leaves, planes, cells), np.int64),
        gains=_zeros(np.float32, cells),
        tops=_zeros(np.float32, groups * OCTET),
        totals=_zeros(np.int64, leaves, planes),
        **{name: _zeros(np.int32, groups * OCTET) for name in ("factor", "offset")},
        **{
            name: _zeros(np.int64, leaves)
            for name in ("start", "stop", "depth", "slot", "best_feature", "best_cut")
        },
        **{name: _zeros(np.float64, leaves) for name in ("least", "best_gain")},
    )
