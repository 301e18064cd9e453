"""The miners that write their answer to a file or to a resumable folder."""

import os
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Executor
from typing import Any

import polars as pl

from polars_tensor.jobs.identity import describe_query
from polars_tensor.jobs.job import sink
from polars_tensor.kernel.control import Control
from polars_tensor.kernel.problem import Query
from polars_tensor.rules.mining import association_rules, frequent_itemsets
from polars_tensor.rules.queries import itemsets_query, rules_query


def sink_itemsets(
    frame: pl.DataFrame | pl.LazyFrame,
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
) -> None:
    control = Control.of(*(parameters.pop(n, None) for n in ("threads", "progress", "timeout")))
    parameters = _rereadable(parameters)
    query = make_query(frame, **parameters)
    sink(frame, path, query, describe_query(miner, parameters), executor, control)


def _rereadable(given: Any) -> Any:
    """The query and its description both read the parameters, which would empty a generator."""
    if isinstance(given, Mapping):
        return {key: _rereadable(entry) for key, entry in given.items()}
    return list(given) if isinstance(given, Iterator) else given
