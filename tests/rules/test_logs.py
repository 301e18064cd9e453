"""Rules on event logs: `within` and `history`."""

import random
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from fractions import Fraction

import numpy as np
import polars as pl
import pytest
from oracles.brute_logs import log_rules
from oracles.brute_rules import COUNTS
from polars.testing import assert_frame_equal

import polars_tensor as pt
from polars_tensor.core.control import Control
from polars_tensor.kernel.search import WHOLE_SEARCH, Search
from polars_tensor.rules.query import RulesQuery

ANY = {"min_count": 1, "min_confidence": 0}
SCHEMA = ["device", "time", "item", "value"]
PARIS = pl.Datetime("us", "Europe/Paris")


def counts_of(rules):
    rows = rules.select("antecedent", "consequent", *COUNTS).rows()
    found = {(tuple(a), tuple(c)): tuple(counts) for a, c, *counts in rows}
    assert len(found) == len(rows)
    return found


def log(times, items, **columns):
    return pl.DataFrame({"time": times, "item": list(items), "value": 1, **columns})


def random_rows(rng):
    """A few common items at tied times, or many rare ones, so that bitmaps and lists are used."""
    n_items, n_times = rng.choice([(3, 8), (5, 40), (12, 200)])
    values = rng.choice([[1], [1, 1, 2, 0, None]])
    groups = range(rng.choice([1, 2, 4]))
    cells = {
        (g, rng.randrange(n_times) + 3 * g, min(rng.randrange(n_items), rng.randrange(n_items)))
        for g in groups
        for _ in range(rng.choice([1, 25, 60]))
    }
    rows = [(*cell, rng.choice(values)) for cell in sorted(cells)]
    rng.shuffle(rows)
    return rows


# For a number of ticks: the label, and the length as a parameter; then the dtype.
CLOCKS = {
    "integers": (lambda n: n - 5, lambda n: n, pl.Int16),
    "halves": (lambda n: n, lambda n: float(n), pl.UInt8),
    "huge": (lambda n: 2**64 - 1 - (255 - n) * 2**55, lambda n: str(n * 2**55), pl.UInt64),
    "floats": (lambda n: n / 10, lambda n: float(n / 10), pl.Float64),
    "float32": (lambda n: n / 100, lambda n: str(float(n / 100)), pl.Float32),
    "decimals": (lambda n: Decimal(n) / 4, lambda n: float(n / 4), pl.Decimal(9, 2)),
    "dates": (lambda n: date(2024, 2, 1) + timedelta(n), lambda n: f"{24 * n}h", pl.Date),
    "times": (lambda n: time(*divmod(n, 60)), lambda n: timedelta(minutes=float(n)), pl.Time),
    "durations": (lambda n: timedelta(seconds=n), lambda n: f"{1000 * n}ms", pl.Duration("ms")),
    "clock change": (
        lambda n: datetime(2024, 10, 27, tzinfo=UTC) + timedelta(minutes=10 * n),
        lambda n: f"{10 * n}m",
        PARIS,
    ),
}


@pytest.mark.kernel
@pytest.mark.parametrize("clock", CLOCKS)
def test_equals_brute_force(clock):
    label, length, dtype = CLOCKS[clock]
    n_rules = 0
    for seed in range(10):
        rng = random.Random(f"{clock} {seed}")
        rows = random_rows(rng)
        part = Fraction(1, 2) if clock != "integers" and rng.random() < 0.3 else 0
        within, history = rng.choice([1, 2, 5, 30]) + part, rng.choice([0, 0, 1, 4, 20]) + part
        watch = {
            "extent": rng.choice(["shared", "group", "complete"]),
            "unknown": rng.choice(["skip", "miss"]),
        }
        n, every = log_rules(rows, lambda t: (t - history, t + within), **watch)  # noqa: B023
        items = sorted({item for _, _, item, _ in rows})
        causes, effects = (rng.choice([items, items, items[::2], items[:2]]) for _ in range(2))
        least, confidence = rng.choice([1, 1, 3]), rng.choice([0, 0, 0.5, 1])
        lift, most, itself = rng.choice([0, 0, 1.25]), rng.choice([1, 3]), rng.random() < 0.6
        shortest = rng.choice([1, 1, 3])
        expected = {
            (a, c): (count, n_a, n_c, n_windows)
            for (a, c), (count, n_a, n_c, n_windows) in every.items()
            if count >= least and count >= confidence * n_a
            if count * n_windows >= lift * n_a * n_c and len(a + c) >= shortest
            if set(a) <= set(causes) and set(c) <= set(effects) and len(c) <= most
            if itself or not set(a) & set(c)
        }
        frame = pl.DataFrame(rows, SCHEMA, orient="row", infer_schema_length=None)
        frame = frame.with_columns(time=pl.Series([label(row[1]) for row in rows], dtype=dtype))
        query = watch | {"within": {"time": length(within)}, "history": {"time": length(history)}}
        assert counts_of(pt.association_rules(frame, max_length=3, **query, **ANY)) == every, seed
        found = pt.association_rules(
            frame,
            min_count=least,
            min_confidence=confidence,
            min_lift=lift,
            min_length=shortest,
            max_length=3,
            antecedent=causes,
            consequent=effects,
            max_consequent=most,
            self_prediction=itself,
            threads=rng.choice([1, 3]),
            **query,
        )
        assert counts_of(found) == expected, seed
        assert found["support"].to_list() == [count / n for count in found["count"]]
        n_rules += len(every)
    assert n_rules > 50


@pytest.mark.kernel
@pytest.mark.parametrize(
    ("dtype", "length", "starts"),
    [
        (PARIS, "1d", [datetime(2024, 10, day, 0) for day in (25, 26, 27, 28, 29)]),
        (PARIS, "1d", [datetime(2024, 3, day, 0) for day in (29, 30, 31)] + [datetime(2024, 4, 1)]),
        (
            pl.Datetime("ns"),
            "1mo",
            [datetime(2023, 1, 1) + timedelta(n) for n in (0, 28, 29, 30, 58, 87, 88, 89, 119)],
        ),
    ],
)
def test_ranges_on_the_calendar_may_go_back(dtype, length, starts):
    """A month from 30 January at night ends after a month from 31 January in the morning."""
    rng = random.Random(0)
    moments = [start + timedelta(minutes=20 * n) for start in starts for n in range(10)]
    times = pl.Series(moments).cast(dtype)
    ticks = times.to_physical()
    ends = (times.dt.offset_by(sign + length).to_physical() for sign in ("-", ""))
    ranges = dict(zip(ticks, zip(*ends, strict=True), strict=True))
    rows = [(0, tick, rng.randrange(25), rng.choice([1, 1, None])) for tick in ticks]
    frame = pl.DataFrame(rows, SCHEMA, orient="row").with_columns(time=times)
    for unknown in ("skip", "miss"):
        lengths = {"within": {"time": length}, "history": {"time": length}}
        found = pt.association_rules(frame, max_length=2, unknown=unknown, **lengths, **ANY)
        expected = log_rules(rows, ranges.get, unknown=unknown, max_length=2)[1]
        assert counts_of(found) == expected != {}


@pytest.mark.kernel
def test_many_rare_items_equal_a_range_join():
    rng = np.random.default_rng(0)
    rows = {"time": rng.integers(0, 20_000, 10_000), "item": rng.zipf(1.2, 10_000) % 3000}
    frame = pl.DataFrame(rows).unique()
    later = frame.join(pl.DataFrame({"lag": range(1, 6)}), how="cross")
    later = later.select(time=pl.col("time") - pl.col("lag"), then="item").unique()
    pairs = frame.join(later, on="time").group_by("item", "then").len()
    found = pt.association_rules(
        frame, within={"time": 5}, max_length=2, unknown="miss", value=None, **ANY
    )
    sides = (pl.col(side).list.first() for side in ("antecedent", "consequent"))
    assert sorted(found.select(*sides, "count").rows()) == sorted(pairs.rows())


def test_a_day_is_on_the_wall_clock_and_24_hours_are_not():
    noons = pl.Series([datetime(2024, 10, day, 12) for day in (26, 27)])
    frame = log(noons.dt.replace_time_zone("Europe/Paris"), "ab")
    assert pt.association_rules(frame, within={"time": "1d"}, **ANY).height == 1
    assert pt.association_rules(frame, within={"time": "24h"}, **ANY).is_empty()


def test_the_width_of_the_ranges_costs_no_rows():
    """Written out, these baskets would have billions of items."""
    frame = pl.DataFrame({"time": range(200_000)}).with_columns(item=pl.col("time") % 5000)
    wide = {"within": {"time": 50_000}, "history": {"time": 50_000}}
    found = pt.association_rules(frame, antecedent=0, consequent=1, value=None, **wide, **ANY)
    assert counts_of(found) == {((0,), (1,)): (100_000,) * 4}


@pytest.fixture(scope="module")
def alarms():
    """Item 0 is followed by item 1, on devices of which some are far busier than others."""
    rng = np.random.default_rng(1)
    device = np.minimum(rng.geometric(0.3, 3000), 8)
    noise = log(rng.integers(0, 10**6, 3000), rng.integers(0, 6, 3000), device=device)
    effects = noise.filter(item=0).with_columns(pl.col("time") + 17, item=pl.lit(1, pl.Int64))
    return pl.concat([noise, effects]).unique(maintain_order=True)


WITHIN = {"within": {"time": 300}, "extent": "shared", "max_length": 3}


@pytest.mark.threads
@pytest.mark.parametrize("by", ["count", "lift"])
def test_the_best_rules_are_the_first_of_all(alarms, by):
    every = pt.association_rules(alarms, **WITHIN, **ANY)
    best = pt.association_rules(alarms, top_k=7, by=by, threads=3, **WITHIN, **ANY)
    assert_frame_equal(best, pt.top_rules(every, 7, by=by))


def test_shuffles_pass_the_planted_rule_alone(alarms):
    query = WITHIN | {"max_length": 2, "min_count": 10, "min_confidence": 0}
    rules = pt.association_rules(alarms, shuffles=39, **query)
    assert rules.height > 30
    assert list(counts_of(rules.filter(pl.col("p_adjusted") <= 0.05))) == [((0,), (1,))]
    assert_frame_equal(pt.association_rules(alarms.reverse(), shuffles=39, **query), rules)


def test_segments_are_mined_alone(alarms):
    found = pt.association_rules(alarms.lazy(), per="device", **WITHIN, **ANY).collect()
    for (device,), rows in alarms.group_by("device"):
        alone = pt.association_rules(rows, **WITHIN, **ANY)
        assert counts_of(found.filter(device=device)) == counts_of(alone)


def test_a_folder_holds_the_same_rules(alarms, tmp_path):
    pt.sink_rules(alarms.reverse(), tmp_path / "job", **WITHIN, **ANY)
    expected = pt.association_rules(alarms, **WITHIN, **ANY)
    assert counts_of(pl.read_parquet(tmp_path / "job")) == counts_of(expected)


def test_lists_of_items_and_empty_ones_are_anchors():
    frame = pl.DataFrame({"time": [0, 1, 1, 5, 9], "item": [["a"], ["b"], ["b", "c"], ["a"], []]})
    found = pt.association_rules(frame, within={"time": 2}, value=None, **ANY)
    assert counts_of(found)[("a",), ("b", "c")] == (1, 2, 1, 3)
    assert found["support"].unique().to_list() == [1 / 4]


def test_an_empty_log_has_the_full_schema():
    frame = log([0.5, 1, 3], "abc", device=1)
    expected = pt.association_rules(frame, within={"time": 1}, **ANY)
    for empty in (frame.clear(), frame.clear().drop("device")):
        assert_frame_equal(pt.association_rules(empty, within={"time": 1}, **ANY), expected.clear())


def test_a_log_shorter_than_its_ranges_gets_a_notice():
    with pytest.warns(pt.TensorNotice, match="unknown='miss'"):
        assert pt.association_rules(log([1, 2], "ab"), within={"time": 1e40}, **ANY).is_empty()
    assert (
        pt.association_rules(log([1, 2], "ab"), within={"time": 1e40}, unknown="miss", **ANY).height
        == 1
    )


NUMBERS, STAMPS = log([1, 2], "ab"), log([datetime(2024, 1, 1), datetime(2024, 1, 2)], "ab")


@pytest.mark.parametrize(
    ("frame", "options", "message"),
    [
        (NUMBERS, {"within": 5}, "must be a dict"),
        (NUMBERS, {"within": {"item": 5}}, "other than the item"),
        (NUMBERS, {"within": {"when": 5}}, "'when'"),
        (log([1, 2], "ab", x=1), {"within": {"time": 5, "x": 1}}, "one dimension"),
        (NUMBERS, {"within": {"time": "5m"}}, "plain numbers"),
        (NUMBERS, {"within": {"time": 0}}, "so close"),
        (NUMBERS, {"within": {"time": 0.5}}, "so close"),
        (NUMBERS, {"within": {"time": -1}}, "negative"),
        (NUMBERS, {"within": {"time": float("nan")}}, "finite"),
        (NUMBERS, {"within": {"time": None}}, "finite"),
        (NUMBERS, {"history": {"time": 1}}, "needs within"),
        (NUMBERS, {"within": {"time": 1}, "history": {"time": -1}}, "negative"),
        (log([1, 2], "ab", x=1), {"within": {"time": 1}, "history": {"x": 1}}, "in within"),
        (NUMBERS, {"within": {"time": 1}, "maxspan": {"time": 1}}, "excludes maxspan"),
        (NUMBERS, {"within": {"time": 1}, "step": {"time": 1}}, "excludes step"),
        (NUMBERS, {"within": {"time": 1}, "lead": {"time": 1}}, "excludes lead"),
        (STAMPS, {"within": {"time": 300}}, "duration such as"),
        (STAMPS, {"within": {"time": "5 minutes"}}, "duration such as"),
        (STAMPS, {"within": {"time": "500y"}}, "too long"),
        (log(["1", "2"], "ab"), {"within": {"time": 1}}, "parse it first"),
        (log([1, None], "ab"), {"within": {"time": 1}}, "null"),
        (log([1.0, float("inf")], "ab"), {"within": {"time": 1}}, "time of inf"),
        (log([1, 1], "aa"), {"within": {"time": 1}}, "repeated"),
        (log([1, 2], "ab", device=[1, 2]), {"within": {"time": 1}}, "extent='shared'"),
    ],
)
def test_bad_input(frame, options, message):
    with pytest.raises(pt.TensorError, match=message):
        pt.association_rules(frame, **options, **ANY)


@pytest.mark.kernel
@pytest.mark.parametrize("timed", [{"max_length": 3}, WITHIN | {"within": {"time": 5000}}])
def test_tasks_mean_the_same_on_rows_in_another_order(alarms, timed):
    """With no `within`, a device's hours are baskets, whose labels are numbered in any order."""
    rows = alarms.with_columns(pl.col("item") + 6 * (pl.col("time") % 3))
    if "within" not in timed:
        rows = rows.select(
            "item", "value", basket=pl.format("{} {}", "device", pl.col("time") // 3600)
        )
        rows = rows.unique()
    query, control = RulesQuery.of(rows, **timed, **ANY), Control(threads=1)
    tasks, parts, n_shards = list(WHOLE_SEARCH), [], 0
    while tasks:
        problem = query.prepare(rows.sample(fraction=1, shuffle=True, seed=n_shards), control)
        with Search(problem.open(), control, tasks=tasks, budget=30_000) as search:
            parts += [problem.decode(batch) for batch in search.batches() if batch.n_rows]
            tasks, n_shards = search.leftovers(), n_shards + 1
    assert n_shards > 1
    assert counts_of(pl.concat(parts)) == counts_of(pt.association_rules(rows, **timed, **ANY))


def test_the_event_that_ends_a_complete_case_counts():
    events = [(0, "boot"), (100, "hot"), (130, "dead")]
    rows = [(machine, *event) for machine in range(20) for event in events]
    lives = pl.DataFrame(rows, ["machine", "time", "item"], orient="row")
    query = {"min_count": 5, "min_confidence": 0.5, "value": None}
    with pytest.raises(pt.TensorError, match=r"(?s)'complete'.*'shared'.*'group'"):
        pt.association_rules(lives, within={"time": 60}, **query)
    found = pt.association_rules(lives, within={"time": 60}, extent="complete", **query)
    assert found.select("antecedent", "consequent", "count", "n_windows").rows() == [
        (["hot"], ["dead"], 20, 60)
    ]
    assert pt.score_rules(found, lives, extent="complete", value=None).equals(found)


ONE_RULE = {"min_count": 1, "min_confidence": 0, "unknown": "miss", "value": None}


def a_then_b(zone, *times):
    in_utc = pl.Series(times).dt.replace_time_zone("UTC")
    return pl.DataFrame({"time": in_utc.dt.convert_time_zone(zone), "item": ["a", "b"]})


def test_a_timedelta_is_elapsed_time_also_for_the_tools():
    pair = a_then_b("America/New_York", datetime(2024, 3, 9, 17), datetime(2024, 3, 10, 16, 30))
    assert pt.association_rules(pair, within={"time": "1d"}, **ONE_RULE).is_empty()
    rules = pt.association_rules(pair, within={"time": timedelta(days=1)}, **ONE_RULE)
    assert pt.score_rules(rules, pair, value=None)["count"].to_list() == [1]
    with pytest.raises(pt.TensorError, match="contradicts"):
        pt.score_rules(rules, pair, within={"time": "1d"}, value=None)
    naive = pair.with_columns(pl.col("time").dt.replace_time_zone(None))
    rules = pt.association_rules(naive, within={"time": "2d"}, **ONE_RULE)
    assert pt.score_rules(rules, naive, within={"time": timedelta(2)}, value=None).equals(rules)


@pytest.mark.parametrize(
    ("zone", "start"),
    [
        ("Pacific/Apia", datetime(2011, 12, 27)),  # skipped a whole day
        ("America/Caracas", datetime(2016, 4, 29)),  # half an hour, for good
        ("Europe/Moscow", datetime(2011, 3, 25)),
        ("Australia/Lord_Howe", datetime(2024, 10, 3)),
        ("America/New_York", datetime(2024, 3, 8)),
        ("America/New_York", datetime(2024, 11, 1)),
    ],
)
def test_a_day_on_the_wall_clock_in_any_zone(zone, start):
    times = pl.datetime_range(start, start + timedelta(5), "15m", time_zone="UTC", eager=True)
    times = times.dt.convert_time_zone(zone)
    lengths = {"within": {"time": "1d"}, "history": {"time": "1d"}}
    rules = pt.association_rules(pl.DataFrame({"time": times, "item": "a"}), **lengths, **ONE_RULE)
    assert rules["count"].to_list() == [len(times) - 1]
    each_alone = pl.DataFrame({"case": range(len(times)), "time": times, "item": "a"})
    ends = pt.predict(rules, each_alone, value=None)["time"]
    assert ((ends - times).dt.total_minutes() - 24 * 60).abs().max() <= 60 or "Apia" in zone
    assert (ends > times).all()
    if zone in ("America/New_York", "Australia/Lord_Howe"):
        assert ends.equals(times.dt.offset_by("1d"))
