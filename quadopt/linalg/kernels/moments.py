"""Ridge fits from sums of products in doubled precision, for groups and for rolling windows.

With v = (1, x, y), a *sum* holds Σ s·v·(1, x)ᵀ. Sums are only ever added, so a row that has left a
window leaves nothing behind. They lie in one flat `pool`, as a high and a low vector in turn.
"""

from typing import NamedTuple

import numpy as np

from quadopt.linalg.kernels import U, inlined_unreordered, unreordered
from quadopt.linalg.kernels.batch import (
    EIGENVALUE,
    HIDDEN,
    Batch,
    hand_back,
    relative,
    row,
    solve_batch,
)
from quadopt.linalg.kernels.lanes import (
    WIDTH,
    Pair,
    add,
    every,
    fused,
    if_above,
    larger,
    load,
    root,
    size,
    store,
    tidy,
    times,
)
from quadopt.types import EPS, Array

_UNDERFLOW = 1e-280  # the most that a sum can have lost to it
_FADED = 1e-180  # a sum of squares or of weights that is too near that
EMPTY, PREFIX, MERGED, SUFFIXES = range(4)  # the first sums in the pool


class Model(NamedTuple):
    """The rows, and what to fit. `order` lists them member by member, with −1 for a dropped one."""

    X: Array
    Y: Array
    weights: Array  # empty if all are 1
    order: Array
    starts: Array  # where each group begins in `order`, and where the last ends
    lam: Array  # of shape (d,)
    centre: bool
    standardize: bool
    enough: float  # see `solve_batch`
    intercepts: Array  # of shape (m, k), to be filled


@unreordered
def sum_length(d: int, k: int) -> int:
    """Return how many vectors a sum takes."""
    total = 0
    for i in range(d + k + 1):
        total += 2 * (min(i, d) // WIDTH + 1)
    return total


@unreordered
def _extend(
    pool: Array,
    to: int,
    source: int,
    keep: float,
    X: Array,
    Y: Array,
    r: int,
    weight: float,
    v: Array,
) -> None:
    """Set one sum to keep·another + row r's products."""
    d, k = X.shape[1], Y.shape[1]
    for i in range(d + k):
        v[U(i + 1)] = 0.0 if weight == 0 else X[U(r), U(i)] if i < d else Y[U(r), U(i - d)]
    v[0] = 1.0
    for i in range(d + k + 1):
        left = times((every(weight), every(0.0)), every(v[U(i)]))
        for j in range(min(i, d) // WIDTH + 1):
            old = load(pool, source), load(pool, source + 1)
            new = add(old if keep == 1 else times(old, every(keep)), times(left, load(v, j)))
            store(pool, to, new[0])
            store(pool, to + 1, new[1])
            to, source = to + 2, source + 2


@inlined_unreordered
def _weight(weights: Array, r: int) -> float:
    weight = 0.0 if r < 0 else weights[U(r)] if len(weights) else 1.0
    return weight if weight >= 0 else np.nan


@unreordered
def _to_lane(pool: Array, source: int, d: int, k: int, lane: int, sums: Array) -> None:
    """Copy a sum into one lane of `sums`, packed by rows."""
    at = U(lane)
    for i in range(d + k + 1):
        for j in range(min(i, d) + 1):
            place = U((source + 2 * (j >> 3)) * WIDTH + (j & 7))
            sums[at], sums[at + U(WIDTH)] = pool[place], pool[place + U(WIDTH)]
            at += U(2 * WIDTH)
        source += 2 * (min(i, d) // WIDTH + 1)


@inlined_unreordered
def _entry(sums: Array, d: int, i: int, j: int) -> Pair:
    at = 2 * ((row(i) if i <= d else row(d + 1) + (i - d - 1) * (d + 1)) + j)
    return load(sums, at), load(sums, at + 1)


@inlined_unreordered
def _less(a: Pair, b: Pair, c: Pair) -> Pair:
    """Return a − bc."""
    product = times(b, every(0.0) - c[0])
    return tidy(add(a, (product[0], product[1] - b[0] * c[1])))


@unreordered
def _fit(
    model: Model,
    sums: Array,
    rows: int,
    members: Array,
    count: int,
    batch: Batch,
    probe: Array,
    W: Array,
    measured: Array,
) -> None:
    """Centre and penalise the sums in the first lanes, solve, and hand the fits back.

    Each sum has at most so many rows. `sums` has room for the means after them.
    """
    high, low, _, scale, w, rest, v, measures = batch
    d, k, zero = W.shape[1], W.shape[2], every(0.0)
    means = 2 * (row(d + 1) + k * (d + 1))
    for lane in range(count, WIDTH):  # spare lanes repeat the first, so that they end when it does
        for i in range(means):
            sums[i * WIDTH + lane] = sums[i * WIDTH]
    total = tidy(_entry(sums, d, 0, 0))
    for i in range(d + k):
        first = tidy(_entry(sums, d, i + 1, 0))
        mean = first[0] / total[0]
        store(sums, means + 2 * i, mean)
        store(sums, means + 2 * i + 1, _less(first, total, (mean, zero))[0] / total[0])
    at = 0
    for i in range(d + k):
        mean = load(sums, means + 2 * i), load(sums, means + 2 * i + 1)
        for j in range(min(i + 1, d)):
            raw = _entry(sums, d, i + 1, j + 1)
            centred = _less(raw, _entry(sums, d, j + 1, 0), mean)
            entry = centred if model.centre else tidy(raw)
            if i == j:
                units = centred[0] / total[0] if model.standardize else every(1.0)
                entry = tidy(add(entry, (every(model.lam[i]) * units, zero)))
            store(high, at, entry[0])
            store(low, at, entry[1])
            at += 1
    solve_batch(d, k, batch, probe, model.enough)

    # The sums round against the raw values, however much of those centring has taken off.
    noise, hidden = every((16 + rows) * EPS * EPS) / load(measures, EIGENVALUE), zero
    magnified = smallest = zero
    for i in range(d):
        inverse = every(1.0) / load(scale, i)
        magnified = larger(root(_entry(sums, d, i + 1, i + 1)[0]) * inverse, magnified)
        smallest = larger(inverse, smallest)
    for column in range(k):
        level = load(sums, means + 2 * (d + column)), load(sums, means + 2 * (d + column) + 1)
        terms = size(level[0]) * root(total[0])
        for i in range(d):
            coef = load(w, column * d + i), load(rest, column * d + i)
            level = _less(level, (load(sums, means + 2 * i), load(sums, means + 2 * i + 1)), coef)
            terms = fused(size(coef[0]), root(_entry(sums, d, i + 1, i + 1)[0]), terms)
        lost = if_above(
            terms, zero, every(_UNDERFLOW) * smallest / load(measures, EIGENVALUE), zero
        )
        move = noise * magnified * terms + lost
        hidden = larger(relative(d, move * smallest, move, scale, w, column * d), hidden)
        store(v, 0, level[0])
        for lane in range(count):
            model.intercepts[members[lane], column] = v[lane] if model.centre else 0.0
    faded = every(_FADED) * larger(smallest * smallest, every(1.0) / total[0])
    store(measures, HIDDEN, hidden + faded + zero * noise)
    hand_back(members, count, batch, W, measured)


@unreordered
def fit_groups(
    low: int, high: int, batch: Batch, probe: Array, W: Array, measured: Array,
    model: Model, chosen: Array, pool: Array, sums: Array, v: Array,
) -> None:  # fmt: skip
    """Fit the groups chosen[low:high]."""
    X, Y, weights, order, starts = model.X, model.Y, model.weights, model.order, model.starts
    d, k = X.shape[1], Y.shape[1]
    own = PREFIX * sum_length(d, k)
    for first in range(low, high, WIDTH):
        members, rows = chosen[first : min(first + WIDTH, high)], 0
        for lane in range(len(members)):
            start, stop, source = starts[members[lane]], starts[members[lane] + 1], EMPTY
            for t in range(start, stop):
                _extend(pool, own, source, 1.0, X, Y, order[t], _weight(weights, order[t]), v)
                source = own
            _to_lane(pool, source, d, k, lane, sums)
            rows = max(rows, stop - start)
        _fit(model, sums, rows, members, len(members), batch, probe, W, measured)


@unreordered
def fit_windows(
    low: int, high: int, batch: Batch, probe: Array, W: Array, measured: Array,
    model: Model, places: Array, window: int, span: int, halflife: float, least: int,
    pool: Array, sums: Array, v: Array,
) -> None:  # fmt: skip
    """Fit the windows that end at positions low..high of `order`, which are the members `places`.

    Time is cut into blocks of one window. A window is then a suffix of one block and a prefix of
    the next. Suffix sums are kept at every `span` rows, and made again for the rows between.
    """
    X, Y, weights, order, starts = model.X, model.Y, model.weights, model.order, model.starts
    d, k, keep = X.shape[1], Y.shape[1], 0.5 ** (1 / halflife)
    length, members, count = sum_length(d, k), np.empty(WIDTH, np.int64), 0
    prefix, merged, marks = PREFIX * length, MERGED * length, (SUFFIXES + span) * length

    def earlier(to: int, source: int, t: int, block: int) -> None:
        fade = 1.0 if keep == 1 else 0.5 ** ((block - 1 - t) / halflife)
        _extend(pool, to, source, 1.0, X, Y, order[t], fade * _weight(weights, order[t]), v)

    group, t = 0, low
    while t < high:
        while starts[group + 1] <= t:
            group += 1
        start = starts[group]
        block = start + (t - start) // window * window
        stop, before, source = min(block + window, starts[group + 1], high), block - window, EMPTY
        if block > start:  # mark r is the sum of the rows after run r of the block before
            for u in range(block - 1, before + span - 1, -1):
                mark = marks + ((u - before) // span - 1) * length
                earlier(mark, source, u, block)
                source = mark
        source, run = EMPTY, -1
        for now in range(block, stop):
            _extend(pool, prefix, source, keep, X, Y, order[now], _weight(weights, order[now]), v)
            source = whole = prefix
            if now < t or now - start + 1 < least:
                continue
            oldest = now - window + 1
            if start <= before and oldest < block:
                if (oldest - before) // span != run:
                    run = (oldest - before) // span
                    end = min(before + (run + 1) * span, block)
                    later = marks + run * length if end < block else EMPTY
                    for u in range(end - 1, oldest - 1, -1):
                        here = (SUFFIXES + (u - before) % span) * length
                        earlier(here, later, u, block)
                        later = here
                suffix, whole = (SUFFIXES + (oldest - before) % span) * length, merged
                fade = every(1.0 if keep == 1 else 0.5 ** ((now - block + 1) / halflife))
                for i in range(0, length, 2):
                    old = times((load(pool, suffix + i), load(pool, suffix + i + 1)), fade)
                    both = add(old, (load(pool, prefix + i), load(pool, prefix + i + 1)))
                    store(pool, merged + i, both[0])
                    store(pool, merged + i + 1, both[1])
            _to_lane(pool, whole, d, k, count, sums)
            members[count] = places[now]
            count += 1
            if count == WIDTH:
                _fit(
                    model, sums, min(window, len(order)), members, count, batch, probe, W, measured
                )
                count = 0
        t = stop
    if count:
        _fit(model, sums, min(window, len(order)), members, count, batch, probe, W, measured)
