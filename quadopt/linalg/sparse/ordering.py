"""Fill-reducing orderings, and the elimination tree and column counts that each one gives."""

from typing import NamedTuple

import numpy as np

from quadopt.linalg.kernels import symbolic
from quadopt.linalg.kernels.minimum_degree import minimum_degree, search_levels
from quadopt.types import Array

INDEX = np.uint32


class Ordering(NamedTuple):
    """A postordered elimination: each column's source, parent and length in L."""

    order: Array
    parent: Array
    counts: Array
    entries: float
    flops: float


def inverse(order: Array) -> Array:
    """Return the inverse of a permutation."""
    rank = np.empty(len(order), INDEX)
    rank[order] = np.arange(len(order), dtype=INDEX)
    return rank


def postordered(parent: Array) -> tuple[Array, Array]:
    """Return each node's new label, and the relabelled forest."""
    n = len(parent)
    label = np.full(n + 1, n, INDEX)
    symbolic.postorder(parent, label, np.zeros(n + 1, np.int64))
    relabelled = np.empty(n, INDEX)
    relabelled[label[:n]] = label.take(parent)
    return label[:n], relabelled


def _counted(indptr: Array, indices: Array, given: Array) -> Ordering:
    n = len(given)
    parent, order, work = np.empty(n, INDEX), np.empty(n, INDEX), np.empty((2, n), INDEX)
    rank = inverse(given)
    symbolic.elimination_tree(indptr, indices, given, rank, parent, work[0])
    label, parent = postordered(parent)
    order[label] = given
    counts = np.zeros(n + 1, np.int64)
    symbolic.column_counts(indptr, indices, order, label.take(rank), parent, counts, work)
    flops = float(np.square(counts[:n], dtype=float).sum())
    return Ordering(order, parent, counts[:n], float(counts[:n].sum()), flops)


def by_minimum_degree(indptr: Array, indices: Array) -> Ordering:
    """Quick, and as good as any on all but large three-dimensional problems."""
    n = len(indptr) - 1
    order = np.empty(n, INDEX)
    work, marks = np.empty((13, n + 1), INDEX), np.zeros((3, n + 1), np.int64)
    minimum_degree(indptr, indices, order, work, marks)
    return _counted(indptr, indices, order)


def by_nested_dissection(indptr: Array, indices: Array) -> Ordering:
    """METIS: about ten times slower, with far less fill on large meshes."""
    import pymetis

    n = len(indptr) - 1
    off_diagonal = indices != np.repeat(np.arange(n, dtype=INDEX), np.diff(indptr))
    starts = np.concatenate([[0], np.cumsum(off_diagonal)])[indptr]
    kind = pymetis.zero_copy_dtype()
    graph = pymetis.CSRAdjacency(starts.astype(kind), indices[off_diagonal].astype(kind))
    order, _ = pymetis.nested_dissection(graph, options=pymetis.Options(niter=2))
    return _counted(indptr, indices, np.asarray(order).astype(INDEX))


class Levels(NamedTuple):
    """What a breadth-first search finds, at the cost of a few products."""

    separator: int  # a guess at its size
    diameter: int
    order: Array


def levels(indptr: Array, indices: Array) -> Levels:
    """Search each connected part in turn."""
    order = np.empty(len(indptr) - 1, INDEX)
    return Levels(*search_levels(indptr, indices, order, np.zeros(len(order), bool)), order)
