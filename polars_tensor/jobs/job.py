"""One query, from a frame to a file or to a resumable folder."""

import os
import threading
from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import polars as pl
from polars.io.plugins import register_io_source

from polars_tensor.core.control import Control
from polars_tensor.core.errors import SearchStopped
from polars_tensor.core.names import key, keys, named
from polars_tensor.core.parameters import require_choice
from polars_tensor.core.spelling import either
from polars_tensor.engine.loading import segments
from polars_tensor.engine.query import Query
from polars_tensor.engine.run import SORTED_BYTES
from polars_tensor.engine.segments import answer
from polars_tensor.engine.stopping import run_sheltered
from polars_tensor.engine.streaming import Delivery
from polars_tensor.jobs.checkpoints import Checkpoints
from polars_tensor.jobs.executors import Workers, require_executor
from polars_tensor.jobs.folder import claim
from polars_tensor.jobs.identity import DigestedInput, describe_query
from polars_tensor.jobs.manifest import Manifest
from polars_tensor.jobs.sharded import ShardedSearch
from polars_tensor.jobs.shards import Plan
from polars_tensor.publishing.drafts import FINISHED
from polars_tensor.publishing.metadata import file_metadata
from polars_tensor.publishing.outputs import Output, is_folder, output_path, require_replaceable
from polars_tensor.publishing.sink import publish_file


def sink(
    frame: pl.DataFrame | pl.LazyFrame,
    path: str | os.PathLike[str],
    query: Query,
    executor: "Workers | None",
    overwrite: bool = False,
) -> None:
    """Write the query's whole answer to `path`, or raise and leave that be."""
    require_choice("overwrite", overwrite, (True, False))
    require_executor(executor)
    job = _Job(frame, output_path(path), query, executor, overwrite)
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
    executor: "Workers | None"
    overwrite: bool

    def to_file(self, control: Control) -> int:
        query, metadata = self.query, file_metadata(describe_query(self.query, control))
        batches: Generator[pl.DataFrame | None, None, None]
        if self.executor is None:
            batches = answer(self.frame, query, control, Delivery(True, SORTED_BYTES))
        else:
            search = ShardedSearch(query, control, Plan(), None)
            each = segments(self.frame, query, control, thin=True)
            batches = search.rows(each, self.executor, 0 if query.segmenting else 1, 0)
        with closing(_BatchSource(batches, query.result_schema)) as source:
            publish_file(source.scan(), self.path, metadata, self.overwrite, control.stop)
        return source.n_rows

    def to_folder(self, control: Control) -> int:
        path, query, schema = Path(self.path), self.query, self.query.result_schema
        if not (path / FINISHED).exists():
            require_replaceable(path, schema, self.overwrite)  # before any data is read
        with closing(DigestedInput(self.frame, query, control)) as data:
            columns = [f"{name}: {_outline(dtype)}" for name, dtype in query.schema.items()]
            wanted = Manifest(describe_query(query, control), columns, data.digest)
            wanted.data_as_of_0_1 = data.digest_as_of_0_1
            with claim(path, wanted, self.overwrite) as claimed:
                if isinstance(claimed, Manifest):
                    return claimed.n_rows
                require_replaceable(path, schema, self.overwrite)
                saved = Checkpoints(*claimed)
                if saved.manifest.plan.queue:
                    self._search(saved, data, control)
                files = saved.finish(schema.to_frame())
                require_replaceable(path, schema, self.overwrite)  # the search may have been long
                saved.draft.publish(files)
                return saved.manifest.n_rows

    def _search(self, saved: Checkpoints, data: DigestedInput, control: Control) -> None:
        search = ShardedSearch(self.query, control, saved.manifest.plan, saved.candidates())
        found = search.rows(data.segments(), self.executor, data.n_segments, saved.manifest.n_rows)
        try:
            with closing(found):
                for rows in found:
                    saved.add(rows)
                    if saved.can_commit() and saved.is_due():
                        saved.commit(search.candidates())
        except SearchStopped as stopped:  # after any other error, plan and rows may be out of step
            if saved.can_commit():
                saved.commit(search.candidates())
            again = f"the same {either('call', 'command')} resumes from {saved.draft.folder}"
            raise SearchStopped(f"{stopped}; {again}") from stopped


class _BatchSource:
    """Batches that Polars pulls from threads of its own, and that we can still close on time."""

    def __init__(self, batches: Generator[pl.DataFrame | None, None, None], schema: pl.Schema):
        self._batches, self._schema, self._lock = batches, schema, threading.Lock()
        self._error: BaseException | None = None
        self.n_rows = 0

    def scan(self) -> pl.LazyFrame:
        schema = {key(name): dtype for name, dtype in self._schema.items()}
        # A sink takes all rows and columns, so there is nothing pushed down to apply.
        rows = register_io_source(lambda *_: self._pull(), schema=schema)
        return rows.rename({key(name): name for name in self._schema})

    def _pull(self) -> Iterator[pl.DataFrame]:
        while True:
            with self._lock:
                try:
                    batch = next(self._batches)
                except StopIteration:
                    return
                except BaseException as error:
                    self._error = error
                    raise RuntimeError("the rows stopped coming") from None
            batch = self._schema.to_frame() if batch is None else batch
            self.n_rows += batch.height
            yield named(batch, keys(self._schema))

    def close(self) -> None:
        """Stop the search, and raise its error if it had one: Polars may have passed on another."""
        with self._lock:
            self._batches.close()
        if self._error:
            raise self._error from self._error.__cause__


def _outline(dtype: object) -> str:
    """A dtype without its parameters. The digest of the data has those."""
    if isinstance(dtype, pl.List):
        return f"List({_outline(dtype.inner)})"
    if isinstance(dtype, pl.Struct):
        return f"Struct({', '.join(field.name for field in dtype.fields)})"
    return str(dtype).partition("(")[0]
