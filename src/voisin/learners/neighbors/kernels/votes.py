"""The vote of one query's neighbours, for every K and way of weighing in one pass.

Identical rows are one point of the index, so their votes are added up in advance, in ``Voters``. A vote
then costs the same whether a neighbour stands for one row or a million. A row of weight w casts w of a
vote. It takes w of the K places, as w copies of it would, but never less than one; at weight 0 it is absent.

Let d be the distance at which K places are filled. Points nearer than d's tie vote in full, and their
sums only grow with K. Points within TIE of d share the places that remain, or all vote in full.

Votes are added up by *channel*: one for each class, or two for a mean. Sums carry their own rounding
error, so they come out the same in whatever order points at equal distance arrive. That is why the order
of the training rows changes no bit of a prediction.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from voisin.jit.compiling import kernel, step
from voisin.jit.lanes import filled, maximum, minimum, where
from voisin.jit.load_store import QUARTET, load_quartet, prefetch, signed, store, unsigned
from voisin.learners.neighbors.kernels.exact import TIE, Neighbourhoods
from voisin.learners.neighbors.kernels.points import DistinctRows

Floats = NDArray[np.float64]
Ints = NDArray[np.intp]

# Voters.kind.
CLASSES, MEAN, MEDIAN = range(3)
# Columns of Voters.by_point: the places that a point fills, its rows, and the range of its entries.
PLACES, ROWS, FIRST, STOP = range(4)
# Columns of Voters.entries.
CHANNEL, AMOUNT = range(2)
# The channels of a mean.
MASS, MOMENT = range(2)

# The ways to weigh a neighbour, which are all counted at once, in the lanes of a vector.
UNIFORM, INVERSE, INVERSE_SQUARE = range(3)
# VoteRule.mode. Under GIVEN, VoteQueries.by_place replaces the uniform weights. MEASURE only writes the
# distances there.
PLAIN, GIVEN, MEASURE = range(3)
# VoteQueries.status, which is 0 when all went well.
RAN_OUT, NO_VOTES = 1, 2
# What settled the vote, in VoteBuffers.last[SETTLED_BY].
MAJORITY, FAVOURITE, NEAREST, LARGEST, SORTED_FIRST = range(5)
# VoteBuffers.last: the tie is points[LOW:HIGH], and each of its rows has SHARE of a vote.
LOW, HIGH, SHARE, SETTLED_BY = range(4)
# Columns of VoteBuffers.sums. FULL and TIED are each followed by their rounding error.
FULL, TIED, TOTAL, COLUMNS = 0, 2, 4, 5
# Rows of VoteBuffers.lead: the class with most votes, its votes, and those of the next.
LEADER, MOST, SECOND = range(3)

# Fractional places may fall short of K by a rounding error.
_ALMOST = 1 - 1e-12
# A point's entries are fetched this many points before they are added.
_AHEAD = 8


class Voters(NamedTuple):
    """Point p has ``entries[by_point[p, FIRST]:by_point[p, STOP]]``, which depend on the kind of vote.

    CLASSES: (class, votes). MEAN: (MASS, votes) and (MOMENT, votes times target).
    MEDIAN: (rank of a target, votes up to that rank).
    """

    kind: int
    # The rows of each point, by value and then weight, so that no sum depends on the rows' order.
    starts: Ints
    rows: Ints
    # By row: the class number, target or rank; and the weight, which is 0 for an absent row.
    values: Floats
    weights: Floats
    by_point: Floats
    entries: Floats
    # The training rows of each class, and what a vote is multiplied by in each channel.
    class_sizes: Floats
    class_weights: Floats
    # MEDIAN: the target of each rank.
    targets: Floats

    def reweighed(self, weights: Floats) -> Voters:
        """The same rows under other weights. The copy shares nothing that a vote may alter."""
        sizes: NDArray[Any] = np.zeros(0)
        if self.kind == CLASSES:
            sizes = np.bincount(self.values.astype(np.intp), weights, len(self.class_weights))
        points = len(self.starts) - 1
        # A point has an entry for each of its rows and one more, since a mean needs two even for one row.
        by_point, entries = np.empty((points, 4)), np.empty((len(self.rows) + points, 2))
        voters = self._replace(weights=weights, by_point=by_point, entries=entries, class_sizes=sizes)
        _count_all(voters)
        return voters

    @property
    def channels(self) -> int:
        return len(self.class_weights)


class VoteRule(NamedTuple):
    """Candidates that settle ties alike, by K. Candidate ``outputs[i]`` has ``ks[i]`` and ``ways[i]``.

    An infinite K lets the whole neighbourhood vote, as within a radius.
    """

    ks: Floats
    ways: Ints
    outputs: Ints
    mode: int
    share_ties: bool
    # The class that wins any tied vote that it is part of, or -1.
    favourite: int


class VoteQueries(NamedTuple):
    """Query i has neighbourhood ``slots[i]``, ``depth`` rows deep, and row ``targets[i]`` of the results."""

    slots: Ints
    targets: Ints
    depth: float
    # (queries, K), under GIVEN or MEASURE.
    by_place: Floats
    status: NDArray[np.int8]


class LeftOut(NamedTuple):
    """For each row of the results, the training row that may not vote for it; and the point of every row."""

    rows: Ints
    point_of: Ints


class VoteResults(NamedTuple):
    """(candidates, rows), and (candidates, rows, classes). What is not wanted is empty."""

    classes: Ints
    numbers: Floats
    proba: Floats


class VoteBuffers(NamedTuple):
    """Working space. After a call it holds the tally of the last query at the last K."""

    points: Ints
    distances: Floats
    # (points, ways).
    weights: Floats
    # The places filled before each point.
    reached: Floats
    # (channels, COLUMNS, ways).
    sums: Floats
    # The channels that have had a vote, and by channel, the distance of its first; below 0 for any other.
    touched: Ints
    closest: Floats
    lead: Floats
    last: Floats

    @classmethod
    def of(cls, longest: int, channels: int) -> VoteBuffers:
        """For neighbourhoods of up to ``longest`` points. The ways are padded to a vector of four."""
        # ``reached`` also has the places filled after the last point.
        size = longest + 1
        return cls(
            np.empty(size, np.intp),
            np.empty(size),
            np.zeros((size, QUARTET)),
            np.zeros(size),
            np.zeros((channels, COLUMNS, QUARTET)),
            np.empty(channels, np.intp),
            np.zeros(channels),
            np.empty((3, QUARTET)),
            np.zeros(4),
        )


def new_voters(
    points: DistinctRows, kind: int, y: NDArray[Any], n_classes: int, weights: Floats | None
) -> Voters:
    targets = np.zeros(0)
    if kind == MEDIAN:
        targets, y = np.unique(np.asarray(y, np.float64), return_inverse=True)
    values = np.array(y, np.float64)
    weights = np.ones(len(y)) if weights is None else np.array(weights, np.float64)
    starts, rows = np.array(points.starts), np.array(points.rows)
    if len(starts) <= len(rows):
        sizes = np.diff(starts)
        shared = np.repeat(sizes > 1, sizes)
        members, owners = rows[shared], np.repeat(np.flatnonzero(sizes > 1), sizes[sizes > 1])
        rows[shared] = members[np.lexsort((weights[members], values[members], owners))]
    nothing = np.zeros(0)
    blank = Voters(
        kind, starts, rows, values, nothing, nothing, nothing, nothing, np.ones(n_classes or 2), targets
    )
    return blank.reweighed(weights)


@kernel
def _count_all(voters: Voters) -> None:
    for point in range(len(voters.by_point)):
        _count_point(voters, point)


@step
def _count_point(voters: Voters, point: int) -> None:
    """Write one point's line of ``by_point``, and its entries, from the weights of its rows."""
    entries = voters.entries
    first = stop = voters.starts[point] + point
    places = mass = moment = 0.0
    for position in range(voters.starts[point], voters.starts[point + 1]):
        row = voters.rows[position]
        value, weight = voters.values[row], voters.weights[row]
        if weight == 0:
            continue
        places += max(weight, 1.0)
        if voters.kind == MEAN:
            mass += weight
            moment += weight * value
            continue
        if stop == first or entries[stop - 1, CHANNEL] != value:
            entries[stop, CHANNEL] = value
            stop += 1
            if voters.kind == CLASSES:
                mass = 0.0
        mass += weight
        entries[stop - 1, AMOUNT] = mass
    if voters.kind == MEAN:
        entries[first, CHANNEL], entries[first, AMOUNT] = MASS, mass
        entries[first + 1, CHANNEL], entries[first + 1, AMOUNT] = MOMENT, moment
        stop = first + 2
    by_point = voters.by_point
    by_point[point, PLACES], by_point[point, ROWS] = places, voters.starts[point + 1] - voters.starts[point]
    by_point[point, FIRST], by_point[point, STOP] = first, stop


@kernel
def vote(
    found: Neighbourhoods,
    asked: VoteQueries,
    voters: Voters,
    rule: VoteRule,
    work: VoteBuffers,
    out: VoteResults,
    left_out: LeftOut | None,
    ranked: Floats | None,
) -> None:
    """``ranked`` is ``voters.targets`` for a median. What serves an argument that is None is not compiled.

    With ``left_out``, the voters change during the call, so no other may be using them.
    """
    touched, weight = len(work.touched), 0.0
    for i in range(touched):
        work.touched[i] = i
    for query in range(len(asked.slots)):
        if left_out is not None:
            weight = _reweigh(voters, left_out, asked.targets[query], 0.0)
        size = _gather(found, asked.slots[query], asked.depth, voters.by_point, rule.ks[-1], work)
        if size == 0:
            asked.status[query] = RAN_OUT
        elif rule.mode == MEASURE:
            _measure(work, size, asked.by_place, query)
        else:
            _weigh(work, size, rule.mode, asked.by_place, query)
            touched = _decide(voters, ranked, rule, work, size, touched, out, asked, query)
        if left_out is not None:
            _reweigh(voters, left_out, asked.targets[query], weight)


@step
def _reweigh(voters: Voters, left_out: LeftOut, target: int, weight: float) -> float:
    """Returns the weight that the row had."""
    row = left_out.rows[target]
    before, voters.weights[row] = voters.weights[row], weight
    if voters.kind == CLASSES:
        voters.class_sizes[int(voters.values[row])] += weight - before
    _count_point(voters, left_out.point_of[row])
    return before


@step
def _gather(
    found: Neighbourhoods, slot: int, depth: float, by_point: Floats, k: float, work: VoteBuffers
) -> int:
    """Copy the points that have voters, up to the end of K's tie. 0 if the search may have missed some."""
    size, places, searched, horizon, limit = 0, 0.0, 0.0, 0.0, np.inf
    for entry in range(unsigned(found.starts[slot]), unsigned(found.starts[slot + 1])):
        point, distance, at = unsigned(found.points[entry]), found.distances[entry], unsigned(size)
        if distance > limit:
            break
        # The search is complete up to the tie of its last row, so for any tie that starts no farther.
        if searched < depth:
            horizon = distance
        searched += by_point[point, ROWS]
        places += by_point[point, PLACES]
        work.points[at], work.distances[at], work.reached[unsigned(size + 1)] = point, distance, places
        size += by_point[point, PLACES] > 0
        if places >= k * _ALMOST and limit == np.inf:
            if distance > horizon:
                return 0
            limit = distance * (1 + TIE)
    return size if places >= k * _ALMOST or k == np.inf else 0


@step
def _measure(work: VoteBuffers, size: int, by_place: Floats, query: int) -> None:
    """Write the distance at each of the K places, for the user's weight function; NaN at any not filled."""
    i = 0
    for place in range(by_place.shape[1]):
        while i < size and work.reached[i + 1] < (place + 1) * _ALMOST:
            i += 1
        by_place[query, place] = work.distances[i] if i < size else np.nan


@step
def _weigh(work: VoteBuffers, size: int, mode: int, by_place: Floats, query: int) -> None:
    distances, weights, given = work.distances, work.weights, 1.0
    # Only ratios of weights matter, so extreme distances may be rescaled to keep their squares finite.
    unit = 1.0 if 1e-100 < distances[0] < 1e100 else distances[0]
    for i in range(size):
        if mode == GIVEN and (i == 0 or distances[i] > distances[i - 1] * (1 + TIE)):
            given = by_place[query, min(int(work.reached[i]), by_place.shape[1] - 1)]
        inverse = unit / distances[i] if distances[i] != unit else 1.0
        weights[i, UNIFORM] = given
        weights[i, INVERSE], weights[i, INVERSE_SQUARE] = inverse, inverse * inverse


@step
def _decide(
    voters: Voters,
    ranked: Floats | None,
    rule: VoteRule,
    work: VoteBuffers,
    size: int,
    touched: int,
    out: VoteResults,
    asked: VoteQueries,
    query: int,
) -> int:
    """Answer every K for the gathered points. ``touched`` counts the channels to clear, before and after."""
    distances, reached = work.distances, work.reached
    target, k, kth, share = unsigned(asked.targets[query]), 0.0, -1.0, 1.0
    low = high = pivot = tied_until = 0
    # The points before this one are in the FULL sums. At first, those are another query's.
    summed = size + 1
    for position in range(len(rule.ks)):
        if rule.ks[position] != k:
            k = rule.ks[position]
            while reached[unsigned(pivot + 1)] < min(k, reached[unsigned(size)]) * _ALMOST:
                pivot += 1
            if distances[unsigned(pivot)] != kth:
                kth, tied_until = distances[unsigned(pivot)], 0
                low, high = _tie_around(distances, pivot, size)
            share, full = 1.0, high
            if rule.share_ties and reached[unsigned(high)] > k:
                share, full = (k - reached[low]) / (reached[high] - reached[low]), low
            if ranked is None:
                # Later on, this happens only where two ties overlap.
                if summed > full:
                    for i in range(touched):
                        work.closest[unsigned(work.touched[i])] = -1.0
                    touched = summed = 0
                touched, summed = _add(voters, work, summed, full, FULL, touched), full
                if full < high and tied_until != high:
                    _forget_tie(work, touched)
                    touched, tied_until = _add(voters, work, low, high, TIED, touched), high
                _total_up(voters, work, touched, share if full < high else 0.0)
        way, candidate = unsigned(rule.ways[position]), unsigned(rule.outputs[position])
        if ranked is not None:
            number = out.numbers[candidate, target] = _median(voters, work, low, high, share, way)
        elif voters.kind == CLASSES:
            number = _pick_class(voters, rule.favourite, work, touched, way, out, candidate, target)
        else:
            number = work.sums[MOMENT, TOTAL, way] / work.sums[MASS, TOTAL, way]
            out.numbers[candidate, target] = number
        if number != number:
            asked.status[query] = NO_VOTES
    work.last[LOW], work.last[HIGH], work.last[SHARE] = low, high, share
    return touched


@step
def _tie_around(distances: Floats, pivot: int, size: int) -> tuple[int, int]:
    kth, low, high = distances[unsigned(pivot)], pivot, pivot + 1
    while low and distances[unsigned(low - 1)] >= kth * (1 - TIE):
        low -= 1
    while high < size and distances[unsigned(high)] <= kth * (1 + TIE):
        high += 1
    return low, high


@step
def _add(voters: Voters, work: VoteBuffers, start: int, stop: int, column: int, touched: int) -> int:
    """Add the votes of points ``start:stop`` to the FULL or TIED sums, and count the channels touched."""
    sums, by_point = work.sums, voters.by_point
    zeros = filled(load_quartet(sums, 0), 0)
    for i in range(unsigned(start), unsigned(stop)):
        coming = unsigned(work.points[unsigned(min(signed(i) + _AHEAD, stop - 1))])
        prefetch(voters.entries, 2 * int(by_point[coming, FIRST]))
        point, weights = unsigned(work.points[i]), load_quartet(work.weights, i * QUARTET)
        for entry in range(unsigned(int(by_point[point, FIRST])), unsigned(int(by_point[point, STOP]))):
            channel = int(voters.entries[entry, CHANNEL])
            if work.closest[unsigned(channel)] < 0:
                work.closest[unsigned(channel)], work.touched[unsigned(touched)] = work.distances[i], channel
                touched += 1
                for each in range(TOTAL):
                    store(sums, (channel * COLUMNS + each) * QUARTET, zeros)
            at, term = (channel * COLUMNS + column) * QUARTET, weights * voters.entries[entry, AMOUNT]
            total, error = _two_sum(load_quartet(sums, at), load_quartet(sums, at + QUARTET), term)
            store(sums, at, total)
            store(sums, at + QUARTET, error)
    return touched


@step
def _two_sum(total: Any, error: Any, term: Any) -> tuple[Any, Any]:
    """Knuth's exact addition: what rounding drops from the sum is added to ``error``."""
    rounded = total + term
    part = rounded - total
    return rounded, error + ((total - (rounded - part)) + (term - part))


@step
def _forget_tie(work: VoteBuffers, touched: int) -> None:
    zeros = filled(load_quartet(work.sums, 0), 0)
    for i in range(touched):
        at = (work.touched[i] * COLUMNS + TIED) * QUARTET
        store(work.sums, at, zeros)
        store(work.sums, at + QUARTET, zeros)


@step
def _total_up(voters: Voters, work: VoteBuffers, touched: int, share: float) -> None:
    """Make each total its FULL sum and this share of its TIED one, and find the lead."""
    sums = work.sums
    leader = most = second = filled(load_quartet(sums, 0), 0)
    for i in range(touched):
        channel = unsigned(work.touched[i])
        at = work.touched[i] * COLUMNS * QUARTET
        votes = load_quartet(sums, at + FULL * QUARTET) + load_quartet(sums, at + (FULL + 1) * QUARTET)
        if share:
            tied = load_quartet(sums, at + TIED * QUARTET) + load_quartet(sums, at + (TIED + 1) * QUARTET)
            votes = votes + tied * share
        votes = votes * voters.class_weights[channel]
        store(sums, at + TOTAL * QUARTET, votes)
        leader = where(votes > most, work.touched[i], leader)
        most, second = maximum(votes, most), maximum(minimum(votes, most), second)
    store(work.lead, LEADER * QUARTET, leader)
    store(work.lead, MOST * QUARTET, most)
    store(work.lead, SECOND * QUARTET, second)


@step
def _pick_class(
    voters: Voters,
    favourite: int,
    work: VoteBuffers,
    touched: int,
    way: int,
    out: VoteResults,
    candidate: int,
    target: int,
) -> float:
    """Write the winner and the shares. Returns NaN if there are no votes to go by."""
    sums, winner = work.sums, int(work.lead[LEADER, way])
    most, second = work.lead[MOST, way], work.lead[SECOND, way]
    level = most * (1 - TIE)
    work.last[SETTLED_BY] = MAJORITY
    if second >= level:
        winner = _break_tie(voters.class_sizes, favourite, work, touched, way, level)
    out.classes[candidate, target] = winner
    if out.proba.size:
        total = error = 0.0
        for i in range(touched):
            total, error = _two_sum(total, error, sums[unsigned(work.touched[i]), TOTAL, way])
        total += error
        for i in range(touched):
            label = unsigned(work.touched[i])
            votes = sums[label, TOTAL, way]
            out.proba[candidate, target, label] = (most if votes >= level else votes) / total
        if second >= level:
            out.proba[candidate, target, winner] = np.nextafter(most / total, 2.0)
    return most if 0 < most < np.inf else np.nan


@step
def _break_tie(sizes: Floats, favourite: int, work: VoteBuffers, touched: int, way: int, level: float) -> int:
    """The favourite; else the class of the nearest neighbour, then the largest, then the first."""
    sums, winner, reach, reason = work.sums, -1, np.inf, NEAREST
    if favourite >= 0 and work.closest[favourite] >= 0 and sums[favourite, TOTAL, way] >= level:
        work.last[SETTLED_BY] = FAVOURITE
        return favourite
    # Classes were touched in order of their nearest neighbour.
    for i in range(touched):
        label = work.touched[i]
        if work.closest[label] > reach:
            break
        if sums[label, TOTAL, way] < level:
            continue
        if winner < 0:
            winner, reach = label, work.closest[label] * (1 + TIE)
        elif sizes[label] * (1 - TIE) > sizes[winner]:
            winner, reason = label, LARGEST
        elif sizes[label] >= sizes[winner] * (1 - TIE):
            winner, reason = min(label, winner), SORTED_FIRST
        else:
            reason = max(reason, LARGEST)
    work.last[SETTLED_BY] = reason
    return winner


@step
def _median(voters: Voters, work: VoteBuffers, low: int, high: int, share: float, way: int) -> float:
    """The target with half the votes on each side: midway between two when they split exactly."""
    top = len(voters.targets) - 1
    half = _votes_up_to(voters, work, low, high, share, way, top) / 2
    if not half > 0:
        return np.nan
    middle = 0.0
    for side in range(2):
        needed, first, last = half * (1 + (2 * side - 1) * TIE), 0, top
        while first < last:
            rank = (first + last) // 2
            if _votes_up_to(voters, work, low, high, share, way, rank) >= needed:
                last = rank
            else:
                first = rank + 1
        middle += voters.targets[first] / 2
    return middle


@step
def _votes_up_to(
    voters: Voters, work: VoteBuffers, low: int, high: int, share: float, way: int, rank: int
) -> float:
    votes = 0.0
    for i in range(high):
        start = int(voters.by_point[work.points[i], FIRST])
        first, stop = start, int(voters.by_point[work.points[i], STOP])
        while first < stop:
            middle = (first + stop) // 2
            if voters.entries[middle, CHANNEL] <= rank:
                first = middle + 1
            else:
                stop = middle
        if first > start:
            votes += voters.entries[first - 1, AMOUNT] * work.weights[i, way] * (1.0 if i < low else share)
    return votes
