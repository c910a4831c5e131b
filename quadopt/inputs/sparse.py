"""Canonical float64 CSR from any SciPy format, with index arrays that kernels can trust."""

from copy import copy

import numpy as np
from scipy import sparse

from quadopt.inputs.arrays import as_real, not_finite, place
from quadopt.types import Array, Matrix, Names, Unchecked


def as_csr(matrix: Unchecked, name: str, transpose: bool = False) -> sparse.csr_array:
    """Return sorted CSR without duplicates. It may share the caller's arrays.

    With `transpose`, a square CSC matrix is read as the CSR of its transpose.
    """
    if matrix.ndim != 2:
        raise ValueError(f"{name} must have two dimensions, but has shape {matrix.shape}.")
    if matrix.dtype.kind == "c":
        as_real(np.ones((), matrix.dtype), name)
    if matrix.format not in ("csr", "csc", "bsr", "coo"):
        matrix = matrix.tocsr()
    _check_indices(matrix, name)
    # The dtype changes first: duplicates summed in a small integer type would wrap round.
    data = np.ascontiguousarray(matrix.data, dtype=np.float64)
    if matrix.format == "coo":
        csr = sparse.csr_array((data, matrix.coords), shape=matrix.shape)
    else:
        # A new object also forgets the cached flags, which go stale when indices are edited.
        parts = data, np.ascontiguousarray(matrix.indices), np.ascontiguousarray(matrix.indptr)
        form = "csr" if transpose else matrix.format
        csr = getattr(sparse, f"{form}_array")(parts, shape=matrix.shape).tocsr()
    if max(csr.nnz, *csr.shape) >= 2**31:
        raise ValueError(
            f"{name} has {csr.nnz:,} entries and shape {csr.shape}; the limit is 2**31."
        )
    csr.indices, csr.indptr = (a.astype(np.int32, copy=False) for a in (csr.indices, csr.indptr))
    if not csr.has_canonical_format:
        csr = csr.copy()
        csr.sum_duplicates()
    return csr


def check_finite_entries(
    csr: sparse.csr_array,
    name: str,
    transpose: bool = False,
    rows: Array | None = None,
    columns: Names | None = None,
) -> None:
    """Name the first NaN or infinity. `rows` has the caller's row numbers."""
    if not np.isfinite(csr.data).all():
        entry = np.argmin(np.isfinite(csr.data))
        row = int(np.searchsorted(csr.indptr, entry, side="right")) - 1
        index = row if rows is None else rows[row], csr.indices[entry]
        raise not_finite(place(name, index[::-1] if transpose else index, columns), csr.data[entry])


def _check_indices(matrix: Unchecked, name: str) -> None:
    """SciPy's own conversions read out of bounds on malformed indices, so this comes first."""

    def within(indices: Array, size: int) -> bool:
        if indices.ndim != 1 or indices.dtype.kind not in "iu" or len(indices) != len(matrix.data):
            return False
        return not indices.size or (indices.min() >= 0 and indices.max() < size)

    if matrix.format == "coo":
        sound = all(map(within, matrix.coords, matrix.shape))
    else:
        rows, columns = matrix.shape[::-1] if matrix.format == "csc" else matrix.shape
        if matrix.format == "bsr":
            rows, columns = rows // matrix.blocksize[0], columns // matrix.blocksize[1]
        starts = matrix.indptr
        sound = (
            within(matrix.indices, columns)
            and starts.shape == (rows + 1,)
            and starts[0] == 0
            and starts[-1] <= len(matrix.indices)
            and (starts[1:] >= starts[:-1]).all()
        )
    if not sound:
        raise ValueError(
            f"{name} has malformed index arrays: an index is out of range, the pointers are not "
            "in order, or the lengths disagree. Rebuild the sparse matrix."
        )


def with_values(matrix: sparse.csr_array, values: Array) -> sparse.csr_array:
    """Return a CSR matrix of the same pattern, without the cost of SciPy's constructor."""
    twin = copy(matrix)
    twin.data = values
    return twin


def triplets(matrix: Matrix) -> tuple[Array, Array, Array]:
    """Return the rows, columns and values of a dense or CSR matrix's entries."""
    csr = sparse.csr_array(matrix) if isinstance(matrix, np.ndarray) else matrix
    return (
        np.repeat(np.arange(csr.shape[0], dtype="i4"), np.diff(csr.indptr)),
        csr.indices,
        csr.data,
    )
