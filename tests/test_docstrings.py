"""Every example in a docstring runs, with `pl` and `pt` imported."""

import doctest
import importlib
import pkgutil

import polars as pl
import pytest

import polars_tensor as pt

FLAGS = doctest.NORMALIZE_WHITESPACE | doctest.ELLIPSIS


def examples():
    for found in pkgutil.walk_packages(pt.__path__, "polars_tensor."):
        if not found.name.rpartition(".")[2].startswith("_"):
            module = importlib.import_module(found.name)
            tests = doctest.DocTestFinder().find(module, extraglobs={"pl": pl, "pt": pt})
            yield from (test for test in tests if test.examples)


@pytest.mark.parametrize("example", list(examples()), ids=lambda test: test.name)
def test_example(example, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert doctest.DocTestRunner(optionflags=FLAGS).run(example).failed == 0
