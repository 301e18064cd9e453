"""Compare the miners with pyfim and Kingfisher, if installed: CPU time, one thread.

    python tests/benchmarks/rules.py

We are timed from a Parquet file to a result frame. pyfim gets ready-made, already lagged
transactions, and its time is the faster of its FP-growth and Eclat. Kingfisher (kingfisher-bnb)
answers a nearby question: it leaves out rules that are no better than a shorter one. Name a Parquet
file of `basket`, `item` and `value` to run only that comparison, on those baskets.
"""

import importlib.util
import itertools
import os
import sys
import tempfile
import time
from pathlib import Path

os.environ["POLARS_MAX_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"
os.environ["RAYON_NUM_THREADS"] = "1"

import numpy as np
import polars as pl

import polars_tensor as pt

TARGETS = {"all": "s", "closed": "c", "maximal": "m"}


def shop(rng, n_baskets=100_000, n_items=10_000):
    """Baskets of a few bundles and a few loose items, each from common to rare."""
    bundles = (n_items ** rng.random((2000, 5))).astype(int)
    bought = bundles[(2000 ** rng.random((n_baskets, 2))).astype(int)].reshape(n_baskets, -1)
    items = np.hstack([bought, (n_items ** rng.random((n_baskets, 4))).astype(int)])
    basket, column = np.nonzero(rng.random(items.shape) < 0.7)
    return pl.DataFrame({"basket": basket, "item": items[basket, column], "value": 1}).unique(
        maintain_order=True
    )


def survey(rng, n_people=10_000, n_questions=30):
    """Dense baskets: one of three answers to each question, mostly that of the person's type."""
    types = rng.choice(3, (6, n_questions), p=[0.7, 0.2, 0.1])
    answers = types[rng.integers(0, 6, n_people)]
    answers = np.where(rng.random(answers.shape) < 0.1, rng.integers(0, 3, answers.shape), answers)
    basket, question = np.indices(answers.shape).reshape(2, -1)
    return pl.DataFrame({"basket": basket, "item": 3 * question + answers.ravel(), "value": 1})


def airports():
    weather = pt.datasets.weather().with_columns(t=pl.col("time_hour").dt.epoch("s") // 3600)
    bins = {"temp": [32, 50, 70], "humid": [50, 70, 90], "wind_speed": [5, 10, 20]}
    bins |= {"precip": [0.01], "pressure": [1010, 1020], "visib": [5]}
    return weather.tensor.itemize(bins, dims=["origin", "t"])


def field(rng, shape=(300, 50, 40)):
    """A smooth random field over time and a plane, in five bands."""
    values = rng.normal(size=shape)
    for axis in (0, 1, 2, 0, 1, 2):
        values = sum(np.roll(values, steps, axis) for steps in (-1, 0, 1))
    bands = np.digitize(values / values.std(), [-1.2, -0.4, 0.4, 1.2])
    t, x, y = np.indices(shape).reshape(3, -1)
    return pl.DataFrame({"t": t, "x": x, "y": y, "item": bands.ravel(), "value": 1})


def alarms(rng, n_rows=200_000):
    """A year of seconds, in which one alarm in four sets off the next kind 5 seconds later."""
    t, item = rng.integers(0, 365 * 86_400, n_rows), (100 ** rng.random(n_rows)).astype(int)
    rows = {"t": np.append(t, t[::4] + 5), "item": np.append(item, item[::4] + 1), "value": 1}
    return pl.DataFrame(rows).unique(maintain_order=True)


def cases():
    rng = np.random.default_rng(0)
    baskets, answers, hours = shop(rng), survey(rng), airports()
    rules = {"min_confidence": 0.8, "max_consequent": 1}
    yield "shop, itemsets", baskets, {"min_count": 20}
    yield "shop, rules", baskets, {"min_count": 40, **rules}
    yield "survey, closed", answers, {"min_count": 2600, "kind": "closed"}
    yield "survey, maximal", answers, {"min_count": 2400, "kind": "maximal"}
    lagged = {"maxspan": {"t": 3}, "max_length": 5, "extent": "shared"}
    yield "airport weather, itemsets", hours, {"min_count": 1500, **lagged}
    rules = {"min_confidence": 0.8, "lead": {"t": 1}}
    yield "airport weather, rules", hours, {"min_count": 2500, **lagged, **rules}
    plane = {"maxspan": {"t": 2, "x": 1, "y": 1}, "max_length": 5}
    yield (
        "field, rules",
        field(rng),
        {"min_count": 10_000, **plane, **rules, "min_confidence": 0.65},
    )
    sparse = {"maxspan": {"t": 10}, "max_length": 3, "lead": {"t": 1}}
    yield (
        "a year of seconds, rules",
        alarms(rng),
        {"min_count": 10, "min_confidence": 0.2, **sparse},
    )


def cpu_seconds(job, *args, **kwargs):
    start = time.process_time()
    result = job(*args, **kwargs)
    return time.process_time() - start, result


def mine(path, query):
    miner = pt.association_rules if "min_confidence" in query else pt.frequent_itemsets
    return miner(pl.read_parquet(path), threads=1, **query).height


def transactions(frame, spans):
    offsets = list(itertools.product(*(range(span + 1) for span in spans.values())))
    present = frame.filter(pl.col("value") != 0).with_columns(pl.col("item").rank("dense"))
    lagged = pl.concat(
        present.with_columns(
            *(pl.col(dim) - steps for dim, steps in zip(spans, offset, strict=True)),
            pl.col("item") * len(offsets) + number,
        )
        for number, offset in enumerate(offsets)
    )
    anchors = frame.drop("item", "value").columns
    # pyfim leaves out the itemsets that are in every transaction, so add an empty one.
    return [*lagged.group_by(anchors).agg("item")["item"].to_list(), []]


def pyfim(frame, query):
    import fim

    options = {"supp": -query["min_count"], "zmax": query.get("max_length", -1), "report": "a"}
    if "min_confidence" in query:
        options |= {"target": "r", "zmin": 2, "conf": 100 * query["min_confidence"], "mode": "o"}
    else:
        options["target"] = TARGETS[query.get("kind", "all")]
    given = transactions(frame, query.get("maxspan", {}))
    runs = (cpu_seconds(miner, given, **options) for miner in (fim.fpgrowth, fim.eclat))
    return min((seconds, len(found)) for seconds, found in runs)


def most_significant(frame):
    """The 100 most significant rules of up to 5 items, with one in the consequent."""
    query = {"top_k": 100, "by": "p_value", "max_length": 5, "max_consequent": 1}
    seconds = min(cpu_seconds(pt.association_rules, frame, **query)[0] for _ in range(3))
    print(f"The 100 most significant rules: {seconds:.3f} s")
    if importlib.util.find_spec("kingfisher_bnb"):
        from kingfisher_bnb import find_rules_from_data

        given = transactions(frame, {})[:-1]
        options = {"q": 100, "l_max": 5, "t_type": 1, "m_threshold": 1.0, "measure_type": 1}
        peer, _ = cpu_seconds(find_rules_from_data, given, k=max(map(max, given)), **options)
        print(f"Kingfisher: {peer:.2f} s, {peer / seconds:.1f}x")


def main():
    if sys.argv[1:]:
        most_significant(pl.read_parquet(sys.argv[1]))
        return
    print("| Query | Rows in | Rows out | Seconds | pyfim | Ratio |\n|---|--:|--:|--:|--:|--:|")
    for name, frame, query in cases():
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "events.parquet")
            frame.write_parquet(path)
            seconds, n_found = min(cpu_seconds(mine, path, query) for _ in range(3))
        against = " | "
        if importlib.util.find_spec("fim"):
            peer_seconds, n_peer = pyfim(frame, query)
            if "maxspan" not in query and "min_confidence" not in query and n_peer != n_found:
                sys.exit(f"{name}: pyfim found {n_peer:,} itemsets, and we {n_found:,}")
            against = f"{peer_seconds:.2f} | {peer_seconds / seconds:.1f}x"
        print(
            f"| {name} | {frame.height:,} | {n_found:,} | {seconds:.2f} | {against} |", flush=True
        )
    most_significant(survey(np.random.default_rng(0), n_questions=15))


if __name__ == "__main__":
    main()
