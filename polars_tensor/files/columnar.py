"""Parquet and Arrow files, which Polars scans, with a column for each `key=value` folder."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import polars as pl

from polars_tensor.files.fields import converted, readings
from polars_tensor.files.listing import Listing, open_bytes
from polars_tensor.files.source import Roles, Source
from polars_tensor.files.spool import Spool

_IPC_FILE_MAGIC = b"ARROW1"
_PANDAS_INDEX = re.compile(r"__index_level_\d+__|__null_dask_index__")


def scan_columnar(listing: Listing, kind: str, source: Source, roles: Roles) -> pl.LazyFrame:
    files = listing.files
    scan = _scanner(kind, files[0])
    own = scan(files[:1], hive_partitioning=False).collect_schema()
    texts = pl.DataFrame(listing.partitions(), infer_schema_length=None).cast(pl.String)
    # Polars' own typing of partitions would turn the label 007 into the number 7.
    spool = Spool([texts], source.check)
    typed = next(converted(spool, readings(spool, roles, source))) if texts.width else texts
    parts = []
    for rows in _alike(files, kind):
        group = [files[at] for at in rows]
        if not typed.width:
            parts.append(scan(group, hive_partitioning=False))
        elif (
            scan is not _read_streams and "=" not in listing.root and _are_plain(texts, typed, own)
        ):
            # One scan is far quicker than a scan for each file, and skips the partitions that a
            # filter rules out.
            dtypes = {name: own.get(name, dtype) for name, dtype in typed.schema.items()}
            parts.append(scan(group, hive_partitioning=True, hive_schema=dtypes))
        else:
            for at in rows:
                added = (labels.slice(at, 1) for labels in typed if labels.name not in own)
                one = scan([files[at]], hive_partitioning=False)
                parts.append(one.with_columns(pl.lit(label).first() for label in added))
    return pl.concat(map(_without_index, parts))


def _scanner(kind: str, first: str) -> Callable[..., pl.LazyFrame]:
    if kind == "parquet":
        return lambda files, **options: pl.scan_parquet(files, glob=False, **options)
    with open_bytes(first) as opened:
        if opened.read(len(_IPC_FILE_MAGIC)) == _IPC_FILE_MAGIC:
            return lambda files, **options: pl.scan_ipc(files, glob=False, **options)
    return _read_streams


def _read_streams(files: Sequence[str], **_: Any) -> pl.LazyFrame:
    frames = []
    for file in files:
        with open_bytes(file) as opened:
            frames.append(pl.read_ipc_stream(opened.read()))
    return pl.concat(frames).lazy()


def _alike(files: Sequence[str], kind: str) -> list[Sequence[int]]:
    """The files that one scan can read. pandas saves its index in some files and not in others."""
    if len(files) == 1 or kind != "parquet" or "pandas" not in pl.read_parquet_metadata(files[0]):
        return [range(len(files))]
    groups = defaultdict(list)
    for at, file in enumerate(files):
        groups[
            tuple(pl.scan_parquet(file, glob=False, hive_partitioning=False).collect_schema())
        ].append(at)
    return list(groups.values())


def _are_plain(texts: pl.DataFrame, typed: pl.DataFrame, own: pl.Schema) -> bool:
    """Whether Polars reads the folders' names as we do, or as the files' own columns have them."""
    plain = (pl.String, pl.Int64, pl.Date)
    return all(
        (own[labels.name].is_integer() or own[labels.name] in plain)
        if labels.name in own
        else labels.dtype in plain and labels.alias("").cast(pl.String).equals(text)
        for labels, text in zip(typed, texts, strict=True)
    )


def _without_index(rows: pl.LazyFrame) -> pl.LazyFrame:
    """Row numbers that pandas saved are no dimension. An index of labels, or of pairs, is."""
    schema = rows.collect_schema()
    index = [name for name in schema if _PANDAS_INDEX.fullmatch(name)]
    return rows.drop(index) if len(index) == 1 and schema[index[0]].is_integer() else rows
