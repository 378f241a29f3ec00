"""Chooses how to search, from the amount of work and from how the data behave.

Only their ratios matter, and those vary little between machines.

A layout is built when a search first needs it, since only then is it known whether it will pay for
itself, and is then tried on a few of the queries. Work is counted, never timed. A wrong choice costs
time, and changes no answer.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from voisin import parallel
from voisin.jit.host import BYTE_DOTS, LANES, REGISTER, TILE
from voisin.learners.neighbors.kernels.exact import neighbourhoods
from voisin.learners.neighbors.kernels.integer_scan import Int8Scan, Int16Scan
from voisin.learners.neighbors.kernels.kd_tree import KDTree
from voisin.learners.neighbors.kernels.metric import (
    Chebyshev,
    Gower,
    Hamming,
    Manhattan,
    Minkowski,
)
from voisin.learners.neighbors.kernels.points import Copies
from voisin.learners.neighbors.kernels.scan import FloatScan
from voisin.learners.neighbors.kernels.shortlist import Shortlists, new_shortlists, room_for
from voisin.learners.neighbors.kernels.space import MetricSpace

# One column, beside the Euclidean: in a key, and in a float64 distance.
_KEY_TERMS = {
    Minkowski: 8.0,
    Gower: 3.0,
    Manhattan: 1.4,
    Chebyshev: 1.4,
    Hamming: 1.4,
}
_EXACT_TERMS = {Minkowski: 50.0, Gower: 4.0}
_NUMBER_TYPES = {FloatScan: 1.0, Int16Scan: 0.45, Int8Scan: 0.23 if BYTE_DOTS else 0.3}

PointLayout = FloatScan | KDTree
ALGORITHMS = ("auto", "brute", "kd_tree", "ball_tree")

# In nanoseconds. A smaller saving would not repay a trial.
_WORTH_A_TRIAL = 200_000
_THINNING = 16
_FEWEST_VISITS = 4
_FEW_DIMENSIONS = 3


class SearchCosts:
    """The costs for one table and distance."""

    def __init__(self, space: MetricSpace) -> None:
        self.points, self.columns = len(space.firsts), space.columns
        self.blocks = -(-self.points // LANES)
        narrowness = 16 / REGISTER
        column = 0.3 * narrowness * _KEY_TERMS.get(type(space.key_term), 1.0)
        # One query against every point, by kind of scan.
        self.scanning: dict[type, float] = {
            scan: 200 + self.blocks * (self.columns * column * share + 1.3 * narrowness)
            for scan, share in _NUMBER_TYPES.items()
        }
        # One query against one node or leaf of a tree.
        self.visiting = 16 + self.columns * (column + 1)
        # One shortlisted point, measured and sorted.
        self.measuring = 15 + self.columns * 0.3 * _EXACT_TERMS.get(type(space.term), 1.0)
        # Putting every point on a grid.
        self.packing = self.points * self.columns / 2

    def growing(self, threads: int) -> float:
        """The time that passes while a tree is built."""
        return 100_000 + self.points * (self.columns + 2) * (1 + 3 / threads)

    def worst(self, room: int) -> float:
        """A query that meets every point, and fills its shortlist."""
        return self.blocks * self.visiting + room * self.measuring


class Request(NamedTuple):
    """The K nearest rows of each query or, if K is 0, those within the radius."""

    queries: NDArray[Any]
    k: int
    radius: float

    def room(self, layout: PointLayout) -> int:
        """Enough for K and ordinary ties; and more on a wide table, where asking again costs more."""
        ties = 160 + min(5 * self.k, 600) + min(layout.space.columns, 600)
        return room_for((self.k or 256) + ties, layout.n_points)


class SearchPlan(NamedTuple):
    """A layout, what one query costs in it, and the room for its shortlist."""

    layout: PointLayout
    cost: float
    room: int


class Planner:
    """Keeps the layouts in use. Threads that race to build one get equal copies, so it has no lock."""

    def __init__(self, space: MetricSpace, copies: Copies, algorithm: str, leaf_size: int) -> None:
        self.space, self.copies, self.algorithm = space, copies, algorithm
        self.costs = SearchCosts(space)
        self._leaf = min(-(-leaf_size // LANES) * LANES, 1 << 30)
        self._kept: dict[Callable[..., PointLayout], PointLayout] = {}
        self._tried: dict[tuple[Any, ...], float] = {}
        # Small searches add up, and in the end deserve a better layout.
        self._queries = 0
        # The shape of the last request, the count of queries up to which its plan stands, and that plan.
        self._last: tuple[Any, ...] = (None, 0, None)

    def plan(self, request: Request) -> SearchPlan:
        """The cheapest way to answer."""
        self._queries += max(len(request.queries), TILE)
        shape, (last, until, plan) = (len(request.queries), request.k, request.radius), self._last
        if shape != last or self._queries > until:
            plan = self._choose(request)
            self._last = shape, 1.25 * self._queries, plan
        return plan

    def _choose(self, request: Request) -> SearchPlan:
        scanning = self.costs.scanning
        best, layout = FloatScan, None
        cost = math.inf if self._tree_forced else scanning[FloatScan]
        for kind in self._candidates(request):
            # Once one layout is built, another must also repay its own building.
            outlay = 0 if layout is None else (_WORTH_A_TRIAL + 2 * self.costs.packing) / self._queries
            if scanning.get(kind, 0) + outlay < cost:
                tried, built = self._trial(request, kind)
                if tried < cost:
                    best, cost, layout = kind, tried, built
                # A layout that lost is freed before the next is built.
                del built
        layout = self._keep(best, layout)
        return SearchPlan(layout, cost + 200 + request.k * self.costs.measuring, request.room(layout))

    def finer(self, plan: SearchPlan, imprecise: int) -> SearchPlan:
        """The plan for queries whose shortlists overflowed, some of them for want of digits."""
        layout, cost, room = plan
        if isinstance(layout, Int16Scan):
            finer = Int16Scan if isinstance(layout, Int8Scan) else FloatScan
            layout, cost = self._keep(finer), self.costs.scanning[finer]
        elif self.algorithm != "brute" and imprecise > 8 and imprecise * self.costs.points > 1_000_000:
            layout = self._keep(_wide_tree)
        return SearchPlan(layout, cost, room_for(4 * room, layout.n_points))

    @property
    def _tree_forced(self) -> bool:
        return self.algorithm.endswith("_tree")

    def _keep(self, kind: Any, built: PointLayout | None = None) -> PointLayout:
        self._kept[kind] = layout = built or self._layout(kind)
        return layout

    def _layout(self, kind: Any) -> PointLayout:
        if kind in self._kept:
            return self._kept[kind]
        return kind(self.space) if kind in self.costs.scanning else kind(self.space, self._leaf)

    def _candidates(self, request: Request) -> list[Any]:
        """The layouts that could repay building them."""
        if self._tree_forced:
            return [KDTree]
        scanning = self.costs.scanning
        grids: list[Any] = []
        if self._queries * (scanning[FloatScan] - scanning[Int16Scan]) > _WORTH_A_TRIAL and self._shorts_suit:
            saving = self._queries * (scanning[Int16Scan] - scanning[Int8Scan])
            small = saving > 2 * (_WORTH_A_TRIAL + self.costs.packing) and self._bytes_suit
            grids = [Int8Scan, Int16Scan] if small else [Int16Scan]
        if self.algorithm == "auto" and self._tree_may_pay(
            request, scanning[grids[0] if grids else FloatScan]
        ):
            return [KDTree, *grids]
        return grids

    @functools.cached_property
    def _shorts_suit(self) -> bool:
        return Int16Scan.suits(self.space)

    @functools.cached_property
    def _bytes_suit(self) -> bool:
        return Int8Scan.suits(self.space)

    @functools.cached_property
    def _likely_visits(self) -> float:
        """They double with each dimension; and up to once more, as boxes fit badly across the columns."""
        columns = self.space.columns
        dimension = min(self.space.dimension(), columns, 30)
        # In so few dimensions neighbours are close, which also makes a grid dearer than it seems.
        return _FEWEST_VISITS + (dimension > _FEW_DIMENSIONS) * 2**dimension * (2 - dimension / columns)

    def _tree_may_pay(self, request: Request, scanning: float) -> bool:
        if KDTree in self._kept:
            return True
        threads = parallel.threads()
        growing = self.costs.growing(threads)
        # The most that a tree could save, over what it costs to build beyond what a scan does.
        stake = (
            self._queries
            * (scanning - _FEWEST_VISITS * self.costs.visiting)
            / threads
            / (growing - self.costs.packing)
        )
        if self.space.columns <= _FEW_DIMENSIONS:
            return stake > 0.7
        if stake < 1.2:
            return False
        if growing < 10 * _WORTH_A_TRIAL:
            return stake > 12 or stake * (1 - self._likely_visits * self.costs.visiting / scanning) > 0.5
        # A small tree only hints at a large one, so with much at stake it gets the benefit of the doubt.
        doubt = 3 if stake > 16 else 1 - 1 / stake
        return self._trial(request, _thin_tree)[0] < scanning * doubt

    def _trial(self, request: Request, kind: Any) -> tuple[float, PointLayout | None]:
        """What a query costs in a layout, from a few evenly spaced ones; and the layout, if it was needed."""
        grid = kind in self.costs.scanning
        if (
            not grid
            and request.k
            and self.space.columns <= _FEW_DIMENSIONS
            and self.space.metric.name != "hamming"
        ):
            # The result is known: a few leaves, and those that K neighbours fill.
            return (2 * _FEWEST_VISITS + request.k / 8) * self.costs.visiting, None
        size = min(len(request.queries), 16 if grid else 32)
        # A trial stands for later searches of about its K or radius, and of about as many queries.
        key = (kind, request.k.bit_length(), math.frexp(request.radius)[1], size.bit_length())
        if key in self._tried:
            return self._tried[key], None
        layout = self._layout(kind)
        rows = np.arange(size, dtype=np.int32) * (len(request.queries) // size)
        self._tried[key] = cost = float((self._try_grid if grid else self._try_tree)(layout, request, rows))
        return cost, layout

    def _try_grid(self, grid: PointLayout, request: Request, rows: NDArray[np.int32]) -> float:
        lists, _ = _shortlist(grid, request, rows)
        found = neighbourhoods(self.space, grid.bound, self.copies, request.queries, rows, lists, request.k)
        waste = (lists.starts[-1] - len(found.points)) * 2 * self.costs.measuring
        # An answer that was not proven costs a second scan, often in floats.
        waste += (len(rows) - len(found.queries)) * self.costs.scanning[FloatScan]
        return self.costs.scanning[type(grid)] + waste / len(rows)

    def _try_tree(self, tree: PointLayout, request: Request, rows: NDArray[np.int32]) -> float:
        thinning = self.costs.points / tree.n_points
        request = request._replace(k=math.ceil(request.k / thinning))
        # A hopeless tree is slow even to try, and shows it on the first few queries.
        for some in (rows[::8].copy(), rows):
            visits = _shortlist(tree, request, some)[1] / len(some)
            # In few dimensions a query visits as many leaves in a small tree as in a large one; in many,
            # it visits the same share of them.
            share = min(visits / (1.5 * tree.n_points / LANES), 1)
            cost = visits * thinning ** math.sqrt(share) * self.costs.visiting
            if cost > 2 * self.costs.scanning[FloatScan]:
                break
        return cost


def _wide_tree(space: MetricSpace, leaf: int) -> KDTree:
    return KDTree(space, leaf, np.float64)


def _thin_tree(space: MetricSpace, leaf: int) -> KDTree:
    return KDTree(space.thinned(_THINNING), leaf)


def _shortlist(layout: PointLayout, request: Request, rows: NDArray[np.int32]) -> tuple[Shortlists, int]:
    """The shortlists of some queries, and how many nodes and leaves they visited."""
    packed, sizes = layout.pack_queries(request.queries, rows)
    lists = new_shortlists(sizes, np.full(len(rows), request.radius), request.room(layout))
    return lists, layout.shortlist(packed, lists, request.k) or 0
