"""Runs along a dimension of several words of bits, with no noise."""

import itertools
import os
from functools import partial

import numpy as np
import polars as pl
import pytest

import polars_tensor as pt

pytestmark = pytest.mark.kernel

ROUNDS = int(os.environ.get("POLARS_TENSOR_TEST_ROUNDS", "1"))


def subsets(n, least):
    return [list(s) for k in range(least, n + 1) for s in itertools.combinations(range(n), k)]


def brute_runs(present, times, gap, least, twins):
    """Each box of the short dimensions, with each of its runs that no larger box has too."""
    sides = [subsets(n, 1 + (twins and not d)) for d, n in enumerate(present.shape[twins:-1])]
    boxes_by_run = {}
    for box in itertools.product(*sides):
        box = (box[0], *box) if twins else box
        support = times[present[np.ix_(*box)].reshape(-1, len(times)).all(axis=0)]
        for run in np.split(support, np.flatnonzero(np.diff(support) > gap) + 1):
            if len(run) >= least:
                boxes_by_run.setdefault(tuple(run), []).append(box)
    return sorted(
        (*box, list(run))
        for run, boxes in boxes_by_run.items()
        for box in boxes
        if sum(all(map(set.issubset, map(set, box), other)) for other in boxes) == 1
    )


@pytest.mark.parametrize(
    ("shape", "twins"),
    [((6,), False), ((4, 3), False), ((7, 7), True), ((4, 4, 2), True), ((3, 2, 3), False)],
    ids=str,
)
def test_runs_equal_brute_force(shape, twins, instruction_set, each_path):
    dims = [*"abc"[: len(shape)], "time"]
    for seed in range(2 * ROUNDS):
        rng = np.random.default_rng([seed, *instruction_set.encode(), *shape])
        times = np.cumsum(rng.choice([1, 2, 9], 200, p=[0.96, 0.03, 0.01]))
        outages = np.cumsum(rng.random((*shape, 200)) < 0.02, axis=-1) % 4 == 3
        present = ~outages & (rng.random(outages.shape) < rng.choice([0.99, 1]))
        frame = pl.DataFrame(np.argwhere(present), dims).with_columns(
            time=pl.lit(times).gather("time"), value=1
        )
        if twins:
            present[np.diag_indices(shape[0])] = True
        gap, least = int(rng.choice([1, 2, 5])), int(rng.choice([1, 4]))
        expected = brute_runs(present, times, gap, least, twins)
        assert len(expected) > 5
        query = {"min_size": {"time": least}, "max_gap": {"time": gap}}
        columns = frame.select(rng.permutation(frame.columns).tolist())
        for path in each_path("default", "shared", "sparse root", "shared from a sparse root"):
            found = columns.tensor.closed_patterns(**query, symmetric=dims[:2] if twins else None)
            assert sorted(found.select(dims).rows()) == expected, (seed, path)


def link_stream(rng, n, n_times, *, slot, density):
    """Links that start and end only at multiples of `slot`, so that many do so together."""
    flips = rng.random((n, n, n_times // slot)) < 0.3
    present = np.cumsum(flips, axis=-1) % 3 > 0
    present &= rng.random((n, n, 1)) < density
    present = present.repeat(slot, axis=-1) & np.triu(np.ones((n, n), bool), 1)[..., None]
    times = np.cumsum(rng.choice([1, 20], present.shape[-1], p=[0.98, 0.02]))
    frame = pl.DataFrame(np.argwhere(present), ["a", "b", "time"])
    return present, times, frame.with_columns(time=pl.lit(times).gather("time"))


LINKS = {"symmetric": ["a", "b"], "undirected": True, "value": None}


@pytest.mark.parametrize("seed", range(6 * ROUNDS))
def test_a_sweep_over_time_equals_brute_force(seed, instruction_set, each_path):
    rng = np.random.default_rng([seed, *instruction_set.encode()])
    slot = (1, 3, 8)[seed % 3]
    present, times, frame = link_stream(rng, 7, 140, slot=slot, density=(1, 0.6)[seed % 2])
    present = present | present.transpose(1, 0, 2)
    present[np.diag_indices(7)] = True
    gap, least, members = int(rng.choice([1, slot])), int(rng.choice([1, 4])), 2 + seed % 4 // 3
    expected = [
        row for row in brute_runs(present, times, gap, least, True) if len(row[0]) >= members
    ]
    assert expected
    columns = frame.select(rng.permutation(frame.columns).tolist())
    query = {"min_size": {"a": members, "b": members, "time": least}, "max_gap": {"time": gap}}
    for path in each_path("default", "shared"):
        found = columns.tensor.closed_patterns(**query, **LINKS)
        assert sorted(found.select("a", "b", "time").rows()) == expected, path


@pytest.mark.parametrize(("n", "density"), [(12, 1), (70, 0.3), (140, 0.1)])
@pytest.mark.parametrize("members", [1, 3])
def test_a_sweep_agrees_with_the_search_of_runs(n, density, members, each_path):
    frame = link_stream(np.random.default_rng(n), n, 300, slot=6, density=density)[2]
    query = {"min_size": {"a": members, "b": members}, "max_gap": {"time": 1}, **LINKS}
    expected = frame.tensor.closed_patterns(**query, max_cells=10**9)  # no sweep takes a limit
    assert expected.height > 100
    for path in each_path("default", "shared"):
        assert frame.tensor.closed_patterns(**query).equals(expected), path


def test_a_short_run_does_not_raise_the_least_sizes_of_the_next():
    frame = pl.DataFrame({"a": [1, 1, 1, 1, 1, 2, 2], "t": [6, 7, 8, 10, 11, 10, 11]})
    mine = partial(frame.tensor.closed_patterns, value=None, max_gap={"t": 1})
    assert mine(top_k=1).select("a", "t").rows() == [([1, 2], [10, 11])]
    assert mine(min_cells=3)["n_cells"].to_list() == [4, 3]


@pytest.mark.parametrize(
    ("shape", "twins"),
    [((4,), False), ((3, 3), False), ((5, 5), True), ((3, 3, 2), True), ((2, 2, 2), False)],
    ids=str,
)
@pytest.mark.parametrize("n_times", [12, 300])
def test_limits_choose_among_all_runs(shape, twins, n_times, each_path):
    dims = [*"abc"[: len(shape)], "time"]
    for seed in range(6 * ROUNDS):
        rng = np.random.default_rng([seed, n_times, *shape])
        present = np.cumsum(rng.random((*shape, n_times)) < 0.3, axis=-1) % (2 + seed % 3) > 0
        frame = pl.DataFrame(np.argwhere(present), dims).with_columns(value=1)
        query = {"max_gap": {"time": 1 + seed % 2}, "symmetric": dims[:2] if twins else None}
        mine = partial(frame.tensor.closed_patterns, **query)
        whole = mine()
        if whole.is_empty():
            continue
        cells, k = int(rng.choice(whole["n_cells"])), int(rng.integers(1, 6))
        for path in each_path("default", "shared", "sparse root"):
            assert mine(top_k=k).equals(whole.head(k)), (seed, path)
            assert mine(min_cells=cells).equals(whole.filter(pl.col("n_cells") >= cells))
            assert mine(max_cells=cells).equals(whole.filter(pl.col("n_cells") <= cells))
            product = mine(where=pt.size("a") * pt.size("time") >= 6)
            sizes = pl.col("a").list.len() * pl.col("time").list.len()
            assert product.equals(whole.filter(sizes >= 6)), (seed, path)
