"""closed_patterns as a user meets it: examples, labels, parameters and errors."""

import itertools
import math
import warnings
from datetime import date, datetime, time, timedelta
from decimal import Decimal

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import polars_tensor as pt


def matrix(rows, **dtypes):
    cells = [(a, b, value) for a, row in rows.items() for b, value in row.items()]
    return pl.DataFrame(cells, ["a", "b", "value"], schema_overrides=dtypes, orient="row")


def lists(found):
    return found.drop("n_cells", "density").rows()


SQUARE = matrix({1: {1: 1.0, 2: 1.0}, 2: {1: 1.0, 2: 1.0}})


def test_figure_1_of_cerf_and_meira():
    counts = [
        [[0, 109, 23, 146], [0, 104, 0, 2], [0, 195, 68, 21]],
        [[0, 77, 57, 47], [0, 381, 0, 0], [0, 143, 19, 22]],
    ]
    users = ["globoesportecom", "oclebermachado", "milton_neves"]
    teams = ["Ceará", "Fluminense", "Santos", "São Paulo"]
    cells = [(47 + w, users[u], teams[t], n) for (w, u, t), n in np.ndenumerate(counts)]
    retweets = pl.DataFrame(cells, ["week", "user", "team", "value"], orient="row")
    bold = ([47, 48], ["globoesportecom", "milton_neves"], teams[1:])
    fuzzy = retweets.with_columns(pl.col("value").tensor.logistic(20, 0.5))
    assert lists(fuzzy.tensor.closed_patterns(1.5, 2)) == [bold]
    crisp = retweets.with_columns(pl.col("value").tensor.step(20))
    assert lists(crisp.tensor.closed_patterns(0, 2)) == [(*bold[:2], ["Fluminense", "São Paulo"])]


def test_figure_3_of_cerf_and_meira():
    full = {"a": 1.0, "b": 1.0, "c": 1.0, "d": 0.0}
    frame = matrix({"alpha": full | {"a": 0.4}, "beta": full, "gamma": full})
    for epsilon in (0.6, 0.75):
        found = frame.tensor.closed_patterns(epsilon)
        assert found.rows() == [(["alpha", "beta", "gamma"], ["a", "b", "c"], 9, 8.4 / 9)]
    assert frame.tensor.closed_patterns(0.59)["n_cells"].to_list() == [6, 6]


@pytest.mark.parametrize("dtype", [pl.Float64, pl.Float32, pl.Decimal(8, 7)])
def test_a_tie_is_inside(dtype):
    frame = matrix({"a": {"x": 0.7, "y": 1.0}}).cast({"value": dtype})
    assert lists(frame.tensor.closed_patterns(0.3)) == [(["a"], ["x", "y"])]
    assert lists(frame.tensor.closed_patterns(0.299999)) == [(["a"], ["y"])]
    thirds = matrix({"a": dict.fromkeys("xyz", 1 / 3)}).cast({"value": dtype})
    assert thirds.tensor.closed_patterns(2)["n_cells"].to_list() == [3]


@pytest.mark.parametrize(
    "labels",
    [
        pl.Series(["Dallas,TX", "a b", "é"]),
        pl.Series(["b", "c", "d"], dtype=pl.Categorical),
        pl.Series(["z", "a", "m"], dtype=pl.Enum(["z", "unused", "a", "m"])),
        pl.Series([-(2**63), 0, 2**63 - 1]),
        pl.Series([0, 1, 2**64 - 1], dtype=pl.UInt64),
        pl.Series([-128, 0, 127], dtype=pl.Int8),
        pl.Series([False, True]),
        pl.Series([date(1960, 1, 1), date(2024, 2, 29)]),
        pl.Series([datetime(2024, 1, 1), datetime(2024, 7, 1)]).dt.replace_time_zone("Asia/Tokyo"),
        pl.Series([Decimal("0.10"), Decimal("2.00")]),
        pl.Series([-0.5, 0.25]),
    ],
    ids=lambda labels: str(labels.dtype.base_type()),
)
@pytest.mark.parametrize("top_k", [None, 1])
def test_labels_come_back_sorted_in_their_own_dtype(labels, top_k):
    frame = labels.reverse().alias("^a.*$").to_frame().with_columns(pl.lit(7).alias("*"))
    query = {"value": None, "dims": frame.columns, "top_k": top_k}
    for found in (
        frame.tensor.closed_patterns(**query),
        frame.lazy().tensor.closed_patterns(**query).collect(),
    ):
        assert found.columns == ["^a.*$", "*", "n_cells", "density"]
        assert found.dtypes[0] == pl.List(labels.dtype)
        assert found.rows() == [(labels.to_list(), [7], len(labels), 1.0)]


@pytest.mark.kernel
@pytest.mark.parametrize("dtype", [pl.Int16, pl.Int32, pl.Int64])
@pytest.mark.parametrize("n_rows", [100, 190, 250, 1000])
def test_long_lists_come_back_whole_and_in_order(instruction_set, dtype, n_rows):
    """Columns of one length that share a start, so that only a late row settles their order."""
    rng = np.random.default_rng(n_rows)
    size, tail = n_rows // 3, np.arange(n_rows // 2, n_rows)
    columns = [{*range(40), *rng.choice(tail, size, replace=False).tolist()} for _ in range(5)]
    columns.append(set(range(n_rows)))
    cells = [(3 * row - 7, c) for c, rows in enumerate(columns) for row in rows]
    frame = pl.DataFrame(cells, {"row": dtype, "column": pl.Int8}, orient="row")
    subsets = (part for k in range(1, 7) for part in itertools.combinations(columns, k))
    expected = [
        (sorted(3 * row - 7 for row in rows), [c for c in range(6) if rows <= columns[c]])
        for rows in {frozenset(set.intersection(*part)) for part in subsets}
    ]
    expected.sort(key=lambda pattern: (-len(pattern[0]) * len(pattern[1]), pattern))
    assert frame.tensor.closed_patterns(value=None, min_size={"row": 40})[:, :2].rows() == expected


def test_without_values_repeats_count_once():
    frame = pl.concat([SQUARE, SQUARE]).drop("value")
    assert frame.tensor.closed_patterns(value=None).rows() == [([1, 2], [1, 2], 4, 1.0)]


@pytest.mark.kernel
@pytest.mark.parametrize("n_rows", [1023, 1024, 4096, 50_000])
@pytest.mark.parametrize("row", [0, -1])
def test_a_repeat_is_found_among_scattered_cells(n_rows, row):
    rng = np.random.default_rng(0)
    frame = pl.DataFrame({dim: rng.permutation(n_rows) for dim in "abc"}).with_columns(value=1)
    assert frame.tensor.closed_patterns(min_size=2).is_empty()
    with pytest.raises(pt.TensorError, match=rf"repeated.*a={frame['a'][row]},"):
        pl.concat([frame, frame[row]]).tensor.closed_patterns(min_size=2)


def test_self_loops_have_no_noise_and_labels_come_from_either_twin():
    frame = matrix({"x": {"x": 0.0, "y": 1.0, "z": 1.0}, "y": {"x": 1.0}}, b=pl.Categorical)
    found = frame.tensor.closed_patterns(symmetric=("a", "b"))
    assert found.drop("mined_with").rows() == [(["x", "y"], ["x", "y"], 4, 1.0)]
    alone = frame.tensor.closed_patterns(min_size=1, symmetric=("a", "b"))
    assert alone["a"].to_list() == [["x", "y"], ["z"]]


def new_york(*times):
    return pl.Series(times).dt.replace_time_zone("America/New_York")


@pytest.mark.parametrize(
    ("labels", "gap", "runs"),
    [
        (pl.Series([1, 4, 8]), 3.9, [2, 1]),
        (pl.Series([-(2**63), 2**63 - 1]), 2**64, [2]),
        (pl.Series([-(2**127), 0, 2**127 - 1], dtype=pl.Int128), 2**127, [3]),
        (pl.Series([0, 2**128 - 2, 2**128 - 1], dtype=pl.UInt128), 1, [2, 1]),
        (pl.Series([0.1, 0.4, 0.7, 1.01]), 0.3, [3, 1]),
        (pl.Series([0.1, 0.4, 0.7, 1.01], dtype=pl.Float32), 0.3, [3, 1]),
        (pl.Series([date(2024, 1, d) for d in (1, 3, 6)]), "2d", [2, 1]),
        (pl.Series([date(2024, 1, d) for d in (1, 3, 6)]), 2, [2, 1]),
        (pl.Series([date(2024, m, 1) for m in (1, 2, 3, 5)]), "1mo", [3, 1]),
        (pl.Series([time(1), time(2, 30), time(5)]), timedelta(minutes=90), [2, 1]),
        (new_york(datetime(2024, 11, 2, 12), datetime(2024, 11, 3, 12)), "1d", [2]),
        (new_york(datetime(2024, 11, 2, 12), datetime(2024, 11, 3, 12)), "24h", [1, 1]),
        (pl.Series(["mon", "tue", "thu"], dtype=pl.Enum(["mon", "tue", "wed", "thu"])), 1, [2, 1]),
    ],
)
def test_gaps(labels, gap, runs):
    frame = pl.DataFrame({"t": labels, "x": 0, "value": 1})
    found = frame.tensor.closed_patterns(dims=["t", "x"], max_gap={"t": gap})
    assert found["n_cells"].to_list() == runs


def test_memory_follows_the_rows():
    ids = np.arange(200_000)
    frame = pl.DataFrame(
        {d: np.random.default_rng(i).permutation(ids) for i, d in enumerate("abcd")}
    )
    assert frame.tensor.closed_patterns(value=None)["n_cells"].to_list() == [1] * 200_000
    box = pl.DataFrame(np.argwhere(np.ones((2, 2, 2, 2)))[1:], frame.columns, orient="row")
    found = pl.concat([frame, box]).tensor.closed_patterns(1, 2, value=None)
    assert found.rows() == [([0, 1], [0, 1], [0, 1], [0, 1], 16, 15 / 16)]
    with pytest.raises(pt.TensorError, match="cells or more"):
        frame.tensor.closed_patterns(math.inf, value=None)
    everything = frame.select("a", "b").tensor.closed_patterns(math.inf, value=None)
    assert everything.select("n_cells", "density").rows() == [(200_000**2, 1 / 200_000)]


@pytest.mark.parametrize(
    ("frame", "query"),
    [
        (SQUARE.clear(), {}),
        (SQUARE, {"min_size": 10**30}),
        (SQUARE, {"include": {"a": [3]}}),
        (SQUARE, {"include": {"a": [1.5]}}),
        (SQUARE.with_columns(value=0), {"top_k": 2, "by": pt.lowest("a")}),
        (SQUARE.clear(), {"symmetric": ("a", "b"), "max_gap": {"a": 1}, "epsilon": 3}),
    ],
)
def test_an_empty_result_has_the_schema_and_points_to_help(frame, query):
    with pytest.warns(pt.TensorNotice, match="why_empty") as caught:
        found = pt.closed_patterns(frame, **query)
    assert caught[-1].filename == __file__
    assert_frame_equal(
        found, SQUARE.tensor.closed_patterns(symmetric=query.get("symmetric")).clear()
    )


def test_a_notice_when_epsilon_admits_a_label_with_no_data():
    with pytest.warns(pt.TensorNotice, match="labels of 'b' with no data") as caught:
        SQUARE.tensor.closed_patterns(1, {"b": 2})
    assert caught[0].filename == __file__
    with warnings.catch_warnings(action="error"):
        SQUARE.tensor.closed_patterns(1.9, 2)
        SQUARE.tensor.closed_patterns({"a": 0.5, "b": math.inf})


@pytest.mark.parametrize("lazy", [False, True])
@pytest.mark.parametrize(
    ("frame", "message"),
    [
        *((SQUARE.with_columns(value=bad), "'value' must hold degrees") for bad in (1.5, -0.1)),
        (SQUARE.with_columns(value=math.nan), r"'value' must hold degrees.*a=1, b=1, value=nan"),
        (SQUARE.with_columns(value=None), "unknown='skip'"),
        (pl.concat([SQUARE, SQUARE.tail(1)]), r"repeated.*a=2, b=2"),
        (SQUARE.with_columns(b=pl.col("b").replace(2, None)), "'b' has a null"),
        (SQUARE.with_columns(weight=0.5), "'weight' holds floats"),
        (SQUARE.rename({"a": "density"}), "rename your 'density'"),
        (SQUARE.drop("a"), "need 2 to 16 dimensions"),
    ],
)
def test_bad_data(frame, message, lazy):
    with pytest.raises(pt.TensorError, match=message):
        (frame.lazy() if lazy else frame).tensor.closed_patterns().lazy().collect()


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ({"epsilon": {"a": 1}}, r"lacks \['b'\]"),
        ({"epsilon": -1}, "must not be negative"),
        ({"epsilon": math.nan}, "finite number"),
        ({"epsilon": [1, 1]}, "finite number"),
        ({"min_size": {"c": 1}}, "'c', which is not a dimension"),
        ({"min_size": 0}, "at least 1"),
        ({"min_size": 3, "max_size": 2}, "above max_size"),
        ({"min_cells": 3, "max_cells": 2}, "above max_cells"),
        ({"symmetric": "ab"}, "two different dimensions"),
        ({"symmetric": ("a", "a")}, "two different dimensions"),
        ({"include": {"a": ["1"]}}, "cannot be matched"),
        ({"include": [1]}, "must be a dict"),
        ({"max_gap": {"a": "2d"}}, "finite number"),
        ({"max_gap": {"a": -1}}, "must not be negative"),
        ({"top_k": 0}, "at least 1"),
        ({"threads": 0}, "at least 1"),
    ],
    ids=str,
)
def test_bad_parameters_fail_before_any_data_is_read(query, message):
    with pytest.raises(pt.TensorError, match=message):
        SQUARE.lazy().tensor.closed_patterns(**query)
