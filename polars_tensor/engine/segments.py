"""A query's answer, one segment after another."""

from contextlib import closing

import polars as pl

from polars_tensor.core.control import Control
from polars_tensor.core.errors import SearchStopped, TensorError
from polars_tensor.core.model import describe_row
from polars_tensor.engine.loading import segments
from polars_tensor.engine.query import Query
from polars_tensor.engine.streaming import IN_ANY_ORDER, Delivery, Parts, stream


def answer(
    frame: pl.DataFrame | pl.LazyFrame,
    query: Query,
    control: Control,
    delivery: Delivery = IN_ANY_ORDER,
) -> Parts:
    """Yield the result in parts, as `stream` does, with its segments in order."""
    for segment in segments(frame, query, control):
        labels = segment.labels
        try:
            problem = query.prepare_segment(labels, segment.rows, control)
            del segment  # the rows may be large, and are encoded by now
            with closing(stream(problem, query, control, delivery)) as parts:
                yield from (query.result(part, labels) for part in parts)
        except SearchStopped as stopped:
            raise _labelled(stopped, query, labels) from None
        except TensorError as error:
            raise TensorError(f"{_where(labels)}{error}") from error.__cause__


def _labelled(stopped: SearchStopped, query: Query, labels: pl.DataFrame) -> SearchStopped:
    def partial() -> pl.DataFrame:
        rows = stopped.partial
        return query.result(query.schema.to_frame() if rows is None else rows, labels)

    return SearchStopped(f"{_where(labels)}{stopped}", partial)


def _where(labels: pl.DataFrame) -> str:
    return f"in the segment ({describe_row(labels, 0)}): " if labels.width else ""
