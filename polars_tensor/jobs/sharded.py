"""A query's segments, one after another, on a pool of workers.

Tiny segments are mined here, in one search, where the miner can do that. Other small ones send
their first shard ahead of their turn, and most end in it. One that does not, or that is large, is
cut into shards when its turn comes.
"""

import time
from collections import deque
from collections.abc import Generator, Iterator
from concurrent.futures import BrokenExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice

import polars as pl

from polars_tensor.core.control import Control
from polars_tensor.core.errors import SearchStopped, TensorError
from polars_tensor.engine.best import Selection
from polars_tensor.engine.loading import Segment
from polars_tensor.engine.progress import progress_bar
from polars_tensor.engine.query import Query
from polars_tensor.engine.segments import merged, runs, where_in
from polars_tensor.engine.shard import Outcome
from polars_tensor.jobs import shards
from polars_tensor.jobs.executors import Workers, open_pool
from polars_tensor.jobs.pool import Call, Pool, Submit
from polars_tensor.kernel.problem import Problem
from polars_tensor.kernel.search import WHOLE_SEARCH

_SMALL_ROWS = 100_000  # so that a segment for each call under way fits in memory
_SHOW_SECONDS = 0.2

Rows = Generator[pl.DataFrame | None, None, None]


@dataclass
class _Prepared:
    labels: pl.DataFrame
    problem: Problem
    submit: Submit
    #: The calls for the first shards of the plan's queue, in its order.
    calls: deque[Call]


@dataclass
class _Merged:
    rows: pl.DataFrame
    n_segments: int


class ShardedSearch:
    """Carries a plan on. `candidates` are the best rows so far of the plan's segment."""

    def __init__(
        self, query: Query, control: Control, plan: shards.Plan, candidates: pl.DataFrame | None
    ) -> None:
        self._query, self._control, self._plan = query, control, plan
        self._saved = candidates
        self._best: Selection | None = None

    def candidates(self) -> pl.DataFrame | None:
        return self._best.candidates() if self._best else self._saved

    def rows(
        self, segments: Iterator[Segment], executor: "Workers | None", n_segments: int, n_found: int
    ) -> Rows:
        """Yield the result's rows, or None at least every 50 ms of the search.

        At each yield, the plan holds exactly the shards whose rows have not been yielded. The two
        counts are for the progress bar; `n_segments` is 0 if it is not known.
        """
        plan, control, noun, show_at = self._plan, self._control, self._query.noun, 0.0
        try:
            with open_pool(executor, control.threads) as pool, progress_bar(control, noun) as show:
                for segment in _read_ahead(self._prepared(segments, pool), pool):
                    for rows in self._rows_of(segment, pool):
                        n_found += 0 if rows is None else rows.height
                        yield rows
                        if control.seconds_left == 0:
                            raise control.timed_out(n_found)
                        if time.monotonic() > show_at:
                            done = plan.n_segments + plan.share_done
                            show(done / n_segments if n_segments else 0, n_found)
                            show_at = time.monotonic() + _SHOW_SECONDS
                show(1, n_found)
        except BrokenExecutor as error:
            raise SearchStopped(f"the executor broke down: {str(error).rstrip('.')}") from error

    def _prepared(self, segments: Iterator[Segment], pool: Pool) -> Iterator[_Prepared | _Merged]:
        """The segments that the plan has not finished. It may have begun the first of them."""
        query, control, is_begun = self._query, self._control, self._plan.within_segment
        for run in runs(islice(segments, self._plan.n_segments, None), bool(query.segmenting)):
            if len(run) > 1 and not is_begun and (rows := merged(run, query, control)) is not None:
                yield _Merged(rows, len(run))
                continue
            run.reverse()
            while run:
                labels, n_rows = run[-1].labels, run[-1].rows.height
                with _naming(labels):  # the rows may be large, so nothing holds them once encoded
                    problem = query.prepare_segment(labels, run.pop().rows, control)
                segment = _Prepared(labels, problem, pool.share(problem), deque())
                if query.segmenting and n_rows <= _SMALL_ROWS and not is_begun:
                    first = shards.Shard(WHOLE_SEARCH, shards.SEGMENT_BUDGET)
                    segment.calls.append(pool.start(problem, segment.submit, first))
                yield segment
                is_begun = False

    def _rows_of(self, segment: _Prepared | _Merged, pool: Pool) -> Rows:
        if isinstance(segment, _Merged):
            self._plan.advance(Outcome(None, (), 0, 0))
            self._plan.next_segment(segment.n_segments)
            yield segment.rows
            return
        rows = None
        self._best = Selection(segment.problem) if segment.problem.selective else None
        if self._best and self._saved is not None:
            self._best.add(self._saved)
        self._saved = None
        with _naming(segment.labels):
            while self._plan.queue:
                rows = self._step(segment, pool)
                if self._best and rows is not None:
                    self._best.add(rows)
                    rows = None
                if self._plan.queue:
                    yield self._labelled(rows, segment)
            if self._best:
                rows, self._best = next(self._best.rows(), None), None
        # The last rows come with the step to the next segment, so no commit can fall between them.
        self._plan.next_segment()
        yield self._labelled(rows, segment)

    def _step(self, segment: _Prepared, pool: Pool) -> pl.DataFrame | None:
        """Keep the workers busy, and give the rows of the plan's first shard if it has ended."""
        calls, queue = segment.calls, self._plan.queue
        while not calls or (len(calls) < len(queue) and pool.has_room()):
            calls.append(pool.start(segment.problem, segment.submit, queue[len(calls)]))
        if (outcome := pool.take(calls[0])) is None:
            return None
        calls.popleft()
        self._plan.advance(outcome)
        return outcome.rows

    def _labelled(self, rows: pl.DataFrame | None, segment: _Prepared) -> pl.DataFrame | None:
        return None if rows is None else self._query.result(rows, segment.labels)


@contextmanager
def _naming(labels: pl.DataFrame) -> Iterator[None]:
    try:
        yield
    except TensorError as error:
        raise TensorError(f"{where_in(labels)}{error}") from error.__cause__


def _read_ahead(
    segments: Iterator[_Prepared | _Merged], pool: Pool
) -> Iterator[_Prepared | _Merged]:
    """The same segments, but small ones are prepared, and so started, before their turn."""
    waiting: deque[_Prepared | _Merged] = deque()
    for last in segments:
        waiting.append(last)
        is_small = isinstance(last, _Prepared) and bool(last.calls)
        while waiting and not (is_small and pool.has_room(len(waiting))):
            yield waiting.popleft()
    while waiting:
        yield waiting.popleft()
