"""A query's segments, one after another, on a pool of workers.

Tiny segments are mined here, in one search, where the miner can do that. Other small ones travel in
bundles, ahead of their turn, and most end in their first shard. One that does not, or that is
large, is cut into shards when its turn comes.
"""

import time
from collections import deque
from collections.abc import Generator, Iterator
from concurrent.futures import BrokenExecutor, Executor, Future, wait
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import islice

import polars as pl

from polars_tensor.core.control import POLL_SECONDS, Control
from polars_tensor.core.errors import SearchStopped, TensorError
from polars_tensor.engine.best import Selection
from polars_tensor.engine.loading import Segment
from polars_tensor.engine.progress import progress_bar
from polars_tensor.engine.query import Query
from polars_tensor.engine.segments import merged, runs, where_in
from polars_tensor.engine.shard import Outcome
from polars_tensor.engine.streaming import Delivery, stream
from polars_tensor.jobs import shards
from polars_tensor.jobs.driver import drive
from polars_tensor.jobs.executors import Pool, hire, result_of
from polars_tensor.kernel.problem import Problem

BUNDLE_ROWS = 100_000  # whose encoding is small enough to travel with a call
BUNDLE_SEGMENTS = 128  # enough to hide the cost of a call
_SHOW_SECONDS = 0.2

Rows = Generator[pl.DataFrame | None, None, None]


@dataclass
class _Prepared:
    labels: pl.DataFrame
    problem: Problem
    n_rows: int
    travels: bool
    first_shard: Outcome | None = None


@dataclass
class _Merged:
    rows: pl.DataFrame
    n_segments: int


class ShardedSearch:
    """Carries a plan on. `candidates` are the best rows so far of the plan's segment."""

    def __init__(
        self,
        query: Query,
        control: Control,
        plan: shards.Plan,
        candidates: pl.DataFrame | None = None,
    ) -> None:
        self._query, self._control, self._plan = query, control, plan
        self._saved = candidates
        self._best: Selection | None = None

    def candidates(self) -> pl.DataFrame | None:
        return self._best.candidates() if self._best else self._saved

    def rows(
        self,
        segments: Iterator[Segment],
        executor: Executor | None,
        n_segments: int = 0,
        n_found: int = 0,
    ) -> Rows:
        """Yield the result's rows, or None at least every 50 ms of the search.

        At each yield, the plan holds exactly the shards whose rows have not been yielded.
        """
        plan, control, show_at = self._plan, self._control, 0.0
        try:
            with hire(executor, control) as pool, progress_bar(control, self._query.noun) as show:
                for each in _ahead(self._prepared(segments), pool):
                    for rows in self._rows_of(each, pool):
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

    def _prepared(self, segments: Iterator[Segment]) -> Iterator[_Prepared | _Merged]:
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
                travels = bool(labels.width) and n_rows <= BUNDLE_ROWS and _can_shard(problem)
                yield _Prepared(labels, problem, n_rows, travels and not is_begun)
                is_begun = False

    def _rows_of(self, each: _Prepared | _Merged | None, pool: Pool) -> Rows:
        if isinstance(each, _Prepared):
            yield from self._segment(each, pool)
            return
        if each:
            self._plan.advance(Outcome(None, (), 0, 0))
            self._plan.next_segment(each.n_segments)
        yield each.rows if each else None

    def _segment(self, segment: _Prepared, pool: Pool) -> Rows:
        problem, rows = segment.problem, None
        self._best = Selection(problem) if problem.selective and _can_shard(problem) else None
        if self._best and self._saved is not None:
            self._best.add(self._saved)
        self._saved = None
        with _naming(segment.labels):
            for rows in self._found(segment, pool):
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

    def _found(self, segment: _Prepared, pool: Pool) -> Rows:
        problem, plan = segment.problem, self._plan
        if not _can_shard(problem):
            parts = []
            control = replace(self._control, progress=False)
            for part in stream(problem, self._query, control, Delivery(ordered=True)):
                parts += [part] * bool(part.height)
                yield None
            segment.first_shard = Outcome(pl.concat(parts) if parts else None, (), 0, 0)
        if segment.first_shard:
            plan.advance(segment.first_shard)
            yield segment.first_shard.rows
        if plan.queue:
            with pool.crew(problem) as crew:
                yield from drive(plan, pool, crew)

    def _labelled(self, rows: pl.DataFrame | None, segment: _Prepared) -> pl.DataFrame | None:
        return None if rows is None else self._query.result(rows, segment.labels)


@contextmanager
def _naming(labels: pl.DataFrame) -> Iterator[None]:
    try:
        yield
    except TensorError as error:
        raise TensorError(f"{where_in(labels)}{error}") from error.__cause__


def _can_shard(problem: Problem) -> bool:
    return getattr(problem, "shardable", True)


def _ahead(
    segments: Iterator[_Prepared | _Merged], pool: Pool
) -> Iterator[_Prepared | _Merged | None]:
    """The segments in order, those that travel with their first shard; or None while it runs."""
    waiting: deque[tuple[list[_Prepared], Future[list[Outcome]]]] = deque()
    size, staying = 1, None

    def start(bundle: list[_Prepared]) -> tuple[list[_Prepared], Future[list[Outcome]]]:
        return bundle, pool.open_segments([each.problem for each in bundle], shards.SEGMENT_BUDGET)

    while True:
        # Nothing is prepared beyond what stays here, since that may be large.
        while len(waiting) < pool.window() and not staying:
            bundle, staying = _next_bundle(segments, size)
            if not bundle:
                break
            waiting.append(start(bundle))
        if not waiting:
            if not staying:
                return
            yield staying
            staying = None
        elif not wait([waiting[0][1]], POLL_SECONDS).done and not waiting[0][1].cancelled():
            yield None
        else:
            bundle, future = waiting.popleft()
            outcomes = result_of(future)
            bundle, rest = bundle[: len(outcomes)], bundle[len(outcomes) :]
            waiting.extendleft([start(rest)] if rest else [])
            size = len(bundle) if rest else min(max(size, 2 * len(bundle)), BUNDLE_SEGMENTS)
            for each, outcome in zip(bundle, outcomes, strict=True):
                each.first_shard = outcome
                yield each


def _next_bundle(
    segments: Iterator[_Prepared | _Merged], size: int
) -> tuple[list[_Prepared], _Prepared | _Merged | None]:
    """Up to `size` segments that travel, and the one that does not, if such a one ends them."""
    bundle: list[_Prepared] = []
    n_rows = 0
    for each in islice(segments, size):
        if isinstance(each, _Merged) or not each.travels:
            return bundle, each
        bundle.append(each)
        if (n_rows := n_rows + each.n_rows) > BUNDLE_ROWS:
            break
    return bundle, None
