"""Run, time and judge several solvers, on one problem or on many."""

from collections import Counter
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import fields, is_dataclass
from importlib.util import find_spec
from math import inf
from typing import TypeAlias, TypedDict, Unpack, overload

import numpy as np
from numpy.typing import ArrayLike

from quadopt.comparison.backends import NAMES, Backend, function_backend, named_backend
from quadopt.comparison.judge import Judge
from quadopt.comparison.plots import Plane
from quadopt.comparison.report import Report
from quadopt.comparison.suite import SuiteReport
from quadopt.comparison.trial import own_backend, trial
from quadopt.display import Bar, progress_bar
from quadopt.inputs.controls import Controls, as_controls, as_flag, as_number
from quadopt.inputs.regression import shared_labels
from quadopt.problem import Posed, QuadraticProblem, posed
from quadopt.solvers.auto import NAMED, as_solver
from quadopt.solvers.cg import ConjugateGradient
from quadopt.solvers.protocol import Solver
from quadopt.types import Unchecked

Contender: TypeAlias = str | Solver | Callable[..., object]
Contenders: TypeAlias = Sequence[Contender] | Mapping[str, Contender] | None

_SMALL = 500  # the order up to which the slow back ends run by default
_LONG = 2.0  # seconds, after which a comparison shows its progress


class _Options(TypedDict, total=False):
    tol: float | None
    max_iter: int | None
    w0: ArrayLike | None
    time_limit: float | None
    progress: bool | None


@overload
def compare(
    problem: QuadraticProblem, solvers: Contenders = None, **options: Unpack[_Options]
) -> Report: ...


@overload
def compare(
    problem: Mapping[Unchecked, QuadraticProblem],
    solvers: Contenders = None,
    **options: Unpack[_Options],
) -> SuiteReport: ...


def compare(
    problem: QuadraticProblem | Mapping[Hashable, QuadraticProblem],
    solvers: Contenders = None,
    *,
    tol: float | None = None,
    max_iter: int | None = None,
    w0: ArrayLike | None = None,
    time_limit: float | None = None,
    progress: bool | None = None,
) -> Report | SuiteReport:
    """Run several solvers, and judge each answer against a more accurate reference.

    Parameters
    ----------
    problem : QuadraticProblem, or dict from label to QuadraticProblem
    solvers : list, or dict from label to solver, optional
        Names and objects that `QuadraticProblem.solve` takes; the back ends "scipy", "scipy-cg",
        "cvxpy" and "cvxpy:NAME"; and functions ``f(A, b)`` that return w. By default: Cholesky, CG
        with and without Jacobi, gradient descent, both SciPy back ends and, up to order 500, cvxpy
        if it is installed. With constraints: "auto" and, up to that order, "scipy" and "cvxpy".
    tol, max_iter, w0 : optional
        As for `QuadraticProblem.solve`; functions and cvxpy keep their own settings. A row counts
        as converged if its recomputed residual meets `tol` or, without `tol`, if its error is at
        most max(1e-8, 10κε). With constraints, optimality to 1e-9 counts too.
    time_limit : float, optional
        Seconds after which a solver that reports its iterates is stopped. It keeps its row.
    progress : bool, optional
        By default a bar appears after two seconds.

    Returns
    -------
    Report, or SuiteReport for a dict of problems
        A solver that fails is a row with its cause.
    """
    given = dict(problem) if isinstance(problem, Mapping) else {None: problem}
    if not given or not all(isinstance(each, QuadraticProblem) for each in given.values()):
        raise TypeError(
            "problem must be a QuadraticProblem, such as ridge_problem returns, or a dict of them."
        )
    limit = inf if time_limit is None else as_number(time_limit, "time_limit", positive=True)
    problems, controls = {key: posed(each) for key, each in given.items()}, {}
    for key, each in problems.items():
        shared_labels(each.labels, w0=w0)
        controls[key] = as_controls(each.quadratic.b.shape, tol, max_iter, w0, check=False)
    backends = _labelled(_defaults(list(problems.values())) if solvers is None else solvers)
    wanted, count = progress is None or as_flag(progress, "progress"), len(problems) * len(backends)
    delay = _LONG if progress is None else 0
    with np.errstate(all="ignore"), progress_bar(wanted, "solver", count, False, delay) as bar:
        reports = {
            key: _report(each, backends, controls[key], limit, bar)
            for key, each in problems.items()
        }
    return SuiteReport(reports) if isinstance(problem, Mapping) else reports[None]


def _report(
    problem: Posed, backends: dict[str, Backend], controls: Controls, limit: float, bar: Bar
) -> Report:
    def tick(done: int = 0) -> None:
        if bar is not None:
            bar.update(done)

    judge, rows = Judge(problem, controls.tol), []
    for label, backend in backends.items():
        rows.append(trial(label, backend, problem, controls, judge, limit, tick))
        tick(1)
    plane = Plane.of(problem, judge.reference)
    return Report(rows, judge.description, len(problem.quadratic.b), *judge.conditions(), plane)


def _defaults(problems: list[Posed]) -> dict[str, Contender]:
    small = all(len(problem.quadratic.b) <= _SMALL for problem in problems)
    solvers: dict[str, Contender] = {
        "cholesky": "cholesky",
        "cg": "cg",
        "cg, no Jacobi": ConjugateGradient(None),
    }
    names = ["gd", "scipy"] + ["scipy-cg"] * (not any(problem.limited for problem in problems))
    if any(problem.constraints for problem in problems):
        solvers, names = {}, ["auto"] + ["scipy"] * small
    names += ["cvxpy"] * bool(small and find_spec("cvxpy"))
    return solvers | {name: name for name in names}


def _labelled(solvers: Unchecked) -> dict[str, Backend]:
    if isinstance(solvers, Mapping):
        pairs = [(str(label), solver) for label, solver in solvers.items()]
    else:
        alone = isinstance(solvers, str) or hasattr(solvers, "steps") or callable(solvers)
        pairs = [(_label(solver), solver) for solver in ([solvers] if alone else solvers)]
    if not pairs:
        raise ValueError("solvers is empty. Leave it out for the usual ones.")
    backends, seen = {}, Counter[str]()
    for label, solver in pairs:
        seen[label] += 1
        backends[label if seen[label] == 1 else f"{label} ({seen[label]})"] = _backend(solver)
    return backends


def _backend(solver: Unchecked) -> Backend:
    if not isinstance(solver, str):
        is_function = callable(solver) and not hasattr(solver, "steps")
        return function_backend(solver) if is_function else own_backend(as_solver(solver))
    if solver == "auto" or solver in NAMED:
        return own_backend(as_solver(solver))
    if backend := named_backend(solver):
        return backend
    names = ["auto", *NAMED, *NAMES, "cvxpy:NAME"]
    raise ValueError(f"Each solver must be one of {names}, but one is {solver!r}.")


def _label(solver: Unchecked) -> str:
    """Name a solver by its settings that differ from the defaults."""
    function = getattr(solver, "func", solver)  # inside a functools.partial
    name = getattr(solver, "name", None) or getattr(function, "__name__", str(solver))
    settings = []
    for field in fields(solver) if is_dataclass(solver) else ():
        value = getattr(solver, field.name, None)
        plain = value is None or isinstance(value, str | int | float)
        if field.name != "name" and not (plain and value == field.default):
            settings.append(f"{field.name}={value if plain else type(value).__name__}")
    return f"{name}({', '.join(settings)})" if settings else name
