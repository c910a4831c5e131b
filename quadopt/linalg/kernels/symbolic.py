"""The structure of a sparse Cholesky factor. `rank` inverts `order`; a root's parent is n."""

import numpy as np

from quadopt.linalg.kernels import kernel
from quadopt.types import Array


@kernel
def elimination_tree(
    indptr: Array, indices: Array, order: Array, rank: Array, parent: Array, shortcut: Array
) -> None:
    """Fill `parent` (Liu, 1990)."""
    n = len(order)
    for i in range(n):
        parent[i] = shortcut[i] = n
        for p in range(indptr[order[i]], indptr[order[i] + 1]):
            j = rank[indices[p]]
            while j < i:
                above = shortcut[j]
                shortcut[j] = i
                if above == n:
                    parent[j] = i
                j = above


@kernel
def postorder(parent: Array, label: Array, free: Array) -> None:
    """Label a forest so that each subtree is a run that ends at its root. `free` is zero."""
    n = len(parent)
    for j in range(n):  # subtree sizes
        free[j] += 1
        free[parent[j]] += free[j]
    for j in range(n - 1, -1, -1):
        size = free[j]
        label[j] = free[j] = free[parent[j]] - 1
        free[parent[j]] -= size


@kernel
def column_counts(
    indptr: Array,
    indices: Array,
    order: Array,
    rank: Array,
    parent: Array,
    count: Array,
    work: Array,
) -> None:
    """Count each column of L, for a postordered tree (Gilbert, Ng and Peyton, 1994).

    Row i of L is the union of the paths from its entries in A up to i. Each entry adds one, and
    the place where it joins the previous entry's path takes one off; subtree sums give the counts.
    """
    n = len(order)
    previous, top = work[0], work[1]
    for j in range(n):
        previous[j], top[j] = n, j
    for j in range(n):
        count[j] += previous[j] == n
        count[parent[j]] -= 1
        for p in range(indptr[order[j]], indptr[order[j] + 1]):
            i = rank[indices[p]]
            if i > j:
                count[j] += 1
                join = previous[i]
                previous[i] = j
                if join != n:
                    while top[join] != join:
                        top[join] = top[top[join]]
                        join = top[join]
                    count[join] -= 1
        top[j] = parent[j]
    for j in range(n):
        count[parent[j]] += count[j]


@kernel
def amalgamate(parent: Array, height: Array, width: Array, owner: Array) -> None:
    """Merge columns into supernodes. `owner` gets each one's last column, which holds its shape."""
    n = len(parent)
    for relaxed in range(2):  # first the merges that store no zeros
        for j in range(n):
            if parent[j] == n or owner[j] != j:
                continue
            above = owner[parent[j]]
            below = height[j] - width[j]
            zeros = width[j] * (height[above] - below)
            # Stored zeros cost memory traffic and arithmetic; a front costs its update matrix.
            if zeros * (3 + height[above] / 25) <= relaxed * (10 + 0.6 * below * below):
                owner[j] = above
                width[above] += width[j]
                height[above] += width[j]
        for j in range(n - 1, -1, -1):
            owner[j] = owner[owner[j]]


@kernel
def regroup(order: Array, node: Array, cursor: Array, low: int, high: int, out: Array) -> None:
    """Sort the unknowns low..high of `order` by supernode, stably."""
    for j in range(len(order)):
        if low <= order[j] < high:
            out[cursor[node[j]]] = order[j]
            cursor[node[j]] += 1


@kernel
def front_rows(
    indptr: Array,
    indices: Array,
    order: Array,
    rank: Array,
    node: Array,
    parent: Array,
    cursor: Array,
    rows: Array,
    last_row: Array,
) -> None:
    """List each supernode's rows in order, by walking each row of L up the tree."""
    for i in range(len(order)):
        rows[cursor[node[i]]], last_row[node[i]] = i, i
        cursor[node[i]] += 1
        for p in range(indptr[order[i]], indptr[order[i] + 1]):
            if rank[indices[p]] < i:
                s = node[rank[indices[p]]]
                while last_row[s] != i:
                    rows[cursor[s]], last_row[s] = i, i
                    cursor[s] += 1
                    s = parent[s]


@kernel
def front_places(
    indptr: Array,
    indices: Array,
    order: Array,
    rank: Array,
    fronts: Array,
    rows: Array,
    slots: Array,
    in_parent: Array,
    position: Array,
) -> None:
    """Find the row of its front that each entry of A, and each row of a child, goes to."""
    for s in range(len(fronts)):
        front = fronts[s]
        for k in range(front.height):
            position[rows[front.rows + k]] = k
        for j in range(front.first, front.first + front.width):
            for p in range(indptr[order[j]], indptr[order[j] + 1]):
                # Entries above the diagonal land on the diagonal, which is written last.
                slots[p] = position[max(np.int64(rank[indices[p]]), j)]
        c = front.child
        while c >= 0:
            child = fronts[c]
            for k in range(child.rows + child.width, child.rows + child.height):
                in_parent[k] = position[rows[k]]
            c = child.sibling


@kernel
def link_children(parent: Array, fronts: Array, work: Array) -> None:
    """Fill each front's child, sibling, parity and first descendant; sum `work` over subtrees."""
    count = len(fronts)
    for s in range(count):
        fronts[s].child, fronts[s].descendant = -1, s
    for s in range(count):
        if parent[s] < count:
            above = fronts[parent[s]]
            fronts[s].sibling, above.child = above.child, s
            above.descendant = min(above.descendant, fronts[s].descendant)
            work[parent[s]] += work[s]
    for s in range(count - 1, -1, -1):
        fronts[s].parity = 1 - fronts[parent[s]].parity if parent[s] < count else 0


@kernel
def stack_updates(fronts: Array, stack: Array, level: Array, peak: Array) -> None:
    """Place each update matrix on its stack. A parent's stack is never its children's."""

    def size(s: int) -> int:
        lone = fronts[s].width == 1 and fronts[s].child < 0  # see `factor_fronts`
        return 0 if lone else np.int64(fronts[s].height - fronts[s].width) ** 2

    for s in range(len(fronts)):
        front = fronts[s]
        front.update = level[stack[s]]
        level[stack[s]] += size(s)
        peak[stack[s]] = max(peak[stack[s]], level[stack[s]])
        c = front.child
        while c >= 0:
            if stack[c] // 2 == stack[s] // 2:
                level[stack[c]] -= size(c)
            c = fronts[c].sibling
