import pickle
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from scipy.optimize import nnls

import quadopt
from tests.helpers import error, qr_ridge, regression, spd, zipf


@pytest.mark.parametrize(("m", "d"), [(0, 3), (1, 1), (3001, 3), (19, 37), (2, 210)])
def test_a_stack_is_numpys(rng, m, d):
    A, B = (
        np.array([spd(rng, d) for _ in range(m)]).reshape(m, d, d),
        rng.standard_normal((m, d, 2)),
    )
    W = np.linalg.solve(A, B)
    assert np.allclose(quadopt.solve(A, B).w, W, 1e-11, 1e-13)
    solution = quadopt.solve(A.astype(object).tolist() if m else A, B[..., 0])
    assert np.allclose(solution.w, W[..., 0], 1e-11, 1e-13) and solution.converged.shape == (m,)
    assert solution.objective == pytest.approx(-0.5 * np.sum(W * B, axis=(0, 1))[0])


def test_a_bad_member_is_named_or_left_as_nan():
    A, b = np.tile(np.eye(2), (20, 1, 1)), np.ones((20, 2))
    A[13] = [[1, 2], [2, 1]]
    with pytest.raises(quadopt.NotPositiveDefiniteError, match="member 13"):
        quadopt.solve(A, b)
    solution = quadopt.solve(A, b, check=False)
    assert np.array_equal(solution.converged, np.arange(20) != 13)
    assert np.isnan(solution.w[13]).all() and (solution.w[solution.converged] == 1).all()
    A[4, 0, 1] = 0.5
    with pytest.raises(ValueError, match="member 4: A is not symmetric"):
        quadopt.solve(A, b, check=False)
    b[2, 1] = np.inf
    with pytest.raises(ValueError, match="member 2: b at row 1 is infinite"):
        quadopt.solve(A, b)


def test_a_stack_takes_the_single_calls_options(rng):
    X, y = rng.standard_normal((6, 30, 4)), rng.standard_normal((6, 30, 2))
    upper = rng.random((6, 4, 2))
    fit = quadopt.ridge(X, y, [[1.0, 9.0]], fit_intercept=True, sample_weight=np.arange(30))
    coef, intercept = qr_ridge(X[5], y[5, :, 1], 9.0, True, np.arange(30))
    assert fit.predict(X)[5, :, 1] == pytest.approx(X[5] @ coef + intercept)
    bounded = quadopt.ridge(X, y, 1.0, lower=0, upper=upper, solver="cg").coef
    assert error(bounded[3], quadopt.ridge(X[3], y[3], 1.0, lower=0, upper=upper[3]).coef) < 1e-8
    X[4, 7, 2] = np.nan
    with pytest.raises(ValueError, match="member 4: X at row 7, column 2"):
        quadopt.ridge(X, y, 1.0)


LABELS = {
    "integers": lambda g: 10**12 * g - 5,
    "small integers": lambda g: (50 * g - 100).astype(np.int8),
    "text": lambda g: [f"g{i}" for i in g],
    "dates": lambda g: np.datetime64("2020-01-01") + g,
    "categories": lambda g: pd.Series(g).astype(str).astype("category"),
    "polars": lambda g: pl.Series(g).cast(pl.String),
    "pairs": lambda g: [(i // 2, i % 2) for i in g.tolist()],
}


@pytest.mark.parametrize("kind", LABELS)
def test_groups_of_any_label_and_size(rng, kind):
    (X, y), g = (
        regression(rng, 9000, 14),
        rng.permutation(np.repeat(range(5), [1, 2, 97, 400, 8500])),
    )
    fit = quadopt.ridge_by_group(X, y, 2.0, LABELS[kind](g), fit_intercept=True)
    predicted = pickle.loads(pickle.dumps(fit)).predict(sparse.csr_array(X), LABELS[kind](g))
    for i in range(5):
        coef, intercept = qr_ridge(X[g == i], y[g == i], 2.0, True)
        assert error(fit.coefs[i], coef) < 1e-11
        assert predicted[g == i] == pytest.approx(X[g == i] @ coef + intercept)
    assert len(fit.to_frame()) == 5


def test_groups_in_a_frame(rng):
    frame = pd.DataFrame(rng.standard_normal((40, 4)), columns=list("abyz")).assign(
        firm=["u", "t"] * 20
    )
    X, Y = frame[["a", "b"]].copy(), frame[["y", "z"]]
    fit = quadopt.ridge_by_group(X, Y, pd.Series({"b": 9, "a": 1}), frame.firm, standardize=True)
    single = quadopt.ridge(X[::2], Y[::2], [1, 9], standardize=True)
    table = fit.to_frame()
    assert (
        table.loc["u", ("z", "b")] == pytest.approx(single.coef[1, 1])
        and table.index.name == "firm"
    )
    assert fit.predict(frame[::-1], frame.firm[::-1])[-1] == pytest.approx(single.predict(X)[0])
    with pytest.raises(ValueError, match="row 1 is 'v', which was not fitted"):
        fit.predict(X[:2], ["t", "v"])
    with pytest.raises(ValueError, match="groups at row 3 is missing"):
        quadopt.ridge_by_group(X, Y, 1, frame.firm.where(frame.index != 3))
    with pytest.raises(ValueError, match="different row indexes"):
        quadopt.ridge_by_group(X, Y, 1, frame.firm[::-1])
    X.loc[5, "b"] = np.nan
    with pytest.raises(ValueError, match="group 't': X at row 5, column 'b'"):
        quadopt.ridge_by_group(X, Y, 1, frame.firm)


@pytest.mark.parametrize("window", [None, 1, 50, 3000])
@pytest.mark.parametrize("halflife", [None, 1.1, 400])
def test_rolling_after_an_outlier_and_at_a_large_mean(rng, window, halflife):
    X = rng.standard_normal((20_000, 2))
    y, X[100, 0] = X @ [1.03, -2] + rng.standard_normal(len(X)), 1e8
    X[:, 1] += 1e6
    fit = quadopt.rolling_ridge(X, y, 0.1, window, halflife=halflife, fit_intercept=True)
    first = 3 if window is None else window
    assert np.isnan(fit.coefs[: first - 1]).all() and np.isfinite(fit.coefs[first - 1 :]).all()
    for i in 3100, 5999, 6000, 9999, 10_000, 19_998:
        rows = np.arange(i + 1)[-(window or len(X)) :]
        coef, intercept = qr_ridge(
            X[rows], y[rows], 0.1, True, 0.5 ** ((i - rows) / (halflife or np.inf))
        )
        assert error(fit.coefs[i], coef) < 1e-10
        assert fit.forecasts[i + 1] == pytest.approx(X[i + 1] @ coef + intercept, abs=1e-6)


def test_windows_with_no_weight_or_a_constant_column(rng):
    (X, y), s = regression(rng, 60, 2), np.ones(60)
    X[10:25, 1], s[30:45] = 7, 0
    X[33], y[34] = np.nan, np.nan
    fit = quadopt.rolling_ridge(X, y, 0, 10, sample_weight=s, fit_intercept=True)
    assert np.flatnonzero(~fit.converged).tolist() == [*range(9), *range(39, 45)]
    assert fit.coefs[22] == pytest.approx([np.polyfit(X[13:23, 0], y[13:23], 1)[0], 0])
    assert np.isfinite(fit.forecasts[32]) and np.isnan(fit.forecasts[33])


@pytest.mark.parametrize("units", [(1e-170, 1), (1e-100, 1e-170), (1, 1e-290), (1e100, 1e150)])
@pytest.mark.parametrize("lam", [0, 1])
def test_groups_in_extreme_units(rng, units, lam):
    X, y = regression(rng, 20, 2)
    X, y = units[0] * X, units[1] * y
    coef = quadopt.ridge_by_group(X, y, lam, np.zeros(20)).coefs[0]
    assert error(coef, quadopt.ridge(X, y, lam).coef) < 1e-11


def test_a_forecast_never_sees_its_own_row(rng):
    X = pd.DataFrame(rng.standard_normal((300, 2)), pd.date_range("2020", periods=300), ["a", "b"])
    y, g = rng.standard_normal(300), rng.integers(3, size=300)
    fits = [
        quadopt.rolling_ridge(X, y + k * (np.arange(300) >= 200), 1, 20, groups=g) for k in (0, 9)
    ]
    assert np.array_equal(fits[0].forecasts[:201], fits[1].forecasts[:201], equal_nan=True)
    alone = quadopt.rolling_ridge(X[g == 1], y[g == 1], 1, 20).to_frame()
    assert list(alone) == ["a", "b", "forecast"]
    pd.testing.assert_frame_equal(fits[0].to_frame()[g == 1], alone)


def test_a_stream_forgets(rng):
    X, y = regression(rng, 90, 3)
    stream = quadopt.RidgeAccumulator().forget(0.5).update(X[:5], -y[:5]).forget(0)
    for rows in np.split(np.arange(90), 3):
        stream.forget(0.3).update(X[rows], y[rows])
    coef = qr_ridge(X, y, 2.0, True, np.repeat([0.09, 0.3, 1], 30))[0]
    assert error(stream.fit(2.0, fit_intercept=True).coef, coef) < 1e-12 and stream.rows == 90
    with pytest.raises(ValueError, match="between 0 and 1"):
        stream.forget(1.5)


def test_unmixing_many_targets_at_once(rng):
    X = rng.random((60, 7)).cumsum(axis=0)
    Y = X @ rng.dirichlet(np.full(7, 0.3), 700).T + 0.01 * rng.standard_normal((60, 700))
    Y[:, 5] = 0
    fit, W = quadopt.ridge(X, Y, 0, lower=0), np.transpose([nnls(X, y)[0] for y in Y.T])
    assert "share" in fit.solution.reason and error(fit.coef, W) < 1e-11
    assert np.array_equal(fit.coef == 0, W == 0)
    limits = {"lower": 0, "upper": 0.5 + rng.random((7, 700)), "constraints": (np.ones(7), 1, 1)}
    both = quadopt.solve(X.T @ X, X.T @ Y, **limits)
    one = quadopt.solve(X.T @ X, (X.T @ Y)[:, 9], **limits | {"upper": limits["upper"][:, 9]})
    assert (
        error(both.w[:, 9], one.w) < 1e-12 and error(both.multipliers[:, 9], one.multipliers) < 1e-9
    )


def test_a_wide_x_with_many_targets(rng):
    X, Y = regression(rng, 300, 1600, 120)
    fit = quadopt.ridge(X, Y, 5.0, fit_intercept=True)
    assert (
        "most sensitive" in fit.solution.reason
        and error(fit.coef, qr_ridge(X, Y, 5.0, True)[0]) < 1e-11
    )


def test_hashed_columns_that_are_mostly_empty(rng):
    X, y = zipf(rng, 500, 200, 8)
    hashed = sparse.csr_array((X.data, 5000 * X.indices, X.indptr), shape=(500, 10**6))
    coef = quadopt.ridge(hashed, y, 1.0, fit_intercept=True).coef
    assert error(coef[::5000], qr_ridge(X.toarray(), y, 1.0, True)[0]) < 1e-11
    assert np.count_nonzero(coef) <= 200


@pytest.mark.parametrize("background", [0, 1])
@pytest.mark.parametrize("centre", [False, True])
def test_leave_one_out_with_many_rows_of_leverage_near_one(rng, background, centre):
    (X, y), s, lams = regression(rng, 70, 25), rng.uniform(0.5, 2, 70), [1e-3, 1.0, 50.0]
    X[:, 3:] = background * X[:, 3:] + 1e5 * np.eye(70, 22)
    squares = np.zeros(3)
    for j, i in np.ndindex(3, 70):
        coef, intercept = qr_ridge(
            *(np.delete(M, i, 0) for M in (X, y)), lams[j], centre, np.delete(s, i)
        )
        squares[j] += s[i] * (y[i] - X[i] @ coef - intercept) ** 2
    with warnings.catch_warnings(action="ignore"):  # that the best penalty is at the grid's end
        fit = quadopt.ridge_cv(X, y, lams, fit_intercept=centre, sample_weight=s)
    assert fit.cv_error == pytest.approx(squares / s.sum(), rel=1e-8)


@pytest.mark.parametrize("options", [{"window": 30}, {"halflife": 9.0}, {}])
def test_long_singular_windows_are_merged_from_summaries(rng, monkeypatch, options):
    X, y = regression(rng, 70, 3)
    X[:, 2], s = X[:, 0], rng.random(70) * (rng.random(70) < 0.8)
    options = options | {"fit_intercept": True, "sample_weight": s, "min_rows": 12}
    from_rows = quadopt.rolling_ridge(X, y, 0, **options)
    monkeypatch.setattr("quadopt.regression.many.runs.LONG", 0)
    monkeypatch.setattr("quadopt.regression.many.runs.BLOCK", 4)
    merged = quadopt.rolling_ridge(X, y, 0, **options)
    assert error(merged.coefs[11:].T, from_rows.coefs[11:].T) < 1e-11
    assert error(merged.coefs[-1, [0]], merged.coefs[-1, [2]]) < 1e-11
