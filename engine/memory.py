"""Raw memory for compiled code, in which an address is a plain integer."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, from_dtype, types
from numba.core import cgutils

from .registers import broadcast, call, packed, pointer

_WORD = ir.IntType(64)
_BYTES = ir.PointerType(ir.IntType(8))


def intrinsic(definition: Callable[..., Any]) -> Callable[..., Any]:
    """numba's decorator, typed: the result takes other arguments than the definition."""
    return extending.intrinsic(definition)


def _pointer_to(element: Any) -> Any:
    # numba holds a record by its address.
    kind = element if isinstance(element, types.Record) else types.CPointer(element)

    @intrinsic
    def at(_: Any, address: Any) -> Any:
        def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
            return builder.inttoptr(args[0], context.get_value_type(kind))

        return kind(types.intp), build

    return at


# `words(address)[i]` reads or writes the i-th 64-bit integer there, unchecked.
words = _pointer_to(types.int64)
doubles = _pointer_to(types.float64)
floats = _pointer_to(types.float32)
int8s = _pointer_to(types.int8)
int16s = _pointer_to(types.int16)
int32s = _pointer_to(types.int32)
uint8s = _pointer_to(types.uint8)
uint16s = _pointer_to(types.uint16)
uint32s = _pointer_to(types.uint32)
uint64s = _pointer_to(types.uint64)

malloc: Any = types.ExternalFunction("malloc", types.intp(types.intp))
realloc: Any = types.ExternalFunction("realloc", types.intp(types.intp, types.intp))
free: Any = types.ExternalFunction("free", types.void(types.intp))


@intrinsic
def address_of(_: Any, array: Any) -> Any:
    """That of an array's first element. numba frees the array after its last use by name."""

    def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.ptrtoint(context.make_array(array)(context, builder, args[0]).data, _WORD)

    return types.intp(array), build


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
def count_bits(_: Any, word: Any) -> Any:
    def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.ctpop(args[0])

    return types.int64(types.int64), build


AT_ONCE = 16


@intrinsic
def count_until_above(_: Any, address: Any, limit: Any) -> Any:
    """How many of the `AT_ONCE` words at `address` come before the first that is above `limit`."""

    def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
        vector, mask = ir.VectorType(_WORD, AT_ONCE), ir.IntType(AT_ONCE)
        values = builder.load(pointer(builder, args[0], vector), align=1)
        limits = broadcast(builder, args[1], AT_ONCE)
        above = builder.zext(builder.bitcast(builder.icmp_signed(">", values, limits), mask), _WORD)
        return builder.cttz(builder.or_(above, _WORD(1 << AT_ONCE)), cgutils.true_bit)

    return types.intp(types.intp, types.intp), build


@intrinsic
def stream_pair(_: Any, address: Any, low: Any, high: Any) -> Any:
    """Write two words at a multiple of 16, past the cache. End such writes with `fence`."""

    def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
        pair = packed(builder, *args[1:])
        store = builder.store(pair, pointer(builder, args[0], pair.type), align=16)
        store.set_metadata("nontemporal", builder.module.add_metadata([ir.IntType(32)(1)]))
        return context.get_dummy_value()

    return types.void(types.intp, types.intp, types.intp), build


@intrinsic
def fence(_: Any) -> Any:
    def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
        builder.fence("seq_cst")
        return context.get_dummy_value()

    return types.void(), build


@intrinsic
def multiply_add(_: Any, a: Any, b: Any, c: Any) -> Any:
    """a * b + c, in one instruction where the processor has it."""

    def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return call(builder, "fmuladd", *args)

    return types.float64(types.float64, types.float64, types.float64), build


@intrinsic
def atomic_add(_: Any, address: Any, amount: Any) -> Any:
    """Add to the word at `address`, and return what it held before."""

    def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
        word = builder.inttoptr(args[0], ir.PointerType(_WORD))
        return builder.atomic_rmw("add", word, args[1], "monotonic")

    return types.intp(types.intp, types.intp), build


@intrinsic
def atomic_max(_: Any, address: Any, value: Any) -> Any:
    """Raise the word at `address` to `value`, unless it is greater."""

    def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
        word = builder.inttoptr(args[0], ir.PointerType(_WORD))
        return builder.atomic_rmw("max", word, args[1], "monotonic")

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


def record_at(dtype: Any) -> Callable[[int], Any]:
    """An intrinsic that gives the record of that NumPy type at an address, to use in place."""
    return _pointer_to(from_dtype(dtype))


@intrinsic
def prefetch(_: Any, address: Any) -> Any:
    """Start to bring the line at `address` into the cache. Any address is safe."""

    def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
        flag = ir.IntType(32)
        shape = ir.FunctionType(ir.VoidType(), [_BYTES, flag, flag, flag])
        function = cgutils.get_or_insert_function(builder.module, shape, "llvm.prefetch.p0")
        builder.call(function, [builder.inttoptr(args[0], _BYTES), flag(0), flag(3), flag(1)])
        return context.get_dummy_value()

    return types.void(types.intp), build
