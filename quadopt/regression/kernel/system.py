"""Kernel ridge as a system."""

from typing import Any

import numpy as np

from quadopt.linalg.system import System
from quadopt.linalg.tiled import TiledOperator
from quadopt.linalg.vectors import quotient, scaled
from quadopt.types import Array


class KernelSystem(System):
    """(√S K √S + λI)β = √S y. An intercept needs a further column, √S·1, to make Σα zero."""

    intercept: Any

    def __init__(
        self, A: TiledOperator, y: Array, root: Array, kept: Array, n: int, centre: bool
    ) -> None:
        self.root, self.kept, self.centre, self.shape = root, kept, centre, (n, *y.shape[1:])
        self.level = np.average(y, axis=0, weights=root**2) * centre
        b = scaled(root, y - self.level)
        super().__init__(A, np.column_stack([b, root]) if centre else b)

    def start(self, alpha: Array) -> Array:
        """Turn dual coefficients into a warm start."""
        beta = scaled(quotient(1.0, self.root), alpha[self.kept])
        return np.column_stack([beta, 0 * self.root]) if self.centre else beta

    def answer(self, w: Array) -> Array:
        """Return the dual coefficients, and note the intercept that goes with them."""
        alpha, self.intercept = scaled(self.root, w), self.level
        if self.centre:
            sums = alpha.sum(axis=0)
            extra = quotient(sums[:-1], sums[-1])
            alpha = alpha[:, :-1] - np.outer(alpha[:, -1], extra)
            self.intercept = self.level + extra.reshape(self.shape[1:])
        out = np.zeros(self.shape)
        out[self.kept] = alpha.reshape(-1, *self.shape[1:])
        return out
