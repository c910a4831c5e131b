"""A frame's separate columns, read like a 2-D array without ever being joined."""

from collections import defaultdict
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from quadopt.types import Array

_SHORT = 2048  # rows; a NumPy call for each column of so few would cost more than the copying


class Columns:
    """1-D arrays of one length and any real dtypes. Indexing gives a new float64 array."""

    def __init__(self, columns: list[Array]) -> None:
        self.columns = columns
        self.shape = len(columns[0]), len(columns)
        kinds = defaultdict(list)
        for j, column in enumerate(columns):
            kinds[column.dtype, column.strides].append(j)
        self.kinds = [_Alike(columns, which) for which in sorted(kinds.values(), key=len)]

    def __getitem__(self, key: Any) -> Array:
        rows, which = key if isinstance(key, tuple) else (key, slice(None))
        if rows is key and isinstance(rows, slice) and len(self.columns[0][rows]) <= _SHORT:
            *others, commonest = self.kinds
            out = commonest.gather(rows, slice(None)).astype(np.float64, copy=False)
            for kind in others:
                out[kind.which] = kind.gather(rows, kind.which)
            return out.T
        chosen = range(self.shape[1])[which] if isinstance(which, slice) else which
        return np.array([self.columns[j][rows] for j in chosen], dtype=np.float64).T

    def __reduce__(self) -> tuple[Any, ...]:
        return Columns, (self.columns,)  # addresses do not survive a copy


class _Alike:
    """Columns of one dtype and stride, which differ only in their addresses."""

    def __init__(self, columns: list[Array], which: list[int]) -> None:
        addresses = np.array([columns[j].ctypes.data for j in which])
        self.which, self.lowest = np.array(which), columns[which[addresses.argmin()]]
        self.distances = np.zeros(len(columns), np.intp)  # other kinds read as the lowest column
        self.distances[which] = addresses - addresses.min()

    def gather(self, rows: slice, which: Any) -> Array:
        """Copy a run of each column in one call, which holds no GIL."""
        run = self.lowest[rows]
        shape, strides = (self.distances.max() + 1, len(run)), (1, *run.strides)
        # This view starts a run at every byte between the columns. Only theirs may be read.
        return as_strided(run, shape, strides, writeable=False)[self.distances[which]]
