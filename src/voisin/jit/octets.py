"""Lanes of eight, on bare pointers: eight rows are moved, or eight cuts scored, at once.

Their arithmetic is that of ``lanes``. None of it is fused or reordered, so every host computes the
same bits.
"""

from __future__ import annotations

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from voisin.jit.host import AVX2, AVX512
from voisin.jit.lanes import INT32, INT64, Lanes, broadcast, call, primitive, registers, shuffle, suffix
from voisin.jit.load_store import compress_avx2

WIDTH = 8
_WHOLE, _REAL, _KEYS = (Lanes(kind, WIDTH) for kind in (types.int64, types.float64, types.int32))
# Floats from here to twice this are one apart, so their last 52 bits are an integer.
_UNIT_STEP = ir.VectorType(ir.DoubleType(), WIDTH)([2.0**52] * WIDTH)


def _vector(kind: Lanes) -> ir.VectorType:
    return ir.VectorType(kind.register.element, kind.count)


def _joined(builder: Any, parts: list[Any]) -> Any:
    while len(parts) > 1:
        both = ir.VectorType(INT32, 2 * parts[0].type.count)(list(range(2 * parts[0].type.count)))
        parts = [builder.shuffle_vector(*parts[i : i + 2], both) for i in range(0, len(parts), 2)]
    return parts[0]


def _in_registers(builder: Any, kind: Lanes, vector: Any) -> Any:
    parts = [shuffle(builder, vector, range(first, first + kind.width)) for first in kind.offsets]
    return cgutils.pack_array(builder, parts)


def _operation(typed: Any, emit: Any) -> Any:
    """A signature, and code in which each value of lanes is one LLVM vector, whatever the host."""

    def build(_: Any, builder: Any, __: Any, values: Any) -> Any:
        given = [
            _joined(builder, registers(builder, value)) if isinstance(kind, Lanes) else value
            for kind, value in zip(typed.args, values, strict=True)
        ]
        result, kind = emit(builder, *given), typed.return_type
        if isinstance(kind, types.UniTuple):
            return cgutils.pack_array(builder, [_in_registers(builder, kind.dtype, part) for part in result])
        return _in_registers(builder, kind, result) if isinstance(kind, Lanes) else result

    return typed, build


def _place(builder: Any, vector: Any, pointer: Any, offset: Any) -> Any:
    return builder.bitcast(builder.gep(pointer, [offset]), vector.as_pointer())


def _loader(count: int) -> Any:
    @primitive
    def load(_: Any, pointer: Any, offset: Any) -> Any:
        kind = Lanes(pointer.dtype, count)
        return _operation(
            kind(pointer, types.int64), lambda b, *at: b.load(_place(b, _vector(kind), *at), align=4)
        )

    return load


# Sixteen keys take the room of eight other numbers.
load, load_double = _loader(WIDTH), _loader(2 * WIDTH)


@primitive
def store(_: Any, pointer: Any, offset: Any, lanes: Any) -> Any:
    def emit(builder: Any, start: Any, place: Any, vector: Any) -> None:
        builder.store(vector, _place(builder, vector.type, start, place), align=4)

    return _operation(types.void(pointer, types.int64, Lanes(pointer.dtype, lanes.count)), emit)


@primitive
def store_picked(_: Any, pointer: Any, offset: Any, lanes: Any, mask: Any) -> Any:
    """Write side by side the integers that a mask picks. All eight places are overwritten."""

    def emit(builder: Any, start: Any, place: Any, vector: Any, picks: Any) -> None:
        if AVX512 or not AVX2:
            name = f"llvm.experimental.vector.compress.{suffix(vector.type)}"
            packed = call(builder, name, vector.type, vector, picks, vector.type(ir.Undefined))
            builder.store(packed, _place(builder, vector.type, start, place), align=4)
            return
        # For AVX2, LLVM would go lane by lane. A register holds eight 32-bit words.
        per_lane = lanes.dtype.bitwidth // 32
        words = builder.bitcast(vector, ir.VectorType(INT32, WIDTH * per_lane))
        for first in range(0, WIDTH * per_lane, 8):
            part = range(first, first + 8)
            chosen = builder.bitcast(
                shuffle(builder, picks, [word // per_lane for word in part]), ir.IntType(8)
            )
            chosen = builder.zext(chosen, INT64)
            packed = compress_avx2(builder, shuffle(builder, words, part), chosen)
            builder.store(packed, _place(builder, packed.type, start, place), align=4)
            place = builder.add(place, builder.udiv(builder.ctpop(chosen), INT64(per_lane)))

    return _operation(types.void(pointer, types.int64, Lanes(pointer.dtype, WIDTH), mask), emit)


def _each(builder: Any, pointer: Any) -> list[Any]:
    return [builder.load(builder.gep(pointer, [INT32(lane)])) for lane in range(WIDTH)]


@primitive
def gather_words(_: Any, pointer: Any, positions: Any, stride: Any) -> Any:
    """For each of eight positions in memory, the four bytes at ``position * stride``, aligned or not."""

    def emit(builder: Any, start: Any, listed: Any, step: Any) -> Any:
        words = _vector(_KEYS)(ir.Undefined)
        for lane, position in enumerate(_each(builder, listed)):
            place = _place(builder, INT32, start, builder.mul(builder.zext(position, INT64), step))
            words = builder.insert_element(words, builder.load(place, align=1), INT32(lane))
        return words

    return _operation(_KEYS(pointer, positions, types.int64), emit)


def _gatherer(fields: int) -> Any:
    def emit(builder: Any, listed: Any) -> Any:
        record = ir.VectorType(INT64, fields).as_pointer()
        places = [builder.inttoptr(place, record) for place in _each(builder, listed)]
        words = _joined(builder, [builder.load(place, align=8) for place in places])
        return [shuffle(builder, words, range(field, fields * WIDTH, fields)) for field in range(fields)]

    @primitive
    def gather(_: Any, addresses: Any) -> Any:
        return _operation(types.UniTuple(_WHOLE, fields)(addresses), emit)

    return gather


# For each of eight addresses in memory, the one or two 64-bit words there: a tuple of lanes, by word.
gather_one, gather_two = _gatherer(1), _gatherer(2)


@primitive
def splat(_: Any, number: Any) -> Any:
    """A number in every lane."""
    return _operation(Lanes(number, WIDTH)(number), lambda builder, value: broadcast(builder, value, WIDTH))


@primitive
def lane_numbers(_: Any) -> Any:
    return _operation(_WHOLE(), lambda _: _vector(_WHOLE)(list(range(WIDTH))))


@primitive
def first_lanes(_: Any, count: Any) -> Any:
    """A mask of the first ``count`` lanes."""

    def emit(builder: Any, limit: Any) -> Any:
        return builder.icmp_signed("<", _vector(_KEYS)(list(range(WIDTH))), broadcast(builder, limit, WIDTH))

    return _operation(Lanes(types.boolean, WIDTH)(types.int32), emit)


@primitive
def first_lane(_: Any, lanes: Any) -> Any:
    """The first lane in every lane."""
    return _operation(lanes(lanes), lambda builder, vector: shuffle(builder, vector, [0] * WIDTH))


@primitive
def sums_to_end(_: Any, lanes: Any) -> Any:
    """In each lane, the sum of the integers from it to the last."""

    def emit(builder: Any, sums: Any) -> Any:
        for gap in (1, 2, 4):
            later = _vector(_KEYS)(list(range(gap, gap + WIDTH)))
            sums = builder.add(sums, builder.shuffle_vector(sums, sums.type(None), later))
        return sums

    return _operation(lanes(lanes), emit)


@primitive
def widen(_: Any, keys: Any) -> Any:
    return _operation(_WHOLE(keys), lambda builder, vector: builder.sext(vector, _vector(_WHOLE)))


@primitive
def reinterpret(_: Any, value: Any) -> Any:
    """The bits of 64-bit floats as integers, or the reverse, in lanes or for one number."""
    in_lanes = isinstance(value, Lanes)
    other = _WHOLE if isinstance(value.dtype if in_lanes else value, types.Float) else _REAL
    kind, layout = (other, _vector(other)) if in_lanes else (other.dtype, other.register.element)
    return _operation(kind(value), lambda builder, given: builder.bitcast(given, layout))


@primitive
def to_float(_: Any, lanes: Any) -> Any:
    """Integers from 0 to 2**52 as floats. Before AVX-512, x86 has no vector instruction for it."""

    def emit(builder: Any, whole: Any) -> Any:
        raised = builder.or_(whole, builder.bitcast(_UNIT_STEP, whole.type))
        return builder.fsub(builder.bitcast(raised, _UNIT_STEP.type), _UNIT_STEP)

    return _operation(_REAL(lanes), emit)


@primitive
def to_whole(_: Any, lanes: Any) -> Any:
    """Floats from 0 to 2**52, rounded to integers."""

    def emit(builder: Any, real: Any) -> Any:
        raised = builder.bitcast(builder.fadd(real, _UNIT_STEP), _vector(_WHOLE))
        return builder.xor(raised, builder.bitcast(_UNIT_STEP, raised.type))

    return _operation(_WHOLE(lanes), emit)


@primitive
def bit_length(_: Any, word: Any) -> Any:
    return _operation(
        types.int64(types.int64), lambda b, bits: b.sub(INT64(64), b.ctlz(bits, cgutils.false_bit))
    )
