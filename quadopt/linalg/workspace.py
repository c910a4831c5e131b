"""The vectors of a descent method, and the three operations that move them."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from scipy.linalg.blas import daxpy, dscal

from quadopt.inputs.arrays import UNTHREADED_DOT
from quadopt.linalg.operators import Operator
from quadopt.linalg.vectors import dots, scaled
from quadopt.types import Array, PerColumn

# None, the inverse of a diagonal, or a function that applies M⁻¹.
Preconditioner: TypeAlias = Array | Callable[[Array], Array] | None


class Workspace:
    """Starts at w = 0, with the preconditioned residual as its direction.

    Attributes
    ----------
    w, r, z, p, q : ndarray of shape (d,) or (d, k)
        The iterate, its running residual, M⁻¹r, the direction and A·p.
    rr, rz : float or ndarray of shape (k,)
        rᵀr and rᵀz.
    """

    def __init__(self, A: Operator, preconditioner: Preconditioner, b: Array) -> None:
        self.A = A
        self.short = b.ndim == 1 and len(b) <= UNTHREADED_DOT  # where BLAS is quickest
        self.preconditioner = preconditioner
        self.w, self.r, self.q = np.zeros(b.shape), b.copy(), np.empty(b.shape)
        self.precondition()
        self.p = self.z.copy()

    def precondition(self) -> None:
        """Bring z, rr and rz up to date with r."""
        M, r = self.preconditioner, self.r
        self.rr = dots(r, r)
        if M is None:
            self.z, self.rz = r, self.rr
        else:
            self.z = M(r) if callable(M) else scaled(M, r)
            self.rz = dots(r, self.z)

    def curvature(self) -> PerColumn:
        """Set q = A·p and return pᵀq."""
        self.q = self.A @ self.p
        return dots(self.p, self.q)

    def advance(self, step: PerColumn) -> None:
        """Move w by step·p."""
        if self.short:
            daxpy(self.p, self.w, len(self.w), step)
            daxpy(self.q, self.r, len(self.w), -step)
        else:
            self.w += step * self.p
            self.r -= step * self.q
        self.precondition()

    def redirect(self, keep: PerColumn) -> None:
        """Set p = z + keep·p."""
        if self.short:
            daxpy(self.z, dscal(keep, self.p))
        else:
            self.p *= keep
            self.p += self.z
