"""What the kernels of trees ask of the processor: records at addresses, vectors and atomics.

Many virtual machines let no load pass a store whose address is still unknown. So loops that store
at computed places first load for several rows, which makes them two or three times as fast there.
"""

import inspect
import struct
from collections.abc import Callable
from functools import cache
from typing import Annotated, Any, TypeVar, cast, get_args

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from ...arrays import start_of
from ...jit import inlined_part
from ...memory import intrinsic, record_at
from ...registers import broadcast, packed, pointer

R = TypeVar("R")
Int32 = Annotated[int, np.int32]

_WORD, _INDEX = ir.IntType(64), ir.IntType(32)
CODES_AT_ONCE = 32
# In a kernel, `int` would leave a narrow or unsigned number as it is.
as_word: Callable[[Any], int] = cast(Any, np.int64)

give_way: Any = types.ExternalFunction("sched_yield", types.int32())


@cache
def dtype_of(record: type) -> np.dtype:
    """The layout of a class whose fields are hinted `int`, `Int32` or `float`."""
    hints = inspect.get_annotations(record).items()
    return np.dtype([(name, (get_args(hint) or [hint])[-1]) for name, hint in hints], align=True)


def accessor(record: type[R]) -> Callable[[int, int], R]:
    """For kernels: a function of an address and an index, which gives that record, unchecked."""
    first, size = record_at(dtype_of(record)), dtype_of(record).itemsize

    @inlined_part
    def at(address: int, index: int) -> Any:
        return first(address + index * size)

    return at


@cache
def _blank(record: type) -> tuple[dict[str, int], struct.Struct]:
    dtype = dtype_of(record)
    names = dtype.names or ()
    return dict.fromkeys(names, 0), struct.Struct("".join(dtype[name].char for name in names))


def new_record(record: type, **fields: Any) -> np.ndarray:
    """The bytes of one record, in which an array stands for its address. Other fields are 0."""
    zeros, layout = _blank(record)
    plain = zeros | fields
    for name, value in fields.items():
        if type(value) is np.ndarray:
            plain[name] = start_of(value)
    return np.frombuffer(bytearray(layout.pack(*plain.values())), np.uint8)


@intrinsic
def add_pair(_: Any, address: Any, first: Any, second: Any) -> Any:
    """Add to the two doubles at `address`, in one instruction."""

    def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
        pair = packed(builder, *args[1:])
        target = pointer(builder, args[0], pair.type)
        builder.store(builder.fadd(builder.load(target, align=8), pair), target, align=8)
        return context.get_dummy_value()

    return types.void(types.intp, types.float64, types.float64), build


@intrinsic
def count_below(_: Any, address: Any, code: Any) -> Any:
    """How many of the `CODES_AT_ONCE` 16-bit codes at `address` are below `code`."""

    def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
        vector = ir.VectorType(ir.IntType(16), CODES_AT_ONCE)
        codes = builder.load(pointer(builder, args[0], vector), align=1)
        limit = broadcast(builder, args[1], CODES_AT_ONCE)
        below = builder.bitcast(builder.icmp_unsigned("<", codes, limit), ir.IntType(CODES_AT_ONCE))
        return builder.zext(builder.ctpop(below), _WORD)

    return types.intp(types.intp, types.uint16), build


@intrinsic
def flags_at(_: Any, address: Any) -> Any:
    """A bit for each of the 64 bytes at `address`, which is set unless the byte is 0."""

    def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
        vector = ir.VectorType(ir.IntType(8), 64)
        flags = builder.load(pointer(builder, args[0], vector), align=1)
        return builder.bitcast(builder.icmp_unsigned("!=", flags, vector(None)), _WORD)

    return types.intp(types.intp), build


@intrinsic
def copy_picked(_: Any, target: Any, source: Any, places: Any) -> Any:
    """Copy 8 numbers of 32 bits, each from that place among the 8 at `source`."""

    def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
        vector = ir.VectorType(_INDEX, 8)
        numbers, picks = (builder.load(pointer(builder, x, vector), align=4) for x in args[1:])
        if "+avx2" in context.codegen().magic_tuple()[2]:
            shape = ir.FunctionType(vector, [vector, vector])
            permute = cgutils.get_or_insert_function(builder.module, shape, "llvm.x86.avx2.permd")
            picked = builder.call(permute, [numbers, picks])
        else:
            picked = vector(ir.Undefined)
            for i in map(_INDEX, range(8)):
                number = builder.extract_element(numbers, builder.extract_element(picks, i))
                picked = builder.insert_element(picked, number, i)
        builder.store(picked, pointer(builder, args[0], vector), align=4)
        return context.get_dummy_value()

    return types.void(types.intp, types.intp, types.intp), build


@intrinsic
def lowest_one(_: Any, word: Any) -> Any:
    """The place of the lowest bit that is set, or 64."""

    def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.cttz(args[0], ir.IntType(1)(0))

    return types.intp(types.intp), build


@intrinsic
def either(_: Any, condition: Any, first: Any, second: Any) -> Any:
    """`first if condition else second`, which the compiler must not turn into a branch."""

    def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
        choice = builder.select(*args)
        choice.set_metadata("unpredictable", builder.module.add_metadata([]))
        return choice

    return types.intp(types.boolean, types.intp, types.intp), build


@intrinsic
def atomic_read(_: Any, address: Any) -> Any:
    def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.load_atomic(pointer(builder, args[0], _WORD), "acquire", 8)

    return types.intp(types.intp), build


@intrinsic
def atomic_replace(_: Any, address: Any, old: Any, new: Any) -> Any:
    """Write `new` to the word at `address` if it holds `old`, and say whether it did."""

    def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
        result = builder.cmpxchg(pointer(builder, args[0], _WORD), args[1], args[2], "seq_cst")
        return builder.extract_value(result, 1)

    return types.boolean(types.intp, types.intp, types.intp), build
