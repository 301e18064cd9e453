"""A few sub-tensors that explain most of a tensor."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import polars as pl

from polars_tensor.core.control import Control
from polars_tensor.core.errors import TensorError
from polars_tensor.core.model import Frame
from polars_tensor.core.parameters import exact, whole
from polars_tensor.core.spelling import spell
from polars_tensor.engine.query import Query
from polars_tensor.engine.run import run
from polars_tensor.kernel.cells import Cells, encode_cells
from polars_tensor.kernel.problem import Problem
from polars_tensor.kernel.summary import SummaryProblem
from polars_tensor.patterns.lists import Patterns, as_frame, lists_for, lists_schema, members

_MEASURES = {"n_cells": pl.Int64(), "density": pl.Float64(), "explained": pl.Float64()}
_MAX_EFFORT = 1_000_000


def summarize(
    frame: Frame,
    k: int = 10,
    *,
    patterns: Patterns | None = None,
    effort: float = 1,
    per: str | Sequence[str] | None = None,
    value: str | None = "value",
    dims: Sequence[str] | None = None,
    threads: int | None = None,
    progress: bool | None = None,
    timeout: float | None = None,
) -> Frame:
    """Find at most `k` dense sub-tensors that together explain most of the tensor.

    The model predicts for a cell the highest of the tensor's mean and the densities of the chosen
    sub-tensors that hold it. The search for them is a heuristic, whose answer does not depend on
    the threads or the order of the rows.

    Parameters
    ----------
    frame
        Degrees in [0, 1]. A cell with no row is 0; a null or NaN degree is an error.
    k
        The most sub-tensors to return. There are fewer if no other lowers the error.
    patterns
        Fragments to grow and merge, such as the result of `closed_patterns`. The search then
        starts from these alone. Labels that the tensor lacks are left out.
    effort
        Scales the work spent on the search. More may explain a little more.
    per
        Columns that split the data into segments, each of which is mined alone.
    value
        The column of degrees, or None if every row is a 1.
    dims
        The dimensions, by default all other columns.
    threads
        By default, the size of Polars' pool.
    progress
        Whether to show a bar; by default, if a person is watching and the search is slow.
    timeout
        Seconds after which to raise `SearchStopped`, whose `partial` is a first draft.

    Returns
    -------
    One row per sub-tensor, best first: a sorted list per dimension, `n_cells`, `density`, and
    `explained`, the share of the mean's squared error that this row and those above remove.

    Examples
    --------
    >>> visits = pl.DataFrame({"user": [1, 1, 2, 2, 3, 4], "page": list("ababcd")})
    >>> best = visits.tensor.summarize(k=1, value=None)
    >>> best.drop("explained").row(0, named=True)
    {'user': [1, 2], 'page': ['a', 'b'], 'n_cells': 4, 'density': 1.0}
    """
    return run(frame, SummaryQuery.of(**locals()))


@dataclass(frozen=True, kw_only=True, eq=False)
class SummaryQuery(Query):
    miner = "summarize"
    noun = "sub-tensors"

    k: int = 10
    patterns: Patterns | None = None
    effort: float = 1

    @cached_property
    def schema(self) -> pl.Schema:
        return lists_schema({dim: self.source[dim] for dim in self.layout.dims}, _MEASURES)

    @cached_property
    def _k_and_effort(self) -> tuple[int, float]:
        if not 0 < exact("effort", self.effort) <= _MAX_EFFORT:
            raise TensorError(
                f"{spell('effort')} must be above 0 and at most {_MAX_EFFORT:,}, got {self.effort}"
            )
        return whole("k", self.k, 1), float(self.effort)

    @cached_property
    def _fragments(self) -> pl.LazyFrame | None:
        if self.patterns is None:
            return None
        return lists_for(as_frame(self.patterns, self.source), self.source, self.layout.dims)

    def prepare(self, frame: pl.DataFrame, control: Control) -> Problem:
        cells = encode_cells(frame, self.layout, control)
        fragments = None if self._fragments is None else _encode(self._fragments.collect(), cells)
        return SummaryProblem(cells, fragments, *self._k_and_effort, self.schema.names())


def _encode(fragments: pl.DataFrame, cells: Cells) -> pl.DataFrame:
    """The fragments that have labels in every dimension, as ids, in an order of their own."""
    encoded = []
    for key, labels in zip(fragments.columns, cells.labels, strict=True):
        ids = labels.alias(key).to_frame().lazy().with_row_index("id")
        found = members(fragments.lazy(), key).join(ids, on=key)
        encoded.append(found.group_by("pattern").agg(pl.col("id").cast(pl.Int32).sort().alias(key)))
    joined = encoded[0]
    for lists in encoded[1:]:
        joined = joined.join(lists, on="pattern")
    return joined.drop("pattern").sort(fragments.columns).collect()
