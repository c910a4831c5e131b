"""The symmetric operators that solvers work on."""

from abc import ABC, abstractmethod
from copy import copy
from math import inf
from typing import Any, Self

import numpy as np

from quadopt.linalg import memory
from quadopt.linalg.blas import matmul
from quadopt.linalg.dense import DenseFactor, SingleFactor
from quadopt.linalg.factor import Factor, root_diagonal
from quadopt.linalg.vectors import norms, scaled
from quadopt.types import Array

# From this order a float32 factor saves more than its refinement costs.
SINGLE_FROM_ORDER = 1200
USE_CG = 'Use solver="cg", which needs only products with A.'


class Operator(ABC):
    """A symmetric matrix, however it is held.

    ``A @ x`` multiplies an array of shape (d,) or (d, k), ``A.diagonal()`` is the diagonal (None
    if unknown) and ``numpy.asarray(A)`` is the dense matrix.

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
    scale_trust = 1.0  # lower where `scale` is only a guess
    terms: int  # how many products are summed into one entry of A @ x

    def __init__(self, order: int) -> None:
        self.shape = order, order
        self.terms = order
        self.cache: dict[Any, Any] = {}

    @abstractmethod
    def __matmul__(self, x: Array) -> Array: ...

    @abstractmethod
    def diagonal(self) -> Any:
        """Return the diagonal, of shape (d,), or None if it is unknown."""

    @abstractmethod
    def toarray(self) -> Array:
        """Return the dense matrix, which the caller must not change."""

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        self._require_dense(2)
        return np.array(self.toarray(), dtype=dtype)

    def given(self) -> Any:
        """Return the matrix in the form that a caller would recognise."""
        return getattr(self, "matrix", self)

    def matvec(self, x: Array) -> Array:
        """Return A @ x, under the name that SciPy's solvers look for."""
        return self @ x

    def scale(self) -> Array:
        """Return each unknown's natural scale, √Aᵢᵢ."""
        return root_diagonal(self.diagonal())

    def magnitudes(self, u: Array) -> Array:
        """Return |A| @ u, or an estimate: the size of what rounds in a product."""
        signs = np.random.default_rng(2).standard_normal((6, len(u)))
        return np.max([np.abs(self @ scaled(row, u)) for row in signs], axis=0)

    def product_magnitudes(self, u: Array) -> Array:
        """As `magnitudes`, where each entry rounds like the lengths of two vectors."""
        scale = self.scale()
        return np.multiply.outer(scale, norms(scaled(scale, u)))

    def step_cost(self, columns: int) -> float:
        """Return the cost of one CG step on all columns, in operations of a sparse product."""
        return 1.0

    def factor_cost(self, effort: int) -> float:
        """Return what a factor would still cost, in the same units; infinite if there is none.

        At `effort` 0 this is a lower bound, at 1 a quick guess, and at 2 the result of ordering.
        """
        return inf

    def diameter(self) -> int:
        """Return roughly how many products it takes for one unknown to reach all the others."""
        return 0

    def single_pays(self, columns: int) -> bool:
        """Say whether to try a float32 factor for this many right-hand sides."""
        return False

    def factor(self, single: bool = False) -> Factor:
        """Return the Cholesky factor, made once."""
        key = "rough" if single else "exact"
        factor = self.cache.get(key)
        if factor is None:
            factor = self.cache[key] = self._factorise(single)
        return factor

    @property
    def exact_factor(self) -> Factor | None:
        """The float64 factor, if it has been made."""
        return self.cache.get("exact")

    @property
    def best_factor(self) -> Factor | None:
        """The float64 factor or else the float32 one, if either has been made."""
        return self.exact_factor or self.cache.get("rough")

    def _factorise(self, single: bool) -> Factor:
        self._require_dense(2)
        return (SingleFactor if single else DenseFactor)(self.toarray().T)

    def _require_dense(self, copies: float) -> None:
        order = self.shape[0]
        if order > 2000:
            memory.require(8 * copies * order**2, f"A dense matrix of order {order:,}", USE_CG)

    def preconditioner(self) -> Any:
        """Return the preconditioner that the automatic choice gives to CG."""
        return "jacobi"

    def restricted(self, free: Array) -> "Operator":
        """Return the operator on some of the rows and the same columns."""
        return DerivedOperator(self, free, np.zeros(len(free)))

    def plus_diagonal(self, extra: Array) -> "Operator":
        """Return A + diag(extra)."""
        return DerivedOperator(self, np.arange(len(extra)), extra)

    def extended_residual(self, b: Array, w: Array) -> Array | None:
        """Return b − Aw summed in the platform's long double, if the entries are at hand."""
        if not self.dense and len(b) > 200:
            return None
        A = self.toarray()
        blocks = (A[i : i + 64].astype(np.longdouble) @ w for i in range(0, len(b), 64))
        return (b - np.concatenate(list(blocks))).astype(np.float64)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"cache": {}}  # factors are large, and multigrid does not pickle

    def follow(self, old: "Operator") -> None:
        """Take over whatever of `old`'s work does not depend on its values."""
        return None

    def fresh(self) -> Self:
        """Return the same operator with nothing precomputed."""
        return copy(self)


class DenseOperator(Operator):
    """A symmetric, C-ordered float64 array."""

    dense = True

    def __init__(self, matrix: Array) -> None:
        self.matrix = matrix
        self.shape = matrix.shape
        self.terms = len(matrix)
        self.small = self.terms <= 200
        self.cache = {}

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

    def restricted(self, free: Array) -> Operator:
        return DenseOperator(self.matrix.take(free, axis=0).take(free, axis=1))

    def single_pays(self, columns: int) -> bool:
        # Each column's refinements cost about 16d² operations, against d³/6 saved.
        return self.terms >= max(SINGLE_FROM_ORDER, 100 * columns)

    def _factorise(self, single: bool) -> Factor:
        self._require_dense(0.5 if single else 1)
        return (SingleFactor if single else DenseFactor)(self.matrix.T)


class MatrixFreeOperator(Operator):
    """A SciPy LinearOperator. If it has a ``diagonal()`` method, Jacobi uses it."""

    scale_trust = 1e-3

    def __init__(self, operator: Any) -> None:
        super().__init__(operator.shape[0])
        self.matrix = operator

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
        matrix = self.cache.get("entries")
        if matrix is None:
            matrix = self @ np.eye(self.terms)
            matrix = 0.5 * matrix + 0.5 * matrix.T
            if self.terms <= 200:
                self.cache["entries"] = matrix
        return matrix

    def magnitudes(self, u: Array) -> Array:
        # A small operator's entries cost no more products than the estimates would.
        return np.abs(self.toarray()) @ u if self.terms <= 64 else super().magnitudes(u)

    def scale(self) -> Array:
        if self.diagonal() is not None:
            return super().scale()
        if self.terms <= 64:
            return root_diagonal(self.toarray().diagonal())
        # Row sizes stand in for the unknown diagonal.
        return np.maximum(self.magnitudes(np.ones(self.shape[0])), 1e-300)


class DerivedOperator(Operator):
    """A[free, free] + diag(extra), for an operator that has no entries to work on."""

    def __init__(self, whole: Operator, free: Array, extra: Array) -> None:
        super().__init__(len(free))
        self.whole, self.free, self.extra = whole, free, extra
        self.dense, self.terms = whole.dense, whole.terms

    def __matmul__(self, x: Array) -> Array:
        padded = np.zeros((self.whole.shape[0], *x.shape[1:]))
        padded[self.free] = x
        return (self.whole @ padded)[self.free] + scaled(self.extra, x)

    def diagonal(self) -> Array | None:
        diagonal = self.whole.diagonal()
        return None if diagonal is None else diagonal[self.free] + self.extra

    def scale(self) -> Array:
        return np.hypot(self.whole.scale()[self.free], np.sqrt(self.extra))

    def toarray(self) -> Array:
        return self.whole.toarray()[np.ix_(self.free, self.free)] + np.diag(self.extra)
