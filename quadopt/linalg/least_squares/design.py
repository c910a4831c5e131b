"""The centred, weighted rows of a regression, and the form that small ones take."""

from abc import ABC, abstractmethod
from copy import copy
from functools import cached_property
from typing import Any, Self

import numpy as np

from quadopt.inputs.regression import Data
from quadopt.linalg.blas import gram, matmul
from quadopt.linalg.vectors import norms, scaled
from quadopt.types import EPS, Array, PerColumn

ALL = slice(None)


class Design(ABC):
    """Products with Z and T.

    A mean is held in two parts, shift + offset. The shift is subtracted from the data, which is
    exact where the mean dwarfs the spread; the offset is small, and may be applied implicitly.

    Attributes
    ----------
    cross : ndarray of shape (d,) or (d, k)
        ZᵀT.
    total : float
        The sum of the weights.
    """

    dense = True
    small = False
    cross: Array
    shift: Any = 0.0
    offset: Any = 0.0
    y_shift: Any = 0.0
    y_offset: Any = 0.0
    # For rows that stand for others: how many, and the lengths that centring them took off.
    rows_behind = 0
    baseline: Any = 0.0

    def __init__(self, data: Data, centre: bool) -> None:
        self.data = data
        self.centre = centre
        self.X, self.y, self.weights = data.table.values, data.y, data.weights
        self.n, self.d = self.X.shape
        self.total = float(self.n if self.weights is None else self.weights.sum())
        self.grams: dict[bool, Array] = {}
        self.row_grams: list[tuple[Array, Array]] = []  # the latest, after its scale²

    def normal(self, w: Array, fit: bool) -> Array:
        """Return Zᵀ(T − Zw) if `fit`, and otherwise −ZᵀZw."""
        return self.transposed(self.targets() - self.times(w) if fit else -self.times(w))

    @abstractmethod
    def times(self, w: Array) -> Array:
        """Return Zw."""

    @abstractmethod
    def transposed(self, v: Array) -> Array:
        """Return Zᵀv."""

    @abstractmethod
    def squares(self) -> Array:
        """Return the diagonal of ZᵀZ."""

    def _gram(self, single: bool) -> Array:
        return gram(self._whole())

    def row_gram(self, scale: Array, single: bool) -> Array:
        """Return the lower triangle of Z·diag(scale²)·Zᵀ, F-ordered.

        The offset may be left in Z, since the dual projects the intercept out anyway.
        """
        return gram((self._whole() if np.all(scale == 1) else self._whole() * scale).T)

    def _whole(self) -> Array:
        return self.part()

    def round_trip(self, v: Array, scale: Array) -> tuple[Array, Array]:
        """Return w = scale·Zᵀv, and Zw."""
        w = scaled(scale, self.transposed(v))
        return w, self.times(w)

    def row_squares(self, scale: Array) -> Array:
        """Return the diagonal of `row_gram`."""
        return np.concatenate([self.part(rows) ** 2 @ scale**2 for rows in self.blocks()])

    def step_cost(self) -> float:
        """Return the cost of `normal`; see `Operator.step_cost`."""
        return 2.0 * self.n * self.d

    def product_cost(self, dual: bool) -> float:
        """Return the cost of `gram`, or of `row_gram`."""
        return self.n * self.d * (self.n if dual else self.d) / 50

    def gram(self, single: bool = False) -> Array:
        """Return the lower triangle of ZᵀZ, F-ordered, perhaps only as accurate as float32."""
        if single not in self.grams:
            self.grams.clear()  # in place, as designs for other targets share it
            self.grams[single] = self._gram(single)
        return self.grams[single]

    def blocks(self) -> list[slice]:
        """Cut the rows into blocks that stay in cache."""
        step = max(1, 2**17 // self.d)
        return [slice(start, start + step) for start in range(0, self.n, step)]

    def raw(self, rows: Any = ALL, columns: Any = ALL) -> Array:
        """Return part of X as a dense array, which must not be changed."""
        return self.X[rows, columns]

    def part(self, rows: Any = ALL, columns: Any = ALL) -> Array:
        """Return part of Z as a new array."""
        block = np.subtract(self.raw(rows, columns), _pick(self.shift, columns), dtype=np.float64)
        block -= _pick(self.offset, columns)
        return self.weighted(block, rows)

    def rotated(self, rows: slice, V: Array) -> Array:
        """Return rows of ZV, for use on our own threads."""
        return self.part(rows).dot(V)

    def targets(self, rows: Any = ALL) -> Array:
        """Return rows of T as a new array."""
        block = self.y[rows] - self.y_shift
        block -= self.y_offset
        return self.weighted(block, rows)

    def weighted(self, block: Array, rows: Any = ALL) -> Array:
        """Multiply rows by the square roots of their weights."""
        return block if self.weights is None else scaled(np.sqrt(self.weights[rows]), block)

    @cached_property
    def target_size(self) -> PerColumn:
        """‖T‖ for each target."""
        return norms(self.targets())

    def removed(self) -> Array:
        """Return the length that centring has taken off each column."""
        return np.zeros(self.d) + self.total**0.5 * (self.shift + self.offset) + self.baseline

    def intercept(self, w: Array) -> PerColumn:
        """Return the intercept that goes with w."""
        if not self.centre:
            return np.zeros(w.shape[1]) if w.ndim == 2 else 0.0
        return (self.y_shift - matmul(self.shift, w)) + (self.y_offset - matmul(self.offset, w))

    def select(self, targets: Any) -> Self:
        """Return the design for some of the targets, sharing the work done on X."""
        twin = copy(self)
        twin.__dict__.pop("target_size", None)
        twin.y, twin.cross = self.y[:, targets], self.cross[:, targets]
        twin.y_shift, twin.y_offset = _pick(self.y_shift, targets), _pick(self.y_offset, targets)
        return twin

    def _centre_targets(self) -> None:
        if self.centre:
            self.y_shift = self.y[self._heaviest()]
            self.y_offset = np.average(self.y - self.y_shift, axis=0, weights=self.weights)

    def _heaviest(self) -> int:
        return 0 if self.weights is None else int(self.weights.argmax())


def near_zero(shift: Array, squares: Array, total: float) -> bool:
    """Say whether the means are so small that products may take them into account implicitly."""
    return bool(np.all(total * shift**2 <= 32 * squares))


def snapped(mean: Array, row: Array, terms: int) -> Array:
    """Return the means, with a constant column's made exact, given any row that has weight."""
    return np.where(abs(mean - row) < terms * EPS * abs(row), row, mean)


def _pick(values: Any, index: Any) -> Any:
    return values if isinstance(values, float) else values[index]


class SmallDesign(Design):
    """Z and T held whole, because they are no larger than a few blocks."""

    small = True
    Z: Array
    T: Array
    _squares: Array | None = None

    def __init__(self, data: Data, centre: bool) -> None:
        Design.__init__(self, data, centre)
        self.X = X = np.asarray(self.X[:], dtype=np.float64)
        y = self.y
        if centre:
            if self.weights is None:
                share = np.empty(self.n)
                share.fill(1 / self.n)
            else:
                share = self.weights / self.total
            # Shifting by a row of the data makes a constant column exactly zero. Shifting by the
            # mean takes longer to prepare, but rounds less in long sums and saves a subtraction.
            first, long = self._heaviest(), self.n > 1000 or X.size > 50_000
            self.shift = snapped(matmul(X.T, share), X[first], self.n) if long else X[first]
            self.y_shift = y[first]
            X, y = X - self.shift, y - self.y_shift
            self.offset, self.y_offset = matmul(X.T, share), matmul(y.T, share)
            # Only its square reaches the fit, so a tiny offset can stay.
            if not (long and np.all(abs(self.offset) <= 1e-11 * abs(X[first]))):
                X -= self.offset
            y -= self.y_offset
        self.Z, self.T = (X, y) if self.weights is None else (self.weighted(X), self.weighted(y))
        self.cross = matmul(self.Z.T, self.T)

    def normal(self, w: Array, fit: bool) -> Array:
        fitted = matmul(self.Z, w)
        return matmul(self.Z.T, self.T - fitted if fit else -fitted)

    def times(self, w: Array) -> Array:
        return matmul(self.Z, w)

    def transposed(self, v: Array) -> Array:
        return matmul(self.Z.T, v)

    def squares(self) -> Array:
        if self._squares is None:
            self._squares = np.einsum("ij,ij->j", self.Z, self.Z)
        return self._squares

    def _whole(self) -> Array:
        return self.Z

    def select(self, targets: Any) -> Self:
        twin = super().select(targets)
        twin.T = self.T[:, targets]
        return twin
