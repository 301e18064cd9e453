"""Compare closed_patterns with the peers that are on PATH: wall time on one thread.

    python tests/benchmarks/patterns.py [--data FOLDER] [--chart FILE] [TABLE]

The tables speed and reach are against multidupehack, sparse is against the specialists for graphs,
and goals is against filtering afterwards. We are timed from a Parquet file, and a peer from its own
kind of file. Queries on real tensors run only if FOLDER has them, as NAME.parquet.
"""

import argparse
import os
import re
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


def memberships(n_people, n_groups, largest, seed=0):
    """Who is in which group. Popularity and the groups' sizes both follow a power law."""
    rng = np.random.default_rng(seed)
    popularity = 1 / np.arange(20, n_people + 20) ** 0.8
    sizes = np.minimum(1 + rng.zipf(2.0, n_groups), largest)
    people = rng.choice(n_people, sizes.sum(), p=popularity / popularity.sum())
    rows = {"group": np.repeat(np.arange(n_groups), sizes), "person": people}
    return pl.DataFrame(rows).unique(maintain_order=True).with_columns(value=1.0)


def network(*, weighted=False, n_days=0):
    """Most pairs in each group are linked, in both directions; on a few days each, if any."""
    rng = np.random.default_rng(1)
    groups = memberships(50_000, 15_000, 24).drop("value")
    links = groups.rename({"person": "a"}).join(groups.rename({"person": "b"}), on="group")
    links = links.filter(pl.col("a") < pl.col("b")).sort(pl.all())
    if n_days:
        days = pl.DataFrame(
            {"group": np.arange(60_000) // 4, "day": rng.integers(0, n_days, 60_000)}
        )
        links = links.join(days, on="group").sort(pl.all())
    links = links.filter(rng.random(links.height) < 0.85).drop("group").unique(maintain_order=True)
    degrees = rng.choice([0.7, 0.8, 0.9, 1, 1, 1] if weighted else [1.0], links.height)
    links = links.with_columns(value=degrees)
    return pl.concat([links, links.with_columns(a="b", b="a")])


def nearby_points(n=100_000, radius=0.008):
    """Random points in a square, linked if they are close. Many rows, little search."""
    x, y = np.random.default_rng(0).random((2, n)) / radius
    points = pl.DataFrame({"a": np.arange(n), "x": x, "y": y}).with_columns(
        i=pl.col("x").cast(int), j=pl.col("y").cast(int)
    )
    around = pl.concat(
        points.with_columns(pl.col("i") + i, pl.col("j") + j)
        for i in (-1, 0, 1)
        for j in (-1, 0, 1)
    )
    pairs = points.join(around, on=["i", "j"], suffix="2").rename({"a2": "b"})
    links = pairs.sql("select a, b from self where a != b and pow(x - x2, 2) + pow(y - y2, 2) < 1")
    return links.sort("a", "b").sample(fraction=1, shuffle=True, seed=0).with_columns(value=1.0)


def purchases():
    """Households that return to their own favourite products."""
    rng, n = np.random.default_rng(0), 1_000_000
    popularity = 1 / np.arange(1, 20_001) ** 0.9
    favourites = rng.choice(20_000, (5000, 120), p=popularity / popularity.sum())
    households = rng.integers(0, 5000, n)
    products = favourites[households, rng.integers(0, 120, n)]
    rows = {"household": households, "product": products, "week": rng.integers(0, 52, n)}
    return pl.DataFrame(rows).unique().with_columns(value=1.0)


BUILT = {
    "memberships": lambda: memberships(30_000, 40_000, 300),
    "network": network,
    "weighted network": lambda: network(weighted=True),
    "daily network": lambda: network(n_days=60),
    "nearby points": nearby_points,
    "purchases": purchases,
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
LINKS = {"symmetric": ("a", "b")}
SPARSE = [
    ("memberships", "bicliques", {}),
    ("memberships", "1-biplexes of 7", {"epsilon": 1, "min_size": 7}),
    ("network", "cliques", LINKS),
    ("network", "2-plexes of 12", LINKS | {"epsilon": 1, "min_size": 12}),
    ("network", "the largest clique", LINKS | {"top_k": 1}),
    ("nearby points", "cliques", LINKS),
    ("nearby points", "2-plexes of 14", LINKS | {"epsilon": 1, "min_size": 14}),
    ("weighted network", "", LINKS | {"epsilon": 0.5, "min_size": 5}),
    ("daily network", "", LINKS | {"min_size": (4, 4, 2)}),
    ("purchases", "", {"min_size": 2}),
    ("youtube", "bicliques", {}),
    ("youtube", "2-biplexes of 15", {"epsilon": 2, "min_size": 15}),
    ("marvel", "bicliques", {}),
    ("marvel", "1-biplexes of 10", {"epsilon": 1, "min_size": 10}),
    ("wiki_vote", "cliques", LINKS),
    ("wiki_vote", "3-plexes of 20", LINKS | {"epsilon": 2, "min_size": 20}),
    ("euall", "cliques", LINKS),
    ("jazz", "4-plexes of 12", LINKS | {"epsilon": 3, "min_size": 12}),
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


def specialist(frame, query):
    """The command of the fastest known program, its input, and how to read its count."""
    a, b = (frame[d].rank("dense") - 1 for d in frame.columns[:2])
    pairs, n_a, n_b = pl.DataFrame({"a": a, "b": b}).sort("a", "b"), a.max() + 1, b.max() + 1
    k, least = (max(query.get(key, {"": 0}).values()) for key in ("epsilon", "min_size"))
    lines = pairs.write_csv(separator=" ", include_header=False)
    if "symmetric" in query and k:
        words = np.r_[n_a, pairs.height, np.bincount(pairs["a"]), pairs["b"]].astype("<u4")
        return f"plexenum in -k {k + 1} -q {least}", words.tobytes(), r"-plex: (\d+)"
    if "symmetric" in query:
        text = f"{n_a}\n{pairs.height}\n{lines.replace(' ', ',')}"
        return "rmce in", text.encode(), r"cliques: (\d+)"
    if k:
        text = f"{pairs.height} {n_a} {n_b}\n{lines}"
        return f"bppivot -d in -q {least} -k {k}", text.encode(), r"biplexes: (\d+)"
    rows = pairs.group_by("a", maintain_order=True).agg(pl.col("b").cast(pl.String).str.join(" "))
    text = "\n".join([*rows["b"], ""])
    return "adambe -i in -s 7 -x 1 -y 1", text.encode(), r"Finder, \S+ \S+ (\d+),"


def against_specialist(name, frame, query, n_found, scratch):
    """Its name and seconds, or None if the query has none on PATH."""
    plain = frame.drop("value", strict=False).width == 2 and "top_k" not in query
    if not plain or ("value" in frame.columns and frame["value"].min() < 1):
        return None
    command, content, count = specialist(frame, query)
    if not shutil.which(program := command.split()[0]):
        return None
    (scratch / "in").write_bytes(content)
    start = time.perf_counter()
    done = subprocess.run(command.split(), cwd=scratch, capture_output=True, text=True, check=False)
    seconds = time.perf_counter() - start
    if (counted := re.findall(count, done.stdout + done.stderr)[:1]) != [str(n_found)]:
        program += f", which counts {', '.join(counted) or 'none'}"
    return program, seconds


def sparse(folder, scratch):
    """The specialists only count, so the ratio is for a lazy count."""
    print("| Query | Patterns | Frame | Count | On two threads | Peer | Its seconds | Ratio |")
    print("|---|--:|--:|--:|--:|---|--:|--:|")
    for name, path, given in tensors(SPARSE, folder, scratch):
        query = given | ({} if "value" in pl.read_parquet_schema(path) else {"value": None})

        def count(threads, path=path, query=query):
            found = pl.scan_parquet(path).tensor.closed_patterns(**query, threads=threads)
            return best_of_three(found.select(pl.len()).collect)[0]

        (whole, n_found), one, two = ours(path, query), count(1), count(2)
        other = against_specialist(name, pl.read_parquet(path), query, n_found, scratch)
        against = f"{other[0]} | {other[1]:.2f} | {other[1] / one:.1f}x" if other else "| |"
        print(
            f"| {name} | {n_found:,} | {whole:.3f} | {one:.3f} | {two:.3f} | {against} |",
            flush=True,
        )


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
    tables = ["speed", "reach", "sparse", "goals"]
    parser.add_argument("table", nargs="?", default="speed", choices=tables)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--chart", type=Path)
    options = parser.parse_args()
    warnings.simplefilter("ignore", pt.TensorNotice)
    with tempfile.TemporaryDirectory() as scratch:
        if other := {"goals": goals, "sparse": sparse}.get(options.table):
            return other(options.data, Path(scratch))
        cases, limit = (SPEED, 60) if options.table == "speed" else (REACH, 300)
        ratios = compare(cases, limit, options.data, Path(scratch))
    if options.chart and ratios:
        draw(ratios, options.chart)


if __name__ == "__main__":
    main()
