"""The independent parts of a constrained problem. See `saddle` for K and x."""

import numpy as np

from quadopt.linalg.kernels import kernel
from quadopt.linalg.kernels.saddle import Rows
from quadopt.types import PROMISED, Array

_DUST = 1e-13  # of the largest part, data that are only rounding if the caller's units agree


@kernel
def connect(K: Rows, part: Array) -> None:
    """Label the entries of x, each with the first that K links it to."""
    starts, ends, columns, values = K
    count = len(part)
    for i in range(len(part)):
        part[i] = i

    def first(i: int) -> int:
        while part[i] != i:
            part[i] = part[part[i]]
            i = part[i]
        return i

    for j in range(len(part)):
        own = first(j)
        for p in range(starts[j], ends[j] if count > 1 else 0):
            if values[p] != 0:
                other = first(np.int64(columns[p]) if len(columns) else p - starts[j])
                count -= other != own
                part[max(own, other)] = own = min(own, other)
    for i in range(len(part)):
        part[i] = part[part[i]]


@kernel
def size_up(
    part: Array, b: Array, limits: Array, units: Array, weight: float, x: Array
) -> tuple[Array, Array, Array]:
    """Return, for each entry, the size of its part's data and of its x, and whether it is driven.

    It is driven if b or a limit keeps it from zero by more than rounding, such as the −1e-17 that a
    computed limit may hold. `units` is `Saddle.level_units`.
    """
    size, top = len(x), 0.0
    data, reached, driven = np.zeros(size), np.zeros(size), np.zeros(size, np.bool_)
    for i in range(size):
        p, forced = part[i], max(limits[0, i], -limits[1, i])
        slope = abs(b[i]) if i < len(b) else 0.0
        data[p], reached[p] = max(data[p], forced, slope), max(reached[p], abs(x[i]))
        driven[p] |= max(forced / units[i], slope * units[i] / weight) > PROMISED
        top = max(top, data[p], reached[p])
    for i in range(size):
        p = part[i]
        data[i], reached[i], driven[i] = data[p], reached[p], driven[p] or data[p] > _DUST * top
    return data, reached, driven
