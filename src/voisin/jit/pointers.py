"""Bare pointers for the tree kernels.

A node of three rows takes a few hundred cycles, which reference counts and tests for negative indices
would double. Nothing here checks a bound: the caller keeps each array alive, contiguous and large enough.
"""

from __future__ import annotations

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from voisin.jit.lanes import INT32, call, primitive

_with_constants: Any = intrinsic(prefer_literal=True)


def start_of(array: Any) -> int:
    """An array's address, in Python. Given the array, a kernel is compiled again if it is read-only."""
    start: int = array.ctypes.data
    return start


@primitive
def pointers(_: Any, arrays: Any) -> Any:
    """The same named tuple, with a pointer to the first item in place of each array."""
    kinds = [types.CPointer(kind.dtype) if isinstance(kind, types.Array) else kind for kind in arrays]
    result = types.BaseTuple.from_types(kinds, arrays.instance_class)

    def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
        fields = [
            context.make_array(kind)(context, builder, field).data if isinstance(kind, types.Array) else field
            for kind, field in zip(arrays, cgutils.unpack_tuple(builder, args[0]), strict=True)
        ]
        return context.make_tuple(builder, result, fields)

    return result(arrays), build


@primitive
def address(_: Any, items: Any) -> Any:
    """The address of an array's first item, or of a pointer's."""

    def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
        is_array = isinstance(items, types.Array)
        first = context.make_array(items)(context, builder, args[0]).data if is_array else args[0]
        return builder.ptrtoint(first, ir.IntType(64))

    return types.int64(items), build


@primitive
def at(_: Any, place: Any, kind: Any) -> Any:
    """A pointer to numbers of one kind, at an address."""
    result = types.CPointer(kind.instance_type)

    def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.inttoptr(args[0], context.get_value_type(result))

    return result(types.int64, kind), build


@_with_constants
def local(_: Any, count: Any) -> Any:
    """A pointer to a constant number of integers on the stack."""

    def build(_: Any, builder: Any, *__: Any) -> Any:
        return cgutils.alloca_once(builder, ir.IntType(64), size=count.literal_value)

    return types.CPointer(types.int64)(count), build


@primitive
def ahead(_: Any, pointer: Any, items: Any) -> Any:
    """A pointer moved on by some items."""
    return pointer(pointer, types.int64), lambda _, builder, __, args: builder.gep(args[0], [args[1]])


@primitive
def either(_: Any, condition: Any, chosen: Any, other: Any) -> Any:
    """``chosen if condition else other`` without a branch, for a condition that cannot be predicted."""

    def build(_: Any, builder: Any, __: Any, args: Any) -> Any:
        selected = builder.select(*args)
        selected.set_metadata("unpredictable", builder.module.add_metadata([]))
        return selected

    kind = types.float64 if isinstance(chosen, types.Float) else types.int64
    return kind(types.boolean, kind, kind), build


@primitive
def write_word(_: Any, pointer: Any, offset: Any, word: Any) -> Any:
    """Write four bytes at any offset, aligned or not."""

    def build(_: Any, builder: Any, __: Any, args: Any) -> None:
        builder.store(
            args[2], builder.bitcast(builder.gep(args[0], [args[1]]), args[2].type.as_pointer()), align=1
        )

    return types.void(pointer, types.int64, types.int32), build


@primitive
def keep_rolled(_: Any) -> Any:
    """Stops LLVM from unrolling the enclosing loop.

    Most loops here run a few times, and each piece of an unrolled one would end on a mispredicted branch.
    """
    nothing = ir.FunctionType(ir.VoidType(), [])

    def build(_: Any, builder: Any, *__: Any) -> None:
        builder.asm(nothing, "", "", [], side_effect=True)

    return types.void(), build


@primitive
def prefetch(_: Any, place: Any) -> Any:
    """Start to bring the bytes at an address into the second-level cache."""

    def build(_: Any, builder: Any, __: Any, args: Any) -> None:
        pointer = builder.inttoptr(args[0], cgutils.voidptr_t)
        call(builder, "llvm.prefetch.p0", ir.VoidType(), pointer, INT32(0), INT32(2), INT32(1))

    return types.void(types.int64), build
