"""Eight float64 values that kernels treat as one number, in vector registers.

LLVM will not vectorise across small problems by itself. `load(array, i)` gives entries 8i to 8i + 7
of a flat array. The arithmetic is never reordered, so it serves compensated sums too.
"""

import operator
from collections.abc import Callable
from functools import wraps
from math import prod
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.typing import Signature
from numba.extending import intrinsic, models, overload, register_model
from numba.np.arrayobj import populate_array

from quadopt.linalg.kernels import U, inlined_unreordered

Lanes: TypeAlias = Any  # it exists only inside compiled code
Pair: TypeAlias = tuple[Lanes, Lanes]  # a high and a low part, as in `Doubled`
Lowered: TypeAlias = tuple[Signature, Callable[..., ir.Value]]

WIDTH = 8
_VECTOR = ir.VectorType(ir.DoubleType(), WIDTH)


class _LanesType(types.Type):
    pass


_LANES = _LanesType("Lanes")


@register_model(_LanesType)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: object, kind: types.Type) -> None:
        super().__init__(manager, kind, _VECTOR)


def _address(
    context: BaseContext, builder: ir.IRBuilder, kind: types.Array, arguments: list[ir.Value]
) -> ir.Value:
    data = context.make_array(kind)(context, builder, arguments[0]).data
    return builder.gep(builder.bitcast(data, _VECTOR.as_pointer()), [arguments[1]])


def _llvm(name: str, builder: ir.IRBuilder, arguments: list[ir.Value]) -> ir.Value:
    kind = ir.FunctionType(_VECTOR, [_VECTOR] * len(arguments))
    function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{WIDTH}f64")
    return builder.call(function, arguments)


@intrinsic
def load(_: object, array: types.Array, index: types.Integer) -> Lowered:
    def build(
        context: BaseContext, builder: ir.IRBuilder, _: object, values: list[ir.Value]
    ) -> ir.Value:
        return builder.load(_address(context, builder, array, values), align=8)

    return _LANES(array, types.int64), build


@intrinsic
def store(_: object, array: types.Array, index: types.Integer, value: types.Type) -> Lowered:
    def build(
        context: BaseContext, builder: ir.IRBuilder, _: object, values: list[ir.Value]
    ) -> ir.Value:
        builder.store(values[2], _address(context, builder, array, values), align=8)
        return context.get_dummy_value()

    return types.void(array, types.int64, _LANES), build


@intrinsic
def every(_: object, value: types.Float) -> Lowered:
    """Put one value in every lane."""

    def build(_: object, builder: ir.IRBuilder, __: object, values: list[ir.Value]) -> ir.Value:
        first = builder.insert_element(_VECTOR(ir.Undefined), values[0], ir.IntType(32)(0))
        return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), WIDTH)(None))

    return _LANES(types.float64), build


@intrinsic
def fused(_: object, a: types.Type, b: types.Type, c: types.Type) -> Lowered:
    """Return ab + c, rounded once."""
    return _LANES(a, b, c), lambda _, builder, __, values: _llvm("fma", builder, values)


@intrinsic
def root(_: object, a: types.Type) -> Lowered:
    return _LANES(a), lambda _, builder, __, values: _llvm("sqrt", builder, values)


@intrinsic
def size(_: object, a: types.Type) -> Lowered:
    return _LANES(a), lambda _, builder, __, values: _llvm("fabs", builder, values)


@intrinsic
def if_above(
    _: object, a: types.Type, b: types.Type, then: types.Type, otherwise: types.Type
) -> Lowered:
    """Choose by whether a > b, which is false for NaN."""

    def build(_: object, builder: ir.IRBuilder, __: object, values: list[ir.Value]) -> ir.Value:
        return builder.select(builder.fcmp_ordered(">", *values[:2]), *values[2:])

    return _LANES(a, b, then, otherwise), build


def _define(instruction: str, *symbols: Callable[..., object]) -> None:
    @intrinsic
    def apply(_: object, a: types.Type, b: types.Type) -> Lowered:
        return _LANES(a, b), lambda _, builder, __, values: getattr(builder, instruction)(*values)

    def choose(a, b):  # type: ignore[no-untyped-def]  # Numba compares its signature with the lambda's
        return (lambda a, b: apply(a, b)) if a == b == _LANES else None

    for symbol in symbols:
        overload(symbol, inline="always")(choose)


_define("fadd", operator.add, operator.iadd)
_define("fsub", operator.sub, operator.isub)
_define("fmul", operator.mul, operator.imul)
_define("fdiv", operator.truediv)


@intrinsic
def registers(_: object, model: types.Array, count: types.UniTuple) -> Lowered:
    """Return room on the stack for len(count) values, of the kind that `model` holds."""
    kind, shape = types.Array(types.float64, model.ndim, "C"), (len(count), WIDTH)[: model.ndim]

    def build(context: BaseContext, builder: ir.IRBuilder, *_: object) -> ir.Value:
        room = cgutils.alloca_once(builder, ir.ArrayType(ir.DoubleType(), prod(shape)))
        array = context.make_array(kind)(context, builder)
        sizes = [
            [cgutils.intp_t(n) for n in part] for part in (shape, (8 * WIDTH, 8)[-len(shape) :])
        ]
        data = builder.bitcast(room, ir.DoubleType().as_pointer())
        populate_array(array, data, *sizes, cgutils.intp_t(8), None)
        return array._getvalue()

    return kind(model, count), build


def _either(plain: Callable[..., Lanes], wide: Callable[..., Lanes]) -> Callable[..., Lanes]:
    """Make one kernel serve both: a 1-D array holds numbers, and one of shape (m, 8) `Lanes`."""

    @wraps(plain)
    def choose(*arguments: types.Type) -> Callable[..., Lanes]:
        first = arguments[0]
        return wide if first == _LANES or getattr(first, "ndim", 1) == 2 else plain

    overload(plain, jit_options={"forceinline": True})(choose)
    return plain


get = _either(lambda array, i: array[U(i)], lambda array, i: load(array, i))
put = _either(
    lambda array, i, value: operator.setitem(array, U(i), value),
    lambda array, i, value: store(array, i, value),
)
like = _either(lambda array, value: value, lambda array, value: every(value))
if_positive = _either(
    lambda a, then, otherwise: then if a > 0 else otherwise,
    lambda a, then, otherwise: if_above(a, every(0.0), then, otherwise),
)


@inlined_unreordered
def larger(a: Lanes, b: Lanes) -> Lanes:
    return if_above(a, b, a, b)


@inlined_unreordered
def add(a: Pair, b: Pair) -> Pair:
    """Return a + b. Its low part is small against the terms, but perhaps not against their sum."""
    high = a[0] + b[0]
    share = high - a[0]
    return high, ((a[0] - (high - share)) + (b[0] - share)) + (a[1] + b[1])


@inlined_unreordered
def times(a: Pair, b: Lanes) -> Pair:
    high = a[0] * b
    return high, fused(a[1], b, fused(a[0], b, every(0.0) - high))


@inlined_unreordered
def tidy(a: Pair) -> Pair:
    """Return the same sum, with its low part below the high one's last digit."""
    return add((a[0], every(0.0)), (a[1], every(0.0)))
