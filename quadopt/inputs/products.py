"""An X that is known only by its products."""

from copy import copy

import numpy as np
from scipy.sparse.linalg import LinearOperator

from quadopt.inputs.arrays import as_floats, is_single
from quadopt.inputs.columns import View
from quadopt.types import Array, Index

FORMED_UP_TO = 200  # products that cost less than an iterative fit would take
_MOST_FORMED = 2**28  # entries
_MISMATCH = 1e-10, 1e-4  # between uᵀXv and vᵀXᵀu, that float64 and float32 explain


class Products(View):
    """Some rows of a caller's LinearOperator, whose `rmatvec` has been checked."""

    kept: Array | None = None
    rough = False  # whether its products have only float32's digits

    def __init__(self, operator: LinearOperator, name: str) -> None:
        self.operator, self.name, self.shape = operator, name, operator.shape

    def keeping(self, rows: Array) -> "Products":
        """Return some of the rows."""
        twin = copy(self)
        twin.kept, twin.shape = rows, (len(rows), self.shape[1])
        return twin

    def times(self, w: Array) -> Array:
        """Return Xw."""
        if w.ndim == 2:  # SciPy's matmat would hand (d, 1) arrays to a matvec written for (d,)
            return np.column_stack([self.times(column) for column in w.T])
        out = np.asarray(self.operator.matvec(w.copy()))
        return as_floats(out.copy() if self.kept is None else out[self.kept], f"{self.name} @ w")

    def transposed(self, v: Array) -> Array:
        """Return Xᵀv."""
        if v.ndim == 2:
            return np.column_stack([self.transposed(column) for column in v.T])
        padded = np.zeros(self.operator.shape[0])
        padded[slice(None) if self.kept is None else self.kept] = v
        try:
            return as_floats(self.operator.rmatvec(padded), f"{self.name}.T @ v").copy()
        except NotImplementedError as error:
            raise TypeError(
                f"{self.name} is a LinearOperator with no rmatvec. Give one."
            ) from error

    def gather(self, rows: Index, columns: Index) -> Array:
        n, d = self.shape
        i, j = np.arange(n)[rows], np.arange(d)[columns]
        if len(i) * len(j) > _MOST_FORMED:
            raise MemoryError(
                f"This call needs the entries of {self.name}, a LinearOperator of shape {n, d}, "
                "which are too many to form. ridge and ridge_problem need only its products."
            )
        if len(j) <= max(len(i), FORMED_UP_TO):
            return np.column_stack([self.times(np.eye(1, d, k)[0])[i] for k in j])
        return np.array([self.transposed(np.eye(1, n, k)[0])[j] for k in i]).reshape(-1, len(j))

    def checked(self) -> "Products":
        """Refuse an `rmatvec` that is not the transpose of `matvec`."""
        rng = np.random.default_rng(0)
        u, v = map(rng.standard_normal, self.shape)
        Xv, Xu = self.times(v), self.transposed(u)
        self.rough = rough = is_single(self.operator) or np.array_equal(Xv, Xv.astype(np.float32))
        if abs(u @ Xv - v @ Xu) > _MISMATCH[rough] * (np.linalg.norm(Xv) + np.linalg.norm(Xu)):
            raise ValueError(
                f"{self.name}'s rmatvec is not the transpose of its matvec: u @ (X @ v) = "
                f"{u @ Xv:.12g} but v @ (X.T @ u) = {v @ Xu:.12g} for two random vectors. Check "
                "how each treats the edges."
            )
        return self
