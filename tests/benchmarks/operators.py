"""Time the main operators beside hand-written Polars and pydata/sparse.

    python tests/benchmarks/operators.py [--lazy] [--integers] [--text] [OPERATOR ...]

Times are CPU milliseconds, the best of several runs, on one thread unless POLARS_MAX_THREADS says
otherwise. Each result is checked against the hand-written query, which itself checks nothing.
pydata/sparse gets arrays that are already built and sorted, with positions for labels.
"""

import argparse
import os
import time
from functools import partial

os.environ.setdefault("POLARS_MAX_THREADS", "1")

import numpy as np
import polars as pl
import sparse
from polars.testing import assert_frame_equal

import polars_tensor as pt

DIMS = ["store", "item", "day"]
N_ITEMS, N_DAYS, DENSITY = 1000, 100, 0.2
SECONDS_PER_TIMING = 0.25
value, theirs = pl.col("value"), pl.col("value_right")


class Operands:
    """Two tensors in random row order that share half of their cells, a vector and a matrix."""

    def __init__(self, n_rows, options):
        rng = np.random.default_rng(0)
        shape = (max(round(n_rows / DENSITY / N_ITEMS / N_DAYS), 1), N_ITEMS, N_DAYS)
        cells = rng.choice(np.prod(shape), n_rows * 3 // 2, replace=False)
        items = np.arange(N_ITEMS)
        x, y = (
            dict(zip(DIMS, np.unravel_index(chosen, shape), strict=True))
            for chosen in (cells[:n_rows], rng.permutation(cells[-n_rows:]))
        )
        self.frames, self.arrays = [], []
        for labels, size in [
            (x, shape),
            (y, shape),
            ({"item": items}, (N_ITEMS,)),
            ({"item": items, "aisle": items % 10}, (N_ITEMS, 10)),
        ]:
            values = rng.random(len(labels["item"]))
            if options.integers:
                values = (values * 100).astype(np.int64)
            frame = pl.DataFrame({**labels, "value": values})
            if options.text:
                frame = frame.cast({"item": pl.String})
            self.frames.append(frame.lazy() if options.lazy else frame)
            self.arrays.append(sparse.COO(np.array(list(labels.values())), values, size))


def normalized_by_hand(x):
    totals = x.group_by("day").agg(total=value.sum())
    factors = totals.select("day", factor=pl.col("total").mean() / pl.col("total"))
    return x.join(factors, on="day", how="left").select(*DIMS, value * pl.col("factor"))


def shifted_by_hand(x, within):
    ends = within.select(low=pl.col("day").min(), high=pl.col("day").max())
    low, high = ends.lazy().collect().row(0)
    return x.with_columns(pl.col("day") + 1).filter(pl.col("day").is_between(low, high))


#: By name: the operator, the hand-written query, and pydata/sparse's call if it has one.
CASES = {
    "sel": (
        lambda x, y, v, m, **o: pt.sel(x, day=range(50), **o),
        lambda x, y, v, m: x.filter(pl.col("day").is_in(range(50))),
        lambda x, y, v, m: x[:, :, :50],
    ),
    "tally": (
        lambda x, y, v, m, **o: pt.tally(x, "store", "day"),
        lambda x, y, v, m: x.group_by("store", "day").agg(value=pl.len()),
        None,
    ),
    "project": (
        lambda x, y, v, m, **o: pt.project(x, "store", "day", agg="sum", **o),
        lambda x, y, v, m: x.group_by("store", "day").agg(value.sum()),
        lambda x, y, v, m: x.sum(axis=1),
    ),
    "count": (
        lambda x, y, v, m, **o: pt.count(x, "item", **o),
        lambda x, y, v, m: x.group_by("store", "day").agg((value != 0).sum()),
        lambda x, y, v, m: (x != 0).sum(axis=1),
    ),
    "add": (
        lambda x, y, v, m, **o: pt.add(x, y, **o),
        lambda x, y, v, m: x.join(y, on=DIMS, how="full", coalesce=True).select(
            *DIMS, value.fill_null(0) + theirs.fill_null(0)
        ),
        lambda x, y, v, m: x + y,
    ),
    "multiply": (
        lambda x, y, v, m, **o: pt.multiply(x, y, **o),
        lambda x, y, v, m: x.join(y, on=DIMS).select(*DIMS, value * theirs),
        lambda x, y, v, m: x * y,
    ),
    "broadcast": (
        lambda x, y, v, m, **o: pt.multiply(x, v, **o),
        lambda x, y, v, m: x.join(v, on="item").select(*DIMS, value * theirs),
        lambda x, y, v, m: x * v.todense()[:, None],
    ),
    "inner": (
        lambda x, y, v, m, **o: pt.inner(x, y, **o),
        lambda x, y, v, m: x.join(y, on=DIMS).select((value * theirs).sum()),
        lambda x, y, v, m: (x * y).sum(),
    ),
    "mode_product": (
        lambda x, y, v, m, **o: pt.mode_product(x, m, "item", **o),
        lambda x, y, v, m: (
            x.join(m, on="item").group_by("store", "aisle", "day").agg((value * theirs).sum())
        ),
        lambda x, y, v, m: sparse.tensordot(x, m, axes=(1, 0)),
    ),
    "normalize": (
        lambda x, y, v, m, **o: pt.normalize(x, "day", **o),
        lambda x, y, v, m: normalized_by_hand(x),
        None,
    ),
    "shift": (
        lambda x, y, v, m, **o: pt.shift(x, day=1, **o),
        lambda x, y, v, m: x.with_columns(pl.col("day") + 1),
        lambda x, y, v, m: sparse.roll(x, 1, axis=2),
    ),
    "shift_within": (
        lambda x, y, v, m, **o: pt.shift(x, day=1, within=y, **o),
        lambda x, y, v, m: shifted_by_hand(x, y),
        None,
    ),
}


def run(call, operands, **options):
    result = call(*operands, **options)
    return result.collect() if isinstance(result, pl.LazyFrame) else result


def milliseconds(calls, least_runs):
    """Each call's best time. The calls take turns, so that a busy moment hits them alike."""
    times = [[] for _ in calls]
    while len(times[0]) < least_runs or sum(map(sum, times)) < SECONDS_PER_TIMING * len(calls):
        for call, own in zip(calls, times, strict=True):
            start = time.process_time()
            call()
            own.append(time.process_time() - start)
    return [1000 * min(own) for own in times]


def check(name, operands):
    """Compare the answers. This also lets pydata/sparse compile its code before it is timed."""
    operator, by_hand, library = CASES[name]
    ours, expected = run(operator, operands.frames), run(by_hand, operands.frames)
    assert_frame_equal(ours, expected, check_row_order=False, check_dtypes=False)
    if library:
        assert np.isclose(float(library(*operands.arrays).sum()), ours["value"].sum())


def measure(name, operands, least_runs):
    operator, by_hand, library = CASES[name]
    calls = [
        partial(run, by_hand, operands.frames),
        partial(run, operator, operands.frames, validate=False),
        partial(run, operator, operands.frames),
    ]
    peer = f"{milliseconds([partial(library, *operands.arrays)], 1)[0]:,.0f}" if library else ""
    return *milliseconds(calls, least_runs), peer


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("operators", nargs="*", help=f"among {', '.join(CASES)}")
    parser.add_argument("--rows", type=int, nargs="+", default=[10**6, 10**7])
    parser.add_argument("--runs", type=int, default=1, help="the least number of runs per timing")
    parser.add_argument("--lazy", action="store_true", help="use LazyFrames, and time collect")
    parser.add_argument("--integers", action="store_true", help="use Int64 values, not Float64")
    parser.add_argument("--text", action="store_true", help="label the items with strings")
    arguments = parser.parse_args()
    names = arguments.operators or list(CASES)
    small = Operands(50_000, arguments)
    for name in names:
        check(name, small)
    print(
        "| Operator | Rows | By hand, ms | `validate=False`, ms | Ratio | Growth "
        "| Default, ms | Ratio | pydata/sparse, ms |\n|---|" + "---:|" * 8
    )
    before = {}
    for n_rows in arguments.rows:
        operands = Operands(n_rows, arguments)
        for name in names:
            by_hand, trusting, default, peer = measure(name, operands, arguments.runs)
            growth = ""
            if name in before:
                growth = (
                    f"{trusting / before[name][1]:.1f} (by hand {by_hand / before[name][0]:.1f})"
                )
            before[name] = by_hand, trusting
            print(
                f"| {name} | {n_rows:,} | {by_hand:,.1f} | {trusting:,.1f} "
                f"| {trusting / by_hand:.2f} | {growth} | {default:,.1f} "
                f"| {default / by_hand:.2f} | {peer} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
