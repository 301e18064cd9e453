"""Writing any frame or plan as safely as the miners' sinks write theirs."""

import os
import re
import threading
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

import polars as pl

from polars_tensor.core.errors import TensorError, notify
from polars_tensor.core.model import require_names, schema_of
from polars_tensor.core.names import key, keys, keys_of, named, plain
from polars_tensor.core.parameters import is_several
from polars_tensor.core.spelling import spell
from polars_tensor.files.writers import is_folder, output_path, parquet_bytes, write_plan
from polars_tensor.jobs import drafts
from polars_tensor.jobs.identity import file_metadata
from polars_tensor.jobs.inputs import forbid_own_input

_NULL = "__HIVE_DEFAULT_PARTITION__"
_NUMERAL, _PLAIN_NUMERAL = (
    re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?"),
    re.compile(r"0|-?[1-9]\d*"),
)


def sink(
    frame: pl.DataFrame | pl.LazyFrame,
    path: str | os.PathLike[str],
    partition_by: str | Sequence[str] | None = None,
) -> None:
    """Publish any frame or plan, such as pruned rules, in the place of an earlier result.

    Readers see the old result or the new one: an error, a timeout or Ctrl-C leaves `path` as it
    was. A plan streams, and may not read from `path`.

    Parameters
    ----------
    path
        A name that ends in `.parquet`, `.csv` or `.jsonl` gets one file, also on `s3://`. A name
        with no suffix gets a folder of Parquet parts, unless it holds files that are not a result.
    partition_by
        Columns whose labels each get a folder within that one, such as `region=north`.

    Examples
    --------
    >>> sold = pl.DataFrame({"shop": ["a", "a", "b"], "basket": [1, 1, 2], "item": ["x", "y", "x"]})
    >>> found = sold.lazy().tensor.frequent_itemsets(min_count=1, per="shop", value=None)
    >>> found.tensor.sink("itemsets", partition_by="shop")
    >>> pl.read_parquet("itemsets/shop=b")["itemset"].to_list()
    [['x']]
    """
    output, schema = output_path(path), schema_of(frame)
    by = _partition_columns(schema, partition_by)
    forbid_own_input(output, frame)
    if isinstance(output, Path) and is_folder(output):
        _write_folder(frame, output, by)
    elif by:
        raise TensorError(
            f"{spell('partition_by')} writes a folder, but {path} is a file; give a local path "
            "with no suffix"
        )
    else:
        write_plan(output, frame.lazy(), file_metadata(None))


def _partition_columns(schema: pl.Schema, given: str | Sequence[str] | None) -> list[str]:
    names: list[Any] = [] if given is None else list(given) if is_several(given) else [given]
    require_names("partition_by", names, schema.names(), "column")
    if len(set(names)) < len(names) or len(names) == len(schema):
        raise TensorError(
            f"{spell('partition_by')} must name each column once, and leave one for the files; "
            f"got {names}"
        )
    for name in names:
        if not name or name[0] in "._" or re.search(r'[\x00-\x1f=%/\\:*?"<>|]', name):
            raise TensorError(f"readers would not find folders named for {name!r}; rename it")
        if schema[name].is_nested() or isinstance(
            schema[name], pl.Binary | pl.Duration | pl.Object
        ):
            raise TensorError(
                f"column {name!r} has dtype {schema[name]}, which cannot name a folder; partition "
                "by text, numbers or dates"
            )
    return names


def _write_folder(frame: pl.DataFrame | pl.LazyFrame, output: Path, by: list[str]) -> None:
    with drafts.drafting(output) as draft:
        drafts.require_replaceable(output)
        if (draft.folder / drafts.MANIFEST).exists():
            notify(f"{draft.holder} held an unfinished job, which this result replaces")
        draft.discard()
        schema = frame.collect_schema()
        parts = _Parts(draft, schema, by)
        try:
            plain(frame, keys_of(schema)).sink_batches(parts.add, lazy=False)
            draft.publish(parts.finish())
        finally:
            parts.close()
            draft.discard()


class _Parts:
    """Gathers the batches that Polars' threads bring, and writes them out in few files."""

    def __init__(self, draft: drafts.Draft, schema: pl.Schema, by: list[str]) -> None:
        self._draft, self._schema, self._by = draft, schema, by
        self._batches: list[pl.DataFrame] = []
        self._n_bytes = 0.0
        self._sizes: dict[str, int] = {}
        self._n_parts: Counter[str] = Counter()
        self._spellings: dict[str, str] = {}
        #: The columns that are in the files.
        self._stored: list[str] = []
        self._lock, self._closed = threading.Lock(), False

    def add(self, batch: pl.DataFrame) -> bool:
        with self._lock:
            if batch.height and not self._closed:
                self._batches.append(batch)
                self._n_bytes += batch.estimated_size()
                if self._n_bytes > drafts.PART_BYTES:
                    self._flush()
            return self._closed

    def finish(self) -> dict[str, int]:
        """The size of each file, less its veil."""
        if self._batches:
            self._flush()
        if not self._sizes:  # so that readers find the columns
            self._write("", self._schema.to_frame(), b"")
        return self._sizes

    def close(self) -> None:
        """After Ctrl-C, a batch may still be on its way."""
        self._closed = True
        with self._lock:
            self._batches = []

    def _flush(self) -> None:
        rows, by = pl.concat(self._batches), keys(self._by)
        self._batches, self._n_bytes = [], 0
        if not self._stored:
            # pandas refuses a column that is in both the folders' names and the files.
            left_out = [name for name in self._by if not _is_code(rows[key(name)])]
            self._stored = [name for name in self._schema if name not in left_out]
        veil = parquet_bytes(pl.Schema({n: self._schema[n] for n in self._stored}).to_frame(), {})
        for part in rows.partition_by(by) if by else [rows]:
            if self._closed:
                return
            folder = "".join(f"{name}={self._spelled(part[key(name)])}/" for name in self._by)
            self._write(folder, named(part[keys(self._stored)], self._stored), veil)

    def _spelled(self, labels: pl.Series) -> str:
        label: str | None = labels.head(1).cast(pl.String).item()
        text = _NULL if label is None else quote(label, safe="")
        # Some systems take `a`, `A` and `a.` for one name. Readers undo any escapes.
        if label and self._spellings.setdefault(text.lower().rstrip("."), text.rstrip(".")) != text:
            return "".join(f"%{byte:02X}" for byte in label.encode())
        return text

    def _write(self, folder: str, rows: pl.DataFrame, veil: bytes) -> None:
        name = folder + drafts.part_name(self._n_parts[folder])
        self._n_parts[folder] += 1
        content = parquet_bytes(rows, file_metadata(None))
        self._draft.write(name, content, veil, sync=False)
        self._sizes[name] = len(content)


def _is_code(labels: pl.Series) -> bool:
    """Whether these are text such as "007", which from a folder's name Polars would read as 7."""
    if not isinstance(labels.dtype, pl.String | pl.Categorical | pl.Enum):
        return False
    texts = labels.drop_nulls().unique().to_list()
    return all(map(_NUMERAL.fullmatch, texts)) and not all(map(_PLAIN_NUMERAL.fullmatch, texts))
