"""Dask collections: workers summarise their own rows, and the summaries merge in a tree."""

import re
import sys
from collections.abc import Callable
from functools import partial, reduce
from itertools import accumulate, pairwise
from math import isnan
from operator import itemgetter
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from quadopt.errors import optional
from quadopt.inputs.arrays import rows_counted_from
from quadopt.inputs.regression import as_data
from quadopt.regression.labelled import LabelledSummary
from quadopt.types import Array, Index, Unchecked

if TYPE_CHECKING:
    from dask.delayed import Delayed

_FAN_IN = 8
# Dask's tasks that put rows in whatever order they happen to arrive.
_REORDERS = re.compile("diskshuffle|p2pshuffle|hashjoinp2p")
_PERSIST = "Take them all from one Dask frame, or persist() or compute() that frame first."


def is_dask(value: Unchecked) -> bool:
    """Say whether this is a Dask collection, without importing Dask."""
    return (
        type(value) is not np.ndarray
        and "dask" in sys.modules
        and hasattr(type(value), "__dask_graph__")
    )


class _Blocks(NamedTuple):
    """A collection's delayed blocks of whole rows, and their lengths, which may be NaN."""

    parts: "list[Delayed]"
    lengths: list[float]

    def shuffles(self) -> set[str]:
        """Name the steps behind these blocks that leave the order of the rows to chance."""
        # A persisted result keeps its name, but has no function left to run.
        tasks = self.parts[0].dask.items()
        keys = (key for key, task in tasks if isinstance(task, tuple) or hasattr(task, "func"))
        names = {key[0] if isinstance(key, tuple) else key for key in keys}
        return set(filter(_REORDERS.match, names))


def _row_blocks(collection: Unchecked) -> _Blocks:
    """Leave the graph as it is, so that the work which X and y have in common is done once."""
    if not hasattr(collection, "chunks"):  # a data frame or a series
        return _Blocks(
            collection.to_delayed(optimize_graph=False), [np.nan] * collection.npartitions
        )
    if collection.ndim == 2 and collection.numblocks[1] > 1:
        if isnan(collection.shape[1]):
            collection = collection.copy().compute_chunk_sizes()
        collection = collection.rechunk({1: -1})
    parts = collection.to_delayed(optimize_graph=False).ravel().tolist()
    return _Blocks(parts, list(collection.chunks[0]))


def _optimised(given: dict[str, Unchecked]) -> dict[str, Unchecked]:
    """Optimise the frames as one graph, so that they read only their own columns, once."""
    frames = {name: v for name, v in given.items() if is_dask(v) and not hasattr(v, "chunks")}
    if len(frames) < 2:
        return given | {name: frame.optimize(fuse=False) for name, frame in frames.items()}
    together = optional("dask.base", "dask").collections_to_expr(list(frames.values()))
    wrap = optional("dask.dataframe.dask_expr", "dask").new_collection
    return given | dict(zip(frames, map(wrap, together.optimize(fuse=False).operands)))


def _paired_blocks(given: dict[str, Unchecked]) -> dict[str, _Blocks]:
    """Return the collections' blocks, once it is sure that one evaluation puts all in one order."""
    for candidate in _optimised(given), given:
        blocks = {name: _row_blocks(value) for name, value in candidate.items() if is_dask(value)}
        shuffles = {name: blocks[name].shuffles() if name in blocks else set() for name in given}
        odd = [name for name in given if shuffles[name] != shuffles["X"]]
        if not odd:
            return blocks
    raise ValueError(
        f"X and {odd[0]} cannot be paired by position: a merge, sort or shuffle that they do not "
        f"share leaves the order of the rows to chance. {_PERSIST}"
    )


class Chunks:
    """X's blocks of rows, each with the same rows of y and the weights.

    Attributes
    ----------
    n : int
        The number of rows. Where chunk sizes are unknown, finding it takes a pass of its own.
    groups : array_like of shape (n,), or None
        In memory, and in the order of those rows.
    """

    def __init__(
        self, X: Unchecked, y: Unchecked, sample_weight: Unchecked, groups: Unchecked = None
    ) -> None:
        self.dask = dask = optional("dask", "dask")
        y = y.toarray() if hasattr(y, "toarray") else y
        every = {"X": X, "y": y, "sample_weight": sample_weight, "groups": groups}
        given = {name: value for name, value in every.items() if is_dask(value) or np.ndim(value)}
        blocks = _paired_blocks(given)
        if groups is not None and blocks["X"].shuffles():
            raise ValueError(
                "The splitter needs groups before X is read, but a merge, sort or shuffle may put "
                "the rows in another order each time. Call persist() on the frame first."
            )
        self.groups = groups
        if "groups" in blocks:
            self.groups = np.concatenate(dask.compute(*blocks.pop("groups").parts))
        length = dask.delayed(_length)
        (lengths,) = dask.compute({
            name: [length(part) if isnan(size) else size for part, size in zip(*pair)]
            for name, pair in blocks.items()
        })  # fmt: skip
        self.spans = list(pairwise(accumulate(lengths["X"], initial=0)))
        self.n = self.spans[-1][1]
        self.columns = [blocks["X"].parts]
        for name in "y", "sample_weight":
            if name in blocks:
                self.columns.append(self._aligned(name, blocks[name].parts, lengths[name]))
            elif name in given:
                self.columns.append(self._aligned(name, [given[name]], [len(given[name])]))
            else:
                self.columns.append([every[name]] * len(self.spans))

    def _aligned(self, name: str, parts: list[Unchecked], lengths: list[int]) -> list[Unchecked]:
        """Cut and join parts so that they match X's blocks."""
        if sum(lengths) != self.n:
            raise ValueError(f"X has {self.n} rows, but {name} has {sum(lengths)}.")
        starts, out = np.cumsum([0, *lengths]), []
        for low, high in self.spans:
            first = min(int(np.searchsorted(starts, low, "right")) - 1, len(parts) - 1)
            chosen = range(first, max(int(np.searchsorted(starts, high)), first + 1))
            cuts = [slice(max(low - starts[i], 0), high - starts[i]) for i in chosen]
            own, sizes = [parts[i] for i in chosen], [lengths[i] for i in chosen]
            out.append(
                (self.dask.delayed(_joined) if is_dask(own[0]) else _joined)(own, sizes, cuts)
            )
        return out

    def summaries(self, groups: list[Index]) -> list[LabelledSummary]:
        """Return a summary for each group of rows, a slice or an index array, in one pass."""
        delayed = self.dask.delayed
        level = [
            delayed(_summaries)(
                *arguments, low, high, [_within(rows, low, high) for rows in groups]
            )
            for (low, high), *arguments in zip(self.spans, *self.columns)
        ]
        while len(level) > 1:
            level = [
                delayed(_merged)(level[i : i + _FAN_IN]) for i in range(0, len(level), _FAN_IN)
            ]
        return level[0].compute()


def _length(block: Unchecked) -> int:
    return block.shape[0] if hasattr(block, "shape") else len(block)


def _check_length(block: Unchecked, counted: int) -> None:
    if _length(block) != counted:
        raise ValueError(f"A chunk's number of rows changed between two evaluations. {_PERSIST}")


def _joined(parts: list[Unchecked], lengths: list[int], cuts: list[slice]) -> Unchecked:
    for part, counted in zip(parts, lengths):
        _check_length(part, counted)
    pieces = [getattr(part, "iloc", part)[cut] for part, cut in zip(parts, cuts)]
    if len(pieces) == 1:
        return pieces[0]
    return (
        sys.modules["pandas"].concat(pieces)
        if hasattr(parts[0], "iloc")
        else np.concatenate(pieces)
    )


def _within(rows: Index, low: int, high: int) -> Index:
    if isinstance(rows, slice):
        return slice(*(int(np.clip(end, low, high)) - low for end in (rows.start, rows.stop)))
    return rows[(rows >= low) & (rows < high)] - low


def _summaries(
    X: Unchecked, y: Unchecked, sample_weight: Unchecked, low: int, high: int, groups: list[Index]
) -> list[LabelledSummary]:
    _check_length(X, high - low)
    with rows_counted_from(low):
        data = as_data(X, y, sample_weight, chunk=True)
        try:
            return [LabelledSummary.of(data, data.kept(rows)) for rows in groups]
        except ValueError:
            data.table.check_finite()  # which counts rows from the chunk's start, not a group's
            raise


def _applied(function: Callable[[Unchecked], Array], block: Unchecked, low: float) -> Array:
    with rows_counted_from(low):
        return function(block)


def _merged(parts: list[list[LabelledSummary]]) -> list[LabelledSummary]:
    return [reduce(LabelledSummary.joined, group) for group in zip(*parts)]


def lazily(function: Callable[[Unchecked], Array], X: Unchecked) -> Array:
    """Apply a function of rows to each block, and return a Dask array in place of an ndarray."""
    dask, arrays = optional("dask", "dask"), optional("dask.array", "dask")
    parts, lengths = _row_blocks(_optimised({"X": X})["X"])
    # An empty block checks the columns now, and shows the result's shape.
    if hasattr(X, "chunks") and not np.isnan(X.shape[1:]).any():
        sample = function(np.empty((0, *X.shape[1:])))
    else:
        sample = function(
            X._meta
            if hasattr(X, "columns")
            else dask.delayed(itemgetter(slice(0)))(parts[0]).compute()
        )
    apply = dask.delayed(partial(_applied, function), traverse=False)
    return arrays.concatenate([
        arrays.from_delayed(apply(part, low), (length, *sample.shape[1:]), meta=sample)
        for part, length, low in zip(parts, lengths, accumulate(lengths, initial=0))
    ])  # fmt: skip
