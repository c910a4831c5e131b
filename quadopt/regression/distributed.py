"""Dask collections: workers summarise their own rows, and the summaries merge in a tree."""

import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial, reduce
from itertools import accumulate, pairwise
from math import isnan
from typing import Any

import numpy as np

from quadopt.errors import optional
from quadopt.inputs.regression import as_data
from quadopt.regression.tally import Tally, tally
from quadopt.types import Array

_FAN_IN = 8


def is_dask(value: Any) -> bool:
    """Say whether this is a Dask collection, without importing Dask."""
    return (
        type(value) is not np.ndarray
        and "dask" in sys.modules
        and hasattr(type(value), "__dask_graph__")
    )


def _row_blocks(collection: Any) -> tuple[list[Any], list[Any]]:
    """Return delayed blocks of whole rows, and their lengths, which may be NaN."""
    if not hasattr(collection, "chunks"):  # a data frame or a series
        return collection.to_delayed(), [np.nan] * collection.npartitions
    if collection.ndim == 2 and collection.numblocks[1] > 1:
        if isnan(collection.shape[1]):
            collection = collection.copy().compute_chunk_sizes()
        collection = collection.rechunk({1: -1})
    # Unoptimised, so that work which X and y have in common is done once.
    return collection.to_delayed(optimize_graph=False).ravel().tolist(), list(collection.chunks[0])


class Chunks:
    """X's blocks of rows, each with the same rows of y and the weights.

    Attributes
    ----------
    n : int
        The number of rows. Where chunk sizes are unknown, finding it takes a pass of its own.
    """

    def __init__(self, X: Any, y: Any, sample_weight: Any) -> None:
        self.dask = dask = optional("dask", "dask")
        y = y.toarray() if hasattr(y, "toarray") else y
        given = {"X": X, "y": y, "sample_weight": sample_weight}
        blocks = {name: _row_blocks(value) for name, value in given.items() if is_dask(value)}
        length = dask.delayed(_length)
        (lengths,) = dask.compute({
            name: [length(part) if isnan(size) else size for part, size in zip(*pair)]
            for name, pair in blocks.items()
        })  # fmt: skip
        self.spans = list(pairwise(accumulate(lengths["X"], initial=0)))
        self.n = self.spans[-1][1]
        self.columns = [blocks["X"][0]]
        for name, value in list(given.items())[1:]:
            if name in blocks:
                self.columns.append(self._aligned(name, blocks[name][0], lengths[name]))
            elif np.ndim(value):
                self.columns.append(self._aligned(name, [value], [len(value)]))
            else:
                self.columns.append([value] * len(self.spans))

    def _aligned(self, name: str, parts: list[Any], lengths: list[int]) -> list[Any]:
        """Cut and join parts so that they match X's blocks."""
        if sum(lengths) != self.n:
            raise ValueError(f"X has {self.n} rows, but {name} has {sum(lengths)}.")
        starts, out = np.cumsum([0, *lengths]), []
        for low, high in self.spans:
            first = min(int(np.searchsorted(starts, low, "right")) - 1, len(parts) - 1)
            chosen = range(first, max(int(np.searchsorted(starts, high)), first + 1))
            cuts = [slice(max(low - starts[i], 0), high - starts[i]) for i in chosen]
            own = [parts[i] for i in chosen]
            out.append(
                self.dask.delayed(_joined)(own, cuts) if is_dask(own[0]) else _joined(own, cuts)
            )
        return out

    def tallies(self, groups: list[Any]) -> list[Tally]:
        """Return a tally for each group of rows, a slice or an index array, in one pass."""
        delayed = self.dask.delayed
        level = [
            delayed(_tallies)(
                *arguments, low, self.n, [_within(rows, low, high) for rows in groups]
            )
            for (low, high), *arguments in zip(self.spans, *self.columns)
        ]
        while len(level) > 1:
            level = [
                delayed(_merged)(level[i : i + _FAN_IN]) for i in range(0, len(level), _FAN_IN)
            ]
        return level[0].compute()


def _length(block: Any) -> int:
    return block.shape[0]


def _joined(parts: list[Any], cuts: list[slice]) -> Any:
    pieces = [getattr(part, "iloc", part)[cut] for part, cut in zip(parts, cuts)]
    if len(pieces) == 1:
        return pieces[0]
    return (
        sys.modules["pandas"].concat(pieces)
        if hasattr(parts[0], "iloc")
        else np.concatenate(pieces)
    )


def _within(rows: Any, low: int, high: int) -> Any:
    if isinstance(rows, slice):
        return slice(*(int(np.clip(end, low, high)) - low for end in (rows.start, rows.stop)))
    return rows[(rows >= low) & (rows < high)] - low


def _tallies(
    X: Any, y: Any, sample_weight: Any, low: int, n: int, groups: list[Any]
) -> list[Tally]:
    with _rows_counted_from(low):
        data = as_data(X, y, sample_weight, chunk=True)
        try:
            return [tally(data, n, rows) for rows in groups]
        except ValueError:
            data.table.check_finite()  # which counts rows from the chunk's start, not a group's
            raise


@contextmanager
def _rows_counted_from(low: float) -> Iterator[None]:
    """Make an error about a chunk name the row of the whole, where that is known."""
    try:
        yield
    except ValueError as error:
        whole = re.compile(r"(?<= at row )\d+")
        suffix, start = (" of its chunk", 0) if isnan(low) else ("", int(low))
        raise ValueError(
            whole.sub(lambda row: f"{start + int(row[0])}{suffix}", str(error))
        ) from None


def _applied(function: Callable[[Any], Array], block: Any, low: float) -> Array:
    with _rows_counted_from(low):
        return function(block)


def _merged(parts: list[list[Tally]]) -> list[Tally]:
    return [reduce(Tally.joined, group) for group in zip(*parts)]


def lazily(function: Callable[[Any], Array], X: Any) -> Any:
    """Apply a function of rows to each block, and return a Dask array."""
    dask, arrays = optional("dask", "dask"), optional("dask.array", "dask")
    parts, lengths = _row_blocks(X)
    # An empty block checks the columns now, and shows the result's shape.
    if hasattr(X, "chunks") and not np.isnan(X.shape[1:]).any():
        sample = function(np.empty((0, *X.shape[1:])))
    else:
        sample = function(X._meta if hasattr(X, "columns") else parts[0][:0].compute())
    apply = dask.delayed(partial(_applied, function), traverse=False)
    return arrays.concatenate([
        arrays.from_delayed(apply(part, low), (length, *sample.shape[1:]), meta=sample)
        for part, length, low in zip(parts, lengths, accumulate(lengths, initial=0))
    ])  # fmt: skip
