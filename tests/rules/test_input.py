"""Input that would be misread gets an objection, whose advice then gives the right answer."""

import ast
import random
import re
import warnings
from datetime import date, datetime, timedelta

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import polars_tensor as pt

NEXT = {"maxspan": {"t": 1}, "lead": {"t": 1}, "min_count": 1, "min_confidence": 0, "value": None}
PAIRS = {"min_count": 1, "min_confidence": 0, "value": None}
DAYS = pl.date_range(date(2023, 12, 1), date(2024, 3, 1), eager=True)
HOURS = pl.datetime_range(datetime(2024, 3, 25), datetime(2024, 4, 5), "1h", eager=True)
MONTHS = pl.date_range(date(2019, 1, 1), date(2024, 1, 1), "1mo", eager=True)
OBSERVED = {"step": {"t": "observed"}}


def in_turn(labels):
    return pl.DataFrame({"t": labels, "item": ["ab"[at % 2] for at in range(len(labels))]})


def objection(frame, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("error", pt.TensorNotice)
        try:
            pt.association_rules(frame, **options)
        except (pt.TensorError, pt.TensorNotice) as said:
            return str(said)
    return None


def advised_step(said):
    return {"step": ast.literal_eval(re.search(r"step=(\{.*?\})", said)[1])}


def assert_always_follows(frame, **options):
    """The items take turns, so on the right grid each is sure to follow the other."""
    assert objection(frame, **NEXT | options) is None
    rules = pt.association_rules(frame, **NEXT | options)
    assert rules["confidence"].to_list() == [1, 1]


def in_paris(times):
    return times.dt.replace_time_zone("Europe/Paris", non_existent="null").drop_nulls()


@pytest.mark.parametrize(
    ("labels", "step", "named"),
    [
        (DAYS.filter(DAYS.dt.weekday() < 6), None, "on any Saturday, Sunday"),
        (DAYS.filter(DAYS.dt.weekday() < 6).head(15), None, "Saturday, Sunday"),
        (DAYS.filter(~DAYS.dt.weekday().is_in([5, 6])), None, "Friday, Saturday"),
        (DAYS.filter(DAYS.dt.weekday() != 1), None, "Monday"),
        (DAYS.filter(DAYS.dt.weekday() < 6).cast(pl.Datetime), "1d", "Saturday"),
        (
            HOURS.filter(HOURS.dt.hour().is_between(9, 17)),
            "1h",
            "hours 0, 1, 2, 3, 4, 5, 6, 7, 8, 18, 19",
        ),
        (in_paris(HOURS.filter(HOURS.dt.hour() > 5)), "1h", "hours 0, 1, 2, 3, 4, 5 of"),
        (DAYS.cast(pl.Datetime), "1h", "1d apart"),
        (in_paris(HOURS.filter(HOURS.dt.hour() == 0)), "1h", "1d apart"),
        (MONTHS.cast(pl.Datetime), "1d", "1mo apart"),
        (MONTHS, None, "'1mo'"),
        (MONTHS.dt.month_end().gather_every(3), None, "'1q'"),
        (DAYS.gather_every(14), None, "'2w'"),
        (range(0, 100, 10), None, "10"),
        (range(0, 100, 10), 3, "off the grid"),
        (HOURS.gather_every(6), "4h", "'6h'"),
        ([1, 5, 19, 40], None, "within"),
    ],
)
def test_a_grid_with_regular_gaps(labels, step, named):
    said = objection(in_turn(labels), step={"t": step}, **NEXT)
    assert named in said
    assert_always_follows(in_turn(labels), **advised_step(said))


def test_grids_that_are_full_or_sparse_by_chance_pass_in_silence():
    rng = random.Random(0)
    for labels, step in (
        (DAYS, None),
        (HOURS, "1h"),
        (MONTHS, "1mo"),
        (pl.Series(range(500)), None),
    ):
        for share in (1, 0.9, 0.5, 0.3):
            some = labels.filter([rng.random() < share for _ in labels])
            assert objection(in_turn(some), step={"t": step}, **NEXT) is None


def test_spelling_out_the_default_step_says_that_weekends_count():
    assert objection(in_turn(DAYS.filter(DAYS.dt.weekday() < 6)), step={"t": "1d"}, **NEXT) is None


@pytest.mark.parametrize(
    ("times", "spelling", "step"),
    [
        (DAYS, "%Y%m%d", "1d"),
        (DAYS.slice(29, 3), "%Y%m%d", "1d"),
        (MONTHS, "%Y%m", "1mo"),
        (MONTHS, "%Y%m%d", "1mo"),
    ],
)
def test_dates_packed_into_integers(times, spelling, step):
    frame = in_turn(times.dt.strftime(spelling).cast(pl.Int64))
    said = objection(frame, **NEXT)
    assert "look like YY" in said
    assert "look like YY" in objection(frame, within={"t": 1}, **PAIRS)
    assert_always_follows(frame, **advised_step(said))
    parsed = eval(re.search(r"as with (.*?\)), or", said)[1])
    assert_always_follows(frame.with_columns(parsed), step={"t": step})


@pytest.mark.parametrize(
    "labels", [range(20240101, 20240129), range(1990, 2030), range(202390, 202420), range(3000)]
)
def test_plain_numbers_are_not_taken_for_dates(labels):
    assert_always_follows(in_turn(labels))


def test_room_numbers_are_not_taken_for_times_of_day():
    rooms = [100 * floor + room for floor in range(1, 5) for room in range(1, 11)]
    assert objection(in_turn(rooms), **NEXT) is None


@pytest.mark.parametrize("step", ["2h", "6h", timedelta(hours=12)])
def test_times_that_were_rounded_across_a_clock_change(step):
    frame = in_turn(in_paris(HOURS).dt.truncate(step).unique().sort())
    said = objection(frame, step={"t": step}, **NEXT)
    assert "clock change" in said
    assert_always_follows(frame, **advised_step(said))
    on_the_wall = in_turn(HOURS.dt.truncate(step).unique().sort())
    assert_always_follows(on_the_wall, step={"t": step})


def test_a_timedelta_of_a_day_is_no_day_on_the_wall_clock():
    midnights = in_turn(in_paris(HOURS.filter(HOURS.dt.hour() == 0)))
    said = objection(midnights, step={"t": timedelta(days=1)}, **NEXT)
    assert advised_step(said) == {"step": {"t": "1d"}}
    assert_always_follows(in_turn(in_paris(HOURS)[::24]), step={"t": timedelta(days=1)})


TEXTS = [
    [str(n) for n in range(1, 13)],
    ["-2", "-1", "0"],
    ["1.5", "2.25", "10"],
    [f"week {n}" for n in range(1, 13)],
    ["2024-9-30", "2024-10-1", "2024-10-2"],
    ["Jan", "Feb", "Mar"],
    ["monday", "tuesday", "wednesday", "thursday"],
    ["Nov 2023", "Dec 2023", "Jan 2024"],
    ["Q3 2023", "Q4 2023", "Q1 2024"],
    ["11/2023", "12/2023", "01/2024"],
    ["30/01/2024", "31/01/2024", "01/02/2024"],
    ["12/30/23", "12/31/23", "01/01/24"],
    ["30 Jan", "31 Jan", "01 Feb"],
    ["11:00 AM", "12:00 PM", "01:00 PM"],
    ["9:00", "9:30", "10:00"],
    [str(n) for n in range(5000)],
]


@pytest.mark.parametrize("texts", TEXTS, ids=lambda texts: texts[0])
def test_text_that_does_not_sort_as_it_reads(texts):
    for dtype in (pl.String, pl.Categorical):
        assert "alphabetical" in objection(
            in_turn(pl.Series(texts, dtype=dtype)), **OBSERVED, **NEXT
        )
    assert "alphabetical" in objection(
        in_turn(pl.Series(texts, dtype=pl.Enum(sorted(texts)))), **NEXT
    )
    assert_always_follows(in_turn(pl.Series(texts, dtype=pl.Enum(texts))))


@pytest.mark.parametrize(
    "texts",
    [
        DAYS.cast(pl.String),
        HOURS.cast(pl.String),
        DAYS.dt.strftime("%Y-%m-%d %a"),
        ["01", "02", "10"],
        ["2023-W52", "2024-W01", "2024-W02"],
        ["Mon", "Tue", "Wed"],
        ["A", "B", "a"],
        ["lot 1899", "lot 1900", "lot 2100"],
        ["april", "bob", "may", "zoe"],
    ],
)
def test_text_that_sorts_as_it_reads(texts):
    assert_always_follows(in_turn(texts), **OBSERVED)


@pytest.mark.parametrize("dtype", [pl.Int8, pl.Float32, pl.Decimal(5, 1), pl.Int128])
def test_a_return_is_not_a_purchase(dtype):
    lines = pl.DataFrame({"t": [1, 1, 2], "item": list("aba"), "value": [2, 1, -2]})
    lines = lines.cast({"value": dtype})
    for options in ({}, {"maxspan": {"t": 1}}, {"within": {"t": 1}}):
        assert "negative" in objection(lines, min_count=1, min_confidence=0, **options)


def test_rows_with_no_basket():
    items = pl.DataFrame({"item": list("abcad")})
    assert "which basket" in objection(items, **PAIRS)
    assert "which basket" in objection(items.with_columns(order=1), dims=["item"], **PAIRS)
    assert "which basket" in objection(items.with_columns(store=1), per="store", **PAIRS)
    numbered = in_turn(range(30)).with_row_index("line")
    assert "numbers the rows" in objection(numbered.drop("t"), **PAIRS)
    assert "numbers the rows" in objection(numbered, within={"t": 1}, unknown="miss", **PAIRS)


def test_a_time_among_the_groups_is_named():
    said = objection(in_turn(DAYS).with_columns(device=1), **PAIRS)
    assert "To follow 't', name it in within or maxspan" in said


def test_the_advice_for_two_basket_columns_keeps_both():
    visits = pl.DataFrame({"member": [1, 1, 2], "day": [1, 2, 1], "item": ["tea", "jam", "tea"]})
    dims = ast.literal_eval(re.search(r"dims=(\[.*\])", objection(visits, **PAIRS))[1])
    found = pt.frequent_itemsets(visits, min_count=1, value=None, dims=dims)
    assert found.rows() == [(["tea"], 2, 2 / 3), (["jam"], 1, 1 / 3)]


@pytest.mark.parametrize(
    ("options", "remembered"),
    [
        ({"maxspan": {"t": 1}, "step": {"t": 1}, "unknown": "skip"}, None),
        ({"maxspan": {"t": 1}, "step": {"t": "1d"}}, {"step": {"t": "1d"}}),
        ({"maxspan": {"t": 1}, "step": {"t": "observed"}}, {"step": {"t": "observed"}}),
        ({"maxspan": {"t": 1}, "step": {"t": timedelta(7)}}, {"step": {"t": "1w"}}),
        ({"maxspan": {"t": 1}, "step": {"t": "7"}}, {"step": {"t": "7"}}),
        ({"unknown": "miss"}, {"unknown": "miss"}),
        ({"within": {"t": 7}, "history": {"t": "0d"}}, {"within": {"t": "7"}}),
        (
            {"within": {"t": "1w"}, "history": {"t": timedelta(hours=36)}},
            {"within": {"t": "1w"}, "history": {"t": "36h"}},
        ),
    ],
)
def test_results_remember_what_is_not_the_default(options, remembered):
    frame = in_turn(DAYS.gather_every(7)).join(pl.DataFrame({"item": ["a", "b"]}), how="cross")
    frame = frame.select("t", item="item_right")
    rules = pt.association_rules(frame, **options, **PAIRS)
    assert rules.row(0, named=True).get("mined_with") == remembered
    if remembered and "step" in remembered:
        itemsets = pt.frequent_itemsets(frame, min_count=1, value=None, **options)
        assert itemsets["mined_with"][0] == remembered
    assert_frame_equal(pt.association_rules(frame, **options | (remembered or {}), **PAIRS), rules)


@pytest.mark.parametrize("seed", range(12))
def test_lists_of_items_equal_their_rows(seed):
    rng = random.Random(seed)
    ordered = [{}, {"maxspan": {"t": 2}}, {"within": {"t": 2}}][seed % 3]
    cells = [(g, t) for g in range(3) for t in range(12) if rng.random() < 0.8]
    lists = [rng.choices("abcd", k=rng.choice([0, 1, 3, 5])) for _ in cells]
    values = [rng.choice([1, 1, 1, 0, None]) if seed % 2 else 1 for _ in cells]
    frame = pl.DataFrame(cells, ["g", "t"], orient="row").with_columns(
        item=pl.Series(lists), value=pl.Series(values)
    )
    rows = frame.explode("item", empty_as_null=True).unique()
    rows = rows.with_columns(
        pl.col("item").fill_null("a"),
        value=pl.when(pl.col("item").is_null()).then(0).otherwise("value"),
    )
    query = ordered | {"min_count": 2, "min_confidence": 0, "max_length": 3, "extent": "group"}
    expected = pt.association_rules(rows, dims=["g", "t", "item"], **query)
    assert expected.height
    assert_frame_equal(pt.association_rules(frame.lazy(), **query).collect(), expected)
    if not ordered:
        assert_frame_equal(pt.association_rules(frame.drop("g", "t"), **query), expected)


def test_each_list_is_a_basket():
    sold = pl.DataFrame({"customer": [1, 1, 2], "item": [["a", "b", "a"], ["b"], []]})
    with pytest.warns(pt.TensorNotice, match="explode"):
        found = pt.frequent_itemsets(sold, min_count=1, value=None)
    assert found.rows() == [(["b"], 2, 2 / 3), (["a"], 1, 1 / 3), (["a", "b"], 1, 1 / 3)]
    for empty in (sold.tail(1), sold.clear(), sold.drop("customer").clear()):
        assert_frame_equal(pt.frequent_itemsets(empty, min_count=1, value=None), found.clear())
    pairs = pl.DataFrame({"^a.*$": pl.Series([[1, 2], [2, 1]], dtype=pl.Array(pl.Int8, 2))})
    found = pt.frequent_itemsets(pairs, "^a.*$", min_count=2, kind="maximal", value=None)
    assert (found.rows(), found["itemset"].dtype) == ([([1, 2], 2, 1)], pl.List(pl.Int8))


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ({"item": [["a"], None]}, {}, "null in place of a list"),
        ({"item": [["a"], ["b", None]]}, {}, "holds a null"),
        ({"item": [[1.0], [float("nan")]]}, {}, "holds a null or NaN"),
        ({"item": [[["a"]]]}, {}, "structs, lists"),
        ({"item": ["a"], "tags": [["b"]]}, {}, "only the items may"),
        ({"item": [["a"]], "t": [None]}, {}, "null"),
        (
            {"item": [["a"], ["a"]], "t": 1, "value": 1},
            {"value": "value", "within": {"t": 1}},
            "repeated",
        ),
    ],
)
def test_bad_lists(columns, options, message):
    assert message in objection(pl.DataFrame(columns), **PAIRS | options)


def test_points_with_no_row_are_questioned_if_the_data_list_zeros():
    watched = [(day, x, "rain", (day + x) % 2) for day in range(9) for x in (0, 1, 4)]
    rain = pl.DataFrame(watched, ["day", "x", "item", "value"], orient="row")
    query = {"maxspan": {"day": 1, "x": 1}, "min_count": 2}
    with pytest.warns(pt.TensorNotice, match=r"18 of the grid's 45.*complete\(fill=None\).*labels"):
        pt.frequent_itemsets(rain, **query)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        pt.frequent_itemsets(rain.filter(value=1), **query)
        pt.frequent_itemsets(pt.complete(rain, fill=None, labels={"x": range(5)}), **query)


def test_two_columns_or_one_list_need_no_value():
    sold = pl.DataFrame({"order": [1, 1, 2], "item": list("aba")})
    expected = pt.frequent_itemsets(sold, min_count=1, value=None)
    with pytest.warns(pt.TensorNotice, match="'order' is taken as the basket"):
        assert_frame_equal(pt.frequent_itemsets(sold, min_count=1), expected)
    lists = sold.group_by("order").agg("item").drop("order")
    assert_frame_equal(pt.frequent_itemsets(lists, min_count=1), expected)
    assert pt.frequent_itemsets(sold.with_columns(store=1), min_count=1, per="store").height == 3
    rules = pt.association_rules(sold, min_count=1, min_confidence=0)
    assert pt.predict(rules, sold).select("order", "item").rows() == [(2, "b")]
    assert pt.data_share(sold, pt.closed_patterns(sold))["data_share"].to_list() == [1, 1]
    with pytest.raises(pt.TensorError, match="no value column"):
        pt.frequent_itemsets(sold.with_columns(quantity=2), min_count=1)
    with pytest.raises(pt.TensorError, match="no value column"):
        pt.data_share(sold, {"item": ["a"]})


@pytest.mark.parametrize("named", [False, True])
@pytest.mark.parametrize("dtype", [pl.Boolean, pl.UInt8])
def test_a_one_hot_frame_gets_the_line_that_converts_it(dtype, named):
    frame = pl.DataFrame({f"item {n}": [1, n < 2, 0] for n in range(500)}, strict=False).cast(dtype)
    frame = frame.with_columns(order=pl.Series(list("xyz"))) if named else frame
    said = objection(frame, min_count=2, min_confidence=0)
    assert len(said) < 300
    long = eval(re.search(r"frame.*variable_name='item'\)", said)[0])
    assert (
        pt.association_rules(long, min_count=2, min_confidence=0)["support"].to_list()
        == [2 / 3] * 2
    )


@pytest.mark.parametrize(
    "options", [{}, {"value": None}, {"value": None, "dims": ["x"]}, {"per": "x"}]
)
def test_no_error_lists_all_of_a_wide_frame(options):
    wide = pl.DataFrame({f"column {n}": ["a"] for n in range(500)} | {"item": ["a"]})
    assert len(objection(wide, min_count=1, min_confidence=0, **options)) < 600


@pytest.mark.parametrize("lists", [False, True])
def test_segments_with_no_rule_are_counted(lists):
    sold = pl.DataFrame({"store": [1, 1, 2, 3], "basket": 1, "item": list("abab")})
    sold = sold.group_by("store", "basket").agg("item") if lists else sold
    assert "2 of the 3 segments" in objection(sold, per="store", **PAIRS)
    assert objection(sold.filter(store=1), per="store", **PAIRS) is None
