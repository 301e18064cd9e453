"""The API reference is whole and fresh, and the docstrings behind it fit their signatures."""

import inspect

import pytest
from api_page import PAGE, TOPICS, fields, public, render, sections

import polars_tensor as pt

NAMES = [name for names in TOPICS.values() for name in names.split()]


def test_the_page_is_fresh():
    is_fresh = PAGE.read_text("utf-8") == render()
    assert is_fresh, "docs/api.md is stale; run: python tests/api_page.py"


def test_each_public_name_has_one_topic():
    tables = [
        f"datasets.{name}"
        for name, function in inspect.getmembers(pt.datasets, inspect.isfunction)
        if function.__module__ == pt.datasets.__name__ and not name.startswith("_")
    ]
    assert sorted(NAMES) == sorted({*pt.__all__, *tables} - {"datasets"})


@pytest.mark.parametrize("name", [name for name in NAMES if inspect.isfunction(public(name))])
def test_a_docstring_has_an_example_and_the_parameters_of_its_signature(name):
    opening, titled = sections(name)
    assert "Examples" in titled and set(titled) <= {"Parameters", "Returns", "Examples"}
    assert ">>>" not in opening
    if "Parameters" in titled:
        entries = fields(titled["Parameters"])
        listed = {each.lstrip("*") for names, _ in entries for each in names.split(", ")}
        declared = set(inspect.signature(public(name)).parameters)
        if name == "sink_patterns":  # whose docstring refers to its miner's
            listed |= set(inspect.signature(public("closed_patterns")).parameters)
        assert listed - {"frame"} == declared - {"frame"}
