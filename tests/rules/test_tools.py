"""Measures, redundancy, ranking and text: the tools that need only a frame of rules."""

import functools
import math
import random
from datetime import timedelta
from fractions import Fraction

import polars as pl
import pytest
from oracles.brute_rules import COUNTS, as_tuples, baskets, random_case
from polars.testing import assert_frame_equal

import polars_tensor as pt

pytestmark = pytest.mark.kernel


def counted(*rows):
    sides = {"antecedent": [[f"a{i}"] for i in range(len(rows))], "consequent": [["b"]] * len(rows)}
    return pl.DataFrame(sides).hstack(pl.DataFrame(list(rows), COUNTS, orient="row"))


@functools.cache
def mined(seed):
    case = random_case(seed, seed % 3)
    query = {"min_count": 2, "min_confidence": 0.2, "max_length": 3, **case.arguments()}
    query |= {"maxspan": case.maxspan}
    return case.frame(), query, pt.association_rules(case.frame(), **query)


def from_consequent(rule):
    left, right = as_tuples(rule["antecedent"]), as_tuples(rule["consequent"])
    lowest = [min(along) for along in list(zip(*right, strict=True))[1:]]
    return tuple(
        frozenset((e[0], *(o - low for o, low in zip(e[1:], lowest, strict=True))) for e in side)
        for side in (left, right)
    )


def test_measures_equal_their_definitions():
    found = counted((20, 25, 40, 100)).tensor.rule_measures().row(0, named=True)
    assert found["leverage"] == pytest.approx(0.2 - 0.25 * 0.4)
    assert found["conviction"] == pytest.approx((1 - 0.4) / (1 - 0.8))
    assert found["zhang"] == pytest.approx((0.8 - 20 / 75) / 0.8)
    assert found["jaccard"] == pytest.approx(20 / 45)
    assert found["odds_ratio"] == pytest.approx((20 / 5) / (20 / 55))
    assert found["kulczynski"] == pytest.approx((20 / 25 + 20 / 40) / 2)
    assert found["imbalance_ratio"] == pytest.approx((40 - 25) / 45)


def test_measures_without_a_denominator():
    found = counted((2, 2, 3, 9), (0, 0, 0, 0)).tensor.rule_measures()
    assert found["conviction"].to_list() == found["odds_ratio"].to_list() == [math.inf, None]
    assert found["p_value"][1] == 1


def test_fisher_equals_the_exact_sum():
    rng, rows = random.Random(0), [(3, 4, 5, 10**15), (900, 1000, 1500, 3000)]
    for n in rng.choices([1, 5, 30, 400], k=300):
        a, c = rng.randint(0, n), rng.randint(0, n)
        rows.append((rng.randint(max(a + c - n, 0), min(a, c)), a, c, n))
    expected = [
        sum(math.comb(c, i) * math.comb(n - c, a - i) for i in range(k, a + 1)) / math.comb(n, a)
        for k, a, c, n in rows
    ]
    found = counted(*rows).tensor.rule_measures()["p_value"].to_list()
    assert found == pytest.approx(expected, rel=1e-9, abs=0)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, [2 / 20, 3 / 100, 2 / 20]),
        ({"correction": "bonferroni"}, [3 / 16, 3 / 100, 3 / 20]),
        ({"correction": "bh"}, [1 / 16, 3 / 100, 1 / 16]),
        ({"n_tests": 50}, [1, 50 / 100, 1]),
    ],
)
def test_corrections(options, expected):
    rules = counted((1, 1, 1, 16), (1, 1, 1, 100), (1, 1, 1, 20))
    found = rules.tensor.rule_measures(**{"n_tests": 3, **options})
    assert found["p_adjusted"].to_list() == pytest.approx(expected)


def test_p_adjusted_needs_the_number_of_tests():
    rules = counted((1, 1, 1, 16))
    assert "p_adjusted" not in pt.rule_measures(rules)
    assert "p_adjusted" not in pt.rule_measures(pt.rule_measures(rules, n_tests=1))
    with pytest.warns(pt.TensorNotice, match="without n_tests"):
        pt.rule_measures(rules, correction="bh")


def test_the_p_adjusted_of_shuffles_is_kept():
    rules = counted((1, 1, 1, 16)).with_columns(expected=0.1, p_adjusted=0.37)
    assert pt.rule_measures(pt.rule_measures(rules))["p_adjusted"].item() == 0.37
    with pytest.warns(pt.TensorNotice, match="drop that column"):
        assert pt.rule_measures(rules, n_tests=2)["p_adjusted"].item() == 0.37
    assert pt.rule_measures(rules.drop("p_adjusted"), n_tests=2)["p_adjusted"].item() < 0.2
    assert not {"expected", "p_adjusted"} & set(pt.score_rules(rules, baskets("b")).columns)


@pytest.mark.parametrize("query", [{"maxspan": {"basket": 1}}, {"within": {"basket": 1}}])
def test_overlapping_windows_get_no_fisher_test(query):
    rules = pt.association_rules(baskets(*"abab"), min_count=1, min_confidence=0, **query)
    with pytest.warns(pt.TensorNotice, match="shuffles=99"):
        measured = pt.rule_measures(rules, n_tests=100)
    assert "leverage" in measured and not {"p_value", "p_adjusted"} & set(measured.columns)


def test_measures_of_suffixed_counts():
    rules, later = mined(0)[2], mined(3)[0]
    both = pt.rule_measures(
        pt.score_rules(pt.rule_measures(rules), later, suffix="_2"), suffix="_2"
    )
    for suffix, own in {"": rules, "_2": pt.score_rules(rules, later)}.items():
        for name in ("leverage", "p_value"):
            assert both[name + suffix].to_list() == pt.rule_measures(own)[name].to_list()


def test_the_lowest_p_value_is_the_best_however_small():
    rows = [(9000, 9500, 9500, 10**4), (3000, 3000, 3000, 10**4), (4000, 9000, 4000, 10**6)]
    rules = pt.rule_measures(counted(*rows, (2000, 2000, 2000, 10**9)))
    assert (rules["p_value"][1:] == 0).all()
    assert pt.top_rules(rules, by="p_value")["count"].to_list() == [2000, 4000, 3000, 9000]


def test_a_longer_rule_that_adds_nothing_is_redundant():
    rules = baskets("abc", "ac", "b").tensor.association_rules(min_count=1, min_confidence=1)
    assert "a and b => c" in rules.tensor.with_text()["text"]
    kept = rules.tensor.drop_redundant().tensor.with_text()
    assert kept["text"].to_list() == ["a => c", "c => a"]


def test_a_tie_with_the_margin_is_redundant():
    sides = {"antecedent": [["a"], ["b", "a"]], "consequent": [["c"], ["c"]]}
    rules = pl.DataFrame({**sides, "confidence": [0.7, 0.8]})
    assert [pt.drop_redundant(rules, margin=m).height for m in (0.09, 0.1)] == [2, 1]


@pytest.mark.parametrize("margin", [0, 0.1])
def test_redundancy_equals_comparing_all_pairs(margin):
    n_dropped = 0
    for seed in range(24):
        rules = mined(seed)[2].head(150).sample(fraction=0.9, shuffle=True, seed=seed)
        rows = [
            (*from_consequent(rule), Fraction(rule["count"], rule["n_antecedent"]))
            for rule in rules.iter_rows(named=True)
        ]
        kept = [
            not any(c == right and a < left and q >= p - Fraction(str(margin)) for a, c, q in rows)
            for left, right, p in rows
        ]
        expected = rules.filter(pl.Series(kept, dtype=pl.Boolean))
        assert_frame_equal(rules.tensor.drop_redundant(margin=margin), expected)
        n_dropped += kept.count(False)
    assert n_dropped > 100


@pytest.mark.parametrize("per_consequent", [False, True])
def test_top_rules_equal_sorting_everything(per_consequent):
    for seed in range(12):
        frame, query, rules = mined(seed)
        ordered = sorted(
            rules.iter_rows(named=True),
            key=lambda r: (
                -r["lift"],
                -r["count"],
                as_tuples(r["antecedent"]),
                as_tuples(r["consequent"]),
            ),
        )
        groups = [from_consequent(rule)[1] if per_consequent else None for rule in ordered]
        expected = [rule for i, rule in enumerate(ordered) if groups[:i].count(groups[i]) < 3]
        shuffled = rules.sample(fraction=1, shuffle=True, seed=seed)
        assert shuffled.tensor.top_rules(3, per_consequent=per_consequent).to_dicts() == expected
        found = pt.association_rules(frame, top_k=3, per_consequent=per_consequent, **query)
        assert found.to_dicts() == expected


def test_nulls_rank_last_in_either_direction():
    rules = counted(*[(1, 1, 1, 1)] * 3).with_columns(p=pl.Series([None, 0.5, 0.1]))
    assert rules.tensor.top_rules(3, by="p")["p"].to_list() == [0.5, 0.1, None]
    assert rules.tensor.top_rules(2, by="p", descending=False)["p"].to_list() == [0.1, 0.5]


@pytest.mark.parametrize(
    ("dim", "options", "first", "second"),
    [
        ("day", {}, "1 day later", "2 days later"),
        ("day", {"step": {"day": "1w"}}, "1 week later", "2 weeks later"),
        ("day", {"step": {"day": "observed"}}, "1 observed day later", "2 observed days later"),
        ("hours", {"step": {"hours": 3}}, "3 hours later", "6 hours later"),
        ("t", {"step": {"t": "1h30m"}}, "90 minutes later", "180 minutes later"),
        ("t", {"step": {"t": timedelta(hours=1)}}, "1 hour later", "2 hours later"),
        ("t", {"step": {"t": "2mo"}}, "2 months later", "4 months later"),
        ("t", {"units": {"t": "visit"}}, "1 visit later", "2 visits later"),
        ("lon", {"step": {"lon": 0.5}}, "at lon+0.5", "at lon+1"),
        ("^a.*$", {}, "at ^a.*$+1", "at ^a.*$+2"),
    ],
)
def test_text(dim, options, first, second):
    rules = pl.DataFrame(
        {
            "antecedent": [[{"item": "low pressure", dim: 1}, {"item": "rain", dim: 0}]],
            "consequent": [[{"item": "rain", dim: 2}]],
        }
    )
    text = rules.tensor.with_text(**options)["text"].item()
    assert text == f"rain, and low pressure {first} => rain {second}"


@pytest.mark.parametrize(
    ("options", "ending"),
    [
        ({"within": {"time": "5m"}}, "5 minutes"),
        ({"within": {"time": timedelta(hours=1)}}, "1 hour"),
        ({"within": {"time": "1mo15d"}}, "1mo15d"),
        ({"within": {"time": 300}}, "300"),
        ({"within": {"time": 0.5}, "units": {"time": "second"}}, "0.5 seconds"),
        ({"within": {"day": 30}}, "30 days"),
    ],
)
def test_text_of_rules_on_a_log(options, ending):
    rules = pl.DataFrame({"antecedent": [["a", "b"]], "consequent": [["c"]]})
    assert rules.tensor.with_text(**options)["text"].item() == f"a and b => c within {ending}"


def test_text_of_itemsets():
    found = pl.DataFrame({"basket": 1, "item": [10, 9]}).tensor.frequent_itemsets(
        min_count=1, value=None
    )
    assert found.tensor.with_text()["text"].to_list() == ["9", "9 and 10", "10"]


TOOLS = [pt.rule_measures, pt.drop_redundant, pt.top_rules, pt.with_text]


@pytest.mark.parametrize("tool", [*TOOLS, functools.partial(pt.top_rules, per_consequent=True)])
@pytest.mark.parametrize("seed", [0, 1])
def test_lazy_and_empty_frames(tool, seed):
    rules = mined(seed)[2]
    expected, lazy = tool(rules), tool(rules.lazy())
    assert lazy.collect_schema() == expected.schema
    assert_frame_equal(lazy.head(2).collect(), expected.head(2))
    assert_frame_equal(tool(rules.clear()), expected.clear())


@pytest.mark.parametrize("tool", TOOLS)
def test_other_frames_are_refused(tool):
    with pytest.raises(pt.TensorError, match="no column 'antecedent'"):
        tool(baskets("ab"))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: pt.rule_measures(counted((5, 4, 9, 9))), "count=5, n_antecedent=4"),
        (lambda: pt.rule_measures(counted((None, 4, 9, 9), (1, 1, 1, 1))), "count=None"),
        (lambda: pt.rule_measures(counted((1, 1, 1, 1)), correction="none"), "correction"),
        (lambda: pt.rule_measures(counted(*[(1, 1, 1, 1)] * 2), n_tests=1), "2 rules"),
        (lambda: pt.drop_redundant(mined(0)[2], margin=-1), "margin"),
        (lambda: pt.top_rules(mined(0)[2], by="leverage"), "no column 'leverage'"),
        (lambda: pt.with_text(mined(1)[2], step={"day": 1}), "'day'"),
        (lambda: pt.with_text(mined(0)[2], name="lift"), "'lift' already"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(pt.TensorError, match=message):
        call()


def test_text_of_hotspots():
    found = pl.DataFrame({"cdn": [["x"]], "observed": 3.0, "expected": 1.0})
    assert pt.with_text(found.lazy()).collect()["text"].item().startswith("cdn x: 3")
