"""False alarms and power of `hotspots` on its defaults, for each kind of noise.

    python tests/benchmarks/calibration.py [--runs 20] [--kinds t ...] [FILE.parquet ...]

False alarms are the share of runs with any finding, in both directions, on tables with nothing to
find. The promise is 5% at most. Power is the share of runs whose first finding has half of its
cells in common with a planted box. Each kind is tried with fitted levels and with `expected`.

Real tables are tried too, with their values shuffled within each label of the first dimension: the
flights, and any files given, which have their dimensions and then `value`.
"""

import argparse
import os
import sys
from pathlib import Path

os.environ["POLARS_MAX_THREADS"] = "1"
sys.path.insert(0, str(Path(__file__).parents[1]))

import numpy as np
import polars as pl
from oracles.measurements import UNTIDY, overlap, table, untidy

import polars_tensor as pt

#: By shape, the side of the planted box and the number of draws of which its values are the
#: largest. Each is a little more than normal noise needs.
SHAPES = {
    (8, 6): None,
    (14, 14): (5, 200),
    (9, 7, 6): (3, 60),
    (60, 45): (8, 30),
    (400, 40): (12, 15),
}


def first_finding(columns, given, direction):
    options = {name: name for name in columns if name == "trials" or (name == "expected" and given)}
    frame = table(value=columns["value"], **{name: columns[name] for name in options})
    dims = frame.columns[: columns["value"].ndim]
    return pt.hotspots(frame, k=1, direction=direction, dims=dims, **options)


def trials_of(kind, given, shape, n_runs, seed):
    """The numbers of false alarms, of those that were high, and of boxes found."""
    n_alarms = n_high = n_found = 0
    for run in range(n_runs):
        rng = np.random.default_rng([seed, run, UNTIDY.index(kind), *shape])
        alarms = first_finding(untidy(rng, kind, shape), given, "both")
        n_alarms += alarms.height
        n_high += (alarms["observed"] > alarms["expected"]).sum()
        if SHAPES[shape] and 2 * run < n_runs:
            side, n_draws = SHAPES[shape]
            box = [np.arange(side)] * len(shape)
            found = first_finding(untidy(rng, kind, shape, box, n_draws), given, "high")
            n_found += overlap(found, box) >= 0.5
    return n_alarms, n_high, n_found


def real_tables(paths):
    flights = pt.datasets.flights().with_columns(day=pl.col("time_hour").dt.ordinal_day())
    by_day = flights.filter(pl.col("day") <= 60).group_by("dest", "day")
    yield "late flights by destination and day", by_day.agg(value=pl.col("late").sum())
    yield "the same as shares", by_day.agg(value=pl.col("late").mean())
    yield from ((Path(path).stem, pl.read_parquet(path)) for path in paths)


def shuffled(frame, seed):
    """A full table stays full, and each label of the first dimension keeps its own values."""
    dims = [name for name in frame.columns if name != "value"]
    return (
        frame.sort(dims)
        .with_columns(chance=np.random.default_rng(seed).random(frame.height))
        .select(*dims, pl.col("value").sort_by("chance").over(dims[0]))
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*")
    parser.add_argument(
        "--runs", type=int, default=20, help="for each shape; half as many for power"
    )
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--kinds", nargs="*", default=UNTIDY, choices=UNTIDY)
    options = parser.parse_args()
    n_planted = (options.runs + 1) // 2 * sum(map(bool, SHAPES.values()))
    n_calm = options.runs * len(SHAPES)
    print("| Noise | `expected` | False alarms | High ones | Power |\n|---|---|--:|--:|--:|")
    for kind in options.kinds:
        has_expected = "expected" in untidy(np.random.default_rng(0), kind, (2, 2))
        for given in (False, True)[: 1 + has_expected]:
            counts = [trials_of(kind, given, shape, options.runs, options.seed) for shape in SHAPES]
            shares = np.sum(counts, axis=0) / [n_calm, n_calm, n_planted]
            cells = [kind, "given" if given else "fitted", *(f"{it:.0%}" for it in shares)]
            print(f"| {' | '.join(cells)} |", flush=True)
    for name, frame in real_tables(options.files):
        tables = (shuffled(frame, [options.seed, run]) for run in range(options.runs))
        alarms = np.mean([pt.hotspots(each, k=1, direction="both").height for each in tables])
        print(f"| {name}, shuffled | fitted | {alarms:.0%} | | |", flush=True)


if __name__ == "__main__":
    main()
