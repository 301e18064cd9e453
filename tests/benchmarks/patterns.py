"""Compare closed_patterns with multidupehack, if it is on PATH: wall time on one thread.

    python tests/benchmarks/patterns.py [--data FOLDER] [--chart FILE] [speed | reach | goals]

We are timed from a Parquet file to a result frame, and the peer from its text file to its output
file. Queries on real tensors run only if FOLDER has them, as NAME.parquet.
"""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

os.environ["POLARS_MAX_THREADS"] = "1"

import numpy as np
import polars as pl
from rules import shop, survey

import polars_tensor as pt


def planted(length, n_dims, n_patterns, size, observations):
    shape = dict.fromkeys("abcd"[:n_dims], length)
    return pt.planted_tensor(shape, n_patterns, size, observations=observations)[0]


def late_flights():
    time_hour = pl.col("time_hour").dt
    cells = pt.datasets.flights().group_by(
        "carrier", "dest", month=time_hour.month(), hour=time_hour.hour()
    )
    return cells.agg(value=pl.col("late").mean().tensor.logistic(0.3, 15))


BUILT = {
    "planted 2-D": lambda: planted(200, 2, 16, 6, 4),
    "planted 3-D": lambda: planted(32, 3, 8, 4, 3),
    "planted 4-D": lambda: planted(12, 4, 2, 4, 4),
    "late flights": late_flights,
    "survey": lambda: survey(np.random.default_rng(0), 3000, 20),
    "shop": lambda: shop(np.random.default_rng(0), 20_000, 2000),
}
PEOPLE, STATIONS = ("person", "contact"), ("departure", "arrival")

#: A tensor, what sets the query apart, and the query. A tuple has a number for each dimension.
SPEED = [
    ("planted 2-D", "", {"epsilon": 1, "min_size": 4}),
    ("planted 3-D", "", {"epsilon": 2.5, "min_size": 3}),
    ("planted 4-D", "", {"epsilon": 2.5, "min_size": 2}),
    ("late flights", "", {"epsilon": (6, 2, 2, 2), "min_size": (1, 3, 3, 3)}),
    ("survey", "no noise", {"min_size": (700, 1)}),
    ("shop", "no noise", {"min_size": (30, 2)}),
    ("retweets", "the paper's query", {"epsilon": (3, 2, 4), "min_size": (3, 4, 2)}),
    ("retweets", "tight", {"epsilon": 1, "min_size": 3}),
    ("retweets", "small sizes", {"epsilon": 0.5, "min_size": 2}),
    ("school", "cliques", {"epsilon": 1.2, "min_size": (3, 3, 2), "symmetric": PEOPLE}),
    ("bikes", "flows", {"epsilon": 0.8, "min_size": 2}),
    (
        "bikes",
        "cliques in runs of hours",
        {
            "epsilon": (3, 3, 3, 4.5),
            "min_size": (3, 3, 3, 2),
            "symmetric": STATIONS,
            "max_gap": {"hour": 3},
        },
    ),
    ("mushroom", "no noise", {"min_size": (400, 1)}),
    ("chess", "tall and noisy", {"epsilon": (1, 4000), "min_size": (3150, 3)}),
]
REACH = [
    (
        "retweets",
        "epsilon 51, 51, 43; sizes 9, 9, 10",
        {"epsilon": (51, 51, 43), "min_size": (9, 9, 10)},
    ),
    ("bikes", "epsilon 7; size 3", {"epsilon": 7, "min_size": 3}),
    ("planted_2d", "epsilon 2.2; size 6", {"epsilon": 2.2, "min_size": 6}),
]


def tensors(cases, folder, scratch):
    """Each case that can run, with its Parquet file, and its tuples as dicts."""
    for name, note, query in cases:
        path = (scratch if name in BUILT or not folder else folder) / f"{name}.parquet"
        if name in BUILT:
            BUILT[name]().with_columns(pl.col("value").round(2)).write_parquet(path)
        if path.exists():
            dims = [column for column in pl.read_parquet_schema(path) if column != "value"]
            by_name = {
                key: dict(zip(dims, np.broadcast_to(query[key], len(dims)).tolist(), strict=True))
                for key in ("epsilon", "min_size")
                if key in query
            }
            yield ", ".join(filter(None, [name, note])), path, query | by_name


def best_of_three(job):
    def timed():
        start = time.perf_counter()
        n_found = job().height
        return time.perf_counter() - start, n_found

    return min(timed() for _ in range(3))


def ours(path, query, then=lambda found: found):
    return best_of_three(lambda: then(pl.read_parquet(path).tensor.closed_patterns(**query)))


def peer(path, query, limit, scratch):
    """Its seconds and number of patterns, or None if it passed the limit."""
    frame, source, out = pl.read_parquet(path), scratch / "in.txt", scratch / "out.txt"
    dims = frame.drop("value").columns
    frame.select(*dims, "value").write_csv(source, separator=" ", include_header=False)
    # Its sums are inexact, and half a hundredth more keeps the ties in.
    epsilons = [e and e + 0.005 for e in query.get("epsilon", dict.fromkeys(dims, 0)).values()]
    flags = {"-e": epsilons, "-s": query["min_size"].values()}
    if "symmetric" in query:
        flags["-c"] = map(dims.index, query["symmetric"])
    if "max_gap" in query:
        flags["-t"] = [query["max_gap"].get(dim, 0) for dim in dims]
    options = [word for flag, each in flags.items() for word in (flag, " ".join(map(str, each)))]
    start = time.perf_counter()
    try:
        command = ["multidupehack", source, "-o", out, *options]
        subprocess.run(command, check=True, capture_output=True, timeout=limit)
    except subprocess.TimeoutExpired:
        return None
    return time.perf_counter() - start, len(out.read_bytes().splitlines())


def compare(cases, limit, folder, scratch):
    print("| Query | Patterns | Seconds | multidupehack | Ratio |\n|---|--:|--:|--:|--:|")
    ratios = {}
    for name, path, query in tensors(cases, folder, scratch):
        seconds, n_found = ours(path, query)
        against = "| "
        if shutil.which("multidupehack"):
            peer_seconds, n_peer = peer(path, query, limit, scratch) or (limit, None)
            if n_peer not in (None, n_found):
                sys.exit(f"{name}: multidupehack found {n_peer:,} patterns, and we {n_found:,}")
            ratios[name], over = peer_seconds / seconds, "over " * (n_peer is None)
            against = f"{over}{peer_seconds:.3g} | {over}{ratios[name]:,.0f}x"
        print(f"| {name} | {n_found:,} | {seconds:.3f} | {against} |", flush=True)
    if ratios:
        print(f"\nGeometric mean: {statistics.geometric_mean(ratios.values()):.0f}x")
    return ratios


def goals(folder, scratch):
    case = ("retweets", "", {"epsilon": (4, 3, 5), "min_size": (3, 4, 3)})
    size, week = (lambda dim: pl.col(dim).list.len()), pl.col("week").list
    pairs = {
        "three times as many teams as weeks": (
            {"where": pt.size("team") >= 3 * pt.size("week")},
            lambda found: found.filter(size("team") >= 3 * size("week")),
        ),
        "eight users within three weeks": (
            {"where": (pt.highest("week") - pt.lowest("week") <= 2) & (pt.size("user") >= 8)},
            lambda found: found.filter(week.max() - week.min() <= 2, size("user") >= 8),
        ),
        "the ten largest": ({"top_k": 10}, lambda found: found.head(10)),
        "the ten with most users": (
            {"top_k": 10, "by": pt.size("user")},
            lambda found: found.top_k(10, by=size("user")),
        ),
    }
    print("| Goal | Patterns | Pruning | Filtering afterwards | Ratio |\n|---|--:|--:|--:|--:|")
    for _, path, query in tensors([case], folder, scratch):
        for name, (goal, afterwards) in pairs.items():
            (fast, n_found), (slow, n_left) = (
                ours(path, query | goal),
                ours(path, query, afterwards),
            )
            assert n_found == n_left
            print(f"| {name} | {n_found:,} | {fast:.3f} | {slow:.2f} | {slow / fast:.0f}x |")


def draw(ratios, path):
    import altair as alt

    rows = pl.DataFrame({"query": list(ratios), "ratio": list(ratios.values())})
    base = alt.Chart(
        rows, width=420, title="Times faster than multidupehack, on one thread"
    ).encode(
        alt.X("ratio", title=None).scale(type="log", domainMin=1).axis(values=[1, 10, 100, 1000]),
        alt.Y("query", title=None).sort("-x").axis(labelLimit=300),
    )
    labels = base.mark_text(align="left", dx=8).encode(alt.Text("ratio", format=",.0f"))
    (base.mark_circle(size=70, opacity=1) + labels).save(path, ppi=100)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", nargs="?", default="speed", choices=["speed", "reach", "goals"])
    parser.add_argument("--data", type=Path)
    parser.add_argument("--chart", type=Path)
    options = parser.parse_args()
    warnings.simplefilter("ignore", pt.TensorNotice)
    with tempfile.TemporaryDirectory() as scratch:
        if options.table == "goals":
            return goals(options.data, Path(scratch))
        cases, limit = (SPEED, 60) if options.table == "speed" else (REACH, 300)
        ratios = compare(cases, limit, options.data, Path(scratch))
    if options.chart and ratios:
        draw(ratios, options.chart)


if __name__ == "__main__":
    main()
