"""Compare `summarize` with nclusterbox, from PATH: the share explained, and CPU time.

    python tests/benchmarks/summaries.py [FILE.parquet[:K] ...]
    python tests/benchmarks/summaries.py --hotspots [--rows 1e6 1e7]

The second times `hotspots` on planted boxes, and on so many sparse events that hide a ring.

Both run on one thread, each from its own kind of file. The peer's answer is scored by this
package's definition of `explained`.
"""

import argparse
import os
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

os.environ["POLARS_MAX_THREADS"] = "1"
sys.path.insert(0, str(Path(__file__).parents[1]))

import numpy as np
import polars as pl
from oracles.dense_summary import as_frame, figures, planted
from oracles.measurements import MODELS, measured, overlap

import polars_tensor as pt

MAX_DENSE_CELLS = 10**8


def examples():
    flights = pt.datasets.flights().with_columns(
        month=pl.col("time_hour").dt.month(), hour=pl.col("time_hour").dt.hour()
    )
    late = pl.col("late").mean().fill_null(0).round(2)
    busy = pl.len().tensor.logistic(60, 0.05).round(2)
    yield "late flights", flights.group_by("carrier", "dest", "month").agg(value=late), 10
    yield "busy routes", flights.group_by("origin", "dest", "month", "hour").agg(value=busy), 10
    rng = np.random.default_rng(0)
    for shape, side, k, noise in [
        ((200, 200), 10, 12, 0.25),
        ((400, 300), 9, 30, 0.25),
        ((1000, 1000), 12, 10, 0.2),
        ((32, 32, 32), 5, 6, 0.3),
        ((64, 64, 64), 6, 10, 0.25),
        ((16, 16, 16, 16), 4, 5, 0.3),
        ((8, 8, 8, 8, 8), 3, 4, 0.25),
    ]:
        array, _ = planted(rng, shape, side, k, noise)
        yield f"planted, {' x '.join(map(str, shape))}", as_frame(array, keep_zeros=False), k


def run_peer(frame, k, folder, limit):
    """The peer's share explained and its seconds, as text."""
    ids = frame.select(pl.exclude("value").rank("dense") - 1)
    source, target = folder / "tensor.txt", folder / "boxes.txt"
    ids.with_columns(frame["value"]).write_csv(source, separator=" ", include_header=False)
    command = ["nclusterbox", "-j", "1", "-m", "1000", "--mss", str(k), "-o", target, source]
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    try:
        subprocess.run(command, check=True, capture_output=True, timeout=limit)
    except subprocess.TimeoutExpired:
        return "", f"over {limit:g}"
    seconds = f"{sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before:.2f}"
    shape = [size + 1 for size in ids.max().row(0)]
    if np.prod(shape, dtype=float) > MAX_DENSE_CELLS:
        return "", seconds
    array = np.zeros(shape)
    array[tuple(ids.to_numpy().T)] = frame["value"].to_numpy()
    boxes = [
        [[int(label) for label in labels.split(",")] for labels in line.split()[: ids.width]]
        for line in target.read_text().splitlines()
    ]
    return f"{figures(array, boxes)[-1][2] if boxes else 0:.4f}", seconds


def hotspot_examples(sizes):
    rng = np.random.default_rng(0)
    for model in MODELS:
        for shape, side in [((2000, 70), 20), ((60, 50, 40), 8)]:
            effects, box = np.zeros(shape), [range(side)] * len(shape)
            effects[np.ix_(*box)] = 1.5
            yield f"{model}, {' x '.join(map(str, shape))}", *measured(rng, model, effects), box
    for n in map(int, sizes):
        box = [range(n, n + 40), range(n, n + 25)]
        ring = [(a, b) for a in box[0] for b in box[1] if rng.random() < 0.8]
        events = {
            name: np.append(rng.random(n) ** 2 * n / per_label, ends).astype(np.int32)
            for name, per_label, ends in zip("ab", (10, 20), zip(*ring, strict=True), strict=True)
        }
        yield "ring in sparse events", pl.DataFrame(events).unique(), {"value": None}, box


def time_hotspots(sizes):
    print("| Table | Rows | Found | Overlap with the planted | CPU seconds | Peak MB so far |")
    print("|---|--:|--:|--:|--:|--:|")
    for title, frame, options, box in hotspot_examples(sizes):
        start = time.process_time()
        found = pt.hotspots(frame, threads=1, **options)
        seconds = time.process_time() - start
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10
        print(
            f"| {title} | {frame.height:,} | {found.height} | {overlap(found, box):.2f} "
            f"| {seconds:.2f} | {peak:,} |",
            flush=True,
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", help="tensors with a `value` column; K defaults to 10")
    parser.add_argument("--peer-limit", type=float, default=60, help="seconds")
    parser.add_argument("--hotspots", action="store_true")
    parser.add_argument("--rows", type=float, nargs="*", default=[1e6])
    arguments = parser.parse_args()
    if arguments.hotspots:
        time_hotspots(arguments.rows)
        return
    cases = list(examples())
    for given in arguments.files:
        path, _, k = given.partition(":")
        cases.append((Path(path).stem, pl.read_parquet(path), int(k or 10)))
    print("| Tensor | Rows | k | Explained | nclusterbox | CPU seconds | nclusterbox |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for title, frame, k in cases:
            frame.write_parquet(folder / "tensor.parquet")
            start = time.process_time()
            summary = pt.summarize(pl.read_parquet(folder / "tensor.parquet"), k, threads=1)
            seconds = time.process_time() - start
            peer = ("", "")
            if shutil.which("nclusterbox"):
                peer = run_peer(frame, k, folder, arguments.peer_limit)
            print(
                f"| {title} | {frame.height:,} | {k} | {summary['explained'].max() or 0:.4f} "
                f"| {peer[0]} | {seconds:.2f} | {peer[1]} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
