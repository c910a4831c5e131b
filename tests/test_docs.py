"""The code in the README, the docs, the docstrings and the examples runs."""

import doctest
import inspect
import os
import re
import subprocess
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


def test_the_readme_shows_what_it_prints(capsys):
    exec(code_of(PAGES[0]), {})
    assert f"```text\n{capsys.readouterr().out}```" in PAGES[0].read_text("utf-8")


def run_example(path, *arguments):
    command = [sys.executable, path, *arguments]
    environment = os.environ | {"MPLBACKEND": "Agg", "PYTHONUTF8": "1"}
    return subprocess.check_output(command, env=environment, encoding="utf-8")


@pytest.mark.parametrize("path", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.name)
def test_example(path):
    printed = run_example(path)
    assert printed
    assert all(Path(name).exists() for name in re.findall(r"Saved (\S+)", printed))


def test_temperatures_from_a_file(data):
    printed = run_example(ROOT / "examples/temperatures.py", data / "tables/potsdam_1900.csv")
    assert printed.count("train MSE 27.9922  test MSE 32.2063") == 3


@pytest.mark.parametrize("name", quadopt.__all__)
def test_docstring(name):
    text = inspect.getdoc(getattr(quadopt, name))
    examples = doctest.DocTestParser().get_doctest(text, dict(vars(quadopt)), name, None, 0)
    assert not doctest.DocTestRunner().run(examples).failed
