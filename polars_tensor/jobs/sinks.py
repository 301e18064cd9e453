"""The miners that write their answer to a file or to a resumable folder."""

import os
from collections.abc import Callable
from concurrent.futures import Executor
from typing import Any

import polars as pl

from polars_tensor.errors import notify
from polars_tensor.jobs.identity import describe_query
from polars_tensor.jobs.job import sink
from polars_tensor.kernel.control import Control
from polars_tensor.kernel.problem import Query
from polars_tensor.parameters import rereadable
from polars_tensor.patterns.closed import closed_patterns
from polars_tensor.patterns.query import PatternsQuery, notice_empty_slices, patterns_query
from polars_tensor.rules.mining import association_rules, frequent_itemsets
from polars_tensor.rules.queries import itemsets_query, rules_query


def sink_patterns(
    frame: pl.DataFrame | pl.LazyFrame,
    /,
    path: str | os.PathLike[str],
    *,
    executor: Executor | None = None,
    **parameters: Any,
) -> None:
    """Write every closed pattern to a file or a folder, without holding them all in memory.

    The answer appears whole or not at all: an error, a timeout or Ctrl-C leaves `path` as it was.

    Parameters
    ----------
    path
        A name that ends in `.parquet`, `.csv` or `.jsonl` gets one file. A name with no suffix gets
        a folder of Parquet parts. These gather in `PATH.partial`, which the same call resumes.
    executor
        Runs the search's shards, such as `client.get_executor()` of a Dask client. By default, the
        search runs on this process's threads.
    **parameters
        Those of `closed_patterns`.

    Examples
    --------
    >>> cells = pl.DataFrame({"a": [1, 1, 2], "b": ["x", "y", "x"], "value": [1, 1, 1]})
    >>> cells.tensor.sink_patterns("patterns", min_size={"a": 2})
    >>> pl.read_parquet("patterns").rows()
    [([1, 2], ['x'], 2, 1.0)]
    """
    if not _sink(closed_patterns, patterns_query, frame, path, executor, parameters):
        notify("no pattern meets the query; polars_tensor.why_empty says what to loosen")


def sink_itemsets(
    frame: pl.DataFrame | pl.LazyFrame,
    /,
    path: str | os.PathLike[str],
    *,
    executor: Executor | None = None,
    **parameters: Any,
) -> None:
    """Write the result of `frequent_itemsets(**parameters)`, in the way of `sink_patterns`.

    Examples
    --------
    >>> baskets = pl.DataFrame({"basket": [1, 1, 2], "item": ["a", "b", "a"]})
    >>> baskets.tensor.sink_itemsets("itemsets.parquet", min_count=2, value=None)
    >>> pl.read_parquet("itemsets.parquet").rows()
    [(['a'], 2, 1.0)]
    """
    _sink(frequent_itemsets, itemsets_query, frame, path, executor, parameters)


def sink_rules(
    frame: pl.DataFrame | pl.LazyFrame,
    /,
    path: str | os.PathLike[str],
    *,
    executor: Executor | None = None,
    **parameters: Any,
) -> None:
    """Write the result of `association_rules(**parameters)`, in the way of `sink_patterns`.

    Examples
    --------
    >>> baskets = pl.DataFrame({"basket": [1, 1, 2], "item": ["a", "b", "a"]})
    >>> baskets.tensor.sink_rules("rules.jsonl", min_count=1, min_confidence=1, value=None)
    >>> pl.read_ndjson("rules.jsonl").select("antecedent", "consequent").rows()
    [(['b'], ['a'])]
    """
    _sink(association_rules, rules_query, frame, path, executor, parameters)


def _sink(
    miner: Callable[..., Any],
    make_query: Callable[..., Query],
    frame: pl.DataFrame | pl.LazyFrame,
    path: str | os.PathLike[str],
    executor: Executor | None,
    parameters: dict[str, Any],
) -> int:
    control = Control.of(*(parameters.pop(n, None) for n in ("threads", "progress", "timeout")))
    parameters = rereadable(parameters)
    query = make_query(frame, **parameters)
    if isinstance(query, PatternsQuery):
        notice_empty_slices(query)
    return sink(frame, path, query, describe_query(miner, parameters), executor, control)
