"""Section V-A of Cerf and Meira: recovering the patterns hidden in noisy tensors."""

import itertools
import statistics

import numpy as np
import polars as pl
from caps import run_capped
from dce import dce, library
from tables import markdown
from tqdm import tqdm

import polars_tensor as pt

#: Each tensor has 4,096 cells, and hides 512 (less overlaps) in patterns of 4 labels a side.
LENGTHS = {2: 64, 3: 16, 4: 8}
OBSERVATIONS = (1, 2, 4, 8, 16, 32, 64)
NOISE_SHARES = (0.125, 0.25, 0.375)
CLOSED, SUMMARY, FILTERED, DCE = METHODS = ("closed_patterns", "summarize", "DCE, filtered", "DCE")
CLAIM_TENSORS = 1000
PAPER_TENSORS = 50


def generate(n_dims, observations, seed):
    shape = dict.fromkeys("abcd"[:n_dims], LENGTHS[n_dims])
    return pt.planted_tensor(shape, 512 // 4**n_dims, 4, observations=observations, seed=seed)


def epsilon_of(noise_share, n_dims):
    """That share of a slice of the smallest pattern, which has 2 labels a side."""
    return noise_share * 2 ** (n_dims - 1)


def score(found, hidden, seconds):
    return {
        "quality": pt.extraction_quality(found, hidden),
        "patterns": found.height,
        "seconds": seconds,
    }


def run_closed(tensor, hidden, noise_share, cap):
    epsilon = epsilon_of(noise_share, hidden.width)
    found, seconds = run_capped(cap, pt.closed_patterns, tensor, epsilon, 2, progress=False)
    return None if found is None else [score(found, hidden, seconds)]


def run_summary(tensor, hidden, cap):
    found, seconds = run_capped(cap, pt.summarize, tensor, hidden.height, progress=False)
    return None if found is None else [score(found, hidden, seconds)]


def run_dce(tensor, hidden, noise_share, cap):
    degrees = tensor["value"].to_numpy().reshape([LENGTHS[hidden.width]] * hidden.width)
    extractions, seconds = run_capped(cap, dce, degrees, noise_share, 2, cap)
    if extractions is None:
        return None
    scores = []
    for extraction in extractions:
        cells = pl.DataFrame(np.argwhere(extraction.covered), hidden.columns, orient="row")
        as_patterns = cells.select(pl.concat_list(dim) for dim in hidden.columns)
        scores.append(score(as_patterns, hidden, seconds) | {"patterns": extraction.n_patterns})
    return scores


def averaged(methods, run, tensors, *settings):
    """A row of means per method. One capped run caps the setting, or the mean would flatter."""
    runs = []
    for tensor, hidden in tensors:
        if (scores := run(tensor, hidden, *settings)) is None:
            return [{"method": method, "capped": True} for method in methods]
        runs.append(scores)
    return [
        {"method": method, "capped": False, **pl.DataFrame(scores).mean().row(0, named=True)}
        for method, scores in zip(methods, zip(*runs, strict=True), strict=True)
    ]


def sweep(repetitions, cap):
    """The data of Figures 5 to 7: a row for each setting and method."""
    library()
    rows = []
    grid = list(itertools.product(LENGTHS, OBSERVATIONS))
    for n_dims, observations in tqdm(grid, "Figures 5 to 7", disable=None):
        tensors = [generate(n_dims, observations, seed) for seed in range(repetitions)]
        summary = averaged([SUMMARY], run_summary, tensors, cap)
        for share in NOISE_SHARES:
            closed = averaged([CLOSED], run_closed, tensors, share, cap)
            baselines = averaged([DCE, FILTERED], run_dce, tensors, share, cap)
            setting = {"n_dims": n_dims, "observations": observations, "share": share}
            rows += [setting | row for row in (*closed, *summary, *baselines)]
    measures = dict.fromkeys(("quality", "patterns", "seconds"), pl.Float64)
    keys = {"n_dims": int, "observations": int, "share": float, "method": str, "capped": bool}
    return pl.DataFrame(rows, keys | measures)


def sweep_table(results, share=0.25):
    """The figures' middle row, at a few levels of noise."""
    shown = results.filter(pl.col("observations").is_in([1, 4, 16, 64]), share=share)
    rows = []
    for setting, group in shown.group_by("n_dims", "observations", maintain_order=True):
        by_method = group.rows_by_key("method", named=True, unique=True)
        cells = [
            "capped" if by_method[method]["capped"] else format(by_method[method][measure], form)
            for measure, form, methods in (
                ("quality", ".2f", METHODS),
                ("patterns", ",.0f", (CLOSED, FILTERED, DCE)),
                ("seconds", ".3f", (CLOSED, DCE)),
            )
            for method in methods
        ]
        rows.append([*setting, *cells])
    header = ["Dimensions", "Observations", "Quality: closed", "summary", "filtered DCE", "DCE"]
    header += ["Patterns: closed", "filtered DCE", "DCE", "Seconds: closed", "DCE"]
    return markdown(header, rows, n_text=0)


def claim_table(cap):
    """Whether size 4 and epsilon 16 give just the hidden patterns, in 4-D with 4 observations."""
    miners = {
        "closed_patterns(epsilon=16, min_size=4)": lambda tensor: pt.closed_patterns(tensor, 16, 4),
        "summarize(k=2)": lambda tensor: pt.summarize(tensor, 2),
    }
    tensors = [generate(4, 4, seed) for seed in range(CLAIM_TENSORS)]
    rows = []
    for name, miner in miners.items():
        runs = [(*run_capped(cap, miner, tensor), hidden) for tensor, hidden in tensors]
        exact = [
            found is not None
            and sorted(found.select(hidden.columns).rows()) == sorted(hidden.rows())
            for found, _, hidden in runs
        ]
        qualities = [
            pt.extraction_quality(found, hidden) for found, _, hidden in runs if found is not None
        ]
        rows.append(
            [
                name,
                sum(exact[:PAPER_TENSORS]),
                sum(exact),
                len(runs) - len(qualities),
                f"{min(qualities):.3f}" if qualities else "capped",
                f"{statistics.mean(seconds for _, seconds, _ in runs):.4f}",
            ]
        )
    header = ["Query", f"Exact, of the first {PAPER_TENSORS}", f"Exact, of {CLAIM_TENSORS:,}"]
    return markdown([*header, "Capped", "Lowest quality", "Mean seconds"], rows)
