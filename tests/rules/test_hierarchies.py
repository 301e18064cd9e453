"""`parents` and `min_groups`, against brute force."""

import functools
import random
from dataclasses import replace

import polars as pl
import pytest
from oracles.brute_logs import log_rules
from oracles.brute_rules import COUNTS, as_tuples, baskets, itemsets_of, random_case, rules_of
from polars.testing import assert_frame_equal

import polars_tensor as pt
from polars_tensor.cli import run

pytestmark = pytest.mark.kernel


def frame_of(edges):
    return pl.DataFrame(edges, {"child": pl.String, "parent": pl.String}, orient="row")


def random_edges(items, rng):
    """Some items are parents too, and some have several."""
    nodes = [*sorted(items), "p0", "p1"]
    rng.shuffle(nodes)
    return [(a, b) for i, a in enumerate(nodes) for b in nodes[i + 1 :] if rng.random() < 0.25]


def closure(edges):
    pairs = set(edges)
    while more := {(a, d) for a, b in pairs for c, d in pairs if b == c} - pairs:
        pairs |= more
    return frozenset(pairs)


def stacked(cells, ancestry):
    """From {(*where, item): value}, with a cell for each ancestor."""
    found = {}
    for (*where, item), value in cells.items():
        for each in (item, *(above for below, above in ancestry if below == item)):
            values = (found.get((*where, each), 0), value)
            found[*where, each] = 1 if any(values) else None if None in values else 0
    return found


@functools.cache
def with_hierarchy(seed, n_axes):
    case = random_case(seed, n_axes)
    edges = random_edges({item for *_, item in case.cells}, random.Random(seed))
    whole = replace(case, cells=stacked(case.cells, closure(edges)), ancestry=closure(edges))
    query = {"maxspan": case.maxspan, "parents": frame_of(edges), **case.arguments()}
    return case.frame(), whole, query


@pytest.mark.parametrize("kind", ["all", "closed", "maximal"])
@pytest.mark.parametrize("n_axes", range(3))
def test_itemsets(n_axes, kind):
    for seed in range(16):
        frame, whole, query = with_hierarchy(seed, n_axes)
        limits = {"min_count": 1 + seed % 3, "max_length": 3 if n_axes else [None, 3][seed % 2]}
        found = pt.frequent_itemsets(frame, kind=kind, threads=1 + seed % 2, **limits, **query)
        assert itemsets_of(found.select("itemset", "count", "support")) == whole.itemsets(
            **limits, kind=kind
        ), seed
        best = pt.frequent_itemsets(frame.lazy(), kind=kind, top_k=5, **limits, **query)
        assert_frame_equal(best.collect(), found.head(5))


@pytest.mark.parametrize("n_axes", range(3))
def test_rules_and_their_scores(n_axes):
    for seed in range(12):
        frame, whole, query = with_hierarchy(seed, n_axes)
        limits = {"min_count": 2, "min_confidence": 0.5, "max_length": 3 - (n_axes == 2)}
        found = pt.association_rules(frame, **limits, **query)
        assert rules_of(found) == whole.rules(**limits), seed
        scored = pt.score_rules(found, frame, parents=query["parents"], extent=query["extent"])
        assert_frame_equal(scored, found)
        shuffled = pt.association_rules(frame, shuffles=1, **limits, **query)
        assert_frame_equal(shuffled.drop("expected", "p_adjusted"), found)


def random_log(rng):
    cells = {
        (rng.randrange(6), rng.randrange(15), rng.choice("abc")): rng.choice([1, 1, 1, 0, None])
        for _ in range(90)
    }
    rows = [(*cell, value) for cell, value in cells.items()]
    return cells, pl.DataFrame(rows, ["case", "time", "item", "value"], orient="row")


LOG = {
    "within": {"time": 3},
    "history": {"time": 2},
    "min_count": 1,
    "min_confidence": 0,
    "max_length": 3,
}


@pytest.mark.parametrize("seed", range(6))
def test_logs_relate_items_only_within_a_side(seed):
    rng = random.Random(seed)
    (cells, log), edges = random_log(rng), random_edges("abc", rng)
    rows = [(*cell, value) for cell, value in stacked(cells, closure(edges)).items()]
    _, expected = log_rules(rows, lambda now: (now - 2, now + 3), extent="complete")
    allowed = {
        sides: counts
        for sides, counts in expected.items()
        if not any({below, above} <= set(side) for side in sides for below, above in closure(edges))
    }
    found = pt.association_rules(log, parents=frame_of(edges), extent="complete", **LOG)
    rules = found.select("antecedent", "consequent", *COUNTS).rows()
    assert {(tuple(a), tuple(c)): tuple(counts) for a, c, *counts in rules} == allowed


SHELVES = frame_of([("a", "A"), ("b", "A"), ("A", "top"), ("c", "C"), ("top", None)])
SOLD = baskets("ac", "bc", "ac", "c", "a")
PLAIN = {"min_count": 1, "min_confidence": 0}


def test_a_more_general_antecedent_makes_a_rule_redundant():
    rules = pt.association_rules(SOLD, parents=SHELVES, consequent="c", **PLAIN)
    assert len(pt.drop_redundant(rules)) == 4
    kept = pt.drop_redundant(rules, parents=SHELVES)
    assert kept.select("antecedent", "confidence").rows() == [(["top"], 0.75), (["b"], 1)]


@pytest.mark.parametrize("n_axes", range(2))
def test_redundant_rules_equal_a_loop(n_axes):
    for seed in range(6):
        frame, whole, query = with_hierarchy(seed, n_axes)
        rules = pt.association_rules(frame, max_length=3, **PLAIN, **query).head(250)

        def read(left, right, confidence, whole=whole):
            origin = min(element[1:] for element in as_tuples(right))
            left, right = (
                {
                    (e[0], *(x - o for x, o in zip(e[1:], origin, strict=True)))
                    for e in as_tuples(side)
                }
                for side in (left, right)
            )
            above = {(b, *e[1:]) for e in left for a, b in whole.ancestry if a == e[0]}
            return left, left | above, right, confidence

        listed = [
            read(*row) for row in rules.select("antecedent", "consequent", "confidence").rows()
        ]
        kept = [
            not any(
                a != left and a <= implied and c == right and p >= confidence
                for a, _, c, p in listed
            )
            for left, implied, right, confidence in listed
        ]
        expected = rules.filter(pl.Series(kept, dtype=pl.Boolean))
        assert_frame_equal(pt.drop_redundant(rules, parents=query["parents"]), expected)


@pytest.mark.parametrize("tool", [pt.score_rules, pt.rule_occurrences, pt.predict])
def test_tools_need_the_hierarchy_and_equal_stacked_levels(tool):
    rules = pt.association_rules(SOLD, parents=SHELVES, **PLAIN)
    with pytest.raises(pt.TensorError, match="mined with parents"):
        tool(rules, SOLD)
    cells = stacked(
        {(b, item): 1 for b, item, _ in SOLD.rows()}, closure(SHELVES.drop_nulls().rows())
    )
    by_hand = pl.DataFrame(list(cells), ["basket", "item"], orient="row")
    found = tool(rules, SOLD, parents=SHELVES.lazy()).drop("mined_with", strict=False)
    assert_frame_equal(found, tool(rules.drop("mined_with"), by_hand))


def test_segments_lists_dtypes_and_sinks(tmp_path):
    expected = pt.association_rules(SOLD, parents=SHELVES, **PLAIN)
    lists = SOLD.group_by("basket").agg("item")
    for frame in (lists, SOLD.cast({"item": pl.Enum(list("cba"))})):
        assert_frame_equal(pt.association_rules(frame, parents=SHELVES, **PLAIN), expected)
    stores = pl.concat(SOLD.with_columns(store=n) for n in range(3))
    once = pl.scan_arrow_c_stream(SHELVES.to_arrow().to_reader())
    pt.sink_rules(stores, tmp_path / "rules", parents=once, per="store", **PLAIN)
    found = pl.read_parquet(tmp_path / "rules").filter(store=2).drop("store", "mined_with")
    assert rules_of(found) == rules_of(expected)
    with pytest.raises(pt.TensorError, match="overwrite"):
        pt.sink_rules(stores, tmp_path / "rules", parents=SHELVES.head(2), per="store", **PLAIN)


@pytest.mark.parametrize(
    ("parents", "message"),
    [
        (
            frame_of([("a", "x"), ("x", "y"), ("y", "z"), ("z", "x")]),
            "'[xyz]' -> .* -> .* -> '[xyz]';",
        ),
        (frame_of([("a", "a")]), "cycle: 'a' -> 'a'"),
        (frame_of([(str(n), str((n + 1) % 999)) for n in range(999)]), r"-> \.\.\. ->"),
        (frame_of([(None, "a")]), "null child"),
        (SHELVES.with_columns(level=1), "two columns"),
        (pl.DataFrame({"child": [1], "parent": [2]}), "cannot be matched"),
        ({"a": "A"}, "Polars DataFrame"),
    ],
)
def test_a_bad_hierarchy(parents, message):
    with pytest.raises(pt.TensorError, match=message):
        pt.frequent_itemsets(SOLD, min_count=1, parents=parents)


@pytest.mark.parametrize("n_axes", [1, 2])
def test_min_groups_on_a_grid(n_axes):
    for seed in range(20):
        case, least = random_case(seed, n_axes), 1 + seed % 3
        query = {"maxspan": case.maxspan, "max_length": 4 - n_axes, **PLAIN, **case.arguments()}
        rules = pt.association_rules(case.frame(), **query)
        n_groups = [case.n_groups(as_tuples(a) + as_tuples(c)) for a, c, *_ in rules.iter_rows()]
        expected = rules.with_columns(n_groups=pl.Series(n_groups, dtype=pl.Int64))
        expected = expected.filter(pl.col("n_groups") >= least)
        found = pt.association_rules(case.frame(), min_groups=least, **query)
        assert_frame_equal(found, expected, check_column_order=False)
        best = pt.association_rules(case.frame(), min_groups=least, top_k=4, **query)
        assert_frame_equal(best, pt.top_rules(found, 4))


@pytest.mark.parametrize("extent", ["shared", "group", "complete"])
def test_min_groups_in_a_log(extent):
    for seed in range(4):
        _, log = random_log(random.Random(seed))
        rules = pt.association_rules(log, extent=extent, **LOG)
        cases = pt.rule_occurrences(rules, log, extent=extent).group_by("rule")
        n_groups = cases.agg(pl.col("case").n_unique()).sort("rule")["case"].cast(pl.Int64)
        expected = rules.with_columns(n_groups=n_groups).filter(pl.col("n_groups") >= 3)
        found = pt.association_rules(log, extent=extent, min_groups=3, shuffles=2, **LOG)
        assert 0 < found.height < rules.height
        assert_frame_equal(found.select(expected.columns), expected)


def test_min_groups_is_not_for_plain_baskets():
    with pytest.raises(pt.TensorError, match="min_count"):
        pt.association_rules(SOLD, min_groups=2, **PLAIN)


def test_the_commands(tmp_path):
    sold, shelves, rules, out = (
        str(tmp_path / f"{name}.csv") for name in ("in", "up", "rules", "out")
    )
    SOLD.write_csv(sold)
    SHELVES.write_csv(shelves)
    limits = ["--min-count", "1", "--min-confidence", "0", "--consequent", "c"]
    assert run(["rules", sold, rules, "--parents", shelves, "--drop-redundant", *limits]) == 0
    assert pt.scan(rules).collect()["antecedent"].to_list() == [["top"], ["b"]]
    assert run(["predict", rules, sold, out]) == 2
    assert run(["predict", rules, sold, out, "--parents", shelves]) == 0
    assert pt.scan(out).collect().select("basket", "item").rows() == [(4, "c")]
