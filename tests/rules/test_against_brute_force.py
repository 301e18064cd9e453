import functools
import itertools
import random

import pytest
from oracles.brute_rules import Case, itemsets_of, random_case, rules_of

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
