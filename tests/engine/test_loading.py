import itertools
import math
import threading
import time
import warnings

import numpy as np
import polars as pl
import pytest
from polars.io.plugins import register_io_source
from polars.testing import assert_frame_equal

import polars_tensor as pt
from polars_tensor.engine import loading, prefiltering, rereading


@pytest.fixture(autouse=True)
def loaded(monkeypatch):
    """Makes every input large, and lists how many rows of each were loaded."""
    heights = []

    def counted(*arguments):
        rows = prefiltering.prefiltered(*arguments)
        heights.append(rows.height)
        return rows

    monkeypatch.setattr(prefiltering, "SMALL_BYTES", 3000)
    monkeypatch.setattr(rereading, "memory_in_use", itertools.count(1, 10**9).__next__)
    monkeypatch.setattr(loading, "prefiltered", counted)
    return heights


def scan(read, schema):
    def source(columns, predicate, n_rows, _):
        for batch in read():
            batch = batch if predicate is None else batch.filter(predicate)
            yield batch if columns is None else batch.select(columns)

    return register_io_source(source, schema=schema)


def in_batches(frame):
    return scan(lambda: frame.iter_slices(frame.height // 3 + 1), frame.schema)


def outcome(miner, frame, query):
    with warnings.catch_warnings(record=True) as notices:
        warnings.simplefilter("always")
        try:
            found = miner(frame, **query).lazy().collect()
        except pt.TensorError as error:
            found = str(error)
    return found, [str(n.message) for n in notices if "no pattern" not in str(n.message)]


def assert_same(miner, frame, **query):
    """A DataFrame is never prefiltered."""
    (found, notices), (expected, wanted) = (
        outcome(miner, lazy, query) for lazy in (in_batches(frame), frame)
    )
    if isinstance(expected, str):
        assert found == expected
    else:
        assert_frame_equal(found, expected)
    assert notices == wanted
    return found


def skewed(seed, n_rows, **sizes):
    """Low labels are common, and most of the others rare."""
    rng = np.random.default_rng(seed)
    labels = {dim: (n ** rng.random(n_rows)).astype(int) for dim, n in sizes.items()}
    values = rng.choice([0, 0.3, 0.6, 0.9, 1], n_rows, p=[0.1, 0.1, 0.1, 0.2, 0.5])
    return pl.DataFrame({**labels, "value": values}).unique(list(sizes), maintain_order=True)


def planted(frame):
    """With boxes on labels of their own, which have barely the data that some queries need."""
    boxes = [(3, 1.0), (4, 0.9), (5, 0.8), (6, 1.0)]
    cells = [
        (10**5 + 10 * size + a, 10**5 + 10 * size + b, value)
        for size, value in boxes
        for a, b in np.ndindex(size, size)
    ]
    return pl.concat([frame, pl.DataFrame(cells, frame.schema, orient="row")])


SPARSE = planted(skewed(0, 1500, a=20_000, b=3000))
BASKETS = skewed(1, 1500, basket=300, item=50_000)
EVENTS = skewed(2, 1500, site=6, day=200, item=50_000)


@pytest.mark.parametrize(
    "query",
    [
        {"min_size": 3},
        {"min_size": 4, "epsilon": 0.7},
        {"min_size": 5, "epsilon": 1.2, "top_k": 7},
        {"min_size": {"a": 1, "b": 6}, "epsilon": 0.1, "max_gap": {"b": 2}},
        {"min_size": 3, "include": {"a": [SPARSE["a"].top_k(100).min()]}},
        {"min_size": 3, "value": None, "dims": ["a", "b"], "min_cells": 20},
        {"min_size": 4, "epsilon": 1, "symmetric": ["a", "b"]},
    ],
    ids=str,
)
def test_patterns_are_the_same_from_fewer_rows(query, loaded):
    found = assert_same(pt.closed_patterns, SPARSE, **query)
    assert found.height or "include" in query
    assert loaded[0] < SPARSE.height * 0.6


@pytest.mark.parametrize("dtype", [pl.String, pl.Categorical, pl.Date, pl.Float64])
def test_labels_of_any_dtype_and_name_are_prefiltered(dtype, loaded):
    through = pl.String if dtype == pl.Categorical else dtype
    frame = SPARSE.with_columns(pl.col("a").cast(through).cast(dtype)).rename({"a": "^.*$"})
    assert assert_same(pt.closed_patterns, frame, min_size=3, dims=["^.*$", "b"]).height
    assert loaded[0] < frame.height * 0.6


@pytest.mark.parametrize("unknown", [None, "skip", "miss"])
def test_unknown_cells_count_as_they_do_in_memory(unknown):
    frame = SPARSE.with_columns(pl.col("value").replace(0.9, None))
    assert len(assert_same(pt.closed_patterns, frame, min_size=3, unknown=unknown))


def test_links_listed_once_count_for_both_ends(loaded):
    links = SPARSE.filter(pl.col("a") < pl.col("b"))
    query = {"symmetric": ["a", "b"], "undirected": True, "min_size": 4, "epsilon": 0.5}
    assert assert_same(pt.closed_patterns, links, **query).height
    assert loaded[0] < links.height
    differing = links.tail(1).select(a="b", b="a", value=0.123)
    assert "also listed" in assert_same(pt.closed_patterns, pl.concat([links, differing]), **query)


def test_labels_that_only_epsilon_admits_stay():
    frame = pl.concat([SPARSE.filter(pl.col("b") < 4), SPARSE.filter(pl.col("b") > 500)])
    query = {"epsilon": {"a": math.inf, "b": 1e6}, "min_size": {"a": 2, "b": 2}}
    found = assert_same(pt.closed_patterns, frame, **query)
    assert found["a"].list.len().to_list() == [frame["a"].n_unique()]


@pytest.mark.parametrize(
    ("miner", "query"),
    [
        (pt.frequent_itemsets, {"min_count": 5}),
        (pt.frequent_itemsets, {"min_support": 0.02, "kind": "closed"}),
        (pt.frequent_itemsets, {"min_count": 4, "value": None, "dims": ["basket", "item"]}),
        (pt.association_rules, {"min_support": 0.02, "min_confidence": 0.5, "top_k": 9}),
    ],
)
def test_rules_are_the_same_from_fewer_rows(miner, query, loaded):
    frame = BASKETS.with_columns(pl.col("value").replace(0.3, None))
    assert assert_same(miner, frame, max_length=3, **query).height
    assert loaded[0] < frame.height * 0.7


def test_shuffles_keep_the_rare_items_that_make_a_basket_large():
    query = {"min_count": 8, "min_confidence": 0.5, "max_length": 3, "shuffles": 3}
    assert assert_same(pt.association_rules, BASKETS, **query).height


def test_a_rare_item_is_not_said_to_be_missing():
    sides = {"consequent": [1, BASKETS["item"].max()]}
    assert assert_same(pt.association_rules, BASKETS, min_count=9, min_confidence=0, **sides).height


@pytest.mark.parametrize("extent", [None, "shared", "group", "complete"])
@pytest.mark.parametrize("step", [1, "observed"])
def test_grids_and_extents_are_those_of_all_the_rows(extent, step):
    query = {"maxspan": {"day": 2}, "step": {"day": step}, "extent": extent, "max_length": 2}
    assert len(assert_same(pt.association_rules, EVENTS, min_count=6, min_confidence=0, **query))


@pytest.mark.parametrize(
    "rows",
    [
        [(None, 10**6, 1.0)],
        [(10**6, None, 1.0), (None, 10**6, 1.0)],
        [(10**6, 10**6, 1 + 1e-9), (10**6, 0, 1.5), (10**6, 1, 2.5)],
        [(10**6, 10**6, -1.0)],
        [(10**6, 10**6, math.nan)],
        [(10**6, 10**6, 0.0), (10**7, 0, 1.0), (10**7, 0, 0.5), (10**6, 10**6, 1.0)],
    ],
)
def test_a_bad_row_is_an_error_even_if_it_could_be_dropped(rows):
    frame = pl.concat([SPARSE, pl.DataFrame(rows, SPARSE.schema, orient="row")])
    assert "the row (" in assert_same(pt.closed_patterns, frame, min_size=3)
    assert_same(pt.frequent_itemsets, frame, item="b", min_count=9, max_length=2)


def test_rare_labels_that_come_late_are_prefiltered_too(loaded):
    common = pl.select(a=pl.int_range(200) % 2, b=pl.int_range(200) // 2)
    rare = pl.select(a=pl.int_range(2, 3000), b=pl.int_range(2, 3000) % 100)
    query = {"min_size": {"a": 1, "b": 5}, "value": None}
    assert assert_same(pt.closed_patterns, pl.concat([common, rare]), **query).height == 1
    assert loaded[0] < 400


def test_passes_end_though_the_rows_that_survive_come_last():
    rare = pl.select(a=pl.int_range(100, 600), b=pl.int_range(100, 600))
    cells = pl.DataFrame(list(np.ndindex(30, 30)), ["a", "b"], orient="row")
    frame = pl.concat([rare, cells])
    lazy = scan(lambda: frame.iter_slices(100), frame.schema)
    assert pt.closed_patterns(lazy, min_size=5, value=None, timeout=60).collect().height == 1


def test_a_small_input_is_read_once():
    reads = []
    small = scan(lambda: reads.append(1) or [SPARSE.head(100)], SPARSE.schema)
    pt.closed_patterns(small, min_size=2).collect()
    assert len(reads) == 1


def once(frame):
    return pl.scan_arrow_c_stream(frame.to_arrow().to_reader(100))


CHANGING = {
    "stream": lambda: once(SPARSE),
    "stream first": lambda: pl.concat([once(SPARSE.head(5)), in_batches(SPARSE[5:])]),
    "stream last": lambda: pl.concat([in_batches(SPARSE[5:]), once(SPARSE.head(5))]),
    "joined values": lambda: (
        in_batches(SPARSE.drop("value"))
        .join(once(SPARSE), ["a", "b"], "left")
        .with_columns(pl.col("value").fill_null(0))
    ),
    "random labels": lambda: in_batches(SPARSE).with_columns(pl.col("a").shuffle()),
}


@pytest.mark.parametrize("name", CHANGING)
def test_a_large_input_that_differs_when_it_is_read_again_is_refused(name):
    with pytest.raises(pt.TensorError, match="collect it first"):
        pt.closed_patterns(CHANGING[name](), min_size=3).collect()


def test_a_large_stream_is_mined_whole_where_no_row_could_be_dropped():
    query = {"top_k": 5, "max_length": 2}
    found = pt.frequent_itemsets(once(BASKETS), **query).collect()
    assert_frame_equal(found, pt.frequent_itemsets(BASKETS, **query))


@pytest.mark.parametrize("query", [{}, {"min_size": 3}, {"per": "value", "value": None}])
def test_a_timeout_ends_a_read_that_never_would(query):
    ended = threading.Event()

    def endless():
        while not ended.is_set():
            time.sleep(0.002)
            yield SPARSE

    try:
        with pytest.raises(pt.SearchStopped, match="timeout"):
            pt.closed_patterns(scan(endless, SPARSE.schema), timeout=0.1, **query).collect()
    finally:
        ended.set()
