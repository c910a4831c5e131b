"""Answers to judge by, in FLINT's 400-bit arithmetic, which is alike on every platform."""

import numpy as np
from flint import arb, arb_mat, ctx

ctx.prec = 400


def wide(values):
    """Return an array, or a vector as a column, without rounding."""
    values = np.asarray(values, float)
    return arb_mat(values.reshape(len(values), -1).tolist())


def entries(matrix):
    return np.array(matrix.mid().tolist(), dtype=object)


def eliminate(A, b):
    """Solve for arrays of wide numbers. None if A is singular."""
    try:
        return entries(arb_mat(A.tolist()).solve(arb_mat(b[:, None].tolist()), algorithm="approx"))[
            :, 0
        ]
    except ZeroDivisionError:
        return None


def solve(A, b):
    return eliminate(entries(wide(A)), entries(wide(b))[:, 0]).astype(float)


def smoother(y, D, lam):
    """Return (I + λDᵀD)⁻¹y and that inverse's diagonal, for a band D of integers."""
    P, n, width = (D.T @ D).toarray(), len(y), D.shape[1] - D.shape[0]
    rows = [
        [arb(lam) * arb(v) + int(i == 0) for i, v in enumerate(P[j, j : j + width + 1])]
        for j in range(n)
    ]
    w, Z = [arb(v) for v in y], {}
    for j, row in enumerate(rows):
        for i in range(1, len(row)):
            share = (row[i] / row[0]).mid()
            w[j + i] = (w[j + i] - share * w[j]).mid()
            for c in range(i, len(row)):
                rows[j + i][c - i] = (rows[j + i][c - i] - share * row[c]).mid()
    for j, row in reversed(list(enumerate(rows))):
        later = range(1, len(row))
        w[j] = ((w[j] - sum(row[i] * w[j + i] for i in later)) / row[0]).mid()
        for c in reversed(range(len(row))):
            Z[j, j + c] = Z[j + c, j] = (
                (int(c == 0) - sum(row[i] * Z[j + i, j + c] for i in later)) / row[0]
            ).mid()
    return np.array(w, float), np.array([Z[j, j] for j in range(n)], float)


def minimum_within(A, b, lower, upper, start):
    """Murty's least-index method, which is slow but sure, on arrays of wide numbers."""
    state = np.where(start <= lower, -1, 1 * (start >= upper))
    for _ in range(5000):
        free, held = state == 0, np.where(state < 0, lower, np.where(state > 0, upper, 0))
        w = entries(wide(held))[:, 0]
        if free.any():
            w[free] = eliminate(A[free][:, free], (b - A @ w)[free])
        r, rounded = (b - A @ w).astype(float), w.astype(float)
        tiny = 1e-90 * abs(rounded).max()  # above the rounding of 400 bits
        outside = (rounded < lower - tiny) | (rounded > upper + tiny)
        wrong = np.flatnonzero(
            outside | ((state * r < -1e-90 * abs(b.astype(float)).max()) & (lower < upper))
        )
        if not len(wrong):
            return rounded, free
        j = wrong[0]
        state[j] = 0 if state[j] else -1 if rounded[j] < lower[j] else 1
    raise AssertionError("The reference did not finish.")


class Regression:
    """The moments of weighted rows, and the ridge fits that they give."""

    def __init__(self, X, y, s, intercept):
        X, y, s = np.asarray(X, float)[s > 0], y[s > 0], s[s > 0]
        self.X, self.y, self.s, self.intercept, d = X, y, s, intercept, X.shape[1]
        M = wide(np.column_stack([np.ones(len(y)), X, y]))
        weighted = M if (s == 1).all() else arb_mat((entries(M) * entries(wide(s))).tolist())
        sums = entries(weighted.transpose() * M)
        self.mean = sums[0, 1:] / sums[0, 0]
        centred = sums[1:, 1:] - np.outer(sums[0, 1:], self.mean)
        constant = np.append((X[0] == X).all(axis=0), (y == y[0]).all())
        centred[constant], centred[:, constant] = arb(0), arb(0)
        self.variances = (centred.diagonal()[:d] / sums[0, 0]).astype(float)
        moments = centred if intercept else sums[1:, 1:]
        self.gram, self.cross, self.spread = moments[:d, :d], moments[:d, d], moments[d, d]

    def matrix(self, lam):
        return self.gram + np.diag(entries(wide(np.broadcast_to(lam, len(self.gram))))[:, 0])

    def scale(self, lam):
        return np.sqrt(self.matrix(lam).diagonal().astype(float))

    def fit(self, lam):
        return eliminate(self.matrix(lam), self.cross)

    def loss(self, w, lam):
        w = entries(wide(w))[:, 0]
        return max(float(self.spread - 2 * self.cross @ w + w @ self.matrix(lam) @ w), 0)

    def errors(self, w, X, y):
        """Return y less its prediction, for wide coefficients."""
        rows = entries(wide(np.column_stack([X, y]))) - self.intercept * self.mean
        return (rows[:, -1] - rows[:, :-1] @ w).astype(float)

    def singular_values(self, lam, columns):
        """Of the scaled, stacked columns. The least is zero if their rounding could make it so."""
        lam, scale = np.broadcast_to(lam, len(self.gram))[columns], self.scale(lam)[columns]
        X, root = self.X[:, columns], np.sqrt(self.s)[:, None]
        Z = X - self.intercept * X[self.s.argmax()]
        Z = np.vstack([root * (Z - self.intercept * np.average(Z, 0, self.s)), np.diag(lam**0.5)])
        # The intercept absorbs the rounding of one very heavy row.
        shown = (
            np.minimum(root, np.sqrt(np.delete(self.s, self.s.argmax()).sum()))
            if self.intercept
            else root
        )
        as_given = np.linalg.norm(shown * X, axis=0) * (lam == 0) + scale
        if not scale.all() or np.linalg.svd(Z / as_given, compute_uv=False)[-1] < 1e-13:
            return np.array([1.0, 0.0])
        return np.linalg.svd(Z / scale, compute_uv=False)

    def condition(self, w, lam, columns=slice(None)):
        """The least-squares condition number after scaling."""
        largest, *_, least = np.repeat(self.singular_values(lam, columns), 2)
        if not least:
            return np.inf
        size = np.linalg.norm((self.scale(lam) * w)[columns]) or 1
        return largest / least * (1 + self.loss(w, lam) ** 0.5 / size / least)
