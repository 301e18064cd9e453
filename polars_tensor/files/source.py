"""Reading a command's input, in whichever format it comes."""

import glob
import gzip
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TextIO
from urllib.parse import unquote

import polars as pl

from polars_tensor.core.errors import TensorError
from polars_tensor.core.model import Frame
from polars_tensor.files.delimited import read_delimited
from polars_tensor.files.fields import Roles, read_fields
from polars_tensor.files.lines import read_fimi, read_tensor

SUFFIXES = {
    "parquet": (".parquet", ".pq"),
    "ipc": (".arrow", ".arrows", ".feather", ".ipc"),
    "csv": (".csv", ".tsv", ".tab", ".txt"),
    "tensor": (".tensor",),
    "fimi": (".dat", ".fimi"),
}
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"
_IPC_FILE_MAGIC = b"ARROW1"


@dataclass(frozen=True)
class Source:
    """A file, a glob or a folder, and what its content cannot tell."""

    path: str
    format: str | None = None
    #: Names for the columns of a text file that has no header.
    columns: Sequence[str] = ()
    encoding: str = "utf-8-sig"
    skip_rows: int = 0
    separator: str | None = None

    def files(self) -> list[Path]:
        path = Path(self.path)
        if path.is_dir():
            found = [file for file in path.rglob("*") if _is_data(file, path)]
        elif path.exists():  # a name may hold brackets without being a glob
            return [path]
        else:
            matches = map(Path, glob.glob(self.path, recursive=True))
            found = [file for file in matches if file.is_file()]
        if not found:
            raise TensorError(f"there is no file at {self.path}")
        return sorted(found)


def read(source: Source, roles: Roles) -> pl.LazyFrame:
    """Scan Parquet and Arrow files, or read text files and give their columns types."""
    files = source.files()
    kind = source.format or _format_of(files)
    partitions = _partitions(files, Path(source.path))
    if kind in ("parquet", "ipc"):
        if source.columns:
            raise TensorError("--columns names the columns of a text file; choose with --dims")
        typed = read_fields(partitions, roles)
        return pl.concat(
            _with_partition(_scan(file, kind), typed, at) for at, file in enumerate(files)
        )
    if kind != "csv":
        roles = replace(roles, decimal=roles.decimal or ".")
    tables: list[pl.DataFrame] = []
    in_file = replace(
        roles,
        labels=[name for name in roles.labels if name not in partitions],
        ordered=[name for name in roles.ordered if name not in partitions],
    )
    for position, file in enumerate(files):
        with _open_text(file, source) as text:
            if kind == "csv":
                table = read_delimited(text, source.separator, source.columns, in_file)
            elif kind == "tensor":
                table = read_tensor(text, source.columns, roles.value)
            elif len(files) == 1:
                table = read_fimi(text, source.columns, roles.value)
            else:
                raise TensorError("baskets are numbered by line, so give one FIMI file")
            table = _with_partition(table, partitions, position)
            if tables and set(table.columns) != set(tables[0].columns):
                raise TensorError(f"its columns are {table.columns}, unlike those of {files[0]}")
        tables.append(table)
    return read_fields(pl.concat(tables, how="diagonal"), roles).lazy()


def _is_data(file: Path, folder: Path) -> bool:
    """Spark and others keep their own records under names that start with `_` or `.`."""
    names = file.relative_to(folder).parts
    return file.is_file() and not any(name[0] in "_." and "=" not in name for name in names)


def _format_of(files: Sequence[Path]) -> str:
    known = {suffix: kind for kind, suffixes in SUFFIXES.items() for suffix in suffixes}
    kinds: dict[str, Path] = {}
    for file in files:
        suffix = Path(file.name.lower().removesuffix(".gz")).suffix
        if suffix not in known:
            raise TensorError(
                f"cannot tell the format of {file} from its name; "
                f"give --format {'|'.join(SUFFIXES)}"
            )
        kinds[known[suffix]] = file
    if len(kinds) > 1:
        examples = " and ".join(map(str, kinds.values()))
        raise TensorError(f"the input mixes formats ({examples}); choose one with a glob")
    return next(iter(kinds))


def _partitions(files: Sequence[Path], given: Path) -> pl.DataFrame:
    """For each file, the text in the `key=value` folders that lead to it, if there are any."""
    # Only the folders that the path reaches into make columns, not those above it.
    fixed = next(folder for folder in (given, *given.parents) if folder.exists())
    rows = []
    for file in files:
        pairs = (name.partition("=") for name in file.relative_to(fixed).parts[:-1] if "=" in name)
        rows.append({unquote(key): unquote(label) for key, _, label in pairs})
        if rows[-1].keys() != rows[0].keys():
            raise TensorError(f"{file} and {files[0]} are not partitioned by the same columns")
    return pl.DataFrame(rows).select(pl.all().replace(_NULL_PARTITION, None))


def _with_partition(frame: Frame, partitions: pl.DataFrame, position: int) -> Frame:
    own = frame.collect_schema()
    added = (labels.slice(position, 1) for labels in partitions if labels.name not in own)
    return frame.with_columns(pl.lit(label).first() for label in added)


def _scan(file: Path, kind: str) -> pl.LazyFrame:
    # Polars' own reading of partitions would turn the label 007 into the number 7.
    if kind == "parquet":
        return pl.scan_parquet(file, glob=False, hive_partitioning=False)
    with file.open("rb") as opened:
        if opened.read(len(_IPC_FILE_MAGIC)) == _IPC_FILE_MAGIC:
            return pl.scan_ipc(file, glob=False, hive_partitioning=False)
    return pl.read_ipc_stream(file.read_bytes()).lazy()


@contextmanager
def _open_text(file: Path, source: Source) -> Iterator[TextIO]:
    """Open a text file past its skipped rows, and put its name on any error in reading it."""
    try:
        with (gzip.open if file.suffix.lower() == ".gz" else open)(
            file, "rt", encoding=source.encoding
        ) as text:
            for _ in range(source.skip_rows):
                text.readline()
            yield text
    except UnicodeError as error:
        raise TensorError(
            f"{file} is not {source.encoding.removesuffix('-sig')} text; name its encoding, as in "
            "--encoding cp1252 or --encoding utf-16"
        ) from error
    except (TensorError, EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise TensorError(f"{file}: {error}") from error
