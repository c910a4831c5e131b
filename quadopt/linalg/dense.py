"""Dense Cholesky factors, in float64 and float32."""

from collections.abc import Callable
from math import sqrt

import numpy as np
from scipy.linalg import blas, lapack

from quadopt.errors import not_positive_definite
from quadopt.linalg.blas import matmul, symmetrised
from quadopt.linalg.factor import CholeskyFactor, Factor, bad_pivot, eigenvalue_noise, root_diagonal
from quadopt.linalg.vectors import norms, power_of_two, scaled, worst_ratio
from quadopt.types import Array

EPS32 = 2.0**-23
_SOUND_PIVOT = 1e-3  # the share of a column's squared length that float32 resolves well
_INVERTED_FROM = 256  # right-hand sides, and twice the order, that repay inverting L


class DenseFactor(CholeskyFactor):
    """The float64 factor of the lower triangle of an F-ordered matrix."""

    def __init__(self, lower: Array, overwrite: bool = False, terms: int = 0) -> None:
        diagonal = lower.diagonal().copy() if overwrite else lower.diagonal()
        self.lower, failed = lapack.dpotrf(lower, 1, 0, overwrite)
        if failed:
            root_diagonal(diagonal)
            raise bad_pivot(failed - 1)
        self.scale = np.sqrt(diagonal)
        self.least_eigenvalue = self.least_eigenvalue_above(eigenvalue_noise(len(lower) + terms))

    def solve(self, b: Array) -> Array:
        return cholesky_solve(self.lower, b)

    def triangle(self) -> Array:
        return np.tril(self.lower)

    def pivots(self) -> Array:
        return self.lower.diagonal()

    def back_substitute(self, z: Array) -> Array:
        return blas.dtrsm(1.0, self.lower, z.T, side=1, lower=1).T

    def inverse_entries(self, rows: Array, columns: Array) -> Array:
        return symmetrised(lapack.dpotri(self.lower, 1)[0])[rows, columns]

    def inverse_diagonal(self) -> Array:
        root = lapack.dtrtri(self.triangle().T, 0, 0, 1)[0]  # half the work of the whole inverse
        return np.einsum("ij,ij->i", root, root)


class SingleFactor(Factor):
    """The float32 factor of a matrix scaled to a unit diagonal, to be refined in float64.

    `terms` says how many float32 roundings each entry of `lower` has already gathered.
    """

    exact = False

    def __init__(self, lower: Array, terms: int = 0) -> None:
        self.scale, single = _equilibrated(lower)
        self.inverse = 1 / self.scale
        self.lower, failed = lapack.spotrf(single, 1, 0, 1)
        if failed:
            raise bad_pivot(failed - 1)
        self.least_eigenvalue = self.least_eigenvalue_above(EPS32 * (16 + 2 * sqrt(terms)))
        self.contraction = _rounding(lower, terms) / self.least_eigenvalue

    def solve(self, b: Array) -> Array:
        b = scaled(self.inverse, b)
        unit = power_of_two(norms(b))  # float32 has little range
        x = (b / unit).astype(np.float32)
        if b.ndim == 1:
            x = blas.strsv(self.lower, blas.strsv(self.lower, x, lower=1), lower=1, trans=1)
        else:
            x = lapack.spotrs(self.lower, x, 1)[0]
        return scaled(self.inverse, x) * unit


class MendedFactor(Factor):
    """As `SingleFactor`, where a few columns nearly depend on the others.

    Pivoting leaves those columns to the last. What is new in them, which float32 has lost, is
    measured again by one call of `times`, the float64 product with the matrix.
    """

    exact = False

    def __init__(self, lower: Array, terms: int, times: Callable[[Array], Array]) -> None:
        order = len(lower)
        self.scale, single = _equilibrated(lower)
        packed, pivots, rank, _ = lapack.spstrf(single, _SOUND_PIVOT, 1, 1)
        if not 0 < order - rank <= order // 16:
            raise not_positive_definite("float32 has lost too many of its directions")
        self.order, L = pivots - 1, packed.astype(np.float64, order="F")
        sound, scale = np.asfortranarray(L[:rank, :rank]), self.scale[self.order, None]
        self.contraction = worst_ratio(_rounding(lower, terms), lapack.dpocon(sound, 1.0, "L")[0])
        if not self.contraction < 0.05:
            raise not_positive_definite("float32 has lost too many of its directions")
        explained = L[rank:, :rank].T
        # Each weak column, less its best fit by the sound ones.
        novel = np.vstack([-blas.dtrsm(1.0, sound, explained, 0, 1, 1), np.eye(order - rank)])
        product = times((novel / scale)[np.argsort(self.order)])[self.order] / scale
        missed = blas.dtrsm(1.0, sound, product[:rank], 0, 1)
        rest = matmul(novel.T, product) - matmul(missed.T, missed)
        L[rank:, :rank] += missed.T
        L[rank:, rank:], failed = lapack.dpotrf(rest, 1)
        if failed:
            raise bad_pivot(self.order[rank + failed - 1])
        self.lower = L
        # `missed` is as rough as the sound block, and `rest` must stand clear of that.
        doubt = 10 * self.contraction * float(np.square(missed).sum())
        self.least_eigenvalue = self.least_eigenvalue_above(eigenvalue_noise(order + terms) + doubt)

    def solve(self, b: Array) -> Array:
        x = np.empty(b.shape)
        x[self.order] = cholesky_solve(self.lower, scaled(1 / self.scale, b)[self.order])
        return scaled(1 / self.scale, x)


def cholesky_solve(lower: Array, b: Array) -> Array:
    """Return (LLᵀ)⁻¹b."""
    if b.ndim == 1:  # dpotrs treats a vector as a matrix, at several times the cost
        return blas.dtrsv(lower, blas.dtrsv(lower, b, 1, 0, 1), 1, 0, 1, 1, 0, 1)
    if b.shape[1] >= max(2 * len(b), _INVERTED_FROM):
        # Products with L⁻¹ run three times as fast, and round by √κ·ε where the factor has κε.
        inverse = lapack.dtrtri(lower, 1)[0]
        half = blas.dtrmm(1.0, inverse, b.T, side=1, lower=1, trans_a=1)
        return blas.dtrmm(1.0, inverse, half, side=1, lower=1, overwrite_b=1).T
    return lapack.dpotrs(lower, b, 1)[0]


def _equilibrated(lower: Array) -> tuple[Array, Array]:
    """Return √Aᵢᵢ, and the lower triangle scaled to a unit diagonal, in float32."""
    order, scale = len(lower), root_diagonal(lower.diagonal().astype(np.float64))
    single, inverse = np.zeros((order, order), np.float32, "F"), 1 / scale
    with np.errstate(all="ignore"):
        for start in range(0, order, 32):
            part = np.s_[start:, start : start + 32]
            panel = lower[part] * inverse[start:, None]
            np.multiply(panel, inverse[part[1]], out=single[part], casting="same_kind")
    return scale, single


def _rounding(lower: Array, terms: int) -> float:
    return EPS32 * sqrt(len(lower) + terms) / 4
