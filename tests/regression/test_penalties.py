"""Penalty matrices, priors, bands and operators, against stacked QR and brute force."""

import numpy as np
import pandas as pd
import pytest
import scipy
from scipy import ndimage, sparse
from scipy.interpolate import BSpline
from scipy.sparse.linalg import LinearOperator, aslinearoperator

import quadopt
from quadopt import differences
from tests import exact
from tests.helpers import error, regression, stacked_ridge

pytestmark = pytest.mark.filterwarnings("ignore:The (best penalty|evidence)")


def splines(rng, n, d):
    x = np.sort(rng.random(n))
    knots = np.linspace(-3 / (d - 3), 1 + 3 / (d - 3), d + 4)
    X = sparse.csr_array(BSpline.design_matrix(x, knots, 3))
    return X, 2 + np.sin(7 * x) + 0.2 * rng.standard_normal(n)


def problem(rng, kind):
    """Return X, y and D."""
    if kind in ("splines", "banded splines"):
        return *splines(rng, 45, 14), differences(14)
    if "covariates" in kind:
        (X, y), extra = splines(rng, 60, 45), rng.standard_normal((60, 2))
        X = sparse.hstack([extra[:, :1], X, extra[:, 1:]], "csr")
        return X, y + extra.sum(axis=1), np.pad(differences(45).toarray(), [(0, 0), (1, 1)])
    if kind in ("smoother", "banded smoother"):
        return (
            sparse.eye_array(30, format="csr"),
            rng.standard_normal(30).cumsum(),
            differences(30, 3),
        )
    if kind in ("grid", "sparse grid"):
        line, one = differences(6, 1), sparse.eye_array(6)
        X = sparse.random_array((50, 36), density=0.06, rng=rng, format="csr")
        return (
            X,
            rng.standard_normal(50),
            sparse.vstack([sparse.kron(line, one), sparse.kron(one, line)]),
        )
    X, y = regression(rng, *((12, 30) if "wide" in kind else (40, 7)))
    d = X.shape[1]
    if "diagonal" in kind:
        return X, y, rng.uniform(0.5, 2, d) * (np.arange(d) > 1)
    return X, y, rng.standard_normal((d + 2, d)) if "full" in kind else differences(d).toarray()


KINDS = [
    "tall", "wide", "tall diagonal", "wide diagonal", "tall full", "wide full", "splines",
    "banded splines", "smoother", "banded smoother", "grid", "sparse grid",
    "covariates", "banded covariates",
]  # fmt: skip


@pytest.fixture(params=KINDS)
def case(request, rng, monkeypatch):
    if request.param.startswith(("banded", "sparse")):
        monkeypatch.setattr("quadopt.least_squares.sparse_gram.PENCIL_FROM", 0)
        monkeypatch.setattr("quadopt.least_squares.bounded.PENCIL_FROM", 0)
    if request.param.startswith("sparse"):
        monkeypatch.setattr("quadopt.least_squares.sparse_gram.WIDEST_BAND", 0)
    X, y, D = problem(rng, request.param)
    return X, y, D, rng.uniform(0.5, 2, len(y)), rng.standard_normal(X.shape[1])


def dense(M):
    return M.toarray() if sparse.issparse(M) else np.diag(M) if M.ndim == 1 else M


def hat(X, D, lam, centre, s):
    """Return the map from y to the intercept and coefficients, and X with a constant."""
    coefs, levels = stacked_ridge(X, np.eye(len(s)), lam, D, 0, centre, s)
    return np.vstack([levels, coefs]), np.column_stack([np.ones(len(s)), dense(X)])


@pytest.mark.parametrize("centre", [False, True])
def test_every_way_to_one_fit(case, centre):
    X, y, D, s, prior = case
    options = {"fit_intercept": centre, "penalty": D, "prior": prior}
    stream = quadopt.RidgeAccumulator().update(X, y, s)
    path = quadopt.ridge_path(X, y, [0.03, 3.0, 1e4], sample_weight=s, **options)
    for j, lam in enumerate(path.lams):
        coef, level = stacked_ridge(X, y, lam, D, prior, centre, s)
        for fit in (
            quadopt.ridge(X, y, lam, sample_weight=s, **options),
            stream.fit(lam, **options),
            quadopt.ridge_cv(X, y, [lam], sample_weight=s, **options),
            quadopt.bayesian_ridge(stream, None, lam, **options),
        ):
            assert error(np.append(fit.coef, fit.intercept), np.append(coef, level)) < 1e-10
        assert error(np.append(path.coefs[j], path.intercepts[j]), np.append(coef, level)) < 1e-10
        H, whole = hat(X, D, lam, centre, s)
        assert path.df[j] == pytest.approx(np.trace(whole @ H), 1e-8)


@pytest.mark.parametrize("centre", [False, True])
@pytest.mark.parametrize("cv", [None, 3])
def test_held_out_errors_are_those_of_refits(case, centre, cv):
    X, y, D, s, prior = case
    Y, lams = np.column_stack([y, y[::-1]]), [0.05, 40.0]
    options = {"fit_intercept": centre, "penalty": D, "prior": prior, "sample_weight": s, "cv": cv}
    fit, pooled = (
        quadopt.ridge_cv(X, Y, lams, per_target=each, **options) for each in (True, False)
    )
    for j, lam in enumerate(lams):
        squares = np.empty(Y.shape)
        for test in np.array_split(np.arange(len(y)), cv or len(y)):
            weights = s * ~np.isin(np.arange(len(y)), test)
            coef, level = stacked_ridge(X, Y, lam, D, prior[:, None], centre, weights)
            squares[test] = (Y - X @ coef - level)[test] ** 2
        np.testing.assert_allclose(fit.cv_error[j], np.average(squares, 0, s), 1e-7)
        assert pooled.cv_error[j] == pytest.approx(fit.cv_error[j].mean())
        if cv is None:
            spread = np.cov(squares.mean(axis=1), aweights=s, ddof=0) / (len(y) - 1)
            assert pooled.cv_std_error[j] == pytest.approx(spread**0.5, 1e-6)


@pytest.mark.parametrize("centre", [False, True])
def test_errors_are_those_of_the_linear_map(case, centre):
    X, y, D, s, prior = case
    fit = quadopt.ridge(X, y, 2.0, fit_intercept=centre, sample_weight=s, penalty=D, prior=prior)
    (H, whole), misfit = hat(X, D, 2.0, centre, s), y - fit.predict(X)
    left = np.sqrt(s)[:, None] * (np.eye(len(y)) - whole @ H) / np.sqrt(s)
    noise, summary = s @ misfit**2 / (left**2).sum(), fit.summary(X, y, s)
    assert summary.df == pytest.approx(np.trace(whole @ H), 1e-5)
    expected = np.sqrt(noise * H**2 @ (1 / s))[1 - centre :]
    np.testing.assert_allclose(summary.to_frame()["std_error"], expected, 1e-5)
    robust = fit.summary(X, y, s, errors="HC3")
    scores = H * misfit / (1 - (whole @ H).diagonal())
    np.testing.assert_allclose(
        robust.to_frame()["std_error"], np.linalg.norm(scores, axis=1)[1 - centre :], 1e-7
    )
    assert error(robust.covariance, (scores @ scores.T)[1:, 1:]) < 1e-7
    assert robust.p_value is None and "bias" in robust.note


@pytest.mark.parametrize("centre", [False, True])
def test_the_evidence_and_the_posterior(case, rng, centre):
    X, y, D, s, prior = case
    options = {"fit_intercept": centre, "sample_weight": s, "penalty": D, "prior": prior}
    D, new = dense(D), rng.standard_normal((3, X.shape[1]))
    whole = np.column_stack([np.ones((len(y), int(centre))), dense(X)])
    rank, P = (
        np.linalg.matrix_rank(D),
        scipy.linalg.block_diag(np.zeros((int(centre),) * 2), D.T @ D),
    )
    kept = np.linalg.matrix_rank(whole.T @ whole + P)

    def evidence(lam):
        coef, level = stacked_ridge(X, y, lam, D, prior, centre, s)
        misfit = s @ (y - X @ coef - level) ** 2 + lam * np.sum((D @ (coef - prior)) ** 2)
        free = len(y) - kept + rank
        logs = np.log(np.linalg.eigvalsh(whole.T * s @ whole + lam * P)[-kept:]).sum()
        logs -= rank * np.log(lam) + np.log(s).sum()
        logs -= np.linalg.slogdet(D.T @ D)[1] if rank == D.shape[1] else 0
        return -0.5 * (free * np.log(2 * np.pi * misfit / free) + free + logs), misfit / free

    fit, other = (quadopt.bayesian_ridge(X, y, lam, **options) for lam in (2.0, 0.1))
    assert fit.noise_variance == pytest.approx(evidence(2.0)[1], 1e-8)
    gain = evidence(2.0)[0] - evidence(0.1)[0]
    assert fit.log_evidence - other.log_evidence == pytest.approx(gain, abs=1e-7)
    if kept == len(P):
        assert fit.log_evidence == pytest.approx(evidence(2.0)[0], abs=1e-7)
    # The shortest coefficients are the least-squares map of noisy targets and noisy penalty rows.
    Z = np.sqrt(s)[:, None] * (dense(X) - (mean := centre * np.average(dense(X), 0, s)))
    covariance = fit.noise_variance * np.linalg.pinv(Z.T @ Z + 2 * D.T @ D, 1e-13, True)
    assert error(fit.covariance, covariance) < 1e-7
    assert error(fit.summary(X, y, s).std_error ** 2, covariance.diagonal()) < 1e-7
    for rows in new, dense(X):
        variance = np.einsum("ij,jk,ik->i", rows - mean, covariance, rows - mean)
        variance += fit.noise_variance * (1 + centre / s.sum())
        np.testing.assert_allclose(fit.predict(rows, return_std=True)[1] ** 2, variance, 1e-7)
    best = quadopt.bayesian_ridge(X, y, **options)
    if not best.at_edge:
        assert evidence(best.lam)[0] > max(evidence(best.lam * f)[0] for f in (0.998, 1.002))


@pytest.mark.parametrize("centre", [False, True])
def test_bounds_with_a_penalty_and_a_prior(case, centre):
    X, y, D, s, prior = case
    options = {"fit_intercept": centre, "sample_weight": s, "penalty": D, "prior": prior}
    fit = quadopt.ridge(X, y, 2.0, lower=-0.1, upper=0.3, **options)
    Z, T = (np.sqrt(s) * (M - centre * np.average(M, 0, s)).T for M in (dense(X), y))
    A, b = Z @ Z.T + 2 * dense(D).T @ dense(D), Z @ T + 2 * dense(D).T @ dense(D) @ prior
    r = b - A @ fit.coef
    assert fit.coef.min() >= -0.1 and fit.coef.max() <= 0.3
    assert np.all(r[fit.coef > -0.1] > -1e-9 * abs(b).max())
    assert np.all(r[fit.coef < 0.3] < 1e-9 * abs(b).max())
    assert fit.solution.objective == pytest.approx(fit.coef @ (A @ fit.coef / 2 - b))
    posed = quadopt.ridge_problem(X, y, 2.0, **options)
    assert error(np.asarray(posed.A), A) < 1e-12 and error(posed.b, b) < 1e-12
    rising = quadopt.ridge(X, y, 2.0, constraints=(differences(len(b), 1), 0, np.inf), **options)
    r, pushes = b - A @ rising.coef, rising.solution.multipliers
    assert abs(r - differences(len(b), 1).T @ pushes).max() < 1e-8 * abs(b).max()
    assert np.diff(rising.coef).min() > -1e-11 and pushes.max() <= 0


@pytest.mark.parametrize(("order", "lam"), [(3, 10**13), (6, 10**14)])
def test_a_very_stiff_smoother(rng, order, lam):
    n, D = 1500, differences(1500, order)
    y = np.sin(np.linspace(0, 9, n)) + 0.3 * rng.standard_normal(n)
    w, variances = exact.smoother(y, D, lam)
    for X in sparse.eye_array(n), np.eye(n):
        assert error(quadopt.ridge(X, y, lam, penalty=D).coef, w) < 1e-11
    fit = quadopt.ridge_cv(sparse.eye_array(n), y, [lam], penalty=D)
    assert fit.cv_error[0] == pytest.approx(np.mean(((y - w) / (1 - variances)) ** 2), 1e-6)
    assert fit.summary(sparse.eye_array(n), y).df == pytest.approx(variances.sum(), 1e-5)


def test_a_p_spline_has_the_degrees_of_freedom_of_its_hat_matrix(rng):
    (X, y), D = splines(rng, 300, 42), differences(42)
    fit = quadopt.ridge(X, y, 30.0, penalty=D)
    H = X @ np.linalg.solve((X.T @ X + 30 * D.T @ D).toarray(), X.T.toarray())
    assert fit.summary(X, y).df == pytest.approx(H.trace()) and H.trace() < 12


@pytest.mark.parametrize("choose", [quadopt.ridge_cv, quadopt.bayesian_ridge])
def test_a_long_smoother_with_gaps_finds_its_curve(rng, choose):
    n = 50_000
    truth = np.sin(np.linspace(0, 20, n))
    y, seen = truth + 0.3 * rng.standard_normal(n), rng.random(n) < 0.7
    y[~seen] = np.nan
    fit = choose(sparse.eye_array(n), y, penalty=differences(n), sample_weight=seen)
    assert np.std(fit.coef - truth) < 0.02


def test_no_penalty_is_the_limit_of_small_ones():
    fit = quadopt.ridge(np.eye(7)[[0, 3, 6]], [1, 4, 1], 0, penalty=differences(7, 1))
    assert error(fit.coef, [1, 2, 3, 4, 3, 2, 1]) < 1e-12


def test_standardising_comes_before_the_penalty(rng):
    (X, y), D = regression(rng, 30, 5), differences(5, 1)
    fit = quadopt.ridge(X, y, 4.0, penalty=D, standardize=True, fit_intercept=True)
    assert (
        error(fit.coef, stacked_ridge(X, y, 4.0, D.toarray() * X.std(axis=0), 0, True)[0]) < 1e-11
    )


def test_frames_are_matched_by_name(rng):
    X, y = regression(rng, 30, 3)
    frame, D = pd.DataFrame(X, columns=list("abc")), pd.DataFrame([[1, 0, -1]], columns=list("cab"))
    fit = quadopt.ridge(frame, y, 9.0, penalty=D, prior=pd.Series({"b": 2, "c": 3, "a": 1}))
    assert (
        error(fit.coef, stacked_ridge(X, y, 9.0, np.array([[0, -1, 1]]), np.arange(1, 4))[0])
        < 1e-11
    )
    free = quadopt.ridge(frame, y, 9.0, penalty=pd.Series({"c": 1, "b": 2, "a": 0}))
    assert error(free.coef, quadopt.ridge(X, y, [0, 36, 9]).coef) < 1e-11


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"penalty": np.ones((2, 4))}, r"shape \(p, 3\)"),
        ({"penalty": 2.0}, "strength goes in lam"),
        ({"penalty": [[1, np.nan, 0]]}, "penalty at row 0, column 1 is NaN"),
        ({"prior": [1, 2]}, "prior must"),
        ({"penalty": differences(3), "lam": [1, 2, 3]}, "scale them"),
    ],
)
def test_bad_penalties(rng, options, message):
    with pytest.raises(ValueError, match=message):
        quadopt.ridge(*regression(rng, 9, 3), **{"lam": 1} | options)


@pytest.mark.parametrize("shape", [(30, 4), (6, 20)])
def test_a_penalty_for_each_feature_and_target(rng, shape):
    (X, Y), lam = regression(rng, *shape, k=3), rng.random((shape[1], 3))
    lam[:, 2] = lam[:, 0]
    for options in {}, {"lower": 0}:
        fit = quadopt.ridge(X, Y, lam, fit_intercept=True, **options)
        for j in range(3):
            alone = quadopt.ridge(X, Y[:, j], lam[:, j], fit_intercept=True, **options)
            assert error(fit.coef[:, j], alone.coef) < 1e-11
            errors = fit.summary(X, Y).std_error[:, j], alone.summary(X, Y[:, j]).std_error
            np.testing.assert_allclose(*errors, 1e-6)
    groups = quadopt.ridge_by_group(X, Y, lam, np.zeros(len(X)))
    assert error(groups.coefs[0], quadopt.ridge(X, Y, lam).coef) < 1e-10


@pytest.mark.parametrize("cv", [None, 4])
@pytest.mark.parametrize("rows", [40, 120])
def test_bands_get_their_own_penalties(rng, cv, rows):
    X, bands = rng.standard_normal((rows, 60)), np.tile(["sound", "face", "word"], 20)
    X[:, bands == "word"] *= 100
    W = rng.standard_normal((60, 2)) * np.column_stack([bands == "face", (bands == "word") / 100])
    Y = X @ W + 0.5 * rng.standard_normal((rows, 2))
    options = {"cv": cv, "bands": bands, "per_target": True, "fit_intercept": True}
    fit = quadopt.ridge_cv(X, Y, **options)
    assert fit.bands.tolist() == ["face", "sound", "word"] and fit.lam.shape == (3, 2)
    assert np.array_equal(fit.lam, quadopt.ridge_cv(X, Y, **options).lam)
    assert fit.lam[1, 0] > 30 * fit.lam[0, 0]
    each = fit.lam[np.searchsorted(fit.bands, bands)]
    assert error(fit.coef, quadopt.ridge(X, Y, each, fit_intercept=True).coef) < 1e-11
    for j in range(2):
        same = quadopt.ridge_cv(
            X, Y[:, j], [1], cv=cv, penalty=each[:, j] ** 0.5, fit_intercept=True
        )
        assert fit.cv_error[:, j].min() == pytest.approx(same.cv_error[0], 1e-6)
        plain = quadopt.ridge_cv(X, Y[:, j], cv=cv, fit_intercept=True, standardize=True)
        assert same.cv_error[0] < 0.8 * plain.cv_error.min()
    assert fit.summary(X, Y).df.shape == (2,) and len(fit.plot(target=1).lines) == 6
    shared = quadopt.ridge_cv(X, Y[:, 0], [0.1, 1, 10], cv=cv, bands=bands)
    assert shared.lam.shape == (3,) and np.isclose(shared.lam.min(), [0.1, 1, 10]).any()


@pytest.mark.parametrize("centre", [False, True])
@pytest.mark.parametrize("formed", [2000, 0])
def test_an_operator(rng, monkeypatch, centre, formed):
    monkeypatch.setattr("quadopt.least_squares.plan.FORMED_UP_TO", formed)
    monkeypatch.setattr("quadopt.least_squares.primal.LeastSquares.judged_up_to", formed)
    d = 600

    def blur(v):
        return ndimage.gaussian_filter1d(v, 2, axis=0, mode="constant")

    X, matrix = LinearOperator((d, d), blur, blur, dtype=float), blur(np.eye(d))
    y = blur(1.0 * (np.arange(d) % 100 < 30)) + 0.02 * rng.standard_normal(d)
    s = rng.uniform(0.5, 2, d) * (rng.random(d) < 0.9)
    for more in {}, {"penalty": differences(d, 1), "prior": 0.2}:
        for limits in {}, {"lower": 0, "upper": 1}:
            options = {"fit_intercept": centre, "sample_weight": s} | more | limits
            fit, formed_fit = (quadopt.ridge(M, y, 0.01, **options) for M in (X, matrix))
            assert error(fit.predict(X), formed_fit.predict(matrix)) < 1e-8
            assert (
                error(fit.coef - fit.coef.mean(), formed_fit.coef - formed_fit.coef.mean()) < 1e-8
            )
    posed = quadopt.ridge_problem(X, y, 0.01, fit_intercept=centre)
    assert error(posed.solve().w, quadopt.ridge(matrix, y, 0.01, fit_intercept=centre).coef) < 1e-8


def test_a_small_operator_works_everywhere_and_a_wrong_one_nowhere(rng):
    X, y = regression(rng, 30, 4)
    assert quadopt.ridge_cv(aslinearoperator(X), y).lam == quadopt.ridge_cv(X, y).lam
    with pytest.raises(ValueError, match="not the transpose"):
        quadopt.ridge(LinearOperator((300, 300), np.cumsum, np.cumsum), np.ones(300), 1)
    with pytest.raises(TypeError, match="no rmatvec"):
        quadopt.ridge(LinearOperator((300, 300), np.cumsum), np.ones(300), 1)


@pytest.mark.parametrize("seed", range(4))
def test_an_intercept_beside_many_splines_changes_nothing(seed):
    (X, y), D = splines(np.random.default_rng(seed), 1000, 120), differences(120)
    plain, centred = (
        quadopt.ridge_cv(X, y, [1.0], penalty=D, fit_intercept=c) for c in (False, True)
    )
    assert centred.cv_error == pytest.approx(plain.cv_error)
    assert centred.summary(X, y).df == pytest.approx(plain.summary(X, y).df)
    plain, centred = (
        quadopt.bayesian_ridge(X, y, penalty=D, fit_intercept=c) for c in (False, True)
    )
    assert centred.lam == pytest.approx(plain.lam)


@pytest.mark.parametrize("choose", [quadopt.ridge_cv, quadopt.bayesian_ridge])
def test_a_long_smoother_beside_covariates_is_as_smooth(rng, choose):
    n, extra = 6000, rng.standard_normal((6000, 2)) + np.array([0, 1e3])
    truth = np.sin(np.linspace(0, 4, n))
    X, y = (
        sparse.hstack([sparse.eye_array(n), extra]),
        truth + extra @ [1, 2] + rng.standard_normal(n),
    )
    D = sparse.hstack([differences(n, 3), sparse.csr_array((n - 3, 2))])
    fit = choose(X, y, penalty=D, fit_intercept=True)
    assert fit.lam > 1e14 and np.std(fit.coef[:n] - truth) < 0.06
    np.testing.assert_allclose(fit.summary(X, y).std_error[-2:], n**-0.5, 0.05)


def test_a_long_unobserved_tail(rng):
    n = 20_000
    X, y, seen = (
        sparse.eye_array(n),
        np.sin(np.linspace(0, 8, n)) + 0.3 * rng.standard_normal(n),
        np.arange(n) < 16_000,
    )
    errors = (
        quadopt.bayesian_ridge(X, y, penalty=differences(n, 3), sample_weight=seen)
        .summary(X, y, seen)
        .std_error
    )
    assert errors[8000] < 0.02 < errors[-1] and np.all(np.diff(errors[16_000::100]) > 0)


@pytest.mark.parametrize("weight", [0, 1])
@pytest.mark.parametrize("centre", [False, True])
def test_a_node_with_no_neighbours(rng, monkeypatch, weight, centre):
    X, y, s = sparse.eye_array(30), rng.standard_normal(30), np.append(np.ones(29), weight)
    options = {
        "penalty": sparse.csr_array(np.pad(differences(29, 1).toarray(), [(0, 0), (0, 1)])),
        "sample_weight": s,
        "fit_intercept": centre,
    }
    by_spectrum = quadopt.ridge_cv(X, y, [2.0], **options)
    monkeypatch.setattr("quadopt.least_squares.sparse_gram.PENCIL_FROM", 0)
    monkeypatch.setattr("quadopt.regression.sources.SPECTRUM_UP_TO", 0)
    by_factor = quadopt.ridge_cv(X, y, [2.0], **options)
    assert by_factor.cv_error == pytest.approx(by_spectrum.cv_error)
    assert error(by_factor.coef, by_spectrum.coef) < 1e-11


@pytest.mark.parametrize("centre", [False, True])
def test_a_stiff_smoother_under_limits(rng, centre):
    n, options = 5000, {"penalty": differences(5000), "fit_intercept": centre}
    X, y = sparse.eye_array(n), np.sin(np.linspace(0, 8, n)) + 0.3 * rng.standard_normal(n)
    floored = quadopt.ridge(X, y, 1e9, lower=0, upper=0.8, **options)
    as_rows = quadopt.ridge(X, y, 1e9, constraints=(X, 0, 0.8), **options)
    assert floored.coef.min() == 0 and error(floored.predict(X), as_rows.predict(X)) < 1e-8
    rising = quadopt.ridge(X, y, 1e9, constraints=(differences(n, 1), 0, np.inf), **options)
    assert np.diff(rising.coef).min() > -1e-12 and abs(np.mean(y - rising.predict(X))) < 1e-9


def test_several_targets_with_a_matrix_penalty_and_bounds(rng):
    (X, Y), options = regression(rng, 40, 5, k=2), {"penalty": differences(5), "lower": 0}
    assert (
        error(
            quadopt.ridge(X, Y, 1, **options).coef[:, 1],
            quadopt.ridge(X, Y[:, 1], 1, **options).coef,
        )
        < 1e-11
    )


def test_a_float32_operator_is_named_as_the_cause(rng):
    def blur(v):
        return ndimage.gaussian_filter1d(v.astype("f4"), 3, mode="constant")

    X, y = LinearOperator((6000, 6000), blur, blur, dtype="f4"), rng.random(6000)
    with pytest.raises(quadopt.ConvergenceError, match="float32"):
        quadopt.ridge(X, y, 0.01)
    assert quadopt.ridge(X, y, 0.01, tol=1e-6).solution.residual <= 1e-6


def test_bands_from_a_dict(rng):
    X, y = regression(rng, 30, 3)
    fit = quadopt.ridge_cv(pd.DataFrame(X, columns=list("abc")), y, bands={"c": 1, "a": 0, "b": 1})
    assert np.array_equal(fit.lam, quadopt.ridge_cv(X, y, bands=[0, 1, 1]).lam)
