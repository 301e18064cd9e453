"""Time and peak memory of closed_patterns on large generated tensors, and on two threads.

    python tests/benchmarks/scale.py [NAME ...]

Each run is a fresh process that reads a Parquet file, and the fastest of three counts. It needs
12 GB of memory and 3 GB of disk.
"""

import multiprocessing
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import polars as pl

import polars_tensor as pt


def scattered(shape, n_rows, sizes, n_planted=100):
    """Random cells of degree 0.5 to 1, and planted boxes that do not depend on their number."""
    hidden = np.random.default_rng(0)
    parts = []
    for _ in range(n_planted):
        sides = [hidden.choice(n, k, False) for n, k in zip(shape.values(), sizes, strict=True)]
        cells = np.stack(np.meshgrid(*sides, indexing="ij")).reshape(len(shape), -1)
        parts.append(pl.DataFrame(dict(zip(shape, cells, strict=True))).with_columns(value=0.99))
    rng = np.random.default_rng(1)
    columns = {dim: rng.integers(0, n, n_rows) for dim, n in shape.items()}
    parts.append(pl.DataFrame({**columns, "value": rng.integers(50, 101, n_rows) / 100}))
    return pl.concat(parts).unique(list(shape), keep="first")


def many_labels(n_rows):
    shape = {"user": n_rows // 10, "product": 1000, "week": 52}
    return scattered(shape, n_rows, (8, 5, 4)), {"epsilon": 1, "min_size": 4}


def wide_and_sparse(n_rows):
    shape = {"a": 100_000, "b": 100_000, "c": 50}
    return scattered(shape, n_rows, (8, 8, 4)), {"epsilon": 2, "min_size": {"a": 5, "b": 5, "c": 3}}


def halves(n):
    """All but the diagonal: every split of the labels in two is a closed pattern."""
    return pl.DataFrame(np.argwhere(~np.eye(n, dtype=bool)), ["a", "b"]).with_columns(value=1), {}


def noisy_matrix():
    frame, _ = pt.planted_tensor({"a": 300, "b": 300}, 8, 8, observations=2)
    return frame, {"epsilon": 2.15, "min_size": 5}


def one_large_subtree():
    """The search starts with `c`, and one of its ten labels holds nearly all the work."""
    heavy, _ = pt.planted_tensor({"a": 170, "b": 170}, 4, 8, observations=2)
    light = heavy.filter(pl.col("a") < 6, pl.col("b") < 6).with_columns(value=1.0)
    frame = pl.concat((light if c else heavy).with_columns(c=c) for c in range(10))
    return frame, {"epsilon": {"a": 2.3, "b": 2.3, "c": 12}, "min_size": {"a": 5, "b": 5}}


#: By name: what makes the frame and the query, the threads, and whether to stream to a file.
RUNS = {
    "5M rows, 500,000 users": (lambda: many_labels(5_000_000), [2], False),
    "50M rows, 5M users": (lambda: many_labels(50_000_000), [2], False),
    "100,000 x 100,000 x 50, 5M rows": (lambda: wide_and_sparse(5_000_000), [2], False),
    "100,000 x 100,000 x 50, 50M rows": (lambda: wide_and_sparse(50_000_000), [1, 2], False),
    "67M patterns streamed to Parquet": (lambda: halves(26), [2], True),
    "a noisy matrix": (noisy_matrix, [1, 2], False),
    "one large subtree": (one_large_subtree, [1, 2], False),
}


def write(name, path):
    frame, query = RUNS[name][0]()
    frame.write_parquet(path)
    return query


def mine(path, query, threads, streamed):
    start = time.perf_counter()
    if streamed:
        out = path.with_name("out.parquet")
        pl.scan_parquet(path).tensor.closed_patterns(**query, threads=threads).sink_parquet(out)
        n_found = pl.scan_parquet(out).select(pl.len()).collect().item()
    else:
        n_found = pl.read_parquet(path).tensor.closed_patterns(**query, threads=threads).height
    seconds = time.perf_counter() - start
    peak_kilobytes = int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])
    return n_found, seconds, peak_kilobytes * 1024 / 1e9


def in_fresh_process(job, *args):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(job, *args).result()


def main():
    print("| Tensor | Threads | Patterns | Seconds | Peak GB |\n|---|--:|--:|--:|--:|")
    for name, (_, thread_counts, streamed) in RUNS.items():
        if sys.argv[1:] and not any(part in name for part in sys.argv[1:]):
            continue
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "in.parquet")
            query = in_fresh_process(write, name, path)
            for threads in thread_counts:
                runs = [in_fresh_process(mine, path, query, threads, streamed) for _ in range(3)]
                n_found, seconds, peak = min(runs)
                print(
                    f"| {name} | {threads} | {n_found:,} | {seconds:.2f} | {peak:.2f} |", flush=True
                )


if __name__ == "__main__":
    main()
