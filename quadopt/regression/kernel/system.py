"""Kernel ridge as a quadratic."""

import numpy as np

from quadopt.linalg.quadratic import Point, Quadratic
from quadopt.linalg.tiled import TiledOperator
from quadopt.linalg.vectors import quotient, scaled
from quadopt.types import Array, PerColumn


class KernelQuadratic(Quadratic):
    """(√S K √S + λI)β = √S y. An intercept needs a further column, √S·1, to make Σα zero."""

    def __init__(
        self, A: TiledOperator, y: Array, root: Array, kept: Array, n: int, centre: bool
    ) -> None:
        self.root, self.kept, self.centre, self.shape = root, kept, centre, (n, *y.shape[1:])
        self.level = np.average(y, axis=0, weights=root**2) * centre
        b = scaled(root, y - self.level)
        super().__init__(A, np.column_stack([b, root]) if centre else b)

    def start(self, alpha: Array) -> Array:
        """Turn dual coefficients into a warm start."""
        beta = scaled(1 / self.root, alpha[self.kept])
        return np.column_stack([beta, 0 * self.root]) if self.centre else beta

    def _rise(self, point: Point) -> Array:
        sums = self.root @ point.w
        return np.asarray(quotient(sums[:-1], sums[-1]))

    def intercept(self, point: Point) -> PerColumn:
        """Return the intercept that goes with the answer."""
        return self.level + self._rise(point).reshape(self.shape[1:]) if self.centre else self.level

    def answer(self, point: Point) -> Array:
        """Return the dual coefficients, with zeros for the rows that were dropped."""
        alpha, out = scaled(self.root, point.w), np.zeros(self.shape)
        if self.centre:
            alpha = alpha[:, :-1] - np.outer(alpha[:, -1], self._rise(point))
        out[self.kept] = alpha.reshape(-1, *self.shape[1:])
        return out
