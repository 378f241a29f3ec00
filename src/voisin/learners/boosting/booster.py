"""One boosted model while it is being fitted, with the arrays that its kernels work in."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voisin.jit.load_store import OCTET, aligned
from voisin.learners.boosting.binning import BinnedTable
from voisin.learners.boosting.kernels.grower import Rules, Workspace
from voisin.learners.boosting.kernels.predictor import BLOCK, Leaves
from voisin.learners.boosting.kernels.rounds import Progress, boost, held_loss

Q = {"planes": 3}


def standardised(y: NDArray[Any], n_classes: int, weights: NDArray[Any]) -> tuple[NDArray[Any], float, float]:
    """The target as the kernels take it, with the centre and the unit that give it back."""
    if n_classes:
        return y, 0.0, 1.0
    used = weights > 0
    centre = float(np.median(y[used]))
    unit = float(np.abs(y[used] - centre).mean()) or 1.0
    return np.where(used, y - centre, 0) / unit, centre, unit


class Booster:
    def __init__(
        self,
        table: BinnedTable,
        fold: int,
        y: NDArray[Any],
        n_classes: int,
        train: NDArray[Any],
        held: NDArray[Any],
        styles: Sequence[Rules],
    ) -> None:
        self._count, rows, width = len(y), len(table.bins) * BLOCK, n_classes if n_classes > 2 else 1
        planes, allowed = min(width, Q["planes"]), table.allowed(fold)
        self.base, self.parts = _base(y, n_classes, train), list[Leaves]()
        drawn = min(len(allowed), int(max(style.tree_share for style in styles) * len(allowed) + 1))
        groups, leaves = -(-drawn // OCTET), max(style.leaves for style in styles)
        heights = np.minimum(table.bin_counts[allowed[:drawn:OCTET]], max(style.bins for style in styles) + 1)
        cells = OCTET * int(heights.sum())

        def zeros(kind: Any, *shape: int) -> NDArray[Any]:
            array = aligned(shape, kind)
            array.fill(0)
            return array

        def padded(values: NDArray[Any]) -> NDArray[np.float32]:
            array = zeros(np.float32, rows)
            array[: len(values)] = values
            return array

        self._state = Progress._make(
            [
                n_classes > 0,
                padded(y),
                padded(train),
                padded(held),
                zeros(np.uint8, rows),
                *(zeros(np.float32, len(table.bins), width, BLOCK) for _ in range(2)),
                *(zeros(np.float32, planes, rows) for _ in range(2)),
                zeros(np.int64, width),
                zeros(np.float32, width),
                zeros(np.float64, width, leaves, 2),
                zeros(np.float64, leaves, 2),
                zeros(np.float64, leaves),
            ]
        )
        self._state.scores[:] = self.base[:, None]
        self._work = Workspace._make(
            [
                table.bins,
                table.bin_counts,
                allowed,
                zeros(np.int64, planes, rows),
                zeros(np.int32, rows + OCTET),
                zeros(np.int32, rows),
                *(zeros(np.int64, drawn) for _ in range(3)),
                zeros(np.int64, groups, rows),
                zeros(np.int64, groups + 1),
                aligned((leaves, planes, cells), np.int64),
                zeros(np.float32, cells),
                zeros(np.float32, groups * OCTET),
                *(zeros(np.int64, leaves) for _ in range(4)),
                zeros(np.int64, leaves, planes),
                zeros(np.float64, leaves),
                zeros(np.float64, leaves),
                zeros(np.int64, leaves),
                zeros(np.int64, leaves),
            ]
        )

    def advance(self, rules: Rules, rounds: int, seed: int) -> float:
        """Add trees, and return the sum of the held-out rows' losses."""
        trees = Leaves.zeros(rounds, rounds * rules.leaves, len(self.base))
        boost(self._state, self._work, rules, seed, trees)
        self.parts.append(trees.first(rounds))
        return held_loss(self._state)

    def scores(self, rows: NDArray[np.intp]) -> NDArray[np.float32]:
        return self._state.scores[rows // BLOCK, :, rows % BLOCK]


def _base(y: NDArray[Any], n_classes: int, weights: NDArray[Any]) -> NDArray[np.float64]:
    if not n_classes:
        return np.array([(y * weights).sum() / weights.sum(dtype=np.float64)])
    # Half a row of each class keeps finite the score of a class that is absent.
    logs = np.log(np.bincount(y, weights, max(n_classes, 2)) + 0.5 * weights[weights > 0].min())
    return logs - logs.mean() if n_classes > 2 else logs[1:] - logs[0]
