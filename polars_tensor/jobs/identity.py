"""What makes two calls the same job: the query, the data and the kernel."""

import dataclasses
import hashlib
import json
import math
import numbers
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Set
from decimal import Decimal
from importlib.metadata import version
from itertools import zip_longest
from typing import Any

import numpy as np
import numpy.typing as npt
import polars as pl

from polars_tensor.core.control import Control
from polars_tensor.core.errors import TensorError
from polars_tensor.core.names import series
from polars_tensor.core.parameters import exact
from polars_tensor.engine.loading import Segment, segments
from polars_tensor.engine.query import Query
from polars_tensor.engine.reading import collect
from polars_tensor.kernel.cells import in_millionths
from polars_tensor.kernel.encoding import encode
from polars_tensor.kernel.native import fingerprint

VERSION = version("polars-tensor")
KERNEL = fingerprint()
METADATA_KEY = "polars_tensor"

STRETCH_ROWS = 1 << 20  # of segments that are digested together; a change makes all data "other"
_STEP = 1 << 16  # rows or labels between two looks at the clock

Words = npt.NDArray[np.uint64]


def name_build(release: str, kernel: str | None) -> str:
    return f"{release} (kernel {kernel})" if kernel else release


BUILD = name_build(VERSION, KERNEL)


def describe_query(query: Query, control: Control) -> dict[str, Any]:
    """The miner's name and its parameters as JSON values, less those left at their defaults."""
    defaults = _plain(query.defaults(), control)
    given = {name: _plain(value, control) for name, value in sorted(query.parameters.items())}
    return {
        "miner": query.miner,
        "parameters": {n: v for n, v in given.items() if v != defaults[n]},
    }


def file_metadata(query: Mapping[str, Any] | None) -> dict[str, str]:
    """What a Parquet file says of how it was made."""
    return {METADATA_KEY: json.dumps({"version": VERSION, "query": query})}


class DigestedInput:
    """A query's input and its digest. One that may not fit in memory is read again to be mined."""

    def __init__(self, frame: pl.DataFrame | pl.LazyFrame, query: Query, control: Control) -> None:
        self._frame, self._query, self._control = frame, query, control
        self._digests: list[str] = []
        self._kept: deque[Segment] = deque()
        self.n_segments = 0
        for stretch in self._stretches():
            if not self._digests or isinstance(frame, pl.DataFrame):
                self._kept.extend(stretch)
            else:
                self._kept.clear()
            self._digests.append(self._digest(stretch))
            self.n_segments += len(stretch)
        whole = hashlib.sha256("".join(self._digests).encode()).hexdigest()
        self.digest = self._digests[0] if len(self._digests) == 1 else whole

    def digest_as_released(self) -> str | None:
        if self._query.segmenting:  # which that release did not have
            return None
        return digest(self._kept[0].rows, self._control, self._query.value, as_released=True)

    def segments(self) -> Iterator[Segment]:
        """Exactly the data that was digested, once."""
        if self._kept or not self._digests:
            while self._kept:
                yield self._kept.popleft()
            return
        for stretch, expected in zip_longest(self._stretches(), self._digests):
            if stretch is None or self._digest(stretch) != expected:
                raise TensorError(
                    "the input changed while the job was reading it; run the job once the input "
                    "is complete, or collect the input first"
                )
            yield from stretch

    def _stretches(self) -> Iterator[list[Segment]]:
        """Runs of segments, cut at places that owe nothing to the memory at hand."""
        stretch, n_rows = [], 0
        for segment in segments(self._frame, self._query, self._control):
            stretch.append(segment)
            if (n_rows := n_rows + segment.rows.height) >= STRETCH_ROWS:
                yield stretch
                stretch, n_rows = [], 0
        if stretch:
            yield stretch

    def _digest(self, stretch: list[Segment]) -> str:
        rows = stretch[0].rows
        if self._query.segmenting:
            owners = np.repeat(np.arange(len(stretch)), [each.rows.height for each in stretch])
            labels = pl.concat([each.labels for each in stretch], rechunk=True)[owners]
            rows = labels.hstack(pl.concat([each.rows for each in stretch], rechunk=True))
        return digest(rows, self._control, self._query.value)


def _plain(value: object, control: Control) -> Any:
    """One spelling for what the miners take as equal: 1 and 1.0, a list and a tuple."""
    if value is None or isinstance(value, bool | str):
        return value
    if isinstance(value, numbers.Integral):
        return int(value)
    if isinstance(value, numbers.Real | Decimal):
        if not isinstance(value, numbers.Rational) and not math.isfinite(value):
            return str(float(value))
        number = exact("a parameter", value)
        if number.denominator == 1:
            return int(number)
        return float(number) if exact("a parameter", float(number)) == number else str(number)
    if isinstance(value, pl.DataFrame | pl.LazyFrame):
        return f"a frame with the digest {digest(collect(value.lazy(), control), control)}"
    if dataclasses.is_dataclass(value):
        fields = {
            f.name: _plain(getattr(value, f.name), control) for f in dataclasses.fields(value)
        }
        return {type(value).__name__: fields}
    if isinstance(value, Mapping):
        return {str(key): _plain(entry, control) for key, entry in value.items()}
    if isinstance(value, Set):
        return sorted((_plain(entry, control) for entry in value), key=repr)
    if isinstance(value, Iterable) and not isinstance(value, bytes):
        return [_plain(entry, control) for entry in value]
    return repr(value)


def digest(
    frame: pl.DataFrame, control: Control, value: str | None = None, *, as_released: bool = False
) -> str:
    """A hash of the names, dtypes and rows, whatever their order or chunks.

    Polars' own hashes may change with its version, and see a Categorical's codes. The `value`
    column counts only as far as a miner reads it, since float sums vary from run to run. Release
    0.1.0 counted that column's dtype too.
    """
    whole = hashlib.sha256()
    rows = np.zeros(frame.height, np.uint64)
    for column in frame.iter_columns():
        cells = series(frame, column.name)
        if column.name == value:
            cells = _in_steps(_as_mined, cells, control)
        codes, labels = _codes(cells, control)
        dtype = "Categorical" if isinstance(column.dtype, pl.Categorical) else str(column.dtype)
        dtype = "Float64" if column.name == value and not as_released else dtype
        # The text of the tuple (name, dtype, labels, nulls), which finished folders depend on.
        whole.update(f"({column.name!a}, {dtype!a}, [".encode())
        for step in _steps(len(labels), control):
            whole.update((", " * bool(step.start) + ascii(labels[step].to_list())[1:-1]).encode())
        whole.update(f"], {column.null_count()})".encode())
        for step in _steps(len(rows), control):
            rows[step] = _mix(rows[step] ^ _mix(codes[step]))
    rows.sort()
    for step in _steps(len(rows), control):
        whole.update(rows[step].astype("<u8", copy=False).data)
    return whole.hexdigest()


def _steps(length: int, control: Control) -> Iterator[slice]:
    for start in range(0, length, _STEP):
        if control.seconds_left == 0:
            raise control.timed_out(0)
        yield slice(start, start + _STEP)


def _in_steps(
    convert: Callable[[pl.Series], pl.Series], column: pl.Series, control: Control
) -> pl.Series:
    parts = [convert(column[step]) for step in _steps(len(column), control)]
    return pl.concat(parts) if parts else column


def _as_text(baskets: pl.Series) -> pl.Series:
    """The same for any order of a basket's items."""
    return baskets.alias("items").list.sort().to_frame().to_struct().struct.json_encode()


def _as_mined(values: pl.Series) -> pl.Series:
    """Twice the degree as the pattern miners round it, plus 1 if it is present for rules."""
    numbers = values.cast(pl.Float64)
    return 2 * in_millionths(numbers) + (numbers != 0).cast(pl.Float64)


def _codes(column: pl.Series, control: Control) -> tuple[Words, pl.Series]:
    """A word for each row, and the labels that the words stand for."""
    known, labels = column.drop_nulls(), pl.Series()
    if isinstance(known.dtype, pl.List):
        known = _in_steps(_as_text, known, control)
    if known.is_empty():
        words = np.empty(0, np.uint64)
    elif known.dtype.is_float():
        words = known.cast(pl.Float64).to_numpy().view(np.uint64)
    else:
        ids, distinct = encode(known, control)
        words = ids.astype(np.uint64)
        labels = distinct.to_physical() if distinct.dtype.is_temporal() else distinct
    codes = np.full(len(column), np.iinfo(np.uint64).max, np.uint64)
    codes[column.is_not_null().to_numpy()] = words
    return codes, labels


def _mix(words: Words) -> Words:
    """The SplitMix64 step (Steele, Lea and Flood, 2014), which is one to one."""
    words = words + np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        words ^= words >> np.uint64(shift)
        words *= np.uint64(factor)
    return words ^ (words >> np.uint64(31))
