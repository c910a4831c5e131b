"""Approximate minimum degree ordering (Amestoy, Davis and Duff, 1996).

Eliminating a variable turns it into an *element*: a clique, stored as its member list. Each
variable lists its elements first and then its plain neighbours, in the space that its row of A
had. Variables with equal lists are merged, and `weight` counts them. The index n means "none".
"""

import numpy as np

from quadopt.linalg.kernels import kernel
from quadopt.types import Array


@kernel
def minimum_degree(indptr: Array, indices: Array, order: Array, work: Array, marks: Array) -> None:
    """Fill `order`. `work` is uint32 of shape (13, n + 1); `marks` is zero, (3, n + 1)."""
    n = len(order)
    length, elements, weight, degree = work[0], work[1], work[2], work[3]
    head, after, before, follower, tail = work[4], work[5], work[6], work[7], work[8]
    bucket, chain, key, size = work[9], work[10], work[11], work[12]
    # For an element, `seen` is `stamp` plus its weight outside the new element; -1 once absorbed.
    seen, member_of, pool_start = marks[0], marks[1], marks[2]
    lists = np.empty(len(indices), np.uint32)
    pool = np.empty(len(indices) + n, np.uint32)

    def link(i: int, d: int) -> None:
        degree[i], after[i], before[i] = d, head[d], n
        before[head[d]] = i
        head[d] = i

    def unlink(i: int) -> None:
        before[after[i]] = before[i]
        if before[i] == n:
            head[degree[i]] = after[i]
        else:
            after[before[i]] = after[i]

    def absorb(into: int, i: int) -> None:
        follower[tail[into]] = i
        tail[into] = tail[i]
        weight[into] += weight[i]
        weight[i] = 0

    # Nearly full rows would make every step slow, and belong last in any case.
    end, crowded = n, 16 + 10 * np.sqrt(n)
    for i in range(n + 1):
        head[i] = bucket[i] = follower[i] = n
        tail[i], elements[i], weight[i] = i, 0, 1
        if i < n and indptr[i + 1] - indptr[i] > crowded:
            end -= 1
            order[end], weight[i] = i, 0
    for i in range(n):
        count = 0
        for p in range(indptr[i], indptr[i + 1]):
            if indices[p] != i and weight[indices[p]]:
                lists[indptr[i] + count] = indices[p]
                count += 1
        length[i] = count
        if weight[i]:
            link(i, count)

    done = least = used = 0
    stamp = 1
    while done < end:
        while head[least] == n:
            least += 1
        pivot = head[least]
        unlink(pivot)
        if used + n > len(pool):
            larger = np.empty(2 * len(pool), np.uint32)
            for p in range(used):
                larger[p] = pool[p]
            pool = larger

        # The new element: the pivot's neighbours, and the members of the elements it absorbs.
        stamp += n + 1
        first, reach, own = used, 0, np.int64(indptr[pivot])
        member_of[pivot] = stamp
        for k in range(np.int64(elements[pivot]) + 1):
            source, low, high = lists, own + k, own + length[pivot]
            if k < elements[pivot]:
                e = lists[own + k]
                source, low, high = pool, pool_start[e], pool_start[e] + length[e]
                seen[e] = -1
            for p in range(low, high):
                i = source[p]
                if weight[i] and member_of[i] != stamp:
                    member_of[i], pool[used] = stamp, i
                    used += 1
                    reach += weight[i]
                    unlink(i)

        for p in range(first, used):
            i = pool[p]
            for q in range(np.int64(indptr[i]), np.int64(indptr[i]) + elements[i]):
                e = lists[q]
                if seen[e] >= 0:
                    seen[e] = (seen[e] if seen[e] >= stamp else stamp + size[e]) - weight[i]

        # Prune each member's list, and bound its degree outside the new element.
        for p in range(first, used):
            i = pool[p]
            start = out = np.int64(indptr[i])
            outside = checksum = 0
            for q in range(start, start + elements[i]):
                e = lists[q]
                if seen[e] > stamp:
                    outside += seen[e] - stamp
                    checksum += e
                    lists[out] = e
                    out += 1
                else:  # it lies within the new element
                    seen[e] = -1
            split = out
            for q in range(start + elements[i], start + length[i]):
                j = lists[q]
                if weight[j] and member_of[j] != stamp:
                    outside += weight[j]
                    checksum += j
                    lists[out] = j
                    out += 1
            if outside == 0:  # it can go with the pivot, at no further fill
                reach -= weight[i]
                absorb(pivot, i)
                continue
            degree[i] = min(np.int64(degree[i]), outside)
            lists[out] = lists[split]  # the pivot or an absorbed element has left room
            lists[split] = lists[start]
            lists[start] = pivot
            elements[i], length[i] = split - start + 1, out - start + 1
            key[i] = np.uint32(checksum) % np.uint32(n)
            chain[i] = bucket[key[i]]
            bucket[key[i]] = i

        # Merge members whose lists are equal. Negative marks tell one comparison from the next.
        for p in range(first, used):
            if not weight[pool[p]]:
                continue
            i = bucket[key[pool[p]]]
            bucket[key[pool[p]]] = n
            while i != n and chain[i] != n:
                mark = -stamp - i
                for q in range(np.int64(indptr[i]) + 1, np.int64(indptr[i]) + length[i]):
                    member_of[lists[q]] = mark
                last, j = i, chain[i]
                while j != n:
                    same = length[j] == length[i] and elements[j] == elements[i]
                    q = np.int64(indptr[j]) + 1
                    while same and q < np.int64(indptr[j]) + length[j]:
                        same = member_of[lists[q]] == mark
                        q += 1
                    if same:
                        absorb(i, j)
                        chain[last] = chain[j]
                    else:
                        last = j
                    j = chain[j]
                i = chain[i]

        i = pivot
        while i != n:
            order[done] = i
            done += 1
            i = follower[i]
        kept = first
        for p in range(first, used):
            i = pool[p]
            if weight[i]:
                bound = min(np.int64(degree[i]) + reach, end - done) - weight[i]
                link(i, bound)
                least = min(least, bound)
                pool[kept] = i
                kept += 1
        used = kept
        pool_start[pivot], length[pivot], size[pivot], weight[pivot] = first, kept - first, reach, 0


@kernel
def search_levels(indptr: Array, indices: Array, queue: Array, reached: Array) -> tuple[int, int]:
    """Return the width and the depth of a breadth-first search."""
    widest = deepest = low = high = 0
    for root in range(len(queue)):
        if reached[root]:
            continue
        queue[high], reached[root] = root, True
        high += 1
        depth = 0
        while low < high:
            level_end, depth = high, depth + 1
            widest, deepest = max(widest, high - low), max(deepest, depth)
            for k in range(low, level_end):
                for p in range(indptr[queue[k]], indptr[queue[k] + 1]):
                    if not reached[indices[p]]:
                        queue[high], reached[indices[p]] = indices[p], True
                        high += 1
            low = level_end
    return widest, deepest
