"""Joins the search to the vote, for a batch of queries or to show the numbers behind one."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from voisin.errors import VoisinError, check_choice
from voisin.learners.learner import Predictions
from voisin.learners.neighbors.index import Index, Neighbourhoods
from voisin.learners.neighbors.kernels.voters import (
    CLASSES,
    FAVOURITE,
    GIVEN,
    HIGH,
    INVERSE,
    INVERSE_SQUARE,
    LARGEST,
    LOW,
    MAJORITY,
    MEAN,
    MEASURE,
    MEDIAN,
    NEAREST,
    NO_VOTES,
    PLAIN,
    RAN_OUT,
    SETTLED_BY,
    SHARE,
    SORTED_FIRST,
    TOTAL,
    UNIFORM,
    Desk,
    Electorate,
    Floats,
    Ints,
    Own,
    Poll,
    Results,
    Rule,
)
from voisin.learners.neighbors.kernels.votes import vote
from voisin.locale import msg

Weighting = str | Callable[[Floats], Any] | None
# For each candidate: K, weights, ties and the favourite class.
Options = tuple[tuple[int, Weighting, str, int], ...]

WAYS = {"uniform": UNIFORM, "distance": INVERSE, "inverse_square": INVERSE_SQUARE}

_NOBODY = np.zeros(0, np.intp)
_NO_NUMBERS, _NO_CLASSES, _NO_SHARES = np.zeros((0, 0)), np.zeros((0, 0), np.intp), np.zeros((0, 0, 0))
_DEEPENING = 4

Settlement = Literal["majority", "favourite", "nearest", "largest", "first"]
_SETTLEMENTS: dict[int, Settlement] = {
    MAJORITY: "majority",
    FAVOURITE: "favourite",
    NEAREST: "nearest",
    LARGEST: "largest",
    SORTED_FIRST: "first",
}


@dataclass(frozen=True)
class Method:
    """A Rule, and the user's weight function when its mode is GIVEN."""

    rule: Rule
    largest_k: int
    weigh: Callable[[Floats], Any] | None = None


def check_options(weights: Any, ties: Any) -> None:
    if not (callable(weights) or weights is None):
        check_choice("weights", weights, tuple(WAYS))
    check_choice("ties", ties, ("share", "all"))


def methods(options: Options) -> list[Method]:
    """Group the candidates into as few passes as possible."""
    # A user's function may have no hash, and is not ours to keep alive.
    named = all(isinstance(weights, str) and isinstance(ties, str) for _, weights, ties, _ in options)
    return _remembered(options) if named else _group(options)


def _group(options: Options) -> list[Method]:
    groups: dict[tuple[Any, ...], list[tuple[int, int, int]]] = {}
    for candidate, (k, weights, ties, favourite) in enumerate(options):
        check_options(weights, ties)
        # A function sees all K distances at once, so its weights at one K say nothing of another.
        key = (ties, favourite, id(weights), k) if callable(weights) else (ties, favourite)
        way = WAYS[weights] if isinstance(weights, str) else UNIFORM
        groups.setdefault(key, []).append((k, way, candidate))
    found = []
    for members in groups.values():
        ks, ways, outputs = (np.array(side, np.intp) for side in zip(*sorted(members), strict=True))
        _, weights, ties, favourite = options[int(outputs[0])]
        weigh = weights if callable(weights) else None
        mode = PLAIN if weigh is None else GIVEN
        rule = Rule(ks.astype(np.float64), ways, outputs, mode, ties == "share", favourite)
        found.append(Method(rule, int(ks[-1]), weigh))
    return found


# Every split of a study asks for the same, as does every row predicted alone.
_remembered = functools.lru_cache(maxsize=64)(_group)


class Election:
    """Collects the answers of some queries under several methods."""

    def __init__(self, voters: Electorate, methods: Sequence[Method], queries: int, proba: bool) -> None:
        self.voters, self.methods = voters, methods
        self.largest_k = candidates = 0
        for method in methods:
            self.largest_k = max(self.largest_k, method.largest_k)
            candidates += len(method.rule.ks)
        shape = candidates, queries
        if voters.kind == CLASSES:
            table = np.zeros((*shape, voters.channels)) if proba else _NO_SHARES
            self.results = Results(np.empty(shape, np.intp), _NO_NUMBERS, table)
        else:
            self.results = Results(_NO_CLASSES, np.empty(shape), _NO_SHARES)

    def predictions(self) -> Predictions:
        classes, numbers, proba = self.results
        return Predictions(classes if self.voters.kind == CLASSES else numbers, proba if proba.size else None)

    def poll(
        self,
        found: Neighbourhoods,
        desk: Desk,
        depth: int,
        slots: Ints,
        targets: Ints,
        own: Own | None = None,
    ) -> Ints:
        """Answer from neighbourhoods already found. Returns the queries that need a deeper search."""
        status = np.zeros(len(slots), np.int8)
        poll = Poll(slots, targets, float(depth), _NO_NUMBERS, status)
        ranked = self.voters.targets if self.voters.kind == MEDIAN else None
        variant, rest = (own is None, ranked is None), (desk, self.results, own, ranked)
        for method in self.methods:
            if method.weigh is not None:
                poll = poll._replace(by_place=np.ones((len(slots), method.largest_k)))
                vote(variant, found, poll, self.voters, method.rule._replace(mode=MEASURE), *rest)
                poll = poll._replace(by_place=_weights_from(method.weigh, poll.by_place))
            vote(variant, found, poll, self.voters, method.rule, *rest)
        if not np.count_nonzero(status):
            return _NOBODY
        if (status == NO_VOTES).any():
            raise VoisinError(
                msg(
                    "All the neighbours of a row have weight 0, so nothing can be predicted. "
                    "Give weights above 0, or use a larger K."
                )
            )
        return np.flatnonzero(status == RAN_OUT)


def hold(
    elections: Sequence[Election], index: Index, queries: NDArray[Any], targets: Ints | None, depth: int
) -> None:
    """Answer the queries, which are the rows ``targets`` of the results, or all of them.

    The elections differ only in what the rows vote for, so one search serves them all.
    """
    depth = min(depth, index.n_rows)
    unanswered: list[Ints] = []

    def consume(found: Neighbourhoods) -> None:
        slots, desk = np.arange(len(found.queries)), desk_for(found, elections[0].voters)
        own = found.queries if targets is None else targets[found.queries]
        for election in elections:
            ran_out = election.poll(found, desk, depth, slots, own)
        if len(ran_out):
            unanswered.append(found.queries[ran_out])

    index.search(queries, depth, consume)
    if unanswered:
        assert depth < index.n_rows, "K was checked against the rows that can vote"
        again = np.concatenate(unanswered)
        rows = again if targets is None else targets[again]
        hold(elections, index, queries[again], rows, depth * _DEEPENING)


def desk_for(found: Neighbourhoods, voters: Electorate) -> Desk:
    longest = len(found.points) if len(found.queries) == 1 else int(np.diff(found.starts).max())
    return Desk.of(longest, voters.channels)


def _weights_from(weigh: Callable[[Floats], Any], distances: Floats) -> Floats:
    weights = np.array(weigh(distances), np.float64, order="C")
    if weights.shape != distances.shape or not (weights >= 0).all():
        raise VoisinError(
            msg("The weight function must return one weight for each distance, none negative or missing.")
        )
    # As under 1/d, infinite weights vote alone.
    infinite = np.isinf(weights)
    return np.where(infinite.any(axis=1, keepdims=True), infinite, weights)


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
    # By class, and empty for a numeric target. ``shares`` is this row of ``predict_proba``.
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


def take_tally(election: Election, index: Index, query: NDArray[Any], depth: int) -> Tally:
    """Hold an election of one query and one candidate, and read the desk that it leaves."""
    voters, depth = election.voters, min(depth, index.n_rows)
    outcomes = []

    def consume(found: Neighbourhoods) -> None:
        desk, only = desk_for(found, voters), np.zeros(1, np.intp)
        outcomes.append((desk, len(election.poll(found, desk, depth, only, only))))

    index.search(query, depth, consume)
    desk, ran_out = outcomes[0]
    if ran_out:
        return take_tally(election, index, query, 2 * depth)
    low, high = int(desk.last[LOW]), int(desk.last[HIGH])
    members = [voters.rows[voters.starts[point] : voters.starts[point + 1]] for point in desk.points[:high]]
    rows, place = np.concatenate(members), np.repeat(np.arange(high), [len(part) for part in members])
    order = np.lexsort((rows, desk.distances[place]))
    order = order[voters.weights[rows[order]] > 0]
    rows, place = rows[order], place[order]
    way = election.methods[0].rule.ways[0]
    totals = np.where(desk.closest >= 0, desk.sums[:, TOTAL, way], 0)
    values: Any = voters.values[rows] if voters.kind == MEAN else voters.values[rows].astype(np.intp)
    predictions = election.predictions()
    return Tally(
        rows=rows,
        distances=desk.distances[place],
        values=values if voters.kind in (CLASSES, MEAN) else voters.targets[values],
        weights=desk.weights[place, way],
        row_weights=voters.weights[rows],
        tied=place >= low,
        tie_share=float(desk.last[SHARE]),
        totals=totals if voters.kind in (CLASSES, MEAN) else np.zeros(0),
        class_weights=voters.class_weights if voters.kind == CLASSES else np.zeros(0),
        proba=np.zeros(0) if predictions.proba is None else predictions.proba[0, 0],
        prediction=predictions.values[0, 0].item(),
        settled_by=_SETTLEMENTS[int(desk.last[SETTLED_BY])],
    )
