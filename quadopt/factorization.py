"""A Cholesky factor for the caller to keep."""

from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.sparse.linalg import LinearOperator

from quadopt.inputs.arrays import as_vectors
from quadopt.inputs.controls import DEFAULTS, as_count
from quadopt.inputs.regression import shared_labels
from quadopt.inputs.tables import Labels
from quadopt.linalg import memory
from quadopt.linalg.factor import CholeskyFactor
from quadopt.linalg.given import as_operator, snapshot
from quadopt.linalg.operators import DenseOperator, factor_of, require_dense
from quadopt.linalg.quadratic import Quadratic
from quadopt.linalg.sparse.operator import SparseOperator
from quadopt.solvers.auto import CHOLESKY
from quadopt.solvers.driver import checked, minimise
from quadopt.types import Array, MatrixLike, Names


class Factorization:
    """The float64 Cholesky factor of a matrix A of shape (d, d). `factorize` makes one.

    Attributes
    ----------
    shape : tuple of int
        (d, d).
    L : ndarray or sparse CSC array, of shape (d, d)
        Lower triangular, with ``A[p][:, p] = L @ L.T``. It is a copy, made when first read.
    permutation : ndarray of shape (d,)
        That p, which for a sparse A keeps L sparse.
    inverse : LinearOperator of shape (d, d)
        Applies A⁻¹ by plain substitution, for ``eigsh`` or as a preconditioner.
    """

    def __init__(self, A: DenseOperator | SparseOperator, labels: "Labels | Names") -> None:
        self._A, self._labels, self.shape = A, labels, A.shape
        factor_of(A)

    @property
    def _factor(self) -> CholeskyFactor:
        factor = factor_of(self._A)  # made again after unpickling
        assert isinstance(factor, CholeskyFactor)
        return factor

    def solve(self, b: ArrayLike) -> Array:
        """Return A⁻¹b, to the accuracy promised, for b of shape (d,) or (d, k)."""
        shared_labels(self._labels, b=b)
        quadratic = Quadratic(self._A, as_vectors(b, "b", self.shape[0]))
        return checked(minimise(quadratic, CHOLESKY, DEFAULTS).solution, DEFAULTS).w

    def logdet(self) -> float:
        """Return the logarithm of A's determinant, which itself may be far out of range."""
        return 2 * float(np.log(self._factor.pivots()).sum())

    def inverse_diagonal(self) -> Array:
        """Return the diagonal of A⁻¹, of shape (d,), in about the time of a factorisation."""
        return self._factor.inverse_diagonal()

    def inverse_on_pattern(self) -> Array | sparse.csr_array:
        """Return A⁻¹ wherever A has a stored entry, even a zero.

        Returns
        -------
        ndarray or sparse CSR array, of shape (d, d)
            For a dense A, the whole inverse.
        """
        A, every = self._A, np.arange(self.shape[0])
        if isinstance(A, DenseOperator):
            require_dense(A, 4)
            return self._factor.inverse_entries(every[:, None], every)
        out = A.tosparse()
        out.data = self._factor.inverse_entries(np.repeat(every, np.diff(out.indptr)), out.indices)
        return out

    def sample(self, size: int, rng: np.random.Generator | int | None = None) -> Array:
        """Draw from the normal distribution of mean zero whose precision matrix is A.

        Parameters
        ----------
        size : int
        rng : Generator or seed, optional

        Returns
        -------
        ndarray of shape (size, d)
            Each row has covariance A⁻¹.
        """
        d, size = self.shape[0], as_count(size, "size")
        memory.require(24.0 * size * d, f"Drawing {size:,} samples", "Draw fewer at a time.")
        noise = np.random.default_rng(rng).standard_normal((d, size))
        return (self._factor.back_substitute(noise) if size else noise).T

    def with_matrix(self, A: MatrixLike) -> "Factorization":
        """Return the factor of another A of shape (d, d).

        A sparse A with an unchanged pattern reuses the ordering and analysis.
        """
        new = as_operator(A, like=self._A)
        if new.shape != self.shape:
            raise ValueError(f"A must keep its shape, {self.shape}, but has shape {new.shape}.")
        return Factorization(snapshot(new), shared_labels(self._labels, A=A))

    @cached_property
    def L(self) -> Array | sparse.csc_array:
        L = self._factor.triangle()
        return L if self._A.dense else sparse.csc_array(L)

    @property
    def permutation(self) -> Array:
        return np.arange(self.shape[0])[self._factor.order]

    @property
    def inverse(self) -> LinearOperator:
        def apply(x: Array) -> Array:
            return self._factor.solve(as_vectors(x, "x", self.shape[0]))

        return LinearOperator(self.shape, apply, apply, apply, np.float64, apply)

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "L"}

    def __repr__(self) -> str:
        return (
            f"<Factorization: {'dense' if self._A.dense else 'sparse'}, of order {self.shape[0]:,}>"
        )


def factorize(A: MatrixLike) -> Factorization:
    """Factor a symmetric positive definite matrix, as it is now.

    Parameters
    ----------
    A : array_like or sparse matrix, of shape (d, d)
        It is copied, so later changes to it do not reach the factor.

    Returns
    -------
    Factorization

    Raises
    ------
    NotPositiveDefiniteError, MemoryError

    Examples
    --------
    >>> factor = factorize([[4, 2], [2, 2]])
    >>> factor.solve([2, 0]), factor.inverse_diagonal()
    (array([ 1., -1.]), array([0.5, 1. ]))
    """
    return Factorization(snapshot(as_operator(A)), shared_labels(None, A=A))
