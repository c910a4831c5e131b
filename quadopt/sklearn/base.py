"""What the estimators share: scikit-learn's input conventions, shapes and class labels."""

from collections.abc import Hashable

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.class_weight import compute_sample_weight
from sklearn.utils.multiclass import type_of_target
from sklearn.utils.validation import check_array, check_is_fitted, column_or_1d, validate_data

from quadopt.inputs.arrays import as_floats, as_real, check_not_negative
from quadopt.inputs.regression import as_weights
from quadopt.inputs.tables import as_table, has_sparse_columns
from quadopt.regression.predict import features, linear_map
from quadopt.types import Array, Matrix, PerColumn, TableLike, Unchecked

ClassWeight = dict[Hashable, float] | str | None


class Estimator(BaseEstimator):
    """Leaves the checks on values to quadopt, which makes them during its own pass over X."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _features(self, X: Unchecked, reset: bool) -> Matrix:
        plain = type(X) is np.ndarray and X.ndim == 2 and X.dtype.kind in "fiub"
        if plain and not hasattr(self, "feature_names_in_"):  # validate_data outlasts a small fit
            if reset:
                self.n_features_in_ = X.shape[1]
            if X.shape[1] == getattr(self, "n_features_in_", None):
                return X
        if np.ma.isMaskedArray(X):
            X = as_real(X, "X")
        if has_sparse_columns(X):  # which scikit-learn would make dense, or refuse
            validate_data(self, X, reset=reset, skip_check_array=True)
            values = as_table(X).values
            return values if sparse.issparse(values) else values[:]
        if sparse.issparse(X):
            X = as_table(X).values
        return validate_data(self, X, reset=reset, accept_sparse=True, ensure_all_finite=False)

    def _new_features(self, X: TableLike) -> Matrix:
        if "n_features_in_" not in vars(self) or not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        return self._features(X, reset=False)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "coef_") or hasattr(self, "dual_coef_")


def by_position(value: Unchecked) -> Unchecked:
    """Drop pandas' row labels, which scikit-learn ignores."""
    return np.asarray(value) if hasattr(value, "iloc") else value


def per_target_alpha(alpha: ArrayLike) -> float | Array:
    """An array of penalties is per target in scikit-learn."""
    if isinstance(alpha, float):
        return alpha
    alpha = as_floats(alpha, "alpha")
    check_not_negative(alpha, "alpha")
    return alpha.item() if alpha.size == 1 else alpha.reshape(1, -1)


class Linear(Estimator):
    """A linear model with scikit-learn's shapes."""

    fit_intercept: bool

    def _keep(self, coef: Array, intercept: PerColumn) -> None:
        self.coef_ = coef.T if coef[0].size > 1 else coef.ravel()
        self.intercept_ = intercept if self.fit_intercept else 0.0

    def _decision(self, X: TableLike) -> Array:
        X, coef = self._new_features(X), np.asarray(self.coef_, np.float64).T
        return linear_map(features(X, None, len(coef)), coef, self.intercept_)


class Regressor(Linear):
    """A linear model of numbers."""

    def predict(self, X: TableLike) -> Array:
        """Predict, for X of shape (m, d), targets of shape (m,) or (m, k)."""
        return self._decision(X)


class Classifier(ClassifierMixin, Linear):
    """A linear model of labels, coded as ±1."""

    class_weight: ClassWeight

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def _encode(
        self, y: Unchecked, sample_weight: ArrayLike | None
    ) -> tuple[Array, Array, Array | None]:
        """Return the labels, their codes and the weights."""
        if y is None:
            raise ValueError("A fit requires y to be passed, but the target y is None.")
        y = y.toarray() if sparse.issparse(y) else y
        if not (type(y) is np.ndarray and y.ndim == 1 and y.dtype.kind in "iubU"):
            y = check_array(y, ensure_2d=False, dtype=None, input_name="y")
            kind = type_of_target(y, "y", raise_unknown=True)
            if kind not in ("binary", "multiclass", "multilabel-indicator"):
                raise ValueError(f"Unknown label type: {kind}. y must hold classes.")
            y = y if kind == "multilabel-indicator" else column_or_1d(y, warn=True)
        self._multilabel = y.ndim == 2
        self.classes_ = np.arange(y.shape[1]) if self._multilabel else np.unique(y)
        marks = y > 0 if self._multilabel else y[:, None] == self.classes_
        if not self._multilabel and len(self.classes_) <= 2:
            marks = ~marks[:, :1]
        weights = None if sample_weight is None else as_weights(sample_weight, len(y))
        if self.class_weight:
            weights = compute_sample_weight(self.class_weight, y) * (
                1 if weights is None else weights
            )
        return y, 2.0 * marks - 1, weights

    def decision_function(self, X: TableLike) -> Array:
        """Score X of shape (m, d): shape (m,) for two classes, and otherwise (m, classes)."""
        return self._decision(X)

    def _labels(self, scores: Array) -> Array:
        if self._multilabel:
            return (scores > 0).astype(int)
        return self.classes_[
            (scores > 0).astype(int) if scores.ndim == 1 else scores.argmax(axis=1)
        ]

    def predict(self, X: TableLike) -> Array:
        """Predict, for X of shape (m, d), labels of shape (m,) or (m, labels)."""
        return self._labels(self.decision_function(X))
