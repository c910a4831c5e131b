"""Rows that many fits share, and the two ways to fit them: by the kernel, and one by one."""

from collections.abc import Callable, Iterable
from math import prod
from time import perf_counter
from typing import NamedTuple

import numpy as np
from scipy import sparse

from quadopt.inputs.arrays import dense
from quadopt.inputs.controls import as_flag
from quadopt.inputs.regression import as_penalty
from quadopt.linalg import memory
from quadopt.regression.fit import RidgeFit
from quadopt.solution import Solution
from quadopt.solvers.stack import BATCHED_UP_TO, ENOUGH, Members
from quadopt.types import Array, Matrix, Names, Unchecked

_CACHE, _SPAN = 2**21, 32  # bytes for a whole window's suffix sums, or else how many are held
_NARROW, _FEW_PRODUCTS = 12, 8e5  # a group with more columns and more products is quicker on BLAS


class Window(NamedTuple):
    """Which earlier rows a rolling fit uses."""

    length: int
    halflife: float
    least: int  # the rows of a group that come before its first fit, with that one


class Many:
    """Fits to runs of `order`, which lists the rows of X group by group, with −1 for a dropped one.

    Attributes
    ----------
    members : Members
        The coefficients, of shape (m, d, k). It is set by `groups` or `windows`.
    intercepts : ndarray of shape (m, k)
    """

    members: Members
    intercepts: Array

    def __init__(
        self, X: Matrix, y: Array, weights: Array | None, order: Array, starts: Array,
        lam: Unchecked, names: Names | None, centre: bool, standardize: bool,
    ) -> None:  # fmt: skip
        self.X, self.y, self.weights, self.order, self.starts = X, y, weights, order, starts
        self.lam, self.started = as_penalty(lam, X.shape[1], y.shape, names), perf_counter()
        self.centre, self.standardize = (
            as_flag(centre, "fit_intercept"),
            as_flag(standardize, "standardize"),
        )
        self.d, self.k = X.shape[1], y.shape[1] if y.ndim == 2 else 1

    def groups(self, together: bool) -> None:
        """Let the kernel try each group that suits it, if they may be fitted `together`."""
        sizes, width = np.diff(self.starts), self.d + 1
        suits = (width <= _NARROW) | (sizes * width * (width + self.k) < _FEW_PRODUCTS)
        chosen = np.flatnonzero(suits & (together and self.d <= BATCHED_UP_TO))
        self._together(len(sizes), len(chosen), sizes[chosen].sum(), 0, "fit_groups", chosen)

    def windows(self, places: Array, window: Window) -> None:
        """Let the kernel try the window that ends at each row. `places` is `order` with no −1."""
        from quadopt.linalg.kernels.moments import sum_length  # loads Numba

        n, (length, halflife, least) = len(places), window
        span = length if 64 * length * sum_length(self.d, self.k) < _CACHE else _SPAN
        suffixes = span + length // span if length < np.diff(self.starts).max() else 0
        self._together(n, n, 3 * n, suffixes, "fit_windows", places, length, span, halflife, least)

    def _together(
        self, m: int, count: int, rows: int, suffixes: int, name: str, *arguments: object
    ) -> None:
        d, k = self.d, self.k
        self.intercepts = np.empty((m, k))
        if not count:
            self.members = Members(np.empty((m, d, k)), None, self.started)
            return
        from quadopt.linalg.batch import aligned, in_batches  # loads Numba
        from quadopt.linalg.kernels import moments
        from quadopt.linalg.kernels.batch import EIGENVALUE, OBJECTIVE

        X, Y = _held(self.X), self.y.reshape(-1, k)
        weights = _held(np.empty(0) if self.weights is None else self.weights)

        def fit(lam: Array, Y: Array, intercepts: Array) -> tuple[Array, Array]:
            k = Y.shape[1]
            model = moments.Model(
                X, _held(Y), weights, self.order, self.starts,
                np.full(d, lam), self.centre, self.standardize, ENOUGH, intercepts,
            )  # fmt: skip
            held = moments.SUFFIXES + suffixes
            sizes = held * moments.sum_length(d, k), 2 * (d + 2) * (d + 2 * k + 2), d + k + 1

            def work(*task: object) -> None:
                getattr(moments, name)(*task, model, *arguments, *map(aligned, sizes))

            return in_batches(
                work, count, (m, d, k), (d + 4) * (d + k + 4) * (5 * rows + (20 + d) * count)
            )

        if np.ndim(self.lam) < 2:
            W, measured = fit(np.asarray(self.lam), Y, self.intercepts)
        else:  # each target has a matrix of its own
            own = np.empty((k, m, 1))
            fits = [fit(lam, Y[:, [j]], own[j]) for j, lam in enumerate(np.transpose(self.lam))]
            W, each = (
                np.concatenate([w for w, _ in fits], axis=2),
                np.array([one for _, one in fits]),
            )
            measured, self.intercepts = each.max(axis=0), own[:, :, 0].T
            measured[EIGENVALUE] = each[:, EIGENVALUE].min(axis=0)
            measured[OBJECTIVE] = each[:, OBJECTIVE].sum(axis=0)
        self.members = Members(W, measured, self.started)

    def one_by_one(
        self,
        members: Iterable[int],
        fit: Callable[[int], RidgeFit],
        name: Callable[[int], str],
        check: bool,
    ) -> None:
        """Fit these members by the single call."""

        def solve(i: int) -> Solution:
            self.intercepts[i] = np.nan
            found = fit(i)
            self.intercepts[i] = found.intercept
            return found.solution

        self.members.solve_alone(members, solve, name, check)

    def single(
        self,
        ridge: Callable[..., RidgeFit],
        rows: Array,
        fade: Array | None = None,
        **options: object,
    ) -> RidgeFit:
        """Return `ridge` on some of the rows, with their weights multiplied by `fade`."""
        X, y, weights = self.taken(rows, fade)
        return ridge(
            X, y, self.lam, sample_weight=weights,
            fit_intercept=self.centre, standardize=self.standardize, **options,
        )  # fmt: skip

    def taken(self, rows: Array, fade: Array | None) -> tuple[Matrix, Array, Array | None]:
        """Return those rows of X and y, and their weights."""
        if self.weights is not None:
            fade = self.weights[rows] * (1 if fade is None else fade)
        return self.X[rows], self.y[rows], fade

    def shaped(self, values: Array) -> Array:
        """Drop the last axis, that of the targets, if y had none."""
        return values if self.y.ndim == 2 else values[..., 0]


def _held(values: Matrix) -> Array:
    """Return a read-only, C-ordered float64 array, so that the kernels compile only once."""
    if sparse.issparse(values):
        memory.require(8 * prod(values.shape), "A dense X", "Use fewer columns.")
    view = np.ascontiguousarray(dense(values), float).view()
    view.flags.writeable = False
    return view
