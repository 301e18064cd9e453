"""One query, from a frame to a file or to a resumable folder."""

import os
import time
from collections.abc import Generator, Iterator
from concurrent.futures import BrokenExecutor, Executor
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from polars_tensor.core.control import Control
from polars_tensor.core.errors import SearchStopped
from polars_tensor.core.frames import collect_columns
from polars_tensor.engine.best import Selection
from polars_tensor.engine.loading import prepare
from polars_tensor.engine.query import Query
from polars_tensor.engine.segments import answer
from polars_tensor.files.writers import Batches, output_path, write_file
from polars_tensor.jobs.driver import drive
from polars_tensor.jobs.executors import checked_executor, hire
from polars_tensor.jobs.folder import Folder, claim, finished_manifest
from polars_tensor.jobs.identity import describe_query, digest, file_metadata
from polars_tensor.jobs.manifest import Manifest
from polars_tensor.jobs.shards import Plan
from polars_tensor.jobs.stopping import run_sheltered
from polars_tensor.kernel.problem import Problem

PART_BYTES = 128 << 20  # in memory
# A commit comes after a tenth of the time so far, within these bounds: a crash then costs a tenth
# at most, and a day's search for rare rows makes a few hundred parts.
LEAST_COMMIT_SECONDS = 0.25
MOST_COMMIT_SECONDS = 300


def sink(
    frame: pl.DataFrame | pl.LazyFrame,
    path: str | os.PathLike[str],
    query: Query,
    executor: Executor | None,
) -> None:
    """Write the query's whole answer to `path`, or raise and leave that be."""
    job = _Job(frame, output_path(path), query, checked_executor(executor))
    query.notice_parameters()
    try:
        if not run_sheltered(job.to_file if job.path.suffix else job.to_folder, query.control):
            query.notice_no_rows()
    except SearchStopped as stopped:
        raise SearchStopped(str(stopped)) from None


@dataclass(frozen=True)
class _Job:
    frame: pl.DataFrame | pl.LazyFrame
    path: Path
    query: Query
    executor: Executor | None

    def to_file(self, control: Control) -> int:
        if self.executor is None:
            batches = answer(self.frame, self.query, control)
        else:
            batches = self._from_shards(prepare(self.frame, self.query, control), control)
        metadata = file_metadata(describe_query(self.query))
        return write_file(self.path, self.query.result_schema, batches, metadata)

    def _from_shards(self, problem: Problem, control: Control) -> Batches:
        empty = pl.DataFrame(schema=self.query.schema)
        best = Selection(problem)
        with closing(self._shards(problem, Plan(), control)) as shards:
            for rows in shards:
                if rows is not None and problem.selective:
                    best.add(rows)
                yield empty if rows is None or problem.selective else rows
        yield from best.rows()

    def to_folder(self, control: Control) -> int:
        finished_manifest(self.path)  # refuses a taken path before any data is read
        data = collect_columns(self.frame, self.query.layout.columns)
        schema = [f"{name}: {_shape(dtype)}" for name, dtype in self.query.schema.items()]
        wanted = Manifest(describe_query(self.query), schema, digest(data, self.query.value))
        with claim(self.path, wanted) as folder:
            if isinstance(folder, Manifest):
                return folder.n_rows
            if folder.manifest.plan.queue:
                problem = self.query.prepare(data, control)
                del data
                self._fill(folder, problem, control)
            folder.publish(self.path, self.query.schema)
            return folder.manifest.n_rows

    def _fill(self, folder: Folder, problem: Problem, control: Control) -> None:
        plan = folder.manifest.plan
        harvest = _Harvest(folder, problem)
        folder.commit()
        with closing(self._shards(problem, plan, control, folder.manifest.n_rows)) as shards:
            for rows in _saving_if_stopped(shards, harvest):
                harvest.add(rows)
        harvest.finish(self.query.schema)

    def _shards(
        self, problem: Problem, plan: Plan, control: Control, n_found: int = 0
    ) -> Generator[pl.DataFrame | None, None, None]:
        try:
            with hire(self.executor, problem, control, self.path) as crew:
                yield from drive(plan, crew, control, self.query.noun, n_found)
        except BrokenExecutor as error:
            raise SearchStopped(f"the executor broke down: {error}") from error


class _Harvest:
    """The rows of the shards that have left the plan since the last commit."""

    def __init__(self, folder: Folder, problem: Problem) -> None:
        self.folder = folder
        self._plan = folder.manifest.plan
        self._rows: list[pl.DataFrame] = []
        self._n_bytes = 0.0
        self._best = Selection(problem) if problem.selective else None
        if self._best and (saved := folder.candidates()) is not None:
            self._best.add(saved)
        self._started = self._committed_at = time.monotonic()
        self._n_committed = self._plan.n_done

    def add(self, rows: pl.DataFrame | None) -> None:
        if rows is not None and self._best:
            self._best.add(rows)
        elif rows is not None and rows.height:
            self._rows.append(rows)
            self._n_bytes += rows.estimated_size()
        now = time.monotonic()
        interval = min(max((now - self._started) / 10, LEAST_COMMIT_SECONDS), MOST_COMMIT_SECONDS)
        # The commit that empties the queue is left to `finish`, since it must hold the last rows.
        if self._plan.queue and (self._n_bytes > PART_BYTES or now > self._committed_at + interval):
            self.commit()

    def commit(self) -> None:
        if self._plan.n_done == self._n_committed:
            return
        if self._best and (candidates := self._best.candidates()) is not None:
            self.folder.commit_candidates(candidates)
        else:
            self.folder.commit(pl.concat(self._rows) if self._rows else None)
        self._rows, self._n_bytes = [], 0
        self._committed_at, self._n_committed = time.monotonic(), self._plan.n_done

    def finish(self, schema: pl.Schema) -> None:
        rows = list(self._best.rows()) if self._best else self._rows
        if not rows and not self.folder.manifest.parts:  # other readers skip the manifest's file
            rows = [pl.DataFrame(schema=schema)]
        self.folder.manifest.candidates = None
        self.folder.commit(pl.concat(rows) if rows else None)


def _saving_if_stopped(
    shards: Iterator[pl.DataFrame | None], harvest: _Harvest
) -> Iterator[pl.DataFrame | None]:
    """Keep what was found when the search stops. Only then are plan and rows surely in step."""
    try:
        yield from shards
    except SearchStopped as stopped:
        harvest.commit()
        raise SearchStopped(
            f"{stopped}; the same call resumes from {harvest.folder.partial}"
        ) from stopped


def _shape(dtype: object) -> str:
    """A dtype's outline. The digest of the data has the rest."""
    if isinstance(dtype, pl.List):
        return f"List({_shape(dtype.inner)})"
    if isinstance(dtype, pl.Struct):
        return f"Struct({', '.join(field.name for field in dtype.fields)})"
    return str(dtype).partition("(")[0]
