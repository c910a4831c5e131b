"""RidgeCV and RidgeClassifierCV."""

from collections.abc import Callable
from inspect import Parameter, signature
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import (
    BaseEstimator,
    ClassifierMixin,
    MultiOutputMixin,
    RegressorMixin,
    is_classifier,
)
from sklearn.metrics import check_scoring
from sklearn.model_selection import GridSearchCV, check_cv
from sklearn.utils.metadata_routing import UNUSED, MetadataRouter, MethodMapping

from quadopt.inputs.arrays import as_real
from quadopt.inputs.regression import as_data
from quadopt.inputs.selection import Folds, Split, as_grid, as_splits, kept_splits
from quadopt.regression.selection.cv import warn_at_end
from quadopt.regression.selection.held_out import (
    fold_predictions,
    fold_r_squared,
    leave_one_out_residuals,
)
from quadopt.regression.selection.leave_one_out import LeaveOneOut
from quadopt.regression.sources import InMemory, Model
from quadopt.sklearn.base import Classifier, ClassWeight, Linear, Regressor, by_position
from quadopt.sklearn.ridge import Ridge, RidgeClassifier
from quadopt.types import Array, Matrix, TableLike

Scoring = str | Callable[..., float] | None


class _Numbers(RegressorMixin, BaseEstimator):
    """Hands a scorer predictions that are already made, passed as its X."""

    def predict(self, X: Array) -> Array:
        return X


class _Labels(ClassifierMixin, BaseEstimator):
    """As `_Numbers`, for class scores."""

    def __init__(self, owner: Classifier) -> None:
        self.owner, self.classes_ = owner, owner.classes_

    def decision_function(self, X: Array) -> Array:
        return X

    def predict(self, X: Array) -> Array:
        return self.owner._labels(X)


class _RidgeCV(Linear):
    alphas: ArrayLike
    scoring: Scoring
    cv: Folds | None
    store_cv_results: bool
    __metadata_request__fit = {"groups": UNUSED}  # noqa: RUF012

    def get_metadata_routing(self) -> MetadataRouter:
        """Ask for `groups` whenever the splitter does."""
        to_split = MethodMapping().add(caller="fit", callee="split")
        router = MetadataRouter(owner=type(self).__name__).add_self_request(self)
        return router.add(splitter=self.cv, method_mapping=to_split)

    def _search(
        self,
        X: Matrix,
        y: ArrayLike | None,
        weights: ArrayLike | None,
        truth: Array | None,
        groups: ArrayLike | None,
        per_target: bool,
    ) -> None:
        """Choose the penalty. `truth` holds the class labels that y codes, if any."""
        lams = as_grid(self.alphas, "alphas")
        if self.cv is not None and self.store_cv_results:
            raise ValueError("store_cv_results needs cv=None.")
        with np.errstate(all="ignore"):
            source = InMemory(as_data(X, y, weights), Model(self.fit_intercept))
        design = source.design
        truth, kept = as_real(y, "y") if truth is None else truth, design.data.table.rows
        weighted_truth = truth if kept is None else truth[kept]
        per_target = per_target and design.y[0].size > 1
        with source.decomposing():
            if self.cv is None:
                scores, results = self._leave_one_out(source, lams, weighted_truth, per_target)
                if self.store_cv_results:
                    self.cv_results_ = self._for_every_row(results, source, X, lams)
                if self.scoring is None:  # scikit-learn's mean counts the rows of weight zero too
                    scores = scores * design.n / X.shape[0]
            elif callable(self.scoring):  # it may look at X or the model, so both must be real
                columns = truth.T if per_target else [truth]
                each = [self._refitted(X, column, weights, groups, lams) for column in columns]
                scores = np.transpose(each) if per_target else each[0]
            else:
                splitter = check_cv(self.cv, truth, classifier=is_classifier(self))
                splits = as_splits(splitter, X, truth, groups)
                scores = self._folds(source, lams, weighted_truth, splits, per_target)
            if np.isnan(scores).all():
                raise ValueError(f"scoring={self.scoring!r} is NaN on these folds. Use others.")
            best = np.nanargmax(scores, axis=0)
            self.alpha_, self.best_score_ = lams[best], np.nanmax(scores, axis=0)
            penalty = source.penalty(self.alpha_[None] if per_target else float(self.alpha_))
            fit = source.fit(penalty)
        self._keep(fit.coef, fit.intercept)
        self.solver_ = {"cg": "sparse_cg"}.get(fit.solution.solver, fit.solution.solver)
        warn_at_end(lams, best, "alphas")

    def _scores(
        self, predictions: Array, truth: Array, weights: Array | None, per_target: bool
    ) -> Array:
        """Score predictions of shape (m, L, k) for each penalty, and perhaps for each target."""
        if per_target:
            parts = zip(np.moveaxis(predictions[..., None], 2, 0), truth.T)
            return np.transpose([self._scores(made, true, weights, False) for made, true in parts])
        stand_in = _Labels(self) if is_classifier(self) else _Numbers()
        scorer = check_scoring(self, self.scoring) if self.scoring else type(stand_in).score
        weighted = weights is not None and _takes_weights(scorer)
        keywords = {"sample_weight": weights} if weighted else {}
        each = predictions.transpose(1, 0, 2) if predictions.shape[2] > 1 else predictions[..., 0].T
        return np.array([scorer(stand_in, made, truth, **keywords) for made in each])

    def _leave_one_out(
        self, source: InMemory, lams: Array, truth: Array, per_target: bool
    ) -> tuple[Array, Array]:
        """Return the scores and, if they were needed, the held-out results, of shape (n, L, k)."""
        design = source.design
        if self.scoring is None and not self.store_cv_results:
            errors, _ = LeaveOneOut(source.decompose(1.0), lams).errors(per_target)
            return -errors * design.total / design.n, errors
        results = leave_one_out_residuals(source, lams)
        if self.scoring is None:
            results = design.weighted(results.reshape(design.n, -1)).reshape(results.shape) ** 2
            scores = -results.mean(axis=0 if per_target else (0, 2))
        else:
            results = design.y.reshape(design.n, 1, -1) - results
            scores = self._scores(results, truth, design.weights, per_target)
        return scores, results

    def _for_every_row(self, results: Array, source: InMemory, X: Matrix, lams: Array) -> Array:
        """Return `cv_results_`. A row of weight zero has no error, and is held out of every fit."""
        if (kept := source.design.data.table.rows) is not None:
            weighted, results = results, np.zeros((X.shape[0], *results.shape[1:]))
            for j, lam in enumerate(lams if self.scoring else ()):
                coef, intercept, *_ = source.fit(source.penalty(lam))
                results[:, j] = (X @ coef + intercept).reshape(len(results), -1)
            results[kept] = weighted
        return results.transpose(0, 2, 1) if source.design.y.ndim == 2 else results[..., 0]

    def _refitted(
        self,
        X: Matrix,
        truth: Array,
        weights: ArrayLike | None,
        groups: ArrayLike | None,
        lams: Array,
    ) -> Array:
        model = (RidgeClassifier if is_classifier(self) else Ridge)(
            fit_intercept=self.fit_intercept
        )
        search = GridSearchCV(model, {"alpha": lams}, cv=self.cv, scoring=self.scoring, refit=False)
        keywords = {} if weights is None else {"sample_weight": weights}
        return search.fit(X, truth, groups=groups, **keywords).cv_results_["mean_test_score"]

    def _folds(
        self, source: InMemory, lams: Array, truth: Array, splits: list[Split], per_target: bool
    ) -> Array:
        r_squared = self.scoring is None and not is_classifier(self)
        if r_squared and any(not isinstance(test, slice) and len(test) < 2 for _, test in splits):
            raise ValueError(
                "R2 is undefined on a fold of one row. Use cv=None, or another scoring."
            )
        splits = kept_splits(splits, source.design.data)
        if r_squared:
            each = fold_r_squared(source, splits, lams)
            return each if per_target else each.mean(axis=1)
        weights = source.design.weights
        scores = [
            self._scores(made, truth[test], None if weights is None else weights[test], per_target)
            for test, made in fold_predictions(source, splits, lams)
        ]
        return np.mean(scores, axis=0)


class RidgeCV(MultiOutputMixin, RegressorMixin, _RidgeCV, Regressor):
    """Ridge with a cross-validated penalty, as ``sklearn.linear_model.RidgeCV``.

    Parameters
    ----------
    alphas : array_like of shape (L,)
    fit_intercept, store_cv_results, alpha_per_target : bool
    scoring : str or callable, optional
        By default, minus the squared error for leave-one-out, and R² for folds.
    cv : int, splitter or index pairs, optional
        By default, exact leave-one-out.
    gcv_mode
        Accepted and unused.

    Attributes
    ----------
    coef_ : ndarray of shape (d,) or (k, d)
    intercept_, alpha_, best_score_ : float or ndarray of shape (k,)
    solver_ : str
        What made the last fit, as for `Ridge`.
    cv_results_ : ndarray of shape (n, L) or (n, k, L)
        Held-out squared errors or, with `scoring`, predictions.
    """

    def __init__(
        self,
        alphas: ArrayLike = (0.1, 1.0, 10.0),
        *,
        fit_intercept: bool = True,
        scoring: Scoring = None,
        cv: Folds | None = None,
        gcv_mode: str | None = None,
        store_cv_results: bool = False,
        alpha_per_target: bool = False,
    ) -> None:
        self.alphas, self.fit_intercept, self.scoring, self.cv = alphas, fit_intercept, scoring, cv
        self.gcv_mode, self.store_cv_results = gcv_mode, store_cv_results
        self.alpha_per_target = alpha_per_target

    def fit(
        self,
        X: TableLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Fit X of shape (n, d) to y of shape (n,) or (n, k). `groups` goes to the splitter."""
        X, y, weights = self._features(X, reset=True), by_position(y), by_position(sample_weight)
        self._search(X, y, weights, None, groups, self.alpha_per_target)
        return self


class RidgeClassifierCV(_RidgeCV, Classifier):
    """`RidgeClassifier` with a cross-validated penalty, as scikit-learn's of this name.

    Parameters
    ----------
    alphas, fit_intercept, scoring, cv, store_cv_results
        As for `RidgeCV`. With folds, the default score is accuracy, and an int stratifies.
    class_weight : dict or "balanced", optional

    Attributes
    ----------
    classes_ : ndarray of shape (classes,)
    coef_ : ndarray of shape (d,) for two classes, and otherwise (classes, d)
    intercept_, alpha_, best_score_, cv_results_
        As for `RidgeCV`.
    """

    def __init__(
        self,
        alphas: ArrayLike = (0.1, 1.0, 10.0),
        *,
        fit_intercept: bool = True,
        scoring: Scoring = None,
        cv: Folds | None = None,
        class_weight: ClassWeight = None,
        store_cv_results: bool = False,
    ) -> None:
        self.alphas, self.fit_intercept, self.scoring, self.cv = alphas, fit_intercept, scoring, cv
        self.class_weight, self.store_cv_results = class_weight, store_cv_results

    def fit(
        self,
        X: TableLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Fit X of shape (n, d) to labels of shape (n,) or (n, labels)."""
        X = self._features(X, reset=True)
        labels, codes, weights = self._encode(y, sample_weight)
        self._search(X, codes, weights, labels, groups, False)
        return self


def _takes_weights(scorer: Callable[..., float]) -> bool:
    """A scorer from `make_scorer` takes any keyword, so its metric's signature is what counts."""
    parameters = signature(getattr(scorer, "_score_func", scorer)).parameters.values()
    return any(p.name == "sample_weight" or p.kind is Parameter.VAR_KEYWORD for p in parameters)
