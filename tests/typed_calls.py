"""Calls as users write them, which mypy must accept. They are checked, not run."""

import math
from concurrent.futures import Executor
from typing import assert_type

import polars as pl

import polars_tensor as pt


def operators(eager: pl.DataFrame, lazy: pl.LazyFrame) -> None:
    assert_type(eager.pipe(pt.shift, day=1), pl.DataFrame)
    assert_type(lazy.pipe(pt.shift, {"day": 1}, within=eager, step={"day": "1w"}), pl.LazyFrame)
    assert_type(lazy.pipe(pt.sel, month="Jul", item=["a", "b"]), pl.LazyFrame)
    assert_type(lazy.pipe(pt.sel, pl.col("day") > 1, month="Jul"), pl.LazyFrame)
    assert_type(lazy.pipe(pt.project, "day", agg=pl.col("n").max(), value="n"), pl.LazyFrame)
    assert_type(lazy.pipe(pt.tally, "day", hour=pl.col("time").dt.hour()), pl.LazyFrame)
    assert_type(lazy.pipe(pt.count, "day", value=None, validate=False), pl.LazyFrame)
    assert_type(lazy.pipe(pt.add, eager).pipe(pt.multiply, 2, value="n"), pl.LazyFrame)
    assert_type(eager.pipe(pt.itemize, {"tmax": [0, 10.5]}), pl.DataFrame)
    assert_type(pt.compose(eager, eager, value=None), pl.DataFrame)
    assert_type(pl.col("n").pipe(pt.ramp, 0, 10), pl.Expr)
    assert_type(pl.col("rate").pipe(pt.baseline, "month", weight="n"), pl.Expr)


def patterns(eager: pl.DataFrame, lazy: pl.LazyFrame) -> None:
    found = eager.pipe(
        pt.closed_patterns,
        epsilon={"hour": 1, "day": math.inf},
        max_gap={"hour": 3, "day": "2d"},
        where=(pt.size("day") >= 2 * pt.size("hour")) & ~(pt.total(lazy, dims=("day",)) == 1),
    )
    assert_type(found, pl.DataFrame)
    assert_type(lazy.pipe(pt.summarize, k=3, patterns=found), pl.LazyFrame)
    assert_type(lazy.pipe(pt.preview, [0, 0.5], 2, symmetric=("a", "b")), pl.LazyFrame)
    assert_type(lazy.pipe(pt.why_empty, 0.5, max_cells=9).is_empty, bool | None)
    lazy.pipe(pt.sink_patterns, "patterns", epsilon=1)


def rules(eager: pl.DataFrame, lazy: pl.LazyFrame) -> None:
    found = lazy.pipe(
        pt.association_rules,
        maxspan={"hour": 3, "lon": 1},
        step={"hour": "1h", "lon": 2},
        extent="shared",
        min_support=0.05,
        min_confidence=0.8,
    )
    assert_type(found.pipe(pt.drop_redundant).pipe(pt.score_rules, eager), pl.LazyFrame)
    assert_type(eager.pipe(pt.frequent_itemsets, min_count=1, kind="closed"), pl.DataFrame)
    lazy.pipe(pt.sink_itemsets, "itemsets", min_count=1)
    lazy.pipe(pt.sink_rules, "rules", min_count=1, min_confidence=1)


def typos_in_sinks(lazy: pl.LazyFrame, pool: Executor) -> None:
    """Under --strict, an ignore that is not needed is an error."""
    pt.sink_patterns(lazy, path="patterns", epsilon=1, executor=pool)
    pt.sink_patterns(lazy, "patterns", epsilom=1)  # type: ignore[call-arg]
    pt.sink_rules(lazy, "rules", min_count="many")  # type: ignore[arg-type]
