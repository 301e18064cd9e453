"""A few sub-tensors that explain most of a tensor."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Literal

import polars as pl

from polars_tensor.core.control import Control
from polars_tensor.core.errors import TensorError
from polars_tensor.core.model import Frame
from polars_tensor.core.parameters import Piped, exact, whole
from polars_tensor.core.spelling import spell
from polars_tensor.engine.run import run
from polars_tensor.findings.boxes import PatternsBySegment
from polars_tensor.kernel.cells import Cells
from polars_tensor.kernel.cover import Boxes
from polars_tensor.kernel.problem import Problem
from polars_tensor.kernel.summary import UNKNOWN_DEGREE, Outline, SummaryProblem
from polars_tensor.patterns.lists import Patterns, as_frame, lists_for, lists_schema
from polars_tensor.patterns.shape import DegreesQuery

_MEASURES = {"n_cells": pl.Int64(), "density": pl.Float64(), "explained": pl.Float64()}
_MAX_EFFORT = 1_000_000


def summarize(
    frame: Frame,
    k: int = 10,
    *,
    patterns: Patterns | None = None,
    min_density: float = 0,
    min_size: int | Mapping[str, int] | None = None,
    max_size: int | Mapping[str, int] | None = None,
    max_gap: Mapping[str, Piped] | None = None,
    symmetric: Sequence[str] | None = None,
    undirected: bool = False,
    unknown: Literal["skip", "miss"] | None = None,
    effort: float = 1,
    per: str | Sequence[str] | None = None,
    value: str | None = "value",
    dims: Sequence[str] | None = None,
    threads: int | None = None,
    progress: bool | None = None,
    timeout: float | None = None,
) -> Frame:
    """Find at most `k` dense sub-tensors that together explain most of the tensor.

    The model predicts for a cell the highest density among the chosen sub-tensors that hold it,
    and for all other cells their own mean. The search is a heuristic, whose answer does not depend
    on the threads or the order of the rows.

    Parameters
    ----------
    frame
        Degrees in [0, 1]. A cell with no row is 0.
    k
        The most sub-tensors to return. There are fewer if no other lowers the error.
    patterns
        Fragments to grow and merge, such as the result of `closed_patterns`. The search then
        starts from these alone. Labels that the tensor lacks are left out.
    min_density
        The lowest density of a sub-tensor. At 1, none holds a cell that the data lack.
    min_size, max_size
        Limits on the number of labels: one for all dimensions, or a dict by name.
    max_gap
        By dimension, how far apart consecutive labels may be: a number, or a duration.
    symmetric
        Two dimensions that hold the same labels. Self-loops count as 1 in `density`, and are left
        out of `explained`.
    undirected
        With `symmetric`, lets a row stand for both directions.
    unknown
        What a null degree means; by default it is an error. "miss" makes it 0. "skip" leaves it
        out of `density` and `explained`, and adds the column `n_unknown`.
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
class SummaryQuery(DegreesQuery):
    miner = "summarize"
    noun = "sub-tensors"

    k: int = 10
    patterns: Patterns | None = None
    min_density: float = 0
    effort: float = 1

    def check(self) -> None:
        super().check()
        whole("k", self.k, 1)
        if not 0 < exact("effort", self.effort) <= _MAX_EFFORT:
            raise TensorError(
                f"{spell('effort')} must be above 0 and at most {_MAX_EFFORT:,}, got {self.effort}"
            )
        if not 0 <= exact("min_density", self.min_density or 0) <= 1:
            raise TensorError(f"{spell('min_density')} must be in [0, 1], got {self.min_density}")
        if self.patterns is not None:
            lists_for(as_frame(self.patterns, self.input), self._labelled, self.layout.dims)

    @cached_property
    def schema(self) -> pl.Schema:
        unknown = {"n_unknown": pl.Int64()} if self.skips_unknown else {}
        return lists_schema(self.dtypes, _MEASURES | unknown)

    @property
    def _labelled(self) -> pl.Schema:
        """The input's columns, with the dtypes that the result's labels have."""
        return pl.Schema({**self.input, **self.dtypes})

    @cached_property
    def _fragments(self) -> Callable[[], PatternsBySegment] | None:
        """A function that reads them once.

        Reading them here could deadlock: lazy fragments may come from another summary, and Python
        3.11 has one lock for a cached property of all instances.
        """
        if self.patterns is None:
            return None
        given, dims = as_frame(self.patterns, self.input).lazy(), self.layout.dims
        per = [name for name in self.segmenting if name in given.collect_schema()]
        return cache(lambda: PatternsBySegment.of(given.collect(), self._labelled, dims, per))

    def prepare(self, frame: pl.DataFrame, control: Control) -> Problem:
        return self.prepare_segment(pl.DataFrame(), frame, control)

    def prepare_segment(
        self, labels: pl.DataFrame, frame: pl.DataFrame, control: Control
    ) -> Problem:
        cells, skipped = self.encode(frame, control)
        if skipped is not None:
            cells.degrees[skipped] = UNKNOWN_DEGREE
        outline = Outline(*self.sizes, self.reach(cells.labels), self.twin)
        starts = None if self._fragments is None else _starts(self._fragments(), labels, cells)
        k, min_density, effort = int(self.k), float(self.min_density or 0), float(self.effort)
        return SummaryProblem(k, self.schema.names(), cells, outline, starts, min_density, effort)


def _starts(fragments: PatternsBySegment, segment: pl.DataFrame, cells: Cells) -> Boxes:
    """The fragments that have labels in every dimension, in an order of their own."""
    ids = fragments.ids(fragments.rows_of(segment), cells.labels)
    lists = pl.DataFrame({str(d): each for d, each in enumerate(ids)})
    whole_ones = lists.filter(pl.all_horizontal(pl.all().list.len() > 0))
    return Boxes.of(whole_ones.sort(lists.columns).get_columns())
