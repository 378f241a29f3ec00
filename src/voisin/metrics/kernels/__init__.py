"""The size, centre and spread of each class of rows, in one pass.

A centre is held as ``anchor + shift``: a point in or near the class, and a small correction. Rows are
only ever summed as gaps from an anchor, and anchors are subtracted before shifts are added, so an offset
common to the rows costs no digit.

Blocks depend on the shape of the table alone and merge in order: any number of threads gives the same bits.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voisin import parallel
from voisin.jit.compiling import kernel, plain_floats
from voisin.metrics.outcome import Counts, Floats
from voisin.table.labels import Codes

# Enough work to be worth handing to another thread, in a copy of 1 MB.
_CELLS_PER_BLOCK = 1 << 17
# With this many rows for each class, the moments of all the blocks stay smaller than the table.
_ROWS_PER_CLASS = 64
# squares - sums²/size may lose this factor to cancellation. Past it, the block is summed again.
_MOST_CANCELLED = 64


@dataclass(frozen=True, eq=False)
class Moments:
    """One entry for each class, and a last one for all the rows, which is summed apart from the classes."""

    counts: Counts
    # Sums of weights.
    sizes: Floats
    # By class and column, as are the next two.
    anchors: Floats
    shifts: Floats
    # Weighted sums of squared gaps to the centre.
    squares: Floats

    @classmethod
    def of(cls, X: Any, codes: Codes, n_classes: int, weights: Floats | None = None) -> Moments:
        """``X`` is anything with a ``shape`` whose slices are matrices. A row of weight 0 is passed over."""

        def of_block(block: tuple[int, int]) -> Moments:
            rows = slice(*block)
            own = np.zeros(0) if weights is None else plain_floats(weights[rows])
            return _of_block(plain_floats(X[rows]), np.array(codes[rows], np.intp), own, n_classes + 1)

        length, width = X.shape
        size = max(_CELLS_PER_BLOCK // width, _ROWS_PER_CLASS * (n_classes + 1))
        return cls.merge(parallel.run(of_block, parallel.blocks(length, size) or [(0, 0)]))

    @classmethod
    @np.errstate(over="ignore", invalid="ignore")
    def merge(cls, parts: Sequence[Moments]) -> Moments:
        """The moments of several sets of rows together. All must number the classes alike."""
        counts, sizes, anchors, shifts, squares = (
            np.array([getattr(part, name) for part in parts]) for name in vars(parts[0])
        )
        anchor = anchors[sizes.argmax(axis=0), np.arange(sizes.shape[1])]
        weights = sizes[..., np.newaxis]
        gaps = np.where(weights > 0, (anchors - anchor) + shifts, 0.0)
        shift = _per_unit((weights * gaps).sum(axis=0), sizes.sum(axis=0))
        spread = squares + weights * (gaps - shift) ** 2
        return cls(counts.sum(axis=0), sizes.sum(axis=0), anchor, shift, spread.sum(axis=0))

    def take(self, classes: NDArray[np.intp]) -> Moments:
        """These classes, in this order. Only empty ones may be left out."""
        kept = np.append(classes, -1)
        return Moments(*(array[kept] for array in vars(self).values()))

    @property
    def centres(self) -> Floats:
        return self.anchors + self.shifts

    @property
    def gaps(self) -> Floats:
        """From the centre of all the rows to that of each class."""
        return (self.anchors[:-1] - self.anchors[-1]) + (self.shifts[:-1] - self.shifts[-1])

    @property
    def finite(self) -> bool:
        with np.errstate(over="ignore"):
            return bool(np.isfinite(self.squares.sum() + self.sizes.sum()))


@np.errstate(over="ignore", invalid="ignore")
def _of_block(X: Floats, codes: Codes, weights: Floats, entries: int) -> Moments:
    anchors = shifts = np.zeros((entries, X.shape[1]))
    # A first row is a poor anchor only if it is an outlier. The centre that it gives is then a good one.
    for anchored in (False, True):
        counts, sizes = np.zeros(entries, np.int64), np.zeros(entries)
        anchors, (sums, squares) = anchors + shifts, np.zeros((2, *anchors.shape))
        _add_rows(X, codes, weights, anchored, counts, sizes, anchors, sums, squares)
        shifts = _per_unit(sums, sizes)
        centred = squares - sums * shifts
        if not (_MOST_CANCELLED * centred < squares).any():
            break
    return Moments(counts, sizes, anchors, shifts, np.maximum(centred, 0.0))


def _per_unit(sums: Floats, sizes: Floats) -> Floats:
    return sums / np.where(sizes > 0, sizes, 1.0)[:, np.newaxis]


@kernel
def _add_rows(
    X: Floats,
    codes: Codes,
    weights: Floats,
    anchored: bool,
    counts: Counts,
    sizes: Floats,
    anchors: Floats,
    sums: Floats,
    squares: Floats,
) -> None:
    """Adds each row to its class and to the last entry. Unless ``anchored``, a first row is the anchor."""
    for row in range(len(codes)):
        weight = weights[row] if len(weights) else 1.0
        if codes[row] < 0 or weight == 0:
            continue
        for entry in (np.uintp(codes[row]), np.uintp(len(counts) - 1)):
            if counts[entry] == 0 and not anchored:
                for column in range(X.shape[1]):
                    anchors[entry, column] = X[row, column]
            counts[entry] += 1
            sizes[entry] += weight
            for column in range(X.shape[1]):
                gap = X[row, column] - anchors[entry, column]
                sums[entry, column] += weight * gap
                squares[entry, column] += weight * gap * gap
