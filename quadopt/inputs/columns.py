"""Tables that read like a 2-D array, a block at a time, without ever being copied whole."""

from abc import ABC, abstractmethod

import numpy as np

from quadopt.types import Array, Index


class View(ABC):
    """Indexing by rows, or by rows and columns, gives a new array."""

    shape: tuple[int, int]

    @abstractmethod
    def gather(self, rows: Index, columns: Index) -> Array:
        """Copy a block. At most one of the indices is an array."""

    def __getitem__(self, key: Index | tuple[Index, Index]) -> Array:
        return self.gather(*key) if isinstance(key, tuple) else self.gather(key, slice(None))


class Columns(View):
    """A frame's separate columns: 1-D arrays of one length and any real dtypes."""

    def __init__(self, columns: list[Array]) -> None:
        self.columns = columns
        self.shape = len(columns[0]), len(columns)

    def gather(self, rows: Index, columns: Index) -> Array:
        every = self.columns
        chosen = every[columns] if isinstance(columns, slice) else [every[j] for j in columns]
        runs = np.concatenate([column[rows] for column in chosen], dtype=np.float64)
        return runs.reshape(len(chosen), -1).T

    def times(self, rows: slice, w: Array) -> Array:
        """Return these rows' product with a vector, which needs no gathering."""
        out = np.multiply(self.columns[0][rows], w[0], dtype=np.float64)
        term = np.empty(len(out))
        for column, weight in zip(self.columns[1:], w[1:]):
            out += np.multiply(column[rows], weight, out=term, dtype=np.float64)
        return out


class KeptRows(View):
    """Some of the rows of a dense table."""

    def __init__(self, whole: Array | View, kept: Array) -> None:
        self.whole, self.kept = whole, kept
        self.shape = len(kept), whole.shape[1]

    def gather(self, rows: Index, columns: Index) -> Array:
        if isinstance(columns, slice):
            return self.whole[self.kept[rows], columns]
        return self.whole[:, columns][self.kept[rows]]
