"""A few sub-tensors that explain most of a tensor."""

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from polars_tensor.errors import TensorError
from polars_tensor.kernel.cells import MAX_DIMS, Cells, encode_cells
from polars_tensor.kernel.control import Control
from polars_tensor.kernel.problem import Problem, Query
from polars_tensor.kernel.run import run
from polars_tensor.kernel.summary import USEFUL_THREADS, SummaryProblem
from polars_tensor.model import Frame, Layout, forbid_clash, layout_of
from polars_tensor.parameters import exact, whole
from polars_tensor.patterns.lists import Patterns, as_frame, lists_for, members

_MEASURES = {"n_cells": pl.Int64(), "density": pl.Float64(), "explained": pl.Float64()}
_MAX_EFFORT = 1_000_000


def summarize(
    frame: Frame,
    k: int = 10,
    *,
    patterns: Patterns | None = None,
    effort: float = 1,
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
    query = SummaryQuery(layout_of(frame, value, dims), k, patterns, effort)
    control = Control.of(threads, progress, timeout)
    return run(frame, query, replace(control, threads=min(control.threads, USEFUL_THREADS)))


class SummaryQuery(Query):
    noun = "sub-tensors"

    def __init__(self, layout: Layout, k: int, patterns: Patterns | None, effort: float) -> None:
        if not 2 <= len(layout.dims) <= MAX_DIMS:
            raise TensorError(
                f"a summary needs 2 to {MAX_DIMS} dimensions, got {list(layout.dims)}; "
                "name them with dims=[...]"
            )
        forbid_clash(layout.dims, list(_MEASURES))
        if not 0 < exact("effort", effort) <= _MAX_EFFORT:
            raise TensorError(f"effort must be above 0 and at most {_MAX_EFFORT:,}, got {effort!r}")
        self._layout = layout
        self._k = whole("k", k, 1)
        self._effort = float(effort)
        self._fragments = None
        if patterns is not None:
            given = as_frame(patterns, layout.schema)
            self._fragments = lists_for(given, layout.schema, layout.dims)
        self.columns = layout.columns
        lists = {dim: pl.List(layout.schema[dim]) for dim in layout.dims}
        self.schema = pl.Schema({**lists, **_MEASURES})

    def prepare(self, frame: pl.DataFrame, control: Control) -> Problem:
        cells = encode_cells(frame, self._layout, control)
        fragments = None if self._fragments is None else _encode(self._fragments.collect(), cells)
        return SummaryProblem(cells, fragments, self._k, self._effort, self.schema.names())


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
