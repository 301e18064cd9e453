"""A query's segments, one after another, on a pool of workers.

Small segments travel in bundles, ahead of their turn, and most end in their first shard. One that
does not, or that is large, is cut into shards when its turn comes.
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
from polars_tensor.engine.segments import where_in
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
                    for rows in [None] if each is None else self._segment(each, pool):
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
            raise SearchStopped(f"the executor broke down: {error}") from error

    def _prepared(self, segments: Iterator[Segment]) -> Iterator[_Prepared]:
        is_begun = self._plan.within_segment
        for segment in islice(segments, self._plan.n_segments, None):
            labels, n_rows = segment.labels, segment.rows.height
            with _naming(labels):
                problem = self._query.prepare_segment(labels, segment.rows, self._control)
            del segment  # the rows may be large, and are encoded by now
            is_small = bool(labels.width) and n_rows <= BUNDLE_ROWS
            yield _Prepared(
                labels, problem, n_rows, is_small and _can_shard(problem) and not is_begun
            )
            is_begun = False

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


def _ahead(segments: Iterator[_Prepared], pool: Pool) -> Iterator[_Prepared | None]:
    """The segments in order, those that travel with their first shard; or None while it runs."""
    waiting: deque[tuple[list[_Prepared], Future[list[Outcome]] | None]] = deque()
    size = 1

    def start(bundle: list[_Prepared]) -> tuple[list[_Prepared], Future[list[Outcome]]]:
        problems = [each.problem for each in bundle]
        return bundle, pool.open_segments(problems, shards.SEGMENT_BUDGET)

    while True:
        # Nothing is prepared beyond a segment that stays here, since that one may be large.
        while len(waiting) < pool.window() and (not waiting or waiting[-1][1]):
            bundle, staying = _next_bundle(segments, size)
            waiting.extend([start(bundle)] if bundle else [])
            waiting.extend([([staying], None)] if staying else [])
            if not bundle:
                break
        if not waiting:
            return
        bundle, future = waiting[0]
        if future and not future.done() and not wait([future], POLL_SECONDS).done:
            yield None
            continue
        waiting.popleft()
        if future:
            outcomes = result_of(future)
            bundle, rest = bundle[: len(outcomes)], bundle[len(outcomes) :]
            waiting.extendleft([start(rest)] if rest else [])
            size = len(bundle) if rest else min(max(size, 2 * len(bundle)), BUNDLE_SEGMENTS)
            for each, outcome in zip(bundle, outcomes, strict=True):
                each.first_shard = outcome
        yield from bundle


def _next_bundle(
    segments: Iterator[_Prepared], size: int
) -> tuple[list[_Prepared], _Prepared | None]:
    """Up to `size` segments that travel, and the one that does not, if such a one ends them."""
    bundle: list[_Prepared] = []
    n_rows = 0
    for each in islice(segments, size):
        if not each.travels:
            return bundle, each
        bundle.append(each)
        if (n_rows := n_rows + each.n_rows) > BUNDLE_ROWS:
            break
    return bundle, None
