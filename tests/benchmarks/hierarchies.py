"""`parents` beside stacking the levels and filtering; and `min_groups` and backtests on a long log.

python tests/benchmarks/hierarchies.py [RECEIPTS.parquet]

The file has the columns basket, type, category and department. Times are CPU seconds.
"""

import itertools
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

import polars_tensor as pt
from polars_tensor.cli import run

LEVELS = ["type", "category", "department"]
LOG = {"within": {"time": 60}, "history": {"time": 60}, "extent": "complete", "max_length": 3}
LOG |= {"min_count": 200, "min_confidence": 0.2, "value": None}
LOG_FLAGS = "--within time=60 --history time=60 --extent complete --max-length 3 --min-count 200"
LOG_FLAGS += " --min-confidence 0.2 --no-value"


def seconds(job):
    times = []
    for _ in range(2):
        start = time.process_time()
        job()
        times.append(time.process_time() - start)
    return f"{min(times):.2f}"


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def on_receipts(path):
    lines = pl.read_parquet(path).drop_nulls(LEVELS)
    paths = {name: pl.concat_str(LEVELS[n:], separator="/") for n, name in enumerate(LEVELS)}
    lines = lines.select("basket", **paths)

    def pairs(levels):
        return pl.concat(lines.select(child=low, parent=high) for low, high in levels).unique()

    parents, ancestry = pairs(itertools.pairwise(LEVELS)), pairs(itertools.combinations(LEVELS, 2))
    query = {"min_count": 30, "min_confidence": 0.3, "max_length": 3, "value": None}

    def with_parents():
        return pt.association_rules(lines.select("basket", item="type"), parents=parents, **query)

    def stacked():
        rules = pt.association_rules(
            pl.concat(lines.select("basket", item=level) for level in LEVELS), **query
        )
        items = rules.select(rule=pl.row_index(), child=pl.concat_list("antecedent", "consequent"))
        items = items.explode("child")
        related = items.join(ancestry, "child").join(
            items, left_on=["rule", "parent"], right_on=["rule", "child"], how="semi"
        )
        return rules.filter(~pl.row_index().is_in(related["rule"].implode()))

    n_rules = with_parents().height
    assert n_rules == stacked().height
    row("Rules", "`parents`", "Stacked and filtered")
    row(f"{n_rules:,}", seconds(with_parents), seconds(stacked))


def on_a_log(folder):
    rng, n = np.random.default_rng(0), 1_000_000
    items = pl.Series(rng.zipf(1.4, n) % 300).cast(pl.String)
    log = pl.DataFrame(
        {"case": rng.integers(50_000, size=n), "time": rng.integers(1000, size=n), "item": items}
    )
    parents = pl.DataFrame([(str(i), f"kind {i % 20}") for i in range(300)], orient="row")
    rules = pt.association_rules(log, **LOG)
    for name, frame in {"log": log, "parents": parents, "rules": rules}.items():
        frame.write_parquet(folder / f"{name}.parquet")

    def command(words):
        paths = [
            str(folder / word) if word.endswith(".parquet") else word for word in words.split()
        ]
        assert run([*paths, "--overwrite"]) == 0

    mine = f"rules log.parquet out.parquet {LOG_FLAGS}"
    calls = {
        "rules": (lambda rows: pt.association_rules(rows, **LOG), mine),
        "`min_groups`": (
            lambda rows: pt.association_rules(rows, min_groups=300, **LOG),
            f"{mine} --min-groups 300",
        ),
        "`parents`": (
            lambda rows: pt.association_rules(rows, parents=parents, **LOG),
            f"{mine} --parents parents.parquet",
        ),
        "a backtest": (
            lambda rows: pt.predict(rules, rows, 3, anchors="all", value=None),
            "predict rules.parquet log.parquet out.parquet -k 3 --anchors all --no-value",
        ),
    }
    row("On a million events", "Eager", "Lazy", "Command")
    for name, (call, words) in calls.items():
        jobs = (
            partial(call, log),
            lambda c=call: c(log.lazy()).lazy().collect(),
            partial(command, words),
        )
        row(name, *map(seconds, jobs))


if __name__ == "__main__":
    for given in sys.argv[1:]:
        on_receipts(given)
    with tempfile.TemporaryDirectory() as scratch:
        on_a_log(Path(scratch))
