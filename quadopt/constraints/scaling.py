"""Units in which every entry of the optimality conditions is at most about 1."""

import numpy as np
from scipy import sparse

from quadopt.linalg.kernels.scaling import balance, level
from quadopt.types import Array, Matrix

_DUST = 1e-13  # of the largest limit, one that is only rounding
FAR = 1e5  # times the typical size, a limit that may stand for infinity
_LEVELLING = 4  # sweeps


def equilibrate(diagonal: Array, C: Matrix, b: Array, limits: Array) -> tuple[Array, float]:
    """Return `Saddle.units` and `Saddle.weight`."""
    m, d = C.shape
    if isinstance(C, np.ndarray):
        indptr, indices, values = d * np.arange(m + 1), np.empty(0, np.int32), C.ravel()
    else:
        indptr, indices, values = C.indptr.astype(np.int64), C.indices, C.data
    units, logs, curvature = np.zeros(d + m), _logs(values), _logs(diagonal)
    balance(indptr, indices, logs, curvature, units)
    level(indptr, indices, logs, curvature, units, 1)
    # An unknown that neither A nor C touches has no unit yet, and says nothing of the others'.
    touched = (
        np.bincount(indices[values != 0], minlength=d) if sparse.issparse(C) else C.any(axis=0)
    )
    alone, slopes = (diagonal == 0) & (touched == 0), _logs(b)
    scaled = limits * np.exp2(np.append(-units[:d], units[d:]))
    scaled[:, :d][:, alone] = 0

    # Weigh the objective so that w and y should be of one size.
    size = np.log2(typical_size(scaled) or np.nan)
    slope, bend = _middle((slopes + units[:d])[~alone]), _middle(curvature + 2 * units[:d])
    steepest = np.fmax(bend, slope - size)
    weight = -np.nan_to_num(slope if np.isnan(steepest) else steepest)
    if alone.any():
        stops = _logs(np.where(b > 0, limits[1, :d], limits[0, :d]))
        if np.isnan(np.fmax(slope, steepest)):  # only these unknowns have a cost
            weight = -np.nan_to_num(_middle(slopes + stops) - 2 * np.nan_to_num(size))
        size = np.nan_to_num(slope + weight if np.isnan(size) else size)
        by_limit, by_slope = stops - size, size - slopes - weight
        units[:d][alone] = np.nan_to_num(
            (np.fmax(by_limit, by_slope) + np.fmin(by_limit, by_slope)) / 2
        )[alone]
    level(indptr, indices, logs, curvature + weight, units, _LEVELLING)
    return np.exp2(units.round()), 2.0 ** round(weight)


def typical_size(limits: Array) -> float:
    """Guess the size of w from limits in like units; 0 if none tells.

    Some limits are rounding's dust, and some stand for infinity. One that excludes zero is neither,
    unless it is dust beside the others.
    """
    sizes = np.abs(limits[np.isfinite(limits)])
    sizes = sizes[sizes > _DUST * sizes.max(initial=0)]
    forced = max(limits[0].max(), -limits[1].min())
    if len(sizes) and forced >= sizes.min():
        sizes = sizes[sizes < FAR * forced]
    return float(np.partition(sizes, k := 3 * len(sizes) // 4)[k]) if len(sizes) else 0.0


def _middle(logs: Array) -> float:
    """Return the upper quartile, which the dust in some data cannot move; NaN if all are."""
    known = np.sort(logs[logs == logs])
    return known[3 * len(known) // 4] if len(known) else np.nan


def _logs(values: Array) -> Array:
    sizes = np.abs(values)
    return np.log2(np.where((sizes > 0) & (sizes < np.inf), sizes, np.nan))
