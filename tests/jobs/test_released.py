"""What release 0.1.0 wrote into released/, and 0.2.0 into released/0.2.0, still opens."""

import os
import shutil
from datetime import date, timedelta
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import polars_tensor as pt

CELLS = pl.DataFrame(
    [(f"é'{a}", b, (a * b) % 4 / 3) for a in range(4) for b in range(5)],
    ["a", "b", "value"],
    orient="row",
)
PRICES = pl.DataFrame({"b": range(5), "value": 1.5})
PATTERNS = {"epsilon": 0.7, "where": (pt.total(PRICES) >= 2) & (pt.size("a") >= 1)}
WEEKS = pl.DataFrame(
    {"day": [date(2024, 1, 1) + timedelta(7 * n) for n in range(8)], "item": list("abababab")}
)
RULES = {"maxspan": {"day": 1}, "step": {"day": "1w"}, "min_count": 2, "min_confidence": 1}
RULES |= {"unknown": "miss", "value": None}
SHOPS = pl.DataFrame({"shop": list("aabb"), "basket": 1, "item": [1, 2, 1, 3]})
COUNTS = pl.DataFrame({"basket": [1, 2], "item": ["a", "a"], "value": [1, 3]})
BASKET = pl.DataFrame({"basket": 1, "item": range(13)})
ITEMSETS = {"min_count": 1, "value": None}


@pytest.fixture
def stored(tmp_path):
    return shutil.copytree(Path(__file__).with_name("released"), tmp_path / "stored")


@pytest.mark.parametrize(
    ("name", "sink", "miner", "frame", "query"),
    [
        ("patterns", pt.sink_patterns, pt.closed_patterns, CELLS, PATTERNS),
        ("counts", pt.sink_itemsets, pt.frequent_itemsets, COUNTS, {"min_count": 1}),
        ("rules", pt.sink_rules, pt.association_rules, WEEKS, RULES),
    ],
)
def test_a_finished_folder_is_the_same_job(stored, content, name, sink, miner, frame, query):
    before, expected = content(stored), miner(frame, **query)
    with pytest.warns(pt.TensorNotice, match=r"0\.1\.0 finished it.*overwrite=True"):
        sink(frame.reverse(), stored / name, **query)
    assert content(stored) == before
    found = pl.read_parquet(stored / name)
    assert_frame_equal(found, expected.select(found.columns), check_row_order=False)
    with pytest.raises(pt.TensorError, match="other data"):
        sink(frame[1:], stored / name, **query)
    sink(frame, stored / name, overwrite=True, **query)
    assert_frame_equal(pl.read_parquet(stored / name), expected, check_row_order=False)


def test_a_draft_starts_again_and_is_cleared_away(stored, content):
    before = content(stored)
    with pytest.raises(pt.TensorError, match=r"itemsets\.partial holds another query"):
        pt.sink_itemsets(BASKET, stored / "itemsets", max_length=2, **ITEMSETS)
    assert content(stored) == before
    with pytest.warns(pt.TensorNotice, match=r"another kernel.*0\.1\.0.*starting again"):
        pt.sink_itemsets(BASKET, stored / "itemsets", **ITEMSETS)
    found = pl.read_parquet(stored / "itemsets")
    assert_frame_equal(found, pt.frequent_itemsets(BASKET, **ITEMSETS), check_row_order=False)
    assert not [name for name in os.listdir(stored) if "partial" in name]


def test_a_file_of_rules_is_read_by_the_tools(stored):
    rules = pl.read_parquet(stored / "rules.parquet")
    scored = pt.score_rules(rules, WEEKS, step={"day": "1w"}, unknown="miss", value=None)
    assert scored["count"].to_list() == rules["count"].to_list() == [3, 4, 4]


def test_a_finished_folder_of_segments_is_the_same_job(stored, content):
    before = content(stored)
    with pytest.warns(pt.TensorNotice, match=r"0\.2\.0 finished it"):
        pt.sink_itemsets(SHOPS.lazy(), stored / "0.2.0/shops", per="shop", **ITEMSETS)
    assert content(stored) == before


def test_hidden_drafts_start_again_and_a_table_is_replaced(stored):
    stored /= "0.2.0"
    for path in (stored / "itemsets", stored / "table/shop=c"):
        with pytest.raises(pt.TensorError, match="another query"):
            pt.sink_itemsets(BASKET, path, max_length=2, **ITEMSETS)
        with pytest.warns(pt.TensorNotice, match=r"0\.2\.0.*starting again"):
            pt.sink_itemsets(BASKET, path, **ITEMSETS)
        assert pl.read_parquet(path).height == 2**13 - 1
    assert not list(stored.rglob("*.partial"))
    found = pt.frequent_itemsets(SHOPS, per="shop", **ITEMSETS)
    pt.sink(found, stored / "table", "shop")
    table = pl.read_parquet(stored / "table")
    assert_frame_equal(table, found, check_row_order=False, check_column_order=False)
