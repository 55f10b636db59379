"""Vector registers as types of compiled code, and the LLVM that intrinsics have in common."""

from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.core.datamodel import models

_INDEX = ir.IntType(32)


class Register(types.Type):
    """`lanes` numbers of a floating type, held as one value."""

    def __init__(self, element: Any, lanes: int) -> None:
        super().__init__(f"{lanes} x {element}")
        self.element, self.lanes = element, lanes

    @property
    def vector(self) -> Any:
        scalar = ir.DoubleType() if self.element == types.float64 else ir.FloatType()
        return ir.VectorType(scalar, self.lanes)


@extending.register_model(Register)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Register) -> None:
        super().__init__(manager, kind, kind.vector)


def moves_of(kind: Register) -> tuple[Any, Any, Any]:
    """The intrinsics `load(address)`, `store(address, register)` and `splat(number)`."""
    align = kind.element.bitwidth // 8

    def load(_: Any, address: Any) -> Any:
        def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
            return builder.load(pointer(builder, args[0], kind.vector), align=align)

        return kind(types.intp), build

    def store(_: Any, address: Any, register: Any) -> Any:
        def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
            builder.store(args[1], pointer(builder, args[0], kind.vector), align=align)
            return context.get_dummy_value()

        return types.void(types.intp, kind), build

    def splat(_: Any, number: Any) -> Any:
        def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
            return broadcast(builder, args[0], kind.lanes)

        return kind(kind.element), build

    return extending.intrinsic(load), extending.intrinsic(store), extending.intrinsic(splat)


def pointer(builder: Any, address: Any, kind: Any, index: Any = None) -> Any:
    """To the value of that LLVM type at `address`, or to the `index`-th from there."""
    first = builder.inttoptr(address, ir.PointerType(kind))
    return first if index is None else builder.gep(first, [index])


def packed(builder: Any, *values: Any) -> Any:
    vector = ir.VectorType(values[0].type, len(values))(ir.Undefined)
    for place, value in enumerate(values):
        vector = builder.insert_element(vector, value, _INDEX(place))
    return vector


def shuffled(builder: Any, a: Any, b: Any, places: list[int]) -> Any:
    return builder.shuffle_vector(a, b, ir.VectorType(_INDEX, len(places))(places))


def broadcast(builder: Any, value: Any, lanes: int) -> Any:
    first = builder.insert_element(ir.VectorType(value.type, lanes)(ir.Undefined), value, _INDEX(0))
    return shuffled(builder, first, first, [0] * lanes)


def call(builder: Any, name: str, *operands: Any) -> Any:
    """LLVM's function of that name, such as "sqrt", whose result has its operands' type."""
    kind = operands[0].type
    is_vector = isinstance(kind, ir.VectorType)
    suffix = f"v{kind.count}{kind.element.intrinsic_name}" if is_vector else kind.intrinsic_name
    shape = ir.FunctionType(kind, [kind] * len(operands))
    function = cgutils.get_or_insert_function(builder.module, shape, f"llvm.{name}.{suffix}")
    return builder.call(function, operands)
