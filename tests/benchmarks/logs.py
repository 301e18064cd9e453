"""Rules on event logs, beside a range join in DuckDB. Prints a Markdown table.

Both run on one thread, from the same frame in memory, and must find the same pairs and counts.
"""

import os

os.environ["POLARS_MAX_THREADS"] = "1"

import sys
import time

import duckdb
import numpy as np
import polars as pl

import polars_tensor as pt

MIN_COUNT, MIN_CONFIDENCE = 30, 0.5

PLAIN = "log a JOIN log b ON a.device = b.device"
# Joining on a bucket of the time too spares DuckDB most pairs of a busy device's rows.
BUCKETED = """
    (SELECT *, time // $within + unnest([0, 1]) AS bucket FROM log) a
    JOIN log b ON a.device = b.device AND a.bucket = b.time // $within
"""
MOST_PLAIN_ROWS = 100_000  # the plain join is quadratic in a device's rows
RANGE_JOIN = """
    WITH causes AS (SELECT item, count(*) AS n FROM log GROUP BY item),
    hits AS (
        SELECT DISTINCT a.device, a.time, a.item, b.item AS effect FROM {}
        WHERE b.time > a.time AND b.time <= a.time + $within AND a.item <> b.item
    )
    SELECT item, effect, count(*) AS count, n FROM hits JOIN causes USING (item)
    GROUP BY item, effect, n HAVING count >= $count AND count >= $confidence * n
"""


def alarms(n_rows, n_devices, n_items):
    """A week of seconds. Some devices and items are far commoner, and ten items cause another."""
    rng = np.random.default_rng(0)

    def skewed(n):
        return (n * rng.random(n_rows) ** 3).astype(np.int64)

    times = rng.integers(0, 7 * 86_400, n_rows)
    noise = pl.DataFrame({"device": skewed(n_devices), "time": times, "item": skewed(n_items)})
    causes = noise.filter(pl.col("item").is_between(5, 14), rng.random(n_rows) < 0.8)
    delays = rng.integers(1, 200, causes.height)
    effects = causes.with_columns(pl.col("time") + delays, pl.col("item") + 10)
    return pl.concat([noise, effects]).unique().sort("time", "device", "item")


def ours(log, within):
    rules = pt.association_rules(
        log,
        within={"time": within},
        min_count=MIN_COUNT,
        min_confidence=MIN_CONFIDENCE,
        max_length=2,
        unknown="miss",
        self_prediction=False,
        value=None,
        threads=1,
    )
    return rules.select(pl.nth(0, 1).list.first(), "count", "n_antecedent").rows()


def range_join(log, within, join):
    with duckdb.connect(config={"threads": 1}) as database:
        database.register("log", log.to_arrow())
        given = {"within": within, "count": MIN_COUNT, "confidence": MIN_CONFIDENCE}
        return database.execute(RANGE_JOIN.format(join), given).fetchall()


def fastest(job, *arguments):
    runs = []
    while len(runs) < 5 and sum(runs) < 2:
        start = time.process_time()
        found = job(*arguments)
        runs.append(time.process_time() - start)
    return min(runs), sorted(found)


def main():
    if len(sys.argv) > 1:  # a Parquet file of device, time and item
        cases = [(pl.read_parquet(sys.argv[1]), 300)]
    else:
        small, large = alarms(50_000, 400, 25), alarms(1_000_000, 2000, 1000)
        cases = [(small, 300), (small, 30_000), (large, 300)]
    print("| Rows | Items | Within | Rules | Seconds | DuckDB | DuckDB, bucketed |")
    print("|--:" * 7 + "|")
    for log, within in cases:
        seconds, found = fastest(ours, log, within)
        row = f"| {log.height:,} | {log['item'].n_unique():,} | {within:,} | {len(found)} "
        row += f"| {seconds:.3f} |"
        for join in (PLAIN, BUCKETED):
            if join == PLAIN and log.height > MOST_PLAIN_ROWS:
                row += " |"
                continue
            peer_seconds, expected = fastest(range_join, log, within, join)
            if found != expected:
                sys.exit(f"DuckDB found {len(expected)} pairs, which differ from our {len(found)}")
            row += f" {peer_seconds:.2f} ({peer_seconds / seconds:.1f}x) |"
        print(row, flush=True)


if __name__ == "__main__":
    main()
