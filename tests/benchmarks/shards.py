"""Shard balance on a long query, and the speed-up that it projects for many workers.

    python tests/benchmarks/shards.py
    python tests/benchmarks/shards.py --query '{"epsilon": 6.7}'    # six times as long
    python tests/benchmarks/shards.py --parquet tensor.parquet --query '{"epsilon": 2}'

Every shard is run once, on one thread, and its CPU time measured. The projection replays those
times on a model of the driver: a shard exists only once its parent's outcome has been taken,
outcomes are taken in order and one at a time, and each shard pays a round trip.
"""

import argparse
import heapq
import json
import time
from dataclasses import dataclass

import numpy as np
import polars as pl

import polars_tensor as pt
from polars_tensor.core.control import Control
from polars_tensor.engine.shard import run_shard
from polars_tensor.engine.streaming import stream
from polars_tensor.jobs.shards import Plan
from polars_tensor.patterns.query import PatternsQuery

DEFAULT_QUERY = {"epsilon": 6, "min_size": {"dest": 8, "week": 8, "weekday": 4}}


@dataclass
class Measured:
    parent: int  # -1 for the first shard
    seconds: float
    n_rows: int


def late_flights():
    """The share of late flights by destination, week and weekday, as degrees."""
    when = pl.col("time_hour").dt
    return (
        pt.datasets.flights()
        .group_by("dest", week=when.week(), weekday=when.weekday())
        .agg(value=pl.col("late").mean().tensor.ramp(0.1, 0.3).round(2))
    )


def measure(problem):
    plan, opened, shards, parents = Plan(), problem.open(), [], [-1]
    while plan.queue:
        start = time.process_time()
        shard = plan.queue[0]
        outcome = run_shard(problem, opened, shard.tasks, shard.budget, Control(threads=1))
        seconds = time.process_time() - start
        n_rows = 0 if outcome.rows is None else outcome.rows.height
        shards.append(Measured(parents[plan.n_done], seconds, n_rows))
        plan.advance(outcome)
        parents += [plan.n_done - 1] * (plan.n_done + len(plan.queue) - len(parents))
    return shards


def projected_seconds(shards, n_workers, round_trip, driver):
    free_at, taken_at = [0.0] * n_workers, []
    for shard in shards:
        sent = (taken_at[shard.parent] if taken_at else 0) + round_trip / 2
        ended = max(heapq.heappop(free_at), sent) + shard.seconds
        heapq.heappush(free_at, ended)
        taken_at.append(max(ended + round_trip / 2, taken_at[-1] if taken_at else 0) + driver)
    return taken_at[-1]


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--parquet", help="a tensor (default: packaged flights)")
    parser.add_argument("--query", type=json.loads, default={}, help="closed_patterns' parameters")
    parser.add_argument("--round-trip", type=float, default=0.010, help="seconds, assumed")
    parser.add_argument("--driver", type=float, default=0.005, help="seconds a shard, assumed")
    options = parser.parse_args()
    frame = pl.read_parquet(options.parquet) if options.parquet else late_flights()
    parameters = options.query if options.parquet else DEFAULT_QUERY | options.query
    query, control = PatternsQuery.of(frame, **parameters), Control(threads=1)
    problem = query.prepare(frame, control)

    start = time.process_time()
    n_rows = sum(rows.height for rows in stream(problem, query, control))
    unsharded = time.process_time() - start
    shards = measure(problem)
    assert problem.selective or sum(shard.n_rows for shard in shards) == n_rows
    seconds = np.array([shard.seconds for shard in shards])

    print(f"Query: `{parameters}`, {n_rows:,} patterns, {unsharded:.1f} s of CPU in one piece.\n")
    print(
        "| Shards | Their CPU time | Median | 99th percentile | Longest | Longest, of the total |"
    )
    print("|---|---|---|---|---|---|")
    spread = " | ".join(f"{1000 * q:.0f} ms" for q in np.quantile(seconds, [0.5, 0.99, 1]))
    longest = seconds.max() / seconds.sum()
    print(f"| {len(shards):,} | {seconds.sum():.1f} s | {spread} | {longest:.2%} |\n")
    print(
        f"| Workers | Projected speed-up, no latency | With a {1000 * options.round_trip:g} ms "
        f"round trip, and {1000 * options.driver:g} ms a shard in the driver |\n|---|---|---|"
    )
    for n_workers in (16, 256):
        ideal = projected_seconds(shards, n_workers, 0, 0)
        real = projected_seconds(shards, n_workers, options.round_trip, options.driver)
        print(f"| {n_workers} | {unsharded / ideal:.1f} | {unsharded / real:.1f} |")


if __name__ == "__main__":
    main()
