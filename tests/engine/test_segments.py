import itertools

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import polars_tensor as pt
from polars_tensor.engine import loading, rereading, segments

MINERS = {
    "patterns": (pt.closed_patterns, {"min_size": 2}),
    "best patterns": (pt.closed_patterns, {"top_k": 3}),
    "summary": (pt.summarize, {"k": 2}),
    "itemsets": (pt.frequent_itemsets, {"min_support": 0.3}),
    "closed itemsets": (pt.frequent_itemsets, {"min_count": 2, "kind": "closed"}),
    "rules": (pt.association_rules, {"min_support": 0.2, "min_confidence": 0.6}),
    "best rules": (pt.association_rules, {"min_count": 1, "min_confidence": 0, "top_k": 4}),
    "lift": (pt.association_rules, {"min_support": 0.2, "min_lift": 1.2, "consequent": "i2"}),
    "top itemsets": (pt.frequent_itemsets, {"min_support": 0.1, "top_k": 3, "kind": "maximal"}),
    "cliques": (pt.closed_patterns, {"symmetric": ("basket", "item"), "undirected": True}),
    "noisy patterns": (pt.closed_patterns, {"epsilon": 1, "min_size": 2}),
    "lagged": (pt.frequent_itemsets, {"min_support": 0.3, "maxspan": {"basket": 1}}),
}


def shops(seed=0):
    """Segments of very different sizes, which share some of their labels."""
    rng = np.random.default_rng(seed)
    parts = [
        pl.DataFrame(np.argwhere(rng.random((n, 5)) < 0.6), ["basket", "item"]).with_columns(
            pl.format("i{}", pl.col("item") + n % 3).alias("item"),
            region=pl.lit(region),
            year=pl.lit(year),
        )
        for region, year, n in [("s", 1, 12), ("n", 2, 1), ("n", 1, 7), ("e", 2, 30), ("s", 2, 3)]
    ]
    return pl.concat(parts).sample(fraction=1, shuffle=True, seed=seed)


def looped(miner, frame, per, **query):
    parts = []
    for labels, rows in sorted(frame.partition_by(per, as_dict=True, include_key=False).items()):
        found = miner(rows, value=None, **query)
        first = [pl.lit(x, frame.schema[n]).alias(n) for n, x in zip(per, labels, strict=True)]
        parts.append(found.with_columns(first).select(*per, *found.columns))
    return pl.concat(parts)


@pytest.mark.parametrize("lazy", [False, True])
@pytest.mark.parametrize("name", MINERS)
def test_equals_a_loop_over_the_segments(name, lazy):
    miner, query = MINERS[name]
    for seed in range(3):
        frame, per = shops(seed), ["region", "year"]
        if "symmetric" in query:
            frame = frame.with_columns(basket=pl.format("i{}", "basket"))
        found = miner(frame.lazy() if lazy else frame, per=per, value=None, **query)
        assert found.collect_schema().names()[-1] == "mined_with"
        found = found.lazy().drop("mined_with").collect()
        assert_frame_equal(
            found, looped(miner, frame, per, **query).drop("mined_with", strict=False)
        )


@pytest.mark.parametrize("unknown", ["skip", "miss"])
def test_merged_segments_keep_their_own_windows(unknown, monkeypatch):
    frame = shops().with_columns(value=pl.int_range(pl.len()).mod(5).replace(4, None))
    query = {"per": ["region", "year"], "min_support": 0.1, "min_lift": 1, "unknown": unknown}
    monkeypatch.setattr(segments, "_SECONDS_EACH", 60)
    monkeypatch.setattr(segments, "stream", None)  # so that only a merged search can answer
    merged = frame.tensor.association_rules(**query)
    monkeypatch.undo()
    monkeypatch.setattr(segments, "_SMALL_ROWS", 0)
    assert merged.height and merged.equals(frame.tensor.association_rules(**query))


def test_a_lazy_input_is_read_in_runs_of_segments_that_fit(monkeypatch):
    frame, reads = shops(), []
    query = {"per": ["region", "year"], "min_count": 2, "value": None}
    expected = frame.tensor.frequent_itemsets(**query)
    monkeypatch.setattr(loading, "result_budget", lambda: 5000)
    monkeypatch.setattr(rereading, "memory_in_use", itertools.count(1, 10**9).__next__)
    source = pl.defer(lambda: reads.append(1) or frame, schema=frame.schema)
    assert_frame_equal(source.tensor.frequent_itemsets(**query).collect(), expected)
    assert len(reads) > 3
    with pytest.raises(pt.TensorError, match="collect it first"):
        pl.scan_arrow_c_stream(frame.to_arrow().to_reader()).tensor.frequent_itemsets(
            **query
        ).collect()


def test_no_rows_give_the_whole_schema():
    query = {"per": ["region", "year"], "value": None}
    empty = shops().clear().tensor.closed_patterns(**query)
    assert empty.is_empty() and empty.schema == shops().tensor.closed_patterns(**query).schema


def test_dims_may_name_the_segments_too():
    query = {"per": "region", "min_count": 2, "value": None}
    frame = shops().filter(year=1)
    named = frame.tensor.frequent_itemsets(dims=["region", "basket", "item"], **query)
    assert_frame_equal(named, frame.drop("year").tensor.frequent_itemsets(**query))


def test_a_timeout_keeps_the_segments_that_were_done():
    endless = pl.DataFrame(
        [("z", i, j) for i in range(40) for j in range(40) if i != j], orient="row"
    )
    frame = pl.concat([pl.DataFrame([("a", 1, 1)], orient="row"), endless])
    with pytest.raises(pt.SearchStopped, match="column_0='z'") as stopped:
        frame.tensor.closed_patterns(
            per="column_0", value=None, timeout=0.3, top_k=1, by=-pt.lowest("column_1")
        )
    assert stopped.value.partial.row(0)[:3] == ("a", [1], [1])


@pytest.mark.parametrize(
    ("change", "per", "message"),
    [
        (lambda rows: rows, "shop", "per names 'shop'"),
        (lambda rows: rows, ["region", "region"], "twice"),
        (lambda rows: rows.rename({"region": "density"}), "density", "rename your 'density'"),
        (lambda rows: rows.with_columns(region=None), "region", "'region' has a null"),
        (lambda rows: pl.concat([rows, rows.filter(region="n")]), "region", "region='n'.*repeated"),
    ],
)
def test_bad_input(change, per, message):
    with pytest.raises(pt.TensorError, match=message):
        change(shops().with_columns(value=1.0)).tensor.closed_patterns(per=per)


def test_the_tools_keep_segments_apart():
    frame = shops().filter(year=1).drop("year")
    found = frame.tensor.closed_patterns(min_size=2, per="region", value=None)
    assert frame.tensor.data_share(found, value=None)["data_share"].eq(1).all()
    assert frame.tensor.label_noise(found, value=None)["noise"].eq(0).all()
    covered = frame.tensor.covered_rows(found)
    assert covered.group_by("pattern", maintain_order=True).len()["len"].equals(found["n_cells"])
    assert covered["region"].equals(found["region"].gather(covered["pattern"]))
    last = frame.tensor.covered_rows(found.row(-1, named=True))
    assert last.height == found["n_cells"][-1]

    stacked = found.drop("mined_with")
    with pytest.raises(pt.TensorError, match=r"per=\['region'\]"):
        frame.tensor.covered_rows(stacked)
    assert_frame_equal(frame.tensor.covered_rows(stacked, per="region"), covered)
    with pytest.raises(pt.TensorError, match="lost the column 'region'"):
        frame.tensor.covered_rows(found.drop("region"))
    with pytest.raises(pt.TensorError, match="contradicts"):
        frame.tensor.covered_rows(found, per="n_cells")
