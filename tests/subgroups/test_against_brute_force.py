"""Each row is the best of all subgroups on the rows left, for any threads and order of rows."""

import math
import os

import numpy as np
import polars as pl
import pytest
from allocations import fails, no_leak
from oracles.brute_subgroups import every_subgroup, evidence_of_all, prepared
from polars.testing import assert_frame_equal

import polars_tensor as pt

pytestmark = pytest.mark.kernel

ROUNDS = int(os.environ.get("POLARS_TENSOR_TEST_ROUNDS", "1"))
QUESTIONS = {
    "mean": {},
    "change": {"compare": "after"},
    "total": {"compare": "after", "agg": "sum"},
}


def random_column(rng, kind, n):
    if kind == "labels":
        return pl.Series(rng.choice(list("abc"), n, p=[0.6, 0.3, 0.1]))
    if kind == "steps":
        return pl.Series(rng.choice(3, n, p=[0.45, 0.3, 0.25]))
    if kind == "skewed":
        return pl.Series(np.where(rng.random(n) < 0.7, 0, rng.integers(-2, 5, n)))
    return pl.Series(rng.normal(size=n).round(int(rng.integers(1, 4))))


def random_table(rng, kinds, n):
    """A few conjunctions have other values, mostly in the later period, and more rows there."""
    columns = {f"c{c}": random_column(rng, kind, n) for c, kind in enumerate(kinds)}
    level = np.zeros(n)
    for effect in (3, -3, 3):
        inside = np.zeros(n, bool)
        while not 0.1 < inside.mean() < 0.35:
            parts = [(each <= each[int(rng.integers(n))]).to_numpy() for each in columns.values()]
            parts = [part ^ (rng.random() < 0.5) for part in parts if rng.random() < 0.8]
            inside = np.all([np.ones(n, bool), *parts], 0)
        level[inside] = effect
    after = rng.random(n) < 1 / (1 + np.exp(rng.choice([0, 1]) - level * rng.choice([0, 0.7])))
    after[:2] = False, True
    score = level * (after + 0.2) + rng.normal(size=n) * 0.5
    value = [score > 0.8, score, np.exp(score).round()][rng.integers(3)]
    columns["c0"] = columns["c0"].scatter(np.flatnonzero(rng.random(n) < 0.08), None)
    return pl.DataFrame({**columns, "after": after, "value": value})


def check(table, question, direction, max_conditions, k=3):
    """Returns the result. Subgroups may tie, so each row is checked given those before it."""
    dims = [name for name in table.columns if name not in ("after", "value")]
    given = {"direction": direction, "max_conditions": max_conditions, **QUESTIONS[question]}
    found = pt.subgroups(table, k, alpha=0.9, dims=dims, **given)
    prices = every_subgroup([table[name] for name in dims], max_conditions, direction)
    after, left = table["after"].to_numpy(), np.ones(table.height, bool)
    values = prepared(table["value"].cast(float).to_numpy(), after, question)
    for row in found.iter_rows(named=True):
        evidence = evidence_of_all(prices, values, after, left, question, direction)
        inside = table.select(pl.sql_expr(row["where"]).fill_null(False)).to_series().to_numpy()
        assert row["evidence"] == pytest.approx(max(evidence.values()), abs=1e-4)
        assert row["evidence"] == pytest.approx(evidence[inside.tobytes()], abs=1e-4)
        assert row["n_rows"] == inside.sum()
        left &= ~inside
    if found.height < k:
        evidence = evidence_of_all(prices, values, after, left, question, direction)
        assert max(evidence.values(), default=0) < -math.log(0.9)
    return found


@pytest.mark.parametrize("question", QUESTIONS)
@pytest.mark.parametrize(
    ("kinds", "max_conditions"),
    [
        ("floats", 1),
        ("floats labels", 2),
        ("skewed steps labels", 3),
        ("steps steps steps", 3),
        ("labels labels labels labels", 3),
        ("labels steps labels steps", 4),
    ],
)
def test_each_row_is_the_best(question, kinds, max_conditions):
    n_found = 0
    for seed in range(3 * ROUNDS):
        rng = np.random.default_rng([seed, len(kinds), len(question)])
        table = random_table(rng, kinds.split(), int(rng.integers(150, 400)))
        n_found += check(table, question, ["both", "high", "low"][seed % 3], max_conditions).height
    assert n_found


@pytest.mark.parametrize(("n_columns", "max_conditions", "n_rows"), [(4, 3, 2500), (19, 2, 1100)])
def test_labels_in_grids(n_columns, max_conditions, n_rows):
    """A node this large takes its last two conditions from grids, in batches if there are many."""
    rng = np.random.default_rng(n_columns)
    flags = rng.random((n_rows, n_columns)) < 0.6
    rate = 0.2 + 0.4 * flags[:, -max_conditions:].all(1) + 0.3 * flags[:, :max_conditions].all(1)
    table = pl.DataFrame(flags).with_columns(after=False, value=rng.random(n_rows) < rate)
    assert check(table, "mean", "high", max_conditions, k=2).height == 2


def test_a_few_rows_among_many_labels(instruction_set):
    """A node this small sorts its rows by a column of so many labels."""
    shop = np.repeat(np.arange(200), [12] + [2] * 199)
    item = np.concatenate([[0] * 6, [1, 2, 3] * 2, [0] * 8, np.arange(390) % 195 + 4])
    labels = pl.DataFrame({"shop": shop, "item": item}).cast(pl.String)
    table = labels.with_columns(after=False, value=pl.int_range(pl.len()) < 6)
    found = check(table, "mean", "high", 2)
    assert found["where"].to_list() == ["\"shop\" = '0' AND \"item\" = '0'"]


@pytest.mark.threads
@pytest.mark.parametrize("question", QUESTIONS)
def test_threads_and_order_change_nothing(question, instruction_set):
    table = random_table(np.random.default_rng(1), ["labels", "skewed", "floats", "labels"], 6000)
    table = table.with_columns(twin="c3", value=pl.col("value") * 0.1)  # whose subgroups tie
    expected = pt.subgroups(table, 3, threads=1, **QUESTIONS[question])
    shuffled = table.sample(fraction=1, shuffle=True, seed=0)
    assert expected.height > 1
    found = pt.subgroups(shuffled, 3, threads=4, **QUESTIONS[question])
    assert_frame_equal(found, expected, check_exact=True)


def test_running_out_of_memory_leaks_nothing():
    table = random_table(np.random.default_rng(1), ["labels", "skewed", "steps"], 300)
    expected, nth = pt.subgroups(table, threads=1), 1
    with no_leak():
        while fails(lambda: pt.subgroups(table, threads=1), nth, expected):
            nth += 1
    assert nth > 3
