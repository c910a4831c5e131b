import pytest

from tests.campaign import one_problem
from tests.campaign.common import OUTCOMES

# Each of these numbers once showed a fault.
KNOWN = [
    469,
    2325,
    2924,
    3650,
    7593,
    10560,
    12559,
    15667,
    16825,
    20849,
    21769,
    57451,
    62729,
    125245,
    221781,
    315791,
    320963,
    347947,
    390571,
    516610,
    525209,
    544320,
    569208,
    706057,
    708980,
    925679,
    909422,
    1023074,
    2002424,
    4019511,
    4032561,
    4039882,
    4041140,
    4043057,
    4093028,
    4094472,
    4133148,
    6001229,
    6016075,
    6023261,
    6044922,
    6046305,
    6076785,
    6100927,
    6118702,
    6139605,
    6142999,
    6146305,
    6175184,
    6191769,
    6194389,
    7023771,
    7037594,
    7098512,
    7099214,
    7173530,
    8094117,
    8134664,
    8151129,
]


def test_a_short_campaign_reaches_every_entry_point_and_finds_nothing():
    for number in range(2000):
        one_problem(number)
    reached = {kind for kind, outcome in OUTCOMES if outcome == "right"}
    assert reached == {
        "quadratic", "bounded", "compare", "kernel", "newton", "ridge", "ridge_problem", "stream",
        "dask", "path", "bounded ridge", "ridge_cv", "held out", "bayesian", "deviations",
        "estimators", "factorize", "null space", "graph",
        "constrained", "infeasible", "unbounded", "constrained ridge",
        "stack", "groups", "rolling", "many targets",
        "penalised ridge", "penalised stream", "penalised path", "penalised loose bounds",
        "penalised operator", "penalised held out", "penalised errors",
    }  # fmt: skip


@pytest.mark.parametrize("number", KNOWN)
def test_a_problem_that_once_failed(number):
    before = OUTCOMES.total()
    one_problem(number)
    assert OUTCOMES.total() > before
