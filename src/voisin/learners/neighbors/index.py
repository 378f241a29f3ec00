"""Finds, for each query, every training row as near as its K-th nearest.

Identical rows are merged into points. The planner picks a layout of them, a scan or a tree, which
shortlists points in a narrow number type. The shortlist is measured in float64, and an answer is given
only once it is proven whole. Otherwise the query is asked again, with a known radius or finer numbers.
"""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voisin import parallel
from voisin.errors import VoisinError
from voisin.jit.byte_order import native
from voisin.learners.arguments import filled_out
from voisin.learners.neighbors.kernels.exact import TIE, Neighbourhoods, list_rows, neighbourhoods
from voisin.learners.neighbors.kernels.integer_scan import Int16Scan
from voisin.learners.neighbors.kernels.metric import Metric
from voisin.learners.neighbors.kernels.points import NO_COPIES, DistinctRows, merge_rows
from voisin.learners.neighbors.kernels.shortlist import UNKNOWN, imprecise
from voisin.learners.neighbors.kernels.space import MetricSpace, directions, read_only
from voisin.learners.neighbors.planner import Planner, Request, SearchPlan
from voisin.locale import msg

__all__ = ["TIE", "BaseIndex", "Index", "Neighbourhoods"]

Floats = NDArray[np.float64]
Ints = NDArray[np.intp]
Consumer = Callable[[Neighbourhoods], None]

# Points are numbered in int32.
_MOST_ROWS = 2_000_000_000


class BaseIndex:
    """Training rows, arranged for searching. The caller has checked every matrix."""

    def __init__(self, X: Any, metric: Metric, *options: Any) -> None:
        self.metric, self.n_rows = native(metric), X.shape[0]
        if self.n_rows > _MOST_ROWS:
            raise VoisinError(
                msg(
                    "X has {rows} rows, and a search takes at most {most}. Use a sample.",
                    rows=self.n_rows,
                    most=_MOST_ROWS,
                )
            )
        self._X, self._options, self._copies = X, options, NO_COPIES

    def __reduce__(self) -> tuple[Any, ...]:
        # Layouts are quick to build and depend on the processor. Points always get the same numbers.
        return type(self), (self._X, self.metric, *self._options)

    @property
    def fixed_metric(self) -> Metric:
        """The metric, with whatever it learned from these rows, to measure other rows alike."""
        return self.metric

    @functools.cached_property
    def points(self) -> DistinctRows:
        """The distinct rows, in the order of their first appearance."""
        return self._copies.distinct(self.n_rows)

    def search(self, queries: NDArray[Any], k: int, consume: Consumer) -> None:
        """Pass each query's neighbourhood to ``consume``, a block at a time, on the worker threads.

        With d the distance of the K-th nearest row, that is every point within ``d * (1 + TIE)``.
        """
        self._run(queries, min(int(k), self.n_rows), UNKNOWN, consume)

    def search_within(self, queries: NDArray[Any], radius: float, consume: Consumer) -> None:
        """The same for the points at ``radius`` or nearer."""
        self._run(queries, 0, float(radius), consume)

    def search_in_batches(self, queries: NDArray[Any], k: int, size: int, consume: Consumer) -> None:
        """As ``search``, with the blocks joined until they hold ``size`` points. Ties decide how soon."""
        held: list[Neighbourhoods] = []
        lock, stored = threading.Lock(), 0

        def keep(found: Neighbourhoods) -> None:
            nonlocal stored
            with lock:
                # A block is a view of larger arrays.
                held.append(Neighbourhoods(*map(np.array, found)))
                stored += len(found.points)
                if stored < size:
                    return
                batch, stored = Neighbourhoods.join(held), 0
                held.clear()
            consume(batch)

        self.search(queries, k, keep)
        if held:
            consume(Neighbourhoods.join(held))

    def nearest(self, queries: NDArray[Any], k: int, level_ties: bool = False) -> tuple[Floats, Ints]:
        """The distances and numbers of exactly ``k`` rows a query, by distance and then row number.

        With ``level_ties``, distances that differ only by rounding are first made equal.
        """
        distances, rows = np.empty(queries.shape[0] * k), np.empty(queries.shape[0] * k, np.intp)

        def keep(found: Neighbourhoods) -> None:
            starts, found = found.queries * k, _levelled(found) if level_ties else found
            list_rows(found, self._copies, starts, starts + k, distances, rows)

        (self.search if level_ties else self._search_first)(queries, k, keep)
        return distances.reshape(-1, k), rows.reshape(-1, k)

    def within(self, queries: NDArray[Any], radius: float) -> tuple[Ints, Floats, Ints]:
        """The rows at ``radius`` or nearer, in the same order: each query's start, distances and rows."""
        blocks: list[Neighbourhoods] = []
        self.search_within(queries, radius, blocks.append)
        starts = np.zeros(queries.shape[0] + 1, np.intp)
        for found in blocks:
            starts[found.queries + 1] = np.diff(self._row_starts(found))
        np.cumsum(starts, out=starts)
        distances, rows = np.empty(starts[-1]), np.empty(starts[-1], np.intp)
        while blocks:
            found = blocks.pop()
            list_rows(found, self._copies, starts[found.queries], starts[found.queries + 1], distances, rows)
        return starts, distances, rows

    def rows_of(self, found: Neighbourhoods) -> tuple[Ints, NDArray[Any]]:
        """Each neighbourhood's start, and the rows of its points."""
        if not len(self._copies.rows):
            return found.starts, found.points
        starts = self._row_starts(found)
        rows = np.empty(starts[-1], np.intp)
        list_rows(found, self._copies, starts[:-1], starts[1:], np.empty(len(rows)), rows)
        return starts, rows

    def _search_first(self, queries: Any, k: int, consume: Consumer) -> None:
        """As ``search``, but free to leave out all but the first K rows, by distance and then number."""
        self.search(queries, k, consume)

    def _row_starts(self, found: Neighbourhoods) -> Ints:
        """``found.starts``, if each point gave way to its rows."""
        if not len(self._copies.rows):
            return found.starts
        counts = self._copies.starts[found.points + 1] - self._copies.starts[found.points]
        return np.append(0, counts.cumsum())[found.starts]

    def _run(self, queries: Any, k: int, radius: float, consume: Consumer) -> None:
        """Find the neighbourhoods of K rows or, if K is 0, of the radius."""
        raise NotImplementedError


class Index(BaseIndex):
    """For dense rows. Like scikit-learn, it keeps ``X`` itself when that is a C-ordered float array."""

    def __init__(self, X: Any, metric: Metric | str, algorithm: str = "auto", leaf_size: int = 30) -> None:
        metric = Metric.parse(metric, X.shape[1]) if isinstance(metric, str) else metric
        super().__init__(X, metric, algorithm, leaf_size)
        X = self._matrix(X)
        firsts, self._copies = merge_rows(X)
        self._planner = Planner(MetricSpace(X, firsts, self.metric), self._copies, algorithm, leaf_size)

    @property
    def fixed_metric(self) -> Metric:
        """The metric, with the ranges that Gower's found here, to measure other rows alike."""
        if self.metric.name != "gower":
            return self.metric
        return self.metric._replace(spans=tuple(span or 1.0 for span in self._planner.space.term.spans))

    def _run(self, queries: NDArray[Any], k: int, radius: float, consume: Consumer) -> None:
        if queries.shape[1] != self._X.shape[1]:
            raise ValueError("The queries and the index differ in width.")
        if queries.shape[0]:
            request = Request(self._matrix(queries), k, radius)
            plan = self._planner.plan(request)
            rows = plan.layout.order(request.queries)
            self._ask(request, plan, rows, np.full(len(rows), radius), consume)

    def _ask(self, request: Request, plan: SearchPlan, rows: Any, radii: Floats, consume: Consumer) -> None:
        """Answer these rows of the queries, and ask again for any whose answer was not proven."""
        planner, layout = self._planner, plan.layout
        # Whether a shortlist ran out of room; and whether that was for want of digits.
        overflowed, rough = np.zeros(len(rows), bool), np.zeros(len(rows), bool)

        def answer(block: tuple[int, int]) -> int:
            part = slice(*block)
            lists, _ = request.shortlist(layout, rows[part], radii[part], plan.room)
            found = neighbourhoods(layout, self._copies, request.queries, rows[part], lists, request.k)
            if len(found.queries):
                consume(found)
            if len(found.queries) < len(lists.sizes):
                limits = lists.limits[: len(lists.sizes)]
                overflowed[part], rough[part] = limits < 0, imprecise(layout.bound, limits, lists.sizes)
            return len(found.queries)

        if sum(parallel.run(answer, planner.blocks(plan, len(rows)))) == len(rows):
            return
        # These now have a radius that holds K rows, so the same layout can prove their answer.
        if (again := ~np.isnan(radii) & ~overflowed).any():
            self._ask(request, plan, rows[again], radii[again], consume)
        if overflowed.any():
            if isinstance(layout, Int16Scan):
                # A radius found on the grid for a query outside its ball can be far too wide.
                radii[:] = request.radius
            finer = planner.finer(plan, int(rough.sum()))
            self._ask(request, finer, rows[overflowed], radii[overflowed], consume)

    def _matrix(self, X: NDArray[Any]) -> NDArray[Any]:
        X = filled_out(X)
        X = np.ascontiguousarray(X, None if X.dtype == np.float32 else np.float64)
        return read_only(directions(X) if self.metric.name == "cosine" else X)


@dataclass(frozen=True, eq=False)
class RowDistance:
    """What a learner lends to list the rows that are alike: a metric between the ``places`` of two rows."""

    metric: Metric

    def places(self, X: Floats) -> Floats:
        return X

    def gaps(self, X: Floats, others: Floats) -> Floats:
        """How much each row differs from its line of ``others``, in each column. It explains a distance."""
        metric, levels = self.metric, list(self.metric.categorical)
        if metric.name == "cosine":
            X, others = directions(X)[:, :-1], directions(others)[:, :-1]
        gaps = np.nan_to_num(np.abs(X - others)) / (metric.spans or 1.0)
        gaps[:, levels] = gaps[:, levels] > 0
        return np.sign(gaps) if metric.name == "hamming" else gaps * metric.gains(X.shape[1])


def distinct_rows(X: NDArray[Any]) -> tuple[Ints, Ints]:
    """The first row of each kind, and for every row the position of its kind among them."""
    firsts, copies = merge_rows(X)
    return firsts.astype(np.intp), copies.distinct(len(X)).by_row()


def without_self(distances: Floats, rows: Ints, own: Ints) -> tuple[Floats, Ints]:
    """Drop each query's ``own`` row from its neighbours; or the last one, if its copies crowded it out."""
    others = rows != own[:, np.newaxis]
    others[others.all(axis=1), -1] = False
    shape = len(rows), rows.shape[1] - 1
    return distances[others].reshape(shape), rows[others].reshape(shape)


def _levelled(found: Neighbourhoods) -> Neighbourhoods:
    distances = found.distances
    farther = np.append(True, distances[1:] > distances[:-1] * (1 + TIE))
    farther[found.starts[:-1]] = True
    return found._replace(distances=distances[farther][np.cumsum(farther) - 1])
