"""`ridge` for a stack of data sets."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from quadopt.inputs.arrays import as_floats, as_real
from quadopt.inputs.controls import as_flag
from quadopt.inputs.stacks import for_member
from quadopt.regression.fit import RidgeFit
from quadopt.regression.many.rows import Many
from quadopt.regression.storable import Storable
from quadopt.solution import Solution
from quadopt.types import Array, Unchecked


@dataclass(eq=False, repr=False)
class StackedFit(Storable):
    """A linear model for each of m data sets.

    Attributes
    ----------
    coef : ndarray of shape (m, d) or (m, d, k)
    intercept : ndarray of shape (m,) or (m, k)
    lam : float or ndarray of shape (d,) or (1, k)
    solution : Solution
        Its `converged` has shape (m,).
    """

    coef: Array
    intercept: Array
    lam: float | Array
    solution: Solution

    def predict(self, X: ArrayLike) -> Array:
        """Predict by each model, from its own rows, of shape (m, n, d), or shared ones, (n, d).

        Returns
        -------
        ndarray of shape (m, n) or (m, n, k)
        """
        rows, (m, d) = as_floats(X, "X"), self.coef.shape[:2]
        if rows.shape[:-2] not in ((), (m,)) or rows.ndim < 2 or rows.shape[-1] != d:
            raise ValueError(f"X must have shape ({m}, n, {d}) or (n, {d}), but has {rows.shape}.")
        out = rows @ self.coef.reshape(m, d, -1) + self.intercept.reshape(m, 1, -1)
        return out if self.coef.ndim == 3 else out[..., 0]

    def __repr__(self) -> str:
        return f"<StackedFit: coef of shape {self.coef.shape}>"


def ridge_stacked(
    X: Array,
    y: Unchecked,
    lam: Unchecked,
    ridge: Callable[..., RidgeFit],
    keywords: dict[str, Unchecked],
) -> StackedFit:
    """Fit each member. `ridge` is the single call, and `keywords` are those given for it."""
    (m, n, d), y, weights = X.shape, as_real(y, "y"), keywords.pop("sample_weight", None)
    if not 1 < y.ndim < 4 or y.shape[:2] != (m, n) or 0 in (n, d, *y.shape[2:]):
        raise ValueError(
            f"A stack needs X of shape (m, n, d), and y of shape (m, n) or (m, n, k), but they "
            f"have shapes {X.shape} and {y.shape}."
        )
    if weights is not None:
        if (weights := as_real(weights, "sample_weight")).shape not in ((), (n,), (m, n)):
            raise ValueError(
                f"sample_weight must have shape ({m}, {n}) or ({n},), not {weights.shape}."
            )
        weights = np.broadcast_to(weights, (m, n)).ravel()
    check = as_flag(keywords.pop("check", True), "check")
    many = Many(
        X.reshape(m * n, d), y.reshape(m * n, *y.shape[2:]), weights,
        np.arange(m * n), n * np.arange(m + 1), lam, None,
        keywords.pop("fit_intercept", False), keywords.pop("standardize", False),
    )  # fmt: skip
    many.groups(together=keywords.get("solver") in ("auto", "cholesky") and len(keywords) == 1)

    def fit(i: int) -> RidgeFit:
        own = for_member(keywords, i, (m, d, *y.shape[2:]))
        return many.single(ridge, n * i + np.arange(n), None, **own)

    many.one_by_one(np.flatnonzero(~many.members.converged), fit, "member {}".format, check)
    coef = many.shaped(many.members.W)
    return StackedFit(coef, many.shaped(many.intercepts), many.lam, many.members.solution(coef))
