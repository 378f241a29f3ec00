"""Numbers the distinct strings of bytes in a buffer, in the order in which they first come."""

from __future__ import annotations

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numpy.typing import NDArray

from voisin.jit.compiling import kernel, step
from voisin.jit.lanes import primitive

Positions = NDArray[np.intp]

_WORD = 8
# 2⁶⁴ over the golden ratio, as in Knuth's multiplicative hashing.
_SCATTER = np.uint64(0x9E3779B97F4A7C15)
_ONES = np.uint64(2**64 - 1)


def distinct_strings(data: NDArray[np.uint8], ends: NDArray[np.int64]) -> tuple[Positions, NDArray[np.int32]]:
    """String i is ``data[ends[i] : ends[i + 1]]``. Returns the first of each kind, and every number."""
    count = len(ends) - 1
    data, ends = (data if len(data) >= _WORD else np.pad(data, (0, _WORD))).view(), ends.view()
    # One type, whether or not the buffers could be written.
    data.flags.writeable = ends.flags.writeable = False
    bits = (2 * count + 1).bit_length()
    # Pages that no string touches cost nothing.
    slots, firsts, codes = np.zeros(1 << bits, np.uint32), np.empty(count, np.intp), np.empty(count, np.int32)
    found = _number(data, ends, np.uint64(64 - bits), slots, np.empty((count, 2), np.uint64), firsts, codes)
    return firsts[:found], codes


@kernel
def _number(
    data: NDArray[np.uint8],
    ends: NDArray[np.int64],
    shift: np.uint64,
    slots: NDArray[np.uint32],
    heads: NDArray[np.uint64],
    firsts: Positions,
    codes: NDArray[np.int32],
) -> int:
    """Open addressing. A slot holds a string's number plus 1, and ``heads`` its first word and length."""
    count = 0
    for row in range(len(codes)):
        start, length = ends[np.uint64(row)], ends[np.uint64(row + 1)] - ends[np.uint64(row)]
        head, last = _head(data, start, length), length - _WORD
        key = (head + np.uint64(length)) * _SCATTER
        # The last word of a long string overlaps the one before it.
        done = 0
        while done < last:
            done = min(done + _WORD, last)
            key = (key ^ (key >> np.uint64(32)) ^ _load_word(data, start + done)) * _SCATTER
        slot = key >> shift
        while True:
            if slots[slot] == 0:
                firsts[count], heads[count, 0], heads[count, 1] = row, head, length
                count += 1
                slots[slot] = count
            code = np.uint64(slots[slot] - 1)
            gaps = (heads[code, 0] ^ head) | (heads[code, 1] ^ np.uint64(length))
            done = last if gaps else 0
            while done < last:
                done = min(done + _WORD, last)
                gaps |= _load_word(data, ends[np.uint64(firsts[code])] + done) ^ _load_word(
                    data, start + done
                )
            if not gaps:
                break
            slot = (slot + np.uint64(1)) & np.uint64(len(slots) - 1)
        codes[row] = code
    return count


@step
def _head(data: NDArray[np.uint8], start: int, length: int) -> Any:
    """The first eight bytes, or fewer. Near the end of the buffer, the load starts earlier."""
    if length == 0:
        return np.uint64(0)
    place = min(start, len(data) - _WORD)
    word = _load_word(data, place) >> np.uint64(8 * (start - place))
    return word & (_ONES >> np.uint64(64 - 8 * min(length, _WORD)))


@primitive
def _load_word(_: Any, data: Any, position: Any) -> Any:
    """Eight bytes from any address. The first is the lowest, on every processor that Numba supports."""

    def emit(context: Any, builder: Any, typed: Any, values: Any) -> Any:
        first = context.make_array(typed.args[0])(context, builder, values[0]).data
        address = builder.bitcast(builder.gep(first, [values[1]]), ir.IntType(64).as_pointer())
        return builder.load(address, align=1)

    return types.uint64(data, types.intp), emit
