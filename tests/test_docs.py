"""The code in the README, the docs, the docstrings and the examples runs."""

import doctest
import inspect
import re
import runpy
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

import quadopt

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.fixture(autouse=True)
def scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    plt.close("all")


def code_of(page):
    return "\n".join(re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL))


@pytest.mark.parametrize("page", [p for p in PAGES if code_of(p)], ids=lambda page: page.name)
def test_page(page):
    exec(compile(code_of(page), page.name, "exec"), {"__name__": "__main__"})


def run_example(path, monkeypatch, *arguments):
    monkeypatch.setattr(sys, "argv", [str(path), *map(str, arguments)])
    runpy.run_path(str(path), run_name="__main__")


@pytest.mark.parametrize("path", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.name)
def test_example(path, monkeypatch, capsys):
    run_example(path, monkeypatch)
    printed = capsys.readouterr().out
    assert printed
    assert all(Path(name).exists() for name in re.findall(r"Saved (\S+)", printed))


def test_temperatures_from_a_file(data, monkeypatch, capsys):
    run_example(ROOT / "examples/temperatures.py", monkeypatch, data / "tables/potsdam_1900.csv")
    assert capsys.readouterr().out.count("train MSE 27.9922  test MSE 32.2063") == 3


@pytest.mark.parametrize("name", quadopt.__all__)
def test_docstring(name):
    text = inspect.getdoc(getattr(quadopt, name))
    examples = doctest.DocTestParser().get_doctest(text, dict(vars(quadopt)), name, None, 0)
    assert not doctest.DocTestRunner().run(examples).failed
