"""The time and memory of `frequent_itemsets` beside E-Apriori's, for the same itemsets."""

import multiprocessing
import resource
import sys
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass

import polars as pl
from caps import run_capped
from e_apriori import as_counts, e_apriori
from tables import markdown

import polars_tensor as pt

STEPS = {"weather": None, "sea": {"month": "1mo", "lon": 2, "lat": 2}}
#: The file, `maxspan`, `min_count` and `max_length`.
QUERIES = [
    ("weather", {"day": 1}, 2500, 6),
    ("weather", {"day": 3}, 2500, 6),
    ("weather", {"day": 6}, 6500, 6),
    ("sea", {"month": 1, "lon": 1, "lat": 1}, 20_000, 5),
    ("sea", {"month": 2, "lon": 1, "lat": 1}, 20_000, 5),
    ("sea", {"month": 2, "lon": 2, "lat": 2}, 50_000, 4),
]


@dataclass(frozen=True)
class Cost:
    counts: dict
    seconds: float
    megabytes: float


def peak_megabytes():
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e6


def measure(ours, folder, name, maxspan, min_count, max_length, cap):
    """The cost of mining a loaded frame, or None if it is capped."""
    frame = pl.read_parquet(folder / f"{name}.parquet")
    query = {"maxspan": maxspan, "min_count": min_count, "max_length": max_length}
    if ours:
        query |= {"step": STEPS[name], "progress": False}
    before = peak_megabytes()
    found, seconds = run_capped(cap, pt.frequent_itemsets if ours else e_apriori, frame, **query)
    megabytes = peak_megabytes() - before
    if found is None:
        return None
    return Cost(as_counts(found, maxspan) if ours else found, seconds, megabytes)


def in_new_process(*arguments):
    # A spawned process would inherit this one's peak memory.
    with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as pool:
        return pool.submit(measure, *arguments).result()


def cost_table(folder, cap):
    rows = []
    for name, maxspan, min_count, max_length in QUERIES:
        query = folder, name, maxspan, min_count, max_length, cap
        costs = [in_new_process(ours, *query) for ours in (True, False)]
        answers = [cost.counts for cost in costs if cost]
        if any(answer != answers[0] for answer in answers):
            sys.exit(f"{name}, maxspan {maxspan}: E-Apriori and frequent_itemsets differ")
        sizes = ["capped"] * 2
        if answers:
            sizes = [len(answers[0]), sum(any(itemset[0][0]) for itemset in answers[0])]
        rows.append(
            [
                name,
                ", ".join(f"{dim} {span}" for dim, span in maxspan.items()),
                min_count,
                max_length,
                *sizes,
                *(f"{cost.seconds:.3f}" if cost else f"capped at {cap:g}" for cost in costs),
                *(f"{cost.megabytes:,.0f}" if cost else "capped" for cost in costs),
            ]
        )
    header = [
        "Data",
        "maxspan",
        "min_count",
        "max_length",
        "Itemsets",
        "With no item at the origin",
    ]
    header += ["Seconds: ours", "E-Apriori", "MB: ours", "E-Apriori"]
    return markdown(header, rows, n_text=2)
