"""Shortlists by brute force, comparing every query with every point.

Points are stored in blocks of LANES, column by column. The keys of a tile of queries against one block stay
in registers, and are logged only if one is under its query's limit; the inner loop has no branch on
the data. After a strip of blocks, small enough to stay in the cache while every query visits it, the
log is drained into the shortlists.
"""

from __future__ import annotations

import functools
import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from voisin.jit.compiling import kernel, step
from voisin.jit.host import LANES, NARROW_TILE, TILE
from voisin.jit.lanes import any_lane, bits, filled, float_bits, from_bits, lane_numbers, minimum, unstack
from voisin.jit.load_store import aligned, load, load_tile, signed, store, unsigned
from voisin.learners.neighbors.kernels.metric import add_term, add_weight, method, to_key
from voisin.learners.neighbors.kernels.shortlist import (
    CLOSED,
    END_MARGIN,
    KeyBound,
    Shortlists,
    append,
    beyond,
    first_lanes,
    first_limit,
    kth_key,
    scratch,
    tighten,
    worth_tightening,
)
from voisin.learners.neighbors.kernels.space import MetricSpace

# These sizes change the time of a scan, which ``python -m benchmarks.search`` shows, and never its answer.
# A strip must stay in a second-level cache of 512 KB. A limit on its blocks keeps the log small too.
_STRIP_BYTES, _STRIP_BLOCKS = 384 << 10, 128
# The first strip has this many blocks, and two more for each neighbour.
_FIRST_STRIP = 16
# The last strip may be this many times longer, to save a short one after it.
_LAST_STRIP = 1.5
# The points to spare in ``worth_tightening``, between strips and after the last.
_SPARE, _SPARE_AT_END = 4, 2

# Every query of a tile may log every block of a strip, and one entry is to spare. That is also room for
# the minima, since they have at most _STRIP_BLOCKS groups for each query.
_LOG_ENTRIES = _STRIP_BLOCKS * TILE + 1
_HALF = NARROW_TILE // 2


class FloatScan:
    """The points in blocks of float32."""

    # In one call, whose tiles and shortlists share the cache with a strip.
    most_queries = 256

    def __init__(self, space: MetricSpace) -> None:
        self.space = space
        self.n_points = len(space.firsts)
        self.bound = space.bound(np.float32)
        self.blocks, _ = self._pack(space.X, space.firsts, LANES)

    def _pack(self, source: NDArray[Any], rows: NDArray[np.int32], width: int) -> tuple[Any, Any]:
        packed = tiles(len(rows), self.space.columns, width, np.float32)
        return packed, self.space.pack(source, rows, packed)

    def _term(self, packed: NDArray[Any]) -> Any:
        return self.space.key_term_for(packed)

    def order(self, queries: NDArray[Any]) -> NDArray[np.int32]:
        """The order in which to ask the queries."""
        return np.arange(len(queries), dtype=np.int32)

    def pack_queries(self, queries: NDArray[Any], rows: NDArray[np.int32]) -> tuple[Any, NDArray[np.float64]]:
        """These queries in tiles, and their sizes."""
        return self._pack(queries, rows, NARROW_TILE)

    def shortlist(self, packed: NDArray[Any], lists: Shortlists, k: int) -> None:
        """Fill the lists of these packed queries. In a search by radius, K is all the points."""
        # Minima over about 2K groups of points put the K-th minimum near the K-th key.
        groups = min(1 << (2 * k // LANES).bit_length(), _STRIP_BLOCKS)
        strips = _strips(len(self.blocks), self.blocks.strides[0], k)
        state = ScanState(self.bound, lists, scratch(_new_log, _LOG_ENTRIES), k, self.n_points, groups)
        _scan(self._term(packed), self.blocks, packed, strips, np.empty(packed.shape[1], np.uint32), state)


def tiles(rows: int, depth: int, width: int, dtype: Any) -> NDArray[Any]:
    """Room for rows in groups of ``width``. The last group is padded with zeros."""
    shape = (-(-rows // width), depth, width)
    if width < LANES:
        # Queries are read one number at a time, so they need no alignment.
        return np.zeros(shape, dtype)
    packed = aligned(shape, dtype)
    packed[-1] = 0
    return packed


class KeyLog(NamedTuple):
    """The keys that one tile met in one strip, LANES to an entry."""

    keys: NDArray[np.float32]
    # For each entry, block * TILE + the query's place in the tile.
    tags: NDArray[np.int32]
    # Room for the minima of each query in the tile, and for the numbers of the entries worth reading.
    minima: NDArray[np.float32]
    hits: NDArray[np.int32]


class ScanState(NamedTuple):
    """What it takes to move a log into the shortlists."""

    bound: KeyBound
    lists: Shortlists
    log: KeyLog
    k: int
    n_points: int
    # The minima are taken over this many blocks' worth of lanes. A power of two.
    groups: int


def _new_log(entries: int) -> KeyLog:
    keys, minima = (aligned((entries * LANES,), np.float32) for _ in range(2))
    return KeyLog(keys, np.empty(entries, np.int32), minima, np.empty(entries, np.int32))


@functools.lru_cache(maxsize=64)
def _strips(blocks: int, block_bytes: int, k: int) -> NDArray[np.intp]:
    """The edges of the strips. All of the first is logged, so it is only as long as a good limit needs."""
    longest = min(max(_STRIP_BYTES // block_bytes, 2), _STRIP_BLOCKS)
    edges, length = [0], min(_FIRST_STRIP + 2 * k, longest)
    while left := blocks - edges[-1]:
        # No strip may be longer than _STRIP_BLOCKS, or it would overrun the log.
        edges.append(edges[-1] + (left if left <= min(_LAST_STRIP * length, _STRIP_BLOCKS) else length))
        length = longest
    return np.array(edges, np.intp)


@method
def list_words(term: Any, packed: Any, tile: int, words: Any) -> int:
    """For a term that can pass over some words of a tile: list the others, and count them."""
    return signed(0)


@method
def tile_keys(term: Any, blocks: Any, block: int, packed: Any, tile: int, words: Any, used: int) -> Any:
    """For each query of a tile, its keys against a block of points.

    The tile goes in two halves, or LLVM would hold every gap at once and run out of registers.
    """
    columns = blocks.shape[1]
    first = second = first_weight = second_weight = filled(load_tile(packed, 0, _HALF), 0)
    for column in range(columns):
        points, at = load(blocks, (block * columns + column) * LANES), (tile * columns + column) * NARROW_TILE
        gap = points - load_tile(packed, at, _HALF)
        first = add_term(term, first, gap, column)
        first_weight = add_weight(term, first_weight, gap, column)
        gap = points - load_tile(packed, at + _HALF, _HALF)
        second = add_term(term, second, gap, column)
        second_weight = add_weight(term, second_weight, gap, column)
    return unstack(to_key(term, first, first_weight)) + unstack(to_key(term, second, second_weight))


@kernel
def _scan(term: Any, blocks: Any, packed: Any, strips: Any, words: Any, state: ScanState) -> None:
    lists, log, width = state.lists, state.log, packed.shape[2]
    _open(state.bound, lists, len(packed) * width)
    for strip in range(len(strips) - 1):
        start, stop = strips[strip], strips[strip + 1]
        for tile in range(len(packed)):
            logged, first = unsigned(0), tile * width
            used = list_words(term, packed, tile, words)
            for block in range(start, stop):
                for slot, keys in enumerate(tile_keys(term, blocks, block, packed, tile, words, used)):
                    store(log.keys, logged * LANES, keys)
                    log.tags[logged] = block * TILE + slot
                    logged += unsigned(any_lane(keys <= lists.limits[unsigned(first + slot)]))
            queries = min(width, len(lists.radii) - first)
            _drain(state, first, queries, signed(logged), stop == len(blocks))
    _close(lists)


@step
def _open(bound: KeyBound, lists: Shortlists, slots: int) -> None:
    """During the scan, query i writes from ``i * room``, and ``starts[i + 1]`` counts its points."""
    for query in range(slots):
        lists.limits[query] = CLOSED
    for query in range(len(lists.radii)):
        lists.limits[query] = first_limit(bound, lists.radii[query], lists.sizes[query])
        lists.starts[query + 1] = 0


@step
def _close(lists: Shortlists) -> None:
    """Move the shortlists together."""
    end = lists.starts[0] = 0
    for query in range(len(lists.radii)):
        count = lists.starts[query + 1]
        for done in range(0, count, LANES):
            store(lists.points, end + done, load(lists.points, query * lists.room + done))
        end += count
        lists.starts[query + 1] = end


@step
def _drain(state: ScanState, first: int, queries: int, logged: int, last: bool) -> None:
    """Move the logged keys of the tile whose first query is ``first`` into its shortlists."""
    bound, lists, log, k, n_points, _ = state
    # A guess needs 2K keys for each query. It pays if the log is long, or while the lists have no limit.
    enough = 2 * k * queries
    if logged * LANES > enough and (logged > enough or lists.starts[first + 1] < k):
        _guess_from_minima(state, first, queries, logged)
    hits = 0
    for entry in range(logged):
        log.hits[unsigned(hits)] = entry
        limit = lists.limits[unsigned(first + (log.tags[entry] & (TILE - 1)))]
        hits += any_lane(load(log.keys, entry * LANES) <= limit)
    for hit in range(hits):
        entry = signed(log.hits[hit])
        tag = unsigned(log.tags[unsigned(entry)])
        query, point = first + signed(tag % unsigned(TILE)), signed(tag // unsigned(TILE)) * LANES
        keys, count = load(log.keys, entry * LANES), lists.starts[unsigned(query + 1)]
        chosen = bits(keys <= lists.limits[unsigned(query)]) & first_lanes(n_points - point)
        count += append(lists, query * lists.room + count, keys, lane_numbers() + point, chosen)
        if count > lists.room - END_MARGIN:
            count = tighten(lists, bound, query, query * lists.room, count, k)
        lists.starts[unsigned(query + 1)] = count
    for query in range(first, first + queries):
        count = lists.starts[query + 1]
        if worth_tightening(count, k, _SPARE_AT_END if last else _SPARE):
            lists.starts[query + 1] = tighten(lists, bound, query, query * lists.room, count, k)


@step
def _guess_from_minima(state: ScanState, first: int, queries: int, logged: int) -> None:
    """Lower the limits before any key is appended: K minima, each over other points, are K keys."""
    bound, lists, log, k, n_points, groups = state
    width, full_blocks = groups * LANES, n_points // LANES
    for position in range(0, queries * width, LANES):
        store(log.minima, position, filled(load(log.keys, 0), math.inf))
    for entry in range(logged):
        tag = unsigned(log.tags[entry])
        block, slot = signed(tag // unsigned(TILE)), signed(tag % unsigned(TILE))
        if block < full_blocks:
            position = slot * width + (block & (groups - 1)) * LANES
            # Keys sort as their bits do. As floats they would get a masked store, which stalls.
            keys, lows = float_bits(load(log.keys, entry * LANES)), float_bits(load(log.minima, position))
            store(log.minima, position, from_bits(minimum(keys, lows)))
    for query in range(first, first + queries):
        if lists.radii[query] < 0:
            kth = kth_key(log.minima, (query - first) * width, width, k)
            lists.limits[query] = min(lists.limits[query], beyond(bound, kth, lists.sizes[query], 1.0))
