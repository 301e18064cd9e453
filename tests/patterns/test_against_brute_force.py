import math
import os

import numpy as np
import polars as pl
import pytest
from oracles.brute_patterns import (
    brute_patterns,
    planted_tensor,
    random_query,
    random_tensor,
    rows_of,
)
from polars.testing import assert_frame_equal

pytestmark = pytest.mark.kernel

#: Raise this for a longer hunt.
ROUNDS = int(os.environ.get("POLARS_TENSOR_TEST_ROUNDS", "1"))

SHAPES = [
    (7, 7),
    (5, 9),
    (5, 5, 4),
    (4, 4, 6),
    (3, 4, 3, 4),
    (3, 2, 3, 2, 3),
    (2, 2, 2, 1, 2, 2, 2, 2),
]


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_equals_brute_force(shape, instruction_set, each_path):
    n_found = 0
    for seed in range(12 * ROUNDS):
        rng = np.random.default_rng([seed, *instruction_set.encode(), *shape])
        frame = random_tensor(rng, shape)
        query = random_query(rng, frame, largest_min=min(shape) // 2 + 1)
        if sum(shape) + max(shape) - min(shape) > 18:  # twins would be too large for the oracle
            query.pop("symmetric", None)
        expected = brute_patterns(frame, **query) if frame.height else []
        n_found += len(expected)
        for path in each_path():
            found = rows_of(frame.tensor.closed_patterns(**query, threads=1 + seed % 3))
            assert found == expected, (seed, path, query)
    assert n_found


@pytest.mark.parametrize("shape", [(12, 4), (10, 3, 3), (3, 10, 2, 2)], ids=str)
def test_equals_brute_force_with_large_deficits(shape, instruction_set, each_path):
    n_found = 0
    for seed in range(4 * ROUNDS):
        rng = np.random.default_rng([seed, *instruction_set.encode(), *shape])
        frame = random_tensor(rng, shape)
        sizes = {d: 8 if n > 8 else 2 for d, n in zip(frame.columns, shape, strict=False)}
        slices = {d: math.prod(sizes.values()) / size for d, size in sizes.items()}
        query = {"epsilon": {d: n * rng.uniform(0.5, 0.8) for d, n in slices.items()}}
        if seed % 2:
            query["max_gap"] = {max(sizes, key=sizes.get): 2 + seed // 2 % 2}
        expected = brute_patterns(frame, **query, min_size=sizes)
        n_found += len(expected)
        for path in each_path():
            found = rows_of(frame.tensor.closed_patterns(**query, min_size=sizes))
            assert found == expected, (seed, path, query)
    assert n_found


LARGER = {
    "matrix": ((90, 140), (7, 9), 0.08, {"epsilon": 0.6, "min_size": 4}),
    "tall": ((300, 9), (80, 4), 0.1, {"epsilon": {"a": 0.5, "b": math.inf}, "min_size": {"a": 40}}),
    "cube": ((70, 20, 9), (5, 4, 3), 0.1, {"epsilon": 1, "min_size": {"a": 3, "b": 3, "c": 2}}),
    "noiseless": ((150, 20, 9), (30, 4, 3), 0.3, {"min_size": 2}),
    "runs": ((12, 12, 70), (4, 4, 45), 0.05, {"epsilon": 0.5, "min_size": 3, "max_gap": {"c": 2}}),
    "cliques": ((70, 70, 4), (40, 40, 2), 0.1, {"min_size": 2, "symmetric": ("a", "b")}),
    "graph": ((70, 70), (22, 22), 0.1, {"epsilon": 0.5, "min_size": 4, "symmetric": ("a", "b")}),
    "four": ((18, 9, 8, 7), (4, 3, 3, 3), 0.1, {"epsilon": 1.1, "min_size": 2}),
}


@pytest.mark.parametrize("name", LARGER)
def test_all_paths_agree_past_one_word_of_elements(name, instruction_set, each_path):
    shape, sizes, background, query = LARGER[name]
    for seed in range(ROUNDS):
        frame = planted_tensor(np.random.default_rng(seed), shape, sizes, 6, background)
        expected = frame.tensor.closed_patterns(**query)
        assert expected.height > 10
        for path in each_path():
            if "sparse" not in path or max(sizes) < 10:  # it would try every part of a long side
                assert_frame_equal(frame.tensor.closed_patterns(**query), expected)


def test_sums_around_16_bits_are_exact(instruction_set, each_path):
    for noise in (32_765, 32_766, 32_767, 32_768, 65_540):  # of column 0, in hundredths
        noises = np.diff(np.arange(701) * noise // 700)
        frame = pl.DataFrame(np.argwhere(np.ones((700, 2))), ["a", "b"]).with_columns(
            value=np.stack([100 - noises, np.full(700, 100)], axis=1).ravel() / 100
        )
        for limit in (32_765, 32_766, 32_767):
            for path in each_path("default", "dense", "large"):
                found = frame.tensor.closed_patterns({"a": 1, "b": limit / 100}, {"a": 700})
                assert found["b"].to_list() == [[0, 1] if noise <= limit else [1]], path


@pytest.mark.parametrize("shape", [(3, 22, 21), (2, 19, 19), (3, 9, 8, 7), (3, 90, 9)], ids=str)
@pytest.mark.parametrize("limit", [math.inf, 325])
def test_a_slice_may_have_more_noise_than_16_bits_hold(shape, limit, instruction_set, each_path):
    rng = np.random.default_rng(shape)
    degrees = np.ones(shape)
    degrees[0] = 1 - (noise := math.ceil(32_768 / degrees[0].size) / 100)
    degrees[1].flat[rng.choice(degrees[1].size, 7, replace=False)] = 0.2
    dims = list("abcd"[: len(shape)])
    frame = pl.DataFrame(np.argwhere(degrees), dims).with_columns(value=degrees.ravel())
    limits = [limit, *(noise * degrees[0].size / n + 0.5 for n in shape[1:])]
    query = {
        "epsilon": dict(zip(dims, limits, strict=True)),
        "min_size": {dim: n - 1 for dim, n in zip(dims, shape, strict=True)},
    }
    found = [frame.tensor.closed_patterns(**query) for _ in each_path("wide", "dense", "large")]
    assert found[0].height > 1
    assert found[0].rows() == found[1].rows() == found[2].rows()


def test_a_bound_past_16_bits_still_ends_the_search():
    degrees = np.random.default_rng(0).integers(50, 91, (2000, 30)) / 100
    degrees[:, :3] = 1
    frame = pl.DataFrame(np.argwhere(degrees), ["a", "b"]).with_columns(value=degrees.ravel())
    found = frame.tensor.closed_patterns({"a": 5, "b": 300}, {"a": 1500, "b": 2}, timeout=120)
    assert found.drop("a").rows() == [([0, 1, 2], 6000, 1.0)]


def test_sums_past_32_bits_are_exact(instruction_set):
    rows = pl.DataFrame({"a": range(5000)}).join(pl.DataFrame({"b": range(3)}), how="cross")
    frame = rows.with_columns(value=pl.col("b").replace_strict({0: 0.000001, 1: 0.5, 2: 1.0}))
    for limit, columns in ((4999.995, [0, 1, 2]), (4999.994999, [1, 2]), (2499.999999, [2])):
        found = frame.tensor.closed_patterns({"a": 2, "b": limit}, {"a": 5000})
        assert found["b"].to_list() == [columns]
    found = frame.tensor.closed_patterns({"a": 1, "b": math.inf}, {"a": 5000})
    assert found.drop("a").rows() == [([0, 2], 10_000, 0.5000005), ([1, 2], 10_000, 0.75)]


@pytest.mark.parametrize("epsilon", [0, {"day": 0.5, "item": math.inf}])
@pytest.mark.parametrize("gap", [1, 2])
def test_runs_along_a_long_dimension(epsilon, gap):
    rng = np.random.default_rng(gap)
    present = rng.random((600, 8)) < 0.8
    frame = pl.DataFrame(np.argwhere(present), ["day", "item"]).with_columns(value=1)
    expected = set()
    for mask in range(1, 2**8):
        items = np.flatnonzero(mask >> np.arange(8) & 1)
        days = np.flatnonzero(present[:, items].all(axis=1))
        for run in np.split(days, np.flatnonzero(np.diff(days) > gap) + 1):
            if len(run) >= 7 and present[run].all(axis=0).sum() == len(items):
                expected.add((tuple(run), tuple(items)))
    found = frame.tensor.closed_patterns(epsilon, {"day": 7}, max_gap={"day": gap})
    assert found.height == len(expected) > 100
    assert {(tuple(days), tuple(items)) for days, items, *_ in found.rows()} == expected
