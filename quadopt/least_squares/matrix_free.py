"""An X that is known only by its products, as a blur or a projection is."""

from functools import cached_property

import numpy as np

from quadopt.inputs.products import Products
from quadopt.inputs.regression import Data
from quadopt.least_squares.design import ALL, Design
from quadopt.linalg.blas import matmul
from quadopt.types import Array, Index

_PROBES = 16
_NOISE = 4  # the factor by which so few probes may misjudge a column
_PER_ENTRY = 50  # a guess at the operations in a product, for each entry that goes in or out


class MatrixFreeDesign(Design):
    """The means and the weights are applied around each of the caller's products."""

    dense, opaque = False, True

    def __init__(self, data: Data, centre: bool) -> None:
        assert isinstance(data.table.values, Products)
        self.data, self.X = data, data.table.values
        super().__init__(self.X.shape[1], data.y, data.weights, centre)
        self.y_shift, self.y_offset = self.target_means()
        if centre:
            self.offset = self.X.transposed(self.row_weights / self.total)

    def _centred(self, v: Array) -> Array:
        return v - matmul(self.row_weights, v) / self.total if self.centre else v

    def times(self, w: Array) -> Array:
        return self.weighted(self._centred(self.X.times(w)))

    def transposed(self, v: Array) -> Array:
        v = self.weighted(v)
        level = np.multiply.outer(self.row_weights, v.sum(axis=0) * (self.centre / self.total))
        return self.X.transposed(v - level)

    def part(self, rows: Index = ALL, columns: Index = ALL) -> Array:
        return self.weighted(self.X[rows, columns] - self.offset[columns], rows)

    @cached_property
    def squares(self) -> Array:
        """An estimate, which serves as a scale. Columns that seem alike get the same one."""
        draws = np.random.default_rng(0).standard_normal
        squares = sum(self.transposed(draws(self.n)) ** 2 for _ in range(_PROBES)) / _PROBES
        usual = np.median(squares)
        return np.where((squares > usual / _NOISE) & (squares < usual * _NOISE), usual, squares)

    def _gram(self, single: bool) -> Array:
        columns = [self.normal(-np.eye(1, self.d, j)[0], False) for j in range(self.d)]
        return np.tril(columns).copy("F")

    def step_cost(self) -> float:
        return _PER_ENTRY * (self.n + self.d)

    def product_cost(self, dual: bool) -> float:
        return self.d * self.step_cost()
