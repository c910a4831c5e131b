"""Symbolic analysis: supernodes, where each number will go, and which thread does what."""

import heapq

import numpy as np

from quadopt.linalg.kernels import symbolic
from quadopt.linalg.sparse.ordering import INDEX, Ordering, inverse
from quadopt.linalg.threads import workers
from quadopt.types import Array

FRONT = np.dtype(
    [
        ("first", np.int32),  # its first column
        ("width", np.int32),
        ("height", np.int32),
        ("child", np.int32),  # its last child, or -1
        ("sibling", np.int32),  # the child of its parent before it, or -1
        ("descendant", np.int32),  # where its subtree begins
        ("positive", np.int32),  # how many of its pivots are, which come first
        ("parity", np.int32),  # of its depth
        ("rows", np.int64),  # where its row indices, its panel and its update matrix begin
        ("panel", np.int64),
        ("update", np.int64),
    ]
)
_THREADED_FROM = 2e7  # operations; below this, waking a thread costs more than it saves
_UNEVEN = 1.06  # the heaviest load over the mean; splitting further leaves too much at the top


def _dealt(
    subtrees: list[tuple[float, int]], threads: int
) -> tuple[list[tuple[int, int]], list[float]]:
    """Give each (−work, root) to the lightest thread. Return (root, thread), and the loads."""
    owners, loads = [], [0.0] * threads
    for weight, root in sorted(subtrees):
        owners.append((root, lightest := loads.index(min(loads))))
        loads[lightest] -= weight
    return owners, loads


def _starts(sizes: Array) -> Array:
    return np.cumsum(sizes) - sizes


class Analysis:
    """Everything about a factor that depends on the pattern alone.

    The first `positive` unknowns have positive pivots, and any others negative ones.

    Attributes
    ----------
    order : ndarray of shape (d,)
        The unknown that each column of L stands for.
    fronts : ndarray of FRONT
        The supernodes, in postorder.
    shares : list of ndarray
        The fronts of each thread's independent subtrees.
    top : ndarray
        The fronts above those, which are left to threaded BLAS.
    entries, update_entries : int
        The float64 storage of L, and of the update matrices.
    """

    def __init__(self, indptr: Array, indices: Array, ordering: Ordering, positive: int) -> None:
        self.indptr = indptr
        parent, width, height = self._supernodes(ordering, positive)
        count, rank = len(parent), inverse(self.order)
        self.fronts = fronts = np.zeros(count, FRONT)
        fronts["first"], fronts["width"], fronts["height"] = _starts(width), width, height
        fronts["rows"], fronts["panel"] = _starts(height), _starts(height * width)
        fronts["positive"] = np.add.reduceat(self.order < positive, fronts["first"], dtype=np.int32)
        self.entries, self.tallest = int((height * width).sum()), int(height.max())

        # Assembly and the call itself cost as much as this many operations in BLAS.
        own = (width + 30.0) * height * height + 10_000
        work = own.copy()
        symbolic.link_children(parent, fronts, work)
        self._share_out(np.flatnonzero(parent == count), work, own)

        self.rows, self.in_parent = np.empty((2, height.sum()), INDEX)
        self.slots = np.empty(len(indices), INDEX)
        graph, scratch = (indptr, indices, self.order, rank), np.full(len(rank), len(rank), INDEX)
        node = np.repeat(np.arange(count, dtype=INDEX), width)
        symbolic.front_rows(*graph, node, parent, _starts(height), self.rows, scratch)
        symbolic.front_places(*graph, fronts, self.rows, self.slots, self.in_parent, scratch)

    def _supernodes(self, ordering: Ordering, positive: int) -> tuple[Array, Array, Array]:
        """Set `order`, and return each supernode's parent, width and height."""
        n = len(ordering.order)
        height, width = ordering.counts.copy(), np.ones(n, np.int64)
        owner = np.arange(n, dtype=INDEX)
        symbolic.amalgamate(ordering.parent, height, width, owner)
        # Taken by their last columns, the supernodes are in postorder too.
        is_last = owner == np.arange(n, dtype=INDEX)
        last = np.flatnonzero(is_last)
        node = np.append((np.cumsum(is_last) - 1).take(owner), len(last)).astype(INDEX)
        self.order = np.empty(n, INDEX)
        cursor = _starts(width[last])
        for low, high in ((0, positive), (positive, n))[: 1 + (positive < n)]:
            symbolic.regroup(ordering.order, node, cursor, low, high, self.order)
        return node.take(ordering.parent[last]), width[last], height[last]

    def _share_out(self, roots: Array, work: Array, own: Array) -> None:
        """Split the heaviest subtree until the threads' loads are nearly equal."""
        fronts, total = self.fronts, work[roots].sum()
        threads = workers() if total > _THREADED_FROM else 1
        heap = list(zip((-work[roots]).tolist(), roots.tolist()))
        heapq.heapify(heap)
        for _ in range(200 * (threads - 1)):
            heaviest = heap[0][1]
            if work[heaviest] < total / (6 * threads) or fronts["child"][heaviest] < 0:
                break
            if max(_dealt(heap, threads)[1]) < _UNEVEN * total / threads:
                break
            heapq.heappop(heap)
            total -= own[heaviest]
            child = fronts["child"][heaviest]
            while child >= 0:
                heapq.heappush(heap, (-work[child], child))
                child = fronts["sibling"][child]
        thread = np.full(len(fronts), threads)
        for root, owner in _dealt(heap, threads)[0]:
            thread[fronts["descendant"][root] : root + 1] = owner
        *self.shares, self.top = (np.flatnonzero(thread == t) for t in range(threads + 1))

        stack, peak = 2 * thread + fronts["parity"], np.zeros(2 * threads + 2, np.int64)
        symbolic.stack_updates(fronts, stack, np.zeros_like(peak), peak)
        fronts["update"] += _starts(peak)[stack]
        self.update_entries = int(peak.sum())
