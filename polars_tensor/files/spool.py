"""Parsed rows, kept to be read again: in memory while they are few, then in a temporary file."""

import io
import tempfile
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

import polars as pl
from polars.io.plugins import register_io_source

from polars_tensor.core.names import key, keys, named

MEMORY_BYTES = 128 << 20
LEAST_ROWS = 10_000  # in a batch, since each costs some calls in every pass
_CELL_BYTES = 16  # a string's view, which Polars' estimate of a size leaves out


class Spool:
    """Batches with the same columns. The file has no name, so not even a kill leaves it behind."""

    def __init__(self, batches: Iterable[pl.DataFrame], check: Callable[[], None]) -> None:
        self.check = check
        self._held: list[pl.DataFrame] = []
        self._spans: list[tuple[int, int]] = []
        self._lock = threading.Lock()
        n_bytes = 0.0
        for batch in _gathered(batches):
            check()
            if not self._held:
                self.schema = batch.schema
            rows = named(batch, keys(batch.columns))
            n_bytes += rows.estimated_size() + _CELL_BYTES * rows.width * rows.height
            if n_bytes <= MEMORY_BYTES or not self._held:
                self._held.append(rows)
            else:
                self._write(rows)

    def _write(self, rows: pl.DataFrame) -> None:
        if not self._spans:
            self._file = tempfile.TemporaryFile(prefix="polars-tensor-")  # noqa: SIM115
            weakref.finalize(self, self._file.close)
        packed = rows.write_ipc(None, compression="lz4").getbuffer()
        self._spans.append((self._file.tell(), len(packed)))
        self._file.write(packed)

    def _keyed(self, columns: Sequence[str]) -> Iterator[pl.DataFrame]:
        yield from (rows[columns] for rows in self._held)
        for start, length in self._spans:
            with self._lock:
                self._file.seek(start)
                packed = self._file.read(length)
            yield pl.read_ipc(io.BytesIO(packed), columns=list(columns))

    def batches(self, names: Sequence[str] | None = None) -> Iterator[pl.DataFrame]:
        names = self.schema.names() if names is None else names
        for rows in self._keyed(keys(names)):
            self.check()
            yield named(rows, names)

    def lazy(self, origins: Sequence[Path]) -> pl.LazyFrame:
        """A plan that keeps the spool for as long as it lives."""
        schema = {key(name): dtype for name, dtype in self.schema.items()}

        def source(
            columns: list[str] | None, predicate: pl.Expr | None, n_rows: int | None, _: object
        ) -> Iterator[pl.DataFrame]:
            _ = origins  # a sink looks for them here, so as not to write over its own input
            for rows in self._keyed(columns or list(schema)):
                rows = rows.slice(0, n_rows)
                yield rows if predicate is None else rows.filter(predicate)
                if n_rows is not None and (n_rows := n_rows - rows.height) == 0:
                    return

        scan = register_io_source(source, schema=schema, is_pure=True, explain_name="text")
        return scan.rename({key(name): name for name in self.schema})


def _gathered(batches: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    waiting, n_rows = [], 0
    for batch in batches:
        waiting.append(batch)
        if (n_rows := n_rows + batch.height) >= LEAST_ROWS:
            yield pl.concat(waiting)
            waiting, n_rows = [], 0
    if waiting:
        yield pl.concat(waiting).rechunk()
