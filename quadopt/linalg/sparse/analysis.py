"""Symbolic analysis: supernodes, where each number will go, and which thread does what."""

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
_HEAVY = 16  # subtrees for each thread that are dealt one by one
_UNEVEN = 1.06  # the heaviest load over the mean; splitting further leaves too much at the top


def _dealt(work: Array, threads: int) -> Array:
    """Return a thread for each subtree: the lightest so far, taking the heaviest subtrees first."""
    order, owner, loads = np.argsort(-work), np.empty(len(work), np.intp), np.zeros(threads)
    heavy, light = np.split(order, [_HEAVY * threads])
    for subtree in heavy:
        owner[subtree] = lightest = loads.argmin()
        loads[lightest] += work[subtree]
    light.sort()  # runs of neighbours fill the room that is left
    room = np.cumsum(np.maximum(work.sum() / threads - loads, 0))
    owner[light] = np.minimum(np.searchsorted(room, np.cumsum(work[light])), threads - 1)
    return owner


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
    threaded : bool
        Whether those hold enough work to wake threads for. A long chain of fronts leaves little.
    top : ndarray
        The fronts above the shares, which are left to threaded BLAS.
    entries, update_entries : int
        The float64 storage of L, and of the update matrices.
    """

    def __init__(self, indptr: Array, indices: Array, ordering: Ordering, positive: int) -> None:
        self.indptr = indptr
        parent, width, height = self._supernodes(ordering, positive)
        count, rank = len(parent), inverse(self.order)
        self.fronts = fronts = np.zeros(count, FRONT)
        self.every = np.arange(count)
        fronts["first"], fronts["width"], fronts["height"] = _starts(width), width, height
        fronts["rows"], fronts["panel"] = _starts(height), _starts(height * width)
        fronts["positive"] = np.add.reduceat(self.order < positive, fronts["first"], dtype=np.int32)
        self.entries, self.tallest = int((height * width).sum()), int(height.max())

        # Assembly and the call itself cost as much as this many operations in BLAS.
        work = (width + 30.0) * height * height + 3000
        symbolic.link_children(parent, fronts, work)
        self._share_out(parent, work)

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

    def _share_out(self, parent: Array, work: Array) -> None:
        """Leave ever lighter subtrees to the threads, until their loads are nearly equal."""
        fronts, total = self.fronts, work[parent == len(parent)].sum()
        threads = workers() if total > _THREADED_FROM else 1
        thread, above = np.zeros(len(fronts), np.intp), np.append(work, np.inf)[parent]
        self.threaded = False
        for limit in total / threads * 0.6 ** np.arange(-1, 6 if threads > 1 else -1):
            roots = np.flatnonzero((work <= limit) & (above > limit))
            owner = _dealt(work[roots], threads)
            thread[:] = threads
            thread[work <= limit] = np.repeat(owner, roots + 1 - fronts["descendant"][roots])
            loads = np.bincount(owner, work[roots], threads)
            self.threaded = bool(loads.sum() > _THREADED_FROM)
            if 0 < loads.max() < _UNEVEN * loads.mean() or not self.threaded:
                break
        *self.shares, self.top = (np.flatnonzero(thread == t) for t in range(threads + 1))

        stack, peak = 2 * thread + fronts["parity"], np.zeros(2 * threads + 2, np.int64)
        symbolic.stack_updates(fronts, stack, np.zeros_like(peak), peak)
        fronts["update"] += _starts(peak)[stack]
        self.update_entries = int(peak.sum())
