"""Products with K = [[A, Cᵀ], [C, 0]], and the optimality conditions.

A point x is (w, y). Each of its entries has a *level* with limits: w itself, or a row of Cw. `side`
is −1 or 1 where that level is held at its lower or upper limit, and 0 where it is not.

K is the arrays (starts, ends, columns, values) of its rows. With no columns, each row is dense from
the first column on.
"""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from llvmlite.ir import IRBuilder, Value
from numba import types
from numba.core.typing import Signature
from numba.extending import intrinsic

from quadopt.linalg.kernels import U, kernel, unreordered
from quadopt.types import EPS, Array

Rows: TypeAlias = tuple[Array, Array, Array, Array]

_DUST = 1e-4  # no row's terms count as smaller than this share of the largest
_ROUNDINGS = 8 * EPS  # of its terms, that a row keeps once x has been rounded
_LOST = 1e-4  # the share of the data at which that rounding would hide that there is no minimum


@intrinsic
def _fused(
    _: object, a: types.Float, b: types.Float, c: types.Float
) -> tuple[Signature, Callable[..., Value]]:
    """Return ab + c, rounded once."""

    def build(_: object, builder: IRBuilder, __: object, arguments: list[Value]) -> Value:
        return builder.fma(*arguments)

    return types.float64(types.float64, types.float64, types.float64), build


@kernel
def subtract_product(K: Rows, x: Array, out: Array) -> None:
    """Subtract Kx from out. The zeros of x cost nothing."""
    starts, ends, columns, values = K
    for j in range(len(x)):
        start, value = U(starts[j]), x[j]
        if value == 0:
            continue
        if len(columns):
            for p in range(start, U(ends[j])):
                out[columns[p]] -= values[p] * value
        else:
            for i in range(U(ends[j]) - start):
                out[i] -= values[start + i] * value


@unreordered
def pull(K: Rows, b: Array, x: Array, out: Array) -> None:
    """Set out[0] + out[1] to (b, 0) − Kx in doubled precision, and out[2] to the size of its terms.

    Its first entries are b − Aw − Cᵀy, and the rest −Cw (Ogita, Rump and Oishi, 2005).
    """
    starts, ends, columns, values = K
    high, low, terms = out[0], out[1], out[2]
    for i in range(len(x)):
        high[i] = b[i] if i < len(b) else 0.0
        low[i], terms[i] = 0.0, abs(high[i])

    def add(i: int, entry: float, value: float) -> None:
        term, before = entry * value, high[i]
        high[i] = after = before + term
        share = after - before
        low[i] += (before - (after - share)) + (term - share) + _fused(entry, value, -term)
        terms[i] += abs(term)

    for j in range(len(x)):
        start, value = U(starts[j]), -x[j]
        if value == 0:
            continue
        if len(columns):
            for p in range(start, U(ends[j])):
                add(U(columns[p]), values[p], value)
        else:
            for i in range(U(ends[j]) - start):
                add(i, values[start + i], value)


@unreordered
def measure(
    K: Rows, b: Array, limits: Array, x: Array, z: Array, room: Array
) -> tuple[float, float, float, float]:
    """Return the relative errors in feasibility, stationarity and the gap, and the objective.

    It first puts w within its bounds and clears multipliers that point to no limit. It fills in the
    bounds' multipliers z, and `room` as `pull` does.
    """
    d, lower, upper = len(b), limits[0], limits[1]
    for i in range(len(x)):
        if i < d:
            x[i] = min(max(x[i], lower[i]), upper[i])
        elif abs(upper[i] if x[i] > 0 else lower[i]) == np.inf:
            x[i] = 0.0
    pull(K, b, x, room)
    high, low, terms = room[0], room[1], room[2]

    longest = heaviest = data = force = linear = gap_terms = balance = 0.0
    for i in range(d):
        longest, heaviest = max(longest, abs(x[i])), max(heaviest, terms[i])
        data, force = max(data, abs(b[i])), max(force, abs(high[i]))
        linear, gap_terms = linear + b[i] * x[i], gap_terms + terms[i] * abs(x[i])
        balance += x[i] * (high[i] + low[i])
    feasibility = stationarity = gap = unexplained = 0.0
    for i in range(d, len(x)):
        below, above = (lower[i] + high[i]) + low[i], -(upper[i] + high[i]) - low[i]
        if max(below, above) > 0:
            feasibility = max(feasibility, max(below, above) / (terms[i] + _DUST * longest))
        if x[i] != 0:
            gap += abs(x[i] * (above if x[i] > 0 else below))
            balance -= x[i] * (high[i] + low[i])
            data = max(data, abs(high[i]), abs(x[i]) * _LOST)
    for i in range(d):
        left, size = high[i] + low[i], terms[i] + _DUST * heaviest
        distance = upper[i] - x[i] if left > 0 else x[i] - lower[i]
        if x[i] == lower[i] or x[i] == upper[i]:
            data = max(data, abs(x[i]))
        # What is left is either a bound's multiplier, or an error: whichever is the lesser fault.
        z[i] = left if distance == 0 or distance * size < gap_terms * _DUST else 0.0
        if z[i] != 0:
            gap += abs(left) * distance
        elif left != 0:
            stationarity = max(stationarity, abs(left) / size)
            unexplained = max(unexplained, abs(left) - _ROUNDINGS * terms[i])
    # A w that has run off along a flat direction has huge terms, against which all looks small.
    if unexplained > 0:
        stationarity = max(stationarity, unexplained / max(data, force))
    if EPS * heaviest > _LOST * max(data, force) or not np.isfinite(gap_terms + gap + balance):
        stationarity = np.inf
    return feasibility, stationarity, gap / gap_terms if gap else 0.0, -0.5 * (linear + balance)
