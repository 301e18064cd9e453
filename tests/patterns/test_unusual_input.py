"""Legitimate names, labels and parameters that few tables have."""

from datetime import datetime

import numpy as np
import polars as pl
import pytest

import polars_tensor as pt

CELLS = pl.DataFrame({"a": [1, 1, 2, 2, 3], "b": [1, 2, 1, 2, 3], "value": 1})


@pytest.mark.parametrize("name", CELLS.columns)
def test_a_column_may_have_an_empty_name(name):
    unnamed = CELLS.rename({name: ""})
    *dims, value = unnamed.columns
    for mine in (pt.closed_patterns, pt.summarize):
        assert mine(unnamed, value=value).rows() == mine(CELLS).rows()
    found = unnamed.tensor.closed_patterns(symmetric=dims, value=value)
    assert found.drop("mined_with").rows() == [([1, 2], [1, 2], 4, 1)]
    pattern = found.row(0, named=True)
    assert unnamed.tensor.covered_rows(pattern).height == 4
    assert pt.from_arrow(unnamed.to_arrow(), value=value).equals(unnamed)


@pytest.mark.parametrize(
    ("labels", "typed"),
    [
        (pl.Series([0.1, 0.2], dtype=pl.Float32), 0.1),
        (pl.Series(["x", "y"], dtype=pl.Categorical("own")), "x"),
        (pl.Series([1, 2]), np.float64(1)),
    ],
)
def test_a_label_matches_as_typed_and_as_a_result_gives_it(labels, typed):
    frame, dims = pl.DataFrame({"a": labels, "b": [1, 2], "value": 1}), ["a", "b"]
    for label in (typed, labels[0]):
        for given in ([label], np.array([label], object), [label, labels[0]]):
            for query in ({"include": {"a": given}}, {"where": pt.cover("a", given[:1]) == 1}):
                assert pt.closed_patterns(frame, dims=dims, **query)["b"].to_list() == [[1]]
            assert frame.tensor.sel(a=given, dims=dims)["b"].to_list() == [1]
            assert frame.tensor.covered_rows({"a": given})["b"].to_list() == [1]


def mine_symmetric(a, b):
    frame = pl.DataFrame({"a": a, "b": b})
    return pt.closed_patterns(frame, symmetric=("a", "b"), dims=["a", "b"], value=None)


def test_symmetric_labels_match_across_dtypes():
    found = mine_symmetric(pl.Series([0.1, 0.2], dtype=pl.Float32), [0.2, 0.1])
    assert found["a"].to_list() == [[0.1, 0.2]]
    found = mine_symmetric(
        [{"x": 1, "y": 2}, {"x": 3, "y": 4}], [{"y": 4, "x": 3}, {"y": 2, "x": 1}]
    )
    assert found["n_cells"].to_list() == [4]


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ([2**53, 2**53 + 1], [1.0, 2.0]),
        ([datetime(9000, 1, 1)], pl.Series([0]).cast(pl.Datetime("ns"))),
    ],
)
def test_symmetric_labels_are_never_rounded_together(a, b):
    with pytest.raises(pt.TensorError, match="cannot hold the label"):
        mine_symmetric(a, b)


def test_generators_serve_as_lists():
    def query():
        return {"include": {"a": iter([1, 3])}, "dims": iter("ab"), "symmetric": iter("ab")}

    assert CELLS.tensor.preview(iter([0, 0.5]), 2, **query())["n_found"].to_list() == [0, 0]
    assert CELLS.tensor.why_empty(**query()).is_empty
    assert CELLS.tensor.closed_patterns(skyline=map(pt.size, "ab"))["n_cells"].to_list() == [4]


@pytest.mark.parametrize(
    "names", [{"value": ["value"]}, {"value": pl.col("value")}, {"dims": 2}, {"dims": [pl.nth(0)]}]
)
def test_a_name_must_be_text(names):
    with pytest.raises(pt.TensorError, match="column"):
        CELLS.tensor.closed_patterns(**names)


def test_a_number_may_be_too_large_for_a_float(tmp_path):
    path = tmp_path / "patterns.parquet"
    CELLS.tensor.sink_patterns(path, where=pt.size("a") < 10**400, timeout=10**400)
    assert pl.read_parquet(path).height == 2


@pytest.mark.parametrize("epsilon", [0, 0.3])
def test_a_least_size_only_chooses_among_the_spells_of_a_long_dimension(epsilon):
    rng = np.random.default_rng(0)
    degrees = rng.choice([0, 0.8, 1], (300, 3, 2), p=[0.1, 0.05, 0.85])
    frame = pt.from_numpy(degrees, ["day", "a", "b"])
    spells = frame.tensor.closed_patterns(epsilon, max_gap={"day": 1})
    for days in (2, 7, 20):
        found = frame.tensor.closed_patterns(epsilon, {"day": days}, max_gap={"day": 1})
        assert found.height
        assert found.equals(spells.filter(pl.col("day").list.len() >= days))
