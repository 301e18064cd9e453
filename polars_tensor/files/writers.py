"""A stream of result rows to one Parquet, CSV or JSON Lines file."""

import os
import threading
from collections.abc import Generator, Iterator, Mapping
from contextlib import closing
from pathlib import Path
from typing import BinaryIO

import polars as pl
from polars.io.plugins import register_io_source

from polars_tensor.core.errors import TensorError
from polars_tensor.core.names import keys_of
from polars_tensor.files.atomic import replacing

Batches = Generator[pl.DataFrame, None, None]

SUFFIXES = (".parquet", ".csv", ".jsonl")


def output_path(given: str | os.PathLike[str]) -> Path:
    """Check, before any work, that a result can go here. A link is followed, not replaced."""
    if not isinstance(given, str | os.PathLike) or not os.fspath(given):
        raise TensorError(f"path must name a file or a folder, got {given!r}")
    if "://" in os.fspath(given):
        raise TensorError(f"cannot write safely to the URL {given}; give a local or mounted path")
    path = Path(given).expanduser()
    if os.fspath(given) == "-" or (path.exists() and not (path.is_file() or path.is_dir())):
        raise TensorError(f"cannot write a whole answer safely to the stream {given}; name a file")
    if path.suffix and path.suffix.lower() not in SUFFIXES:
        raise TensorError(
            f"cannot tell what to write to {given}; end it in {', '.join(SUFFIXES)}, "
            "or give no suffix for a folder of Parquet parts"
        )
    target = Path(os.path.realpath(path))
    if target.suffix.lower() != path.suffix.lower():
        raise TensorError(f"{given} leads to {target}, which has another suffix; name that instead")
    if not target.parent.is_dir():
        raise TensorError(f"cannot write {given}: the folder {target.parent} does not exist")
    if target.suffix and target.exists() and not target.is_file():
        raise TensorError(f"cannot write {given}: it exists, and is not a plain file")
    return target


def write_file(path: Path, schema: pl.Schema, batches: Batches, metadata: Mapping[str, str]) -> int:
    """Write the batches as they come, in the format that the suffix names, and count the rows."""
    suffix = path.suffix.lower()
    if suffix != ".parquet":
        for name, dtype in schema.items():
            if _holds_bytes(dtype):
                raise TensorError(
                    f"column {name!r} holds bytes, which a text file cannot; write to .parquet"
                )
        batches = _refusing_infinity(batches)
    with replacing(path) as file, closing(_Source(batches, schema)) as source:
        try:
            _sink(source.scan(), schema, file, suffix, metadata)
        except (pl.exceptions.PolarsError, OSError) as error:
            if source.error is None:
                raise OSError(f"could not write {path}: {error}") from error
        if source.error is not None:
            raise source.error
    return source.n_rows


def write_frame(path: Path, rows: pl.DataFrame, metadata: Mapping[str, str]) -> None:
    """Write rows that are already in memory."""
    write_file(path, rows.schema, (batch for batch in [rows]), metadata)


class _Source:
    """Batches that Polars pulls from threads of its own, and that we can still close on time."""

    def __init__(self, batches: Batches, schema: pl.Schema) -> None:
        self._batches = batches
        self._schema = {key: schema[name] for name, key in keys_of(schema).items()}
        self._lock = threading.Lock()
        self.n_rows = 0
        self.error: BaseException | None = None

    def scan(self) -> pl.LazyFrame:
        # Every sink takes all rows and columns, so there is nothing pushed down to apply.
        return register_io_source(lambda *_: self._pull(), schema=self._schema)

    def _pull(self) -> Iterator[pl.DataFrame]:
        while True:
            with self._lock:
                try:
                    batch = next(self._batches).clone()
                except StopIteration:
                    return
                except BaseException as error:  # kept as it is, rather than passed through Polars
                    self.error = error
                    return
            self.n_rows += batch.height
            batch.columns = list(self._schema)
            yield batch

    def close(self) -> None:
        with self._lock:
            self._batches.close()


def _sink(
    rows: pl.LazyFrame, schema: pl.Schema, file: BinaryIO, suffix: str, metadata: Mapping[str, str]
) -> None:
    names = {key: name for name, key in keys_of(schema).items()}
    if suffix == ".parquet":
        rows.rename(names).sink_parquet(file, metadata=dict(metadata))
    elif suffix == ".jsonl":
        rows.rename(names).sink_ndjson(file)
    else:
        header = pl.DataFrame([list(schema)], orient="row").select(_not_a_formula(pl.all()))
        # Without the byte-order mark, Excel would not read the labels as UTF-8.
        file.write(header.write_csv(include_header=False).encode("utf-8-sig"))
        file.flush()
        cells = [_cell(pl.col(key), schema[name]).alias(key) for key, name in names.items()]
        rows.select(cells).sink_csv(file, include_header=False)


def _cell(column: pl.Expr, dtype: pl.DataType) -> pl.Expr:
    """A list becomes JSON, which a spreadsheet neither runs nor takes for a number or a date."""
    if dtype.is_nested():
        wrapped = pl.struct(column.alias("v")).struct.json_encode()
        return wrapped.str.strip_prefix('{"v":').str.strip_suffix("}")
    return _not_a_formula(column) if dtype == pl.String else column


def _not_a_formula(text: pl.Expr) -> pl.Expr:
    return text.str.replace(r"^([=+\-@\s])", "'$1")


def _holds_bytes(dtype: object) -> bool:
    if isinstance(dtype, pl.List):
        return _holds_bytes(dtype.inner)
    if isinstance(dtype, pl.Struct):
        return any(_holds_bytes(field.dtype) for field in dtype.fields)
    return dtype == pl.Binary


def _refusing_infinity(batches: Batches) -> Batches:
    """JSON has no infinity and no NaN, and Polars would write null in their place."""
    with closing(batches):
        for batch in batches:
            for column in batch:
                if column.dtype.is_nested() and not _is_finite(column):
                    raise TensorError(
                        f"column {column.name!r} holds an infinite or NaN label, which JSON "
                        "cannot; write to .parquet"
                    )
            yield batch


def _is_finite(values: pl.Series) -> bool:
    if isinstance(values.dtype, pl.List):
        return _is_finite(values.rename("").explode())
    if isinstance(values.dtype, pl.Struct):
        return all(map(_is_finite, values.struct.unnest()))
    return not values.dtype.is_float() or bool(values.is_finite().all())
