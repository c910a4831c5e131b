"""Against exact fractions."""

import numpy as np
import pytest
from scipy import sparse

from quadopt.linalg.compensated import GAIN_PER_SLICE, Doubled, product, two_sum
from quadopt.types import EPS
from tests.helpers import fractions


def exact(value):
    return fractions(value.high) + fractions(value.low)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("levels", [1, 2])
@pytest.mark.parametrize("size", [1, 1e-140, 1e140])
def test_each_row_of_a_product_is_precise_against_its_own_terms(rng, form, levels, size):
    A = rng.standard_normal((12, 300)) * np.outer(*(10 ** rng.uniform(-9, 9, n) for n in (12, 300)))
    A *= size * (rng.random(A.shape) < 0.5)
    A[[0, 5, 11]] = 0
    x = rng.standard_normal(300) * 10 ** rng.uniform(-9, 9, 300)
    gap = exact(product(form(A), x, levels)) - fractions(A) @ fractions(x)
    assert np.all(abs(gap.astype(float)) <= EPS * GAIN_PER_SLICE**levels * abs(A * x).max(axis=1))


def test_doubled_arithmetic(rng):
    a, b = (two_sum(rng.standard_normal(99), 1e-9 * rng.standard_normal(99)) for _ in range(2))
    x, y = exact(a), exact(b)
    for found, expected in (a * b, x * y), (a / b, x / y), (a - b, x - y):
        assert abs((exact(found) / expected - 1).astype(float)).max() < 1e-28
    assert abs(exact(a.summed()) - x.sum()) < 1e-28
    assert (Doubled.of(1e20) + 1.0 - 1e20).rounded() == 1
