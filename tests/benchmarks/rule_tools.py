"""The CPU time of each rule tool beside that of mining its rules, and `predict` at scale.

POLARS_MAX_THREADS=1 python tests/benchmarks/rule_tools.py
"""

import time

import numpy as np
import polars as pl

import polars_tensor as pt


def shop(n_baskets):
    """Each basket has some popular items, and most of one of 3,000 recipes."""
    chance = np.random.default_rng(0)
    recipes = chance.integers(0, 20_000, (3000, 5))
    planned = recipes[chance.zipf(1.1, n_baskets) % len(recipes)]
    items = np.hstack([planned, chance.zipf(1.3, (n_baskets, 7)) % 20_000])
    rows = pl.DataFrame({"basket": np.arange(n_baskets).repeat(12), "item": items.ravel()})
    return rows.filter(chance.random(rows.height) < 0.8).with_columns(pl.format("i{}", "item"))


def timed(name, job):
    start = time.process_time()
    rows = job()
    print(f"| {name} | {rows.height:,} | {time.process_time() - start:.2f} |", flush=True)
    return rows


def main():
    sold, million = shop(100_000), shop(1_000_000)
    query = {"min_count": 8, "min_confidence": 0.3, "max_consequent": 1, "value": None}
    print("| Call | Rows out | Seconds |\n|---|--:|--:|")
    rules = timed("association_rules", lambda: pt.association_rules(sold, **query))
    timed("drop_redundant", lambda: pt.drop_redundant(rules))
    timed("top_rules, 3 for each consequent", lambda: pt.top_rules(rules, 3, per_consequent=True))
    timed("with_text", lambda: pt.with_text(rules))
    timed("rule_measures", lambda: pt.rule_measures(rules))
    timed("score_rules", lambda: pt.score_rules(rules, sold, value=None))
    some = rules.sample(100_000, seed=0)
    timed("predict, 1M baskets, 100,000 rules", lambda: pt.predict(some, million, value=None))


if __name__ == "__main__":
    main()
