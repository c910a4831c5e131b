"""Which routes a least-squares problem takes, in order. Everything here is a pure function.

A route only proposes an answer. The first that `certify` passes is returned. Before these come
`shortcuts.py`, which shrinks a large problem, and for a penalty on each target one spectrum for
all, if `spectrum_pays`. With limits, `bounded.py` comes here once for each face.
"""

from enum import Enum, auto
from typing import NamedTuple

CHEAP_FACTOR_UP_TO = 500  # the order of a dense factor that takes a few milliseconds
DENSE_FACTOR_UP_TO = 5000  # that of one which takes about a second, worth it with no penalty
SPARSE_DUAL_UP_TO = 2000  # rows; beyond, CG does better on the primal, which Jacobi evens out
STACKED_QR_UP_TO = 200  # columns of a wide X, for which a QR of d × d is still cheap
SINGLE_FROM = 240  # the smaller side at which a float32 product repays two more passes over X
SINGLE_FROM_WORK = 2e9  # multiplications in that product; below, its bookkeeping shows
SIDE_PER_TARGET = 24  # each target makes those passes longer
FACTORS_PER_SPECTRUM = 24  # what one decomposition costs
PENCIL_FROM = 300  # columns, from which a sparse factor for each penalty beats one spectrum
SPECTRUM_UP_TO = 1000  # and up to which the spectrum takes over where those factors are too rough
WIDEST_BAND = 32  # beyond, rotations take several times as long as a supernodal factor
FORMED_UP_TO = 2000  # columns of a LinearOperator that may be formed for QR, if CG falls short
FEW_PENALTIES = 3  # so few are solved one by one, whatever the shape


class Form(Enum):
    """What is solved."""

    PRIMAL = auto()  # (ZᵀZ + Λ)w = ZᵀT
    EVERY_DIGIT = auto()  # the same, to 12 digits in each coefficient
    DUAL = auto()  # one unknown for each row
    PRODUCTS = auto()  # the primal, held only to what a matrix-free solve can show
    PENCIL = auto()  # a sparse factor of X over a sparse D: by rotations, if they lie in a band
    STACKED_QR = auto()  # Z over the penalty's rows
    ROW_SPACE_QR = auto()  # the same, within the span of the rows of a wide Z


class Method(Enum):
    """What solves the primal or the dual."""

    ASKED = auto()  # the caller's solver, or the automatic choice
    CHOLESKY = auto()
    PLAIN_CG = auto()  # Jacobi would change which minimiser CG finds


class Route(NamedTuple):
    """One way to solve a least-squares problem."""

    form: Form
    method: Method = Method.ASKED
    reason: str = ""  # for a first choice that is not the obvious one


class Shape(NamedTuple):
    """What the choice of route knows of a problem."""

    n: int
    d: int
    unpenalised: int = 0
    dense: bool = True
    small: bool = False  # whether Z is held whole
    underflows: bool = False  # whether ZᵀT does
    sparse_product: bool = False  # whether ZᵀZ is sparse, with a cheap factor
    diagonal: bool = True  # whether the penalty is, as the wide routes need
    opaque: bool = False  # whether X is known only by its products
    pencil: bool = False  # whether there is one


class Options(NamedTuple):
    """What it knows of the call."""

    automatic: bool = True  # whether the solver is ours to choose
    direct: bool = False  # whether the caller chose Cholesky
    preconditioned: bool = False  # by the caller's own approximation to the primal's inverse
    every_digit: bool = True  # False with a tol, or where a fit only steers a search
    precise: bool = False  # whether a compensated residual is demanded, which the dual lacks


def plan(shape: Shape, options: Options) -> list[Route]:
    """List the routes to try. The last is QR, wherever X's entries are within reach."""
    n, d, free = shape.n, shape.d, shape.unpenalised
    stacked = d <= max(2 * n, STACKED_QR_UP_TO) or not shape.diagonal
    qr = Form.STACKED_QR if stacked else Form.ROW_SPACE_QR
    if shape.underflows:
        return [Route(qr, reason="X.T @ y underflows")]
    if shape.opaque:
        method = Method.PLAIN_CG if free == d and options.automatic else Method.ASKED
        return [Route(Form.PRODUCTS, method), Route(qr)][: 1 + (d <= FORMED_UP_TO)]
    if shape.pencil:
        asked = [] if options.automatic or options.direct else [Route(Form.PRIMAL)]
        others = plan(shape._replace(pencil=False), options)[len(asked) :]
        return [*asked, Route(Form.PENCIL, reason="X and the penalty are sparse"), *others]
    if free == d and options.automatic and shape.small:
        if d >= n:
            return [Route(qr, reason="a small unpenalised X has too few rows for its columns")]
        return [Route(Form.EVERY_DIGIT if options.every_digit else Form.PRIMAL), Route(qr)]
    if shape.dense and shape.diagonal and d > 4 * n and n <= 2 * free < 2 * d:
        return [Route(qr, reason="X is wide, with too many unpenalised columns for the dual")]
    if options.precise and shape.dense and d > 2 * n:
        return [Route(qr, reason="X is wide, and the dual cannot be refined against it")]
    form = Form.DUAL if _dual_serves(shape, options) else Form.PRIMAL
    if form is Form.DUAL and shape.dense and d <= 2 * n and not free:
        return [Route(form), Route(Form.PRIMAL), Route(qr)]  # the primal can be refined further
    if shape.dense or not ((free or not shape.diagonal) and options.automatic):
        return [Route(form), Route(qr)]
    if (min(n, d) if shape.diagonal else d) <= DENSE_FACTOR_UP_TO:
        return [Route(form, Method.CHOLESKY), Route(qr)]
    iterative = Route(form, Method.PLAIN_CG if free == d else Method.ASKED)
    if shape.sparse_product:
        return [Route(Form.PRIMAL, Method.CHOLESKY), iterative, Route(qr)]
    return [iterative, Route(form, Method.CHOLESKY), Route(qr)]


def _dual_serves(shape: Shape, options: Options) -> bool:
    n, d, free = shape.n, shape.d, shape.unpenalised
    if d < n or not shape.diagonal or options.preconditioned or options.precise:
        return False
    if n <= 2 * free < 2 * d:
        return False
    return shape.dense or n <= SPARSE_DUAL_UP_TO or free > 0 or options.direct


def single_pays(long: int, short: int, targets: int, scattered: bool = False) -> bool:
    """Say whether to form the product in float32. Passes cost double if X is `scattered`."""
    least = max(SINGLE_FROM * (1 + scattered), SIDE_PER_TARGET * targets)
    return short >= least and long * short**2 >= SINGLE_FROM_WORK


def spectrum_pays(shape: Shape, penalties: int) -> bool:
    """Say whether one decomposition beats a factor, and a pass over X, for each penalty."""
    n, d = shape.n, shape.d
    each = 1 + 75 * n / d**2  # in factors; a pass runs 25 times slower than a factor's arithmetic
    return shape.dense and d < n and penalties > max(FEW_PENALTIES, FACTORS_PER_SPECTRUM / each)
