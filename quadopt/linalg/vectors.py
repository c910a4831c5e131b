"""Column-wise arithmetic that treats shapes (d,) and (d, k) alike."""

from collections.abc import Iterable
from functools import lru_cache
from math import inf

import numpy as np
from scipy.linalg.blas import ddot, dnrm2, idamax

from quadopt.inputs.arrays import UNTHREADED_DOT
from quadopt.types import Array, PerColumn

_CACHED = 2**15  # entries


def dots(u: Array, v: Array) -> PerColumn:
    """Return uᵀv for each column."""
    if u.ndim == 2:
        return np.einsum("ij,ij->j", u, v)
    return ddot(u, v) if len(u) <= UNTHREADED_DOT else float(np.einsum("i,i", u, v))


def norms(v: Array) -> PerColumn:
    """Return each column's length, safe from overflow and underflow."""
    return dnrm2(v) if v.ndim == 1 else column_norms(v)


def column_norms(M: Array) -> Array:
    """As `norms`, for a matrix."""
    lengths = np.sqrt(np.einsum("ij,ij->j", M, M))
    if M.size and not 1e-140 < lengths[lengths.argmin()] <= lengths[lengths.argmax()] < 1e140:
        for j in np.flatnonzero((lengths < 1e-140) | (lengths > 1e140)):
            lengths[j] = dnrm2(M[:, j])
    return lengths


def peaks(v: Array) -> PerColumn:
    """Return the size of each column's largest entry."""
    if v.ndim == 1:
        return abs(v.item(idamax(v)))
    return np.abs(v).max(axis=0) if v.size <= _CACHED else np.maximum(v.max(0), -v.min(0))


def scaled_peaks(scale: Array, v: Array) -> PerColumn:
    """Return `peaks(scaled(scale, v))`, a block at a time so that nothing leaves the cache."""
    if v.size <= _CACHED or v.ndim == 1:
        return peaks(scaled(scale, v))
    step = -(-_CACHED // v.shape[1])
    cuts = [slice(start, start + step) for start in range(0, len(v), step)]
    return np.max([np.abs(scaled(scale[rows], v[rows])).max(axis=0) for rows in cuts], axis=0)


def as_rows(values: Array, like: Array) -> Array:
    """Return one value for each row, in a shape that spreads over the columns of `like`."""
    return values if like.ndim == 1 else values[:, None]


def scaled(scale: Array, v: Array) -> Array:
    """Multiply row i of v by scale[i]."""
    return scale * v if v.ndim == 1 else scale[:, None] * v


def total(values: PerColumn) -> float:
    """Sum over columns."""
    return values if isinstance(values, float) else float(values.sum())


def largest(values: PerColumn) -> float:
    """Return the largest over columns."""
    return values if isinstance(values, float) else values.item(values.argmax())


def least(values: PerColumn) -> float:
    """Return the least over columns."""
    return values if isinstance(values, float) else values.item(values.argmin())


def summed(parts: Iterable[Array]) -> Array:
    """Add in place, into the first part, so that no further large array is made."""
    parts = iter(parts)
    out = next(parts, np.zeros(()))
    for part in parts:
        out += part
    return out


def worst_ratio(top: PerColumn, bottom: PerColumn) -> float:
    """Return the largest top / bottom, where 0/0 is 0 and NaN is infinite."""
    if isinstance(top, float) and isinstance(bottom, float):
        ratio = top / bottom if bottom else inf if top else 0.0
    else:
        with np.errstate(all="ignore"):
            ratio = largest(np.where(top == 0, 0.0, top / bottom))
    return ratio if ratio == ratio else inf


def relative_size(change: Array, w: Array, scale: Array) -> float:
    """Return ‖change‖/‖w‖, with or without scaling, whichever is larger, for the worst column."""
    if w.ndim == 1:
        plain = worst_ratio(dnrm2(change), dnrm2(w))
        return max(plain, worst_ratio(dnrm2(scale * change), dnrm2(scale * w)))
    plain = worst_ratio(norms(change), norms(w))
    return max(plain, worst_ratio(norms(scaled(scale, change)), norms(scaled(scale, w))))


def norm_ratio(w: Array, scale: Array) -> PerColumn:
    """Return how many times larger a relative error in w can be in the plain norm than scaled."""
    return quotient(norms(scaled(scale, w)), least(scale) * norms(w))


def reciprocal(values: Array) -> Array:
    """Return 1 / values, with zero for zero."""
    return np.divide(1.0, values, out=np.zeros(values.shape), where=values != 0)


def quotient(top: PerColumn, bottom: PerColumn) -> PerColumn:
    """Return top / bottom, with zero for the columns where bottom is zero."""
    if isinstance(bottom, float):
        return top / bottom if bottom else 0.0
    return np.divide(top, bottom, out=np.zeros(bottom.shape), where=bottom != 0)


def power_of_two(values: PerColumn) -> Array:
    """Return a power of two just above each value: a scale that causes no rounding."""
    return np.ldexp(1.0, np.minimum(np.maximum(np.frexp(values)[1], -1020), 1020))


@lru_cache(maxsize=4)
def probe(length: int) -> Array:
    """Return a fixed Gaussian vector, so that estimates repeat."""
    return np.random.default_rng(1).standard_normal(length)
