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
from voisin.jit.load_store import aligned, load, store_chosen, unsigned

Memory = TypeVar("Memory")

# Larger arrays are for long work, which pays for its own.
_MOST_KEPT = 1 << 19

_kept = threading.local()

# Above every key, and below the infinity that marks an empty lane.
NO_LIMIT = np.float32(3e38)
# A shortlist that ran out of room has its limit negated, and at most this, so that no key is under it.
CLOSED = np.float32(-1e-37)
# The radius of a query whose K-th distance has no known bound yet.
UNKNOWN = -1.0
# The same, once its limit has been lowered for want of room.
CRAMPED = -2.0
_ROUNDS = 24


def scratch(allocate: Callable[[int], Memory], length: int) -> Memory:
    """``allocate(length)`` or a longer one, valid until this thread asks ``allocate`` for another."""
    kept: dict[object, tuple[int, Memory]] = _kept.__dict__  # type: ignore[assignment]
    held = kept.get(allocate)
    if held is None or held[0] < length:
        held = length, allocate(length)
        if length <= _MOST_KEPT:
            kept[allocate] = held
    return held[1]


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
    """The room to keep this many. An odd number of cache lines spreads the lists over the cache."""
    return (min(2 * points + 2 * LANES, n_points * 4 // 3 + 4 * LANES) // 16 | 1) * 16


def new_shortlists(sizes: NDArray[np.float64], radii: NDArray[np.float64], room: int) -> Shortlists:
    """Empty shortlists, in this thread's scratch memory."""
    count = len(radii)
    keys, points = scratch(_keys_and_points, count * room + LANES)
    return Shortlists(
        keys, points, np.empty(count + 1, np.intp), np.empty(count + TILE, np.float32), sizes, radii, room
    )


def _keys_and_points(length: int) -> tuple[NDArray[np.float32], NDArray[np.int32]]:
    return aligned((length,), np.float32), aligned((length,), np.int32)


def imprecise(bound: KeyBound, limits: NDArray[np.float32], sizes: NDArray[np.float64]) -> NDArray[np.bool_]:
    """Which shortlists overflowed because rounding is large beside the distances, and not through ties."""
    roots = np.abs(limits, dtype=np.float64) ** (1 / bound.power)
    return (limits < 0) & (roots < 30 * (bound.drift * sizes) ** bound.bend)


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
    root += margins * (root * (bound.stretch - 1) * 1.4 + bound.leeway * _error(bound, size))
    return np.float32(_raised(max(root, 0.0), bound.power) + margins * bound.excess)


@step
def count_under(keys: Any, start: int, count: int, pivots: Any) -> Any:
    """For each lane, how many of the keys are at most its pivot."""
    counts = filled(lane_numbers(), 0)
    for position in range(unsigned(start), unsigned(start + count)):
        counts = where(pivots >= keys[position], counts + 1, counts)
    return counts


@step
def kth_of_few(values: Any, start: int, count: int, k: int) -> Any:
    """The K-th smallest of up to LANES values, which are their own pivots."""
    own = where(lane_numbers() < count, load(values, start), math.inf)
    return lowest(own if k == 1 else where(count_under(values, start, count, own) >= k, own, math.inf))


@step
def kth_key(keys: Any, start: int, count: int, k: int) -> np.float32:
    """A value with K keys at or under it, and few more but for ties; infinite if there is none.

    Each round halves the range, and then shrinks it to the keys that it holds.
    """
    if count <= LANES:
        return kth_of_few(keys, start, count, k)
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
        if low >= high or k <= under <= k + (k + 2 >> 3):
            break
        pivot = low + (high - low) * np.float32(0.5)
    return high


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
def tighten(lists: Shortlists, bound: KeyBound, query: int, start: int, count: int, k: int) -> int:
    """Lower the query's limit, drop the points above it, and return how many are left."""
    # A list that stayed nearly full would be tightened again after every few points.
    most = (lists.room - 2 * LANES) * 3 // 4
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
    return min(-limit, CLOSED)


@step
def _keep_under(lists: Shortlists, start: int, count: int, limit: np.float32) -> int:
    kept = 0
    for done in range(0, count, LANES):
        keys, points = load(lists.keys, start + done), load(lists.points, start + done)
        kept += append(lists, start + kept, keys, points, bits(keys <= limit) & first_lanes(count - done))
    return kept
