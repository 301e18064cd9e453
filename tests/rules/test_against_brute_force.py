import functools
import itertools
import random

import polars as pl
import pytest
from oracles.brute_rules import Case, canonical, itemsets_of, random_case, rules_of

import polars_tensor as pt

pytestmark = pytest.mark.kernel


N_SEEDS = 25


@functools.cache
def itemset_case(seed, n_axes):
    case, rng = random_case(seed, n_axes), random.Random(seed)
    lengths = [None, 1, 2, 3, 4] if len(case.extended) <= 9 else [2, 3]
    query = {"min_count": rng.choice([1, 2, 3, 6]), "max_length": rng.choice(lengths)}
    return case, query, {k: case.itemsets(**query, kind=k) for k in ("all", "closed", "maximal")}


@functools.cache
def rule_case(seed, n_axes):
    case, rng = random_case(seed, n_axes), random.Random(-seed)
    items = sorted({element[0] for element in case.extended})
    query = {
        "min_count": rng.choice([1, 2, 4]),
        "min_confidence": rng.choice([0, 0.25, 0.5, 0.7, 1]),
        "max_length": rng.choice([2, 3, 4, 5] if len(case.extended) <= 9 else [3]),
        "unknown": rng.choice(["skip", "skip", "miss"]),
        "lead": {d: rng.randint(0, s) for d, s in case.maxspan.items() if rng.random() < 0.4},
        "max_consequent": rng.choice([None, None, 1, 2]),
        "self_prediction": rng.random() < 0.7,
    }
    for side in ("antecedent", "consequent"):
        if rng.random() < 0.3:
            query[side] = rng.sample(items, rng.randint(1, len(items)))
    return case, query, case.rules(**query)


@pytest.mark.parametrize("n_axes", range(4))
def test_itemsets(n_axes, instruction_set):
    for seed in range(N_SEEDS):
        case, query, answers = itemset_case(seed, n_axes)
        for kind, expected in answers.items():
            found = pt.frequent_itemsets(
                case.frame(),
                maxspan=case.maxspan,
                kind=kind,
                threads=1 + seed % 3,
                **case.arguments(),
                **query,
            )
            assert itemsets_of(found) == expected, (seed, kind)
            assert found["support"].to_list() == [n / len(case.anchors) for n in found["count"]]


@pytest.mark.parametrize("n_axes", range(4))
def test_rules(n_axes, instruction_set):
    for seed in range(2 * N_SEEDS):
        case, query, expected = rule_case(seed, n_axes)
        found = pt.association_rules(
            case.frame(), maxspan=case.maxspan, threads=1 + seed % 3, **case.arguments(), **query
        )
        assert rules_of(found) == expected, seed


@pytest.mark.parametrize("maxspan", [{}, {"t": 1}])
def test_many_rare_items_around_common_ones(maxspan):
    """Wide, thin data, on which nodes keep lists rather than bitsets."""
    rng = random.Random(1)
    cells = {}
    for i in range(400):
        group, point = (0, (i,)) if maxspan else (i, ())
        for item in [*rng.sample(range(4, 250), 3), *rng.sample(range(4), 2)]:
            cells[group, point, f"i{item}"] = 1
    case = Case(cells, maxspan)
    for kind in ("all", "closed", "maximal"):
        query = {"min_count": 2, "kind": kind, "max_length": 3 if maxspan else None}
        found = pt.frequent_itemsets(case.frame(), maxspan=maxspan, **query)
        assert itemsets_of(found) == case.itemsets(**query)


def test_long_bitsets_that_are_packed_again(instruction_set):
    rng = random.Random(2)
    cells = {
        (basket, (), f"i{item}"): 1
        for basket, item in itertools.product(range(3000), range(22))
        if rng.random() < 0.25 + item / 100
    }
    case = Case(cells, {})
    for kind in ("all", "closed", "maximal"):
        found = pt.frequent_itemsets(case.frame(), min_count=60, kind=kind)
        assert itemsets_of(found) == case.itemsets(60, kind=kind)


def repetitive_case(seed, maxspan, n_items=11):
    """Thousands of dense baskets, most of which repeat others, and items that imply each other."""
    rng = random.Random(seed)
    usual = [[rng.random() < 0.85 for _ in range(n_items)] for _ in range(6)]
    cells = {}
    for i in range(2600):
        held = [it != (rng.random() < 0.02) for it in usual[i // 20 % 6]]
        held += [held[0] or held[1], held[2] and held[3]]
        group, point = (0, (i,)) if maxspan else (i, ())
        cells |= {(group, point, f"i{item}"): int(it) for item, it in enumerate(held)}
    return Case(cells, maxspan)


@functools.cache
def repetitive_answers(seed, lagged):
    case = repetitive_case(seed, {"t": 1}, 4) if lagged else repetitive_case(seed, {})
    # Closed and maximal itemsets are told by their supersets of one more item, which is quicker.
    every = case.itemsets(700)
    beaten = {"all": set(), "closed": set(), "maximal": set()}
    for itemset, count in every.items():
        for part in itertools.combinations(itemset, len(itemset) - 1) if itemset[1:] else ():
            beaten["maximal"].add(canonical(part))
            if every[canonical(part)] == count:
                beaten["closed"].add(canonical(part))
    return case, {kind: {s: every[s] for s in every.keys() - out} for kind, out in beaten.items()}


@pytest.mark.parametrize(("seed", "lagged"), [(0, False), (2, True)])
def test_equal_baskets_are_merged(seed, lagged, instruction_set):
    case, answers = repetitive_answers(seed, lagged)
    frame = case.frame()
    for threads, (kind, expected) in enumerate(answers.items(), 1):
        query = {"min_count": 700, "kind": kind, "maxspan": case.maxspan, "threads": threads}
        assert itemsets_of(pt.frequent_itemsets(frame, **query)) == expected, kind


@pytest.mark.threads
@pytest.mark.parametrize(
    ("n_rare", "n_baskets"),
    [(0, 12), (0, 2500), (100, 300), (270, 600)],
    ids=["counts are pushed out", "the cache grows", "keys of two words", "keys that are lists"],
)
def test_cached_counts_of_sides(n_rare, n_baskets):
    rng = random.Random(n_baskets)
    cells = {(b, (), f"i{i}"): 1 for b in range(n_baskets) for i in range(10) if rng.random() < 0.8}
    cells |= {(b, (), f"r{i}"): 1 for i in range(n_rare) for b in rng.sample(range(n_baskets), 8)}
    case = Case(cells, {})
    query = {"min_count": 8 if n_rare else 1, "min_confidence": 0.75, "max_consequent": 2}
    query["max_length"] = 4 if n_rare else 6
    expected = case.rules(**query)
    for threads in (1, 3):
        assert rules_of(pt.association_rules(case.frame(), threads=threads, **query)) == expected


@pytest.mark.parametrize("n_short", [0, 300])
@pytest.mark.parametrize("maxspan", [{}, {"t": 1}])
def test_items_that_occur_only_together(n_short, maxspan):
    """Closed itemsets of baskets are their intersections, however many items those share."""
    rng = random.Random(n_short)
    blocks = [[f"i{rng.random()}" for _ in range(rng.choice([1, 2, 40]))] for _ in range(12)]
    contents = [{"x", *itertools.chain(*rng.sample(blocks, 5))} for _ in range(6)]
    contents += [{"x", f"s{rng.randrange(100)}"} for _ in range(n_short)]
    closed = set()
    for basket in map(frozenset, contents):
        closed |= {basket, *(basket & other for other in closed)}
    # Points three steps apart are never in one window, so they are baskets too.
    rows = [(3 * t, item) for t, basket in enumerate(contents) for item in basket]
    frame = pl.DataFrame(rows, ["t", "item"], orient="row")
    query = {"maxspan": maxspan, "step": dict.fromkeys(maxspan, 1), "value": None}
    found = itemsets_of(pt.frequent_itemsets(frame, min_count=1, kind="closed", **query))
    assert found == {
        tuple((item, *[0] * len(maxspan)) for item in sorted(each)): sum(
            map(each.issubset, contents)
        )
        for each in closed
    }


@pytest.mark.parametrize("shape", ["baskets", "grid", "hierarchy"])
def test_few_long_baskets_in_which_items_dominate_each_other(shape):
    for seed in range(4):
        rng, maxspan = random.Random(seed), {"t": 1} if shape == "grid" else {}
        parents = {f"i{i}": f"p{i % 3}" for i in range(6)} if shape == "hierarchy" else {}
        cells = {}
        for i in range(14):
            group, point = (0, (i,)) if maxspan else (i, ())
            for item in map("i{}".format, rng.sample(range(16), 6 if maxspan else 9)):
                cells[group, point, item] = cells[group, point, parents.get(item, item)] = 1
            cells[group, point, "x"] = 0
        case = Case(cells, maxspan, ancestry=frozenset(parents.items()))
        edges = pl.DataFrame({"child": [*parents], "parent": [*parents.values()]})
        given = {"maxspan": maxspan, "parents": edges if parents else None}
        for kind in ("closed", "maximal"):
            query = {"min_count": 3, "kind": kind, "max_length": [None, 5][seed % 2]}
            found = pt.frequent_itemsets(case.frame(), **given, **query)
            assert itemsets_of(found[:, :3]) == case.itemsets(**query), (seed, kind)


def test_common_items_with_rare_ones_that_are_seldom_unknown():
    rng = random.Random(3)
    cells = {}
    for basket in range(1500):
        first = 3 + 2 * rng.randrange(100)
        for item in (*rng.sample(range(3), 2), first, first + 1):
            cells[basket, (), f"i{item}"] = None if rng.random() < 0.1 else 1
    case, query = Case(cells, {}), {"min_count": 6, "min_confidence": 0, "max_length": 3}
    assert rules_of(pt.association_rules(case.frame(), **query)) == case.rules(**query)


@pytest.mark.parametrize("unknown", ["skip", "miss"])
@pytest.mark.parametrize("seed", range(8))
def test_the_last_element_of_a_rule_with_a_lead(seed, unknown):
    """Confident rules whose antecedents also occur at the edges, and before unknown cells."""
    rng, cells = random.Random(seed), {}
    for time in range(60):
        for item, share in zip("abc", (0.3, 0.5, 0.7), strict=True):
            is_unknown = seed % 2 and item != "c" and rng.random() < 0.2
            cells[0, (time,), item] = None if is_unknown else int(rng.random() < share)
    case = Case(cells, {"t": 3})
    query = {"min_count": 2, "min_confidence": rng.choice([0.6, 0.8]), "unknown": unknown}
    query |= {"max_length": 3, "lead": {"t": 1 + seed // 2 % 2}}
    expected = case.rules(**query)
    assert expected
    found = pt.association_rules(case.frame(), maxspan=case.maxspan, **case.arguments(), **query)
    assert rules_of(found) == expected
