"""A lazy input that gives its rows only once is used whole, by every miner, tool and operator."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import polars_tensor as pt

_HELD = np.random.default_rng(0).random((2, 12, 5)) < 0.7
STORES = pl.DataFrame(np.argwhere(_HELD), ["store", "basket", "item"]).with_columns(value=1)
CELLS = STORES.filter(store=0).drop("store")
LINKS = CELLS.filter(pl.col("basket") < pl.col("item"))
WEIGHTS = pl.DataFrame({"item": [0, 0, 1, 2], "topic": list("xyxy"), "value": [1.0, 2, 3, 4]})
VECTOR = WEIGHTS.filter(topic="x").drop("topic")
RULE = {"min_count": 2, "min_confidence": 0.5}
ENDS = {"symmetric": ("basket", "item"), "undirected": True}
PATTERNS, CLIQUES = pt.closed_patterns(CELLS), pt.closed_patterns(LINKS, **ENDS)
RULES, STORE_RULES = (
    pt.association_rules(CELLS, **RULE),
    pt.association_rules(STORES, per="store", **RULE),
)

#: Each call wraps its frames in `given`.
CALLS = {
    "patterns": lambda given: pt.closed_patterns(given(CELLS), min_size=2),
    "patterns per": lambda given: pt.closed_patterns(given(STORES), per="store"),
    "total": lambda given: pt.closed_patterns(
        given(STORES), per="store", top_k=1, by=pt.total(given(VECTOR))
    ),
    "itemsets per": lambda given: pt.frequent_itemsets(given(STORES), min_count=2, per="store"),
    "rules": lambda given: pt.association_rules(given(CELLS), **RULE),
    "summarize": lambda given: pt.summarize(given(STORES), patterns=given(PATTERNS), per="store"),
    "hotspots": lambda given: pt.hotspots(
        given(STORES.with_columns(value=10 + 90 * (pl.col("item") == 1), usual=10.0)),
        expected="usual",
        per="store",
    ),
    "preview": lambda given: pt.preview(given(CELLS), 0, [2, 3]).drop("seconds"),
    "covered_rows": lambda given: pt.covered_rows(given(CELLS), given(PATTERNS)),
    "data_share": lambda given: pt.data_share(given(LINKS), given(CLIQUES)),
    "label_noise": lambda given: pt.label_noise(given(LINKS), given(CLIQUES)),
    "score_patterns": lambda given: pt.score_patterns(given(CELLS), given(PATTERNS)),
    "score cliques": lambda given: pt.score_patterns(given(LINKS), given(CLIQUES)),
    "extraction_quality": lambda given: pl.select(
        pl.lit(str(pt.extraction_quality(given(PATTERNS), given(PATTERNS.head(2)))))
    ),
    "score_rules": lambda given: pt.score_rules(given(STORE_RULES), given(STORES)),
    "rule_occurrences": lambda given: pt.rule_occurrences(given(RULES), given(CELLS)),
    "predict": lambda given: pt.predict(given(STORE_RULES), given(STORES)),
    "top_rules": lambda given: pt.top_rules(given(RULES)),
    "drop_redundant": lambda given: pt.drop_redundant(given(RULES)),
    "rule_measures": lambda given: pt.rule_measures(given(RULES)),
    "with_text": lambda given: pt.with_text(given(RULES)),
    "add": lambda given: pt.add(given(CELLS), given(LINKS)),
    "divide": lambda given: pt.divide(given(CELLS), given(VECTOR)),
    "inner": lambda given: pt.inner(given(CELLS), given(LINKS)),
    "outer": lambda given: pt.outer(given(CELLS), given(VECTOR.rename({"item": "other"}))),
    "contract": lambda given: pt.contract(given(CELLS), given(WEIGHTS), "item"),
    "cosines": lambda given: pt.mode_product(given(CELLS), given(WEIGHTS), "item", True),
    "cosine": lambda given: pt.mode_product(given(CELLS), given(VECTOR), "item", True),
    "normalize": lambda given: pt.normalize(given(CELLS), "item"),
    "normalize both": lambda given: pt.normalize(given(pt.complete(CELLS, 2)), ["basket", "item"]),
    "shift": lambda given: pt.shift(given(CELLS), basket=1, within=given(CELLS)),
    "complete": lambda given: pt.complete(given(CELLS)),
    "reduce": lambda given: pt.reduce(given(CELLS), "item", 3, 0),
    "recover": lambda given: pt.recover(
        given(pt.reduce(CELLS, "item", 5, 0)), "item", labels=given(CELLS), size=5, seed=0
    ),
    "multiply": lambda given: pt.multiply(given(CELLS), given(VECTOR)),
    "count": lambda given: pt.count(given(CELLS), "item"),
    "project": lambda given: pt.project(given(CELLS), "item", agg="sum"),
    "unfold": lambda given: pt.fold(pt.unfold(given(CELLS), "item")),
    "to_xarray": lambda given: pl.from_numpy(pt.to_xarray(given(CELLS)).values),
    "fibers": lambda given: pt.fibers(given(CELLS), "item").select("basket"),
    "itemize": lambda given: pt.itemize(given(CELLS.rename({"value": "n", "item": "i"})), {"n": 2}),
    "describe": lambda given: pt.describe(given(CELLS)),
    "to_numpy": lambda given: pl.from_numpy(pt.to_numpy(given(CELLS))),
    "to_sparse": lambda given: pl.from_numpy(pt.to_sparse(given(CELLS)).todense()),
    "why_empty": lambda given: pl.select(pl.lit(str(pt.why_empty(given(CELLS), min_size=9)))),
}


def stream(frame):
    return pl.scan_arrow_c_stream(frame.to_arrow().to_reader(7))


@pytest.mark.parametrize("first_is_eager", [False, True])
@pytest.mark.parametrize("name", CALLS)
def test_a_stream_gives_what_a_frame_does(name, first_is_eager):
    expected = CALLS[name](lambda frame: frame)
    wraps = [pl.DataFrame.clone] * first_is_eager
    found = CALLS[name](lambda frame: (wraps.pop() if wraps else stream)(frame))
    assert expected.height
    assert_frame_equal(found.lazy().collect(), expected, check_row_order=False)


@pytest.mark.parametrize(
    "query", [{"min_count": 1}, {"min_count": 2}, {"min_count": 2, "per": "store"}]
)
def test_a_stream_that_was_used_up_publishes_no_empty_result(query, tmp_path):
    found = pt.frequent_itemsets(stream(STORES if "per" in query else CELLS), **query)
    pt.sink(found, path := tmp_path / "itemsets.parquet")
    published = pl.read_parquet(path)
    with pytest.raises(pt.TensorError, match="gives none now"):
        pt.sink(found, path)
    assert published.height and pl.read_parquet(path).equals(published)
