"""A plan's rows, or a stream of them, to one Parquet, CSV or JSON Lines file."""

import io
import os
import threading
from collections.abc import Generator, Iterator, Mapping
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any, BinaryIO

import polars as pl
from polars.io.plugins import register_io_source

from polars_tensor.core.errors import TensorError
from polars_tensor.core.names import KEY_PREFIX, key, keys, keys_of, named, plain
from polars_tensor.files.atomic import locked, replacing

Batches = Generator[pl.DataFrame, None, None]
#: A local file or folder, or the URL of an object.
Output = Path | str

SUFFIXES = (".parquet", ".csv", ".jsonl")

# Where a spreadsheet may begin a cell, whichever separator it expects, and what it would run there.
_CELL_START = r"(^|[;\t\r\n])"
_FORMULA = r"""([ "']*[=+\-@])"""
_WIDEST_INTEGER = pl.Decimal(38, 0)  # that DuckDB and pandas read


def output_path(given: str | os.PathLike[str]) -> Output:
    """Check, before any work, that a result can go here. A link is followed, not replaced."""
    if not isinstance(given, str | os.PathLike) or not (text := os.fspath(given)):
        raise TensorError(f"path must name a file or a folder, got {given!r}")
    if text.startswith("s3://") and _suffix(text) in SUFFIXES:
        return text
    if "://" in text or text.startswith("s3:/"):
        raise TensorError(
            f"cannot write safely to the URL {given}; give a local or mounted path, or text that "
            f"starts with s3:// and ends in {', '.join(SUFFIXES)}"
        )
    path = Path(given).expanduser()
    if text == "-" or (path.exists() and not (path.is_file() or path.is_dir())):
        raise TensorError(f"cannot write a whole answer safely to the stream {given}; name a file")
    if not is_folder(path) and _suffix(path) not in SUFFIXES:
        raise TensorError(
            f"cannot tell what to write to {given}; end it in {', '.join(SUFFIXES)}, "
            "or give no suffix for a folder of Parquet parts"
        )
    target = Path(os.path.realpath(path))
    if _suffix(target) != _suffix(path):
        raise TensorError(f"{given} leads to {target}, which has another suffix; name that instead")
    if file := next((above for above in target.parents if above.is_file()), None):
        raise TensorError(f"cannot write {given}: {file} is a file, not a folder")
    if not is_folder(target) and target.is_dir():
        raise TensorError(f"cannot write {given}: it exists, and is not a plain file")
    return target


def is_folder(output: Output) -> bool:
    return not _suffix(output)


def _suffix(output: Output) -> str:
    path = Path(output)
    suffix = path.suffix.lower()
    return "" if "=" in path.name and suffix not in SUFFIXES else suffix  # as in `city=St. Paul`


def write_plan(path: Output, rows: pl.LazyFrame, metadata: Mapping[str, str]) -> None:
    """Stream the rows, in the format that the suffix names. An error leaves `path` as it was."""
    schema, suffix = rows.collect_schema(), _suffix(path)
    rows = plain(rows, keys_of(schema))
    rows = _for_parquet(rows) if suffix == ".parquet" else _for_text(rows, suffix)
    with ExitStack() as stack:
        file: BinaryIO | str
        if isinstance(path, str):  # an object appears only once its upload is complete
            file = path
        else:
            stack.enter_context(locked(path))
            file = stack.enter_context(replacing(path))
        try:
            if suffix == ".parquet":
                rows.rename(_names(schema)).sink_parquet(file, metadata=dict(metadata))
            elif suffix == ".jsonl":
                rows.rename(_names(schema)).sink_ndjson(file)
            else:
                header = pl.Series(schema.names(), dtype=pl.String).to_frame()
                names = header.select(_guarded(pl.first())).to_series()
                cells = rows.select(
                    _cell(pl.col(key(n)), t).alias(key(n)) for n, t in schema.items()
                )
                # Without the byte-order mark, Excel would not read the labels as UTF-8.
                cells.rename(dict(zip(keys(schema), names, strict=True))).sink_csv(
                    file, include_bom=True
                )
        except (pl.exceptions.PolarsError, OSError) as error:
            if isinstance(error, OSError) or "IO error" in str(error):
                raise OSError(f"could not write {path}: {error}") from error
            raise


def write_file(
    path: Output, schema: pl.Schema, batches: Batches, metadata: Mapping[str, str]
) -> int:
    """`write_plan` for batches as they come, which counts their rows."""
    with closing(_Source(batches, schema)) as source:
        try:
            write_plan(path, source.scan(), metadata)
        except Exception:
            if source.error is None:
                raise
    if source.error is not None:
        raise source.error
    return source.n_rows


def parquet_bytes(rows: pl.DataFrame, metadata: Mapping[str, str]) -> bytes:
    file = io.BytesIO()
    _narrowed(rows).write_parquet(file, metadata=dict(metadata))
    return file.getvalue()


class _Source:
    """Batches that Polars pulls from threads of its own, and that we can still close on time."""

    def __init__(self, batches: Batches, schema: pl.Schema) -> None:
        self._batches = batches
        self._schema = schema
        self._lock = threading.Lock()
        self.n_rows = 0
        #: Kept as it is, since Polars may pass on another.
        self.error: BaseException | None = None

    def scan(self) -> pl.LazyFrame:
        schema = {key(name): dtype for name, dtype in self._schema.items()}
        # Every sink takes all rows and columns, so there is nothing pushed down to apply.
        rows = register_io_source(lambda *_: self._pull(), schema=schema)
        return rows.rename(_names(self._schema))

    def _pull(self) -> Iterator[pl.DataFrame]:
        while True:
            with self._lock:
                try:
                    batch = next(self._batches)
                except StopIteration:
                    return
                except BaseException as error:
                    self.error = error
                    raise RuntimeError("the rows stopped coming") from None
            self.n_rows += batch.height
            yield named(batch, keys(self._schema))

    def close(self) -> None:
        with self._lock:
            self._batches.close()


def _names(schema: pl.Schema) -> dict[str, str]:
    return {key(name): name for name in schema}


def _for_parquet(rows: pl.LazyFrame) -> pl.LazyFrame:
    schema = rows.collect_schema()
    narrow = {name: _narrow(dtype) for name, dtype in schema.items()}
    return rows if narrow == schema else rows.map_batches(_narrowed, schema=narrow, streamable=True)


def _narrow(dtype: Any) -> Any:
    """Only Polars reads its own 128-bit integers."""
    if isinstance(dtype, pl.List):
        return pl.List(_narrow(dtype.inner))
    if isinstance(dtype, pl.Array):
        return pl.Array(_narrow(dtype.inner), dtype.size)
    if isinstance(dtype, pl.Struct):
        return pl.Struct({field.name: _narrow(field.dtype) for field in dtype.fields})
    return _WIDEST_INTEGER if dtype in (pl.Int128, pl.UInt128) else dtype


def _narrowed(rows: pl.DataFrame) -> pl.DataFrame:
    columns = {}
    for column in rows:
        try:
            columns[column.name] = column.alias("").cast(_narrow(column.dtype))
        except pl.exceptions.InvalidOperationError:
            raise TensorError(
                f"column {column.name.removeprefix(KEY_PREFIX)!r} holds an integer of over 38 "
                "digits, which only Polars could read from Parquet; cast such labels to String"
            ) from None
    return pl.DataFrame(columns)


def _for_text(rows: pl.LazyFrame, suffix: str) -> pl.LazyFrame:
    in_json = []
    for name, dtype in rows.collect_schema().items():
        if pl.Binary in _leaves(dtype):
            raise TensorError(
                f"column {name.removeprefix(KEY_PREFIX)!r} holds bytes, which a text file cannot; "
                "write to .parquet"
            )
        if (suffix == ".jsonl" or dtype.is_nested()) and any(t.is_float() for t in _leaves(dtype)):
            in_json.append(name)

    def checked(batch: pl.DataFrame) -> pl.DataFrame:
        for name in in_json:
            if not _is_finite(batch[name]):  # Polars would write null
                others = ".parquet" if batch[name].dtype.is_nested() else ".parquet or .csv"
                raise TensorError(
                    f"column {name.removeprefix(KEY_PREFIX)!r} holds an infinite or NaN value, "
                    f"which JSON cannot; write to {others}"
                )
        return batch

    return rows.map_batches(checked, streamable=True) if in_json else rows


def _leaves(dtype: Any) -> list[pl.DataType]:
    if isinstance(dtype, pl.List | pl.Array):
        return _leaves(dtype.inner)
    if isinstance(dtype, pl.Struct):
        return [leaf for field in dtype.fields for leaf in _leaves(field.dtype)]
    return [dtype]


def _is_finite(values: pl.Series) -> bool:
    if isinstance(values.dtype, pl.List | pl.Array):
        return _is_finite(values.rename("").explode())
    if isinstance(values.dtype, pl.Struct):
        return all(map(_is_finite, values.struct.unnest()))
    return not values.dtype.is_float() or bool(values.is_finite().all())


def _cell(column: pl.Expr, dtype: pl.DataType) -> pl.Expr:
    """A list or struct becomes JSON, which a spreadsheet neither runs nor converts."""
    if dtype.is_nested():
        wrapped = pl.struct(column.alias("v")).struct.json_encode()
        text = wrapped.str.strip_prefix('{"v":').str.strip_suffix("}")
        return text.str.replace_all(";", r"\u003b", literal=True)
    if isinstance(dtype, pl.String | pl.Categorical | pl.Enum):
        return _guarded(column.cast(pl.String))
    return column.dt.to_string("iso") if isinstance(dtype, pl.Duration) else column


def _guarded(text: pl.Expr) -> pl.Expr:
    return text.str.replace_all(_CELL_START + _FORMULA, "${1}'${2}")


def unguarded(text: pl.Expr) -> pl.Expr:
    """A text cell of our CSV, less the apostrophes that keep a spreadsheet from running it."""
    return text.str.replace_all(f"{_CELL_START}'{_FORMULA}", "${1}${2}")
