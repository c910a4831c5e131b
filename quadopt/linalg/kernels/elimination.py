"""Approximate Gaussian elimination of a weighted graph (Gao, Kyng and Spielman, 2023).

Eliminating a vertex joins all its neighbours. A random tree on them, with that clique as its
expectation, stands in for it, so the graph never gains an edge.

An edge is the two halves h and h ^ 1, each in the linked list of the vertex that it leaves. A
half of weight zero is dead.
"""

import numpy as np

from quadopt.linalg.kernels import U, kernel
from quadopt.types import Array

HALF = np.dtype([("target", np.uint32), ("next", np.uint32), ("weight", np.float64)])
VERTEX = np.dtype(
    [
        ("head", np.uint32),
        ("degree", np.int32),
        ("sweep", np.int32),  # the last one in which a neighbour was eliminated
        ("slot", np.uint32),  # its place among the neighbours of the current vertex
        ("excess", np.float64),  # of its diagonal over its edges; once eliminated, its pivot
    ]
)
ENTRY = np.dtype([("row", np.uint32), ("column", np.uint32), ("value", np.float32)])  # of I − L
END = 2**32 - 1


@kernel
def dominance(indptr: Array, indices: Array, data: Array, share: Array) -> bool:
    """Fill in each row's sum over its diagonal. Say whether no entry off it is positive."""
    for i in range(len(share)):
        diagonal = rest = most = 0.0
        for p in range(indptr[i], indptr[i + 1]):
            off = data[p] if indices[p] != i else 0.0
            diagonal, rest, most = diagonal + (data[p] - off), rest + off, max(most, off)
        if most > 0:
            return False
        share[i] = (diagonal + rest) / diagonal
    return True


@kernel
def link(
    low: int,
    high: int,
    matrix: tuple[Array, Array, Array],
    order: Array,
    rank: Array,
    vertices: Array,
    halves: Array,
    used: int,
    crossing: bool,
    chosen: Array,
) -> int:
    """Add the edges to later vertices: those within low..high, or else those that leave it.

    They are stored from halves[used] on, and the new `used` is returned. When within, `chosen` is
    set to whether each vertex has all its neighbours there.
    """
    indptr, indices, data = matrix
    for v in range(low, high):
        if crossing and chosen[v]:
            continue
        inside = True
        for p in range(indptr[order[v]], indptr[order[v] + 1]):
            u = rank[indices[p]]
            inside &= low <= u < high
            if u > v and (u >= high) == crossing and data[p] != 0:
                for source, target in (v, np.int64(u)), (np.int64(u), v):
                    half, vertex = halves[U(used)], vertices[U(source)]
                    half.target, half.next, half.weight = target, vertex.head, -data[p]
                    vertex.head = used
                    vertex.degree += 1
                    used += 1
        chosen[v] = inside
    return used


@kernel
def eliminate(waiting: Array, vertices: Array, halves: Array, entries: Array, state: Array) -> int:
    """Eliminate the waiting vertices, in sweeps that take independent ones of low degree.

    It writes only to them and their neighbours. `state` holds the entries used, the sweep and the
    random seed. It stops when `entries` may be too short, and returns how many are still waiting.
    """
    used, sweep, seed = state[0], state[1], U(state[2])
    count, full = len(waiting), False
    near, weights, via = np.empty(0, np.uint32), np.empty(0), np.empty(0, np.uint32)
    after = np.empty(0)
    while count and not full:
        sweep += 1
        total, kept = 0, 0
        for t in range(count):
            total += vertices[waiting[t]].degree
        limit = total // count
        if limit > len(near):
            near, via = np.empty(2 * limit, np.uint32), np.empty(2 * limit, np.uint32)
            weights, after = np.empty(2 * limit), np.empty(2 * limit)
        for t in range(count):
            v = waiting[t]
            vertex = vertices[v]
            full |= used + limit > len(entries)
            if vertex.degree > limit or vertex.sweep == sweep or full:
                waiting[U(kept)] = v
                kept += 1
                continue

            # Gather its neighbours, and merge repeated edges.
            k, h = U(0), vertex.head
            while h != END:
                half = halves[h]
                if half.weight > 0:
                    other = vertices[half.target]
                    if other.slot < k and near[other.slot] == half.target:
                        weights[other.slot] += half.weight
                        halves[h ^ U(1)].weight = 0.0
                        other.degree -= 1
                    else:
                        near[k], weights[k], via[k] = half.target, half.weight, h
                        other.slot, other.sweep = k, sweep
                        k += U(1)
                h = half.next

            # Shell's sort, heaviest first: joining light to heavy keeps the variance small.
            gap = U(1)
            while gap * U(8) < k:
                gap = gap * U(3) + U(1)
            while gap:
                for i in range(gap, k):
                    weight, target, h, j = weights[i], near[i], via[i], i
                    while j >= gap and weights[j - gap] < weight:
                        weights[j], near[j], via[j] = weights[j - gap], near[j - gap], via[j - gap]
                        j -= gap
                    weights[j], near[j], via[j] = weight, target, h
                gap //= U(3)

            heavier = 0.0
            for i in range(k):
                after[i] = heavier = heavier + weights[i]
            excess = vertex.excess
            vertex.excess = pivot = heavier + excess
            for i in range(k):
                share, other, h = weights[i] / pivot, vertices[near[i]], via[i]
                entry = entries[U(used) + i]
                entry.row, entry.column, entry.value = near[i], v, share
                other.excess += share * excess
                if not i:
                    halves[h ^ U(1)].weight = 0.0
                    other.degree -= 1
                    continue
                # Swing this edge round to a heavier neighbour, drawn in proportion to weight.
                seed = seed * U(6364136223846793005) + U(1442695040888963407)
                draw, j = (seed >> U(11)) * 2.0**-53 * after[i - U(1)], U(0)
                for earlier in range(i - U(1)):
                    j += U(after[earlier] < draw)
                joined = vertices[near[j]]
                halves[h].weight = halves[h ^ U(1)].weight = share * after[i - U(1)]
                halves[h ^ U(1)].target, halves[h].next, joined.head = near[j], joined.head, h
                joined.degree += 1
            used += np.int64(k)
        count = kept
    state[0], state[1], state[2] = used, sweep, np.int64(seed)
    return count


@kernel
def descend(entries: Array, order: Array, r: Array, x: Array, low: int, high: int) -> None:
    """Fill x[low:high] from r, and apply these entries of L⁻¹."""
    for v in range(U(low), U(high)):
        x[v] = r[order[v]]
    for entry in entries:
        x[entry.row] += entry.value * x[entry.column]


@kernel
def ascend(
    entries: Array, weights: Array, order: Array, x: Array, z: Array, low: int, high: int
) -> None:
    """Multiply x[low:high] by weights, apply these entries of L⁻ᵀ, and copy the range to z."""
    for v in range(U(low), U(high)):
        x[v] *= weights[v]
    for p in range(len(entries) - 1, -1, -1):
        entry = entries[U(p)]
        x[entry.column] += entry.value * x[entry.row]
    for v in range(U(low), U(high)):
        z[order[v]] = x[v]
