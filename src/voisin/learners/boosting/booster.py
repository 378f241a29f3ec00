"""Boosted models while they are being fitted: one for each fold, on a table that is binned once."""

from __future__ import annotations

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
            boost(
                self._states[fold],
                self._spaces[fold],
                rules,
                self._seeds[fold],
                len(self.losses),
                trees,
                losses,
            )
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
