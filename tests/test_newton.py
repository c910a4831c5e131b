import numpy as np
import pytest
from scipy import sparse
from sklearn.datasets import load_breast_cancer
from sklearn.linear_model import LogisticRegression

import quadopt
from tests.helpers import error, grid, logistic


@pytest.mark.parametrize("second", ["hess", "hessp"])
def test_agrees_with_scikit_learn_on_unscaled_data(second):
    X, y = load_breast_cancer(return_X_y=True)
    peer = LogisticRegression(solver="newton-cholesky", tol=1e-14, max_iter=100).fit(X, y)
    model = logistic(np.column_stack([X, np.ones(len(X))]), y, np.append(np.ones(30), 0))
    solution = quadopt.newton(
        model["fun"], np.zeros(31), grad=model["grad"], **{second: model[second]}
    )
    assert error(solution.w, np.append(peer.coef_, peer.intercept_)) < 1e-8
    assert np.all(np.diff(solution.history.objective) < 1e-10)


@pytest.mark.parametrize("form", ["dense", "sparse", "products"])
def test_a_quadratic_takes_one_step(rng, form):
    A, w = grid(14, 3), rng.standard_normal(14**3)
    second = {
        "dense": {"hess": lambda x: A.toarray()},
        "sparse": {"hess": lambda x: A},
        "products": {"hessp": lambda x, v: A @ v},
    }[form]
    solution = quadopt.newton(
        lambda x: x @ A @ (x / 2 - w), 0 * w, grad=lambda x: A @ (x - w), **second
    )
    assert solution.iterations == 1
    assert error(solution.w, w) < 1e-10


def separable(f, first, second, w0, **keywords):
    return quadopt.newton(
        lambda w: f(w).sum(),
        w0,
        grad=first,
        hess=lambda w: sparse.diags_array(second(w)),
        **keywords,
    )


def test_the_line_search_tames_a_far_start_and_respects_the_domain():
    far = separable(
        lambda w: np.hypot(1, w),
        lambda w: w / np.hypot(1, w),
        lambda w: np.hypot(1, w) ** -3,
        [1e3, -5],
    )
    assert np.abs(far.w).max() < 1e-10
    barrier = separable(lambda w: w - np.log(w), lambda w: 1 - 1 / w, lambda w: w**-2, [50.0, 1e-3])
    assert error(barrier.w, np.ones(2)) < 1e-10


def test_tol_and_max_iter():
    parts = np.cosh, np.sinh, np.cosh, [5.0]
    assert 1e-6 < separable(*parts, tol=1e-2).residual <= 1e-2
    assert not separable(*parts, max_iter=2, check=False).converged


@pytest.mark.parametrize("start", [0.0, 0.3])
def test_non_convexity_is_refused(start):
    with pytest.raises(quadopt.NotPositiveDefiniteError, match="not strictly convex"):
        separable(np.cos, lambda w: -np.sin(w), lambda w: -np.cos(w), [start])


def test_functions_with_no_minimum_are_refused():
    X = np.array([[1.0], [2.0], [-1.0]])
    model = logistic(X, np.array([1, 1, 0]), 0.0)
    for run in (
        lambda: separable(lambda w: -np.log(w), lambda w: -1 / w, lambda w: w**-2, [1.0]),
        lambda: separable(np.exp, np.exp, np.exp, [0.0]),
        lambda: separable(lambda w: w, np.ones_like, np.zeros_like, [0.0]),
        lambda: quadopt.newton(model["fun"], [0.0], grad=model["grad"], hess=model["hess"]),
    ):
        with pytest.raises(
            (quadopt.ConvergenceError, quadopt.NotPositiveDefiniteError), match="unbounded"
        ):
            run()


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"fun": lambda w: np.nan}, r"fun\(w0\) is nan"),
        ({"grad": lambda w: w * np.inf}, r"grad\(w\) at row 0 is infinite"),
        ({"hess": lambda w: [[np.nan]]}, "Hessian at step 0"),
        ({"hess": None}, "hess or hessp"),
        ({"grad": lambda w: -w}, "check that grad"),
    ],
)
def test_bad_functions_are_named(keywords, message):
    given = {"fun": lambda w: w @ w, "grad": lambda w: 2 * w, "hess": lambda w: [[2]], **keywords}
    with pytest.raises((ValueError, TypeError, quadopt.ConvergenceError), match=message):
        quadopt.newton(w0=[1.0], **given)


def test_small_steps_are_not_mistaken_for_the_end():
    barrier = separable(lambda w: w - np.log(w), lambda w: 1 - 1 / w, lambda w: w**-2, [1, 1e-13])
    assert error(barrier.w, np.ones(2)) < 1e-10
    far = separable(
        lambda w: np.exp(w - 1e6) - 2 * (w - 1e6),
        lambda w: np.exp(w - 1e6) - 2,
        lambda w: np.exp(w - 1e6),
        [1e6 + 5],
    )
    assert far.w[0] - 1e6 == pytest.approx(np.log(2), abs=1e-4)
    quartic = separable(
        lambda w: (w - 1) ** 4 + (w - 1) ** 2,
        lambda w: 4 * (w - 1) ** 3 + 2 * (w - 1),
        lambda w: 12 * (w - 1) ** 2 + 2,
        [1e16],
    )
    assert quartic.w[0] == pytest.approx(1, abs=1e-10)


def test_a_noisy_gradient_ends_at_its_noise(rng):
    noisy = separable(
        np.cosh, lambda w: np.sinh(w) + 1e-13 * rng.standard_normal(3), np.cosh, [1.0, 2, 3]
    )
    assert np.abs(noisy.w).max() < 1e-11


def test_a_failed_step_is_reported():
    with pytest.raises(quadopt.ConvergenceError, match="diverges"):
        separable(np.cosh, np.sinh, np.cosh, [5.0], solver=quadopt.GradientDescent(2.0))


@pytest.mark.parametrize("solver", ["auto", "cg"])
def test_products_on_raw_columns_reach_the_minimum(rng, solver):
    year, money = rng.integers(1990, 2020, 300), rng.lognormal(size=300)
    y = 0.05 * (year - 2005) + 0.3 * money > rng.logistic(size=300)
    peer = LogisticRegression(C=np.inf, solver="newton-cholesky", tol=1e-14).fit(
        np.column_stack([year - 2005, money]), y
    )
    model = logistic(np.column_stack([np.ones(300), year, 1e6 * money]), y, 0.0)
    w = quadopt.newton(
        model["fun"], np.zeros(3), grad=model["grad"], hessp=model["hessp"], solver=solver
    ).w
    np.testing.assert_allclose(w[1:] * [1, 1e6], peer.coef_[0], 1e-8)


@pytest.mark.parametrize("solver", ["auto", "cg"])
def test_a_step_that_a_huge_hessian_keeps_short_is_not_the_end(solver):
    parts = lambda w: w - np.log(w - 1), lambda w: 1 - 1 / (w - 1), lambda w: (w - 1) ** -2
    assert separable(*parts, [1 + 1e-13], solver=solver).w == pytest.approx(2, abs=1e-8)
    parts = lambda w: w * np.log(w), lambda w: 1 + np.log(w), lambda w: 1 / w
    np.testing.assert_allclose(separable(*parts, [1, 1e-30], solver=solver).w, 1 / np.e, 1e-8)


def test_a_wrong_gradient_far_from_zero_is_not_taken_for_rounding():
    with pytest.raises(quadopt.ConvergenceError, match="check that grad"):
        separable(lambda w: (w - 1e7) ** 2, lambda w: 2 * (1e7 - w), lambda w: 2 + 0 * w, [1e7 + 3])


@pytest.mark.parametrize("second", ["hess", "hessp"])
def test_a_start_at_the_minimum_stays_there(rng, second):
    X = rng.standard_normal((200, 30))
    model = logistic(X, rng.integers(2, size=200), 1.0)
    keywords = {"grad": model["grad"], second: model[second]}
    w = quadopt.newton(model["fun"], np.zeros(30), **keywords).w
    again = quadopt.newton(model["fun"], w, **keywords)
    assert again.iterations <= 1 and error(again.w, w) < 1e-9
