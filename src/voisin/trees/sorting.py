"""A sort of distinct integers that takes no branch on their values."""

from __future__ import annotations

from typing import Any

from voisin.simd.lanes import where
from voisin.trees.octets import WIDTH, load, splat, store
from voisin.trees.pointers import either, keep_rolled, local
from voisin.trees.steps import step

# Up to this many items, counting the smaller ones is faster than merging.
_RUN = 64


@step
def sort(items: Any, spare: Any, count: int) -> Any:
    """Return whichever of the two arrays ends up sorted. Each has room for a vector more than ``count``."""
    for start in range(0, count, _RUN):
        _place_by_count(items, spare, start, min(start + _RUN, count))
    run = _RUN
    while run < count:
        items, spare = spare, items
        for start in range(0, count, 2 * run):
            _merge(items, spare, start, min(start + run, count), min(start + 2 * run, count))
        run *= 2
    return spare


@step
def _place_by_count(items: Any, placed: Any, start: int, stop: int) -> None:
    places = local(WIDTH)
    for first in range(start, stop, WIDTH):
        block, place = load(items, first), splat(start)
        for i in range(start, stop):
            keep_rolled()
            place = where(block > items[i], place + 1, place)
        store(places, 0, place)
        for lane in range(min(WIDTH, stop - first)):
            keep_rolled()
            placed[places[lane]] = items[first + lane]


@step
def _merge(items: Any, merged: Any, start: int, middle: int, stop: int) -> None:
    left, right = start, middle
    for place in range(start, stop):
        keep_rolled()
        from_left = (right == stop) | ((left < middle) & (items[left] < items[right]))
        merged[place] = either(from_left, items[left], items[right])
        left, right = left + from_left, right + 1 - from_left
