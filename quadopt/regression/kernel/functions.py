"""Kernels, as functions from two blocks of rows to a new matrix."""

from collections.abc import Callable
from dataclasses import dataclass
from math import gamma as gamma_function
from typing import TypeAlias

import numpy as np
import scipy  # whose slower subpackages load on first use
from numpy.typing import ArrayLike
from scipy import sparse

from quadopt.inputs.arrays import as_floats, dense
from quadopt.inputs.controls import as_number
from quadopt.types import Array, Matrix, Unchecked

KernelFunction: TypeAlias = Callable[[Matrix, Matrix], ArrayLike]

NAMES = ("rbf", "laplacian", "matern", "polynomial", "poly", "linear", "precomputed")
_FAR = 16  # the most rounding, in ε, that a product may leave in an entry of the kernel


def _distances(A: Matrix, B: Matrix, metric: str | KernelFunction = "euclidean") -> Array:
    return scipy.spatial.distance.cdist(dense(A), dense(B), metric)


def _squares(rows: Matrix) -> Array:
    return (rows * rows).sum(axis=1) if sparse.issparse(rows) else np.einsum("ij,ij->i", rows, rows)


def _exp(values: Array) -> Array:
    """In place. Underflow is slow, and a rounded distance may be just below zero."""
    return np.exp(np.clip(values, -700, 0, out=values), out=values)


def _minus_squared_distances(A: Matrix, B: Matrix, factor: float) -> Array:
    """Return −factor·‖a − b‖², by one matrix product except where that would cancel."""
    if not (sparse.issparse(A) or sparse.issparse(B)):
        if len(A) <= 3:  # so few rows do not repay centring the others
            return -factor * _distances(A, B, "sqeuclidean")
        centre = B.mean(axis=0)
        P, Q = A - centre, B - centre
    else:
        P, Q = A, B
    p, q = factor * _squares(P), factor * _squares(Q)
    reach = min(p.max(), q.max())  # only rows both far out and close together cancel
    if reach < 1e6:
        if P is A:
            out = 2 * factor * dense(P @ Q.T) - p[:, None] - q
        else:
            left = np.column_stack([2 * factor * P, -p, np.ones(len(p))])
            out = left.dot(np.column_stack([Q, np.ones(len(q)), -q]).T)
        if reach <= _FAR:
            return out
        far = np.flatnonzero(p > _FAR)
        i, j = np.nonzero(out[far] > np.log(_FAR / p[far, None]))
        if len(i) <= out.size / 16:
            out[far[i], j] = -factor * _squares(A[far[i]] - B[j])
            return out
    return -factor * _distances(A, B, "sqeuclidean")


@dataclass(frozen=True)
class NamedKernel:
    """A built-in kernel with its parameters."""

    name: str
    gamma: float
    degree: float
    coef0: float
    nu: float

    def __call__(self, A: Matrix, B: Matrix) -> Array:
        if self.name == "rbf":
            return _exp(_minus_squared_distances(A, B, self.gamma))
        if self.name == "laplacian":
            return _exp(-self.gamma * _distances(A, B, "cityblock"))
        if self.name == "matern":
            return self._matern(np.sqrt(2 * self.nu) * self.gamma * _distances(A, B))
        base = dense(A @ B.T)
        base *= self.gamma
        base += self.coef0
        if self.degree not in (2, 3, 4):
            return base**self.degree
        out = base * base  # NumPy's general power is many times slower
        return (
            out
            if self.degree == 2
            else np.multiply(out, base if self.degree == 3 else out, out=out)
        )

    def _matern(self, t: Array) -> Array:
        if self.nu in (0.5, 1.5, 2.5):
            out = _exp(-t)
            return out if self.nu == 0.5 else out * (1 + (t if self.nu == 1.5 else t + t * t / 3))
        out = (
            2 ** (1 - self.nu) / gamma_function(self.nu) * t**self.nu * scipy.special.kv(self.nu, t)
        )
        return np.where(np.isfinite(out), out, t < 1)  # its limits at 0 and infinity


@dataclass(frozen=True)
class UserKernel:
    """The caller's function, of two blocks of rows or (as in scikit-learn) of two rows."""

    function: KernelFunction
    pairwise: bool

    def __call__(self, A: Matrix, B: Matrix) -> Array:
        if self.pairwise:
            return as_floats(_distances(A, B, self.function), "kernel's result")
        out = np.array(as_floats(self.function(A.copy(), B.copy()), "kernel's result"), order="C")
        if out.shape != (A.shape[0], B.shape[0]):
            raise ValueError(f"kernel must return shape {A.shape[0], B.shape[0]}, not {out.shape}.")
        return out


def as_kernel(
    kernel: str | KernelFunction,
    X: Matrix,
    gamma: Unchecked,
    degree: Unchecked,
    coef0: Unchecked,
    nu: Unchecked,
) -> NamedKernel | UserKernel | None:
    """Return a kernel function, or None for a precomputed one."""
    d = X.shape[1]
    if callable(kernel):
        sizes = [size for size in (2, 3, 4) if size != d][:2]  # so that no shape fits by chance
        try:
            blocks = np.shape(kernel(*(X[[0] * size] for size in sizes))) == tuple(sizes)
        except (ValueError, TypeError):
            blocks = False
        return UserKernel(kernel, not blocks)
    if kernel not in NAMES:
        raise ValueError(f"kernel must be one of {NAMES} or a function, but is {kernel!r}.")
    if kernel == "precomputed":
        return None
    if kernel == "linear":
        return NamedKernel("polynomial", 1.0, 1, 0.0, 0.0)
    if as_number(nu, "nu", positive=True) > 25:
        raise ValueError(f'nu must be at most 25, but is {nu}. Its limit is kernel="rbf".')
    gamma = 1 / d if gamma is None else as_number(gamma, "gamma")
    return NamedKernel(
        kernel, gamma, as_number(degree, "degree"), float(as_floats(coef0, "coef0")), nu
    )
