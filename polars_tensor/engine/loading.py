"""Reading the rows that a query needs, a few segments at a time."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl

from polars_tensor.core.control import Control
from polars_tensor.core.frames import collect_columns
from polars_tensor.core.memory import result_budget, row_bytes
from polars_tensor.core.model import check_labels
from polars_tensor.core.names import keys, keys_of, named, plain
from polars_tensor.engine.query import Query
from polars_tensor.engine.reading import collect
from polars_tensor.engine.thinning import thinned
from polars_tensor.kernel.problem import Problem

#: Sorting and encoding hold about this many copies of the rows at once.
_COPIES = 4


@dataclass(frozen=True)
class Segment:
    #: One row of the `per` columns; no column if the query has none.
    labels: pl.DataFrame
    rows: pl.DataFrame


def load(
    frame: pl.DataFrame | pl.LazyFrame, query: Query, control: Control, *, thin: bool = False
) -> pl.DataFrame:
    """The columns that the query reads, in memory. With `thin`, maybe only the rows that matter."""
    names = [*query.segmenting, *query.layout.columns]
    if isinstance(frame, pl.DataFrame):
        return collect_columns(frame, names)
    rows = plain(frame, keys_of(names))
    if thin and (sieve := query.sieve()):
        return named(thinned(rows, query.layout, sieve, control), names)
    return named(collect(rows, control), names)


def segments(
    frame: pl.DataFrame | pl.LazyFrame, query: Query, control: Control, *, thin: bool = False
) -> Iterator[Segment]:
    """In the order of their labels. With no `per`, the whole input is one, and may be thinned.

    Which rows that leaves depends on their order, so a job that digests them must not ask for it.
    """
    per = query.segmenting
    if not per:
        yield Segment(pl.DataFrame(), load(frame, query, control, thin=thin))
        return
    for part in _parts_that_fit(frame, query, control):
        rows = load(part, query, control)
        check_labels(rows, per)
        by_key = plain(rows, keys_of(rows.columns))
        ordered = collect(by_key.sort(keys(per), maintain_order=True), control).rechunk()
        lengths = ordered.select(pl.struct(keys(per)).rle().struct.field("len")).to_series()
        ordered = named(ordered, rows.columns)
        labels, rows = collect_columns(ordered, per), ordered[:, len(per) :]
        for end, length in zip(lengths.cum_sum(), lengths, strict=True):
            yield Segment(labels.slice(end - 1, 1), rows.slice(end - length, length))


def _parts_that_fit(
    frame: pl.DataFrame | pl.LazyFrame, query: Query, control: Control
) -> Iterator[pl.DataFrame | pl.LazyFrame]:
    """A lazy input is counted, and then read once for each run of segments that fits in memory."""
    if isinstance(frame, pl.DataFrame):
        yield frame
        return
    names, per = [*query.segmenting, *query.layout.columns], keys(query.segmenting)
    rows = plain(frame, keys_of(names))
    sizes = collect(rows.group_by(per).len().sort(per), control)
    most = max(result_budget() // (_COPIES * row_bytes(query.input[n] for n in names)), 1)
    runs = sizes.drop_in_place("len").to_numpy().cumsum(dtype=np.int64) // most
    if not runs.any():
        yield frame
        return
    for run in np.unique(runs):
        part = rows.join(sizes.filter(runs == run).lazy(), per, "semi", nulls_equal=True)
        yield part.rename(dict(zip(keys(names), names, strict=True)))


def prepare(frame: pl.DataFrame | pl.LazyFrame, query: Query, control: Control) -> Problem:
    """Read and encode the input of a query that has no segments."""
    return query.prepare(load(frame, query, control), control)
