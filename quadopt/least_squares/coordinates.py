"""Penalties that are not a positive diagonal: a basis that makes one plain, and its free part."""

from typing import NamedTuple, TypeAlias

import numpy as np
from scipy.linalg import qr, svdvals

from quadopt.inputs.arrays import dense
from quadopt.least_squares.primal import column_noise
from quadopt.linalg.blas import matmul
from quadopt.linalg.svd import complement, principal
from quadopt.linalg.vectors import column_norms, scaled
from quadopt.types import EPS, Array, Matrix

COORDINATES_UP_TO = 5000  # columns; an accurate SVD of so many takes minutes
_WEIGHTS_APART = 4  # decades


class Coordinates(NamedTuple):
    """A basis in which a matrix penalty is plain: w = basis·u has ‖Dw‖² = Σ metric·u².

    Attributes
    ----------
    basis : ndarray of shape (d, m)
    metric : ndarray of shape (m,)
        Ones, and zeros for the null space of D.
    log_volume : float
        log |det basis|, over the coefficients that are not held.
    D : ndarray of shape (p, d)
    size : float
        The norm of D, in the units of X's columns.
    """

    basis: Array
    metric: Array
    log_volume: float
    D: Array
    size: float

    @classmethod
    def of(cls, D: Matrix, lengths: Array) -> "Coordinates":
        """Take X's column lengths as units, so that mixing loses none. Infinity holds a column."""
        used = np.isfinite(lengths)
        if (d := len(lengths)) > COORDINATES_UP_TO:
            raise MemoryError(
                f"This needs a dense decomposition of the penalty, which is limited to "
                f"{COORDINATES_UP_TO:,} columns, but there are {d:,}. A sparse X and penalty "
                "need none, if together they determine every coefficient."
            )
        lengths = np.where(lengths > 0, lengths, lengths.max(initial=0, where=used) or 1.0)[used]
        M = dense(D[:, used]) / lengths
        _, s, V = principal(M, np.ones(len(lengths)))
        real = s > EPS * column_norms(scaled(column_noise(column_norms(M), 0.0, len(M)), V))
        s, V, basis = s[real], V[:, real], np.zeros((d, len(lengths)))
        basis[used] = scaled(1 / lengths, np.hstack([V / s, complement(V)]))
        volume = -np.log(s).sum() - np.log(lengths).sum()
        metric = 1.0 * (np.arange(len(lengths)) < len(s))
        return cls(basis, metric, volume, dense(D), s.max(initial=0) or 1.0)

    def seen(self, R: Array, noise: Array, s: Array, V: Array) -> int:
        """Count the free directions V, of singular values s, that the rows R really determine.

        D's null vectors are known only to ε times its condition number, so R may seem to see one
        that it annihilates. Where that is possible, R and D are judged together.
        """
        # Rounding puts ε·‖D‖·(each penalised basis vector) into a null vector.
        leak = self.size * np.linalg.norm(R @ self.basis[:, self.metric > 0])
        if np.all(s > EPS * leak * np.sqrt(self.D.size) * column_norms(V)):
            return len(s)
        used, free = self.basis.any(axis=1), np.count_nonzero(self.metric == 0)
        # A direction that both miss is missed under any weight of D. One weight may hide D's rows.
        R, D, rank = R[:, used], self.D[:, used] / self.size, 0
        heaviest = max(column_norms(R).max() / (np.abs(D).max() or np.inf), 1.0)
        for weight in np.geomspace(1, heaviest, 1 + int(np.log10(heaviest) / _WEIGHTS_APART)):
            both = np.hypot(noise[used], weight * column_noise(column_norms(D), 0.0, len(D)))
            values = svdvals(np.vstack([R, weight * D]) / np.where(both > 0, both, 1))
            if (rank := max(rank, int(np.sum(values > EPS)))) == used.sum():
                break
        return min(len(s), max(int(free - (used.sum() - rank)), 0))


# The penalty λ·Σ metric·w², where zero leaves a coefficient free and infinity holds it at zero.
Metric: TypeAlias = float | Array | Coordinates


class Split(NamedTuple):
    """R·V = W·diag(s), with `free` directions first. See `Spectrum` for the rest."""

    W: Array
    s: Array
    V: Array
    free: int
    unseen: Array
    log_volume: float


def split(rows: Array, metric: Metric, noise: Array, own: Array) -> Split:
    """Decompose the directions that bear no penalty, and then what they leave of the others.

    `noise` and `own` are the columns' rounding in units of ε, as it counts for each kind.
    """
    given = metric if isinstance(metric, Coordinates) else None
    R = matmul(rows, given.basis) if given else rows
    root = np.broadcast_to(np.sqrt(given.metric if given else np.asarray(metric)), R.shape[1])
    free = root == 0

    def expanded(V: Array) -> Array:
        return given.basis @ V if given else V

    def along(sizes: Array) -> Array:
        return column_norms(scaled(sizes, given.basis)) if given else sizes

    def real(sizes: Array, W: Array, s: Array, V: Array) -> tuple[Array, Array, Array]:
        # The change of basis has rounded too.
        mixing = column_norms(scaled(along(column_norms(rows)), V)) * len(V) ** 0.5
        kept = np.flatnonzero(
            s > EPS * np.maximum(column_norms(scaled(sizes, expanded(V))), mixing)
        )
        kept = kept[np.argsort(-s[kept])]
        return W[:, kept], s[kept], V[:, kept]

    units = np.where(free, np.where((units := along(noise)) > 0, units, 1.0), np.inf)
    W0, s0, V0 = real(noise, *principal(R, units))
    count = given.seen(rows, noise, s0, V0) if given and len(s0) else len(s0)
    W0, s0, V0, root = W0[:, :count], s0[:count], V0[:, :count], np.where(free, np.inf, root)

    def less_imitation(V: Array) -> Array:
        """What the free directions can imitate of another is not that one's to fit."""
        return V - (V0 / s0) @ ((W0.T @ R) @ V)

    outside, bearing = complement(W0), np.isfinite(root)
    W, s, V = principal(matmul(outside.T, R), root)
    W, s, V = real(own, matmul(outside, W), s, less_imitation(V))
    unseen = np.empty((len(root), 0))
    if given:
        unseen = less_imitation(np.eye(len(root))[:, bearing] @ complement(V[bearing]))
    V, unseen = expanded(np.hstack([V0, V])), expanded(unseen)
    if count < free.sum():  # neither term sees these directions, so take the shortest fits
        idle = np.zeros((len(root), free.sum() - count))
        idle[free] = scaled(1 / units[free], complement(scaled(units[free], V0[free])))
        idle = qr(expanded(idle), mode="economic", check_finite=False)[0]
        V, unseen = (M - idle @ (idle.T @ M) for M in (V, unseen))
    volume = np.log([*s0, *units[free], *root[bearing]]).sum() - (given.log_volume if given else 0)
    return Split(np.hstack([W0, W]), np.append(s0, s), V, count, unseen, 2 * volume * free.any())
