"""Time `subgroups`: beside pysubgroup and sliceline, or on large tables of 20 columns.

    python tests/benchmarks/subgroups.py FILE.parquet --value wrong [--peers PYTHON]
    python tests/benchmarks/subgroups.py --rows 1e6 1e7 [--threads N]

In the first, each program has one thread to seek the subgroup of up to three conditions in which a
truth value is highest. It sees half of the rows, and its answer's z-score is taken on the others.
The peers need an older NumPy, so PYTHON is that of an environment with them and `pyarrow<21`.
"""

import argparse
import json
import math
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl

import polars_tensor as pt

PEERS = [f"pysubgroup-{how}" for how in ("default", "beam", "dfs", "apriori")] + ["sliceline"]
N_RUNS = 3


def show(name, seconds, where, values, inside):
    z = (values[inside].mean() - values.mean()) * math.sqrt(inside.sum() / values.var())
    print(f"{name:20} {seconds:8.3f} s  z {z:5.1f}  {where}", flush=True)


def beside_peers(path, value, python, limit):
    table = pl.read_parquet(path)
    half = np.random.default_rng(0).random(table.height) < 0.5
    seen, others = table.filter(half), table.filter(~half)
    values = others[value].to_numpy()
    for k in (1, 10):
        times = []
        for _ in range(N_RUNS):
            start = time.process_time()
            found = pt.subgroups(seen, k, value=value, direction="high", threads=1)
            times.append(time.process_time() - start)
        where = found["where"][0]
        inside = others.select(pl.sql_expr(where).fill_null(False)).to_series().to_numpy()
        show(f"subgroups, k={k}", min(times), where, values, inside)
    if not python:
        return
    one_thread = dict.fromkeys(
        ["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS"], "1"
    )
    with tempfile.TemporaryDirectory() as folder:
        paths = [f"{folder}/{name}.parquet" for name in ("seen", "others")]
        seen.write_parquet(paths[0])
        others.write_parquet(paths[1])
        for peer in PEERS:
            command = [python, Path(__file__).with_name("subgroup_peers.py"), peer, *paths, value]
            try:
                printed = subprocess.check_output(
                    command, env=os.environ | one_thread, timeout=limit
                )
            except (subprocess.TimeoutExpired, subprocess.CalledProcessError) as error:
                print(f"{peer:20} {type(error).__name__}")
                continue
            seconds, where, inside = json.loads(printed.splitlines()[-1])
            show(peer, seconds, where, values, np.array(inside))


def large_table(n_rows):
    """15 columns of 2 to 100 labels, and 5 of floats. One conjunction's rate rises by a tenth."""
    rng, columns = np.random.default_rng(0), {}
    for c, n_labels in enumerate([2, 5, 10, 20, 100] * 3):
        labels = pl.Series([f"label {i}" for i in range(n_labels)], dtype=pl.Categorical)
        columns[f"text{c}"] = labels[rng.integers(n_labels, size=n_rows)]
    columns |= {f"number{c}": rng.normal(size=n_rows) for c in range(5)}
    table = pl.DataFrame({**columns, "after": rng.random(n_rows) < 0.5})
    rises = (pl.col("text1") == "label 0") & (pl.col("number0") > 0) & pl.col("after")
    return table.with_columns(value=pl.Series(rng.random(n_rows)) < 0.3 + 0.1 * rises)


def at_scale(n_rows, threads):
    table = large_table(n_rows)
    start, cpu_start = time.perf_counter(), time.process_time()
    found = pt.subgroups(table, 1, compare="after", threads=threads)
    seconds, cpu = time.perf_counter() - start, time.process_time() - cpu_start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    peak *= 1 if sys.platform == "darwin" else 1024
    print(
        f"{n_rows:>11,} rows {seconds:7.2f} s, CPU {cpu:7.2f} s, peak {peak / 1e9:5.2f} GB with a "
        f"table of {table.estimated_size() / 1e9:.2f} GB: {found['where'].to_list()}",
        flush=True,
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("table", nargs="?")
    parser.add_argument("--value", default="value")
    parser.add_argument("--peers", metavar="PYTHON")
    parser.add_argument("--limit", type=float, default=300, help="seconds for each peer")
    parser.add_argument("--rows", type=float, nargs="*", default=[])
    parser.add_argument("--threads", type=int)
    options = parser.parse_args()
    if options.table:
        beside_peers(options.table, options.value, options.peers, options.limit)
    for rows in sorted(options.rows):  # so that each peak of memory is its own
        at_scale(int(rows), options.threads)
