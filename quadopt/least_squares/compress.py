"""Z and T as a few rows R and U, with ‖T − Zw‖² = ‖U − Rw‖² + rest."""

from collections.abc import Callable
from math import inf
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack
from scipy.linalg.blas import dtrsm

from quadopt.errors import NotPositiveDefiniteError
from quadopt.least_squares.design import Design
from quadopt.least_squares.primal import column_noise, is_sound
from quadopt.linalg import memory
from quadopt.linalg.blas import matmul, symmetrised
from quadopt.linalg.dense import DenseFactor
from quadopt.linalg.vectors import column_norms, dots, norms, reciprocal, scaled
from quadopt.types import EPS, Array

# The least scaled eigenvalue at which a product keeps about 12 digits of the fit.
WELL_CONDITIONED = 1e-3
TOO_LARGE = "X is too ill-conditioned for any other method: raise the penalty, or drop columns."


class Rows(NamedTuple):
    """The compressed rows."""

    R: Array
    U: Array
    rest: Array
    sound: bool = False  # whether the columns are well conditioned, the dependent ones apart
    dependent: bool = False  # whether some are combinations of the others, to within rounding


def compress(design: Design, limit: float) -> Rows:
    """Reach the rows through ZᵀZ where that is safe, and otherwise by QR."""
    return (limit < inf and _by_product(design, limit)) or _by_qr(design)


def _householder(rows: Array, targets: Array) -> Rows:
    height = min(rows.shape)
    packed, reflectors, _ = lapack.dgeqrt(min(32, height), rows)
    rotated, _ = lapack.dgemqrt(packed[:, :height], reflectors, targets, trans="T")
    rest = rotated[height:]
    return Rows(
        np.triu(packed[:height]), rotated[:height].copy(), np.einsum("ij,ij->j", rest, rest)
    )


def _in_blocks(design: Design, width: int, read: Callable[[slice], tuple[Array, Array]]) -> Rows:
    """Compress `width` columns and their targets, which `read` gives for a block of rows."""
    step = max(4 * width, 1024)  # longer sums of repeated values would round more than we allow for
    need = 8 * 4 * min(step + width, design.n) * width
    memory.require(need, "A QR factorisation of X", TOO_LARGE)
    k = design.y[0].size
    R, U, rest = np.empty((0, width)), np.empty((0, k)), np.zeros(k)
    for start in range(0, design.n, step):
        Z, T = read(slice(start, start + step))
        R, U, lost, *_ = _householder(np.vstack([R, Z]), np.vstack([U, T.reshape(len(T), k)]))
        rest += lost
    return Rows(R, U, rest)


def _by_qr(design: Design) -> Rows:
    extra = int(design.centre)  # the intercept's column takes up the rounding that centring left

    def read(rows: slice) -> tuple[Array, Array]:
        T = design.targets(rows)
        return np.hstack([design.weighted(np.ones((len(T), extra)), rows), design.part(rows)]), T

    R, U, rest, *_ = _in_blocks(design, design.d + extra, read)
    return Rows(R[extra:, extra:], U[extra:], rest)


def _by_product(design: Design, limit: float) -> Rows | None:
    """Factor the product of the sound columns. What is new in a few others is read from X."""
    gram, d, size = design.gram(), design.d, np.atleast_1d(design.target_sizes[0])
    varying, cross = np.flatnonzero(gram.diagonal()), design.cross.reshape(d, -1)
    # Constant columns are common in a chunk, and simply stay zero.
    if not len(varying) or np.delete(cross, varying, axis=0).any() or not size.max() < 1e140:
        return None
    sound, factor = varying, _sound_factor(gram, varying, cross, limit)
    if factor is None and not design.small and design.dense and np.isfinite(gram).all():
        inverse = reciprocal(np.sqrt(np.abs(gram.diagonal())))
        _, pivots, rank, _ = lapack.dpstrf(scaled(inverse, gram) * inverse, 10 * limit, 1)
        if 0 < len(varying) - rank <= d // 4:
            sound = np.sort(pivots[:rank] - 1)
            factor = _sound_factor(gram, sound, cross, limit)
    if factor is None:
        return None
    R, weak = np.zeros((len(sound), d)), np.setdiff1d(varying, sound, assume_unique=True)
    R[:, sound] = upper = np.triu(factor.lower.T)
    U = dtrsm(1.0, factor.lower, cross[sound].T, side=1, lower=1, trans_a=1).T
    rest = size**2 - dots(U, U)
    if not len(weak) and np.all(rest >= 1e-5 * size**2):  # the subtraction has not cancelled
        return Rows(R, U, rest, sound=True)
    w = np.zeros(cross.shape)
    w[sound] = factor.solve(cross[sound])
    misfit = design.targets().reshape(design.n, -1) - design.times(w)
    if not len(weak):
        return Rows(R, U, column_norms(misfit) ** 2, sound=True)
    novel = np.zeros((d, len(weak)))  # each weak column, less its best fit by the sound ones
    novel[weak, np.arange(len(weak))] = 1
    novel[sound] -= factor.solve(symmetrised(gram)[np.ix_(sound, weak)])
    novel[sound] += factor.solve(design.normal(novel, False)[sound])
    R[:, weak] = -matmul(upper, novel[sound])
    corner, more, rest, *_ = _in_blocks(
        design, len(weak), lambda rows: (matmul(design.part(rows), novel), misfit[rows])
    )
    below = np.zeros((len(corner), d))
    below[:, weak] = corner
    noise = EPS * column_noise(np.sqrt(gram.diagonal()), design.baseline(), design.n)
    dependent = bool(np.all(norms(corner) < noise[weak]))
    return Rows(np.vstack([R, below]), np.vstack([U, more]), rest, dependent, dependent)


def _sound_factor(gram: Array, columns: Array, cross: Array, limit: float) -> DenseFactor | None:
    """Factor the product of some columns, unless it has lost too many digits of the fit."""
    if len(columns) < len(gram):
        gram = np.asfortranarray(gram[np.ix_(columns, columns)])
    try:
        factor = DenseFactor(gram)
    except NotPositiveDefiniteError:
        return None
    if not factor.scale.min() > 1e-140:
        return None
    # No fit is more exposed than one that uses the longest column alone.
    worst = 1.0 * (np.arange(len(columns)) == factor.scale.argmax())
    sound = is_sound(factor, worst, limit) or is_sound(factor, factor.solve(cross[columns]), limit)
    return factor if sound else None
