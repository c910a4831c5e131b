"""Sparse X and D, with a sparse factor of G = XᵀSX + λDᵀD for each λ in place of a spectrum.

Centring would fill G. So the constant is fitted as one more target, and the intercept comes from
what that fit leaves over (Frisch and Waugh, 1933).
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import sparse

from quadopt.errors import NotPositiveDefiniteError, not_positive_definite
from quadopt.inputs.sparse import as_csr, triplets, with_values
from quadopt.least_squares.penalty import MatrixPenalty, Penalty
from quadopt.least_squares.qr import QRFactor
from quadopt.least_squares.sparse import SparseDesign
from quadopt.linalg.factor import CholeskyFactor
from quadopt.linalg.operators import factor_of
from quadopt.linalg.sparse.operator import SparseOperator
from quadopt.linalg.sparse.pattern import Pattern
from quadopt.linalg.vectors import dots, norms, quotient, scaled
from quadopt.types import EPS, Array, PerColumn

FEWEST_DIGITS = 1e-6  # the relative error that held-out errors and deviations may have
TOO_STIFF = (
    "A larger one may be better, but a sparse Cholesky factor cannot resolve it. Fewer "
    "coefficients, as in a coarser basis, need a smaller penalty."
)
_ANY_DIGITS = 1e-2
_ROUNDINGS = 64  # in ε: a residual of the constant, or a singular value, that is only noise
_NOISE = (_ROUNDINGS * EPS) ** 2
_PAIRS = 2**20  # of entries in one row, that are looked up at a time
_MOST_REFITS = 100  # rows that leave-one-out may fit again without, for each penalty
_NULL = 1e-13  # a scaled eigenvalue of DᵀD that counts as zero


def least_freedom(condition: PerColumn) -> PerColumn:
    """Return the share of its terms below which 1 − leverage has lost too many digits."""
    return np.minimum(_ROUNDINGS**2 * EPS * condition / FEWEST_DIGITS, 0.01)


class Entries(NamedTuple):
    """Some entries of a symmetric matrix of order d, under sorted keys i·d + j, with i ≤ j."""

    keys: Array
    values: Array

    def forms(self, rows: sparse.csr_array) -> Array:
        """Return xᵀMx for each row x; NaN where that needs an entry which is not held."""
        (m, d), lengths = rows.shape, np.diff(rows.indptr).astype(np.int64)
        out, batch = np.empty(m), np.cumsum(lengths**2) // _PAIRS
        for low, high in pairwise([0, *np.flatnonzero(np.diff(batch)) + 1, m]):
            owner = np.repeat(np.arange(low, high), lengths[low:high])
            entry = np.arange(rows.indptr[low], rows.indptr[high])
            later = rows.indptr[owner + 1] - entry  # each entry meets itself and those after it
            p = np.repeat(entry, later)
            q = p + np.arange(len(p)) - np.repeat(np.cumsum(later) - later, later)
            keys = rows.indices[p] * np.int64(d) + rows.indices[q]
            at = np.minimum(np.searchsorted(self.keys, keys), len(self.keys) - 1)
            found = np.where(self.keys[at] == keys, self.values[at], np.nan)
            terms = (1 + (q > p)) * rows.data[p] * rows.data[q] * found
            out[low:high] = np.bincount(np.repeat(owner - low, later), terms, high - low)
        return out


def products_left(residuals: Array) -> Array:
    """Return `Root.left`."""
    return np.array([dots(residuals, residuals), np.einsum("i,ij", residuals[:, -1], residuals)])


class Root(ABC):
    """The factor of G at one λ.

    Attributes
    ----------
    coefs : ndarray of shape (d, k + 1)
        The fits with no intercept, to the targets and last to the constant.
    left : ndarray of shape (2, k + 1)
        Their penalised squared residuals, and those residuals' products with the constant's.
    """

    coefs: Array
    left: Array

    @abstractmethod
    def solve(self, b: Array) -> Array:
        """Return G⁻¹b."""

    @abstractmethod
    def logdet(self) -> float:
        """Return the logarithm of G's determinant."""

    @abstractmethod
    def inverse(self) -> Entries:
        """Return G⁻¹ on the pattern of G."""

    @abstractmethod
    def triangle(self) -> tuple[sparse.csc_array, Array]:
        """Return L and p, with G[p][:, p] = LLᵀ."""


class PencilFactor(QRFactor):
    """A root with the intercept taken out, which makes it a factor of ZᵀZ + Λ.

    Attributes
    ----------
    constant : ndarray of shape (d,)
        The coefficients that best imitate a constant.
    freedom : float
        1 over the squared residual of that fit; 0 if there is no intercept, or it is `redundant`.
    redundant : bool
        Whether the columns make up a constant that bears no penalty, as B-splines do.
    """

    def __init__(self, pencil: "Pencil", lam: float) -> None:
        design, self.root = pencil.design, pencil.root(lam)
        self.design, self.reference = design, pencil.orthogonal
        self.constant, gap = self.root.coefs[:, -1], self.root.left[0, -1]
        self.freedom, self.redundant = 0.0, False
        super().__init__(np.sqrt(design.squares + lam * pencil.unit.units))
        least, given = self.least_eigenvalue, self.scale
        if design.centre:  # a column that bears no penalty was rounded at the size of its mean
            given = np.hypot(given, design.baseline() * (lam * pencil.unit.units == 0))
            if least <= _NOISE * (given / self.scale).max() ** 2:
                least = self.inverse_iteration(1, given)
        if not (least > _NOISE and np.isfinite(self.root.left).all()):
            raise not_positive_definite("it is singular to working precision")
        if design.centre:
            length = float(norms(self.scale * self.constant)) ** 2
            if self.reference:  # the residual rounds with its terms, once for each row of a column
                terms = length * max(1, design.n / design.d), design.total / least
                noise = max(min(terms), float(norms(given * self.constant)) ** 2)
            else:  # it is exact to second order in the rounding of a Cholesky factor
                noise = length / self.least_eigenvalue
            self.redundant = bool(gap <= _NOISE * noise)
            self.freedom, self.full_rank = 0.0 if self.redundant else 1 / gap, not self.redundant
            self.least_eigenvalue = 1 / (1 / self.least_eigenvalue + self.freedom * length)

    def solve(self, b: Array) -> Array:
        out = self.root.solve(b)
        if self.freedom:
            out += np.multiply.outer(
                self.constant, np.einsum("i,i...", self.constant, b) * self.freedom
            )
        return out

    def levels(self) -> Array:
        """Return each target's intercept, for the shifted X."""
        return self.root.left[1, :-1] * self.freedom

    def fit(self, penalty: Penalty) -> Array:
        """Return the shortest coefficients. Shortening cancels, so it comes before refinement."""
        level = np.outer(self.constant, self.levels()) if self.freedom else 0.0
        w = (self.root.coefs[:, :-1] - level).reshape(self.design.shape)
        return w + self.shortening(w, penalty) if self.redundant else w

    def shortening(self, w: Array, penalty: Penalty) -> Array:
        if not self.redundant:
            return super().shortening(w, penalty)
        z = across = self.constant
        if penalty.is_diagonal:  # shortest in its units, as when the columns are standardised
            across = z * np.where(penalty.units > 0, penalty.units, 1.0)
        along = quotient(np.einsum("i,i...", across, w), float(dots(across, z)))
        return -np.multiply.outer(z, along)

    def leverages(self, inverse: Entries) -> Array:
        """Return the diagonal of the hat matrix, with the intercept's share."""
        design = self.design
        missed = 1 - design.shifted @ self.constant
        return design.row_weights * (inverse.forms(design.shifted) + self.freedom * missed**2)


class Pencil:
    """G for every λ, by sparse Cholesky. Figures for a λ that it cannot resolve are NaN."""

    orthogonal = False  # whether its roots come from QR

    def __init__(self, design: SparseDesign, penalty: MatrixPenalty) -> None:
        self.design, self.unit = design, penalty
        self.D: sparse.csr_array = penalty.D
        self.targets = np.ones((design.n, design.y[0].size + 1))
        y = design.y - design.y_shift - design.y_offset if design.centre else design.y
        self.targets[:, :-1] = y.reshape(design.n, -1)
        self.known, self._latest = list[Pattern](), dict[float, PencilFactor]()

    @cached_property
    def _products(self) -> tuple[sparse.csr_array, Array, Array]:
        """The pattern of G, with no entry lost by cancellation, and the values of its two terms."""
        X, D = self.design.weighted_rows(), self.D
        stacked = sparse.vstack([abs(X), abs(D), sparse.eye_array(X.shape[1])], "csr")
        stacked.data[:] = 1
        pattern = as_csr(stacked.T @ stacked, "X.T @ X")
        rows, columns, _ = triplets(pattern)
        upper = np.minimum(rows, columns), np.maximum(rows, columns)
        return pattern, as_csr(X.T @ X, "X.T @ X")[upper], as_csr(D.T @ D, "penalty")[upper]

    def root(self, lam: float) -> Root:
        """Factor G."""
        pattern, gram, penalty = self._products
        return _CholeskyRoot(self, lam, with_values(pattern, gram + lam * penalty))

    def residuals(self, coefs: Array, lam: float) -> Array:
        """Return those of the weighted rows, over those of the penalty's."""
        misfit = self.design.weighted(self.targets - self.design.shifted @ coefs)
        return np.vstack([misfit, -(lam**0.5) * (self.D @ coefs)])

    def resolved(self, lam: float, slack: float = 1) -> PencilFactor | None:
        """Return the factor, unless rounding would show in the figures that come from it."""
        try:
            factor = self._latest[lam] if lam in self._latest else PencilFactor(self, lam)
        except NotPositiveDefiniteError:
            return None
        self._latest = {lam: factor}
        # What QR loses, the data's own rounding would lose too.
        allowed = _ANY_DIGITS if self.orthogonal else 10 * slack * FEWEST_DIGITS
        return factor if EPS * self._condition(factor) < allowed else None

    def _condition(self, factor: PencilFactor) -> float:
        return float(factor.least_eigenvalue ** (-0.5 if self.orthogonal else -1))

    def is_sharp(self, lams: Array) -> bool:
        """Say whether there are digits to spare at these penalties."""
        factors = map(self.resolved, np.unique(lams))
        return all(f and EPS * self._condition(f) < FEWEST_DIGITS**1.5 for f in factors)

    def required(self, lam: float) -> PencilFactor:
        """As `resolved`, for a λ that the caller has chosen."""
        if factor := self.resolved(lam, slack=10):  # so that a search's winner always passes
            return factor
        raise ValueError(
            f"Near lam={lam:.2g} this problem is too ill-conditioned for float64 to resolve its "
            "variances. Use a smaller lam, differences of lower order, or fewer coefficients."
        )

    @cached_property
    def balance(self) -> float:
        """The λ at which the two terms of G are alike on the diagonal."""
        units = np.asarray(self.unit.units)
        ratios = (self.design.squares / np.where(units > 0, units, np.inf))[
            :: len(units) // 999 + 1
        ]
        return float(np.median(ratios[ratios > 0])) if ratios.any() else 1.0

    @cached_property
    def balanced(self) -> PencilFactor | None:
        """The factor at that λ. None means that X and D leave some direction undetermined."""
        return self.resolved(self.balance)

    def penalties(self, count: int) -> Array:
        """Return a grid from almost no smoothing to as much as can matter, or be resolved."""
        return self.balance * np.geomspace(1e-4, 1e10, count)

    def _each(self, lams: Array) -> Iterator[tuple[int, PencilFactor]]:
        return ((j, factor) for j, lam in enumerate(lams) if (factor := self.resolved(lam)))

    def misfits(self, lams: Array) -> tuple[Array, Array]:
        """Return the least penalised squared residuals, (L, k), and the log-determinants, (L,).

        The determinant is that of the problem with its intercept.
        """
        misfits = np.full((len(lams), self.design.y[0].size), np.nan)
        logs = np.full(len(lams), np.nan)
        for j, factor in self._each(lams):
            squares, products = factor.root.left[:, :-1]
            misfits[j] = squares - products * factor.levels()
            logs[j] = factor.root.logdet() - np.log(factor.freedom or 1.0)
        return misfits, logs

    def held_out(self, lams: Array) -> Array:
        """Return the weighted sums of the leave-one-out errors' second and fourth powers.

        The shape is (2, L, k + 1): the last column is for the mean square over the targets.
        """
        design = self.design
        sums = np.full((2, len(lams), design.y[0].size + 1), np.nan)
        for j, factor in self._each(lams):
            free = 1 - factor.leverages(inverse := factor.root.inverse())
            terms = Entries(inverse.keys, np.abs(inverse.values)).forms(abs(design.shifted))
            kept = free / (1 + design.row_weights * terms)
            left = self.targets - design.shifted @ factor.root.coefs
            errors = scaled(1 / free, left[:, :-1] - left[:, -1:] * factor.levels())
            doubtful = np.flatnonzero(~(kept > least_freedom(self._condition(factor))))
            if len(doubtful) > _MOST_REFITS:
                continue
            for row in doubtful.tolist():
                errors[row] = self._without(row, lams[j])
            squares = np.column_stack([errors**2, (errors**2).mean(axis=1)])
            sums[:, j] = design.row_weights @ squares, design.row_weights @ squares**2
        return sums

    def _without(self, row: int, lam: float) -> Array | float:
        """Return a row's errors under the fit to all the others."""
        from quadopt.least_squares.sparse_gram import pencil_of  # which imports this module

        other = pencil_of(self.design.muted(row), self.unit)
        if other is None or (factor := other.resolved(lam)) is None:
            return np.nan
        z, coefs, levels = factor.constant, factor.root.coefs, factor.levels()
        if factor.redundant:  # the intercept is what the shortest coefficients leave
            levels = z @ coefs[:, :-1] / dots(z, z)
        left = self.targets[row] - (self.design.shifted[[row]] @ coefs)[0]
        return left[:-1] - left[-1] * levels

    def rank(self) -> tuple[int, float]:
        """Return the rank of D and, if that is full, the log-determinant of DᵀD; or else 0."""
        D, d = self.D, self.design.d
        if np.diff(D.indptr).all() and np.all(np.diff(D.indices[D.indptr[:-1]]) > 0):
            leading = D.data[D.indptr[:-1]]
            if leading.all():  # it is in echelon form
                return len(leading), np.log(leading**2).sum() * (len(leading) == d)
        shift = _NULL * np.where(np.asarray(self.unit.units) > 0, self.unit.units, 1.0)
        factor = factor_of(SparseOperator(as_csr(D.T @ D + sparse.diags_array(shift), "penalty")))
        assert isinstance(factor, CholeskyFactor)
        nullity = round(float(shift @ factor.inverse_diagonal()))  # each null direction adds 1
        return d - nullity, 2 * np.log(factor.pivots()).sum() * (not nullity)


class _CholeskyRoot(Root):
    def __init__(self, pencil: Pencil, lam: float, G: sparse.csr_array) -> None:
        factor = factor_of(SparseOperator(G, pencil.known))
        assert isinstance(factor, CholeskyFactor)
        self.G, self.factor = G, factor
        design = pencil.design
        self.coefs = factor.solve(design.shifted.T @ scaled(design.row_weights, pencil.targets))
        self.left = products_left(pencil.residuals(self.coefs, lam))

    def solve(self, b: Array) -> Array:
        return self.factor.solve(b)

    def logdet(self) -> float:
        return 2 * float(np.log(self.factor.pivots()).sum())

    def inverse(self) -> Entries:
        rows, columns, _ = triplets(self.G)
        rows, columns = rows[rows <= columns], columns[rows <= columns]
        keys = rows * np.int64(self.G.shape[0]) + columns
        return Entries(keys, self.factor.inverse_entries(rows, columns))

    def triangle(self) -> tuple[sparse.csc_array, Array]:
        order = np.arange(self.G.shape[0])[self.factor.order]
        return sparse.csc_array(self.factor.triangle()), order
