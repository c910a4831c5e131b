"""Checks on A: square, real, finite and symmetric."""

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator

from quadopt.inputs.arrays import FLOAT, as_floats, as_real, check_finite
from quadopt.inputs.sparse import as_csr, check_finite_entries
from quadopt.types import Array, Matrix, Unchecked

# The largest |Aᵢⱼ − Aⱼᵢ| / √(AᵢᵢAⱼⱼ) that counts as rounding. It admits float32 products and
# inverses of condition up to about 1e11.
ASYMMETRY = 1e-5
_TILE = 128  # a tile and its mirror image stay in cache


def as_symmetric(A: Unchecked, name: str = "A") -> Matrix | LinearOperator:
    """Return A's symmetric part: a C-ordered float64 array, CSR, or the caller's operator."""
    if type(A) is not np.ndarray:
        if isinstance(A, LinearOperator):
            return _checked_operator(A, name)
        if sparse.issparse(A):
            return _symmetric_sparse(A, name)
    given = as_real(A, name)
    _check_square(given.shape, name)
    A = given if given.dtype is FLOAT else given.astype(FLOAT, copy=False)
    if len(A) <= 64:
        check_finite(A, name)
        exact = A.tobytes() == A.tobytes("F")
    else:
        exact = _mirrored(A)
    if exact:
        return A if A.flags.c_contiguous else np.ascontiguousarray(A.T)
    return _symmetric_part(A, name, _tolerance(given.dtype))


def _check_square(shape: tuple[int, ...], name: str) -> None:
    if len(shape) != 2 or shape[0] != shape[1] or not shape[0]:
        raise ValueError(
            f"{name} must be square and not empty, but has shape {shape}. "
            "For least squares, use quadopt.ridge."
        )


def _tolerance(dtype: np.dtype) -> float:
    return 100 * ASYMMETRY if dtype.kind == "f" and dtype.itemsize < 8 else ASYMMETRY


def _tiles(order: int) -> list[tuple[slice, slice]]:
    cuts = [slice(start, start + _TILE) for start in range(0, order, _TILE)]
    return [(rows, columns) for i, rows in enumerate(cuts) for columns in cuts[i:]]


def _mirrored(A: Array) -> bool:
    """Say whether A is finite and exactly symmetric."""
    with np.errstate(all="ignore"):  # ∞ − ∞ is NaN, which is not zero
        return not any((A[i, j] - A[j, i].T).any() for i, j in _tiles(len(A)))


def _symmetric_part(A: Array, name: str, tolerance: float) -> Array:
    scale = np.sqrt(np.abs(A.diagonal()))
    if not np.diagonal(A, 1).any() or not np.diagonal(A, -1).any():
        tolerance *= _strictness(np.triu(A, 1).any(), np.tril(A, -1).any())
    out = np.empty(A.shape)
    with np.errstate(all="ignore"):
        for rows, columns in _tiles(len(A)):
            upper, lower = A[rows, columns], A[columns, rows].T
            gap = upper - lower
            near = np.abs(gap) <= (tolerance * scale[rows, None]) * scale[columns]
            if not near.all():
                check_finite(A, name)
                i, j = np.argwhere(~near)[0] + (rows.start, columns.start)
                raise _asymmetric(A, name, i, j)
            mean = 0.5 * upper + 0.5 * lower
            out[rows, columns], out[columns, rows] = mean, mean.T
    return out


def _strictness(has_upper: bool | np.bool_, has_lower: bool | np.bool_) -> float:
    """An empty triangle means that only the other was stored, however small its entries."""
    return 1.0 if has_upper and has_lower else 1e-8


def _symmetric_sparse(given: Unchecked, name: str) -> sparse.csr_array:
    _check_square(given.shape, name)
    # A symmetric matrix in CSC is also in CSR, with no copy.
    flipped = given.format == "csc"
    A = as_csr(given, name, transpose=flipped)
    check_finite_entries(A, name, flipped)
    mirror = A.tocsc()
    if all(np.array_equal(getattr(A, part), getattr(mirror, part)) for part in _CSR_PARTS):
        return A
    A = mirror.T if flipped else A
    gap = (A - A.T).tocoo()
    scale = np.sqrt(np.abs(A.diagonal()))
    strictness = _strictness(sparse.triu(A, 1).count_nonzero(), sparse.tril(A, -1).count_nonzero())
    far = np.abs(gap.data) > _tolerance(given.dtype) * strictness * scale[gap.row] * scale[gap.col]
    if far.any():
        raise _asymmetric(A, name, gap.row[far][0], gap.col[far][0])
    # Through COO, since a sum of sparse matrices would drop the zeros that are stored.
    half = (0.5 * A).tocoo()
    places = np.append(half.row, half.col), np.append(half.col, half.row)
    return as_csr(sparse.coo_array((np.tile(half.data, 2), places), shape=A.shape), name)


_CSR_PARTS = ("indptr", "indices", "data")


def _asymmetric(A: Matrix, name: str, i: int, j: int) -> ValueError:
    links = sparse.csr_array(A != 0).astype(np.int32)
    in_row, in_column = links.sum(axis=1), links.sum(axis=0)
    fixed = (in_row == 1) & (A.diagonal() != 0) & (in_column > 1)
    if not (sparse.triu(links, 1).nnz and sparse.tril(links, -1).nnz):
        remedy = "Only one triangle is stored: fill in the other."
    elif fixed[i] or fixed[j]:
        remedy = (
            f"Row {i if fixed[i] else j} holds only its diagonal, as if overwritten to fix a "
            "boundary value. Move the fixed unknowns' columns into b and clear them too, or keep "
            "the original matrix and fix those unknowns with equal lower and upper bounds."
        )
    else:
        remedy = (
            f"Check how it was built. ({name} + {name}.T) / 2 gives the same quadratic, but "
            f"does not solve {name} @ w = b."
        )
    return ValueError(
        f"{name} is not symmetric: {name}[{i}, {j}] = {A[i, j]:g} but {name}[{j}, {i}] = "
        f"{A[j, i]:g}. {remedy}"
    )


def _checked_operator(A: LinearOperator, name: str) -> LinearOperator:
    """Entries are unknown, so compare uᵀAv with vᵀAu for two fixed random vectors."""
    _check_square(A.shape, name)
    u, v = np.random.default_rng(0).standard_normal((2, A.shape[0]))
    Au, Av = (as_floats(A.matvec(x.copy()), f"{name} @ v").copy() for x in (u, v))
    terms = u * Av - v * Au
    size = max(np.abs(Au).max(), np.abs(Av).max()) or 1.0
    if abs(terms.sum() / size) > _tolerance(np.dtype(A.dtype)) * np.hypot(
        np.linalg.norm(Au / size), np.linalg.norm(Av / size)
    ):
        raise ValueError(
            f"{name} is not symmetric: u @ {name} @ v = {u @ Av:g} but v @ {name} @ u = "
            f"{v @ Au:g} for two random vectors. Check its matvec."
        )
    return A
