"""Moves lanes to and from memory, which is a C-contiguous array or a bare pointer.

A position counts elements from the start, whatever the shape. No bound is checked. A pointer also spares
the test for a negative index on single elements, but its caller must keep the array alive.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import models, register_model
from numpy.typing import DTypeLike, NDArray

from voisin.jit.host import AVX2, AVX512, LANES, REGISTER
from voisin.jit.lanes import (
    INT32,
    INT64,
    Lanes,
    broadcast,
    call,
    constant,
    joined,
    parted,
    primitive,
    registers,
    shuffle,
    suffix,
)

QUARTET, OCTET = 4, 8
CACHE_LINE = 64
# Numba tests every signed index in case it counts from the end; an unsigned one costs nothing.
unsigned: Callable[[Any], int] = np.uint64  # type: ignore[assignment]
# Widens an element to the type of an index.
signed: Callable[[Any], int] = np.int64  # type: ignore[assignment]
# LLVM 22 took the alignment out of the arguments of masked loads and stores.
_ALIGNMENT = [INT32(1)] if binding.llvm_version_info < (22,) else []


def aligned(shape: tuple[int, ...], dtype: DTypeLike, zeroed: bool = False) -> NDArray[Any]:
    """A new array that starts on a cache line, since a load across two lines costs double."""
    raw = (np.zeros if zeroed else np.empty)(
        math.prod(shape) * np.dtype(dtype).itemsize + CACHE_LINE, np.uint8
    )
    return np.ndarray(shape, dtype, raw, -raw.ctypes.data % CACHE_LINE)


def start_of(array: Any) -> int:
    """An array's address, in Python. Given the array, a kernel is compiled again if it is read-only."""
    start: int = array.ctypes.data
    return start


def _first(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    """An array as a pointer to its first element, and anything else as it is."""
    return context.make_array(kind)(context, builder, value).data if isinstance(kind, types.Array) else value


def _address(context: Any, builder: Any, typed: Any, values: Any) -> Any:
    """The address that the first two arguments, memory and a position, stand for."""
    return builder.gep(_first(context, builder, typed.args[0], values[0]), [values[1]])


def _at(builder: Any, address: Any, offset: Any, kind: ir.Type) -> Any:
    return builder.bitcast(builder.gep(address, [offset]), kind.as_pointer())


def _before(builder: Any, count: Any, offset: int, width: int) -> Any:
    """The mask of the lanes, numbered from ``offset``, that come before ``count``."""
    numbers = ir.VectorType(INT32, width)(list(range(offset, offset + width)))
    return builder.icmp_signed("<", numbers, broadcast(builder, builder.trunc(count, INT32), width))


class _PointerTuple(types.NamedTuple):
    """A step is given it whole. Numba would pass dozens of fields one by one, which is slow to compile."""


@register_model(_PointerTuple)
class _PointerTupleModel(models.PrimitiveModel):
    def __init__(self, manager: Any, fields: _PointerTuple) -> None:
        members = [manager.lookup(field).get_value_type() for field in fields]
        super().__init__(manager, fields, ir.LiteralStructType(members))


@primitive
def pointers(_: Any, arrays: Any) -> Any:
    """The same named tuple, with a pointer in place of each array."""
    kinds = [types.CPointer(kind.dtype) if isinstance(kind, types.Array) else kind for kind in arrays]
    result = _PointerTuple(kinds, arrays.instance_class)

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        fields = zip(arrays, cgutils.unpack_tuple(builder, values[0]), strict=True)
        return context.make_tuple(builder, result, [_first(context, builder, *field) for field in fields])

    return result(arrays), emit


@primitive
def address(_: Any, array: Any) -> Any:
    """The address of the first element, as an integer."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.ptrtoint(_first(context, builder, array, values[0]), INT64)

    return types.int64(array), emit


@primitive
def at(_: Any, place: Any, kind: Any) -> Any:
    """A pointer to numbers of one kind, at an address."""
    result = types.CPointer(kind.instance_type)

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.inttoptr(values[0], context.get_value_type(result))

    return result(types.int64, kind), emit


@primitive
def ahead(_: Any, array: Any, position: Any) -> Any:
    """A pointer to the element at a position."""
    return types.CPointer(array.dtype)(array, types.intp), _address


@primitive
def local(_: Any, count: Any) -> Any:
    """A pointer to a constant number of int64 on the stack."""

    def emit(_: Any, builder: Any, *__: Any) -> Any:
        return cgutils.alloca_once(builder, INT64, size=constant(count))

    return (types.CPointer(types.int64)(count), emit) if constant(count) else None


@primitive
def load(_: Any, array: Any, position: Any, count: Any = None) -> Any:
    """Consecutive elements: LANES of them, unless a count is given."""
    count = count or types.none
    lanes = Lanes(array.dtype, constant(count, LANES))
    return (lanes(array, types.intp, count), _load) if lanes.count else None


@primitive
def load_quartet(_: Any, array: Any, position: Any) -> Any:
    """Four consecutive elements."""
    return Lanes(array.dtype, QUARTET)(array, types.intp), _load


def _load(context: Any, builder: Any, typed: Any, values: Any) -> Any:
    address, lanes = _address(context, builder, typed, values), typed.return_type
    places = [_at(builder, address, INT64(offset), lanes.register) for offset in lanes.offsets]
    return cgutils.pack_array(builder, [builder.load(place, align=1) for place in places])


@primitive
def load_tile(_: Any, array: Any, position: Any, count: Any) -> Any:
    """``count`` consecutive elements, each repeated in LANES lanes. The count must be a constant."""
    if not constant(count):
        return None
    lanes = Lanes(array.dtype)

    def emit(context: Any, builder: Any, typed: Any, values: Any) -> Any:
        address = _address(context, builder, typed, values)
        scalars = [builder.load(builder.gep(address, [INT64(row)])) for row in range(constant(count))]
        rows = [broadcast(builder, scalar, lanes.width) for scalar in scalars]
        return cgutils.pack_array(builder, [row for row in rows for _ in lanes.offsets])

    return Lanes(array.dtype, constant(count) * LANES)(array, types.intp, count), emit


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
def gather_words(_: Any, array: Any, positions: Any, stride: Any) -> Any:
    """For each of the eight positions at a pointer, the four bytes at ``position * stride``, as int32."""
    lanes = Lanes(types.int32, OCTET)

    def emit(_: Any, builder: Any, __: Any, values: Any) -> Any:
        words = ir.VectorType(INT32, OCTET)(ir.Undefined)
        for lane, position in enumerate(_each(builder, values[1])):
            place = _at(builder, values[0], builder.mul(builder.zext(position, INT64), values[2]), INT32)
            words = builder.insert_element(words, builder.load(place, align=1), INT32(lane))
        return parted(builder, words, lanes)

    return lanes(array, positions, types.int64), emit


@primitive
def gather_records(_: Any, addresses: Any, length: Any) -> Any:
    """For each of the eight addresses at a pointer, the ``length`` int64 there, as lanes by field."""
    lanes, fields = Lanes(types.int64, OCTET), constant(length)

    def emit(_: Any, builder: Any, __: Any, values: Any) -> Any:
        record = ir.VectorType(INT64, fields).as_pointer()
        places = [builder.inttoptr(place, record) for place in _each(builder, values[0])]
        words = joined(builder, [builder.load(place, align=8) for place in places])
        by_field = [shuffle(builder, words, range(field, fields * OCTET, fields)) for field in range(fields)]
        return cgutils.pack_array(builder, [parted(builder, vector, lanes) for vector in by_field])

    return (types.UniTuple(lanes, fields)(addresses, length), emit) if fields else None


def _each(builder: Any, pointer: Any) -> list[Any]:
    return [builder.load(builder.gep(pointer, [INT32(lane)])) for lane in range(OCTET)]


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
def store_word(_: Any, array: Any, position: Any, word: Any) -> Any:
    """Write an int32 over four bytes, aligned or not."""

    def emit(context: Any, builder: Any, typed: Any, values: Any) -> None:
        place = builder.bitcast(_address(context, builder, typed, values), INT32.as_pointer())
        builder.store(values[2], place, align=1)

    return types.void(array, types.intp, types.int32), emit


@primitive
def store_first(_: Any, array: Any, position: Any, lanes: Lanes, count: Any) -> Any:
    """Write the first ``count`` lanes, and touch nothing after them."""

    def emit(context: Any, builder: Any, typed: Any, values: Any) -> None:
        address = _address(context, builder, typed, values)
        for offset, part in zip(lanes.offsets, registers(builder, values[2]), strict=True):
            place = _at(builder, address, INT64(offset), part.type)
            mask = _before(builder, values[3], offset, lanes.width)
            name = f"llvm.masked.store.{suffix(part.type)}.p0"
            call(builder, name, ir.VoidType(), part, place, *_ALIGNMENT, mask)

    return (types.void(array, types.intp, lanes, types.intp), emit) if array.dtype == lanes.dtype else None


@primitive
def store_chosen(_: Any, array: Any, position: Any, lanes: Lanes, chosen: Any) -> Any:
    """Write side by side the lanes whose bits are set. As many elements as lanes may be overwritten."""
    # The lanes that one instruction packs.
    each = min(lanes.width, REGISTER * 32 // lanes.dtype.bitwidth)
    compress = _compress_avx512 if AVX512 else _compress_avx2
    if not AVX2 or lanes.count < OCTET:
        compress = _compress_portably

    def emit(context: Any, builder: Any, typed: Any, values: Any) -> None:
        address, parts = _address(context, builder, typed, values), registers(builder, values[2])
        for first in range(0, lanes.count, each):
            register, lane = divmod(first, lanes.width)
            chosen = builder.and_(builder.lshr(values[3], INT64(first)), INT64(2**each - 1))
            compress(builder, shuffle(builder, parts[register], range(lane, lane + each)), chosen, address)
            address = builder.gep(address, [builder.ctpop(chosen)])

    return (types.void(array, types.intp, lanes, types.int64), emit) if array.dtype == lanes.dtype else None


def _compress_portably(builder: Any, part: Any, chosen: Any, address: Any) -> None:
    """Without a branch: write every lane, and move on only after a chosen one."""
    for lane in range(part.type.count):
        builder.store(builder.extract_element(part, INT32(lane)), address)
        address = builder.gep(address, [builder.and_(builder.lshr(chosen, INT64(lane)), INT64(1))])


def _compress_avx512(builder: Any, part: Any, chosen: Any, address: Any) -> None:
    count = part.type.count
    mask = builder.bitcast(builder.trunc(chosen, ir.IntType(count)), ir.VectorType(ir.IntType(1), count))
    # Merging into the source avoids a false dependency that the zeroing form has on AMD processors.
    packed = call(builder, f"llvm.x86.avx512.mask.compress.{suffix(part.type)}", part.type, part, part, mask)
    builder.store(packed, builder.bitcast(address, part.type.as_pointer()), align=1)


def _compress_avx2(builder: Any, part: Any, chosen: Any, address: Any) -> None:
    """Permute a register's eight words by a table that lists, for each mask, those of set lanes first."""
    count, words = part.type.count, ir.VectorType(INT32, 8)
    orders = bytearray(
        word
        for mask in range(2**count)
        for word in sorted(range(8), key=lambda word: ~mask >> word * count // 8 & 1)
    )
    name = f"compress_orders_{count}"
    table = builder.module.globals.get(name) or cgutils.global_constant(
        builder, name, cgutils.make_bytearray(orders)
    )
    row = builder.gep(builder.bitcast(table, ir.VectorType(ir.IntType(8), 8).as_pointer()), [chosen])
    order = builder.zext(builder.load(row, align=1), words)
    packed = call(builder, "llvm.x86.avx2.permd", words, builder.bitcast(part, words), order)
    builder.store(packed, builder.bitcast(address, words.as_pointer()), align=1)


@primitive
def prefetch(_: Any, array: Any, position: Any, level: Any = None) -> Any:
    """Start to bring an element into the cache, at level 1 unless one is given. Any position is safe."""
    level = level or types.none

    def emit(context: Any, builder: Any, typed: Any, values: Any) -> None:
        address = builder.bitcast(_address(context, builder, typed, values), cgutils.voidptr_t)
        reading, locality, data = INT32(0), INT32(4 - constant(level, 1)), INT32(1)
        call(builder, "llvm.prefetch.p0", ir.VoidType(), address, reading, locality, data)

    return (types.void(array, types.intp, level), emit) if constant(level, 1) else None
