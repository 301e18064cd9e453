"""Many small segments as one tensor, in which no two of them share a label.

A search has a fixed cost, which a small segment cannot pay for. Where no row of a result can hold
labels that never meet in the data, one search on the merged tensor finds the rows of all.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import numpy.typing as npt
import polars as pl

from polars_tensor.core.control import Control
from polars_tensor.core.model import check_labels
from polars_tensor.core.names import series
from polars_tensor.engine.loading import Segment
from polars_tensor.engine.query import Query
from polars_tensor.engine.streaming import Delivery, stream
from polars_tensor.kernel.arrow import decode_lists
from polars_tensor.kernel.encoding import encode

SEGMENT = "segment number"


class Merged:
    """A label becomes its segment's number times the number of labels, plus its own id."""

    def __init__(
        self, segments: Sequence[Segment], query: Query, control: Control, twins: Sequence[str] = ()
    ) -> None:
        self._query, self._control = query, control
        rows = pl.concat([each.rows for each in segments], rechunk=True)
        check_labels(rows, query.layout.dims)
        self.n_segments = len(segments)
        self.segment_of_row = np.arange(len(segments)).repeat([s.rows.height for s in segments])
        self.labels: dict[str, pl.Series] = {}
        columns = rows.to_dict()
        for group in [twins] * bool(twins) + [[d] for d in query.layout.dims if d not in twins]:
            ids, labels = encode(pl.concat([series(rows, dim) for dim in group]), control)
            for dim, own in zip(group, np.split(ids, len(group)), strict=True):
                columns[dim] = pl.Series(self.segment_of_row * len(labels) + own)
                self.labels[dim] = labels
        self.rows = pl.DataFrame(columns)

    def mine(
        self, dims: Sequence[str], chosen: npt.NDArray[np.bool_] | None = None, **changes: Any
    ) -> pl.DataFrame:
        """The rows of the chosen segments under a changed query, in its order, with `SEGMENT`.

        `dims` says whose labels each list of the result holds.
        """
        rows = self.rows if chosen is None else self.rows.filter(chosen[self.segment_of_row])
        dimensions = self._query.layout.dims
        query = replace(self._query, input=rows.schema, per=None, dims=dimensions, **changes)
        problem = query.prepare(rows, self._control)
        found = pl.concat(stream(problem, query, self._control, Delivery(ordered=True))).to_dict()
        for name, dim in zip(list(found), dims, strict=False):
            lists, n_labels = found[name].alias("ids"), len(self.labels[dim])
            found[SEGMENT] = lists.list.first() // n_labels
            found[name] = decode_lists(lists.list.eval(pl.element() % n_labels), self.labels[dim])
        return pl.DataFrame(found)


def first_of_each(rows: pl.DataFrame, k: int | None) -> pl.DataFrame:
    """The segments in order, each with its first `k` rows."""
    order = np.argsort(rows[SEGMENT].to_numpy(), kind="stable")
    if k is not None:
        segments = rows[SEGMENT].to_numpy()[order]
        order = order[np.arange(len(order)) - segments.searchsorted(segments) < min(k, len(order))]
    return rows[order]
