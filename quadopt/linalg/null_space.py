"""A semidefinite A whose null space is known.

A spring on one unknown for each null vector makes A definite, and keeps its pattern and signs. If
b has no part in the null space, the springs carry no load, so the grounded matrix's solution is one
of A's. Solvers work with that matrix, but each residual is A's own.
"""

from collections.abc import Callable

import numpy as np
from scipy.linalg import qr, solve_triangular

from quadopt.inputs.arrays import as_vectors, is_single
from quadopt.linalg.blas import matmul
from quadopt.linalg.factor import root_diagonal
from quadopt.linalg.operators import Operator
from quadopt.linalg.quadratic import Point, Quadratic
from quadopt.linalg.vectors import column_norms, norms, scaled, worst_ratio
from quadopt.types import Array, Unchecked

# A part of b in the null space, or of A·N outside zero, that rounding explains. It leaves room for
# a mean that was subtracted from far larger values, and for vectors from an eigensolver.
_ROUNDING, _SINGLE_ROUNDING = 1e-10, 1e-5
_INDEPENDENT = 1e-12  # the share of a column of N that must be new, or else it is a repeat


class NullSpace:
    """The span of N, of shape (d, r), and the grounded matrix.

    Attributes
    ----------
    basis : ndarray of shape (d, r)
        Orthonormal columns.
    scaled_basis : ndarray of shape (d, r)
        Columns that are orthonormal once each unknown is scaled by √Aᵢᵢ.
    ground : ndarray of shape (r,)
        The unknowns that have springs: heavy ones, far apart.
    """

    def __init__(self, A: Operator, vectors: Unchecked, single: bool) -> None:
        d = A.shape[0]
        N = as_vectors(vectors, "null_space", d).reshape(d, -1)
        if not N.any(axis=0).all():
            raise ValueError("null_space has a column of zeros. Give only vectors that span it.")
        self.A, self.vectors = A, N.copy()
        self.single = single = single or is_single(vectors)
        self.scale = scale = _scale(A)
        unit = N / column_norms(scaled(scale, N))
        left = column_norms(scaled(1 / scale, A @ unit))
        if not left.max() <= (_SINGLE_ROUNDING if single else _ROUNDING):
            raise ValueError(
                f"A does not annihilate null_space: A times its column {left.argmax()} is "
                f"{left.max():.1e} of the size of its terms. Check the vectors, or leave them out."
            )
        Q, R, pivots = qr(scaled(scale, unit), mode="economic", pivoting=True, check_finite=False)
        rank = np.count_nonzero(
            np.abs(R.diagonal()) > (_SINGLE_ROUNDING if single else _INDEPENDENT)
        )
        # From N itself, so that each row keeps its digits however light it is.
        self.scaled_basis = _over(unit[:, pivots[:rank]], R[:rank, :rank])
        self.basis = self.scaled_basis
        for _ in range(2):
            self.basis = _over(self.basis, qr(self.basis, mode="r", check_finite=False)[0][:rank])
        self.ground = qr(Q[:, :rank].T, mode="r", pivoting=True, check_finite=False)[1][:rank]
        self.springs = np.zeros(d)
        self.springs[self.ground] = scale[self.ground] ** 2
        self.grounded = A.derived(np.arange(d), self.springs)

    def shortest(self, w: Array) -> Array:
        """Return w without its part in the null space."""
        for _ in range(2):  # that part may be much the larger
            w = w - matmul(self.basis, matmul(self.basis.T, w))
        return w

    def balanced(self, r: Array) -> Array:
        """Return r less its net load, which each row takes in proportion to its diagonal."""
        net = matmul(self.scaled_basis, matmul(self.scaled_basis.T, r))
        return r - scaled(self.scale, scaled(self.scale, net))

    def check(self, b: Array, single: bool) -> None:
        """Refuse a b along which the objective falls for ever."""
        plain = worst_ratio(norms(matmul(self.basis.T, b)), norms(b))
        light = worst_ratio(norms(matmul(self.scaled_basis.T, b)), norms(scaled(1 / self.scale, b)))
        if (part := max(plain, light)) > (_SINGLE_ROUNDING if single or self.single else _ROUNDING):
            raise ValueError(
                f"b has a part in null_space, {part:.1e} of its length, so there is no minimum. "
                "Balance the loads, or project that part out of b: for a constant, its mean."
            )

    def extended(self, apply: Callable[[Array], Array]) -> Callable[[Array], Array]:
        """Turn an approximation to A's pseudoinverse into one to the grounded matrix's inverse."""
        ground = self.ground
        modes = np.linalg.solve(self.scaled_basis[ground].T, self.scaled_basis.T).T  # 1 at ground

        def inverse(r: Array) -> Array:
            load, r = matmul(modes.T, r), r.copy()
            r[ground] -= load
            z = apply(r)
            return z + matmul(modes, load / self.springs[ground] - z[ground])

        return inverse


class Grounded(Quadratic):
    """The quadratic on the w that are orthogonal to the null space."""

    def __init__(self, null: NullSpace, b: Array) -> None:
        super().__init__(null.grounded, b)
        self.null = null

    def column(self, j: int) -> Quadratic:
        return Grounded(self.null, self.b[:, j].copy())

    def with_operator(self, A: Operator) -> Quadratic:
        return Grounded(NullSpace(A, self.null.vectors, self.null.single), self.b)

    def with_rhs(self, b: Array, single: bool) -> Quadratic:
        self.null.check(b, single)
        return Grounded(self.null, b)

    @property
    def given(self) -> Operator:
        return self.null.A

    def point(self, w: Array, r: Array | None = None) -> Point:
        w = self.null.shortest(w)
        return Point(w, self.residual(w) if r is None else r)

    def answer(self, point: Point) -> Array:
        return self.null.shortest(point.w)  # the last correction may have strayed

    def residual(self, w: Array) -> Array:
        return self.null.balanced(self.null.A.residual(self.b, w))

    def precise_residual(self, w: Array) -> Array:
        return self.null.balanced(Quadratic(self.null.A, self.b).precise_residual(w))

    def error(self, correction: Array, point: Point, scale: Array) -> float:
        return super().error(self.null.shortest(correction), point, scale)


def _scale(A: Operator) -> Array:
    if (diagonal := A.diagonal()) is None:
        diagonal = A.magnitudes(np.ones(A.shape[0]))
    empty = diagonal == 0  # an unknown that nothing touches, for which any scale will do
    return root_diagonal(np.where(empty, diagonal.max() or 1.0, diagonal))


def _over(N: Array, R: Array) -> Array:
    """Return N·R⁻¹."""
    return solve_triangular(R, N.T, "T", check_finite=False).T
