"""Running one problem, and handing its rows over in parts."""

from collections.abc import Collection, Generator, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from itertools import chain

import polars as pl

from polars_tensor.core.control import Control
from polars_tensor.core.errors import SearchStopped
from polars_tensor.engine.best import Selection
from polars_tensor.engine.progress import progress_bar
from polars_tensor.engine.query import Query
from polars_tensor.kernel.problem import Problem, check_outcome
from polars_tensor.kernel.search import Batch, Search, Status

Parts = Generator[pl.DataFrame, None, None]


@dataclass(frozen=True)
class Delivery:
    """What the reader of a result needs. See `Search`."""

    ordered: bool = False
    stream_past: int = 0
    unread: Collection[int] = ()
    no_lists: bool = False


IN_ANY_ORDER = Delivery()


def stream(
    problem: Problem, query: Query, control: Control, delivery: Delivery = IN_ANY_ORDER
) -> Parts:
    """Yield the answer in parts, with an empty one at least every 50 ms.

    A search that stops raises `SearchStopped`, whose `partial` has the rows not yet yielded.
    """
    empty, best = query.schema.to_frame(), Selection(problem)
    control = replace(control, threads=min(control.threads, problem.useful_threads))
    # Choosing among candidates reads all their columns, and puts them in order.
    options = vars(IN_ANY_ORDER if problem.selective else delivery)
    with ExitStack() as stack, progress_bar(control, query.noun) as show:
        search = stack.enter_context(
            Search(problem.open(), control, id_bytes=problem.id_bytes, **options)
        )
        batches = search.batches()
        for batch in batches:
            show(search.share_done, search.n_found)
            if batch.n_rows and problem.selective:
                best.add(problem.decode(batch))
            elif search.status not in (Status.RUNNING, Status.DONE):
                batches = chain([batch], batches)
                break
            yield problem.decode(batch) if batch.n_rows and not problem.selective else empty
        try:
            check_outcome(search, control, problem.error)
        except SearchStopped as stopped:
            rest = best.rows()
            if options["ordered"]:  # its rows stay in the kernel until they are wanted
                rest = _decoded(problem, batches, stack.pop_all())
            raise type(stopped)(str(stopped), lambda: pl.concat([empty, *rest])) from None
    yield from best.rows()


def _decoded(
    problem: Problem, batches: Iterator[Batch], search: ExitStack
) -> Iterator[pl.DataFrame]:
    with search:
        yield from (problem.decode(batch) for batch in batches if batch.n_rows)
