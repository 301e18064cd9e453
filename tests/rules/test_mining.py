"""Small inputs whose right answers are known."""

import functools
from datetime import date, datetime, timedelta

import polars as pl
import pytest
from oracles.brute_rules import COUNTS, baskets, itemsets_of, random_case, rules_of
from polars.testing import assert_frame_equal

import polars_tensor as pt

NEXT_STEP = {"maxspan": {"t": 1}, "lead": {"t": 1}, "min_count": 1, "min_confidence": 0}
A_THEN_B = ((("a", 0),), (("b", 1),))


def words(found):
    return sorted("".join(itemset) for itemset in found["itemset"])


def sequence(labels, items):
    return pl.DataFrame({"t": labels, "item": list(items), "value": 1})


def table_4():
    """Table 4 of Yokobayashi and Miura."""
    return baskets("abc", "cde", "ab", "abce", "bcde", "abe").rename({"basket": "t"})


@pytest.mark.parametrize(("unknown", "n_antecedent", "n_windows"), [("skip", 2, 3), ("miss", 3, 6)])
def test_the_papers_rule(unknown, n_antecedent, n_windows):
    rules = table_4().tensor.association_rules(
        maxspan={"t": 3}, min_count=2, min_confidence=0.5, max_length=3, unknown=unknown
    )
    rule = rules.tensor.with_text().filter(text="a, and c at t+1 => e at t+3")
    assert rule.select("count", "n_antecedent", "n_windows", "support", "confidence").rows() == [
        (2, n_antecedent, n_windows, 2 / 6, 2 / n_antecedent)
    ]


@pytest.mark.parametrize("events", [table_4(), random_case(4, 2).frame()])
def test_algorithm_2_in_public_operators_gives_the_kernels_counts(events):
    events = events.drop_nulls()
    grid = [dim for dim in events.columns if dim not in ("group", "item", "value")]
    found = events.tensor.frequent_itemsets(
        maxspan=dict.fromkeys(grid, 1), min_count=2, max_length=3, extent="shared"
    )
    assert found.height > 20
    for itemset, count, _ in found.gather_every(found.height // 20).iter_rows():
        aligned = [
            events.tensor.vectorize()
            .tensor.sel(item=element["item"])
            .drop("item")
            .tensor.shift({dim: -element[dim] for dim in grid})
            for element in itemset
        ]
        together = functools.reduce(pt.minimum, aligned)
        assert together.tensor.count(together.drop("value").columns).item() == count


def test_an_itemset_needs_no_item_at_the_origin():
    cells = pl.DataFrame({"x": [0, 1], "y": [1, 0], "item": ["a", "b"], "value": 1})
    found = cells.tensor.frequent_itemsets(maxspan={"x": 1, "y": 1}, min_count=1, kind="maximal")
    assert itemsets_of(found) == {(("a", 0, 1), ("b", 1, 0)): 1}


def test_support_is_inclusive_and_exact():
    found = baskets(*["ab"] * 7, *["c"] * 93).tensor.frequent_itemsets(min_support=0.07)
    assert words(found) == ["a", "ab", "b", "c"]
    assert words(baskets(*"aabc").tensor.frequent_itemsets(min_support=0.25)) == ["a", "b", "c"]


@pytest.mark.parametrize(("threshold", "n_rules"), [(2 / 3, 1), (0.6666666666666667, 0)])
def test_confidence_is_read_as_the_decimal_that_it_prints_as(threshold, n_rules):
    found = baskets("ab", "ab", "a").tensor.association_rules(
        min_count=1, min_confidence=threshold, consequent="b"
    )
    assert found.height == n_rules


@pytest.mark.parametrize("maxspan", [None, {"basket": 1}])
@pytest.mark.parametrize("frame", [baskets("a", "b"), baskets("a").clear()])
def test_an_empty_result_has_the_full_schema(frame, maxspan):
    for mine in (pt.frequent_itemsets, functools.partial(pt.association_rules, min_confidence=0)):
        expected = mine(baskets("ab", "ab"), min_support=0.9, maxspan=maxspan)
        assert expected.height
        assert_frame_equal(mine(frame, min_support=0.9, maxspan=maxspan), expected.clear())


def test_unknown_is_not_false():
    values = [1, 1, 1, 0, 1, 1, None, 0]
    frame = pl.DataFrame({"basket": [1, 2, 3, 4] * 2, "item": list("aaaabbbb"), "value": values})
    rule = frame.tensor.association_rules(min_count=1, min_confidence=1, consequent="b")
    assert rule.select(*COUNTS, "support", "confidence", "lift").rows() == [
        (2, 2, 2, 3, 0.5, 1, 1.5)
    ]


def test_the_end_of_the_data_is_not_a_miss():
    rules = sequence(range(1, 6), "ababa").tensor.association_rules(**NEXT_STEP)
    assert rules_of(rules)[A_THEN_B] == (2, 2, 2, 4)


def test_a_consequent_leaves_the_antecedent_free():
    rules = baskets("ab", "ab", "a").tensor.association_rules(
        min_count=1, min_confidence=0, consequent=["b"]
    )
    assert rules.select("antecedent", "consequent", "confidence").rows() == [(["a"], ["b"], 2 / 3)]


def test_a_listed_item_that_never_occurs_gets_a_notice():
    with pytest.warns(pt.TensorNotice, match="'B'") as caught:
        baskets("ab").tensor.association_rules(min_count=1, min_confidence=0, consequent="B")
    assert caught[0].filename == __file__


def test_a_listed_float_item_is_the_decimal_that_it_prints_as():
    frame = pl.DataFrame({"b": 1, "item": pl.Series([0.1, 0.2], dtype=pl.Float32), "value": 1})
    rules = frame.tensor.association_rules(
        min_count=1, min_confidence=1, consequent=0.1, dims=["b", "item"]
    )
    assert rules.height == 1


def new_york_hours(start):
    hours = pl.datetime_range(start, start + timedelta(hours=3), "1h", eager=True)
    return hours.dt.replace_time_zone("UTC").dt.convert_time_zone("America/New_York")


@pytest.mark.parametrize(
    ("labels", "step"),
    [
        ([date(2024, 2, 27) + timedelta(days=n) for n in range(4)], None),
        ([date(2023, 12, 31), date(2024, 1, 31), date(2024, 2, 29), date(2024, 3, 31)], "1mo"),
        ([date(2024, 1, day) for day in (4, 5, 8, 9)], "observed"),
        (new_york_hours(datetime(2024, 3, 10, 6)), "1h"),
        (new_york_hours(datetime(2024, 11, 3, 5)), "1h"),
        (pl.Series(["Mon", "Tue", "Wed", "Thu"]).cast(pl.Enum(["Mon", "Tue", "Wed", "Thu"])), None),
        ([0.1, 0.2, 0.3, 0.4], 0.1),
    ],
)
def test_calendars(labels, step):
    frame = sequence(labels, "abab").reverse()
    rules = pt.association_rules(frame, step={"t": step}, dims=["t", "item"], **NEXT_STEP)
    assert rules_of(rules) == {A_THEN_B: (2, 2, 2, 3), ((("b", 0),), (("a", 1),)): (1, 1, 1, 3)}


def test_a_missing_day_is_an_empty_point():
    rules = sequence([1, 2, 3, 5], "abab").tensor.association_rules(**NEXT_STEP)
    assert rules_of(rules)[A_THEN_B] == (1, 2, 2, 4)


def test_groups_and_their_extents():
    frame = sequence([1, 2, 3, 4], "abab").with_columns(store=pl.Series([1, 1, 2, 2]))
    with pytest.raises(pt.TensorError, match="extent='shared'"):
        frame.tensor.association_rules(**NEXT_STEP)
    for extent, n_windows in (("shared", 6), ("group", 2)):
        rules = frame.tensor.association_rules(extent=extent, **NEXT_STEP)
        assert rules_of(rules) == {A_THEN_B: (2, 2, 2, n_windows)}


def test_only_the_groups_that_occur_are_anchors():
    frame = baskets("a", "a").with_columns(store=pl.Series(["x", "y"]))
    found = frame.tensor.frequent_itemsets(min_count=1, dims=["store", "basket", "item"])
    assert found["support"].to_list() == [1]


@pytest.mark.parametrize(
    "items",
    [
        pl.Series(["Dallas,TX", "Waco"]),
        pl.Series(["b", "a"]).cast(pl.Categorical).sort(),
        pl.Series(["z", "a"]).cast(pl.Enum(["z", "m", "a"])),
        pl.Series([-100, 100], dtype=pl.Int8),
        pl.Series([0, 2**64 - 1], dtype=pl.UInt64),
        pl.Series([False, True]),
        pl.Series([date(2024, 1, 1), date(2024, 1, 2)]),
        new_york_hours(datetime(2024, 1, 1)).head(2),
    ],
    ids=lambda items: str(items.dtype.base_type()),
)
@pytest.mark.parametrize("maxspan", [None, {"count": 1}])
def test_items_keep_their_dtype_and_any_name_works(items, maxspan):
    frame = pl.DataFrame({"count": 1, "^a.*$": items.reverse(), "lift": [0.5, 3]})
    query = {"item": "^a.*$", "value": "lift", "min_count": 1, "maxspan": maxspan}
    found = frame.tensor.frequent_itemsets(kind="closed", **query)
    elements = found["itemset"].explode()
    labels = elements.struct.unnest().to_series() if maxspan else elements
    assert (labels.dtype, labels.to_list()) == (items.dtype, items.to_list())
    assert_frame_equal(
        frame.lazy().tensor.frequent_itemsets(kind="closed", **query).collect(), found
    )
    rules = frame.tensor.association_rules(min_confidence=0, consequent=items[1], **query)
    assert rules.tensor.drop_redundant().tensor.with_text().height == 1
    assert rules.tensor.score_rules(frame, item="^a.*$", value="lift").equals(rules)


def test_repeats_count_once_without_a_value():
    found = baskets("aa", "a").drop("value").tensor.frequent_itemsets(min_count=1, value=None)
    assert found["count"].to_list() == [2]


@pytest.mark.parametrize(
    ("frame", "options", "message"),
    [
        (baskets("aa"), {}, "a cell is repeated"),
        (baskets("a").with_columns(value=float("nan")), {}, "'value' has a NaN"),
        (baskets("a").with_columns(item=pl.lit(None, pl.String)), {}, "'item' has a null"),
        (baskets("a").with_columns(quantity=2), {}, "quantity"),
        (baskets("a").with_columns(item=pl.struct("item", "basket")), {}, "are structs"),
        (baskets("a"), {"item": "product"}, "'product'"),
        (baskets("a"), {"min_count": None}, "give min_support"),
        (baskets("a"), {"min_count": None, "min_support": 5}, "use min_count"),
        (baskets("a"), {"min_confidence": None}, "give min_confidence"),
        (baskets("a"), {"min_confidence": 80}, "from 0 to 1"),
        (baskets("a"), {"maxspan": 3}, "must be a dict"),
        (baskets("a"), {"maxspan": {"item": 1}}, "other than the item"),
        (baskets("a"), {"lead": {"basket": 1}}, "one in maxspan"),
        (baskets("a"), {"unknown": "drop"}, "unknown must be one of"),
        (baskets("a"), {"by": "confidence"}, "give top_k"),
        (sequence([1], "a"), {"maxspan": {"t": 1}, "lead": {"t": 2}}, "no rule fits"),
        (sequence([0, 7, 14], "aaa"), {"maxspan": {"t": 1}}, "one default step apart"),
        (sequence([0, 2, 5], "aaa"), {"maxspan": {"t": 1}, "step": {"t": 2}}, "off the grid"),
        (sequence([datetime(2024, 1, 1)], "a"), {"maxspan": {"t": 1}}, "needs a step"),
        (sequence([0, 1, 2**40], "aaa"), {"maxspan": {"t": 2**35}}, "smaller maxspan"),
    ],
)
def test_bad_input(frame, options, message):
    options = {"min_count": 1, "min_confidence": 0} | options
    with pytest.raises(pt.TensorError, match=message):
        frame.tensor.association_rules(**options)
    with pytest.raises(pt.TensorError, match=message):
        frame.lazy().tensor.association_rules(**options).collect()
