"""Raw memory for compiled code, in which an address is a plain integer."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

_WORD = ir.IntType(64)
_BYTES = ir.PointerType(ir.IntType(8))


def intrinsic(definition: Callable[..., Any]) -> Callable[..., Any]:
    """numba's decorator, typed: the result takes other arguments than the definition."""
    return extending.intrinsic(definition)


def _pointer_to(element: Any) -> Any:
    pointer = types.CPointer(element)

    @intrinsic
    def at(_: Any, address: Any) -> Any:
        def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
            return builder.inttoptr(args[0], context.get_value_type(pointer))

        return pointer(types.intp), build

    return at


# `words(address)[i]` reads or writes the i-th 64-bit integer there, unchecked.
words = _pointer_to(types.int64)
doubles = _pointer_to(types.float64)
floats = _pointer_to(types.float32)
int8s = _pointer_to(types.int8)
int16s = _pointer_to(types.int16)
int32s = _pointer_to(types.int32)
uint8s = _pointer_to(types.uint8)
uint32s = _pointer_to(types.uint32)
uint64s = _pointer_to(types.uint64)

malloc: Any = types.ExternalFunction("malloc", types.intp(types.intp))
realloc: Any = types.ExternalFunction("realloc", types.intp(types.intp, types.intp))
free: Any = types.ExternalFunction("free", types.void(types.intp))


@intrinsic
def stack_words(_: Any) -> Any:
    """The address of four words in the caller's frame."""

    def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
        with builder.goto_entry_block():
            return builder.ptrtoint(builder.alloca(_WORD, 4), _WORD)

    return types.intp(), build


@intrinsic
def copy_bytes(_: Any, target: Any, source: Any, count: Any) -> Any:
    def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
        target, source = (builder.inttoptr(address, _BYTES) for address in args[:2])
        cgutils.raw_memcpy(builder, target, source, args[2], 1)
        return context.get_dummy_value()

    return types.void(types.intp, types.intp, types.intp), build


@intrinsic
def atomic_add(_: Any, address: Any, amount: Any) -> Any:
    """Add to the word at `address`, and return what it held before."""

    def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
        word = builder.inttoptr(args[0], ir.PointerType(_WORD))
        return builder.atomic_rmw("add", word, args[1], "monotonic")

    return types.intp(types.intp, types.intp), build


@intrinsic
def invoke(_: Any, address: Any, arguments: Any) -> Any:
    """Call the `Callback` at `address` with a tuple of words."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        values = cgutils.unpack_tuple(builder, args[1])
        shape = ir.FunctionType(ir.VoidType(), [_WORD] * len(values))
        builder.call(builder.inttoptr(args[0], ir.PointerType(shape)), values)
        return context.get_dummy_value()

    return types.void(types.intp, types.UniTuple(types.intp, len(arguments))), build
