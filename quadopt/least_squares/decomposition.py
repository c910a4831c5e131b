"""The spectrum of rows in memory. A wide X first becomes a square one with the same ridge fits."""

from collections.abc import Callable
from contextlib import suppress

import numpy as np
from scipy.linalg import solve_triangular

from quadopt.errors import NotPositiveDefiniteError
from quadopt.inputs.tables import Table
from quadopt.least_squares.coordinates import Coordinates, Metric
from quadopt.least_squares.dual import DualOperator
from quadopt.least_squares.penalty import Penalty
from quadopt.least_squares.prepare import centred
from quadopt.least_squares.qr import row_space
from quadopt.least_squares.spectral import Decomposition, Spectrum
from quadopt.least_squares.stored import SmallDesign, StoredDesign
from quadopt.least_squares.summary import SELECTION_LIMIT, summarise
from quadopt.linalg import memory
from quadopt.linalg.blas import matmul
from quadopt.linalg.dense import DenseFactor
from quadopt.linalg.vectors import scaled
from quadopt.types import Array

BYTES_PER_ENTRY = 64  # of a square matrix on X's smaller side, that a decomposition needs in all
_SOUND_DUAL = 1e-6  # the least scaled eigenvalue at which ZZᵀ keeps ten digits


def decompose(design: StoredDesign, metric: Metric, as_given: bool = False) -> Decomposition:
    """Decompose X for a penalty. See `Spectrum`."""
    rows, own_metric, expand = squared_up(design, metric)
    summary = summarise(centred(rows), SELECTION_LIMIT)
    spectrum = Spectrum(summary, design.centre, own_metric, as_given)
    if (
        rows is not design and isinstance(metric, np.ndarray) and not metric.all()
    ):  # the rotation has absorbed these units
        spectrum.log_volume += np.log(np.extract(metric, metric)).sum()
    return Decomposition(spectrum, metric, rows, own_metric, expand)


def squared_up(
    design: StoredDesign, metric: Metric
) -> tuple[StoredDesign, Metric, Callable[[Array], Array]]:
    """Return a design no wider than tall with the same fits, its metric, and the way back.

    It is a rotation of X's penalised columns, which leaves the penalty alone.
    """
    side = min(design.n, design.d)
    memory.require(
        BYTES_PER_ENTRY * side**2, f"Decomposing X, whose smaller side is {side:,},",
        "For sparse X, a single fit or a search over folds (cv=5) needs no decomposition.",
    )  # fmt: skip
    if design.d <= design.n or isinstance(metric, Coordinates):
        return design, metric, np.asarray
    free = np.flatnonzero((metric := np.broadcast_to(metric, design.d)) == 0)
    features, expand = _rotated(design, np.where(metric == 0, np.inf, metric))
    if design.weights is not None:
        features = scaled(design.weights**-0.5, features)
    count = features.shape[1]

    def with_free(v: Array) -> Array:
        w = expand(v[:count])
        w[free] = v[count:]
        return w

    if len(free):
        features = np.hstack([features, design.raw(columns=free)])
    table = Table(features, rows=design.data.table.rows)
    own_metric = 1.0 * (np.arange(features.shape[1]) < count) if len(free) else 1.0
    return SmallDesign(design.data._replace(table=table), design.centre), own_metric, with_free


def _rotated(design: StoredDesign, metric: Array) -> tuple[Array, Callable[[Array], Array]]:
    """Return at most n weighted features, and the map from their coefficients to X's."""
    dual = DualOperator(design, Penalty(design.d, 0.0, metric))
    with suppress(NotPositiveDefiniteError):
        factor = DenseFactor(dual.lower(False), True)
        if factor.least_eigenvalue_refined > _SOUND_DUAL:
            # With an intercept, this has gained a constant feature, which changes no fit.
            L = np.tril(factor.lower)
            return L, lambda v: dual.lift(solve_triangular(L, v, "T", True, check_finite=False))
    columns = np.flatnonzero(np.isfinite(metric))
    part, features = row_space(design, columns, metric[columns], exact_rank=True)
    rank = part.shape[1]
    basis = np.zeros((design.d, max(rank, 1)))
    basis[columns, :rank] = part
    return features if rank else np.zeros((design.n, 1)), lambda v: matmul(basis, v)
