"""Look for cliffs: queries whose time rises far more than their input and their answer.

    python tests/benchmarks/rule_cliffs.py

Each line changes one thing about a base query. Its cost is the CPU time on one thread for each row
that goes in or comes out, over that of the base. A cost far above 1 deserves a profile.
"""

import warnings

from rules import airports, cpu_seconds, np, pl, pt, shop, survey


def changes_of_data(frame, group):
    yield "rows shuffled", frame.sample(fraction=1, shuffle=True, seed=0), {}
    yield "columns reversed", frame.select(reversed(frame.columns)), {}
    texts = frame.with_columns(item=pl.format("a fairly long label, {}", "item"))
    yield "text items", texts, {}
    yield "categorical items", texts.cast({"item": pl.Categorical}), {}
    yield "text groups", frame.cast({group: pl.String}), {}
    unknown = pl.int_range(pl.len()) % 97 == 0
    yield "1% unknown", frame.with_columns(value=pl.when(~unknown).then("value")), {}


def changes_of_query(frame, query):
    yield "max_length=3", frame, {"max_length": 3}
    yield "top_k=100", frame, {"top_k": 100}
    if "min_confidence" in query:
        yield "any consequents", frame, {"max_consequent": None}
        yield "min_lift=1.5", frame, {"min_lift": 1.5}
        yield "by p_value", frame, {"top_k": 100, "by": "p_value"}
        yield "one consequent", frame, {"consequent": frame["item"].mode().min()}
    else:
        yield "closed", frame, {"kind": "closed"}
        yield "maximal", frame, {"kind": "maximal"}
        yield "closed, max_length=4", frame, {"kind": "closed", "max_length": 4}


def seconds_a_row(frame, query):
    miner = pt.association_rules if "min_confidence" in query else pt.frequent_itemsets
    seconds, found = cpu_seconds(miner, frame, threads=1, **query)
    return seconds, found.height, seconds / (frame.height + found.height)


def main():
    warnings.simplefilter("ignore")
    rng = np.random.default_rng(0)
    rules = {"min_confidence": 0.8, "max_consequent": 1}
    lagged = {"min_count": 2500, "maxspan": {"t": 3}, "max_length": 5, "extent": "shared"}
    bases = {
        "shop": (shop(rng, 30_000), "basket", {"min_count": 10}),
        "survey": (survey(rng), "basket", {"min_count": 4200}),
        "weather": (airports(), "origin", lagged),
    }
    print("| Query | Change | Rows out | Seconds | Cost |\n|---|---|--:|--:|--:|")
    for name, (frame, group, itemsets) in bases.items():
        for noun, query in (("itemsets", itemsets), ("rules", itemsets | rules)):
            usual = min(seconds_a_row(frame, query)[2] for _ in range(2))
            changes = [("none", frame, {}), *changes_of_data(frame, group)]
            for change, data, changed in (*changes, *changes_of_query(frame, query)):
                seconds, n_found, cost = seconds_a_row(data, query | changed)
                figures = f"{n_found:,} | {seconds:.3f} | {cost / usual:.1f}"
                print(f"| {name} {noun} | {change} | {figures} |")


if __name__ == "__main__":
    main()
