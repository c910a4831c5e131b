"""One singular value decomposition, which serves every penalty and every target."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from math import log10
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy.linalg import eigh, lapack, qr, svd

from quadopt.inputs.arrays import dense
from quadopt.least_squares.penalty import Penalty
from quadopt.least_squares.primal import column_noise
from quadopt.least_squares.stored import StoredDesign
from quadopt.least_squares.summary import Summary
from quadopt.linalg.blas import gram, matmul
from quadopt.linalg.factor import Factor
from quadopt.linalg.vectors import column_norms, dots, reciprocal, scaled
from quadopt.types import EPS, Array, Matrix

COORDINATES_UP_TO = 5000  # columns; an accurate SVD of so many takes minutes


def accurate_svd(R: Array) -> tuple[Array, Array, Array]:
    """Return W, s and V with R = W·diag(s)·Vᵀ, right for each column whatever its scale."""
    W, s, V = _svd(R)
    if (large := s > 30 * s.min()).any():
        # A trace of a large direction in a small vector is rounding to V, but not to R·V.
        traces = scaled(1 / s[large], matmul(matmul(W[:, large].T, R), V))
        apart = s[large, None] > 30 * s
        V = V - matmul(V[:, large], traces * apart)
        W = W - matmul(W[:, large], matmul(W[:, large].T, W) * apart)
    return W, s, V


def _svd(R: Array) -> tuple[Array, Array, Array]:
    flip = R.shape[0] < R.shape[1]
    B = R.T if flip else R
    # The eigenvectors of the product are quickest. They serve if the other side is orthogonal too.
    order = np.argsort(-column_norms(B))
    product = gram(B[:, order])
    if np.isfinite(product).all():
        right = np.empty(product.shape)
        values, right[order] = eigh(product, driver="evd", overwrite_a=True, check_finite=False)
        left = matmul(B, right)
        s = column_norms(left)
        left *= reciprocal(s)
        if (
            values[0] > 1e-5 * values[-1] > 1e-280
            or np.abs(gram(left) - np.eye(len(s))).max() < 3e-11
        ):
            return (right, s, left) if flip else (left, s, right)
    lengths = column_norms(R)
    if lengths.max() <= 1e4 * lengths.min(initial=np.inf, where=lengths > 0):
        W, s, Vt = svd(R, full_matrices=False, check_finite=False)
        return W, s * (s > 2 * EPS * len(s) ** 0.5 * s[0]), Vt.T  # below that, all is rounding
    # One-sided Jacobi with row and column pivoting (Drmač and Veselić, 2008).
    s, left, right, work, _, failed = lapack.dgejsv(B, joba=2, jobr=0, jobp=0)
    if failed:
        raise np.linalg.LinAlgError("The singular value decomposition of X did not converge.")
    s *= work[0] / work[1]
    return (right, s, left) if flip else (left, s, right)


class Coordinates(NamedTuple):
    """A basis in which a matrix penalty is plain: w = basis·u has ‖Dw‖² = Σ metric·u².

    Attributes
    ----------
    basis : ndarray of shape (d, m)
    metric : ndarray of shape (m,)
        Ones, and zeros for the null space of D.
    log_volume : float
        log |det basis|, over the coefficients that are not held.
    """

    basis: Array
    metric: Array
    log_volume: float

    @classmethod
    def of(cls, D: Matrix, lengths: Array) -> "Coordinates":
        """Take X's column lengths as units, so that mixing loses none. Infinity holds a column."""
        used = np.isfinite(lengths)
        if (d := len(lengths)) > COORDINATES_UP_TO:
            raise MemoryError(
                f"This needs a dense decomposition of the penalty, which is limited to "
                f"{COORDINATES_UP_TO:,} columns, but there are {d:,}."
            )
        lengths = np.where(lengths > 0, lengths, lengths.max(initial=0, where=used) or 1.0)[used]
        M = dense(D[:, used]) / lengths
        _, s, V = _principal(M, np.ones(len(lengths)))
        real = s > EPS * column_norms(scaled(column_noise(column_norms(M), 0.0, len(M)), V))
        s, V, basis = s[real], V[:, real], np.zeros((d, len(lengths)))
        basis[used] = scaled(1 / lengths, np.hstack([V / s, _complement(V)]))
        volume = -np.log(s).sum() - np.log(lengths).sum()
        return cls(basis, 1.0 * (np.arange(len(lengths)) < len(s)), volume)


# The penalty λ·Σ metric·w², where zero leaves a coefficient free and infinity holds it at zero.
Metric: TypeAlias = float | Array | Coordinates


def _principal(R: Array, root: Array) -> tuple[Array, Array, Array]:
    """Return W, s and V with RV = W·diag(s) and root·V orthonormal, for the columns in use."""
    used = R.any(axis=0) & np.isfinite(root)
    if not used.any():
        return np.empty((len(R), 0)), np.empty(0), np.zeros((len(root), 0))
    W, s, part = accurate_svd(R[:, used] / root[used])
    V = np.zeros((len(root), len(s)))
    V[used] = scaled(1 / root[used], part)
    return W, s, V


def _complement(V: Array) -> Array:
    """Return an orthonormal basis of what is orthogonal to V's columns."""
    return qr(V, check_finite=False)[0][:, V.shape[1] :] if V.size else np.eye(len(V))


class Spectrum:
    """Ridge on summarised rows, for every λ. With `as_given`, all λ are known to be positive.

    Attributes
    ----------
    s : ndarray of shape (r,)
        The singular values of Z, in the penalty's units, that stand above rounding.
    V : ndarray of shape (d, r)
        Their right vectors, as coefficients.
    penalised : ndarray of shape (r, 1)
        1, or 0 for the directions that bear no penalty, which come first.
    unseen : ndarray of shape (d, q)
        For a matrix penalty, the other directions that it bears on, which Z does not see.
    c : ndarray of shape (r, k)
        The targets along the left vectors.
    rest : ndarray of shape (k,)
        The squared residual that no coefficients can remove.
    condition : float
        Roughly the condition number of Z with its columns scaled alike.
    log_volume : float
        The part of log det(ZᵀZ + λDᵀD) that neither λ nor the penalised s show. It is counted
        only where some direction is free.
    """

    def __init__(
        self, summary: Summary, centre: bool, metric: Metric, as_given: bool = False
    ) -> None:
        self.summary, self.centre = summary, centre
        R, U = summary.system(centre)
        lengths, basis, self.log_volume = column_norms(R), None, 0.0
        noise = column_noise(lengths, summary.baseline(centre), summary.rows)
        # Under a penalty, even the rounding of large means is data that a fit follows.
        own = column_noise(lengths, 0.0, summary.rows) if as_given else noise
        if isinstance(metric, Coordinates):
            basis, metric, volume = metric
            R, self.log_volume = matmul(R, basis), -2 * volume

        def expanded(V: Array) -> Array:
            return V if basis is None else basis @ V

        def real(noise: Array, W: Array, s: Array, V: Array) -> tuple[Array, Array, Array]:
            kept = s > EPS * column_norms(scaled(noise, expanded(V)))
            if basis is not None:  # the change of basis has rounded too
                kept &= (
                    s
                    > EPS
                    * column_norms(scaled(column_norms(scaled(lengths, basis)), V))
                    * len(V) ** 0.5
                )
            return W[:, kept], s[kept], V[:, kept]

        root = np.broadcast_to(np.sqrt(metric), R.shape[1])
        free, count, self.unseen = root == 0, 0, np.empty((len(lengths), 0))
        if not free.any():
            W, s, V = real(own, *_principal(R, root))
            self.log_volume = 0.0
        else:
            units = noise if basis is None else column_norms(scaled(noise, basis))
            units = np.where(free, np.where(units > 0, units, 1.0), np.inf)
            W0, s0, V0 = real(noise, *_principal(R, units))
            count, outside, root = len(s0), _complement(W0), np.where(free, np.inf, root)
            # What the free directions can imitate of each other column is not that one's to fit.
            imitation = -(V0 / s0), W0.T @ R
            W, s, V = _principal(outside.T @ R, root)
            W, s, V = real(own, outside @ W, s, V + imitation[0] @ (imitation[1] @ V))
            W, s, V = np.hstack([W0, W]), np.append(s0, s), np.hstack([V0, V])
            self.log_volume += 2 * np.log([*s0, *units[free], *root[np.isfinite(root)]]).sum()
        if basis is not None:
            bearing = np.isfinite(root)
            unseen = np.eye(len(root))[:, bearing] @ _complement(V[bearing, count:])
            self.unseen = unseen + imitation[0] @ (imitation[1] @ unseen) if count else unseen
            self.unseen = expanded(self.unseen)
        self.s, self.V = s, expanded(V)
        if count < free.sum():  # neither term sees these directions, so take the shortest fits
            idle = np.zeros((len(root), free.sum() - count))
            idle[free] = scaled(1 / units[free], _complement(scaled(units[free], V0[free])))
            idle = qr(expanded(idle), mode="economic", check_finite=False)[0]
            self.V, self.unseen = (M - idle @ (idle.T @ M) for M in (self.V, self.unseen))
        self.penalised = 1.0 * (np.arange(len(s)) >= count)[:, None]
        self.c = matmul(W.T, U) if W.size else np.empty((0, U.shape[1]))
        self.rest = summary.rest
        if len(self.s) < len(R):
            outside = U - matmul(W, self.c) if W.size else U
            self.rest = self.rest + dots(outside, outside)
        self.condition = float((column_norms(scaled(lengths, self.V)) / self.s).max(initial=1.0))

    def gains(self, lams: Array) -> Array:
        """Return s / (s² + λ), of shape (r, len(lams))."""
        return 1 / (self.s[:, None] + self.penalised * lams / self.s[:, None])

    def coefficients(self, lams: Array) -> Array:
        """Return the fits, of shape (d, len(lams), k)."""
        (r, k), count = self.c.shape, len(lams)
        along = self.gains(lams)[:, :, None] * self.c[:, None]
        return matmul(self.V, along.reshape(r, count * k)).reshape(-1, count, k)

    def fitted_shares(self, lams: Array) -> Array:
        """Return s² / (s² + λ), whose sums are the effective degrees of freedom."""
        return self.s[:, None] * self.gains(lams)

    def missed_shares(self, lams: Array) -> Array:
        """Return λ / (s² + λ), without cancellation."""
        return self.penalised * lams / self.s[:, None] * self.gains(lams)

    def penalties(self, below: float, above: float, per_decade: int) -> Array:
        """Return a grid from `below` times the least s² to `above` times the largest."""
        squares = self.s[self.penalised[:, 0] > 0] ** 2 if self.penalised.any() else np.ones(1)
        low, high = below * squares.min(), above * squares.max()
        if not 1e-300 < low < high < 1e300:
            raise ValueError("The penalties for this X are beyond float64's range. Rescale it.")
        return low * 10 ** (
            np.arange(round(per_decade * (log10(high) - log10(low))) + 1) / per_decade
        )


@dataclass
class Decomposition:
    """X's spectrum for a penalty, and where it came from."""

    spectrum: Spectrum
    metric: Metric
    rows: StoredDesign | None = None  # X itself, or the square design that stands for a wide one
    row_metric: Metric = 1.0
    expand: Callable[[Array], Array] = np.asarray  # from those rows' coefficients to X's

    @cached_property
    def basis(self) -> Array:
        """The spectrum's V in X's own columns, of shape (d, r)."""
        return self.expand(self.spectrum.V)

    def completed(self) -> tuple[Array, Array, Array]:
        """Return the basis with any unseen directions, and for each its s² and `penalised`."""
        spectrum, count = self.spectrum, self.spectrum.unseen.shape[1]
        V = np.hstack([self.basis, spectrum.unseen]) if count else self.basis
        squares = np.append(spectrum.s**2, np.zeros(count))[:, None]
        return V, squares, np.vstack([spectrum.penalised, np.ones((count, 1))])

    @property
    def beyond(self) -> Array | None:
        """The diagonal metric that alone holds the directions outside those; None if none are."""
        d = len(self.basis)
        if isinstance(self.metric, Coordinates) or len(self.spectrum.s) == d:
            return None
        return np.broadcast_to(self.metric, d)

    @property
    def invertible(self) -> bool:
        """Whether it gives a `SpectralFactor`."""
        return self.beyond is None or bool(self.beyond.all())


class SpectralFactor(Factor):
    """Solves for each column with its own positive penalty."""

    def __init__(self, decomposition: Decomposition, penalty: Penalty, scale: Array) -> None:
        self.lams, self.scale, self.metric = np.ravel(penalty.lam), scale, decomposition.beyond
        self.V, squares, penalised = decomposition.completed()
        self.values = squares + penalised * self.lams
        # The largest of the inverse's Rayleigh quotients along V, and beyond V.
        largest = (column_norms(scaled(scale, self.V))[:, None] ** 2 / self.values).max(
            0, initial=0
        )
        if self.metric is not None:
            largest = np.maximum(largest, np.mean(scale**2 / self.metric) / self.lams)
        self.least_eigenvalue = 1 / largest
        self.least_eigenvalue_refined = float(self.least_eigenvalue.min())

    def solve(self, b: Array) -> Array:
        along = matmul(self.V.T, b)
        if self.metric is None:
            return matmul(self.V, along / self.values)
        # Beyond V, A is the penalty alone.
        inside = matmul(self.V, along * (1 / self.values - 1 / self.lams))
        return inside + scaled(1 / self.metric, b) / self.lams
