"""However the optimizer rewrites a chain of operators and Polars calls, the answer is the same."""

import random

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import polars_tensor as pt

value = pl.col("value")
TURN = pl.DataFrame({"j": [0, 1, 2, 2], "new": [1, 2, 0, 1], "value": [1, -2, 3, 1]})

#: Each step takes two tensors on (i, j, k), and gives another.
STEPS = [
    lambda x, y: x.tensor.add(y),
    lambda x, y: x.tensor.subtract(y.tensor.shift(i=1)),
    lambda x, y: x.tensor.minimum(x.tensor.shift(j=-1, within=y)),
    lambda x, y: x.tensor.maximum(y.tensor.sel(k=[0, 2])),
    lambda x, y: x.tensor.multiply(y.tensor.project("i", "k", agg="sum")),
    lambda x, y: x.tensor.multiply(y.tensor.count("i", "j")),
    lambda x, y: x.tensor.multiply(y.tensor.tally("j")),
    lambda x, y: x.tensor.multiply(x.tensor.vectorize().tensor.inner(y.tensor.vectorize())),
    lambda x, y: x.tensor.multiply(2).tensor.add(x.tensor.multiply(3)),
    lambda x, y: x.tensor.mode_product(TURN, "j").rename({"new": "j"}),
    lambda x, y: x.tensor.count("k").tensor.outer(y.tensor.project("k", agg=value.max())),
    lambda x, y: x.tensor.unfold("i").tensor.fold(),
    lambda x, y: x.tensor.complete(1),
    lambda x, y: x.tensor.shift(k=1, step={"k": "observed"}),
    lambda x, y: x.tensor.shift(i=2, step={"i": 1}),
    lambda x, y: x.filter(value > 0),
    lambda x, y: x.filter(pl.col("i") != 1),
    lambda x, y: x.filter(pl.col("j") <= pl.col("k")),
    lambda x, y: x.sort("i", "j", "k").head(15),
    lambda x, y: x.with_columns(value.fill_null(2)),
]
ENDS = [
    lambda x: x,
    lambda x: x.filter(pl.col("k") == 1),
    lambda x: x.select("j"),
    lambda x: x.select(pl.len()),
    lambda x: x.with_columns(value.abs()).tensor.normalize("i").filter(pl.col("j") == 1),
    lambda x: x.tensor.divide(x.tensor.norm()).filter(pl.col("i") == 2),
]


@pytest.mark.parametrize("seed", range(40))
def test_lazy_chains_equal_eager_ones(seed, tmp_path):
    rng, choose = np.random.default_rng(seed), random.Random(seed).choice
    dense = rng.integers(-2, 4, (4, 3, 3))
    masked = np.ma.array(dense, mask=rng.random(dense.shape) < 0.03)
    eager = [pt.from_numpy(masked, ["i", "j", "k"], keep_zeros=False)]
    eager[0].write_parquet(tmp_path / "x.parquet")
    lazy = [pl.scan_parquet(tmp_path / "x.parquet")]
    for _ in range(3):
        step, other = choose(STEPS), choose(range(len(eager)))
        for chain in (eager, lazy):
            chain.append(step(chain[-1], chain[other]))
    end = choose(ENDS)
    for engine in ("streaming", "in-memory"):
        result = end(lazy[-1]).collect(engine=engine)
        assert_frame_equal(result, end(eager[-1]), check_row_order=False)
