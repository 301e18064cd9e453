"""Running a query: to a DataFrame, to a streaming LazyFrame, or one shard at a time."""

from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain

import polars as pl
from polars.io.plugins import register_io_source

from polars_tensor.core.control import Control
from polars_tensor.core.errors import SearchStopped
from polars_tensor.core.frames import collect_columns
from polars_tensor.core.memory import result_budget
from polars_tensor.core.model import Frame
from polars_tensor.core.names import keys_of, named
from polars_tensor.engine.progress import progress_bar
from polars_tensor.engine.query import Query
from polars_tensor.kernel.native import Handle
from polars_tensor.kernel.problem import Problem, check_outcome
from polars_tensor.kernel.search import Search, Status, Task


def run(frame: Frame, query: Query) -> Frame:
    """Answer a DataFrame now, in one fixed order, or a LazyFrame when it is collected."""
    query.notice_parameters()
    if isinstance(frame, pl.LazyFrame):
        return _scan(frame, query)
    found = _collect(frame, query, query.control.started())
    if found.is_empty():
        query.notice_no_rows()
    return found


def prepare(frame: pl.DataFrame | pl.LazyFrame, query: Query, control: Control) -> Problem:
    """Read the columns that the query needs, and encode them."""
    return query.prepare(collect_columns(frame, query.layout.columns), control)


@dataclass(frozen=True)
class Outcome:
    """What a shard brings back."""

    #: The rows found, if any, in one fixed order.
    rows: pl.DataFrame | None
    leftovers: Sequence[Task]
    work: int
    #: The part of the work that went into reaching the tasks' subtrees.
    lead_in: int

    @property
    def n_bytes(self) -> int:
        return 0 if self.rows is None else int(self.rows.estimated_size())


def run_shard(
    problem: Problem, opened: Handle, tasks: Sequence[Task], budget: int, control: Control
) -> Outcome:
    """Run tasks on one thread for about `budget` units of work, each near a nanosecond.

    The rows of a selective problem are candidates: `select` from all shards' rows, then `finish`.
    """
    with Search(
        opened, control, ordered=True, id_bytes=problem.id_bytes, tasks=tasks, budget=budget
    ) as search:
        parts = [problem.decode(batch) for batch in search.batches() if batch.n_rows]
        check_outcome(search, control, problem.error)
        rows = problem.select(pl.concat(parts)) if parts else None
        return Outcome(rows, search.leftovers(), search.work, search.lead_in)


def stream(
    problem: Problem, query: Query, control: Control, best: "Selection | None" = None
) -> Generator[pl.DataFrame, None, None]:
    """Yield the answer in parts, in any order, with an empty one at least every 50 ms.

    A selective problem's candidates gather in `best`, and are yielded only once they are final.
    """
    empty = pl.DataFrame(schema=query.schema)
    best = best or Selection(problem)
    control = replace(control, threads=min(control.threads, problem.useful_threads))
    with Search(problem.open(), control) as search, progress_bar(control, query.noun) as show:
        for batch in search.batches():
            show(search.share_done, search.n_found)
            if batch.n_rows and problem.selective:
                best.add(problem.decode(batch))
            yield problem.decode(batch) if batch.n_rows and not problem.selective else empty
        check_outcome(search, control, problem.error)
    yield from best.rows()


class Selection:
    """The best candidates so far. Selecting only when they have doubled keeps the cost linear."""

    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self._parts: list[pl.DataFrame] = []
        self._unselected = 0

    def add(self, candidates: pl.DataFrame) -> None:
        self._parts.append(candidates)
        self._unselected += candidates.height
        if self._unselected > max(self._parts[0].height, 50_000):
            self._parts = [self._problem.select(pl.concat(self._parts)).rechunk()]
            self._unselected = 0
            # The rows may double before the next look, and selecting copies them.
            if 4 * self._parts[0].estimated_size() > result_budget():
                raise SearchStopped("the best rows would not fit in memory; ask for fewer")

    def candidates(self) -> pl.DataFrame | None:
        return self._problem.select(pl.concat(self._parts)) if self._parts else None

    def rows(self) -> Iterator[pl.DataFrame]:
        if (candidates := self.candidates()) is not None:
            yield self._problem.finish(candidates)


def _collect(frame: pl.DataFrame, query: Query, control: Control) -> pl.DataFrame:
    parts: Iterator[pl.DataFrame] = iter(())

    def found() -> pl.DataFrame:
        return pl.concat([part for part in parts if part.height] or [query.schema.to_frame()])

    try:
        problem = prepare(frame, query, control)
        if problem.selective:
            best = Selection(problem)
            parts = best.rows()  # the best so far, should the search stop
            parts = iter([part for part in stream(problem, query, control, best) if part.height])
        else:
            search = Search(problem.open(), control, ordered=True, id_bytes=problem.id_bytes)
            parts = _ordered_parts(search, problem, query, control)
            next(parts)
            check_outcome(search, control, problem.error)
    except SearchStopped as stopped:
        raise SearchStopped(str(stopped), found) from None
    return found()


def _ordered_parts(
    search: Search, problem: Problem, query: Query, control: Control
) -> Iterator[pl.DataFrame]:
    """Yield an empty frame once the search has ended, and then its rows."""
    with search:
        batches = search.batches()
        with progress_bar(control, query.noun) as show:
            while search.status == Status.RUNNING:
                batch = next(batches)
                show(search.share_done, search.n_found)
        yield pl.DataFrame()
        yield from (problem.decode(each) for each in chain([batch], batches) if each.n_rows)
        if search.status == Status.NO_MEMORY:  # rows were lost while they were handed over
            raise MemoryError("the kernel ran out of memory")


def _scan(frame: pl.LazyFrame, query: Query) -> pl.LazyFrame:
    names = {key: name for name, key in keys_of(query.schema).items()}

    def source(
        columns: list[str] | None, predicate: pl.Expr | None, n_rows: int | None, _: int | None
    ) -> Iterator[pl.DataFrame]:
        started = query.control.started()
        batches = stream(prepare(frame, query, started), query, started)
        try:
            for batch in batches:
                part = named(batch if n_rows is None else batch.head(n_rows), names)
                if n_rows is not None and (n_rows := n_rows - part.height) == 0:
                    batches.close()  # now, since Polars may keep this generator long after
                if predicate is not None:
                    part = part.filter(predicate)
                yield part if columns is None else part.select(columns)
        finally:
            # Polars acts on a Ctrl-C itself, and drops this generator before Python has seen it.
            try:
                batches.close()
            except KeyboardInterrupt:
                batches.close()

    schema = dict(zip(names, query.schema.dtypes(), strict=True))
    return register_io_source(source, schema=schema, explain_name=query.noun).rename(names)
