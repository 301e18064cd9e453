"""Run one peer for subgroups.py, in the peers' own environment: PEER SEEN OTHERS VALUE.

Each gets up to three conditions, and cuts numbers in ten, except that "pysubgroup-default" is a
beam search on the library's own five bins. It prints, as JSON, its CPU time, its best subgroup, and
which of the other rows that holds. A first run on a few rows keeps imports and compilation out of
the time.
"""

import json
import sys
import time

import numpy as np
import pandas as pd


def with_pysubgroup(method, seen, value):
    import pysubgroup as ps

    search = {"dfs": ps.DFS(ps.BitSetRepresentation), "apriori": ps.Apriori()}.get(method)
    bins = {} if method == "default" else {"nbins": 10, "intervals_only": False}
    selectors = ps.create_selectors(seen, ignore=[value], **bins)
    task = ps.SubgroupDiscoveryTask(
        seen, ps.BinaryTarget(value, True), selectors, ps.StandardQF(0.5), 1, depth=3
    )
    result = (search or ps.BeamSearch()).execute(task)
    best = ps.Conjunction(result.to_descriptions()[0][1].selectors)
    return str(best), best.covers


def with_sliceline(_, seen, value):
    from sliceline.slicefinder import Slicefinder

    numbers = seen.drop(columns=value).select_dtypes("number")
    cuts = {name: np.unique(numbers[name].quantile(np.arange(1, 10) / 10)) for name in numbers}

    def binned(rows):
        bins = {name: np.searchsorted(cuts[name], rows[name]) for name in cuts}
        return rows.drop(columns=value).assign(**bins).astype(str).astype(object)

    finder = Slicefinder(alpha=0.95, k=1, max_l=3, verbose=False)
    finder.fit(binned(seen), seen[value].to_numpy(float))
    named = zip(seen.columns.drop(value), finder.top_slices_[0], strict=True)
    best = {name: label for name, label in named if label is not None}
    return str(best), lambda rows: (binned(rows)[list(best)] == pd.Series(best)).all(axis=1)


if __name__ == "__main__":
    peer, seen, others, value = sys.argv[1:]
    program, _, method = peer.partition("-")
    find = {"pysubgroup": with_pysubgroup, "sliceline": with_sliceline}[program]
    seen, others = pd.read_parquet(seen), pd.read_parquet(others)
    find(method, seen[[*seen.columns.drop(value)[:4], value]].head(2000), value)
    start = time.process_time()
    where, covers = find(method, seen, value)
    print(json.dumps([time.process_time() - start, where, np.asarray(covers(others)).tolist()]))
