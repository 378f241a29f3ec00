"""The points that may be among a query's neighbours, and the proof that none is missing.

The invariant: a shortlist holds every point seen so far whose key is at most its ``limit``. The limit
only falls, and where it falls to is a guess. Exactness rests on ``reach`` alone: once the shortlist
is measured in float64, it is accepted only if its limit covers the K-th true distance.
"""

from __future__ import annotations

import math
import threading
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from voisin.jit.compiling import step
from voisin.jit.host import LANES, TILE
from voisin.jit.lanes import bits, count_bits, filled, highest, lane_numbers, lowest, maximum, minimum, where
from voisin.jit.load_store import aligned, load, store_chosen, store_first, unsigned

Memory = TypeVar("Memory")

# Above every key, and below the infinity that marks an empty lane.
NO_LIMIT = np.float32(3e38)
# A shortlist that ran out of room has its limit negated, and at most this, so that no key is under it.
CLOSED = np.float32(-1e-37)
# The radius of a query whose K-th distance has no known bound yet.
UNKNOWN = -1.0
# The same, once its limit has been lowered for want of room.
CRAMPED = -2.0
# A list is tightened before it comes this near the end of its room. An append can then add one vector,
# and tightening, which moves whole vectors, can touch one more.
END_MARGIN = 2 * LANES

# These only steer the guess of a limit, so they can change the time of a search but not its answer.
# Bisections of the K-th key: one for each bit of a float32's precision.
_ROUNDS = 24
# The proof needs one stretch above the K-th key. The rest is in case that key came out too low.
_STRETCHES = 1.4
# A limit within this many rounding errors of 0 cannot tell the points apart.
_FEW_ERRORS = 30

# The float32 or int32 in one line of the cache.
_LINE = 16
# A thread keeps scratch arrays up to this length. Longer ones are for long work, which pays for its own.
_MOST_KEPT = 1 << 19

_kept = threading.local()


class KeyBound(NamedTuple):
    """How far above its true distance t the key of a pair can be. Each layout proves that

    key <= (stretch * unit * t^shape + error)^power + excess, where error = floor + (drift * size)^bend

    and ``size`` is the sum of the query's absolute coordinates in that layout.
    """

    power: float
    stretch: float
    unit: float
    shape: float
    floor: float
    drift: float
    bend: float
    # The errors to leave above the K-th key: one for the proof, the rest in case that key is too low.
    leeway: float
    excess: float = 0.0


class Shortlists(NamedTuple):
    """The shortlists of a block of queries. When a search ends, query i has ``starts[i]:starts[i + 1]``."""

    keys: NDArray[np.float32]
    points: NDArray[np.int32]
    starts: NDArray[np.intp]
    limits: NDArray[np.float32]
    # By query: its size, and the distance to search, or UNKNOWN to look for the K nearest.
    sizes: NDArray[np.float64]
    radii: NDArray[np.float64]
    # The elements of ``keys`` and ``points`` that each query may use.
    room: int


def room_for(points: int, n_points: int) -> int:
    """The room for a shortlist that must be able to keep this many ``points``, of ``n_points`` in all."""
    # Twice as many, so that the list can grow for a while between tightenings.
    wanted = 2 * points + END_MARGIN
    # ``tighten`` accepts three quarters of the room before the margin. With this much it accepts every
    # point, so a search always ends. The second margin covers the rounding to lines.
    for_every_point = n_points * 4 // 3 + 2 * END_MARGIN
    return odd_lines(min(wanted, for_every_point))


def odd_lines(length: int) -> int:
    """This length, give or take a line, in an odd number of cache lines.

    Arrays of that length, laid end to end, do not compete for the same sets of the cache.
    """
    return (length // _LINE | 1) * _LINE


def new_shortlists(sizes: NDArray[np.float64], radii: NDArray[np.float64], room: int) -> Shortlists:
    """Empty shortlists, in this thread's scratch memory."""
    count = len(radii)
    # The lists are read in whole vectors, so one more follows the last.
    keys, points = scratch(_keys_and_points, count * room + LANES)
    # A scan also reads the limits of the queries that pad its last tile.
    limits = np.empty(count + TILE, np.float32)
    return Shortlists(keys, points, np.empty(count + 1, np.intp), limits, sizes, radii, room)


def scratch(allocate: Callable[[int], Memory], length: int) -> Memory:
    """``allocate(length)`` or a longer one, valid until this thread asks ``allocate`` for another."""
    kept: dict[object, tuple[int, Memory]] = _kept.__dict__  # type: ignore[assignment]
    held = kept.get(allocate)
    if held is None or held[0] < length:
        held = length, allocate(length)
        if length <= _MOST_KEPT:
            kept[allocate] = held
    return held[1]


def imprecise(bound: KeyBound, limits: NDArray[np.float32], sizes: NDArray[np.float64]) -> NDArray[np.bool_]:
    """Which shortlists overflowed because rounding is large beside the distances, and not through ties."""
    roots = np.abs(limits, dtype=np.float64) ** (1 / bound.power)
    return (limits < 0) & (roots < _FEW_ERRORS * (bound.drift * sizes) ** bound.bend)


@step
def reach(bound: KeyBound, distance: float, size: float) -> np.float32:
    """A limit under which lies the key of every point within ``distance``."""
    error = _error(bound, size)
    limit = _raised(bound.stretch * bound.unit * _raised(distance, bound.shape) + error, bound.power)
    limit += bound.excess
    # Rounding to nearest keeps the order, and keys are float32 too, so none is lost.
    return np.float32(limit) if limit < NO_LIMIT else NO_LIMIT


@step
def first_limit(bound: KeyBound, radius: float, size: float) -> np.float32:
    return NO_LIMIT if radius == UNKNOWN else reach(bound, radius, size)


@step
def beyond(bound: KeyBound, key: np.float32, size: float, margins: float) -> np.float32:
    """A key, moved by so many margins. One covers ``reach``, and a key that came out a little low."""
    root = _raised(np.float64(key), 1 / bound.power)
    root += margins * (root * (bound.stretch - 1) * _STRETCHES + bound.leeway * _error(bound, size))
    return np.float32(_raised(max(root, 0.0), bound.power) + margins * bound.excess)


@step
def count_under(keys: Any, start: int, count: int, pivots: Any) -> Any:
    """For each lane, how many of the keys are at most its pivot."""
    counts = filled(lane_numbers(), 0)
    for position in range(unsigned(start), unsigned(start + count)):
        counts = where(pivots >= keys[position], counts + 1, counts)
    return counts


@step
def kth_key(keys: Any, start: int, count: int, k: int) -> np.float32:
    """A value with K keys at or under it, and about an eighth more at most, but for ties; or infinity.

    Each round halves the range, and then shrinks it to the keys that it holds.
    """
    if count <= LANES:
        # So few keys are their own pivots.
        own = where(lane_numbers() < count, load(keys, start), math.inf)
        return lowest(own if k == 1 else where(count_under(keys, start, count, own) >= k, own, math.inf))
    low, high, pivot = np.float32(0), np.float32(math.inf), NO_LIMIT
    for _ in range(_ROUNDS):
        under, below = 0, filled(load(keys, start), 0)
        least = above = filled(below, math.inf)
        for done in range(0, count, LANES):
            some = where(lane_numbers() < count - done, load(keys, start + done), math.inf)
            under += count_bits(bits(some <= pivot))
            below = where(some <= pivot, maximum(some, below), below)
            above = where(some <= pivot, above, minimum(some, above))
            least = minimum(some, least)
        low = max(lowest(least), lowest(above) if under < k else low)
        high = low if k == 1 else high if under < k else highest(below)
        if low >= high or k <= under <= k + ((k + 2) >> 3):
            break
        pivot = low + (high - low) * np.float32(0.5)
    return high


@step
def mark_left(values: Any, start: int, size: int, cut: float, sides: Any) -> int:
    """For ``partition``: set the bits of the values up to ``cut``, a word to a vector, and count them."""
    left = 0
    for run in range(size // LANES + 1):
        sides[run] = bits(load(values, start + run * LANES) <= cut) & first_lanes(size - run * LANES)
        left += count_bits(sides[run])
    return left


@step
def partition(array: Any, start: int, size: int, sides: Any, spare: Any) -> None:
    """The left side closes up in place, and the right side waits in ``spare``."""
    # A store overwrites a whole vector, so the points after the last whole one wait there too, left first.
    runs, low, high = size // LANES, start, size % LANES
    values, side = load(array, start + runs * LANES), sides[runs]
    store_chosen(spare, 0, values, side)
    store_chosen(spare, count_bits(side), values, ~side)
    for run in range(runs):
        values, side = load(array, start + run * LANES), sides[run]
        store_chosen(array, low, values, side)
        store_chosen(spare, high, values, ~side)
        low += count_bits(side)
        high += LANES - count_bits(side)
    for done in range(0, high, LANES):
        store_first(array, low + done, load(spare, done), high - done)


@step
def append(lists: Shortlists, end: int, keys: Any, points: Any, chosen: int) -> int:
    """Write the chosen lanes at ``end``, and return how many they are."""
    store_chosen(lists.keys, end, keys, chosen)
    store_chosen(lists.points, end, points, chosen)
    return count_bits(chosen)


@step
def first_lanes(count: int) -> int:
    """The bits of the first ``count`` lanes."""
    return (1 << min(count, LANES)) - 1


@step
def worth_tightening(count: int, k: int, spare: int) -> bool:
    """Whether a list holds over a quarter more than K, and a few to spare. Fewer are quicker to measure."""
    return count > k + (k >> 2) + spare


@step
def tighten(lists: Shortlists, bound: KeyBound, query: int, start: int, count: int, k: int) -> int:
    """Lower the query's limit, drop the points above it, and return how many are left."""
    # A list that stayed nearly full would be tightened again after every few points.
    most = (lists.room - END_MARGIN) * 3 // 4
    if lists.radii[query] < 0:
        kth = kth_key(lists.keys, start, count, k)
        limit = beyond(bound, kth, lists.sizes[query], 1.0)
        for _ in range(2):
            limit = lists.limits[query] = min(lists.limits[query], limit)
            count = _keep_under(lists, start, count, limit)
            if count <= most:
                return count
            # Too many points tie. Nearer ones may yet be found, so go on with a limit under the tie.
            limit, lists.radii[query] = beyond(bound, kth, lists.sizes[query], -2.0), CRAMPED
            if limit <= 0:
                break
    if count <= most:
        return count
    lists.limits[query] = closed(lists.limits[query])
    return 0


@step
def closed(limit: np.float32) -> np.float32:
    """The limit that marks a list as out of room."""
    return min(-limit, CLOSED)


def _keys_and_points(length: int) -> tuple[NDArray[np.float32], NDArray[np.int32]]:
    return aligned((length,), np.float32), aligned((length,), np.int32)


@step
def _raised(x: float, exponent: float) -> float:
    if exponent == 1:
        return x
    if exponent == 2:
        return x * x
    return math.sqrt(x) if exponent == 0.5 else x**exponent


@step
def _error(bound: KeyBound, size: float) -> float:
    return bound.floor + _raised(bound.drift * size, bound.bend)


@step
def _keep_under(lists: Shortlists, start: int, count: int, limit: np.float32) -> int:
    kept = 0
    for done in range(0, count, LANES):
        keys, points = load(lists.keys, start + done), load(lists.points, start + done)
        kept += append(lists, start + kept, keys, points, bits(keys <= limit) & first_lanes(count - done))
    return kept
