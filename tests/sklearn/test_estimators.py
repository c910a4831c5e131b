import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import sklearn
from scipy import sparse
from sklearn import kernel_ridge, linear_model
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV, GroupKFold, LeaveOneOut, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import quadopt
import quadopt.sklearn as ours
from tests.helpers import error, regression

pytestmark = pytest.mark.filterwarnings("ignore:The best penalty", "ignore:The evidence has no")
ALPHAS = np.geomspace(0.01, 1000, 9)


@parametrize_with_checks([getattr(ours, name)() for name in ours.__all__])
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)


def peer_of(name):
    return getattr(kernel_ridge if name == "KernelRidge" else linear_model, name)


@pytest.mark.parametrize("name", ours.__all__)
def test_the_parameters_and_defaults_are_scikit_learns(name):
    mine, theirs = getattr(ours, name)().get_params(), peer_of(name)().get_params()
    assert mine.keys() == theirs.keys()
    assert {key for key in mine if mine[key] != theirs[key]} <= {
        "tol",
        "alpha_1",
        "alpha_2",
        "lambda_1",
        "lambda_2",
    }


def targets(rng, kind):
    X, y = regression(rng, 60, 5, k=3, spread=0.3)
    y += 3 * rng.standard_normal(y.shape)
    above = y > np.median(y, axis=0)
    labels = {
        "binary": np.array(["no", "yes"])[1 * above[:, 0]],
        "classes": above.sum(axis=1),
        "labels": 1 * above,
    }
    return X, {"one": y[:, 0], "column": y[:, :1], "many": y, **labels}[kind]


PRIORS = {"alpha_1": 0.1, "alpha_2": 0.2, "lambda_1": 0.3, "lambda_2": 0.4, "tol": 1e-13}
CASES = [
    ("Ridge", {}, "one column many"),
    ("Ridge", {"fit_intercept": False, "solver": "svd"}, "one column many"),
    ("Ridge", {"alpha": np.array([1.0, 9, 30])}, "many"),
    ("Ridge", {"positive": True, "tol": 1e-12}, "one many"),
    ("Ridge", {"solver": "lsqr", "tol": 1e-12}, "one many"),
    ("RidgeClassifier", {}, "binary classes labels"),
    ("RidgeClassifier", {"class_weight": "balanced"}, "binary classes"),
    ("RidgeCV", {"alphas": ALPHAS, "store_cv_results": True}, "one column many"),
    ("RidgeCV", {"alphas": ALPHAS, "alpha_per_target": True}, "one many"),
    (
        "RidgeCV",
        {"alphas": ALPHAS, "scoring": "neg_mean_absolute_error", "store_cv_results": True},
        "one many",
    ),
    ("RidgeCV", {"alphas": ALPHAS, "scoring": "r2", "alpha_per_target": True}, "many"),
    ("RidgeCV", {"alphas": ALPHAS, "cv": 4}, "one many"),
    ("RidgeCV", {"alphas": ALPHAS, "cv": 3, "scoring": "neg_mean_absolute_error"}, "one"),
    ("RidgeClassifierCV", {"alphas": ALPHAS, "store_cv_results": True}, "binary classes labels"),
    ("RidgeClassifierCV", {"alphas": ALPHAS, "class_weight": {0: 3.0}}, "classes"),
    ("BayesianRidge", {**PRIORS, "compute_score": True}, "one"),
    ("BayesianRidge", {**PRIORS, "fit_intercept": False}, "one"),
    ("KernelRidge", {}, "one column many"),
    ("KernelRidge", {"kernel": "rbf", "alpha": np.array([1.0, 2, 3])}, "many"),
    ("KernelRidge", {"kernel": "cosine"}, "one"),
    ("KernelRidge", {"kernel": lambda a, b, c: a @ b + c, "kernel_params": {"c": 2}}, "one"),
]


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    ("name", "settings", "kind"), [(*case[:2], k) for case in CASES for k in case[2].split()]
)
def test_attributes_match(rng, name, settings, kind, weighted):
    X, y = targets(rng, kind)
    s = rng.uniform(0.5, 2, len(X)) if weighted else None
    mine, theirs = (make(**settings).fit(X, y, s) for make in (getattr(ours, name), peer_of(name)))
    fitted = {
        key for key in [*vars(theirs), "classes_"] if key.endswith("_") and hasattr(theirs, key)
    }
    pairs = {
        key: (getattr(mine, key), getattr(theirs, key)) for key in fitted - {"n_iter_", "solver_"}
    }
    if "scores_" in pairs:
        pairs["scores_"] = tuple(scores[-1:] for scores in pairs["scores_"])
    pairs["predictions"] = (
        pickle.loads(pickle.dumps(mine)).predict(X)
        if "kernel_params" not in settings
        else mine.predict(X),
        theirs.predict(X),
    )
    for key, (found, expected) in pairs.items():
        assert np.shape(found) == np.shape(expected), key
        if np.asarray(expected).dtype.kind == "U":
            np.testing.assert_array_equal(found, expected)
        else:
            np.testing.assert_allclose(found, expected, 1e-5, 1e-6, err_msg=key)


@pytest.mark.parametrize("cv", [None, 4])
@pytest.mark.parametrize("classes", [2, 3])
def test_accuracy_on_coin_flips_is_honest(rng, cv, classes):
    X, y = rng.standard_normal((150, 5)), rng.integers(classes, size=150)
    model = ours.RidgeClassifierCV(scoring="accuracy", cv=cv).fit(X, y)
    refits = cross_val_score(
        linear_model.RidgeClassifier(model.alpha_), X, y, cv=cv or LeaveOneOut()
    )
    assert model.best_score_ == pytest.approx(refits.mean())
    assert abs(model.best_score_ - 1 / classes) < 0.15


@pytest.mark.parametrize("name", ours.__all__)
def test_works_in_a_parallel_search_over_a_pipeline(rng, name):
    X, y = targets(rng, "binary" if "Classifier" in name else "one")
    grid = {"standardscaler__with_mean": [False, True]}
    scores = [
        GridSearchCV(make_pipeline(StandardScaler(), make()), grid, n_jobs=jobs)
        .fit(pd.DataFrame(X), y)
        .best_score_
        for make, jobs in ((getattr(ours, name), 2), (peer_of(name), 1))
    ]
    assert scores[0] == pytest.approx(scores[1], abs=1e-4)


def test_partial_fit_is_exact_or_says_why_not(rng):
    X, y = regression(rng, 5000, 4)
    whole = ours.Ridge(3.0).fit(X, y)
    for begin in (ours.Ridge(3.0).partial_fit, ours.Ridge(3.0).fit):
        model = begin(X[:50], y[:50]).partial_fit(sparse.csr_array(X[50:]), y[50:])
        assert error(model.coef_, whole.coef_) < 1e-11
    with pytest.raises(ValueError, match="from the first chunk on"):
        whole.partial_fit(X, y)
    assert len(pickle.dumps(whole)) < 1000
    stored = pickle.dumps(ours.Ridge(3.0).fit(X[:2000], y[:2000]))
    assert len(stored) < 3000
    assert error(pickle.loads(stored).partial_fit(X[2000:], y[2000:]).coef_, whole.coef_) < 1e-11


def test_running_out_of_steps_warns(rng):
    with pytest.warns(ConvergenceWarning):
        model = ours.Ridge(solver="sparse_cg", max_iter=1).fit(*regression(rng, 30, 9))
    assert model.n_iter_.tolist() == [1]


def test_any_scorer_and_label_coding(rng):
    X, y = targets(rng, "one")
    s = rng.uniform(1, 2, 60)
    for scoring in "neg_max_error", lambda model, X, y: model.score(X, y) - abs(model.coef_).sum():
        mine, theirs = (
            make(ALPHAS, cv=3, scoring=scoring).fit(X, y, s)
            for make in (ours.RidgeCV, linear_model.RidgeCV)
        )
        assert mine.best_score_ == pytest.approx(theirs.best_score_)
    with pytest.raises(ValueError, match="fold of one row"):
        ours.RidgeCV(cv=LeaveOneOut()).fit(X, y)
    X, labels = targets(rng, "labels")
    signed, plain = (ours.RidgeClassifier().fit(X, t).coef_ for t in (2 * labels - 1, labels))
    np.testing.assert_array_equal(signed, plain)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("tol", [0, 1e-13])
def test_tol_is_a_wish(rng, tol):
    X, y = rng.standard_normal((50, 4)), rng.standard_normal(50)
    y -= (1 - 1e-6) * linear_model.LinearRegression().fit(X, y).predict(
        X
    )  # so that tol is out of reach
    assert (
        error(ours.Ridge(solver="lsqr", tol=tol).fit(X, y).coef_, ours.Ridge().fit(X, y).coef_)
        < 1e-7
    )


def test_a_model_restored_from_its_coefficients_predicts():
    model = ours.Ridge()
    model.coef_, model.intercept_ = np.ones(2), 1.0
    assert model.predict(np.array([[1.0, 2.0]])) == 4
    with pytest.raises(ValueError, match="3 columns"):
        model.predict(np.ones((1, 3)))


@pytest.mark.filterwarnings("ignore:The best penalty")
@pytest.mark.parametrize("name", ["RidgeCV", "RidgeClassifierCV"])
def test_groups_are_routed_to_the_splitter(rng, name):
    X, groups = rng.standard_normal((60, 3)), np.arange(60) % 5
    model = getattr(ours, name)(cv=GroupKFold(3))
    expected = model.fit(X, X[:, 0] > 0, groups=groups).best_score_
    with sklearn.config_context(enable_metadata_routing=True):
        assert make_pipeline(model).fit(X, X[:, 0] > 0, groups=groups)[0].best_score_ == expected


def test_solver_says_what_ran(rng):
    X = rng.standard_normal((20, 2))
    assert ours.Ridge(0).fit(X[:, [0, 0]], X[:, 1]).solver_ == "qr"
    assert ours.Ridge(0).fit(X, X[:, 1] ** 3).solver_ == "cholesky"


@pytest.mark.parametrize(
    "scoring", [None, "neg_mean_absolute_error", lambda m, X, y: m.score(X, y)]
)
@pytest.mark.filterwarnings("ignore:The best penalty")
def test_a_penalty_for_each_target_with_folds(rng, scoring):
    X, Y = regression(rng, 60, 12, k=3, spread=0)
    Y += [0, 5, 50] * rng.standard_normal(Y.shape)
    options = {"alphas": np.geomspace(0.01, 1e4, 7), "cv": 3, "scoring": scoring}
    model = ours.RidgeCV(alpha_per_target=True, **options).fit(X, Y)
    assert len(set(model.alpha_)) > 1
    for j, y in enumerate(Y.T):
        peer = linear_model.RidgeCV(**options).fit(X, y)
        assert (model.alpha_[j], model.best_score_[j]) == pytest.approx(
            (peer.alpha_, peer.best_score_)
        )
        assert error(model.coef_[j], peer.coef_) < 1e-9


@pytest.mark.parametrize("extra", [False, True])
def test_sparse_dummies_are_never_made_dense(rng, extra):
    n = 20_000
    frame = pd.get_dummies(pd.Series(rng.integers(400, size=n)).astype(str), sparse=True)
    X, y = frame.sparse.to_coo().astype(float), rng.standard_normal(n)
    if extra:
        frame["age"], frame["count"] = rng.uniform(20, 70, n), rng.integers(5, size=n)
        X = sparse.hstack([X, frame[["age", "count"]].to_numpy()])
    expected = quadopt.ridge(X, y, 1.0, fit_intercept=True).predict(X)
    tracemalloc.start()
    found = [
        ours.Ridge().fit(frame, y).predict(frame),
        quadopt.ridge(frame, y, 1.0, fit_intercept=True).predict(frame[frame.columns[::-1]]),
    ]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (
        peak < 2 * n * 400 and error(np.transpose(found), np.column_stack([expected] * 2)) < 1e-10
    )
