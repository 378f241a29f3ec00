"""The Lanes type, what is done to each lane, what combines lanes, and what reads masks and bits.

A value is a list of registers, so it may be wider than the hardware. In any operation a scalar
stands for itself in every lane, and a narrower value repeats to the width of a wider one.
Comparisons give lanes of booleans, which are false for NaN. Nothing is fused or reordered unless it
says so, and so every processor computes the same bits. A count of lanes must be a constant.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from voisin.jit.cache import note_sources
from voisin.jit.host import AVX512, LANES, REGISTER

INT32 = ir.IntType(32)
INT64 = ir.IntType(64)
_ELEMENTS = {
    types.boolean: ir.IntType(1),
    types.uint8: ir.IntType(8),
    types.int32: INT32,
    types.int64: INT64,
    types.float32: ir.FloatType(),
    types.float64: ir.DoubleType(),
}
# Floats from here to twice this are one apart, so their last 52 bits are an integer.
_UNIT_STEP = 2.0**52


class Lanes(types.Type):
    """``count`` numbers of one type."""

    def __init__(self, dtype: Any, count: int = LANES) -> None:
        self.dtype = dtype
        self.count = count
        self.width = min(count, REGISTER)
        super().__init__(f"Lanes({dtype}, {count})")

    def __call__(self, *arguments: Any) -> Any:
        """The signature of an operation that returns this type."""
        return super().__call__(*arguments)

    @property
    def register(self) -> ir.VectorType:
        return ir.VectorType(_ELEMENTS[self.dtype], self.width)

    @property
    def offsets(self) -> range:
        """The first lane of each register."""
        return range(0, self.count, self.width)


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        super().__init__(manager, lanes, ir.ArrayType(lanes.register, len(lanes.offsets)))


def primitive(define: Callable[..., Any]) -> Any:
    """An operation for kernels. ``define`` takes a typing context and the types of the arguments, and
    returns the signature and the function that writes the LLVM code."""
    note_sources(define)
    return intrinsic(define)


def call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    """Call one of LLVM's own functions."""
    shape = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, shape, name), arguments)


def suffix(vector: ir.VectorType) -> str:
    """How LLVM names a vector type in the names of its functions."""
    return f"v{vector.count}{vector.element.intrinsic_name}"


def shuffle(builder: Any, register: Any, order: Sequence[int]) -> Any:
    return builder.shuffle_vector(register, register, ir.VectorType(INT32, len(order))(list(order)))


def broadcast(builder: Any, scalar: Any, width: int) -> Any:
    single = builder.insert_element(ir.VectorType(scalar.type, 1)(ir.Undefined), scalar, INT32(0))
    return shuffle(builder, single, [0] * width)


def registers(builder: Any, value: Any) -> list[Any]:
    return cgutils.unpack_tuple(builder, value, value.type.count)


def joined(builder: Any, parts: list[Any]) -> Any:
    """Registers end to end, as one LLVM vector."""
    while len(parts) > 1:
        both = ir.VectorType(INT32, 2 * parts[0].type.count)(list(range(2 * parts[0].type.count)))
        parts = [builder.shuffle_vector(*parts[i : i + 2], both) for i in range(0, len(parts), 2)]
    return parts[0]


def parted(builder: Any, vector: Any, lanes: Lanes) -> Any:
    """One LLVM vector as a value of this type."""
    parts = [shuffle(builder, vector, range(first, first + lanes.width)) for first in lanes.offsets]
    return cgutils.pack_array(builder, parts)


def constant(given: Any, default: int = 0) -> int:
    """The value of an argument that must be a constant, or ``default`` if it was left out.

    It is 0 on Numba's first try, which hides constants. A primitive then returns None, and is asked again.
    """
    return default if given is types.none else getattr(given, "literal_value", 0)


def _widened(context: Any, builder: Any, value: Any, given: Any, wanted: Lanes) -> list[Any]:
    if isinstance(given, Lanes):
        return registers(builder, value) * (wanted.count // given.count)
    scalar = context.cast(builder, value, given, wanted.dtype)
    return [broadcast(builder, scalar, wanted.width)] * len(wanted.offsets)


def _common(operands: Sequence[Any]) -> Lanes | None:
    """The type to which operands are widened. A mask decides it only if all the lanes are masks."""
    lanes = [operand for operand in operands if isinstance(operand, Lanes)]
    numbers = {operand.dtype for operand in lanes} - {types.boolean} or {types.boolean}
    if not lanes or len(numbers) > 1:
        return None
    return Lanes(numbers.pop(), max(operand.count for operand in lanes))


def _lanewise(function: Any, arity: int, emit: Callable[..., Any], gives: Any = None) -> Any:
    """Make ``function`` apply ``emit(builder, *registers)`` to lanes, inside kernels."""

    def result(*operands: Any) -> Lanes | None:
        common = _common(operands)
        return common and Lanes(gives or common.dtype, common.count)

    def lower(context: Any, builder: Any, typed: Any, values: Any) -> Any:
        common = _common(typed.args)
        assert common is not None
        operands = [
            _widened(context, builder, value, given, common)
            for value, given in zip(values, typed.args, strict=True)
        ]
        return cgutils.pack_array(builder, [emit(builder, *each) for each in zip(*operands, strict=True)])

    # Numba reads the number of arguments from the typing function.
    typers: dict[int, Any] = {
        1: lambda a: result(a),
        2: lambda a, b: result(a, b),
        3: lambda a, b, c: result(a, b, c),
    }
    type_callable(function)(lambda _: typers[arity])
    lower_builtin(function, Lanes, *[types.Any] * (arity - 1))(lower)
    if arity == 2:
        lower_builtin(function, types.Number, Lanes)(lower)
    return function


def _function(arity: int, gives: Any = None) -> Callable[[Callable[..., Any]], Any]:
    return lambda emit: _lanewise(emit, arity, emit, gives)


def _whole(register: Any) -> bool:
    return isinstance(register.type.element, ir.IntType)


def _arithmetic(name: str) -> Callable[..., Any]:
    return lambda builder, a, b: getattr(builder, name if _whole(a) else f"f{name}")(a, b)


def _comparison(symbol: str) -> Callable[..., Any]:
    return lambda builder, a, b: (builder.icmp_signed if _whole(a) else builder.fcmp_ordered)(symbol, a, b)


def _unary(name: str) -> Callable[..., Any]:
    return lambda builder, a: call(builder, f"llvm.{name}.{suffix(a.type)}", a.type, a)


add = _arithmetic("add")
_lanewise(operator.add, 2, add)
_lanewise(operator.sub, 2, _arithmetic("sub"))
_lanewise(operator.mul, 2, _arithmetic("mul"))
_lanewise(operator.truediv, 2, ir.IRBuilder.fdiv)
_lanewise(operator.and_, 2, ir.IRBuilder.and_)
_lanewise(operator.or_, 2, ir.IRBuilder.or_)
_lanewise(operator.xor, 2, ir.IRBuilder.xor)
_lanewise(operator.lshift, 2, ir.IRBuilder.shl)
_lanewise(operator.rshift, 2, ir.IRBuilder.ashr)
_lanewise(operator.neg, 1, ir.IRBuilder.fneg)
_lanewise(abs, 1, _unary("fabs"))
_lanewise(operator.lt, 2, _comparison("<"), types.boolean)
_lanewise(operator.le, 2, _comparison("<="), types.boolean)
_lanewise(operator.gt, 2, _comparison(">"), types.boolean)
_lanewise(operator.ge, 2, _comparison(">="), types.boolean)
_lanewise(operator.eq, 2, _comparison("=="), types.boolean)


@_function(1)
def floor(builder: Any, a: Any) -> Any:
    """Round down."""
    return _unary("floor")(builder, a)


@_function(1)
def rounded(builder: Any, a: Any) -> Any:
    """Round to the nearest whole number."""
    return _unary("rint")(builder, a)


@_function(1)
def square_root(builder: Any, a: Any) -> Any:
    return _unary("sqrt")(builder, a)


@_function(2)
def minimum(builder: Any, a: Any, b: Any) -> Any:
    """The smaller; ``b`` if either is NaN."""
    return builder.select(_comparison("<")(builder, a, b), a, b)


@_function(2)
def maximum(builder: Any, a: Any, b: Any) -> Any:
    """The larger; ``b`` if either is NaN."""
    return builder.select(_comparison(">")(builder, a, b), a, b)


@_function(3)
def where(builder: Any, mask: Any, a: Any, b: Any) -> Any:
    """``a`` where the mask is true, and ``b`` elsewhere. One of the two must be lanes."""
    return builder.select(mask, a, b)


@_function(3)
def multiply_add(builder: Any, a: Any, b: Any, c: Any) -> Any:
    """``a * b + c``. In float64 it is rounded once everywhere, by the C library if the processor cannot.

    Float32 only shortlists, so it is rounded in whichever way is faster.
    """
    name = "fma" if a.type.element == ir.DoubleType() else "fmuladd"
    return call(builder, f"llvm.{name}.{suffix(a.type)}", a.type, a, b, c)


@_function(3)
def dot_pairs(builder: Any, a: Any, b: Any, c: Any) -> Any:
    """``c`` plus the dot product of the two int16 that each int32 of ``a`` and ``b`` holds. Needs AVX2."""
    halves = ir.VectorType(ir.IntType(16), 2 * a.type.count)
    name = "llvm.x86.avx512.pmaddw.d.512" if AVX512 else "llvm.x86.avx2.pmadd.wd"
    return builder.add(c, call(builder, name, a.type, builder.bitcast(a, halves), builder.bitcast(b, halves)))


@_function(3)
def dot_bytes(builder: Any, a: Any, b: Any, c: Any) -> Any:
    """The same for four bytes, unsigned in ``a`` and signed in ``b``. Needs BYTE_DOTS."""
    return call(builder, f"llvm.x86.avx512.vpdpbusd.{32 * a.type.count}", a.type, c, a, b)


@_function(3)
def dot_byte_pairs(builder: Any, a: Any, b: Any, c: Any) -> Any:
    """The same, added two by two to the two int16 of ``c``, which must not overflow. Needs AVX2."""
    halves, quarters = (ir.VectorType(ir.IntType(32 // n), n * a.type.count) for n in (2, 4))
    name = "llvm.x86.avx512.pmaddubs.w.512" if AVX512 else "llvm.x86.avx2.pmadd.ub.sw"
    pairs = call(builder, name, halves, builder.bitcast(a, quarters), builder.bitcast(b, quarters))
    return builder.bitcast(builder.add(builder.bitcast(c, halves), pairs), a.type)


def _byte_comparison(symbol: str) -> Any:
    def emit(builder: Any, a: Any, b: Any) -> Any:
        quarters = ir.VectorType(ir.IntType(8), 4 * a.type.count)
        mask = builder.icmp_unsigned(symbol, builder.bitcast(a, quarters), builder.bitcast(b, quarters))
        return builder.bitcast(builder.sext(mask, quarters), a.type)

    return emit


@_function(2)
def equal_bytes(builder: Any, a: Any, b: Any) -> Any:
    """Of the four bytes in each int32, those that are equal in ``a`` and ``b`` become 255, and the rest 0."""
    return _byte_comparison("==")(builder, a, b)


@_function(2)
def greater_bytes(builder: Any, a: Any, b: Any) -> Any:
    """The same for the bytes that are greater in ``a``, without a sign."""
    return _byte_comparison(">")(builder, a, b)


@_function(1, types.float32)
def to_float32(builder: Any, a: Any) -> Any:
    """The nearest float32."""
    single = ir.VectorType(ir.FloatType(), a.type.count)
    return a if a.type == single else (builder.sitofp if _whole(a) else builder.fptrunc)(a, single)


@_function(1, types.int32)
def to_int32(builder: Any, a: Any) -> Any:
    """Round floats, which must be in range, towards zero. Widen bytes. Keep the low half of int64."""
    convert = (
        builder.fptosi if not _whole(a) else builder.zext if a.type.element.width < 32 else builder.trunc
    )
    return convert(a, ir.VectorType(INT32, a.type.count))


@_function(1, types.int64)
def to_int64(builder: Any, a: Any) -> Any:
    """Widen int32, or round float64 from 0 to 2**52 to the nearest."""
    whole, unit = (
        ir.VectorType(INT64, a.type.count),
        broadcast(builder, ir.DoubleType()(_UNIT_STEP), a.type.count),
    )
    if _whole(a):
        return builder.sext(a, whole)
    return builder.xor(builder.bitcast(builder.fadd(a, unit), whole), builder.bitcast(unit, whole))


@_function(1, types.float64)
def to_float64(builder: Any, a: Any) -> Any:
    """Convert int64 from 0 to 2**52. Before AVX-512, x86 has no vector instruction for any int64."""
    unit = broadcast(builder, ir.DoubleType()(_UNIT_STEP), a.type.count)
    return builder.fsub(builder.bitcast(builder.or_(a, builder.bitcast(unit, a.type)), unit.type), unit)


def _bit_cast(results: dict[Any, Any]) -> Any:
    def define(_: Any, given: Any) -> Any:
        result = Lanes(results[given.dtype], given.count) if isinstance(given, Lanes) else results[given]

        def emit(_: Any, builder: Any, __: Any, values: Any) -> Any:
            if not isinstance(result, Lanes):
                return builder.bitcast(values[0], _ELEMENTS[result])
            parts = [builder.bitcast(part, result.register) for part in registers(builder, values[0])]
            return cgutils.pack_array(builder, parts)

        return result(given), emit

    return primitive(define)


# The bits of floats as integers, and the reverse, in lanes or for one number.
float_bits = _bit_cast({types.float32: types.int32, types.float64: types.int64})
from_bits = _bit_cast({types.int32: types.float32, types.int64: types.float64})


@primitive
def filled(_: Any, like: Any, value: Any) -> Any:
    """Lanes that all hold ``value``. ``like`` is lanes whose type they take, or their count."""
    lanes = like if isinstance(like, Lanes) else Lanes(types.unliteral(value), constant(like))

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return cgutils.pack_array(builder, _widened(context, builder, values[1], value, lanes))

    return (lanes(like, value), emit) if lanes.count else None


@primitive
def converted(_: Any, single: Lanes, like: Lanes) -> Any:
    """Lanes of float32 in the type of ``like``, which is float32 or float64."""

    def emit(_: Any, builder: Any, __: Any, values: Any) -> Any:
        if single == like:
            return values[0]
        return cgutils.pack_array(
            builder, [builder.fpext(a, like.register) for a in registers(builder, values[0])]
        )

    return like(single, like), emit


@primitive
def lane_numbers(_: Any, count: Any = None) -> Any:
    """0, 1, 2... as int32, in LANES lanes unless a count is given."""
    count = count or types.none
    lanes = Lanes(types.int32, constant(count, LANES))

    def emit(_: Any, builder: Any, *__: Any) -> Any:
        parts = [lanes.register(list(range(offset, offset + lanes.width))) for offset in lanes.offsets]
        return cgutils.pack_array(builder, parts)

    return (lanes(count), emit) if lanes.count else None


@primitive
def first_lane(_: Any, lanes: Lanes) -> Any:
    def emit(_: Any, builder: Any, __: Any, values: Any) -> Any:
        return builder.extract_element(registers(builder, values[0])[0], INT32(0))

    return lanes.dtype(lanes), emit


@primitive
def sums_to_end(_: Any, lanes: Lanes) -> Any:
    """In each lane, the sum of the integers from it to the last."""

    def emit(_: Any, builder: Any, __: Any, values: Any) -> Any:
        sums, gap = joined(builder, registers(builder, values[0])), 1
        while gap < lanes.count:
            later = ir.VectorType(INT32, lanes.count)(list(range(gap, gap + lanes.count)))
            sums, gap = builder.add(sums, builder.shuffle_vector(sums, sums.type(None), later)), 2 * gap
        return parted(builder, sums, lanes)

    return lanes(lanes), emit


@primitive
def unstack(_: Any, tile: Lanes) -> Any:
    """The ordinary values that make up a tile, as a tuple."""
    count = tile.count // LANES

    def emit(_: Any, builder: Any, __: Any, values: Any) -> Any:
        parts, each = registers(builder, values[0]), LANES // REGISTER
        rows = [cgutils.pack_array(builder, parts[row * each : (row + 1) * each]) for row in range(count)]
        return cgutils.pack_array(builder, rows)

    return types.UniTuple(Lanes(tile.dtype), count)(tile), emit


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
        flags = joined(builder, registers(builder, values[0]))
        return builder.zext(builder.bitcast(flags, ir.IntType(mask.count)), INT64)

    return types.int64(mask), emit


@primitive
def any_lane(_: Any, mask: Lanes) -> Any:
    """Whether a lane is true. Without AVX-512, this is much cheaper than ``bits``."""

    def emit(_: Any, builder: Any, __: Any, values: Any) -> Any:
        merged, word = functools.reduce(builder.or_, registers(builder, values[0])), ir.IntType(mask.width)
        return builder.icmp_unsigned("!=", builder.bitcast(merged, word), word(0))

    return types.boolean(mask), emit


@primitive
def count_bits(_: Any, word: Any) -> Any:
    """The number of bits set."""
    return types.int64(types.int64), lambda _, builder, __, values: builder.ctpop(values[0])


@primitive
def first_bit(_: Any, word: Any) -> Any:
    """The position of the lowest bit set, or 64."""
    return types.int64(types.int64), lambda _, builder, __, values: builder.cttz(values[0], ir.IntType(1)(0))


@primitive
def bit_length(_: Any, word: Any) -> Any:
    """As Python's ``int.bit_length``, for a number that is not negative."""

    def emit(_: Any, builder: Any, __: Any, values: Any) -> Any:
        return builder.sub(INT64(64), builder.ctlz(values[0], cgutils.false_bit))

    return types.int64(types.int64), emit


@primitive
def either(_: Any, condition: Any, chosen: Any, other: Any) -> Any:
    """``chosen if condition else other`` without a branch, for a condition that cannot be predicted."""

    def emit(_: Any, builder: Any, __: Any, values: Any) -> Any:
        selected = builder.select(*values)
        selected.set_metadata("unpredictable", builder.module.add_metadata([]))
        return selected

    kind = types.float64 if isinstance(chosen, types.Float) else types.int64
    return kind(types.boolean, kind, kind), emit


@primitive
def keep_rolled(_: Any) -> Any:
    """Stops LLVM from unrolling the enclosing loop.

    In a loop that runs a few times, each piece of the unrolled code would end on a mispredicted branch.
    """
    nothing = ir.FunctionType(ir.VoidType(), [])

    def emit(_: Any, builder: Any, *__: Any) -> None:
        builder.asm(nothing, "", "", [], side_effect=True)

    return types.void(), emit
