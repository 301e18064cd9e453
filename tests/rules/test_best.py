"""Thresholds and top_k, against filtering and ranking the whole answer."""

import functools
import math
import random
from fractions import Fraction

import numpy as np
import polars as pl
import pytest
from oracles.brute_rules import Case, baskets, itemsets_of, random_case, rules_of
from polars.testing import assert_frame_equal

import polars_tensor as pt


@functools.cache
def fisher(count, left, right, n):
    ways = (math.comb(left, k) * math.comb(n - left, right - k) for k in range(count, right + 1))
    return Fraction(sum(ways), math.comb(n, right))


SCORES = {
    "count": lambda count, left, right, n: count,
    "confidence": lambda count, left, right, n: Fraction(count, left),
    "lift": lambda count, left, right, n: Fraction(count * n, left * right),
    "n_antecedent": lambda count, left, right, n: left,
    "leverage": lambda count, left, right, n: Fraction(count * n - left * right, n * n),
    "p_value": lambda *counts: -fisher(*counts),
}


def related_case(seed, n_axes):
    """Items from common to rare, some of which follow others, so that the bar has much to prune."""
    rng = random.Random(seed)
    null_share, cells = rng.choice([0, 0, 0.05]), {}
    n_items = rng.choice([3, 4] if n_axes else [6, 9])
    rates = [rng.choice([0.05, 0.2, 0.5, 0.9]) for _ in range(n_items)]
    copied = [
        rng.randrange(item) if item and rng.random() < 0.5 else None for item in range(n_items)
    ]
    for i in range(rng.choice([30, 120])):
        group, point = (i % 2, (i // 2,)) if n_axes else (i, ())
        for item, (rate, source) in enumerate(zip(rates, copied, strict=True)):
            value = int(rng.random() < rate)
            if source is not None and rng.random() < 0.9:
                value = cells[group, point, f"i{source}"]
            cells[group, point, f"i{item}"] = None if rng.random() < null_share else value
    return Case(cells, {"t": 1} if n_axes else {})


@pytest.mark.kernel
@pytest.mark.parametrize("n_axes", range(3))
def test_the_best_rules_are_those_of_brute_force(n_axes):
    for seed in range(12 if n_axes < 2 else 6):
        rng = random.Random(seed)
        case = (related_case if n_axes < 2 else random_case)(seed, n_axes)
        query = {
            "max_length": rng.choice([2, 3, 4]) if n_axes < 2 else 2,
            "min_confidence": rng.choice([0, 0, 0.6]),
            "max_consequent": rng.choice([None, 1]),
            "consequent": rng.choice([None, None, ["i0"]]),
            "unknown": rng.choice(["skip", "miss"]),
        }
        rules, frame = case.rules(1, **query), case.frame()
        query |= {"maxspan": case.maxspan, "threads": 1 + seed % 3, **case.arguments()}
        for by, score in SCORES.items():
            k = rng.choice([1, 3, 20])
            ranked = sorted(rules, key=lambda r: (-score(*rules[r]), -rules[r][0], r))
            least = None if by in ("count", "leverage", "p_value") else 1
            found = pt.association_rules(frame, top_k=k, by=by, min_count=least, **query)
            assert list(rules_of(found).items()) == [(r, rules[r]) for r in ranked[:k]], (seed, by)


@pytest.mark.kernel
@pytest.mark.parametrize("kind", ["all", "closed", "maximal"])
def test_the_most_frequent_itemsets_and_the_long_ones_are_those_of_brute_force(kind):
    for seed in range(15):
        rng = random.Random(seed)
        case = related_case(seed, seed % 2) if seed % 3 else random_case(seed, seed % 2)
        least, k = rng.choice([None, 3]), rng.choice([1, 4, 30])
        shortest, longest = rng.choice([(1, None), (2, 3), (3, 3), (3, None)])
        longest = longest or (None if len(case.extended) <= 7 else 4)
        counts = case.itemsets(least or 1, longest, kind)
        ranked = sorted((s for s in counts if len(s) >= shortest), key=lambda s: (-counts[s], s))
        query = {"kind": kind, "min_length": shortest, "max_length": longest, **case.arguments()}
        mine = functools.partial(pt.frequent_itemsets, case.frame(), maxspan=case.maxspan, **query)
        assert list(itemsets_of(mine(min_count=least or 1))) == ranked, seed
        found = mine(min_count=least, top_k=k, threads=1 + seed % 3)
        assert list(itemsets_of(found).items()) == [(s, counts[s]) for s in ranked[:k]], seed


def test_each_threshold_agrees_with_filtering_its_column():
    frame = related_case(1, 0).frame()
    everything = pt.association_rules(frame, min_count=1, min_confidence=0, max_length=3)
    loose = {"min_count": 1, "min_confidence": 0, "max_length": 3}
    for column in ("support", "confidence", "lift"):
        for value in everything[column].unique().sort().sample(5, seed=0):
            for threshold in (value, math.nextafter(value, 0), math.nextafter(value, 1)):
                found = pt.association_rules(frame, **loose | {f"min_{column}": threshold})
                assert_frame_equal(found, everything.filter(pl.col(column) >= threshold))
    length = pl.col("antecedent").list.len() + pl.col("consequent").list.len()
    found = pt.association_rules(frame, **loose, min_length=3)
    assert_frame_equal(found, everything.filter(length == 3))


@pytest.mark.parametrize(
    ("k", "n", "share"),
    [(10, 9835, 10 / 9835), (5, 6, 5 / 6), (5, 6, Fraction(5, 6)), (7, 100, 0.07)],
)
def test_a_share_of_k_in_n_keeps_k_and_no_fewer(k, n, share):
    frame = baskets(*["abc"] * (k - 1), "ab", *["a"] * (n - k))
    assert pt.frequent_itemsets(frame, min_support=share)["count"].to_list() == [n, k, k]
    rules = pt.association_rules(frame, min_count=1, min_confidence=share, antecedent="a")
    assert rules["consequent"].to_list() == [["b"]]


def test_a_support_and_a_count_both_hold():
    frame = baskets("abc", "ab", "a", "a")
    assert pt.frequent_itemsets(frame, min_support=0.5, min_count=3).height == 1
    assert pt.frequent_itemsets(frame, min_support=0.5, min_count=1).height == 3


def test_p_values_too_small_for_a_float_rank_rightly():
    frame = baskets(*["ab"] * 2000, *["cd"] * 3000, *["ef"] * 1000)
    found = pt.association_rules(frame, top_k=3, by="p_value", antecedent=list("ace"))
    assert found["antecedent"].to_list() == [["c"], ["a"], ["e"]]
    assert found["p_value"].to_list() == [0, 0, 0]


@pytest.mark.parametrize("by", ["leverage", "p_value"])
def test_the_column_ranked_by_is_that_of_rule_measures(by):
    found = pt.association_rules(related_case(0, 0).frame(), top_k=30, by=by)
    assert found[by].to_list() == pt.rule_measures(found.drop(by))[by].to_list()


def test_overlapping_windows_get_no_p_value():
    found = pt.association_rules(
        related_case(0, 1).frame(), top_k=3, by="p_value", maxspan={"t": 1}
    )
    assert found.height == 3
    assert "p_value" not in found.columns


@pytest.mark.parametrize("by", ["count", "leverage", "p_value"])
def test_no_threshold_is_needed_where_all_rules_could_never_be_listed(by):
    rng = np.random.default_rng(0)
    held = rng.random((2000, 80)) < 0.5
    held[:, 1] = held[:, 0] & (rng.random(2000) < 0.9)
    frame = pl.DataFrame(dict(zip(["basket", "item"], np.nonzero(held), strict=True)))
    found = pt.association_rules(frame, top_k=2, by=by, value=None, timeout=60)
    assert found["antecedent"].to_list() == [[0], [1]]


def test_endless_ties_are_refused_and_the_advice_works():
    frame = pl.DataFrame({"basket": np.arange(320) // 40, "item": np.arange(320) % 40, "value": 1})
    with pytest.raises(pt.SearchStopped, match=r"a million tie .* set max_length"):
        pt.frequent_itemsets(frame, top_k=2)
    assert pt.frequent_itemsets(frame, top_k=2, max_length=3)["itemset"].to_list() == [[0], [0, 1]]


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ({"top_k": 3}, "give min_support .* or top_k with by as count"),
        ({"top_k": 3, "by": "count", "per_consequent": True}, "and no per_consequent"),
        ({"top_k": 3, "min_count": 1}, "give min_confidence"),
        ({"min_count": 1, "min_lift": -1}, "min_lift must not be negative"),
        ({"min_count": 1, "min_lift": math.nan}, "min_lift must be a finite number"),
        ({"top_k": 3, "by": "count", "min_length": 3, "max_length": 2}, "max_length is only 2"),
    ],
)
def test_bad_thresholds(query, message):
    with pytest.raises(pt.TensorError, match=message):
        pt.association_rules(baskets("ab"), **query)
