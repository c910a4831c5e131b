"""Dense Cholesky factors, in float64 and float32."""

from math import sqrt

import numpy as np
from scipy.linalg import blas, lapack

from quadopt.linalg.factor import Factor, bad_pivot, root_diagonal
from quadopt.linalg.vectors import norms, power_of_two, scaled
from quadopt.types import EPS, Array

EPS32 = 2.0**-23


class DenseFactor(Factor):
    """The float64 factor of the lower triangle of an F-ordered matrix."""

    def __init__(self, lower: Array, overwrite: bool = False, terms: int = 0) -> None:
        diagonal = lower.diagonal().copy() if overwrite else lower.diagonal()
        self.lower, failed = lapack.dpotrf(lower, 1, 0, overwrite)
        if failed:
            root_diagonal(diagonal)
            raise bad_pivot(failed - 1)
        self.scale = np.sqrt(diagonal)
        self._check_rank(4 * EPS * sqrt(len(lower) + terms))

    def solve(self, b: Array) -> Array:
        if b.ndim == 1:  # dpotrs treats a vector as a matrix, at several times the cost
            x = blas.dtrsv(self.lower, b, 1, 0, 1)
            return blas.dtrsv(self.lower, x, 1, 0, 1, 1, 0, 1)
        return lapack.dpotrs(self.lower, b, 1)[0]


class SingleFactor(Factor):
    """The float32 factor of a matrix scaled to a unit diagonal, to be refined in float64.

    `terms` says how many float32 roundings each entry of `lower` has already gathered.
    """

    exact = False

    def __init__(self, lower: Array, terms: int = 0) -> None:
        order = len(lower)
        self.scale = root_diagonal(lower.diagonal().astype(np.float64))
        self.inverse = 1 / self.scale
        single = np.empty((order, order), np.float32, "F")
        with np.errstate(all="ignore"):
            for start in range(0, order, 32):
                part = np.s_[start:, start : start + 32]
                panel = lower[part] * self.inverse[start:, None]
                np.multiply(panel, self.inverse[part[1]], out=single[part], casting="same_kind")
        self.lower, failed = lapack.spotrf(single, 1, 0, 1)
        if failed:
            raise bad_pivot(failed - 1)
        self._check_rank(EPS32 * (16 + 2 * sqrt(terms)))
        self.contraction = EPS32 * sqrt(order + terms) / 4 / self.smallest

    def solve(self, b: Array) -> Array:
        b = scaled(self.inverse, b)
        unit = power_of_two(norms(b))  # float32 has little range
        x = (b / unit).astype(np.float32)
        if b.ndim == 1:
            x = blas.strsv(self.lower, blas.strsv(self.lower, x, lower=1), lower=1, trans=1)
        else:
            x = lapack.spotrs(self.lower, x, 1)[0]
        return scaled(self.inverse, x) * unit
