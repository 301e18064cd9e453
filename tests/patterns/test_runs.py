"""Runs along a dimension of several words of bits, with no noise."""

import itertools
import os

import numpy as np
import polars as pl
import pytest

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
