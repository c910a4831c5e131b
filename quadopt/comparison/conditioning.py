"""Estimates of a matrix's condition number, by Lanczos's method."""

from collections.abc import Callable
from math import inf, nan

import numpy as np
from scipy.linalg import eigvalsh_tridiagonal

from quadopt.linalg.factor import DOUBLE
from quadopt.linalg.null_space import Grounded
from quadopt.linalg.quadratic import Quadratic
from quadopt.linalg.vectors import dots, norms, probe
from quadopt.types import EPS, Array

_FIRST_LOOK, _MOST_STEPS = 24, 6000
_SETTLED = 0.05  # the change in the least eigenvalue, over the last third of the steps


def conditions(quadratic: Quadratic) -> tuple[float, float]:
    """Return κ(A), and κ once A is scaled to a unit diagonal; NaN if that is unknown."""
    diagonal, d = quadratic.given.diagonal(), len(quadratic.b)
    plain = _condition(quadratic, np.ones(d))
    if diagonal is None or not diagonal.min() > 0:
        return plain, nan
    return plain, _condition(quadratic, np.sqrt(diagonal)) if np.ptp(diagonal) else plain


def _condition(quadratic: Quadratic, scale: Array) -> float:
    """A factor finds the least eigenvalue in a few steps, where products may need √κ."""
    A, factor, d = quadratic.given, quadratic.A.factors.get(DOUBLE), len(scale)
    null = quadratic.null.basis if isinstance(quadratic, Grounded) else np.empty((d, 0))
    null = np.linalg.qr(scale[:, None] * null)[0]
    least, most = _extremes(lambda v: A @ (v / scale) / scale, null, both=factor is None)
    if factor is None:
        return most / least if least > EPS * most else inf
    return most * _extremes(lambda v: scale * factor.solve(scale * v), null, both=False)[1]


def _extremes(times: Callable[[Array], Array], null: Array, both: bool) -> tuple[float, float]:
    """Return the least and the largest eigenvalue away from `null`; the least only if `both`."""

    def away(v: Array) -> Array:
        return v - null @ (null.T @ v) if null.size else v

    v, before = away(probe(len(null))), np.zeros(len(null))
    v, diagonal, beside, look, last = v / norms(v), list[float](), [0.0], _FIRST_LOOK, inf
    while True:
        u = times(v) - beside[-1] * before
        diagonal.append(float(dots(u, v)))
        beside.append(float(norms(u := away(u - diagonal[-1] * v))))
        if not np.isfinite(beside[-1]):
            return nan, nan
        if (ended := beside[-1] <= 16 * EPS * abs(diagonal[-1])) or len(diagonal) == look:
            least, most = eigvalsh_tridiagonal(diagonal, beside[1:-1])[[0, -1]].tolist()
            if (
                ended
                or not both
                or look > _MOST_STEPS
                or least > (1 - _SETTLED) * last
                or least <= EPS * most
            ):
                return least, most
            look, last = 3 * look // 2, least
        before, v = v, u / beside[-1]
