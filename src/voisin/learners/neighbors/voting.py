"""Joins the search to the vote: for a batch of queries, for many splits at once, or to show one tally.

Candidates that differ only in how the neighbours vote are grouped into passes of the vote kernel, and a
VoteCounter collects their predictions. When too few of the neighbours found may vote, the kernel says so,
and that query is searched again, deeper.
"""

from __future__ import annotations

import functools
import math
import threading
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from voisin import parallel
from voisin.errors import VoisinError, check_choice
from voisin.learners.learner import Predictions, Split
from voisin.learners.neighbors.index import BaseIndex, Consumer, Neighbourhoods, distinct_rows
from voisin.learners.neighbors.kernels import votes
from voisin.learners.neighbors.kernels.votes import (
    CLASSES,
    MEAN,
    MEDIAN,
    Floats,
    Ints,
    LeftOut,
    VoteBuffers,
    Voters,
)
from voisin.locale import msg

Weighting = str | Callable[[Floats], Any] | None
# For each candidate: K, weights, ties and the favourite class. Within a radius, K is infinite.
Settings = tuple[tuple[float, Weighting, str, int], ...]

_WAYS = {"uniform": votes.UNIFORM, "distance": votes.INVERSE, "inverse_square": votes.INVERSE_SQUARE}
# In the order of the kernel's codes.
_SETTLEMENTS = ("majority", "favourite", "nearest", "largest", "first")
ALL = slice(None)
_NO_NUMBERS, _NO_CLASSES, _NO_PROBA = np.zeros((0, 0)), np.zeros((0, 0), np.intp), np.zeros((0, 0, 0))

# A query that found too few voters is searched this many times deeper, so that it seldom needs a third try.
_DEEPENING = 4
# If a smaller share of the rows may vote, it is faster to index those alone than to search past the others.
SMALLEST_SHARE = 0.4
# Beyond this many stored neighbours, about 0.6 GB, the splits are searched one by one.
_MOST_STORED = 50_000_000
# A graph's depth leaves this many standard deviations of room for neighbours that a split holds out.
_ROOM = 3.5
# Enough neighbours to repay waking a thread, and few enough for Ctrl-C.
_VOTES_PER_TASK = 1_000_000


class VotePass(NamedTuple):
    """A rule, and the user's weight function when its mode is GIVEN."""

    rule: votes.VoteRule
    weigh: Callable[[Floats], Any] | None


def check_options(weights: Any, ties: Any) -> None:
    if not (callable(weights) or weights is None):
        check_choice("weights", weights, tuple(_WAYS))
    check_choice("ties", ties, ("share", "all"))


def passes_for(options: Settings) -> list[VotePass]:
    """Group the candidates into as few passes as possible."""
    # A user's function may have no hash, and is not ours to keep alive.
    named = all(isinstance(weights, str) and isinstance(ties, str) for _, weights, ties, _ in options)
    return _remembered(options) if named else _group(options)


def _group(options: Settings) -> list[VotePass]:
    groups: dict[tuple[Any, ...], list[tuple[float, int, int]]] = {}
    for candidate, (k, weights, ties, favourite) in enumerate(options):
        check_options(weights, ties)
        # A function sees all K distances at once, so its weights at one K say nothing of another.
        key = (ties, favourite, id(weights), k) if callable(weights) else (ties, favourite)
        way = _WAYS[weights] if isinstance(weights, str) else votes.UNIFORM
        groups.setdefault(key, []).append((k, way, candidate))
    found = []
    for members in groups.values():
        ks, ways, outputs = zip(*sorted(members), strict=True)
        _, weights, ties, favourite = options[outputs[0]]
        weigh = weights if callable(weights) else None
        mode = votes.PLAIN if weigh is None else votes.GIVEN
        arrays = np.array(ks, np.float64), np.array(ways, np.intp), np.array(outputs, np.intp)
        found.append(VotePass(votes.VoteRule(*arrays, mode, ties == "share", favourite), weigh))
    return found


# Every split of a study asks for the same, as does every row predicted alone.
_remembered = functools.lru_cache(maxsize=64)(_group)


class VoteCounter:
    """Collects the answers of some queries over several passes."""

    def __init__(
        self,
        voters: Voters,
        passes: Sequence[VotePass],
        queries: int,
        proba: bool,
        left_out: LeftOut | None = None,
    ) -> None:
        self.voters, self.passes, self.left_out = voters, passes, left_out
        self._turn: AbstractContextManager[Any] = nullcontext()
        if left_out is not None:
            # Leaving a row out alters the voters for a moment, so threads take turns at a copy of them.
            self.voters, self._turn = voters.reweighed(voters.weights.copy()), threading.Lock()
        shape = sum(len(each.rule.ks) for each in passes), queries
        if voters.kind == CLASSES:
            table = np.zeros((*shape, voters.channels)) if proba else _NO_PROBA
            self.results = votes.VoteResults(np.zeros(shape, np.intp), _NO_NUMBERS, table)
        else:
            self.results = votes.VoteResults(_NO_CLASSES, np.zeros(shape), _NO_PROBA)

    def predictions(self, lines: Ints | slice = ALL) -> Predictions:
        classes, numbers, proba = self.results
        values = classes if self.voters.kind == CLASSES else numbers
        return Predictions(values[:, lines], proba[:, lines] if proba.size else None)

    def answer(
        self, found: Neighbourhoods, work: VoteBuffers, depth: int, slots: Ints, targets: Ints
    ) -> Ints:
        """Answer from neighbourhoods already found. Returns the ``targets`` that had too few voters."""
        status = np.zeros(len(slots), np.int8)
        asked = votes.VoteQueries(slots, targets, float(depth), _NO_NUMBERS, status)
        ranked = self.voters.targets if self.voters.kind == MEDIAN else None
        rest = work, self.results, self.left_out, ranked
        with self._turn:
            for rule, weigh in self.passes:
                if weigh is not None:
                    within = rule.ks[-1] == math.inf
                    places = self._most_rows(found) if within else int(rule.ks[-1])
                    asked = asked._replace(by_place=np.ones((len(slots), places)))
                    votes.vote(found, asked, self.voters, rule._replace(mode=votes.MEASURE), *rest)
                    asked = asked._replace(by_place=_weights_from(weigh, asked.by_place, within))
                votes.vote(found, asked, self.voters, rule, *rest)
        if not np.count_nonzero(status):
            return targets[:0]
        if (status == votes.NO_VOTES).any():
            raise VoisinError(
                msg(
                    "All the neighbours of a row have weight 0, so nothing can be predicted. "
                    "Give weights above 0, or use a larger K."
                )
            )
        return targets[status == votes.RAN_OUT]

    def _most_rows(self, found: Neighbourhoods) -> int:
        reached = np.append(0, self.voters.by_point[found.points, votes.ROWS].cumsum())
        return int(np.diff(reached[found.starts]).max()) or 1


def vote_on(
    counters: Sequence[VoteCounter],
    search: Callable[[Consumer], None],
    depth: int,
    targets: Ints | None = None,
) -> Ints:
    """Count the votes of what a search finds, and return the rows of the results that had too few voters.

    The queries are those ``targets`` among the rows, or else all of them. The counters differ only in what
    the neighbours vote for, so one search serves them all.
    """
    unanswered: list[Ints] = []

    def consume(found: Neighbourhoods) -> None:
        slots, work = np.arange(len(found.queries)), buffers_for(found, counters[0].voters)
        rows = found.queries if targets is None else targets[found.queries]
        for counter in counters:
            ran_out = counter.answer(found, work, depth, slots, rows)
        unanswered.append(ran_out)

    search(consume)
    return np.concatenate(unanswered)


def search_and_vote(
    counters: Sequence[VoteCounter], index: BaseIndex, queries: Any, depth: int, targets: Ints | None = None
) -> None:
    """Answer all the queries, or those ``targets``, searching as deep as it takes."""
    depth, asked = min(depth, index.n_rows), queries if targets is None else queries[targets]
    again = vote_on(counters, functools.partial(index.search, asked, depth), depth, targets)
    if len(again):
        assert depth < index.n_rows, "K was checked against the rows that can vote"
        search_and_vote(counters, index, queries, depth * _DEEPENING, again)


def leaving_out(rows: Ints, point_of: Ints, columns: Sequence[Voters]) -> tuple[LeftOut, Ints]:
    """To predict these training rows from the others: those to ask, and the line that answers each row.

    Leaving a row out recounts all its copies. So of those with equal targets and weights, one is asked.
    """
    traits = point_of, columns[0].weights, *(voters.values for voters in columns)
    firsts, lines = distinct_rows(np.column_stack([trait[rows] for trait in traits]))
    return LeftOut(rows[firsts], point_of), lines


@dataclass(frozen=True, eq=False)
class NeighborGraph:
    """One search for many splits of one matrix.

    Each row is searched once against all the rows, a little deeper than K. A split then only says which
    rows may vote.
    """

    index: BaseIndex
    X: NDArray[Any]
    found: Neighbourhoods
    depth: int
    longest: int
    # By row: its neighbourhood in ``found``, and its point in the index.
    slot_of: Ints
    point_of: Ints

    @classmethod
    def build(
        cls, index: BaseIndex, X: NDArray[Any], splits: Sequence[Split], depth: int
    ) -> NeighborGraph | None:
        """Search each point that some split validates. None if the result would be too large."""
        starts, rows = index.points
        point_of = index.points.by_row()
        wanted = np.zeros(len(starts) - 1, bool)
        for split in splits:
            wanted[point_of[split.validation]] = True
        points = np.flatnonzero(wanted)
        batches: list[Neighbourhoods] = []

        def keep(batch: Neighbourhoods) -> None:
            if len(batch.queries) < len(points):
                raise _TooLarge
            batches.append(batch)

        try:
            index.search_in_batches(X[rows[starts[points]]], depth, _MOST_STORED, keep)
        except _TooLarge:
            return None
        [found] = batches
        slot_of = np.zeros(len(wanted), np.intp)
        slot_of[points[found.queries]] = np.arange(len(found.queries))
        return cls(index, X, found, depth, int(np.diff(found.starts).max()), slot_of[point_of], point_of)

    def predict(self, split: Split, voters: Voters, passes: Sequence[VotePass], proba: bool) -> Predictions:
        """``voters`` has weight 0 outside the split's training rows."""
        rows = np.array(split.validation, np.intp)
        left_out, lines = leaving_out(rows, self.point_of, [voters]) if split.leave_out else (None, ALL)
        rows = rows if left_out is None else left_out.rows
        counter = VoteCounter(voters, passes, len(rows), proba, left_out)

        def answer(block: tuple[int, int]) -> Ints:
            targets, work = np.arange(*block), VoteBuffers.of(self.longest, voters.channels)
            return counter.answer(self.found, work, self.depth, self.slot_of[rows[targets]], targets)

        blocks = parallel.blocks(len(rows), 1 + _VOTES_PER_TASK // (self.depth * len(passes)))
        again = np.concatenate(parallel.run(answer, blocks))
        if len(again):
            search_and_vote([counter], self.index, self.X[rows], 2 * self.depth, again)
        return counter.predictions(lines)


def depth_to_find(k: int, share: float) -> int:
    """Nearly always enough rows to hold K that may vote. Their number follows a negative binomial law."""
    return math.ceil((k + _ROOM * math.sqrt(k * max(0, 1 - share))) / min(share, 1)) + 1


def depth_for(splits: Sequence[Split], rows: int, k: int) -> int | None:
    """How deep a graph must be to serve these splits, or None if they are better searched apart."""
    if any(split.leave_out for split in splits):
        return k + 1 if all(split.leave_out and len(split.train) == rows for split in splits) else None
    share = min(len(split.train) for split in splits) / rows
    if len(splits) == 1 or share < SMALLEST_SHARE:
        return None
    asked = sum(len(split.validation) for split in splits)
    queries = min(rows, asked)
    # The more splits ask about a row, the likelier one is to run out. Each further neighbour halves that.
    depth = min(rows, depth_to_find(k, share) + (asked // queries).bit_length() - 1)
    # Half is left for ties.
    return depth if depth * queries < _MOST_STORED / 2 else None


@dataclass(frozen=True, eq=False)
class Tally:
    """Every training row that voted, by distance and then row number. A tie can make them very many.

    A row's vote is its ``weights`` times its ``row_weights``, times ``tie_share`` if it is ``tied``;
    and for a class, times that class's weight.
    """

    rows: Ints
    distances: Floats
    # Positions in ``classes_``, or targets.
    values: NDArray[Any]
    # From the distance; and as given to ``fit``.
    weights: Floats
    row_weights: Floats
    # Whether the row is at the K-th distance. Unless several are, ``tie_share`` is 1.
    tied: NDArray[np.bool_]
    tie_share: float
    # By class: the votes. For a mean: the sum of the votes, and of votes times targets. Empty for a median.
    totals: Floats
    # By class, and empty for a numeric target. ``proba`` is this row of ``predict_proba``.
    class_weights: Floats
    proba: Floats
    # A position in ``classes_``, or the number predicted.
    prediction: float
    # "majority" unless the vote was tied.
    settled_by: str

    def nearest(self, count: int) -> Tally:
        """The same tally, where only the first ``count`` rows have a vote."""
        by_row = ("rows", "distances", "values", "weights", "row_weights", "tied")
        share = self.tie_share if self.tied[count - 1] else 1.0
        return replace(self, tie_share=share, **{name: getattr(self, name)[:count] for name in by_row})


def take_tally(counter: VoteCounter, index: BaseIndex, query: NDArray[Any], depth: int) -> Tally:
    """Count the votes of one query and one candidate, and read the sums that this leaves."""
    voters, depth = counter.voters, min(depth, index.n_rows)
    blocks: list[Neighbourhoods] = []
    index.search(query, depth, blocks.append)
    work, only = buffers_for(blocks[0], voters), np.zeros(1, np.intp)
    if len(counter.answer(blocks[0], work, depth, only, only)):
        return take_tally(counter, index, query, 2 * depth)
    low, high = int(work.last[votes.LOW]), int(work.last[votes.HIGH])
    members = [voters.rows[voters.starts[point] : voters.starts[point + 1]] for point in work.points[:high]]
    rows, place = np.concatenate(members), np.repeat(np.arange(high), [len(part) for part in members])
    order = np.lexsort((rows, work.distances[place]))
    order = order[voters.weights[rows[order]] > 0]
    rows, place = rows[order], place[order]
    way = counter.passes[0].rule.ways[0]
    totals = np.where(work.closest >= 0, work.sums[:, votes.TOTAL, way], 0)
    values: Any = voters.values[rows] if voters.kind == MEAN else voters.values[rows].astype(np.intp)
    predictions = counter.predictions()
    return Tally(
        rows=rows,
        distances=work.distances[place],
        values=values if voters.kind in (CLASSES, MEAN) else voters.targets[values],
        weights=work.weights[place, way],
        row_weights=voters.weights[rows],
        tied=place >= low,
        tie_share=float(work.last[votes.SHARE]),
        totals=totals if voters.kind in (CLASSES, MEAN) else np.zeros(0),
        class_weights=voters.class_weights if voters.kind == CLASSES else np.zeros(0),
        proba=np.zeros(0) if predictions.proba is None else predictions.proba[0, 0],
        prediction=predictions.values[0, 0].item(),
        settled_by=_SETTLEMENTS[int(work.last[votes.SETTLED_BY])],
    )


class _TooLarge(Exception):
    """Vast ties would make the graph quadratic."""


def buffers_for(found: Neighbourhoods, voters: Voters) -> VoteBuffers:
    longest = len(found.points) if len(found.queries) == 1 else int(np.diff(found.starts).max())
    return VoteBuffers.of(longest, voters.channels)


def _weights_from(weigh: Callable[[Any], Any], distances: Floats, ragged: bool) -> Floats:
    if ragged:
        # As in scikit-learn, the function gets an array of arrays, one for each query.
        held, weights = ~np.isnan(distances), np.zeros_like(distances)
        rows = np.fromiter(map(np.compress, held, distances), object, len(distances))
        weights[held] = np.concatenate(list(weigh(rows)))
    else:
        weights = np.array(weigh(distances), np.float64, order="C")
    if weights.shape != distances.shape or not (weights >= 0).all():
        raise VoisinError(
            msg("The weight function must return one weight for each distance, none negative or missing.")
        )
    # As under 1/d, infinite weights vote alone.
    infinite = np.isinf(weights)
    return np.where(infinite.any(axis=1, keepdims=True), infinite, weights)
