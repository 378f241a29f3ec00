"""A run of data rows, turned into columns."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voisin.table.cells import Cells, PolarsCells
from voisin.table.options import MOST_PADDED_CELLS, too_uneven
from voisin.table.read.layout import Layout


@dataclass
class Block:
    columns: list[Cells]
    lines: NDArray[np.int64]
    # By line, the number of cells of each row that had too few or too many.
    uneven: dict[int, int] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.lines)

    def keep(self, wanted: NDArray[np.bool_]) -> Block:
        if wanted.all():
            return self
        rows = np.flatnonzero(wanted)
        lines = self.lines[rows]
        kept = set(lines[np.isin(lines, list(self.uneven))].tolist())
        uneven = {line: count for line, count in self.uneven.items() if line in kept}
        return Block([cells.take(rows) for cells in self.columns], lines, uneven)

    def packed(self) -> Block:
        return Block([PolarsCells(cells.series()) for cells in self.columns], self.lines, self.uneven)

    def blank(self, columns: Sequence[int]) -> NDArray[np.bool_]:
        """Which rows have nothing in these columns."""
        rows = np.flatnonzero(self.columns[columns[0]].blank())
        for column in columns[1:]:
            rows = rows[self.columns[column].take(rows).blank()] if len(rows) else rows
        blank = np.zeros(len(self), bool)
        blank[rows] = True
        return blank


def from_rows(rows: list[Any], lines: Sequence[int], layout: Layout, container: type[Cells]) -> Block:
    """Rows of other widths are cut or padded, and noted. Lines that are merely blank are dropped."""
    width = len(layout.names)
    uneven = {}
    if set(map(len, rows)) - {width}:
        even, starts = [], []
        for cells, line in zip(rows, lines, strict=True):
            if len(cells) != width:
                if width > 1 and not "".join(cells).strip():
                    continue
                if len(cells) not in layout.widths and cells:
                    uneven[line] = len(cells)
                if len(uneven) * width > MOST_PADDED_CELLS:
                    raise too_uneven(next(iter(uneven)), width)
                cells = [*cells[:width], *[""] * (width - len(cells))]
            even.append(cells)
            starts.append(line)
        rows, lines = even, starts
    columns = zip(*rows, strict=True) if rows else [()] * width
    return Block([container(cells) for cells in columns], np.array(lines, np.int64), uneven)


def join(blocks: Sequence[Block]) -> Block:
    if len(blocks) == 1:
        return blocks[0]
    parts = zip(*(block.columns for block in blocks), strict=True)
    columns = [first.followed_by(others) for first, *others in parts]
    uneven = dict(itertools.chain.from_iterable(block.uneven.items() for block in blocks))
    return Block(columns, np.concatenate([block.lines for block in blocks]), uneven)
