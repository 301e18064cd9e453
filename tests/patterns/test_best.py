"""The rules behind `top_k` and large least sizes: the warm start, and peeling a graph's links."""

import itertools
import math
import os

import numpy as np
import polars as pl
import pytest
from oracles.brute_patterns import brute_patterns, random_query, random_tensor, rows_of

import polars_tensor as pt
from polars_tensor.core.control import Control
from polars_tensor.patterns.query import PatternsQuery

pytestmark = pytest.mark.kernel

ROUNDS = int(os.environ.get("POLARS_TENSOR_TEST_ROUNDS", "1"))
TWINS = ("a", "b")
PATHS = ("default", "sparse", "large", "shared", "shared from a sparse root")


def graph(rng, n, density, *, mirrored=True, degrees=(1.0,)):
    values = (rng.random((n, n)) < density) * rng.choice(degrees, (n, n))
    values = np.triu(values, 1) + np.triu(values, 1).T if mirrored else values
    return pl.DataFrame(np.argwhere(values), TWINS).with_columns(value=values[values > 0])


@pytest.mark.parametrize("shape", [(8, 8), (10, 5), (5, 5, 4), (3, 4, 3, 3)], ids=str)
def test_the_best_are_the_first_rows_of_brute_force(shape, each_path):
    n_found = 0
    for seed in range(8 * ROUNDS):
        rng = np.random.default_rng([seed, *shape])
        frame = random_tensor(rng, shape)
        query = random_query(rng, frame, largest_min=2)
        if shape == (10, 5):
            query.pop("symmetric", None)
        everything = brute_patterns(frame, **query)
        prices = {label: int(rng.integers(-(seed % 2), 4)) for label in range(21)}
        total = pt.total(pl.DataFrame({"a": prices.keys(), "value": prices.values()}))
        rankings = [
            (None, lambda row: row[-2]),
            (pt.size("b"), lambda row: len(row[1])),
            (total * pt.size("b"), lambda row, p=prices: sum(map(p.get, row[0])) * len(row[1])),
            (1 / pt.size("a"), lambda row: -len(row[0])),
        ]
        for by, value in rankings:
            k = int(rng.choice([1, 1, 2, 5]))
            expected = sorted(everything, key=value, reverse=True)[:k]
            n_found += len(expected)
            for path in each_path(*PATHS[seed % 2 :: 2]):
                found = frame.tensor.closed_patterns(**query, top_k=k, by=by, threads=1 + seed % 2)
                assert rows_of(found) == expected, (seed, path, query)
    assert n_found


def test_graphs_with_links_in_no_pattern_equal_brute_force(instruction_set, each_path):
    n_found = 0
    for seed in range(10 * ROUNDS):
        rng = np.random.default_rng([seed, *instruction_set.encode()])
        density, degrees = rng.uniform(0.6, 0.9), (0.6, 1, 1, 1) if seed % 3 == 0 else (1.0,)
        frame = graph(rng, 9, density, mirrored=seed % 2, degrees=degrees)
        epsilon = {d: float(rng.choice([0, 0.8, 1, 1, 1.4, 2])) for d in TWINS}
        query = {"epsilon": epsilon, "min_size": 3 + 2 * math.floor(epsilon["a"])}
        expected = brute_patterns(frame, **query, symmetric=TWINS)
        n_found += len(expected)
        for path in each_path(*PATHS):
            found = frame.tensor.closed_patterns(**query, symmetric=TWINS)
            assert rows_of(found) == expected, (seed, path, query)
            best = frame.tensor.closed_patterns(**query, symmetric=TWINS, top_k=2)
            assert rows_of(best) == expected[:2], (seed, path, query)
    assert n_found


def test_peeling_links_does_not_depend_on_the_order_of_the_rows():
    """Shards name labels by their places among those that are left."""
    frame = graph(np.random.default_rng(0), 300, 0.2)
    query = PatternsQuery.of(frame, symmetric=TWINS, min_size=9)
    orders = (frame.sample(fraction=1, shuffle=True, seed=seed) for seed in range(3))
    kept = [query.prepare(rows, Control(threads=1)).cells for rows in orders]
    assert 0 < len(kept[0].degrees) < frame.height
    assert len({(len(cells.degrees), *cells.labels[0]) for cells in kept}) == 1


@pytest.mark.parametrize(("epsilon", "least"), [(0, 2), (2, 8), (4, 12)])
def test_the_largest_groups_of_a_sparse_network(epsilon, least, instruction_set, each_path):
    rng = np.random.default_rng(epsilon)
    groups = [rng.choice(1500, size, replace=False) for size in (14, 15, 16, 16, 17)]
    inside = [p for g in groups for p in itertools.combinations(g, 2) if rng.random() < 0.85]
    pairs = np.unique(np.sort([*inside, *rng.integers(0, 1500, (3000, 2))]), axis=0)
    frame = pl.DataFrame(pairs, TWINS)
    query = {"epsilon": epsilon, "min_size": least, "symmetric": TWINS, "undirected": True}
    everything = rows_of(frame.tensor.closed_patterns(**query, value=None))
    assert len(everything) > 7
    for k, path in zip((1, 7, 3), each_path("default", "shared", "sparse root"), strict=True):
        found = frame.tensor.closed_patterns(**query, value=None, top_k=k)
        assert rows_of(found) == everything[:k], path
