"""The symmetric operators that solvers work on."""

from abc import ABC, abstractmethod
from copy import copy
from typing import Self

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse
from scipy.sparse.linalg import LinearOperator

from quadopt.linalg import memory
from quadopt.linalg.abilities import Factorable, Spent
from quadopt.linalg.blas import matmul
from quadopt.linalg.compensated import precise_residual
from quadopt.linalg.dense import DenseFactor, SingleFactor
from quadopt.linalg.factor import Factor, root_diagonal
from quadopt.linalg.vectors import norms, scaled
from quadopt.types import EPS, Array, Matrix

SINGLE_FROM_ORDER = 1200  # where a float32 factor saves more than its refinement costs
SMALL_ORDER = 200  # up to which a solve takes about as long as the loop's bookkeeping
TINY_ORDER = 64  # up to which all the entries, and a factor, cost no more than a few estimates
USE_CG = 'A solve without constraints can use solver="cg", which needs only products with A.'


class Operator(ABC):
    """A symmetric matrix, however it is held. This is the A that a `Solver` receives.

    ``A @ x`` multiplies an array of shape (d,) or (d, k), and ``A.diagonal()`` is the diagonal,
    or None if it is unknown. ``A.tosparse()`` gives the entries in CSR form, without making a
    sparse matrix dense, and ``numpy.asarray(A)`` gives them as a dense array. SciPy's iterative
    solvers take A as it is.

    Attributes
    ----------
    shape : tuple of int
        (d, d).
    cache : dict
        Work that depends on A alone, shared by all its right-hand sides.
    """

    dtype = np.dtype(np.float64)
    dense = False  # whether a dense factor is the natural method
    small = False  # whether a solve is so quick that the loop's bookkeeping would show
    has_entries = True  # whether they are within reach, for `precise_residual`
    opaque = False  # whether only the caller's function knows them
    scale_trust = 1.0  # lower where `scale` is only a guess

    def __init__(self, order: int) -> None:
        self.shape = order, order
        self.terms = order  # how many products are summed into one entry of A @ x
        self.cache: dict[object, object] = {}
        self.factors: dict[bool, Factor] = {}  # by DOUBLE or SINGLE

    @abstractmethod
    def __matmul__(self, x: Array) -> Array: ...

    @abstractmethod
    def diagonal(self) -> Array | None:
        """Return the diagonal, of shape (d,), or None if it is unknown."""

    def toarray(self) -> Array:
        """Return the dense matrix, of shape (d, d), which the caller must not change."""
        matrix = self @ np.eye(self.shape[0])
        return 0.5 * matrix + 0.5 * matrix.T

    def tosparse(self) -> sparse.csr_array:
        """Return a copy of the entries in CSR form, of shape (d, d)."""
        return sparse.csr_array(np.asarray(self))

    def entries(self) -> Matrix:
        """Return the matrix, sparse if it can be, which the caller must not change."""
        require_dense(self, 3)
        matrix = self.toarray()
        thin = self.opaque and 10 * np.count_nonzero(matrix) < matrix.size
        return sparse.csr_array(matrix) if thin else matrix

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        require_dense(self, 2)
        return np.array(self.toarray(), dtype=dtype)

    def matvec(self, x: Array) -> Array:
        """Return A @ x, under the name that SciPy's solvers look for."""
        return self @ x

    def scale(self) -> Array:
        """Return each unknown's natural scale, √Aᵢᵢ."""
        diagonal = self.diagonal()
        if diagonal is None and self.shape[0] > TINY_ORDER:  # row sizes stand in
            return np.maximum(self.magnitudes(np.ones(self.shape[0])), 1e-300)
        return root_diagonal(self.toarray().diagonal() if diagonal is None else diagonal)

    def magnitudes(self, u: Array) -> Array:
        """Return |A| @ u, or an estimate: the size of what rounds in a product."""
        if self.shape[0] <= TINY_ORDER:
            return np.abs(self.toarray()) @ u
        signs = np.random.default_rng(2).standard_normal((6, len(u)))
        return np.max([np.abs(self @ scaled(row, u)) for row in signs], axis=0)

    def residual(self, b: Array, w: Array) -> Array:
        """Return b − Aw in float64."""
        return b - self @ w

    def precise_residual(self, b: Array, w: Array) -> Array:
        """Return b − Aw by compensated arithmetic."""
        return precise_residual(self.toarray(), b, w)

    def derived(self, free: Array, extra: Array | None = None) -> "Operator":
        """Return A[free, free] + diag(extra)."""
        return DerivedOperator(self, free, np.zeros(len(free)) if extra is None else extra)

    def fresh(self) -> Self:
        """Return the same operator with nothing precomputed."""
        return copy(self)

    def __getstate__(self) -> dict[str, object]:
        # What is precomputed is large, and multigrid does not pickle.
        return vars(self) | {"cache": {}, "factors": {}, "spent": Spent()}


def factor_of(A: Operator, single: bool = False) -> Factor:
    """Return A's Cholesky factor, made once."""
    if (factor := A.factors.get(single)) is None:
        if isinstance(A, Factorable):
            factor = A.factorise(single)
        else:
            require_dense(A, 2)
            factor = (SingleFactor if single else DenseFactor)(A.toarray().T)
        A.factors[single] = factor
    return factor


def is_indefinite(A: Operator) -> bool:
    """Say whether a small A has a negative eigenvalue that rounding cannot explain."""
    return bool(np.linalg.eigvalsh(scaled(1 / A.scale(), A.toarray()) / A.scale())[0] < -(EPS**0.5))


def require_dense(A: Operator, copies: float) -> None:
    """Refuse A unless so many dense matrices of its order fit in memory."""
    order = A.shape[0]
    if (size := 8 * copies * order**2) >= memory.TRIFLE:
        memory.require(size, f"A dense matrix of order {order:,}", USE_CG)


def gram_magnitudes(A: Operator, u: Array) -> Array:
    """As `Operator.magnitudes`, where each entry rounds like the lengths of two vectors."""
    scale = A.scale()
    return np.multiply.outer(scale, norms(scaled(scale, u)))


class HeldOperator(Operator):
    """An operator that wraps the caller's own matrix."""

    matrix: Matrix | LinearOperator


class DenseOperator(HeldOperator, Factorable):
    """A symmetric, C-ordered float64 array."""

    dense = True
    matrix: Array

    def __init__(self, matrix: Array) -> None:
        Operator.__init__(self, len(matrix))
        self.matrix, self.small = matrix, self.terms <= SMALL_ORDER

    def __matmul__(self, x: Array) -> Array:
        return matmul(self.matrix, x)

    def diagonal(self) -> Array:
        return self.matrix.diagonal()

    def toarray(self) -> Array:
        return self.matrix

    def magnitudes(self, u: Array) -> Array:
        step = max(32, 2**16 // len(u))
        return np.concatenate(
            [matmul(np.abs(self.matrix[i : i + step]), u) for i in range(0, len(u), step)]
        )

    def derived(self, free: Array, extra: Array | None = None) -> Operator:
        part = self.matrix.take(free, axis=0).take(free, axis=1)
        return DenseOperator(part if extra is None else part + np.diag(extra))

    def single_pays(self, columns: int) -> bool:
        # Each column's refinements cost about 16d² operations, against d³/6 saved.
        return self.terms >= max(SINGLE_FROM_ORDER, 100 * columns)

    def factorise(self, single: bool) -> Factor:
        require_dense(self, 0.5 if single else 1)
        return (SingleFactor if single else DenseFactor)(self.matrix.T)


class MatrixFreeOperator(HeldOperator):
    """A SciPy LinearOperator. If it has a ``diagonal()`` method, Jacobi uses it."""

    opaque, scale_trust = True, 1e-3
    matrix: LinearOperator

    def __init__(self, operator: LinearOperator) -> None:
        super().__init__(operator.shape[0])
        self.matrix, self.has_entries = operator, self.terms <= SMALL_ORDER

    def __matmul__(self, x: Array) -> Array:
        # Copies, as users' functions may overwrite their argument or return it.
        if x.ndim == 1:
            return np.array(self.matrix.matvec(x.copy()), dtype=np.float64)
        # Column by column: SciPy's matmat would hand (d, 1) arrays to a matvec written for (d,).
        return np.column_stack([self @ column for column in x.T])

    def diagonal(self) -> Array | None:
        method = getattr(self.matrix, "diagonal", None)
        return np.asarray(method(), dtype=np.float64).ravel() if callable(method) else None

    def toarray(self) -> Array:
        if not self.has_entries:
            return super().toarray()
        if "entries" not in self.cache:
            self.cache["entries"] = super().toarray()
        return np.asarray(self.cache["entries"])


class DerivedOperator(Operator):
    """A[free, free] + diag(extra), through products with the whole of A."""

    def __init__(self, whole: Operator, free: Array, extra: Array) -> None:
        super().__init__(len(free))
        self.whole, self.free, self.extra = whole, free, extra
        self.dense, self.terms, self.has_entries = whole.dense, whole.terms, whole.has_entries

    def __matmul__(self, x: Array) -> Array:
        padded = np.zeros((self.whole.shape[0], *x.shape[1:]))
        padded[self.free] = x
        return (self.whole @ padded)[self.free] + scaled(self.extra, x)

    def diagonal(self) -> Array | None:
        diagonal = self.whole.diagonal()
        return None if diagonal is None else diagonal[self.free] + self.extra

    def scale(self) -> Array:
        known = self.whole.shape[0] <= TINY_ORDER or self.whole.diagonal() is not None
        if known and self.extra.any():  # which may be all that keeps the diagonal positive
            return super().scale()
        return np.hypot(self.whole.scale()[self.free], np.sqrt(self.extra))

    def toarray(self) -> Array:
        if not (self.dense or self.whole.shape[0] <= SMALL_ORDER):
            return super().toarray()
        return self.whole.toarray()[np.ix_(self.free, self.free)] + np.diag(self.extra)
