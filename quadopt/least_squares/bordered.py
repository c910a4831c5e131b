"""A band beside a few columns that bear no penalty, as in a smoother with covariates.

Those columns are fitted by the band as further targets, just as the constant is. What that leaves
of them is a small dense least-squares problem.
"""

import numpy as np
from scipy import sparse
from scipy.linalg import cho_solve, qr, solve_triangular

from quadopt.errors import not_positive_definite
from quadopt.inputs.regression import Data
from quadopt.inputs.sparse import as_csr
from quadopt.inputs.tables import Table
from quadopt.least_squares.band import BandPencil
from quadopt.least_squares.penalty import MatrixPenalty
from quadopt.least_squares.pencil import Entries, Pencil, Root, products_left
from quadopt.least_squares.sparse import SparseDesign
from quadopt.types import Array


class BorderedPencil(Pencil):
    """`border` marks those columns, and `width` is as for `BandPencil`, without them."""

    orthogonal = True

    def __init__(
        self, design: SparseDesign, penalty: MatrixPenalty, border: Array, width: int
    ) -> None:
        super().__init__(design, penalty)
        self.inner, self.border = np.flatnonzero(~border), np.flatnonzero(border)
        X, D = (as_csr(M[:, self.inner], "X") for M in (design.shifted, self.D))
        # The band adds the constant itself, as the last target.
        targets = np.hstack([design.shifted[:, self.border].toarray(), self.targets[:, :-1]])
        rows = SparseDesign(Data(Table(X), targets, design.weights), centre=False)
        self.band = BandPencil(rows, MatrixPenalty.of(D), width)

    def root(self, lam: float) -> Root:
        return _BorderedRoot(self, lam)

    def penalties(self, count: int) -> Array:
        return self.band.penalties(count)


class _BorderedRoot(Root):
    """W holds the band's fits to the border, and R is the triangular factor of what they leave."""

    def __init__(self, pencil: BorderedPencil, lam: float) -> None:
        self.inner, self.border, self.root = pencil.inner, pencil.border, pencil.band.root(lam)
        q, left = len(self.border), pencil.band.residuals(self.root.coefs, lam)
        whole = qr(left, mode="raw", check_finite=False)[1]
        self.W, self.R = self.root.coefs[:, :q], whole[:q, :q]
        if len(self.R) < q or not np.abs(self.R.diagonal()).min() > 0:
            raise not_positive_definite("X and the penalty leave a coefficient undetermined")
        fits = solve_triangular(self.R, whole[:q, q:], check_finite=False)
        self.coefs = self._joined(self.root.coefs[:, q:], fits)
        self.left = products_left(whole[q:, q:])

    def _joined(self, inner: Array, border: Array) -> Array:
        out = np.empty((len(inner) + len(border), *inner.shape[1:]))
        out[self.inner], out[self.border] = inner - self.W @ border, border
        return out

    def solve(self, b: Array) -> Array:
        inner = b[self.inner]
        border = cho_solve((self.R, False), b[self.border] - self.W.T @ inner, check_finite=False)
        return self._joined(self.root.solve(inner), border)

    def logdet(self) -> float:
        return self.root.logdet() + float(np.log(self.R.diagonal() ** 2).sum())

    def inverse(self) -> Entries:
        (m, q), (keys, values) = self.W.shape, self.root.inverse()
        i, j = np.divmod(keys, m)
        i, j, values = (part[i <= j] for part in (i, j, values))  # the rest lie beyond the edge
        columns = self._joined(np.zeros((m, q)), cho_solve((self.R, False), np.eye(q)))
        values = values - np.einsum("ij,ij->i", columns[self.inner[i]], self.W[j])
        rows = np.append(self.inner[i], np.repeat(np.arange(m + q), q))
        others = np.append(self.inner[j], np.tile(self.border, m + q))
        keys = np.minimum(rows, others) * np.int64(m + q) + np.maximum(rows, others)
        keys, first = np.unique(keys, return_index=True)
        return Entries(keys, np.append(values, columns)[first])

    def triangle(self) -> tuple[sparse.csc_array, Array]:
        L = self.root.triangle()[0]
        blocks = [[L, None], [sparse.csc_array(self.W.T @ L), sparse.csc_array(self.R.T)]]
        return sparse.block_array(blocks, format="csc"), np.append(self.inner, self.border)
