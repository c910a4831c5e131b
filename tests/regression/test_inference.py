"""Summaries, against statsmodels."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

import quadopt
from tests.helpers import error, regression

KINDS = {
    "classical": {},
    **{name: {"cov_type": name} for name in ("HC0", "HC1", "HC2", "HC3")},
    "clustered": {"cov_type": "cluster"},
}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("centre", [False, True])
@pytest.mark.parametrize("weighted", [False, True])
def test_with_no_penalty_it_agrees_with_statsmodels(rng, kind, centre, weighted):
    X, y = regression(rng, 60, 4)
    y = 0.1 * y + X[:, 0] / X[:, 0].std() * rng.standard_normal(60)
    s, labels = rng.uniform(0.2, 3, 60) if weighted else np.ones(60), rng.integers(9, size=60)
    ours, theirs = {"errors": kind}, KINDS[kind]
    if kind == "clustered":
        ours, theirs = (
            {"clusters": [f"firm {i}" for i in labels]},
            theirs | {"cov_kwds": {"groups": labels}},
        )
    peer = sm.WLS(y, sm.add_constant(X) if centre else X, s).fit(**theirs)
    summary = quadopt.ridge(X, y, 0, fit_intercept=centre, sample_weight=s).summary(X, y, s, **ours)
    expected = np.column_stack([peer.params, peer.bse, peer.conf_int(0.1), peer.pvalues])
    np.testing.assert_allclose(summary.to_frame(0.9), expected, 1e-8)
    np.testing.assert_allclose(summary.interval(0.9), expected[-4:, 2:4], 1e-8)
    np.testing.assert_allclose(summary.p_value, peer.pvalues[-4:], 1e-8)
    assert error(summary.covariance, peer.cov_params()[-4:, -4:]) < 1e-9


def test_several_targets_and_dropped_rows(rng):
    X, Y = regression(rng, 40, 3, k=2)
    X, Y = pd.DataFrame(X, columns=["a", "<b>", "c"]), pd.DataFrame(Y, columns=["u", "v"])
    s, labels = 1.0 * (np.arange(40) >= 5), np.arange(40) // 5
    summary = quadopt.ridge(X, Y, 0, fit_intercept=True, sample_weight=s).summary(
        X, Y, s, clusters=labels
    )
    alone = quadopt.ridge(X[5:], Y["v"][5:], 0, fit_intercept=True)
    alone = alone.summary(X[5:], Y["v"][5:], clusters=labels[5:])
    pd.testing.assert_frame_equal(summary.to_frame().loc["v"], alone.to_frame())
    assert summary.interval().shape == (3, 2, 2) and summary.covariance.shape == (2, 3, 3)
    assert "<b>" not in summary._repr_html_() and "7 clusters" in summary.note


def test_recency_weights_are_not_precisions(rng):
    X, s = rng.standard_normal((300, 1)), 0.94 ** np.arange(300)[::-1]
    Y = X + rng.standard_normal((300, 400))
    fit = quadopt.ridge(X, Y, 0, fit_intercept=True, sample_weight=s)
    classical, robust = fit.summary(X, Y, s), fit.summary(X, Y, s, errors="HC3")
    assert "precisions" in str(classical) and 'errors="HC3"' in classical.note
    assert np.median(classical.std_error) < 0.5 * fit.coef.std()
    assert np.mean(robust.std_error**2) ** 0.5 == pytest.approx(fit.coef.std(), 0.15)


def test_a_penalty_prints_no_p_value(rng):
    X, y = regression(rng, 30, 3)
    plain, penalised = (quadopt.ridge(X, y, lam).summary(X, y) for lam in (0, 1))
    assert str(plain).splitlines()[1].endswith(" p")
    assert str(penalised).splitlines()[1].endswith("97.5%") and "bias" in penalised.note
    assert "p_value" not in penalised.to_frame() and penalised.p_value is None


def test_what_cannot_be_estimated_is_refused(rng):
    X, y = regression(rng, 20, 3)
    X[:, 0] = np.arange(20) == 7
    fit = quadopt.ridge(X, y, 0)
    for options, message in (
        ({"errors": "HC3"}, "through row 7"),
        ({"errors": "hc9"}, "one of"),
        ({"clusters": np.ones(20)}, "two or more"),
        ({"clusters": [1, 2]}, "clusters must have one label"),
        ({"clusters": np.arange(20), "errors": "HC2"}, "no clustered form"),
    ):
        with pytest.raises(ValueError, match=message):
            fit.summary(X, y, **options)
    with pytest.raises(TypeError, match="in memory"):
        fit.summary(quadopt.RidgeAccumulator().update(X, y), errors="HC0")
    with pytest.raises(ValueError, match="between 0 and 1"):
        fit.summary(X, y).interval(95)
