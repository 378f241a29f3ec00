"""The rows in which classes are sought, and a small weighted sample that stands for them."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from voisin import parallel
from voisin.clustering.ledger import Floats
from voisin.clustering.lloyd import Classes
from voisin.metrics.numbering import Codes

MOST_CLASSES = 100
_ROWS_SCANNED = 4096
_STREAM = 0x70617274


@dataclass(frozen=True, eq=False)
class Cloud:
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
        drawn = np.flatnonzero(draws(self.seed, len(self.X)) < chances)
        return self.X[drawn], 1 / chances[drawn]


def draws(seed: int, count: int, stream: int = 0) -> Floats:
    """Uniform numbers, from a stream of their own: a simulated table may well have used the plain seed."""
    return np.random.default_rng([seed, _STREAM + stream]).random(count)


def by_size(codes: Codes) -> Classes:
    """Number the classes from the largest, and those of one size by their first rows. None is left empty."""
    counts = np.bincount(codes)
    filled = np.flatnonzero(counts)
    order = sorted(filled, key=lambda code: (-counts[code], np.argmax(codes == code)))
    numbers = np.zeros(len(counts), np.int16)
    numbers[order] = np.arange(len(order))
    return numbers[codes]
