"""`predict` against trying every rule on every basket."""

import itertools
import random
from datetime import date, datetime

import polars as pl
import pytest
from oracles.brute_rules import as_tuples, baskets, random_case
from polars.testing import assert_frame_equal

import polars_tensor as pt

pytestmark = pytest.mark.kernel


def any_rules(rng, elements, n, fields=()):
    """Distinct rules in no order, with many ties and some nulls among their numbers."""
    rules = {}
    for _ in range(n):
        chosen = rng.sample(elements, rng.randint(2, min(len(elements), 5)))
        if fields:
            lowest = [min(along) for along in list(zip(*chosen, strict=True))[1:]]
            chosen = [(e[0], *map(int.__sub__, e[1:], lowest)) for e in chosen]
        split = rng.randrange(1, len(chosen))
        sides = chosen[:split], chosen[split:]
        rules[tuple(map(frozenset, sides))] = [
            *([dict(zip(fields, e, strict=True)) if fields else e for e in side] for side in sides),
            rng.choice([None, 0.2, 0.5, 0.9]),
            rng.random(),
        ]
    names = ["antecedent", "consequent", "confidence", "lift"]
    return pl.DataFrame(list(rules.values()), names, orient="row").cast({"confidence": pl.Float64})


def best_first(rules, by):
    rows = rules.with_row_index("rule").to_dicts()
    return sorted(rows, key=lambda rule: -(rule[by] or 0))


def offers(rules, contents, k, by, lacks=lambda item, held: item not in held):
    ranked, found = best_first(rules, by), []
    for basket, held in sorted(contents.items()):
        best = {}
        for rule in ranked:
            for item in rule["consequent"] if held.issuperset(rule["antecedent"]) else ():
                if lacks(item, held):
                    best.setdefault(item, (rule["confidence"], rule["lift"], rule["rule"]))
        found += [(*basket, item, *numbers) for item, numbers in list(best.items())[:k]]
    return found


@pytest.mark.parametrize("seed", range(16))
def test_baskets_equal_brute_force(seed):
    rng = random.Random(seed)
    n_baskets, n_rules = (9000, 12) if seed < 2 else (rng.choice([1, 64, 150]), 60)
    shares = {f"i{i}": rng.choice([0.002, 0.1, 0.5, 0.95]) for i in range(9)}
    cells = [
        (basket, item, rng.choice([1, 1, 1, 1, 2, 0, None]))
        for basket in range(n_baskets)
        for item, share in shares.items()
        if rng.random() < share
    ]
    contents = {}
    for basket, item, value in cells:
        contents.setdefault((basket,), set()).update([item] * bool(value))
    rules = any_rules(rng, [*list(shares)[1:], "new"], n_rules)
    k, by = rng.choice([None, 1, 3]), rng.choice(["confidence", "lift"])
    expected = offers(rules, contents, k, by)

    rng.shuffle(cells)
    schema = {"basket": pl.Int64, "item": pl.String, "value": pl.Int8}
    data = pl.DataFrame(cells, schema, orient="row")
    found = rules.tensor.predict(data, k, by, threads=1 + seed % 3)
    assert found.columns == ["basket", "item", "confidence", "lift", "rule"]
    assert found.rows() == expected
    lists = pl.DataFrame({"item": [sorted(contents.get((b,), ())) for b in range(n_baskets)]})
    assert pt.predict(rules, lists.cast(pl.List(pl.String)), k, by, value=None).rows() == expected


@pytest.mark.parametrize("n_axes", [1, 2, 3])
def test_grids_equal_brute_force(n_axes):
    n_found = 0
    for seed in range(14):
        case, rng = random_case(seed, n_axes), random.Random(seed)
        rules = any_rules(rng, case.extended, 25, ["item", *case.maxspan])
        latest = {group: point[0] for group, point in case.anchors}
        best = {}
        for rule, (group, point) in itertools.product(best_first(rules, "lift"), case.anchors):
            left = as_tuples(rule["antecedent"])
            for target in as_tuples(rule["consequent"]) if point[0] == latest[group] else ():
                origin = [max(e[1] for e in left), *target[2:]]

                def at(element, origin=origin, point=point):
                    return tuple(
                        p + e - o for p, e, o in zip(point, element[1:], origin, strict=True)
                    )

                ahead = target[1] - origin[0]
                *held, present = (case.cells.get((group, at(e), e[0])) for e in (*left, target))
                if all(held) and ahead >= 0 and not present:
                    best.setdefault((group, *at(target), target[0]), (rule["rule"], ahead))
        found = rules.tensor.predict(case.frame(), by="lift", **case.arguments())
        rows = found.drop("confidence", "lift").rows()
        assert sorted(rows) == sorted((*where, *how) for where, how in best.items()), seed
        n_found += len(rows)
    assert n_found > 20


@pytest.mark.parametrize("seed", range(8))
def test_logs_equal_brute_force(seed):
    rng, history = random.Random(seed), seed % 4 * 2
    cells = {(rng.randrange(9), rng.randrange(20), rng.choice("abcde")): 1 for _ in range(300)}
    cells |= {cell: rng.choice([0, None]) for cell in rng.sample(sorted(cells), 40)}
    log = pl.DataFrame(
        [(*cell, value) for cell, value in cells.items()],
        {"device": pl.Int64, "time": pl.Int64, "item": pl.String, "value": pl.Int8},
        orient="row",
    )
    query = {"within": {"time": 3}, "history": {"time": history}, "extent": "shared"}
    rules = pt.association_rules(log, min_count=3, min_confidence=0.2, max_length=3, **query)
    contents = {
        (device, now + 3): {
            item
            for (own, time, item), value in cells.items()
            if value and own == device and time >= now - history
        }
        for device, now in log.group_by("device").agg(pl.col("time").max()).rows()
    }
    expected = offers(rules, contents, 4, "confidence", lacks=lambda *_: True)
    assert expected and rules.tensor.predict(log, 4).rows() == expected


def in_turn(times):
    return pl.DataFrame({"t": times, "item": ["a", "b", "a", "b", "a"], "value": 1})


@pytest.mark.parametrize(
    ("times", "step", "expected"),
    [
        ([date(2024, 1, day) for day in range(1, 30, 7)], "1w", date(2024, 2, 5)),
        ([date(2024, month, 1) for month in range(8, 13)], "1mo", date(2025, 1, 1)),
        ([datetime(2024, 1, 1, hour) for hour in range(19, 24)], "1h", datetime(2024, 1, 2)),
        ([1, 2, 5, 8, 9], "observed", None),
        (pl.Series(list("uvwxy"), dtype=pl.Enum(list("uvwxyz"))), 1, "z"),
        (pl.Series(list("uvwxy"), dtype=pl.Enum(list("uvwxy"))), 1, None),
    ],
)
def test_a_prediction_says_when(times, step, expected):
    query = {"maxspan": {"t": 1}, "lead": {"t": 1}, "min_count": 2, "min_confidence": 0.5}
    rules = pt.association_rules(in_turn(times), step={"t": step}, **query)
    found = rules.tensor.predict(in_turn(times))
    assert found.select("t", "item", "steps_ahead").rows() == [(expected, "b", 1)]


def test_each_customer_is_served_after_their_own_last_visit():
    visits = pl.concat(
        in_turn(range(1, 6)).head(n).with_columns(who=pl.lit(who))
        for who, n in [("x", 5), ("y", 2)]
    )
    query = {"maxspan": {"t": 1}, "lead": {"t": 1}, "min_count": 2, "min_confidence": 1}
    rules = pt.association_rules(visits, extent="group", **query)
    assert pt.predict(rules, visits)["who", "t", "item"].rows() == [("x", 6, "b"), ("y", 3, "a")]
    assert pt.predict(rules, visits, extent="shared")["who"].to_list() == ["x"]


@pytest.fixture
def rules():
    return baskets("ab", "ab", "b").tensor.association_rules(min_count=2, min_confidence=0)


def test_one_cart_needs_no_basket_column(rules):
    found = rules.tensor.predict(pl.DataFrame({"item": ["a"]}), value=None)
    assert found.select("item", "confidence").rows() == [("b", 1)]


def test_an_item_comes_in_the_rules_dtype_even_if_the_data_cannot_hold_it(rules):
    found = rules.tensor.predict(baskets("a").cast({"item": pl.Enum(["a"])}))
    assert found["item"].to_list() == ["b"]


def test_lazy_and_empty_frames(rules):
    data = baskets("a", "b", "c")
    expected, lazy = pt.predict(rules, data), pt.predict(rules.lazy(), data.lazy())
    assert lazy.collect_schema() == expected.schema
    assert_frame_equal(lazy.collect(), expected)
    assert_frame_equal(pt.predict(rules.clear(), data), expected.clear())
    assert_frame_equal(pt.predict(rules, data.clear()), expected.clear())


def test_a_lower_p_value_is_better():
    sides = {"antecedent": [["a"], ["a"]], "consequent": [["b"], ["c"]]}
    rules = pl.DataFrame({**sides, "confidence": 1.0, "lift": 1.0, "p_value": [0.5, 0.1]})
    assert rules.tensor.predict(baskets("a"), 1, "p_value")["item"].to_list() == ["c"]


def test_bad_input(rules):
    with pytest.raises(pt.TensorError, match="k must be"):
        rules.tensor.predict(baskets("a"), 0)
    with pytest.raises(pt.TensorError, match="no column 'profit'"):
        rules.tensor.predict(baskets("a"), by="profit")
    with pytest.raises(pt.TensorError, match="rename your 'lift'"):
        rules.tensor.predict(baskets("a").rename({"basket": "lift"}))


def replayed(rules, data, time, **options):
    """What `predict` gives at each time from the data up to then, for groups with a row."""
    parts = []
    for now in data[time].unique():
        so_far = data.filter(pl.col(time) <= now)
        active = so_far.filter(pl.col(time) == now)["group"].implode()
        parts.append(pt.predict(rules, so_far, 2, **options).filter(pl.col("group").is_in(active)))
    return pl.concat(parts)


@pytest.mark.parametrize("n_axes", [1, 2])
def test_a_backtest_on_a_grid_is_a_replay(n_axes):
    n_found = 0
    for seed in range(14):
        case = random_case(seed, n_axes)
        data = case.frame().filter(pl.col("d0") < 12)
        query = {"maxspan": case.maxspan, "min_count": 1, "min_confidence": 0, "max_length": 3}
        rules = pt.association_rules(data, **query, **case.arguments())
        found = pt.predict(rules, data, 2, anchors="all", **case.arguments())
        expected = replayed(rules, data, "d0", **case.arguments())
        assert_frame_equal(found, expected, check_row_order=False)
        n_found += found.height
    assert n_found > 100


@pytest.mark.kernel
@pytest.mark.parametrize("history", [0, 6])
def test_a_backtest_on_a_log_is_a_replay(history):
    rng = random.Random(history)
    rows = {(rng.randrange(5), rng.randrange(25), rng.choice("abcde")) for _ in range(150)}
    log = pl.DataFrame(sorted(rows), ["group", "time", "item"], orient="row")
    query = {"within": {"time": 3}, "history": {"time": history}, "extent": "shared"}
    rules = pt.association_rules(log, min_count=3, min_confidence=0.2, value=None, **query)
    found = pt.predict(rules, log, 2, anchors="all", value=None)
    assert_frame_equal(found, replayed(rules, log, "time", value=None), check_row_order=False)


@pytest.mark.kernel
def test_a_backtest_keeps_an_item_through_a_long_history():
    log = pl.DataFrame({"time": range(10_000), "item": ["b"] * 70 + ["a"] + ["b"] * 9929})
    rule = pl.DataFrame(
        {"antecedent": [["a"]], "consequent": [["c"]], "confidence": 1.0, "lift": 1.0}
    )
    lengths = {"within": {"time": 1}, "history": {"time": 9000}}
    found = pt.predict(rule, log, anchors="all", value=None, **lengths)
    assert found["time"].to_list() == list(range(71, 9072))
