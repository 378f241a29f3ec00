"""Eight numbers as one value, so that eight rows are moved, or eight cuts scored, at once.

Lanes take the arithmetic operators and comparisons, with each other or with a number on their right.
LLVM lowers them to the host's vector unit, whatever its width. No operation is fused or reordered, so
every host computes the same bits.
"""

from __future__ import annotations

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import intrinsic, lower_builtin, models, register_model

WIDTH = 8

# Each operator's LLVM instruction for integers and for floats.
_ARITHMETIC = {
    (operator.add, operator.iadd): ("add", "fadd"),
    (operator.sub, operator.isub): ("sub", "fsub"),
    (operator.mul, operator.imul): ("mul", "fmul"),
    (operator.truediv,): ("sdiv", "fdiv"),
    (operator.and_, operator.iand): ("and_", "and_"),
    (operator.or_,): ("or_", "or_"),
    (operator.xor,): ("xor", "xor"),
    (operator.rshift,): ("ashr", "ashr"),
    (operator.lshift,): ("shl", "shl"),
}
_COMPARISONS = {operator.lt: "<", operator.le: "<=", operator.gt: ">", operator.ge: ">=", operator.eq: "=="}


class Lanes(types.Type):
    def __init__(self, dtype: Any, count: int = WIDTH) -> None:
        self.dtype, self.count = dtype, count
        super().__init__(f"TreeLanes({self.dtype} x {self.count})")


@register_model(Lanes)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Lanes) -> None:
        super().__init__(
            manager, kind, ir.VectorType(manager.lookup(kind.dtype).get_value_type(), kind.count)
        )


def _shuffle(builder: Any, first: Any, second: Any, picks: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.VectorType(ir.IntType(32), len(picks))(picks))


def _as_lanes(context: Any, builder: Any, value: Any, given: Any, wanted: Lanes) -> Any:
    if isinstance(given, Lanes):
        return value
    number = context.cast(builder, value, given, wanted.dtype)
    one = builder.insert_element(context.get_value_type(wanted)(None), number, ir.IntType(32)(0))
    return _shuffle(builder, one, one, [0] * wanted.count)


def _define(operation: Any, emit: Any, compares: bool) -> None:
    class Template(AbstractTemplate):
        def generic(self, args: Any, _: Any) -> Any:
            if not isinstance(args[0], Lanes):
                return None
            return (Lanes(types.boolean, args[0].count) if compares else args[0])(*args)

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        left, right = signature.args
        second = _as_lanes(context, builder, args[1], right, left)
        return emit(builder, isinstance(left.dtype, types.Float), args[0], second)

    infer_global(operation)(Template)
    lower_builtin(operation, Lanes, types.Any)(build)


for _operations, _names in _ARITHMETIC.items():
    for _operation in _operations:
        _define(_operation, lambda b, real, x, y, names=_names: getattr(b, names[real])(x, y), False)
for _operation, _sign in _COMPARISONS.items():
    _define(
        _operation, lambda b, real, *xy, s=_sign: (b.fcmp_ordered if real else b.icmp_signed)(s, *xy), True
    )


def _place(context: Any, builder: Any, kind: Lanes, pointer: Any, offset: Any) -> Any:
    return builder.bitcast(builder.gep(pointer, [offset]), context.get_value_type(kind).as_pointer())


def _loader(count: int) -> Any:
    @intrinsic
    def load(_: Any, pointer: Any, offset: Any) -> Any:
        kind = Lanes(pointer.dtype, count)
        return kind(pointer, types.int64), lambda c, b, _, args: b.load(_place(c, b, kind, *args), align=4)

    return load


# Sixteen keys take the room of eight other numbers.
load, load_double = _loader(WIDTH), _loader(2 * WIDTH)


@intrinsic
def store(_: Any, pointer: Any, offset: Any, lanes: Any) -> Any:
    def build(context: Any, builder: Any, _: Any, args: Any) -> None:
        builder.store(args[2], _place(context, builder, lanes, *args[:2]), align=4)

    return types.void(pointer, types.int64, Lanes(pointer.dtype, lanes.count)), build


@intrinsic
def gather_words(_: Any, pointer: Any, positions: Any, width: Any) -> Any:
    """For each of eight positions in memory, the four bytes at ``position * width``, aligned or not."""
    kind = Lanes(types.int32)

    def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
        words = context.get_value_type(kind)(ir.Undefined)
        for lane in map(ir.IntType(32), range(WIDTH)):
            position = builder.zext(builder.load(builder.gep(args[1], [lane])), ir.IntType(64))
            place = builder.gep(args[0], [builder.mul(position, args[2])])
            word = builder.load(builder.bitcast(place, ir.IntType(32).as_pointer()), align=1)
            words = builder.insert_element(words, word, lane)
        return words

    return kind(pointer, positions, types.int64), build


def _gatherer(fields: int) -> Any:
    @intrinsic
    def gather(_: Any, addresses: Any) -> Any:
        kind = Lanes(types.int64)

        def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            record = ir.VectorType(ir.IntType(64), fields)
            places = [builder.load(builder.gep(args[0], [ir.IntType(32)(lane)])) for lane in range(WIDTH)]
            parts = [builder.load(builder.inttoptr(place, record.as_pointer()), align=8) for place in places]
            while len(parts) > 1:
                both = list(range(2 * parts[0].type.count))
                parts = [_shuffle(builder, *parts[i : i + 2], both) for i in range(0, len(parts), 2)]
            picks = [list(range(field, fields * WIDTH, fields)) for field in range(fields)]
            lanes = [_shuffle(builder, parts[0], parts[0], picked) for picked in picks]
            return context.make_tuple(builder, signature.return_type, lanes)

        return types.UniTuple(kind, fields)(addresses), build

    return gather


# For each of eight addresses in memory, the one or two 64-bit words there: a tuple of lanes, by word.
gather_one, gather_two = _gatherer(1), _gatherer(2)


@intrinsic
def widen(_: Any, lanes: Any) -> Any:
    kind = Lanes(types.int64)
    return kind(lanes), lambda context, builder, _, args: builder.sext(args[0], context.get_value_type(kind))


@intrinsic
def lane_numbers(_: Any) -> Any:
    kind = Lanes(types.int64)
    return kind(), lambda context, *_: context.get_value_type(kind)(list(range(WIDTH)))


@intrinsic
def compress(_: Any, lanes: Any, mask: Any) -> Any:
    """The integers that a mask picks, moved to the first lanes. The other lanes may hold anything."""

    def build(_: Any, builder: Any, __: Any, args: Any) -> Any:
        vector = args[0].type
        name = f"llvm.experimental.vector.compress.v{WIDTH}i{lanes.dtype.bitwidth}"
        signature = ir.FunctionType(vector, [vector, args[1].type, vector])
        function = cgutils.get_or_insert_function(builder.module, signature, name)
        return builder.call(function, [*args, vector(ir.Undefined)])

    return lanes(lanes, mask), build


@intrinsic
def first_lanes(_: Any, count: Any) -> Any:
    """A mask of the first ``count`` lanes."""

    def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
        counts = _as_lanes(context, builder, args[0], types.int64, Lanes(types.int32))
        return builder.icmp_signed("<", counts.type(list(range(WIDTH))), counts)

    return Lanes(types.boolean)(types.int64), build


@intrinsic
def splat(_: Any, number: Any) -> Any:
    """A number in every lane."""
    kind = Lanes(number)
    return kind(number), lambda c, b, _, args: _as_lanes(c, b, args[0], number, kind)


@intrinsic
def where(_: Any, mask: Any, chosen: Any, other: Any) -> Any:
    def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.select(args[0], args[1], _as_lanes(context, builder, args[2], other, chosen))

    return chosen(mask, chosen, other), build


def _picker(sign: str) -> Any:
    def pick(builder: Any, real: bool, first: Any, second: Any) -> Any:
        compare = builder.fcmp_ordered if real else builder.icmp_signed
        return builder.select(compare(sign, first, second), first, second)

    return pick


def _pairwise(emit: Any) -> Any:
    @intrinsic
    def combine(_: Any, first: Any, second: Any) -> Any:
        def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
            other = _as_lanes(context, builder, args[1], second, first)
            return emit(builder, isinstance(first.dtype, types.Float), args[0], other)

        return first(first, second), build

    return combine


def _across(emit: Any) -> Any:
    @intrinsic
    def reduce(_: Any, lanes: Any) -> Any:
        real = isinstance(lanes.dtype, types.Float)
        result = types.float64 if real else types.int64

        def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
            folded, half = args[0], WIDTH
            while half := half // 2:
                other = _shuffle(builder, folded, folded, [lane ^ half for lane in range(WIDTH)])
                folded = emit(builder, real, folded, other)
            return context.cast(
                builder, builder.extract_element(folded, ir.IntType(32)(0)), lanes.dtype, result
            )

        return result(lanes), build

    return reduce


# Lane by lane, and across the lanes. None of them expects NaN.
larger, smaller = _pairwise(_picker(">")), _pairwise(_picker("<"))
largest, smallest = _across(_picker(">")), _across(_picker("<"))
summed = _across(lambda builder, real, *pair: (builder.fadd if real else builder.add)(*pair))


@intrinsic
def sums_to_end(_: Any, lanes: Any) -> Any:
    """In each lane, the sum of the integers from it to the last."""

    def build(_: Any, builder: Any, __: Any, args: Any) -> Any:
        sums = args[0]
        for gap in (1, 2, 4):
            moved = _shuffle(builder, sums, sums.type(None), [gap + lane for lane in range(WIDTH)])
            sums = builder.add(sums, moved)
        return sums

    return lanes(lanes), build


@intrinsic
def first_lane(_: Any, lanes: Any) -> Any:
    """The first lane in every lane."""
    return lanes(lanes), lambda _, b, __, args: _shuffle(b, args[0], args[0], [0] * WIDTH)


@intrinsic
def reinterpret(_: Any, value: Any) -> Any:
    """The bits of 64-bit floats as integers, or the reverse, in lanes or for one number."""
    is_real = isinstance(getattr(value, "dtype", value), types.Float)
    other = types.int64 if is_real else types.float64
    kind = Lanes(other) if isinstance(value, Lanes) else other
    return kind(value), lambda c, b, _, args: b.bitcast(args[0], c.get_value_type(kind))


@intrinsic
def to_float(_: Any, lanes: Any) -> Any:
    """Integers from 0 to 2**52 as floats. Before AVX-512, x86 has no vector instruction for it."""
    kind = Lanes(types.float64)

    def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
        offset = context.get_value_type(kind)([2.0**52] * WIDTH)
        filled = builder.or_(args[0], builder.bitcast(offset, args[0].type))
        return builder.fsub(builder.bitcast(filled, offset.type), offset)

    return kind(lanes), build


@intrinsic
def to_whole(_: Any, lanes: Any) -> Any:
    """Floats from 0 to 2**52, rounded to integers."""
    kind = Lanes(types.int64)

    def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
        offset, whole = args[0].type([2.0**52] * WIDTH), context.get_value_type(kind)
        return builder.xor(
            builder.bitcast(builder.fadd(args[0], offset), whole), builder.bitcast(offset, whole)
        )

    return kind(lanes), build


@intrinsic
def bits(_: Any, mask: Any) -> Any:
    """A comparison's result, one bit for each lane."""

    def build(_: Any, builder: Any, __: Any, args: Any) -> Any:
        return builder.zext(builder.bitcast(args[0], ir.IntType(mask.count)), ir.IntType(64))

    return types.int64(mask), build


@intrinsic
def bit_count(_: Any, word: Any) -> Any:
    return types.int64(types.int64), lambda _, builder, __, args: builder.ctpop(args[0])


@intrinsic
def lowest_bit(_: Any, word: Any) -> Any:
    return types.int64(types.int64), lambda _, b, __, args: b.cttz(args[0], cgutils.false_bit)


@intrinsic
def bit_length(_: Any, word: Any) -> Any:
    def build(_: Any, builder: Any, __: Any, args: Any) -> Any:
        return builder.sub(ir.IntType(64)(64), builder.ctlz(args[0], cgutils.false_bit))

    return types.int64(types.int64), build
