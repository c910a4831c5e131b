import itertools
import os

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from sklearn.model_selection import GroupKFold, KFold, TimeSeriesSplit

import quadopt
from tests.helpers import error, regression

X, Y = regression(np.random.default_rng(0), 500, 6, k=2)
WEIGHTS = np.random.default_rng(1).uniform(0, 2, 500) * (np.arange(500) > 40)
FRAME = pd.DataFrame(X, columns=list("abcdef")).assign(y=Y[:, 0], z=Y[:, 1], s=WEIGHTS)
OPTIONS = {"fit_intercept": True, "standardize": True}


def held(kind):
    if kind == "uneven arrays":
        return da.from_array(X, (37, 4)), da.from_array(Y, (101, 1)), da.from_array(WEIGHTS, 500)
    if kind == "targets in memory":
        return da.from_array(X, ((0, 3, 497, 0), 6)), Y, WEIGHTS
    if kind == "unknown sizes":
        keep = da.from_array(np.arange(600) < 500, 70)
        padded = (da.from_array(np.concatenate([v, v[:100]]), 70) for v in (X, Y))
        return *(v[keep] for v in padded), da.from_array(WEIGHTS, 99)
    frame = dd.from_pandas(FRAME, npartitions=9)
    return frame[list("abcdef")], frame[["y", "z"]].repartition(npartitions=2), frame.s


@pytest.mark.parametrize("kind", ["uneven arrays", "targets in memory", "unknown sizes", "frames"])
def test_every_function_gives_the_in_memory_fit(kind):
    A, b, s = held(kind)

    def both(function, *arguments, **keywords):
        keywords |= OPTIONS
        return [
            function(p, q, *arguments, sample_weight=r, **keywords)
            for p, q, r in ((A, b, s), (X, Y, WEIGHTS))
        ]

    ours, theirs = both(quadopt.ridge, 2.0)
    assert error(ours.coef, theirs.coef) < 1e-11
    assert error(ours.summary(A, b, s).std_error, theirs.summary(X, Y, WEIGHTS).std_error) < 1e-9
    ours, theirs = both(quadopt.ridge_path, [0, 5.0])
    np.testing.assert_allclose(ours.intercepts, theirs.intercepts, 1e-9)
    for cv in 4, KFold(3, shuffle=True, random_state=0), TimeSeriesSplit(2):
        ours, theirs = both(quadopt.ridge_cv, [0, 1.0, 1e4], cv=cv)
        np.testing.assert_allclose(ours.cv_error, theirs.cv_error, 1e-9)
        assert error(ours.coef, theirs.coef) < 1e-11
    ours, theirs = both(quadopt.bayesian_ridge)
    with dask.config.set(scheduler=lambda *_, **__: pytest.fail("predict computed")):
        lazy = ours.predict(A), *ours.predict(A, return_std=True)
    for found, expected in zip(dask.compute(*lazy), (theirs.predict(X), *theirs.predict(X, True))):
        assert error(found, expected) < 1e-9


def test_what_cannot_be_done_is_refused():
    with pytest.raises(ValueError, match="cv=5"):
        quadopt.ridge_cv(da.from_array(X), Y)
    with pytest.raises(ValueError, match="X has 500 rows, but y has 499"):
        quadopt.ridge(da.from_array(X), Y[1:], 1.0)


TABLE = FRAME.assign(key=np.arange(500) * 37 % 50)
SHUFFLES = {
    "set_index": lambda f: f.set_index("key", drop=False),
    "sort": lambda f: f.sort_values("key"),
    "merge": lambda f: f.merge(
        dd.from_pandas(pd.DataFrame({"key": range(50)}), 4), broadcast=False
    ),
}


def check_shuffled(name):
    frame = SHUFFLES[name](dd.from_pandas(TABLE, 6))
    (A, b, s), columns = (frame[list("abc")], frame.y, frame.s), list("abc")
    ours, theirs = (
        quadopt.ridge(A, b, 1, sample_weight=s),
        quadopt.ridge(TABLE[columns], TABLE.y, 1, sample_weight=TABLE.s),
    )
    assert error(ours.coef, theirs.coef) < 1e-11
    assert ours.summary(A, b, s).r_squared == pytest.approx(
        theirs.summary(TABLE[columns], TABLE.y, TABLE.s).r_squared
    )
    assert error(quadopt.ridge_cv(A, b, [1], cv=3, sample_weight=s).coef, theirs.coef) < 1e-11
    with pytest.raises(ValueError, match=r"needs groups.*persist"):
        quadopt.ridge_cv(A, b, [1], cv=GroupKFold(5), groups=frame.key)
    held = frame.persist()
    found, expected = (
        quadopt.ridge_cv(f[columns], f.y, [1], cv=GroupKFold(5), groups=f.key % 5).cv_error
        for f in (held, TABLE)
    )
    assert error(found, expected) < 1e-9
    for X, y in (A, Y[:, 0]), (A.to_dask_array(), b.to_dask_array()):
        with pytest.raises(ValueError, match=r"cannot be paired.*persist"):
            quadopt.ridge(X, y, 1)
    fit = quadopt.ridge(held[columns], held.y.compute().to_numpy(), 1, sample_weight=held.s)
    assert error(fit.coef, theirs.coef) < 1e-11


@pytest.mark.parametrize("name", SHUFFLES)
def test_rows_stay_paired_after_a_shuffle(name):
    check_shuffled(name)


def test_a_source_in_no_fixed_order_is_read_once_for_each_pass():
    frame = dd.from_map(
        lambda i: TABLE[i::4].sample(frac=1, ignore_index=True), range(4), meta=TABLE[:0]
    )
    assert (
        error(
            quadopt.ridge(frame[["a"]], frame.y, 1).coef, quadopt.ridge(X[:, :1], Y[:, 0], 1).coef
        )
        < 1e-11
    )
    sizes = itertools.count(10)
    frame = dd.from_map(lambda i: TABLE[: next(sizes)], range(2), meta=TABLE[:0])
    with pytest.raises(ValueError, match="changed between two evaluations"):
        quadopt.ridge(frame[["a"]], frame.y, 1)


def test_only_the_columns_in_use_are_read():
    read = set()

    def load(i, columns=None):
        read.update(columns)
        return TABLE[i::4][columns]

    frame = dd.from_map(load, range(4), meta=TABLE[:0])
    quadopt.ridge(frame[["a", "c"]], frame.y, 1)
    assert read == {"a", "c", "y"}


@pytest.fixture(scope="module")
def client():
    settings = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with (
        LocalCluster(n_workers=2, processes=True, **settings) as cluster,
        Client(cluster) as client,
    ):
        yield client


def test_a_cluster_survives_a_killed_worker(client, tmp_path):
    marker, main = tmp_path / "killed", os.getpid()

    def load(block, block_id=None):
        assert os.getpid() != main, "rows reached the client"
        if block_id[0] == 6 and not marker.exists():
            marker.touch()
            os._exit(1)
        return block

    rows = da.from_array(X, (50, 6)).map_blocks(load, meta=X[:0])
    fit = quadopt.ridge(rows, da.from_array(Y, 64), 1.0, **OPTIONS)
    assert marker.exists()
    assert error(fit.coef, quadopt.ridge(X, Y, 1.0, **OPTIONS).coef) < 1e-11
    assert error(fit.predict(rows).compute(), fit.predict(X)) < 1e-14


def test_a_bad_value_on_a_worker_is_the_usual_error(client):
    frame = FRAME.copy()
    frame.loc[321, "c"] = np.nan
    frame = dd.from_pandas(frame, npartitions=5)
    with pytest.raises(ValueError, match="X at row 321, column 'c' is NaN"):
        quadopt.ridge_cv(frame[list("abc")], frame.y, cv=7)


@pytest.mark.parametrize("name", SHUFFLES)
def test_rows_stay_paired_after_a_shuffle_on_a_cluster(client, name):
    check_shuffled(name)
