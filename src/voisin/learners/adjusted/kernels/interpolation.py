"""Places each cell between two knots of its column, and adds up lines of a table."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from voisin.jit.compiling import kernel
from voisin.jit.lanes import either
from voisin.recipe.inputs import Floats, Rows


@kernel
def locate(
    cells: Floats,
    categorical: NDArray[np.bool_],
    starts: Rows,
    knots: Floats,
    places: Rows,
    shares: Floats,
) -> None:
    """Write, for each cell, two places in ``knots`` and their shares, which add up to 1.

    A column's knots ascend, and one more place follows them: that of a missing cell or an unknown level.
    """
    for row in range(len(cells)):
        for column in range(cells.shape[1]):
            x, low, last = cells[row, column], starts[column], starts[column + 1] - 2
            span = last - low + 1
            while span > 1:
                half = span // 2
                low, span = either(knots[low + half] <= x, low + half, low), span - half
            high, share = low, 0.0
            if x != x or (categorical[column] and x != knots[low]):
                low = high = last + 1
            elif low < last and x > knots[low]:
                # Halves cannot overflow. They can be equal only for the very smallest numbers.
                gap = knots[low + 1] / 2 - knots[low] / 2
                high, share = low + 1, (x / 2 - knots[low] / 2) / gap if gap else 0.0
            places[row, column, 0], places[row, column, 1] = low, high
            shares[row, column, 0], shares[row, column, 1] = 1 - share, share


@kernel
def add_lines(places: Rows, weights: Floats, table: Floats, sums: Floats) -> None:
    """Add to each row of ``sums`` its weights times the table's lines at its places, which may be -1."""
    for row in range(len(places)):
        total = sums[row]
        for entry in range(places.shape[1]):
            if places[row, entry] >= 0:
                line, weight = table[places[row, entry]], weights[row, entry]
                for column in range(len(total)):
                    total[column] += weight * line[column]
