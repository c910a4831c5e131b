"""KernelRidge."""

from functools import partial
from typing import Self

from numpy.typing import ArrayLike
from sklearn.base import MultiOutputMixin, RegressorMixin
from sklearn.metrics.pairwise import pairwise_kernels
from sklearn.utils import Tags

from quadopt.regression.kernel.functions import NAMES, KernelFunction
from quadopt.regression.kernel.model import kernel_ridge
from quadopt.sklearn.base import Estimator, by_position, per_target_alpha
from quadopt.types import Array, TableLike


class KernelRidge(MultiOutputMixin, RegressorMixin, Estimator):
    """Kernel ridge regression, as ``sklearn.kernel_ridge.KernelRidge``.

    Parameters
    ----------
    alpha : float or array_like of shape (k,)
    kernel : str or callable
        Any of scikit-learn's that is positive semi-definite, or "matern".
    gamma, degree, coef0 : float
    kernel_params : dict, optional
        Further arguments of a callable kernel.

    Attributes
    ----------
    dual_coef_ : ndarray of shape (n,) or (n, k)
    X_fit_ : ndarray or sparse matrix of shape (n, d)
    """

    def __init__(
        self,
        alpha: ArrayLike = 1,
        *,
        kernel: str | KernelFunction = "linear",
        gamma: float | None = None,
        degree: float = 3,
        coef0: float = 1,
        kernel_params: dict[str, object] | None = None,
    ) -> None:
        self.alpha, self.kernel, self.gamma = alpha, kernel, gamma
        self.degree, self.coef0, self.kernel_params = degree, coef0, kernel_params

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        return tags

    def fit(self, X: TableLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit X of shape (n, d) to y of shape (n,) or (n, k)."""
        X, kernel = self._features(X, reset=True), self.kernel
        settings = {"gamma": self.gamma, "degree": self.degree, "coef0": self.coef0}
        if callable(kernel) or kernel not in NAMES:
            own = (self.kernel_params or {}) if callable(kernel) else settings
            kernel = partial(pairwise_kernels, metric=kernel, filter_params=True, **own)
        self._model = kernel_ridge(
            X, by_position(y), per_target_alpha(self.alpha), kernel=kernel,
            sample_weight=by_position(sample_weight),
            gamma=self.gamma, degree=self.degree, coef0=self.coef0,
        )  # fmt: skip
        self.dual_coef_, self.X_fit_ = self._model.dual_coef, X
        return self

    def predict(self, X: TableLike) -> Array:
        """Predict, for X of shape (m, d), targets of shape (m,) or (m, k)."""
        X = self._new_features(X)
        return self._model.predict(X)
