"""Operations that combine the lanes of one value, and the bit counts that go with masks."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types

from voisin.simd.lanes import INT32, INT64, Lanes, add, maximum, minimum, primitive, registers, shuffle


def _reduction(combine: Callable[..., Any]) -> Any:
    """Combine the upper half of the lanes with the lower until one is left: the same order on any host."""

    def define(_: Any, lanes: Lanes) -> Any:
        def emit(_: Any, builder: Any, __: Any, values: Any) -> Any:
            parts = registers(builder, values[0])
            while half := len(parts) // 2:
                parts = [combine(builder, parts[i], parts[half + i]) for i in range(half)]
            left = parts[0]
            while half := left.type.count // 2:
                upper = shuffle(builder, left, range(half, 2 * half))
                left = combine(builder, shuffle(builder, left, range(half)), upper)
            return builder.extract_element(left, INT32(0))

        return lanes.dtype(lanes), emit

    return primitive(define)


lane_sum = _reduction(add)
lowest = _reduction(minimum)
highest = _reduction(maximum)


@primitive
def bits(_: Any, mask: Lanes) -> Any:
    """A mask as an integer, with lane 0 in the lowest bit."""

    def emit(_: Any, builder: Any, __: Any, values: Any) -> Any:
        parts = registers(builder, values[0])
        while len(parts) > 1:
            width = 2 * parts[0].type.count
            order = ir.VectorType(INT32, width)(list(range(width)))
            parts = [builder.shuffle_vector(*parts[i : i + 2], order) for i in range(0, len(parts), 2)]
        return builder.zext(builder.bitcast(parts[0], ir.IntType(mask.count)), INT64)

    return types.int64(mask), emit


@primitive
def any_lane(_: Any, mask: Lanes) -> Any:
    """Whether a lane is true. Without AVX-512, this is much cheaper than ``bits``."""

    def emit(_: Any, builder: Any, __: Any, values: Any) -> Any:
        either, word = functools.reduce(builder.or_, registers(builder, values[0])), ir.IntType(mask.width)
        return builder.icmp_unsigned("!=", builder.bitcast(either, word), word(0))

    return types.boolean(mask), emit


@primitive
def count_bits(_: Any, word: Any) -> Any:
    """The number of bits set."""
    return types.int64(types.int64), lambda _, builder, __, values: builder.ctpop(values[0])


@primitive
def first_bit(_: Any, word: Any) -> Any:
    """The position of the lowest bit set, or 64."""
    return types.int64(types.int64), lambda _, builder, __, values: builder.cttz(values[0], ir.IntType(1)(0))
