"""What each step of a search costs, in nanoseconds of one core of the machine in docs/search-speed.md.

Only their ratios matter, and those vary little between machines.
"""

from __future__ import annotations

from voisin.neighbors.search import terms
from voisin.neighbors.search.coarse import ByteScan, CoarseScan
from voisin.neighbors.search.frame import Frame
from voisin.neighbors.search.scan import Scan
from voisin.simd.host import BYTE_DOTS, LANES, REGISTER

# One column, beside the Euclidean: in a key, and in a float64 distance.
_KEY_TERMS = {
    terms.Powers: 8.0,
    terms.Mixed: 3.0,
    terms.Absolutes: 1.4,
    terms.Largest: 1.4,
    terms.Mismatches: 1.4,
}
_EXACT_TERMS = {terms.Powers: 50.0, terms.Mixed: 4.0}
_NUMBER_TYPES = {Scan: 1.0, CoarseScan: 0.45, ByteScan: 0.23 if BYTE_DOTS else 0.3}


class Costs:
    """The costs for one table and distance."""

    def __init__(self, frame: Frame) -> None:
        self.points, self.columns = len(frame.firsts), frame.columns
        self.blocks = -(-self.points // LANES)
        narrowness = 16 / REGISTER
        column = 0.3 * narrowness * _KEY_TERMS.get(type(frame.key_term), 1.0)
        # One query against every point, by kind of scan.
        self.scanning: dict[type, float] = {
            scan: 200 + self.blocks * (self.columns * column * share + 1.3 * narrowness)
            for scan, share in _NUMBER_TYPES.items()
        }
        # One query against one node or leaf of a tree.
        self.visiting = 16 + self.columns * (column + 1)
        # One shortlisted point, measured and sorted.
        self.measuring = 15 + self.columns * 0.3 * _EXACT_TERMS.get(type(frame.term), 1.0)
        # Putting every point on a grid.
        self.packing = self.points * self.columns / 2

    def growing(self, threads: int) -> float:
        """The time that passes while a tree is built."""
        return 100_000 + self.points * (self.columns + 2) * (1 + 3 / threads)

    def worst(self, room: int) -> float:
        """A query that meets every point, and fills its shortlist."""
        return self.blocks * self.visiting + room * self.measuring
