"""Trials of penalty matrices, priors, bands, operators, robust errors and saved files."""

import tempfile
from pathlib import Path

import numpy as np
import scipy
from scipy import sparse
from scipy.sparse.linalg import aslinearoperator

import quadopt
from tests import exact
from tests.campaign.common import EPS, LAYOUTS, OUTCOMES, judge, pick
from tests.campaign.regressions import accumulated, draw
from tests.helpers import error


class Truth:
    """The exact fit for λ‖D(w − prior)‖², and the error that the promise allows."""

    def __init__(self, rows, D, lam, prior):
        self.rows, D = rows, D.toarray() if sparse.issparse(D) else np.diag(D) if D.ndim == 1 else D
        wide, d = exact.wide(D if len(D) else np.zeros((1, D.shape[1]))), len(prior)
        P = exact.entries(wide.transpose() * wide) * lam
        self.A = rows.gram + P
        self.scale = np.sqrt(self.A.diagonal().astype(float))
        self.w = self.allowed = None
        mean = rows.intercept * rows.mean
        Z = (exact.entries(exact.wide(np.column_stack([rows.X, rows.y]))) - mean).astype(float)
        Z = np.vstack([rows.s[:, None] ** 0.5 * Z, lam**0.5 * np.column_stack([D, D @ prior])])
        as_given = np.linalg.norm(rows.s[:, None] ** 0.5 * rows.X, axis=0) + self.scale
        if (
            len(Z) < d
            or not self.scale.all()
            or scipy.linalg.svdvals(Z[:, :d] / as_given)[-1] < 1e-12
        ):
            return
        self.exact = exact.eliminate(
            self.A, rows.cross + P @ exact.entries(exact.wide(prior))[:, 0]
        )
        w, values = self.exact.astype(float), scipy.linalg.svdvals(Z[:, :d] / self.scale)
        size, misfit = np.linalg.norm(self.scale * w) or 1, np.linalg.norm(Z[:, d] - Z[:, :d] @ w)
        self.condition = values[0] / values[-1] * (1 + misfit / size / values[-1])
        Q, R = np.linalg.qr(Z[:, :d])
        theirs = error(scipy.linalg.solve_triangular(R, Q.T @ Z[:, d]), w, self.scale)
        if self.condition < 1e13:
            self.w, self.allowed = w, max(10 * theirs, EPS * self.condition)

    def check(self, kind, coef, prior, solution=None, floor=0.0):
        if self.w is None:
            assert np.isfinite(coef).all()
            return OUTCOMES.update([(kind, "undetermined")])
        solution = solution or quadopt.Solution(coef, 0, 0, True, "spectral", "", 0, [])
        # The promise is on the departure from the prior, where that is the larger.
        found = min(
            error(coef, self.w, self.scale), error(coef - prior, self.w - prior, self.scale)
        )
        judge(kind, solution, found, max(self.allowed, floor))


def drawn(rng, rows=(5, 12, 40, 300)):
    """Return a case, D and a prior. Some are smoothers, whose X lies in a band."""
    case = draw(rng, rows, plain_penalty=True)._replace(standardize=False)
    n, d = case.X.shape
    if smoother := rng.random() < 0.4:
        first = rng.integers(d, size=n)[:, None]
        X = ((first <= np.arange(d)) & (np.arange(d) < first + pick(rng, 1, 3))) * pick(
            rng, 1.0, rng.random((n, d))
        )
        case = case._replace(X=X, truth=exact.Regression(X, case.y, case.s, case.intercept))
    D = pick(
        rng, *[quadopt.differences(d, pick(rng, 1, 2, 3))] * (1 + 4 * smoother),
        rng.standard_normal((pick(rng, 1, d, 2 * d), d)), rng.random(d) * (rng.random(d) < 0.7),
        sparse.random_array((2 * d, d), density=0.2, rng=rng),
    )  # fmt: skip
    if smoother and d > 4 and rng.random() < 0.3:  # a covariate beside the band
        D = sparse.hstack([quadopt.differences(d - 1), sparse.csr_array((d - 3, 1))])
        X[:, -1] = rng.standard_normal(n) + pick(rng, 0, 50)
        case = case._replace(truth=exact.Regression(X, case.y, case.s, case.intercept))
    lam = pick(rng, 1.0, 10 ** rng.uniform(-6, 12 if smoother else 6))
    prior = pick(rng, 0, 0, 1, 100) * rng.standard_normal(d)
    X = sparse.csr_array(case.X) if smoother else pick(rng, *LAYOUTS)(case.X)
    return case._replace(lam=lam), X, D, prior


def fit(rng):
    case, X, D, prior = drawn(rng)
    truth, options = Truth(case.truth, D, case.lam, prior), {"penalty": D, "prior": prior}
    way = pick(rng, "ridge", "ridge", "stream", "path", "loose bounds", "operator")
    if way == "path":
        lams = [case.lam, 10 ** rng.uniform(-3, 3)]
        path = quadopt.ridge_path(X, case.y, lams, **case.options, **options)
        return truth.check("penalised path", path.coefs[0], prior)
    if way == "stream":
        stream = saved(accumulated(rng, case, case.y))
        found = stream.fit(case.lam, fit_intercept=case.intercept, check=False, **options)
    else:
        X = aslinearoperator(np.nan_to_num(case.X).astype(float)) if way == "operator" else X
        options |= {"lower": -1e300} if way == "loose bounds" else {}
        found = saved(quadopt.ridge(X, case.y, case.lam, check=False, **case.options, **options))
    truth.check(f"penalised {way}", found.coef, prior, found.solution)


def saved(stored):
    with tempfile.TemporaryDirectory() as folder:
        stored.save(path := Path(folder) / "stored.npz")
        return quadopt.load(path)


def selection(rng):
    """Held-out errors against exact refits, with bands or with a matrix."""
    (case, X, D, prior), cv = drawn(rng, (12, 30)), pick(rng, None, 3)
    n, d, lam, options = *case.X.shape, case.lam, {"penalty": D}
    if banded := rng.random() < 0.25:
        options = {"bands": rng.integers(2, size=d)}
    try:
        found = quadopt.ridge_cv(X, case.y, [lam], cv=cv, prior=prior, **case.options, **options)
    except ValueError as refusal:
        found = refusal
    if banded:
        D, lam = found.lam[np.searchsorted(found.bands, options["bands"])] ** 0.5, 1.0
    squares, slack = np.zeros(n), np.zeros(n)
    for test in np.array_split(np.arange(n), cv or n):
        if not len(test := test[case.s[test] > 0]):
            continue
        rows = exact.Regression(
            case.X, case.y, case.s * ~np.isin(np.arange(n), test), case.intercept
        )
        if (truth := Truth(rows, D, lam, prior)).w is None or truth.condition > 1e9:
            return OUTCOMES.update([("penalised held out", "undetermined")])
        squares[test] = rows.errors(truth.exact, case.X[test], case.y[test]) ** 2
        new = (case.X[test] - case.intercept * rows.mean[:-1].astype(float)) / truth.scale
        reach = np.linalg.norm(new, axis=1) * np.linalg.norm(
            truth.scale * (abs(truth.w) + abs(prior))
        )
        slack[test] = (max(1e-11, EPS * truth.condition) * (reach + abs(case.y[test]))) ** 2
    if isinstance(found, ValueError):
        raise found
    expected, slack = (np.average(values, weights=case.s) ** 0.5 for values in (squares, slack))
    gap = abs(found.cv_error.min() ** 0.5 - expected)
    assert gap <= 1e-6 * expected + slack, f"wrong: {gap / expected:.1e}, {slack / expected:.1e}"
    OUTCOMES["penalised held out", "right"] += 1


def deviations(rng):
    """One coefficient's posterior deviation, and its classical and HC0 errors."""
    case, X, D, prior = drawn(rng, (12, 40))
    truth, rows, j = Truth(case.truth, D, case.lam, prior), case.truth, rng.integers(len(prior))
    if truth.w is None or truth.condition > 1e7 or len(rows.y) <= len(prior) + 1:
        return OUTCOMES.update([("penalised errors", "undetermined")])
    options = case.options | {"penalty": D, "prior": prior}
    column = exact.eliminate(truth.A, exact.entries(exact.wide(np.eye(len(prior))[j]))[:, 0])
    means = np.linalg.norm(rows.mean[:-1].astype(float) / truth.scale) * case.intercept
    rtol = 1e-5 + (10 * EPS * means * truth.condition) ** 2 * len(rows.s)
    belief = saved(quadopt.bayesian_ridge(X, case.y, case.lam, **options))
    found = belief.summary(X, case.y, case.s).std_error[j] / belief.noise_variance**0.5
    np.testing.assert_allclose(
        found, posterior := float(column[j]) ** 0.5, rtol, err_msg="posterior"
    )
    fit = quadopt.ridge(X, case.y, case.lam, **options)
    if (summary := fit.summary(X, case.y, case.s)).noise_variance > 0:
        found, expected = (
            summary.std_error[j] / summary.noise_variance**0.5,
            float(column @ rows.gram @ column),
        )
        np.testing.assert_allclose(
            found**2, expected, 2 * rtol, 1e-6 * posterior**2, err_msg="classical"
        )
    Z = exact.entries(exact.wide(rows.X)) - case.intercept * rows.mean[:-1]
    pulls, left = rows.s * (Z @ column).astype(float), rows.errors(truth.exact, rows.X, rows.y)
    size = np.linalg.norm(truth.scale * (abs(truth.w) + abs(prior))) + float(rows.spread) ** 0.5
    found = fit.summary(X, case.y, case.s, errors="HC0").std_error[j]
    np.testing.assert_allclose(
        found, np.linalg.norm(pulls * left), rtol, 1e-8 * posterior * size, err_msg="HC0"
    )
    OUTCOMES["penalised errors", "right"] += 1
