import random
from datetime import date, datetime

import polars as pl
import pytest
from oracles.brute_rules import COUNTS, baskets, random_case
from polars.testing import assert_frame_equal

import polars_tensor as pt

pytestmark = pytest.mark.kernel


def random_rules(case, rng):
    """Any rules at all: also ones that never occur, are wider than the grid, or have a new item."""
    elements = [*case.extended, ("new", *(rng.randint(0, 5) for _ in case.maxspan))]
    fields, rules = ["item", *case.maxspan], []
    for _ in range(8):
        chosen = rng.sample(elements, rng.randint(2, min(len(elements), 4)))
        lowest = [min(along) for along in list(zip(*chosen, strict=True))[1:]]
        chosen = [(e[0], *(o - low for o, low in zip(e[1:], lowest, strict=True))) for e in chosen]
        split = rng.randrange(1, len(chosen))
        rules.append((tuple(sorted(chosen[:split])), tuple(sorted(chosen[split:]))))
    rules = list(dict.fromkeys(rules))
    rows = [
        [[dict(zip(fields, e, strict=True)) if case.maxspan else e[0] for e in s] for s in rule]
        for rule in rules
    ]
    return rules, pl.DataFrame(rows, ["antecedent", "consequent"], orient="row")


@pytest.mark.parametrize("n_axes", range(4))
@pytest.mark.parametrize("unknown", ["skip", "miss"])
def test_scores_and_occurrences_equal_brute_force(n_axes, unknown):
    for seed in range(12):
        case = random_case(seed, n_axes)
        rules, frame = random_rules(case, random.Random(seed))
        data, options = case.frame(), {"unknown": unknown, "threads": 1 + seed % 3}
        options |= case.arguments()
        scored = frame.tensor.score_rules(data, **options)
        assert scored.select(COUNTS).rows() == [case.counts(*rule, unknown) for rule in rules]

        expected = []
        for number, (left, right) in enumerate(rules):
            fired = case.where(left, left + right if unknown == "skip" else ())
            held = case.where(left + right)
            expected += [
                (number, group, *point, bool(held >> i & 1))
                for i, (group, point) in enumerate(case.anchors)
                if fired >> i & 1
            ]
        found = frame.tensor.rule_occurrences(data, misses=True, **options)
        assert sorted(found.rows()) == sorted(expected), seed
        assert_frame_equal(frame.tensor.rule_occurrences(data, **options), found.filter("held"))


@pytest.fixture
def rules():
    return baskets("ab", "ab", "b").tensor.association_rules(min_count=2, min_confidence=0)


def test_scoring_on_the_same_data_changes_nothing_but_drops_old_measures(rules):
    scored = rules.tensor.rule_measures().tensor.score_rules(baskets("ab", "ab", "b"))
    assert_frame_equal(scored, rules)


@pytest.mark.parametrize("dtype", [pl.Categorical, pl.Enum(["z", "b", "a"])])
def test_items_match_by_their_text(rules, dtype):
    data = baskets("ab", "a", "z").cast({"item": dtype})
    assert rules.tensor.score_rules(data)["confidence"].to_list() == [0.5, 1]
    mined = data.tensor.association_rules(min_count=1, min_confidence=0)
    assert mined.tensor.score_rules(baskets("ab", "aq"))["count"].to_list() == [1, 1]


def test_lazy_rules_and_lazy_data(rules):
    data = baskets("ab", "a")
    for tool in (pt.score_rules, pt.rule_occurrences):
        lazy = tool(rules.lazy(), data.lazy())
        assert lazy.collect_schema() == tool(rules, data).schema
        assert_frame_equal(lazy.collect(), tool(rules, data))


def test_no_rules_or_no_data():
    days = pl.DataFrame({"day": [1, 2], "item": ["a", "b"], "value": 1})
    rules = days.tensor.association_rules(maxspan={"day": 1}, min_count=1, min_confidence=0)
    assert_frame_equal(rules.clear().tensor.score_rules(days), rules.clear())
    scored = rules.tensor.score_rules(days.clear())
    assert scored.drop("antecedent", "consequent").rows() == [(0, 0, 0, 0, None, None, None)] * 2
    assert rules.clear().tensor.rule_occurrences(days).is_empty()
    assert rules.tensor.rule_occurrences(days.clear()).columns == ["rule", "day", "held"]


@pytest.mark.parametrize(
    ("labels", "step"),
    [
        (pl.Series([10, 15, 20, 25], dtype=pl.UInt8), 5),
        (pl.Series([0.1, 0.2, 0.3, 0.4]), 0.1),
        (pl.Series(list("wxyz"), dtype=pl.Enum(list("vwxyz"))), 1),
        (
            pl.Series([date(2024, 1, 31), date(2024, 2, 29), date(2024, 3, 31), date(2024, 4, 30)]),
            "1mo",
        ),
        (
            pl.Series([datetime(2024, 3, d) for d in (9, 10, 11, 12)]).dt.replace_time_zone(
                "America/New_York"
            ),
            "1d",
        ),
    ],
)
def test_a_miss_may_start_at_a_label_that_has_no_row(labels, step):
    data = pl.DataFrame({"t": labels.gather([0, 3]), "item": ["b", "a"], "value": 1})
    sides = {"antecedent": [[{"item": "a", "t": 1}]], "consequent": [[{"item": "b", "t": 0}]]}
    options = {"step": {"t": step}, "dims": ["t", "item"], "misses": True}
    found = pl.DataFrame(sides).tensor.rule_occurrences(data, **options)
    assert_frame_equal(found.select("t", "held"), pl.DataFrame({"t": labels[2:3], "held": False}))


def test_occurrences_name_every_group_column():
    data = pl.DataFrame({"^s.*$": list("xxyy"), "till": [2, 2, 1, 1], "item": list("abab")})
    options = {"dims": data.columns, "value": None}
    rules = data.tensor.association_rules(min_count=1, min_confidence=0, consequent="b", **options)
    found = rules.tensor.rule_occurrences(data.lazy(), **options)
    assert found.rows() == [(0, "x", 2, True), (0, "y", 1, True)]


def test_bad_input(rules):
    with pytest.raises(pt.TensorError, match="cannot be matched"):
        rules.tensor.score_rules(baskets("ab").with_columns(item=pl.Series([1, 2])))
    with pytest.raises(pt.TensorError, match="rename your 'rule'"):
        rules.tensor.rule_occurrences(baskets("ab").rename({"basket": "rule"}))
    with pytest.raises(pt.TensorError, match="empty side"):
        rules.with_columns(pl.col("antecedent").list.head(0)).tensor.score_rules(baskets("ab"))
    with pytest.raises(pt.TensorError, match="over 64 items"):
        pl.DataFrame({"antecedent": [["a"] * 64], "consequent": [["b"]]}).tensor.score_rules(
            baskets("ab")
        )
    lagged = pl.DataFrame({side: [[{"item": "a", "day": 0}]] for side in rules.columns[:2]})
    with pytest.raises(pt.TensorError, match="'day', which is not a dimension of the data"):
        lagged.tensor.score_rules(baskets("ab"))


@pytest.mark.parametrize("tool", [pt.score_rules, pt.rule_occurrences, pt.predict])
@pytest.mark.parametrize("column", ["item", "shop"])
def test_data_that_shares_no_label_with_the_rules_is_questioned(tool, column):
    sold = pl.DataFrame({"shop": "x", "basket": [1, 1, 2], "item": ["jam", "tea", "jam"]})
    rules = sold.tensor.association_rules(per="shop", min_count=1, min_confidence=0, value=None)
    with pytest.warns(pt.TensorNotice, match="none of the rules' .* have .*'(jam|x)'"):
        tool(rules, sold.with_columns(pl.col(column).str.to_uppercase()), value=None)
