import pickle

import numpy as np
import polars as pl
import polars.selectors as cs
import pytest
from polars.testing import assert_frame_equal

import polars_tensor as pt
from polars_tensor.engine import run

CELLS = pl.DataFrame(np.argwhere(np.random.default_rng(0).random((60, 24)) < 0.5), ["a", "item"])


def counted(reads):
    def note(rows):
        reads.append(rows.height)
        return rows

    return CELLS.lazy().map_batches(note)


@pytest.mark.threads
def test_a_lazy_result_has_the_order_of_an_eager_one():
    lazy = CELLS.lazy().tensor.closed_patterns(value=None, threads=3)
    assert_frame_equal(lazy.collect(), CELLS.tensor.closed_patterns(value=None))


@pytest.mark.threads
def test_a_result_too_large_to_sort_streams_whole(monkeypatch):
    monkeypatch.setattr(run, "SORTED_BYTES", 1000)
    query = {"min_count": 2, "value": None, "threads": 3}
    lazy = CELLS.lazy().tensor.frequent_itemsets(**query).collect()
    assert_frame_equal(
        lazy.sort("itemset"), CELLS.tensor.frequent_itemsets(**query).sort("itemset")
    )


@pytest.mark.parametrize("tool", [pt.covered_rows, pt.label_noise])
def test_a_plan_that_uses_a_result_twice_searches_once(tool, monkeypatch):
    monkeypatch.setattr(run, "SORTED_BYTES", 1000)
    once, twice = [], []
    counted(once).tensor.closed_patterns(value=None).collect()
    found = counted(twice).tensor.closed_patterns(value=None, threads=3)
    rows = tool(CELLS.lazy(), found, **({} if tool is pt.covered_rows else {"value": None}))
    labels = rows.group_by("pattern").agg(got=pl.col("a").drop_nulls().unique().sort())
    joined = found.with_row_index("pattern").join(labels, on="pattern").collect()
    assert joined.height > 1000 and joined["a"].equals(joined["got"]) and twice == once


@pytest.mark.parametrize("columns", [["n_cells"], ["item", "density"], ["a"]])
def test_a_plan_that_reads_some_columns_gets_them_right(columns):
    expected = CELLS.tensor.closed_patterns(value=None).select(columns)
    found = CELLS.lazy().tensor.closed_patterns(value=None).select(columns).collect()
    assert_frame_equal(found, expected)


SPANS = {"maxspan": {"a": 1}, "min_count": 12, "max_length": 3}
QUERIES = {
    "patterns": (pt.closed_patterns, {"min_size": 3}),
    "unknown": (pt.closed_patterns, {"min_size": 3, "unknown": "skip"}),
    "skyline": (pt.closed_patterns, {"skyline": [pt.size("a"), pt.size("item")]}),
    "where": (pt.closed_patterns, {"where": pt.size("a") <= pt.size("item")}),
    "itemsets": (pt.frequent_itemsets, {"min_count": 6}),
    "closed": (pt.frequent_itemsets, {"min_count": 6, "kind": "closed", "min_length": 2}),
    "maximal": (pt.frequent_itemsets, {"min_count": 6, "kind": "maximal"}),
    "lagged itemsets": (pt.frequent_itemsets, SPANS),
    "rules": (pt.association_rules, {"min_count": 9, "min_confidence": 0.6}),
    "lagged": (pt.association_rules, SPANS | {"min_confidence": 0.6}),
    "best": (pt.association_rules, {"min_count": 9, "min_confidence": 0.6, "top_k": 99}),
    "chance": (pt.association_rules, {"min_count": 14, "min_confidence": 0.5, "shuffles": 3}),
    "log": (pt.association_rules, {"within": {"a": 1}, "min_count": 16, "min_confidence": 0.5}),
    "summary": (pt.summarize, {"k": 5}),
}
PLANS = [
    lambda found: found.head(0),
    lambda found: found.head(7),
    lambda found: found.head(150).filter(pl.nth(-1).is_not_null()),
    lambda found: found.slice(20, 5),
    lambda found: found.with_row_index().select("index", cs.float().last()),
    lambda found: found.select(cs.by_dtype(pl.Int64).first()).tail(30),
    lambda found: found.with_row_index().select("index"),
    lambda found: found.select(pl.len()),
    lambda found: found.head(4).select(pl.len()),
]


@pytest.mark.parametrize("per", [None, "half"])
@pytest.mark.parametrize("name", QUERIES)
def test_a_lazy_result_is_the_eager_one_under_any_plan(name, per):
    miner, query = QUERIES[name]
    cells = pl.concat([CELLS.with_columns(half=h) for h in (True, False)]) if per else CELLS
    cells = cells.with_columns(pl.format("i{}", "item").alias("item"))
    eager, lazy = (miner(frame, value=None, per=per, **query) for frame in (cells, cells.lazy()))
    for plan in PLANS:
        assert_frame_equal(plan(lazy).collect(), plan(eager))


def test_the_head_of_an_endless_answer_comes_at_once():
    nested = pl.DataFrame(
        [(b, i) for b in range(60) for i in range(b)], ["b", "item"], orient="row"
    )
    first = pt.frequent_itemsets(nested.lazy(), min_count=1, value=None, timeout=60).head(3)
    assert first.collect()["itemset"].to_list() == [[0], [0, 1], [1]]


def test_a_plan_can_be_pickled():
    rules = CELLS.lazy().tensor.association_rules(min_count=15, min_confidence=0.6, value=None)
    plan = rules.tensor.top_rules(5)
    assert_frame_equal(pickle.loads(pickle.dumps(plan)).collect(), plan.collect())
