"""Chooses how to search, from the amount of work and from how the data behave.

A *layout* is one way to store the points for searching: a scan in float32, a scan on a grid of 16-bit or
8-bit whole numbers, or a k-d tree. The float32 scan suits any table, so it is the one to beat:

1. ``_candidates`` lists the other layouts that could repay building them, by a model of their costs.
2. ``_trial`` builds each, and counts its work on a few of the queries.
3. ``_choose`` keeps the cheapest, and frees the others.

All this waits for the first search, since only then is the amount of work known. Work is counted, never
timed. A wrong choice costs time, and changes no answer.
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
from voisin.learners.neighbors.kernels.integer_scan import Int8Scan, Int16Scan, word_shares
from voisin.learners.neighbors.kernels.kd_tree import KDTree
from voisin.learners.neighbors.kernels.metric import (
    Chebyshev,
    CompleteGower,
    Gower,
    Hamming,
    Manhattan,
    Minkowski,
    NanEuclidean,
)
from voisin.learners.neighbors.kernels.points import Copies
from voisin.learners.neighbors.kernels.scan import FloatScan
from voisin.learners.neighbors.kernels.shortlist import Shortlists, new_shortlists, room_for
from voisin.learners.neighbors.kernels.space import MetricSpace

ALGORITHMS = ("auto", "brute", "kd_tree", "ball_tree")

PointLayout = FloatScan | KDTree

# The model of costs, in nanoseconds of one core of the machine in benchmarks/search.md. Only their ratios
# matter, and those vary little between machines.
# One query against a block of LANES points, with registers of 16 floats: for each column, and once.
_KEY_COLUMN, _KEY_BLOCK = 0.3, 1.3
_NARROWNESS = 16 / REGISTER
# Starting the scan of one query, and turning its shortlist into an answer.
_SCAN_START, _ANSWER = 200, 200
# One query at a node or leaf of a tree, beside its keys: for each column, and once.
_VISIT_COLUMN, _VISIT = 1, 16
# A tree of more cells than this outgrows the cache, and a visit costs up to so many times more. A scan shares
# each read between its queries. Measured on 100,000 to 800,000 rows of 12 and 18 columns.
_CACHED_CELLS, _UNCACHED_VISIT = 6_000_000, 2.5
# Measuring one shortlisted point in float64, for each column; and sorting it.
_MEASURE_COLUMN, _SORT = 0.3, 15
# Moving one cell onto a grid.
_PACK_CELL = 0.5
# Building a tree: once, and for each cell, on one thread and shared between the threads.
_TREE_START, _TREE_CELL, _TREE_CELL_SHARED = 100_000, 1, 3
# The columns that a point's number and bookkeeping count for there.
_TREE_EXTRA_COLUMNS = 2
# A smaller saving would not repay a trial.
_WORTH_A_TRIAL = 200_000
# What a column costs beside a Euclidean one in float32: in a key, in a float64 distance, and on a grid.
_KEY_FACTORS = {Minkowski: 8.0, Gower: 3.0, NanEuclidean: 2.0, Manhattan: 1.4, Chebyshev: 1.4, Hamming: 1.4}
_KEY_FACTORS[CompleteGower] = 2.0
_MEASURE_FACTORS = {Minkowski: 50.0, Gower: 4.0, NanEuclidean: 4.0}
_SCAN_FACTORS = {FloatScan: 1.0, Int16Scan: 0.45, Int8Scan: 0.23 if BYTE_DOTS else 0.3}

# When a tree is worth a trial. These thresholds were set by hand. ``python -m benchmarks.search
# --algorithms`` checks them together.
# A query visits at least this many nodes and leaves; and up to this dimension, hardly more.
_FEWEST_VISITS, _FEW_DIMENSIONS = 4, 3
# The payoff is the most that a tree could save, over what it costs to build. A tree that is quicker to build
# than this is tried from this payoff, and this much more for each column, since a wide one fails more often.
_QUICK_BUILD, _QUICK_PAYOFF, _PAYOFF_PER_COLUMN = 10 * _WORTH_A_TRIAL, 0.6, 0.04
# A slower one needs this payoff, and is first judged by a thinned tree.
_LEAST_PAYOFF = 1.2
# A thinned tree has one point in this many, so it only hints at the whole one. Above a large payoff, the
# whole one is tried unless the hint is this many times slower than a scan.
_THINNING, _LARGE_PAYOFF, _MARGIN_OF_DOUBT = 16, 16, 3
# A tree has about this many times the nodes and leaves that full leaves would make.
_NODES_PER_FULL_LEAF = 1.5
# The queries of a trial. A hopeless tree is slow even to try, so it first gets one in every few of them.
_GRID_TRIAL, _TREE_TRIAL, _FIRST_LOOK = 16, 32, 8
# A plan stands until the count of queries has grown by this factor, so single rows seldom plan again.
_PLAN_LASTS = 1.25

# The points to leave room for, set with the one-hot table of benchmarks/search_tables.py in view: so many
# ties, so many more for each neighbour, and one for each column. Each of the last two has a ceiling.
_TIES, _TIES_PER_NEIGHBOUR, _MOST_EXTRA_TIES = 160, 5, 600
# What stands for K in a search by radius, and what multiplies the room after each overflow.
_RADIUS_K, _ROOM_GROWTH = 256, 4
# A float64 tree is built only for more imprecise queries than this, and more pairs of them with a point.
_FEW_IMPRECISE, _FEW_IMPRECISE_PAIRS = 8, 1_000_000
# A block's shortlists take this many points, unless one query needs more. That is under 4 MB, and small
# enough for ``scratch`` to keep.
_POINTS_PER_BLOCK = 480_000
# A shorter block would not repay waking a thread, and a longer one, as expected or at the very worst, would
# delay Ctrl-C.
_SHORTEST_BLOCK, _LONGEST_BLOCK, _WORST_BLOCK = 220_000, 50_000_000, 700_000_000
# A larger leaf size would not fit the tree's int32.
_LARGEST_LEAF = 1 << 30


class Request(NamedTuple):
    """The K nearest rows of each query or, if K is 0, those within the radius."""

    queries: NDArray[Any]
    k: int
    radius: float

    def room(self, layout: PointLayout) -> int:
        """Enough for K and ordinary ties; and more on a wide table, where asking again costs more."""
        for_k = min(_TIES_PER_NEIGHBOUR * self.k, _MOST_EXTRA_TIES)
        for_width = min(layout.space.columns, _MOST_EXTRA_TIES)
        return room_for((self.k or _RADIUS_K) + _TIES + for_k + for_width, layout.n_points)

    def shortlist(self, layout: PointLayout, rows: Any, radii: Any, room: int) -> tuple[Shortlists, int]:
        """The shortlists of some queries, and how many nodes and leaves they visited."""
        packed, sizes = layout.pack_queries(self.queries, rows)
        lists = new_shortlists(sizes, radii, room)
        return lists, layout.shortlist(packed, lists, self.k or layout.n_points) or 0


class SearchPlan(NamedTuple):
    """A layout, what one query costs in it, and the room for its shortlist."""

    layout: PointLayout
    cost: float
    room: int


class SearchCosts:
    """The model of costs, for one table and distance."""

    def __init__(self, space: MetricSpace) -> None:
        self.points, self.columns = len(space.firsts), space.columns
        self.blocks = -(-self.points // LANES)
        column = _KEY_COLUMN * _NARROWNESS * _KEY_FACTORS.get(type(space.key_term), 1.0)
        # One query against every point, by kind of scan.
        self.scanning: dict[type, float] = {
            scan: self.scan(column * factor) for scan, factor in _SCAN_FACTORS.items()
        }
        # One query against one node or leaf of a tree.
        self.visiting = _VISIT + self.columns * (column + _VISIT_COLUMN)
        self.missing_cache = min(max(self.points * self.columns / _CACHED_CELLS, 1), _UNCACHED_VISIT)
        # One shortlisted point, measured and sorted.
        self.measuring = _SORT + self.columns * _MEASURE_COLUMN * _MEASURE_FACTORS.get(type(space.term), 1.0)
        # Putting every point on a grid.
        self.packing = self.points * self.columns * _PACK_CELL

    def scan(self, column: float) -> float:
        return _SCAN_START + self.blocks * (self.columns * column + _KEY_BLOCK * _NARROWNESS)

    def pass_over_zeros(self, shares: NDArray[np.float64]) -> None:
        """A tile of sorted queries uses about as many words as half a tile of others, or as two."""
        used = 1 - float(((1 - shares) ** max(TILE // 2, 2)).sum()) / len(shares)
        self.scanning[Int16Scan] = self.scan(_KEY_COLUMN * _NARROWNESS * _SCAN_FACTORS[Int16Scan] * used)

    def building(self, threads: int) -> float:
        """The time that passes while a tree is built."""
        cells = self.points * (self.columns + _TREE_EXTRA_COLUMNS)
        return _TREE_START + cells * (_TREE_CELL + _TREE_CELL_SHARED / threads)


class Planner:
    """Keeps the layouts in use. Threads that race to build one get equal copies, so it has no lock.

    A ``kind`` of layout is what builds it: a class, ``_float64_tree`` or ``_thinned_tree``.
    """

    def __init__(self, space: MetricSpace, copies: Copies, algorithm: str, leaf_size: int) -> None:
        self.space, self.copies, self.algorithm = space, copies, algorithm
        self.costs = SearchCosts(space)
        self._tree_forced = algorithm in ("kd_tree", "ball_tree")
        self._leaf = min(-(-leaf_size // LANES) * LANES, _LARGEST_LEAF)
        self._kept: dict[Callable[..., PointLayout], PointLayout] = {}
        self._tried: dict[tuple[Any, ...], float] = {}
        # Small searches add up, and in the end deserve a better layout.
        self._queries = 0
        # The shape of the last request, the count of queries up to which its plan stands, and that plan.
        self._last: tuple[Any, ...] = (None, 0, None)

    def plan(self, request: Request) -> SearchPlan:
        """The cheapest way to answer."""
        # A scan takes as long for one query as for a whole tile.
        self._queries += max(len(request.queries), TILE)
        shape = len(request.queries), request.k, request.radius
        last_shape, until, plan = self._last
        if shape != last_shape or self._queries > until:
            plan = self._choose(request)
            self._last = shape, _PLAN_LASTS * self._queries, plan
        return plan

    def finer(self, plan: SearchPlan, imprecise: int) -> SearchPlan:
        """The plan for queries whose shortlists overflowed, ``imprecise`` of them for want of digits."""
        layout, cost, room = plan
        many = imprecise > _FEW_IMPRECISE and imprecise * self.costs.points > _FEW_IMPRECISE_PAIRS
        if isinstance(layout, Int16Scan):
            finer = Int16Scan if isinstance(layout, Int8Scan) else FloatScan
            layout, cost = self._keep(finer), self.costs.scanning[finer]
        elif many and self.algorithm != "brute":
            layout = self._keep(_float64_tree)
        return SearchPlan(layout, cost, room_for(_ROOM_GROWTH * room, layout.n_points))

    def blocks(self, plan: SearchPlan, queries: int) -> list[tuple[int, int]]:
        """As large as memory and Ctrl-C allow, in a number that the threads share evenly."""
        if queries == 1:
            return [(0, 1)]
        # At worst, a query meets every point and fills its shortlist.
        worst = self.costs.blocks * self.costs.visiting + plan.room * self.costs.measuring
        in_time = max(int(min(_LONGEST_BLOCK / plan.cost, _WORST_BLOCK / worst)), TILE)
        most = min(plan.layout.most_queries, _POINTS_PER_BLOCK // plan.room or 1, in_time)
        threads = min(int(queries * plan.cost / _SHORTEST_BLOCK) or 1, parallel.threads())
        count = math.ceil(queries / most / threads) * threads
        return parallel.blocks(queries, min(math.ceil(queries / count / TILE) * TILE, most))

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
        return SearchPlan(layout, cost + _ANSWER + request.k * self.costs.measuring, request.room(layout))

    def _candidates(self, request: Request) -> list[Any]:
        """The layouts that could repay building them. The one that could be fastest comes first."""
        if self._tree_forced:
            return [KDTree]
        grids = self._grids_that_may_pay()
        scanning = self.costs.scanning[grids[0] if grids else FloatScan]
        if self.algorithm == "auto" and self._tree_may_pay(request, scanning):
            return [KDTree, *grids]
        return grids

    def _grids_that_may_pay(self) -> list[Any]:
        scanning = self.costs.scanning
        saving = self._queries * (scanning[FloatScan] - scanning[Int16Scan])
        if saving <= _WORTH_A_TRIAL or not self._int16_suits:
            return []
        # If bytes prove too coarse, both grids are built and tried.
        saving = self._queries * (scanning[Int16Scan] - scanning[Int8Scan])
        if saving <= 1.5 * (_WORTH_A_TRIAL + self.costs.packing) or not self._int8_suits:
            return [Int16Scan]
        return [Int8Scan, Int16Scan]

    @functools.cached_property
    def _int16_suits(self) -> bool:
        if suits := Int16Scan.suits(self.space):
            self.costs.pass_over_zeros(word_shares(self.space))
        return suits

    @functools.cached_property
    def _int8_suits(self) -> bool:
        return Int8Scan.suits(self.space)

    def _tree_may_pay(self, request: Request, scanning: float) -> bool:
        """Whether to try a tree against a scan that costs this much for one query."""
        if KDTree in self._kept:
            return True
        threads = parallel.threads()
        building = self.costs.building(threads)
        most_saved = self._queries * (scanning - _FEWEST_VISITS * self.costs.visiting) / threads
        # A scan has its own building to do.
        payoff = most_saved / (building - self.costs.packing)
        if building < _QUICK_BUILD or self.space.columns <= _FEW_DIMENSIONS:
            return payoff > _QUICK_PAYOFF + _PAYOFF_PER_COLUMN * self.space.columns
        if payoff < _LEAST_PAYOFF:
            return False
        # To break even, a tree must save 1 / payoff of each scan.
        margin = _MARGIN_OF_DOUBT if payoff > _LARGE_PAYOFF else 1 - 1 / payoff
        return self._trial(request, _thinned_tree)[0] < scanning * margin

    def _trial(self, request: Request, kind: Any) -> tuple[float, PointLayout | None]:
        """What a query costs in a layout, from a few evenly spaced ones; and the layout, if it was needed."""
        grid = kind in _SCAN_FACTORS
        size = min(len(request.queries), _GRID_TRIAL if grid else _TREE_TRIAL)
        # A trial stands for later searches whose K, radius and size have the same powers of two.
        key = (kind, request.k.bit_length(), math.frexp(request.radius)[1], size.bit_length())
        if key in self._tried:
            return self._tried[key], None
        layout = self._layout(kind)
        rows = np.arange(size, dtype=np.int32) * (len(request.queries) // size)
        self._tried[key] = cost = float((self._try_grid if grid else self._try_tree)(layout, request, rows))
        return cost, layout

    def _try_grid(self, grid: PointLayout, request: Request, rows: NDArray[np.int32]) -> float:
        lists, _ = request.shortlist(grid, rows, np.full(len(rows), request.radius), request.room(grid))
        found = neighbourhoods(grid, self.copies, request.queries, rows, lists, request.k)
        # A point that is shortlisted in vain counts twice, since the scan kept it before it was measured.
        waste = (lists.starts[-1] - len(found.points)) * 2 * self.costs.measuring
        # An answer that was not proven costs a second scan, often in floats.
        waste += (len(rows) - len(found.queries)) * self.costs.scanning[FloatScan]
        return self.costs.scanning[type(grid)] + waste / len(rows)

    def _try_tree(self, tree: PointLayout, request: Request, rows: NDArray[np.int32]) -> float:
        thinning = self.costs.points / tree.n_points
        request = request._replace(k=math.ceil(request.k / thinning))
        for some in (rows[::_FIRST_LOOK].copy(), rows):
            radii = np.full(len(some), request.radius)
            visits = request.shortlist(tree, some, radii, request.room(tree))[1] / len(some)
            # In few dimensions a query visits as many leaves in a small tree as in a large one; in many,
            # it visits the same share of them.
            share = min(visits / (_NODES_PER_FULL_LEAF * tree.n_points / LANES), 1)
            cost = visits * thinning ** math.sqrt(share) * self.costs.visiting * self.costs.missing_cache
            hopeless = cost > 2 * self.costs.scanning[FloatScan]
            if hopeless:
                break
        return cost

    def _keep(self, kind: Any, built: PointLayout | None = None) -> PointLayout:
        self._kept[kind] = layout = built or self._layout(kind)
        return layout

    def _layout(self, kind: Any) -> PointLayout:
        if kind in self._kept:
            return self._kept[kind]
        return kind(self.space) if kind in _SCAN_FACTORS else kind(self.space, self._leaf)


def _float64_tree(space: MetricSpace, leaf: int) -> KDTree:
    return KDTree(space, leaf, np.float64)


def _thinned_tree(space: MetricSpace, leaf: int) -> KDTree:
    return KDTree(space.thinned(_THINNING), leaf)
