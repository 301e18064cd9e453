"""Time and peak memory of closed_patterns on large generated tensors, and on two threads.

    python tests/benchmarks/scale.py [NAME ...]

Each run is a fresh process that reads a Parquet file, and the fastest of three counts. It needs
12 GB of memory and 3 GB of disk. Runs named "lazy" scan one small file many times over, each time
with other users, and run once.
"""

import multiprocessing
import os
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

import polars_tensor as pt

BLOCK_ROWS = 5_000_000
BLOCK_SHAPE = {"user": BLOCK_ROWS // 5, "product": 1000, "week": 52}


def planted(shape, sizes, n_planted=100):
    rng, parts = np.random.default_rng(0), []
    for _ in range(n_planted):
        sides = [rng.choice(n, k, False) for n, k in zip(shape.values(), sizes, strict=True)]
        cells = np.stack(np.meshgrid(*sides, indexing="ij")).reshape(len(shape), -1)
        parts.append(pl.DataFrame(dict(zip(shape, cells, strict=True))).with_columns(value=0.99))
    return pl.concat(parts).unique(list(shape))


def scattered(shape, n_rows, sizes=None):
    """Random cells of degree 0.5 to 1, and planted boxes that do not depend on their number."""
    rng = np.random.default_rng(1)
    columns = {dim: rng.integers(0, n, n_rows) for dim, n in shape.items()}
    cells = pl.DataFrame({**columns, "value": rng.integers(50, 101, n_rows) / 100})
    parts = [planted(shape, sizes), cells] if sizes else [cells]
    return pl.concat(parts).unique(list(shape), keep="first")


def block():
    return scattered(BLOCK_SHAPE, BLOCK_ROWS), {"epsilon": 1, "min_size": 4}


def text_labels(n_rows):
    shape = {"user": n_rows // 5, "product": 50_000, "day": 365}
    frame = scattered(shape, n_rows, (8, 5, 4)).with_columns(user=pl.format("u{}", "user"))
    return frame, {"epsilon": 1, "min_size": 4}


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


def in_memory(path, query):
    return pl.read_parquet(path).tensor.closed_patterns(**query).height


def streamed(path, query):
    out = path.with_name("out.parquet")
    pl.scan_parquet(path).tensor.closed_patterns(**query).sink_parquet(out)
    return pl.scan_parquet(out).select(pl.len()).collect().item()


def repeated(n_rows, path, query):
    height = pl.scan_parquet(path).select(pl.len()).collect().item()
    copies = pl.scan_parquet([path] * (n_rows // BLOCK_ROWS), row_index_name="row")
    first_user = (pl.col("row") // height + 1).cast(pl.Int64) * BLOCK_SHAPE["user"]
    rows = copies.with_columns(pl.col("user") + first_user).drop("row")
    rows = pl.concat([rows, planted(BLOCK_SHAPE, (8, 5, 4)).lazy()])
    return rows.tensor.closed_patterns(**query).collect().height


#: By name: what makes the frame and the query, the threads, and how the file is mined.
RUNS = {
    "5M rows, 500,000 users": (lambda: many_labels(5_000_000), [2], in_memory),
    "50M rows, 5M users": (lambda: many_labels(50_000_000), [1, 2], in_memory),
    "40M rows, 8M users as text": (lambda: text_labels(40_000_000), [2], in_memory),
    "100,000 x 100,000 x 50, 5M rows": (lambda: wide_and_sparse(5_000_000), [2], in_memory),
    "100,000 x 100,000 x 50, 50M rows": (lambda: wide_and_sparse(50_000_000), [1, 2], in_memory),
    "lazy, 100M rows, 20M users": (block, [2], partial(repeated, 10**8)),
    "lazy, a billion rows, 200M users": (block, [2], partial(repeated, 10**9)),
    "67M patterns streamed to Parquet": (lambda: halves(26), [2], streamed),
    "a noisy matrix": (noisy_matrix, [1, 2], in_memory),
    "one large subtree": (one_large_subtree, [1, 2], in_memory),
}


def write(name, path):
    frame, query = RUNS[name][0]()
    frame.write_parquet(path)
    return query


def mine(name, path, query):
    start = time.perf_counter()
    n_found = RUNS[name][2](path, query)
    seconds = time.perf_counter() - start
    peak_kilobytes = int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])
    return n_found, seconds, peak_kilobytes * 1024 / 1e9


def in_fresh_process(job, *args):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(job, *args).result()


def main():
    print("| Tensor | Threads | Patterns | Seconds | Peak GB |\n|---|--:|--:|--:|--:|")
    for name, (_, thread_counts, _) in RUNS.items():
        if sys.argv[1:] and not any(part in name for part in sys.argv[1:]):
            continue
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "in.parquet")
            query = in_fresh_process(write, name, path)
            for threads in thread_counts:
                os.environ["POLARS_MAX_THREADS"] = str(threads)  # for reading too
                n_runs = 1 if name.startswith("lazy") else 3
                runs = [in_fresh_process(mine, name, path, query) for _ in range(n_runs)]
                n_found, seconds, peak = min(runs)
                print(
                    f"| {name} | {threads} | {n_found:,} | {seconds:.2f} | {peak:.2f} |", flush=True
                )


if __name__ == "__main__":
    main()
