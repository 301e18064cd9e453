"""The miners that write their answer to a file or to a resumable folder."""

import functools
import inspect
import os
from collections.abc import Callable
from typing import Any, Concatenate, ParamSpec, Protocol

import polars as pl

from polars_tensor.engine.query import Query
from polars_tensor.jobs.executors import Workers
from polars_tensor.jobs.job import sink
from polars_tensor.patterns.closed import closed_patterns
from polars_tensor.patterns.query import PatternsQuery
from polars_tensor.rules.mining import association_rules, frequent_itemsets
from polars_tensor.rules.query import ItemsetsQuery, RulesQuery

P = ParamSpec("P")


class Sink(Protocol[P]):
    """A miner's keyword parameters, after those of a job."""

    def __call__(
        self,
        frame: pl.DataFrame | pl.LazyFrame,
        /,
        path: str | os.PathLike[str],
        executor: "Workers | None" = None,
        overwrite: bool = False,
        *args: P.args,
        **kwargs: P.kwargs,
    ) -> None: ...


def _sink_of(
    miner: Callable[Concatenate[pl.DataFrame, P], object], kind: type[Query]
) -> Callable[[Callable[[], None]], Sink[P]]:
    """Make the decorated name a sink with the miner's signature, for editors and type checkers."""

    def decorate(documented: Callable[[], None]) -> Any:
        def write(
            frame: pl.DataFrame | pl.LazyFrame,
            /,
            path: str | os.PathLike[str],
            *,
            executor: "Workers | None" = None,
            overwrite: bool = False,
            **parameters: Any,
        ) -> None:
            sink(frame, path, kind.of(frame, **parameters), executor, overwrite)

        own = inspect.signature(write)
        *first, _ = own.parameters.values()
        _, *mined = inspect.signature(miner).parameters.values()
        keywords = (each.replace(kind=each.KEYWORD_ONLY) for each in mined)
        write.__dict__["__signature__"] = own.replace(parameters=[*first, *keywords])
        return functools.update_wrapper(write, documented)

    return decorate


@_sink_of(closed_patterns, PatternsQuery)
def sink_patterns() -> None:
    """Write every closed pattern to a file or a folder, without holding them all in memory.

    The answer appears whole or not at all: an error, a timeout or Ctrl-C leaves `path` as it was.
    The parameters that are not listed here are those of `closed_patterns`.

    Parameters
    ----------
    path
        A name that ends in `.parquet`, `.csv` or `.jsonl` gets one file, also on `s3://`. A name
        with no suffix gets a folder of Parquet parts. These gather in a draft, which the same call
        resumes.
    executor
        A Dask client, or any `concurrent.futures.Executor`, to run the search's shards. For an
        executor of over 16 workers, give their number as `threads`. By default, the search runs on
        this process's threads. The calling process turns ids into labels, so it bounds the rate of
        rows.
    overwrite
        Replace the folder of another job, such as last night's, or data that is no miner's result.

    Examples
    --------
    >>> cells = pl.DataFrame({"a": [1, 1, 2], "b": ["x", "y", "x"], "value": [1, 1, 1]})
    >>> cells.tensor.sink_patterns("patterns", min_size={"a": 2})
    >>> pl.read_parquet("patterns").rows()
    [([1, 2], ['x'], 2, 1.0)]
    """


@_sink_of(frequent_itemsets, ItemsetsQuery)
def sink_itemsets() -> None:
    """Write the result of `frequent_itemsets`, in the way of `sink_patterns`.

    Examples
    --------
    >>> baskets = pl.DataFrame({"basket": [1, 1, 2], "item": ["a", "b", "a"]})
    >>> baskets.tensor.sink_itemsets("itemsets.parquet", min_count=2, value=None)
    >>> pl.read_parquet("itemsets.parquet").rows()
    [(['a'], 2, 1.0)]
    """


@_sink_of(association_rules, RulesQuery)
def sink_rules() -> None:
    """Write the result of `association_rules`, in the way of `sink_patterns`.

    Examples
    --------
    >>> baskets = pl.DataFrame({"basket": [1, 1, 2], "item": ["a", "b", "a"]})
    >>> baskets.tensor.sink_rules("rules.jsonl", min_count=1, min_confidence=1, value=None)
    >>> pl.read_ndjson("rules.jsonl").select("antecedent", "consequent").rows()
    [(['b'], ['a'])]
    """
