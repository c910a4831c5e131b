"""What differs between machines: containers, the BLAS, and the console's encoding."""

import ast
import ctypes
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import quadopt
from quadopt.linalg import blas, memory, threads

SOURCES = sorted(Path(quadopt.__file__).parent.rglob("*.py"))


@pytest.mark.parametrize(
    ("line", "files"),
    [
        ("0::/pod/job", {"pod/memory.max": 9e8, "pod/memory.current": 7e8,
                         "pod/job/memory.max": "max",
                         "pod/memory.stat": "anon 5\ninactive_file 100000000"}),
        ("4:memory:/hidden", {"memory/memory.limit_in_bytes": 9e8,
                              "memory/memory.usage_in_bytes": 7e8,
                              "memory/memory.stat": "total_inactive_file 100000000"}),
    ],
)  # fmt: skip
def test_a_container_limits_the_free_memory(tmp_path, monkeypatch, line, files):
    for name, text in (files | {"self": f"3:cpu:/\n{line}"}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text if isinstance(text, str) else f"{text:.0f}\n")
    monkeypatch.setattr(memory, "MEMBERSHIP", tmp_path / "self")
    monkeypatch.setattr(memory, "CGROUPS", tmp_path)
    assert memory.fits(2.9e8)
    with pytest.raises(MemoryError, match=r"0\.30 GB is free"):
        memory.require(3.1e8, "It", "")


@pytest.mark.parametrize(("asked", "cores", "expected"), [("3,1", 8, 3), ("", 5, 5), ("9", 2, 2)])
def test_threads_are_limited_where_no_blas_can_be_asked(monkeypatch, asked, cores, expected):
    monkeypatch.setattr(threads, "_libraries", list)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(cores), raising=False)
    monkeypatch.setenv("OMP_NUM_THREADS", asked)
    assert threads.workers() == expected


@pytest.mark.parametrize("width", [ctypes.c_int32, ctypes.c_int64])
def test_the_blas_integer_is_found(monkeypatch, width):
    def dscal(length, factor, x, step):
        if width.from_address(length).value > 0:
            ctypes.c_double.from_address(x).value *= ctypes.c_double.from_address(factor).value

    monkeypatch.setattr(blas, "_routine", lambda *_: dscal)
    assert blas.integer.__wrapped__() is width


def test_work_goes_on_after_the_main_thread_ends():
    code = """
import threading, time, numpy as np, quadopt
X = np.random.default_rng(0).normal(size=(200_000, 20))
def work():
    threading.main_thread().join()
    print(quadopt.ridge(X, X[:, 0], 0).coef[0].round(9))
threading.Thread(target=work).start()
"""
    assert subprocess.check_output([sys.executable, "-c", code]).strip() == b"1.0"


def test_nothing_depends_on_long_double():
    assert not [path.name for path in SOURCES if "longdouble" in path.read_text("utf-8")]


def test_every_message_is_ascii():
    others = []
    for path in SOURCES:
        nodes = list(ast.walk(ast.parse(path.read_text("utf-8"))))
        unprinted = [
            node.value
            for node in nodes
            if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
        ]
        for node in nodes:
            if isinstance(node, ast.FunctionDef) and node.name == "plot":
                unprinted += ast.walk(node)
        if path.name == "plots.py":  # its labels are drawn, so only its errors reach a terminal
            nodes = [n for node in nodes if isinstance(node, ast.Raise) for n in ast.walk(node)]
        texts = [n.value for n in nodes if isinstance(n, ast.Constant) and n not in unprinted]
        others += [text for text in texts if isinstance(text, str) and not text.isascii()]
    assert not others


def test_tables_print_on_an_ascii_stream(rng):
    X, y = rng.standard_normal((20, 2)), rng.standard_normal(20)
    summary = repr(quadopt.ridge(X, y, 1).summary(X, y))
    assert "uncentred R2" in summary
    assert "uncentred" not in repr(quadopt.ridge(X, y, 1, fit_intercept=True).summary(X, y))
    report = quadopt.compare(quadopt.QuadraticProblem(np.diag([1, -1]), [1, 1]), ["cg"])
    assert (summary + repr(report)).isascii()
