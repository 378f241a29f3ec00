"""Moves lanes to and from C-contiguous arrays.

A position counts elements from the start of the array, whatever its shape. No bound is checked.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numpy.typing import DTypeLike, NDArray

from voisin.jit.host import AVX2, AVX512, LANES
from voisin.jit.lanes import INT32, INT64, Lanes, broadcast, call, primitive, registers, suffix

QUARTET, OCTET = 4, 8
_LINE = 64
# Numba tests every signed index in case it counts from the end; an unsigned one costs nothing.
unsigned: Callable[[Any], int] = np.uint64  # type: ignore[assignment]
# Widens an element to the type of an index. Numba compiles a step again for each constant it is given,
# and this also stops a counter that starts at 0 from being one.
signed: Callable[[Any], int] = np.int64  # type: ignore[assignment]
# LLVM 22 took the alignment out of the arguments of masked loads and stores.
_ALIGNMENT = [INT32(1)] if binding.llvm_version_info < (22,) else []


def aligned(shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    """An empty array that starts on a cache line, since a load across two lines costs double."""
    raw = np.empty(math.prod(shape) * np.dtype(dtype).itemsize + _LINE, np.uint8)
    return np.ndarray(shape, dtype, raw, -raw.ctypes.data % _LINE)


def _address(context: Any, builder: Any, typed: Any, values: Any) -> Any:
    """The address that the first two arguments, an array and a position, stand for."""
    return builder.gep(context.make_array(typed.args[0])(context, builder, values[0]).data, [values[1]])


def _at(builder: Any, address: Any, offset: Any, vector: ir.VectorType) -> Any:
    return builder.bitcast(builder.gep(address, [offset]), vector.as_pointer())


def _before(builder: Any, count: Any, offset: int, width: int) -> Any:
    """The mask of the lanes, numbered from ``offset``, that come before ``count``."""
    numbers = ir.VectorType(INT32, width)(list(range(offset, offset + width)))
    return builder.icmp_signed("<", numbers, broadcast(builder, builder.trunc(count, INT32), width))


@primitive
def load(_: Any, array: Any, position: Any) -> Any:
    """LANES consecutive elements."""
    return _loading(array, Lanes(array.dtype))


@primitive
def load_quartet(_: Any, array: Any, position: Any) -> Any:
    """Four consecutive elements."""
    return _loading(array, Lanes(array.dtype, QUARTET))


def _loading(array: Any, lanes: Lanes) -> Any:
    def emit(context: Any, builder: Any, typed: Any, values: Any) -> Any:
        address = _address(context, builder, typed, values)
        places = [_at(builder, address, INT64(offset), lanes.register) for offset in lanes.offsets]
        return cgutils.pack_array(builder, [builder.load(place, align=1) for place in places])

    return lanes(array, types.intp), emit


@primitive
def load_tile(_: Any, array: Any, position: Any, count: Any) -> Any:
    """``count`` consecutive elements, each repeated in LANES lanes. The count must be a constant."""
    if not isinstance(count, types.IntegerLiteral):
        return None
    lanes = Lanes(array.dtype)

    def emit(context: Any, builder: Any, typed: Any, values: Any) -> Any:
        address = _address(context, builder, typed, values)
        scalars = [builder.load(builder.gep(address, [INT64(row)])) for row in range(count.literal_value)]
        rows = [broadcast(builder, scalar, lanes.width) for scalar in scalars]
        return cgutils.pack_array(builder, [row for row in rows for _ in lanes.offsets])

    return Lanes(array.dtype, count.literal_value * LANES)(array, types.intp, count), emit


@primitive
def load_octet(_: Any, array: Any, position: Any, count: Any) -> Any:
    """Eight elements as float64. Only the first ``count`` are read, and the rest are 0."""
    stored, wide = Lanes(array.dtype, OCTET), Lanes(types.float64, OCTET)

    def emit(context: Any, builder: Any, typed: Any, values: Any) -> Any:
        address, vector = _address(context, builder, typed, values), stored.register
        parts = []
        for offset in stored.offsets:
            place = _at(builder, address, INT64(offset), vector)
            mask = _before(builder, values[2], offset, stored.width)
            name = f"llvm.masked.load.{suffix(vector)}.p0"
            part = call(builder, name, vector, place, *_ALIGNMENT, mask, vector(None))
            parts.append(part if stored == wide else builder.fpext(part, wide.register))
        return cgutils.pack_array(builder, parts)

    return wide(array, types.intp, types.intp), emit


@primitive
def store(_: Any, array: Any, position: Any, lanes: Lanes) -> Any:
    """Write every lane."""

    def emit(context: Any, builder: Any, typed: Any, values: Any) -> None:
        address = _address(context, builder, typed, values)
        for offset, part in zip(lanes.offsets, registers(builder, values[2]), strict=True):
            builder.store(part, _at(builder, address, INT64(offset), part.type), align=1)

    return (types.void(array, types.intp, lanes), emit) if array.dtype == lanes.dtype else None


@primitive
def store_whole(_: Any, array: Any, position: Any, lanes: Lanes) -> Any:
    """Write lanes of floats that hold whole numbers to an array of narrow integers, keeping the low bits."""

    def emit(context: Any, builder: Any, typed: Any, values: Any) -> None:
        address = _address(context, builder, typed, values)
        narrow = ir.VectorType(ir.IntType(array.dtype.bitwidth), lanes.width)
        for offset, part in zip(lanes.offsets, registers(builder, values[2]), strict=True):
            whole = builder.trunc(builder.fptosi(part, ir.VectorType(INT32, lanes.width)), narrow)
            builder.store(whole, _at(builder, address, INT64(offset), narrow), align=1)

    return types.void(array, types.intp, lanes), emit


@primitive
def store_one(_: Any, array: Any, position: Any, value: Any) -> Any:
    """Write one element, in a way that LLVM will not merge into a scatter, which is slower."""

    def emit(context: Any, builder: Any, typed: Any, values: Any) -> None:
        address = _address(context, builder, typed, values)
        builder.store_atomic(values[2], address, "unordered", array.dtype.bitwidth // 8)

    return types.void(array, types.intp, array.dtype), emit


@primitive
def store_first(_: Any, array: Any, position: Any, lanes: Lanes, count: Any) -> Any:
    """Write the first ``count`` lanes, and touch nothing after them."""

    def emit(context: Any, builder: Any, typed: Any, values: Any) -> None:
        address = _address(context, builder, typed, values)
        for offset, part in zip(lanes.offsets, registers(builder, values[2]), strict=True):
            place = _at(builder, address, INT64(offset), part.type)
            mask = _before(builder, values[3], offset, lanes.width)
            call(
                builder,
                f"llvm.masked.store.{suffix(part.type)}.p0",
                ir.VoidType(),
                part,
                place,
                *_ALIGNMENT,
                mask,
            )

    return (types.void(array, types.intp, lanes, types.intp), emit) if array.dtype == lanes.dtype else None


@primitive
def store_chosen(_: Any, array: Any, position: Any, lanes: Lanes, chosen: Any) -> Any:
    """Write side by side the lanes whose bits are set. Up to LANES elements are overwritten."""

    def emit(context: Any, builder: Any, typed: Any, values: Any) -> None:
        address, written = _address(context, builder, typed, values), INT64(0)
        for offset, part in zip(lanes.offsets, registers(builder, values[2]), strict=True):
            chosen = builder.and_(builder.lshr(values[3], INT64(offset)), INT64(2**lanes.width - 1))
            _compress(builder, part, chosen, builder.gep(address, [written]))
            written = builder.add(written, builder.ctpop(chosen))

    return (types.void(array, types.intp, lanes, types.int64), emit) if array.dtype == lanes.dtype else None


def _compress(builder: Any, part: Any, chosen: Any, address: Any) -> None:
    vector = part.type
    if AVX2 and vector.element != ir.DoubleType():
        numbers = ir.VectorType(INT32, vector.count)
        packed = (_compress_avx512 if AVX512 else compress_avx2)(
            builder, builder.bitcast(part, numbers), chosen
        )
        builder.store(packed, builder.bitcast(address, numbers.as_pointer()), align=1)
        return
    # Without a branch: write every lane, and move on only after a chosen one.
    for lane in range(vector.count):
        builder.store(builder.extract_element(part, INT32(lane)), address)
        address = builder.gep(address, [builder.and_(builder.lshr(chosen, INT64(lane)), INT64(1))])


def _compress_avx512(builder: Any, part: Any, chosen: Any) -> Any:
    mask = builder.bitcast(builder.trunc(chosen, ir.IntType(16)), ir.VectorType(ir.IntType(1), 16))
    # Merging into the source avoids a false dependency that the zeroing form has on AMD processors.
    return call(builder, "llvm.x86.avx512.mask.compress.v16i32", part.type, part, part, mask)


def compress_avx2(builder: Any, part: Any, chosen: Any) -> Any:
    """Permute by a table that lists, for each mask, its set lanes first."""
    orders = bytearray(
        lane for mask in range(256) for lane in sorted(range(8), key=lambda lane: ~mask >> lane & 1)
    )
    table = builder.module.globals.get("compress_orders") or cgutils.global_constant(
        builder, "compress_orders", cgutils.make_bytearray(orders)
    )
    row = builder.gep(builder.bitcast(table, ir.VectorType(ir.IntType(8), 8).as_pointer()), [chosen])
    return call(
        builder, "llvm.x86.avx2.permd", part.type, part, builder.zext(builder.load(row, align=1), part.type)
    )


@primitive
def prefetch(_: Any, array: Any, position: Any) -> Any:
    """Start to bring an element into the cache. Any position is safe."""

    def emit(context: Any, builder: Any, typed: Any, values: Any) -> None:
        address = builder.bitcast(_address(context, builder, typed, values), cgutils.voidptr_t)
        call(builder, "llvm.prefetch.p0", ir.VoidType(), address, INT32(0), INT32(3), INT32(1))

    return types.void(array, types.intp), emit
