"""One query, from a frame to a file or to a resumable folder."""

import os
import time
from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from polars_tensor.core.control import Control
from polars_tensor.core.errors import SearchStopped
from polars_tensor.core.parameters import require_choice
from polars_tensor.core.spelling import either
from polars_tensor.engine.loading import segments
from polars_tensor.engine.query import Query
from polars_tensor.engine.run import SORTED_BYTES
from polars_tensor.engine.segments import answer
from polars_tensor.engine.streaming import Delivery
from polars_tensor.files.writers import Batches, Output, is_folder, output_path, write_file
from polars_tensor.jobs import drafts
from polars_tensor.jobs.executors import checked_executor
from polars_tensor.jobs.folder import Folder, claim
from polars_tensor.jobs.identity import DigestedInput, describe_query, file_metadata
from polars_tensor.jobs.inputs import forbid_own_input
from polars_tensor.jobs.manifest import Manifest
from polars_tensor.jobs.sharded import ShardedSearch
from polars_tensor.jobs.shards import Plan
from polars_tensor.jobs.stopping import run_sheltered

# A commit comes after a tenth of the time so far, within these bounds: a crash then costs a tenth
# at most, and a day's search for rare rows makes a few hundred parts.
LEAST_COMMIT_SECONDS = 0.25
MOST_COMMIT_SECONDS = 300


def sink(
    frame: pl.DataFrame | pl.LazyFrame,
    path: str | os.PathLike[str],
    query: Query,
    executor: Executor | None,
    overwrite: bool = False,
) -> None:
    """Write the query's whole answer to `path`, or raise and leave that be."""
    require_choice("overwrite", overwrite, (True, False))
    job = _Job(frame, output_path(path), query, checked_executor(executor), overwrite)
    forbid_own_input(job.path, frame, query)
    query.notice_parameters()
    try:
        if not run_sheltered(job.to_folder if is_folder(job.path) else job.to_file, query.control):
            query.notice_no_rows()
    except SearchStopped as stopped:
        raise SearchStopped(str(stopped)) from None


@dataclass(frozen=True)
class _Job:
    frame: pl.DataFrame | pl.LazyFrame
    path: Output
    query: Query
    executor: Executor | None
    overwrite: bool

    def to_file(self, control: Control) -> int:
        metadata = file_metadata(describe_query(self.query, control))
        if self.executor is None:
            batches = answer(self.frame, self.query, control, Delivery(True, SORTED_BYTES))
        else:
            batches = self._from_shards(control)
        return write_file(self.path, self.query.result_schema, batches, metadata)

    def _from_shards(self, control: Control) -> Batches:
        query, empty = self.query, self.query.result_schema.to_frame()
        search = ShardedSearch(query, control, Plan())
        each = segments(self.frame, query, control, thin=True)
        found = search.rows(each, self.executor, not query.per)
        with closing(found):
            yield from (empty if rows is None else rows for rows in found)

    def to_folder(self, control: Control) -> int:
        path, query = Path(self.path), self.query
        if not (path / drafts.MANIFEST).exists():
            drafts.require_replaceable(path)  # before any data is read
        data = DigestedInput(self.frame, query, control)
        schema = [f"{name}: {_shape(dtype)}" for name, dtype in query.schema.items()]
        wanted = Manifest(describe_query(query, control), schema, data.digest)
        wanted.data_as_released = data.digest_as_released
        with claim(path, wanted, query.result_schema, self.overwrite) as folder:
            if isinstance(folder, Manifest):
                return folder.n_rows
            if folder.manifest.plan.queue:
                self._fill(folder, data, control)
            folder.publish()
            return folder.manifest.n_rows

    def _fill(self, folder: Folder, data: DigestedInput, control: Control) -> None:
        manifest = folder.manifest
        search = ShardedSearch(self.query, control, manifest.plan, folder.candidates())
        harvest = _Harvest(folder, search)
        found = search.rows(data.segments(), self.executor, data.n_segments, manifest.n_rows)
        with closing(found):
            for rows in _saving_if_stopped(found, harvest):
                harvest.add(rows)
        harvest.finish(self.query.result_schema)


class _Harvest:
    """The rows of the shards that have left the plan since the last commit."""

    def __init__(self, folder: Folder, search: ShardedSearch) -> None:
        self.folder = folder
        self._search = search
        self._plan = folder.manifest.plan
        self._rows: list[pl.DataFrame] = []
        self._n_bytes = 0.0
        self._started = self._committed_at = time.monotonic()
        self._n_committed = self._plan.n_done

    def add(self, rows: pl.DataFrame | None) -> None:
        if rows is not None and rows.height:
            self._rows.append(rows)
            self._n_bytes += rows.estimated_size()
        now = time.monotonic()
        interval = min(max((now - self._started) / 10, LEAST_COMMIT_SECONDS), MOST_COMMIT_SECONDS)
        if self._n_bytes > drafts.PART_BYTES or now > self._committed_at + interval:
            self.commit()

    def commit(self) -> None:
        # With no shards left, a segment has stopped just short of giving its last rows.
        if self._plan.n_done == self._n_committed or not self._plan.queue:
            return
        self.folder.commit(pl.concat(self._rows) if self._rows else None, self._search.candidates())
        self._rows, self._n_bytes = [], 0
        self._committed_at, self._n_committed = time.monotonic(), self._plan.n_done

    def finish(self, schema: pl.Schema) -> None:
        if not self._rows and not self.folder.manifest.parts:  # readers may skip the manifest
            self._rows = [schema.to_frame()]
        self._plan.queue.clear()
        self.folder.commit(pl.concat(self._rows) if self._rows else None)


def _saving_if_stopped(
    found: Iterator[pl.DataFrame | None], harvest: _Harvest
) -> Iterator[pl.DataFrame | None]:
    """Keep what was found when the search stops. Only then are plan and rows surely in step."""
    try:
        yield from found
    except SearchStopped as stopped:
        harvest.commit()
        raise SearchStopped(
            f"{stopped}; the same {either('call', 'command')} resumes from "
            f"{harvest.folder.draft.holder}"
        ) from stopped


def _shape(dtype: object) -> str:
    """A dtype's outline. The digest of the data has the rest."""
    if isinstance(dtype, pl.List):
        return f"List({_shape(dtype.inner)})"
    if isinstance(dtype, pl.Struct):
        return f"Struct({', '.join(field.name for field in dtype.fields)})"
    return str(dtype).partition("(")[0]
