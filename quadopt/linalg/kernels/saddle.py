"""Products with K = [[A, Cᵀ], [C, 0]], and the optimality conditions.

A point x is (w, y). Each of its entries has a *level* with limits: w itself, or a row of Cw. `side`
is −1 or 1 where that level is held at its lower or upper limit, and 0 where it is not.

K is the arrays (starts, ends, columns, values) of its rows. With no columns, each row is dense from
the first column on.
"""

from typing import TypeAlias

import numpy as np

from quadopt.linalg.kernels import U, fused_scalar, kernel, unreordered
from quadopt.types import EPS, PROMISED, Array

Rows: TypeAlias = tuple[Array, Array, Array, Array]

HELD = 1e100  # on the diagonal, it keeps an entry of x as it is
_SLACK = 64 * EPS  # of its terms, by which a level or a force must be wrong to count
_GAP = 1e3  # between the sizes of real limits and those that stand for infinity
_CROSSTALK = 1e-5
_DUST = 1e-4  # no row's terms count as smaller than this share of the largest
_ROUNDING = 1e-13  # of the largest entry, the dust that solves may leave in any other
_RUNAWAY = 1e3, 1e10  # times the largest datum, a w and a y that suggest there is no optimum
_HUGE = 10
_GROWTH = 30  # the most that terms count for, against the data, in showing that an optimum exists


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
        low[i] += (before - (after - share)) + (term - share) + fused_scalar(entry, value, -term)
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
    K: Rows,
    b: Array,
    limits: Array,
    units: Array,
    x: Array,
    remainder: Array,
    z: Array,
    steepest: float,
) -> tuple[float, float, bool]:
    """Return the worst relative error in feasibility, stationarity and the gap, the objective, and
    whether x is dubious: it has run far beyond the data, or meets a condition only against the
    size of the others.

    It first puts w within its bounds and clears multipliers that point to no limit. It fills in the
    bounds' multipliers z. `remainder` is what rounding has taken from x, or is empty.
    `units` is `Saddle.level_units`, and `steepest` the largest entry of A.
    """
    d, lower, upper, room = len(b), limits[0], limits[1], np.empty((3, len(x)))
    for i in range(len(x)):
        if i < d:
            x[i] = min(max(x[i], lower[i]), upper[i])
        elif abs(upper[i] if x[i] > 0 else lower[i]) == np.inf:
            x[i] = 0.0
    pull(K, b, x, room)
    high, low, terms = room[0], room[1], room[2]

    longest = heaviest = load = reach = linear = value = gap_terms = balance = 0.0
    data = their_longest = their_load = 0.0  # an error is dust only if the caller's units agree
    for i in range(d):
        longest, their_longest = max(longest, abs(x[i])), max(their_longest, abs(x[i]) / units[i])
        data, their_load = max(data, abs(b[i])), max(their_load, terms[i] * units[i])
    for i in range(d):
        if lower[i] < x[i] < upper[i]:  # a huge cost that only holds an unknown down tells nothing
            heaviest = max(heaviest, terms[i])
            share = min(abs(x[i]) / (_DUST * longest), 1.0) if longest else 1.0
            load = max(load, abs(b[i]) * share)
        value += abs(x[i]) * (abs(b[i]) + steepest * abs(x[i]))
        linear, gap_terms = linear + b[i] * x[i], gap_terms + terms[i] * abs(x[i])
        balance += x[i] * (high[i] + low[i])
    feasibility = stationarity = gap = 0.0
    dubious = False
    for i in range(d, len(x)):
        below, above = (lower[i] + high[i]) + low[i], -(upper[i] + high[i]) - low[i]
        nearer = abs(upper[i] if above > below else lower[i])
        outside = max(below, above)
        if outside > 0:
            feasibility = max(feasibility, outside / (terms[i] + _DUST * longest))
            dust = _ROUNDING * min(longest, their_longest * units[i])
            dubious |= outside > PROMISED * terms[i] and max(outside, terms[i]) > dust
            # Terms that cancel, as when w rests on a far limit, could hide a real conflict.
            dubious |= outside > max(PROMISED * nearer, _ROUNDING * terms[i], dust)
        if outside > -_DUST * nearer:
            reach = max(reach, nearer)
        if x[i] != 0:
            slack = abs(above if x[i] > 0 else below)
            gap += abs(x[i]) * slack
            if len(remainder):  # on an active set the row is held, however small its multiplier
                feasibility = max(feasibility, slack / (terms[i] + _DUST * longest))
            balance -= x[i] * (high[i] + low[i])
    for i in range(d):
        left, size = high[i] + low[i], terms[i] + _DUST * heaviest
        distance = upper[i] - x[i] if left > 0 else x[i] - lower[i]
        if x[i] == lower[i] or x[i] == upper[i]:
            reach = max(reach, abs(x[i]))
        # What is left is either a bound's multiplier, or an error: whichever is the lesser fault.
        # On an active set it is an error, as cancelling multipliers could hide it in the gap.
        near = not len(remainder) and distance * size < gap_terms * _DUST
        z[i] = left if distance == 0 or near else 0.0
        if z[i] != 0:
            gap += abs(left) * distance
        elif left != 0:
            stationarity = max(stationarity, abs(left) / size)
            dust = _ROUNDING * min(heaviest, their_load / units[i])
            dubious |= abs(left) > PROMISED * terms[i] + dust

    # Where there is no optimum x runs off, and all looks small against its terms. So the errors
    # must also be small against the data: b, and the limits that x has reached.
    for exactly in False, True:
        force = level = 0.0
        for i in range(len(x)):
            if i < d and z[i] == 0 and load > 0:
                left = abs(high[i] + low[i]) + EPS**2 * terms[i]  # doubled precision rounds too
                force = max(force, left / (_GROWTH * max(load, reach * steepest)))
            elif i >= d and reach > 0:
                outside = max((lower[i] + high[i]) + low[i], -(upper[i] + high[i]) - low[i])
                level = max(level, outside / (_GROWTH * reach))
        if not exactly:  # a huge x that is right but for its rounding passes, as a last resort
            force, level = min(force / _HUGE, PROMISED), min(level / _HUGE, PROMISED)
            subtract_product(K, remainder, low)
        stationarity, feasibility = max(stationarity, force), max(feasibility, level)
    if not len(remainder) and value > 0:  # huge multipliers must not hide a gap in the objective
        gap_terms = min(gap_terms, _GROWTH * value)
    if not np.isfinite(gap_terms + gap + balance):
        stationarity = np.inf
    dubious |= 0 < data < PROMISED * steepest * longest  # b is lost among the terms of Aw
    for limit in limits.flat:
        data = max(data, abs(limit) if abs(limit) < np.inf else 0.0)
    for i in range(len(x)):
        dubious |= abs(x[i]) > _RUNAWAY[0 if i < d else 1] * data
    error = max(feasibility, stationarity, gap / gap_terms if gap else 0.0)
    return error, -0.5 * (linear + balance), dubious


@unreordered
def review(
    d: int, limits: Array, x: Array, side: Array, pulled: Array, doubt: Array, now: Array
) -> int:
    """Fill `now` with the sides that x calls for, and return how many differ from `side`.

    A level or a force must be wrong by more than its rounding and than its `doubt`. The first row
    of `pulled`, which is from `pull`, becomes the residual on the active set.
    """
    longest = heaviest = 0.0
    for i in range(d):
        longest, heaviest = max(longest, abs(x[i])), max(heaviest, pulled[2, i] * (side[i] == 0))
    # If w or y should be zero, it still has the other's dust.
    longest, heaviest, wrong = longest + _CROSSTALK * heaviest, heaviest + _CROSSTALK * longest, 0
    for i in range(len(x)):
        lower, upper, high, low, terms = (
            limits[0, i],
            limits[1, i],
            pulled[0, i],
            pulled[1, i],
            pulled[2, i],
        )
        if side[i] == 0:
            level = x[i] if i < d else -high - low
            far = _SLACK * (abs(level) if i < d else terms) + EPS * longest + doubt[0]
            now[i] = 1 if level > upper + far else -1 if level < lower - far else 0
            pulled[0, i] = high + low if i < d else 0.0
        else:
            force = high + low if i < d else x[i]
            strong = _SLACK * (terms if i < d else abs(force)) + EPS * heaviest + doubt[1]
            now[i] = side[i] if side[i] * force >= -strong or lower == upper else 0
            pulled[0, i] = 0.0 if i < d else ((upper if side[i] > 0 else lower) + high) + low
        wrong += now[i] != side[i]
    return wrong


@kernel
def begin(d: int, limits: Array, x: Array, side: Array) -> None:
    """Move w within its bounds, and hold the unknowns that are then at one, and the equalities."""
    for i in range(len(x)):
        lower, upper = limits[0, i], limits[1, i]
        side[i] = -1 if lower == upper else 0
        if i < d:
            x[i] = min(max(x[i], lower), upper)
            side[i] = -1 if x[i] == lower else x[i] == upper


@kernel
def loosen(limits: Array, units: Array, least: float, loose: Array) -> bool:
    """In `loose`, make infinite the limits that seem to stand for it. Say whether there were any.

    In these units, if any are given, they allow zero, are at least `least`, and lie beyond a gap
    in the sizes.
    """
    usual, found = 0.0, False
    while True:
        far, before = max(least, _GAP * usual), usual
        for i in range(limits.shape[1]):
            unit = units[i] if len(units) else 1.0
            for outward in -limits[0, i] * unit, limits[1, i] * unit:
                if outward < far:
                    usual = max(usual, abs(outward))
        if usual == before or _GAP * usual <= least:
            break
    for i in range(limits.shape[1]):
        unit = units[i] if len(units) else 1.0
        for side in range(2):
            if far <= (2 * side - 1) * limits[side, i] * unit < np.inf:
                loose[side, i], found = (2 * side - 1) * np.inf, True
    return found
