"""The penalty of a smoother."""

from math import comb

import numpy as np
from scipy import sparse

from quadopt.inputs.controls import as_count

_HIGHEST = 56  # the order up to which float64 holds the binomial coefficients exactly


def differences(d: int, order: int = 2) -> sparse.csr_array:
    """Return the D for which ``D @ w`` is ``numpy.diff(w, order)``.

    As a `penalty` it measures roughness, and leaves polynomials of degree below `order` alone.

    Parameters
    ----------
    d : int
        The number of coefficients.
    order : int

    Returns
    -------
    sparse CSR array of shape (d − order, d)

    Examples
    --------
    >>> differences(4).toarray()
    array([[ 1., -2.,  1.,  0.],
           [ 0.,  1., -2.,  1.]])
    """
    d, order = as_count(d, "d", 1), as_count(order, "order")
    if order > _HIGHEST:
        raise ValueError(f"order must be at most {_HIGHEST}, but is {order}.")
    stencil = [(-1.0) ** (order - j) * comb(order, j) for j in range(order + 1)]
    rows = max(d - order, 0)
    starts = np.arange(rows + 1, dtype=np.int32 if d * len(stencil) < 2**31 else np.int64)
    columns = np.column_stack([starts[:-1] + j for j in range(order + 1)]).ravel()
    return sparse.csr_array((np.tile(stencil, rows), columns, starts * len(stencil)), (rows, d))
