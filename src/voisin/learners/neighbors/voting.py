"""Joins the search to the vote: for a batch of queries, for many splits at once, or to show one tally.

Candidates that differ only in how the neighbours vote are grouped into passes of the vote kernel, and a
VoteCounter collects their predictions. When too few of the neighbours found may vote, the kernel says so,
and that query is searched again, deeper.
"""

from __future__ import annotations

import copy
import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from voisin import parallel
from voisin.errors import VoisinError, check_choice
from voisin.learners.learner import Predictions, Split
from voisin.learners.neighbors.index import BaseIndex, Neighbourhoods
from voisin.learners.neighbors.kernels import votes
from voisin.learners.neighbors.kernels.votes import CLASSES, MEAN, MEDIAN, Floats, Ints, VoteBuffers, Voters
from voisin.locale import msg

Weighting = str | Callable[[Floats], Any] | None
# For each candidate: K, weights, ties and the favourite class.
Settings = tuple[tuple[int, Weighting, str, int], ...]
Settlement = Literal["majority", "favourite", "nearest", "largest", "first"]

_WAYS = {"uniform": votes.UNIFORM, "distance": votes.INVERSE, "inverse_square": votes.INVERSE_SQUARE}
_SETTLEMENTS: dict[int, Settlement] = {
    votes.MAJORITY: "majority",
    votes.FAVOURITE: "favourite",
    votes.NEAREST: "nearest",
    votes.LARGEST: "largest",
    votes.SORTED_FIRST: "first",
}
_NO_QUERIES = np.zeros(0, np.intp)
_NO_NUMBERS, _NO_CLASSES, _NO_PROBA = np.zeros((0, 0)), np.zeros((0, 0), np.intp), np.zeros((0, 0, 0))

# A query that found too few voters is searched this many times deeper, so that it seldom needs a third try.
_DEEPENING = 4
# Below this share of training rows, a graph would be so deep that separate searches are faster.
_SMALLEST_SHARE = 0.4
# Beyond this many stored neighbours, about 0.6 GB, the splits are searched one by one.
_MOST_STORED = 50_000_000
# A graph's depth leaves this many standard deviations of room for neighbours that a split holds out.
_ROOM = 3.5
# Enough neighbours to repay waking a thread, and few enough for Ctrl-C.
_VOTES_PER_TASK = 1_000_000


@dataclass(frozen=True)
class VotePass:
    """A rule, and the user's weight function when its mode is GIVEN."""

    rule: votes.VoteRule
    largest_k: int
    weigh: Callable[[Floats], Any] | None = None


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
    groups: dict[tuple[Any, ...], list[tuple[int, int, int]]] = {}
    for candidate, (k, weights, ties, favourite) in enumerate(options):
        check_options(weights, ties)
        # A function sees all K distances at once, so its weights at one K say nothing of another.
        key = (ties, favourite, id(weights), k) if callable(weights) else (ties, favourite)
        way = _WAYS[weights] if isinstance(weights, str) else votes.UNIFORM
        groups.setdefault(key, []).append((k, way, candidate))
    found = []
    for members in groups.values():
        ks, ways, outputs = (np.array(side, np.intp) for side in zip(*sorted(members), strict=True))
        _, weights, ties, favourite = options[int(outputs[0])]
        weigh = weights if callable(weights) else None
        mode = votes.PLAIN if weigh is None else votes.GIVEN
        rule = votes.VoteRule(ks.astype(np.float64), ways, outputs, mode, ties == "share", favourite)
        found.append(VotePass(rule, int(ks[-1]), weigh))
    return found


# Every split of a study asks for the same, as does every row predicted alone.
_remembered = functools.lru_cache(maxsize=64)(_group)


class VoteCounter:
    """Collects the answers of some queries over several passes."""

    def __init__(self, voters: Voters, passes: Sequence[VotePass], queries: int, proba: bool) -> None:
        self.voters, self.passes = voters, passes
        self.largest_k = candidates = 0
        for each in passes:
            self.largest_k = max(self.largest_k, each.largest_k)
            candidates += len(each.rule.ks)
        shape = candidates, queries
        if voters.kind == CLASSES:
            table = np.zeros((*shape, voters.channels)) if proba else _NO_PROBA
            self.results = votes.VoteResults(np.zeros(shape, np.intp), _NO_NUMBERS, table)
        else:
            self.results = votes.VoteResults(_NO_CLASSES, np.empty(shape), _NO_PROBA)

    def predictions(self) -> Predictions:
        classes, numbers, proba = self.results
        return Predictions(classes if self.voters.kind == CLASSES else numbers, proba if proba.size else None)

    def answer(
        self,
        found: Neighbourhoods,
        work: VoteBuffers,
        depth: int,
        slots: Ints,
        targets: Ints,
        left_out: votes.LeftOut | None = None,
    ) -> Ints:
        """Answer from neighbourhoods already found. Returns the queries that need a deeper search."""
        status = np.zeros(len(slots), np.int8)
        asked = votes.VoteQueries(slots, targets, float(depth), _NO_NUMBERS, status)
        ranked = self.voters.targets if self.voters.kind == MEDIAN else None
        rest = work, self.results, left_out, ranked
        for each in self.passes:
            if each.weigh is not None:
                asked = asked._replace(by_place=np.ones((len(slots), each.largest_k)))
                votes.vote(found, asked, self.voters, each.rule._replace(mode=votes.MEASURE), *rest)
                asked = asked._replace(by_place=_weights_from(each.weigh, asked.by_place))
            votes.vote(found, asked, self.voters, each.rule, *rest)
        if not np.count_nonzero(status):
            return _NO_QUERIES
        if (status == votes.NO_VOTES).any():
            raise VoisinError(
                msg(
                    "All the neighbours of a row have weight 0, so nothing can be predicted. "
                    "Give weights above 0, or use a larger K."
                )
            )
        return np.flatnonzero(status == votes.RAN_OUT)


def search_and_vote(
    counters: Sequence[VoteCounter], index: BaseIndex, queries: NDArray[Any], targets: Ints | None, depth: int
) -> None:
    """Answer the queries, which are the rows ``targets`` of the results, or all of them.

    The counters differ only in what the rows vote for, so one search serves them all.
    """
    depth = min(depth, index.n_rows)
    unanswered: list[Ints] = []

    def consume(found: Neighbourhoods) -> None:
        slots, work = np.arange(len(found.queries)), buffers_for(found, counters[0].voters)
        rows = found.queries if targets is None else targets[found.queries]
        for counter in counters:
            ran_out = counter.answer(found, work, depth, slots, rows)
        if len(ran_out):
            unanswered.append(found.queries[ran_out])

    index.search(queries, depth, consume)
    if unanswered:
        assert depth < index.n_rows, "K was checked against the rows that can vote"
        again = np.concatenate(unanswered)
        rows = again if targets is None else targets[again]
        search_and_vote(counters, index, queries[again], rows, depth * _DEEPENING)


def vote_within(
    columns: Sequence[Voters],
    index: BaseIndex,
    queries: Any,
    radius: float,
    weights: Weighting,
    proba: bool,
    leave_out: bool,
) -> tuple[list[Predictions], Ints]:
    """Let every row within the radius vote, on each column of a target. Also gives the queries with none."""
    [one] = passes_for(((1, weights, "all", -1),))
    rule = one.rule._replace(ks=np.full(1, np.inf))
    weigh = one.weigh and functools.partial(_weights_of_ragged, one.weigh)
    if leave_out:
        columns, point_of = (
            [voters.reweighed(voters.weights.copy()) for voters in columns],
            index.points.by_row(),
        )
    counters = [VoteCounter(voters, [one], queries.shape[0], proba) for voters in columns]
    copies, alone = np.diff(index.points.starts), []

    def consume(found: Neighbourhoods) -> None:
        slots, work = np.arange(len(found.queries)), buffers_for(found, columns[0])
        places = int(np.diff(np.append(0, copies[found.points].cumsum())[found.starts]).max()) if weigh else 0
        left_out = votes.LeftOut(point_of[found.queries], found.queries) if leave_out else None
        for counter in map(copy.copy, counters):
            counter.passes = [VotePass(rule, places or 1, weigh)]
            empty = counter.answer(found, work, 0, slots, found.queries, left_out)
        alone.append(found.queries[empty])

    # Leaving a row out alters the voters, so those blocks take turns.
    with parallel.budget(1 if leave_out else None):
        index.search_within(queries, radius, consume)
    return [counter.predictions() for counter in counters], np.sort(np.concatenate(alone))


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
        blocks: list[Neighbourhoods] = []
        stored = 0

        def keep(block: Neighbourhoods) -> None:
            nonlocal stored
            stored += len(block.points)
            if stored > _MOST_STORED:
                raise _TooLarge
            blocks.append(copy.deepcopy(block))

        try:
            index.search(X[rows[starts[points]]], depth, keep)
        except _TooLarge:
            return None
        found = Neighbourhoods.join(blocks)
        slot_of = np.zeros(len(wanted), np.intp)
        slot_of[points[found.queries]] = np.arange(len(found.queries))
        return cls(index, X, found, depth, int(np.diff(found.starts).max()), slot_of[point_of], point_of)

    def predict(self, split: Split, voters: Voters, passes: Sequence[VotePass], proba: bool) -> Predictions:
        """``voters`` has weight 0 outside the split's training rows."""
        counter = VoteCounter(voters, passes, len(split.validation), proba)

        def answer(block: tuple[int, int]) -> Ints:
            targets = np.arange(*block)
            rows = split.validation[targets].astype(np.intp, copy=False)
            left_out = votes.LeftOut(self.point_of[rows], rows) if split.leave_out else None
            work = VoteBuffers.of(self.longest, voters.channels)
            ran_out = counter.answer(self.found, work, self.depth, self.slot_of[rows], targets, left_out)
            return targets[ran_out]

        blocks = parallel.blocks(len(split.validation), 1 + _VOTES_PER_TASK // (self.depth * len(passes)))
        # Leaving a row out alters the voters, so those blocks take turns.
        with parallel.budget(1 if split.leave_out else None):
            again = np.concatenate(parallel.run(answer, blocks))
        if len(again):
            assert not split.leave_out, "one row deeper always suffices to leave one out"
            search_and_vote([counter], self.index, self.X[split.validation[again]], again, 2 * self.depth)
        return counter.predictions()


def depth_to_find(k: int, share: float) -> int:
    """Nearly always enough rows to hold K that may vote. Their number follows a negative binomial law."""
    return math.ceil((k + _ROOM * math.sqrt(k * max(0, 1 - share))) / min(share, 1)) + 1


def depth_for(splits: Sequence[Split], rows: int, k: int) -> int | None:
    """How deep a graph must be to serve these splits, or None if they are better searched apart."""
    if any(split.leave_out for split in splits):
        return k + 1 if all(split.leave_out and len(split.train) == rows for split in splits) else None
    share = min(len(split.train) for split in splits) / rows
    if len(splits) == 1 or share < _SMALLEST_SHARE:
        return None
    depth = min(rows, depth_to_find(k, share))
    queries = min(rows, sum(len(split.validation) for split in splits))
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
    settled_by: Settlement

    def nearest(self, count: int) -> Tally:
        """The same tally, where only the first ``count`` rows have a vote."""
        by_row = ("rows", "distances", "values", "weights", "row_weights", "tied")
        share = self.tie_share if self.tied[count - 1] else 1.0
        return replace(self, tie_share=share, **{name: getattr(self, name)[:count] for name in by_row})


def take_tally(counter: VoteCounter, index: BaseIndex, query: NDArray[Any], depth: int) -> Tally:
    """Count the votes of one query and one candidate, and read the sums that this leaves."""
    voters, depth = counter.voters, min(depth, index.n_rows)
    outcomes = []

    def consume(found: Neighbourhoods) -> None:
        work, only = buffers_for(found, voters), np.zeros(1, np.intp)
        outcomes.append((work, len(counter.answer(found, work, depth, only, only))))

    index.search(query, depth, consume)
    work, ran_out = outcomes[0]
    if ran_out:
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


def _weights_of_ragged(weigh: Callable[[Any], Any], distances: Floats) -> Floats:
    """As in scikit-learn, the function gets an array of arrays, one for each query."""
    held, weights = ~np.isnan(distances), np.zeros_like(distances)
    rows = np.fromiter((row[some] for row, some in zip(distances, held, strict=True)), object, len(distances))
    weights[held] = np.concatenate(list(weigh(rows)))
    return weights


def _weights_from(weigh: Callable[[Floats], Any], distances: Floats) -> Floats:
    weights = np.array(weigh(distances), np.float64, order="C")
    if weights.shape != distances.shape or not (weights >= 0).all():
        raise VoisinError(
            msg("The weight function must return one weight for each distance, none negative or missing.")
        )
    # As under 1/d, infinite weights vote alone.
    infinite = np.isinf(weights)
    return np.where(infinite.any(axis=1, keepdims=True), infinite, weights)
