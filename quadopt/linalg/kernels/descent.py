"""The operations of a descent method, each one pass over memory, shared among a team of threads.

A step can take microseconds, less than waking a thread, so helpers spin between operations and
leave when idle. The leader does any part that no helper has claimed, so it never waits for a
thread that is not running, and the result does not depend on who did what.
"""

from collections.abc import Callable
from typing import TypeAlias

from llvmlite.ir import IRBuilder, Value
from numba import types
from numba.core.base import BaseContext
from numba.core.typing import Signature
from numba.extending import intrinsic

from quadopt.linalg.kernels import U, kernel
from quadopt.types import Array

Lowered: TypeAlias = tuple[Signature, Callable[..., Value]]  # what an intrinsic hands to Numba
CURVATURE, ADVANCE, REDIRECT = range(3)
LINE = 16  # each part's flags and sums fill cache lines of their own
_IDLE_SPINS = 3_000_000  # about a millisecond


@intrinsic
def _load(_: object, flags: types.Array, index: types.Integer) -> Lowered:
    def build(context: BaseContext, builder: IRBuilder, _: object, arguments: list[Value]) -> Value:
        data = context.make_array(flags)(context, builder, arguments[0]).data
        return builder.load_atomic(builder.gep(data, [arguments[1]]), "acquire", 8)

    return types.int64(flags, types.int64), build


@intrinsic
def _raise_to(_: object, flags: types.Array, index: types.Integer, value: types.Integer) -> Lowered:
    """Atomically raise a flag to `value`, and return what it was."""

    def build(context: BaseContext, builder: IRBuilder, _: object, arguments: list[Value]) -> Value:
        data = context.make_array(flags)(context, builder, arguments[0]).data
        return builder.atomic_rmw("max", builder.gep(data, [arguments[1]]), arguments[2], "acq_rel")

    return types.int64(flags, types.int64, types.int64), build


@kernel
def operate(
    part: int, operation: int, scalar: float, sums: Array, operands: tuple[Array, ...]
) -> None:
    """Do one part of an operation, and leave its two sums on that part's line."""
    cuts, indptr, indices, data, inverse, w, r, p, q = operands
    low, high, one = U(cuts[part]), U(cuts[part + 1]), U(1)
    first = second = 0.0
    if operation == CURVATURE:  # q = A·p, and pᵀq
        k = U(indptr[low])
        for i in range(low, high):
            even = odd = 0.0
            end = U(indptr[i + one])
            while k + one < end:  # two chains of additions overlap
                even += data[k] * p[indices[k]]
                odd += data[k + one] * p[indices[k + one]]
                k += U(2)
            if k < end:
                even += data[k] * p[indices[k]]
                k += one
            q[i] = value = even + odd
            first += value * p[i]
    elif operation == ADVANCE:  # w += scalar·p, with rᵀr and rᵀz
        for i in range(low, high):
            w[i] += scalar * p[i]
            r[i] = value = r[i] - scalar * q[i]
            first += value * value
            second += value * inverse[i] * value
    else:  # p = z + scalar·p
        for i in range(low, high):
            p[i] = inverse[i] * r[i] + scalar * p[i]
    sums[LINE * (part + 1)], sums[LINE * (part + 1) + 1] = first, second


@kernel
def lead(
    operation: int, scalar: float, flags: Array, sums: Array, operands: tuple[Array, ...]
) -> tuple[float, float]:
    """Run one operation on every part, and return its two sums.

    Line 0 of `flags` holds the round and the operation; line 1 + part, the last rounds claimed
    and finished for that part.
    """
    round_ = flags[0] + 1
    flags[1], sums[0] = operation, scalar
    _raise_to(flags, 0, round_)
    first = second = 0.0
    for part in range(len(operands[0]) - 1):
        line = LINE * (part + 1)
        if _raise_to(flags, line, round_) < round_:
            operate(part, operation, scalar, sums, operands)
        else:
            while _load(flags, line + 1) < round_:
                pass
        first, second = first + sums[line], second + sums[line + 1]
    return first, second


@kernel
def assist(part: int, flags: Array, sums: Array, operands: tuple[Array, ...]) -> None:
    """Do one part of each operation, until none has come for a while."""
    line, seen, idle = LINE * (part + 1), 0, 0
    while idle < _IDLE_SPINS:
        round_ = _load(flags, 0)
        idle += 1
        if round_ > seen:
            seen, idle = round_, 0
            if _raise_to(flags, line, round_) < round_:
                operate(part, flags[1], sums[0], sums, operands)
                _raise_to(flags, line + 1, round_)
