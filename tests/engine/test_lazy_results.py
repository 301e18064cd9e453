import pickle

import numpy as np
import polars as pl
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
    assert_frame_equal(found.sort(columns), expected.sort(columns))


def test_a_plan_can_be_pickled():
    rules = CELLS.lazy().tensor.association_rules(min_count=15, min_confidence=0.6, value=None)
    plan = rules.tensor.top_rules(5)
    assert_frame_equal(pickle.loads(pickle.dumps(plan)).collect(), plan.collect())
