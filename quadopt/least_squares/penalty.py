"""The penalty wᵀΛw. One that is not diagonal is a `MatrixPenalty`, whose D the routes read."""

from dataclasses import dataclass, field, replace
from typing import ClassVar, Self

import numpy as np

from quadopt.inputs.arrays import dense
from quadopt.inputs.sparse import with_values
from quadopt.linalg.compensated import Doubled, product, transposed
from quadopt.linalg.vectors import scaled
from quadopt.types import Array, Matrix, Unchecked


@dataclass(slots=True, eq=False)
class Penalty:
    """Λ = diag(lam·units), on d coefficients.

    Attributes
    ----------
    lam : float or ndarray of shape (d,), (1, k) or (d, k)
        One for all, for each coefficient, for each target, or for each pair.
    units : float or ndarray of shape (d,)
        What multiplies each coefficient's penalty. Where that is zero, they define "shortest".
    diagonal : float or ndarray of shape (d,)
        That of Λ, for the target with the least penalty.
    per_target : bool
    unpenalised : int
        How many coefficients bear no penalty.
    """

    d: int
    lam: float | Array
    units: float | Array = 1.0
    diagonal: float | Array = field(init=False)
    per_target: bool = field(init=False)
    unpenalised: int = field(init=False)
    is_diagonal: ClassVar[bool] = True

    def __post_init__(self) -> None:
        self.per_target = isinstance(self.lam, np.ndarray) and self.lam.ndim == 2
        least = np.min(self.lam, axis=1).squeeze()[()] if self.per_target else self.lam
        self.diagonal = each = least * self.units
        zeros = self.d * (not each) if isinstance(each, float) else np.count_nonzero(each == 0)
        self.unpenalised = int(zeros)

    def spread(self, values: float | Array) -> Array:
        """Return `diagonal` or `units` with shape (d,)."""
        return np.broadcast_to(values, self.d)

    def times(self, w: Array) -> Array:
        """Return Λw."""
        if self.per_target:
            return scaled(self.spread(self.units), w) * self.lam
        return self.diagonal * w if isinstance(self.diagonal, float) else scaled(self.diagonal, w)

    def precise_times(self, w: Array) -> Doubled:
        """Return Λw without rounding."""
        return Doubled.of(w) * self.times(np.ones(w.shape))

    def add_to(self, lower: Array) -> None:
        """Add Λ to an F-ordered lower triangle, in place."""
        lower.ravel("F")[:: self.d + 1] += self.diagonal

    def rows(self) -> Array:
        """Return D, of shape (p, d), with DᵀD = Λ."""
        return np.diag(np.sqrt(self.spread(self.diagonal)))[: self.d * (self.unpenalised < self.d)]

    def bound(self) -> Array | None:
        """Return a positive diagonal that Λ is at least, if there is one."""
        return None if self.unpenalised else self.spread(self.diagonal)

    def restricted(self, free: Array) -> "Penalty":
        """Return a diagonal penalty's part on some of the coefficients."""
        return Penalty(len(free), self.spread(self.lam)[free], self.spread(self.units)[free])

    def at(self, lam: float | Array) -> Self:
        """Return the penalty of another strength."""
        return type(self)(self.d, lam, self.units)

    def through(self, D: Matrix) -> "Penalty":
        """Return λ‖Du‖² at strength 1, where u is w in these units. D may be a 1-D diagonal."""
        if D.ndim == 1:
            return Penalty(self.d, 1.0, self.units * D**2)
        if isinstance(self.units, float):
            return MatrixPenalty.of(D)
        root = np.sqrt(self.units)
        if isinstance(D, np.ndarray):
            return MatrixPenalty.of(D * root)
        return MatrixPenalty.of(with_values(D, D.data * root[D.indices]))

    def for_target(self, j: int) -> Self:
        """Return the penalty that one target bears."""
        if not self.per_target:
            return self
        lam = np.asarray(self.lam)[:, j]
        return self.at(lam if len(lam) > 1 else float(lam[0]))


@dataclass(slots=True, eq=False)
class MatrixPenalty(Penalty):
    """Λ = lam·DᵀD, for a dense or CSR D of shape (p, d) and any rank. `units` is DᵀD's diagonal."""

    D: Matrix = field(kw_only=True)
    is_diagonal: ClassVar[bool] = False

    @classmethod
    def of(cls, D: Matrix) -> "MatrixPenalty":
        """Return the penalty of strength 1."""
        if isinstance(D, np.ndarray):
            units = np.einsum("ij,ij->j", D, D)
        else:
            units = with_values(D, D.data * D.data).T @ np.ones(D.shape[0])
        return cls(D.shape[1], 1.0, units, D=D)

    def at(self, lam: float | Array) -> Self:
        return replace(self, lam=lam)

    def times(self, w: Array) -> Array:
        return self.D.T @ (self.D @ w) * self.lam

    def precise_times(self, w: Array) -> Doubled:
        return product(transposed(self.D), product(self.D, w)) * self.lam

    def add_to(self, lower: Array) -> None:
        lower += dense(self.D.T @ self.D) * self.lam

    def rows(self) -> Array:
        return np.sqrt(self.lam) * dense(self.D[: self.D.shape[0] * bool(self.lam)])

    def bound(self) -> None:
        return None


def is_shared(lam: Unchecked) -> bool:
    """Say whether all the coefficients of a target bear one strength."""
    return isinstance(lam, float | int) or np.shape(lam)[:-1] == (1,) or not np.ndim(lam)


def distinct(lam: float | Array) -> tuple[list[float | Array], Array]:
    """Return the different penalties that targets bear, and which of them each target has."""
    if np.ndim(lam) < 2:
        return [lam], np.zeros(1, int)
    values, groups = np.unique(np.transpose(lam), return_inverse=True, axis=0)
    return [value if len(value) > 1 else float(value[0]) for value in values], groups.ravel()
