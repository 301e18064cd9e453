"""Running a query: to a DataFrame now, or to a LazyFrame that streams."""

from collections.abc import Iterator

import polars as pl
from polars.io.plugins import register_io_source

from polars_tensor.core.errors import SearchStopped
from polars_tensor.core.memory import growth_guard
from polars_tensor.core.model import Frame
from polars_tensor.core.names import keys_of, named
from polars_tensor.engine.query import Query
from polars_tensor.engine.segments import answer
from polars_tensor.engine.streaming import Delivery

#: A lazy result up to this size comes in a DataFrame's order, so that its row numbers hold.
SORTED_BYTES = 256 << 20


def run(frame: Frame, query: Query) -> Frame:
    """Answer a DataFrame now, in one fixed order, or a LazyFrame when it is collected."""
    query.notice_parameters()
    if isinstance(frame, pl.LazyFrame):
        return _scan(frame, query)
    found = collect(frame, query)
    if found.is_empty():
        query.notice_no_rows()
    return found


def collect(frame: pl.DataFrame | pl.LazyFrame, query: Query) -> pl.DataFrame:
    """The whole answer, in one fixed order."""
    parts: list[pl.DataFrame] = []
    check_memory = growth_guard()

    def stacked(last: pl.DataFrame | None = None) -> pl.DataFrame:
        filled = [part for part in (*parts, last) if part is not None and part.height]
        return pl.concat(filled or [query.result_schema.to_frame()])

    try:
        for part in answer(frame, query, query.control.started(), Delivery(ordered=True)):
            parts += [part] * bool(part.height)
            if query.segmenting:  # the kernel guards only the segment that it has in hand
                check_memory()
    except SearchStopped as stopped:
        cause = stopped
        raise SearchStopped(str(cause), lambda: stacked(cause.partial)) from None
    return stacked()


def _scan(frame: pl.LazyFrame, query: Query) -> pl.LazyFrame:
    schema = query.result_schema
    keys = keys_of(schema)
    lists = [keys[name] for name, dtype in query.schema.items() if isinstance(dtype, pl.List)]

    def source(
        columns: list[str] | None, predicate: pl.Expr | None, n_rows: int | None, _: int | None
    ) -> Iterator[pl.DataFrame]:
        unread = [n for n, name in enumerate(lists) if columns is not None and name not in columns]
        unread = [] if query.numbers_need_lists else unread
        no_lists = len(unread) == len(lists) > 0
        sort = n_rows is None and not no_lists
        delivery = Delivery(sort, SORTED_BYTES if sort else 0, unread, no_lists)
        check_memory = growth_guard()
        batches = answer(frame, query, query.control.started(), delivery)
        try:
            for batch in batches:
                check_memory()
                part = named(batch if n_rows is None else batch.head(n_rows), keys.values())
                if n_rows is not None and (n_rows := n_rows - part.height) == 0:
                    batches.close()  # now, since Polars may keep this generator long after
                if predicate is not None:
                    part = part.filter(predicate)
                yield part if columns is None else part.select(columns)
        except SearchStopped as stopped:
            raise SearchStopped(str(stopped)) from None
        finally:
            # Polars acts on a Ctrl-C itself, and drops this generator before Python has seen it.
            try:
                batches.close()
            except KeyboardInterrupt:
                batches.close()

    # A pure source that a plan uses twice runs once, so both uses see the rows in one order.
    scan = register_io_source(
        source, schema={keys[n]: schema[n] for n in schema}, is_pure=True, explain_name=query.noun
    )
    return scan.rename({key: name for name, key in keys.items()})
