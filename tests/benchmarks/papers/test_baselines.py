import itertools
import shutil

import numpy as np
import polars as pl
import pytest
from benchmarks.papers.caps import run_capped
from benchmarks.papers.dce import dce
from benchmarks.papers.e_apriori import as_counts, e_apriori

import polars_tensor as pt

needs_compiler = pytest.mark.skipif(not shutil.which("cc"), reason="DCE is C that cc must build")


def dense_boxes(quarters, least, min_size):
    """Each box whose mean is at least `least`, and whether that of each of its slices is too."""
    labels = range(len(quarters))
    sizes = range(min_size, len(quarters) + 1)
    subsets = [subset for size in sizes for subset in itertools.combinations(labels, size)]
    for lists in itertools.product(subsets, repeat=quarters.ndim):
        excess = quarters[np.ix_(*lists)] - least
        if excess.sum() >= 0:
            slices = (part for axis in range(excess.ndim) for part in np.moveaxis(excess, axis, 0))
            yield np.ix_(*lists), all(part.sum() >= 0 for part in slices)


@needs_compiler
@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("shape", [(6, 6), (4, 4, 4), (3, 3, 3, 3)])
def test_dce_equals_brute_force(shape, seed):
    # Few distinct degrees give many ties, which the choice of a parent must break.
    quarters = np.random.default_rng(seed).choice([0, 1, 2, 3, 4, 4, 4], shape)
    min_size = 2 if seed else 1
    boxes = list(dense_boxes(quarters, 3, min_size))
    assert boxes
    for found, filtered in zip(dce(quarters / 4, 0.25, min_size, 10), (False, True), strict=True):
        kept = [box for box, every_slice in boxes if every_slice or not filtered]
        covered = np.zeros(shape, bool)
        for box in kept:
            covered[box] = True
        assert found.n_patterns == len(kept)
        np.testing.assert_array_equal(found.covered, covered)


@needs_compiler
def test_endless_searches_are_capped():
    assert dce(np.ones((64, 64)), 0.25, 2, 0.01) is None
    tensor, _ = pt.planted_tensor({"a": 200, "b": 200}, 0, observations=0)
    assert run_capped(0.05, pt.closed_patterns, tensor, 4, 14) == (None, 0.05)
    assert run_capped(60, sum, [1, 2])[0] == 3


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("maxspan", [{"x": 3}, {"x": 2, "y": 1}, {"x": 1, "y": 1, "z": 1}])
def test_e_apriori_gives_our_itemsets(maxspan, seed):
    rng = np.random.default_rng(seed)
    cells = list(itertools.product(range(7), range(4), range(3), "abc"))
    frame = pl.DataFrame(cells, ["x", "y", "z", "item"], orient="row")
    values = rng.choice([0, 1, None], len(cells), p=[0.5, 0.45, 0.05])
    frame = frame.with_columns(value=pl.Series(values.tolist()))
    found = frame.tensor.frequent_itemsets(
        maxspan=maxspan, min_count=5, max_length=4, dims=["x", "y", "z", "item"]
    )
    assert found["itemset"].list.len().max() == 4
    assert e_apriori(frame, maxspan, 5, 4) == as_counts(found, maxspan)
