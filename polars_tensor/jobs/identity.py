"""What makes two calls the same job: the query, the data and the package's version."""

import dataclasses
import hashlib
import json
import math
import numbers
from collections.abc import Iterable, Mapping, Set
from decimal import Decimal
from importlib.metadata import version
from typing import Any

import numpy as np
import numpy.typing as npt
import polars as pl

from polars_tensor.core.names import series
from polars_tensor.core.parameters import exact
from polars_tensor.engine.query import Query
from polars_tensor.kernel.cells import in_millionths
from polars_tensor.kernel.encoding import encode

VERSION = version("polars-tensor")
METADATA_KEY = "polars_tensor"

Words = npt.NDArray[np.uint64]


def describe_query(query: Query) -> dict[str, Any]:
    """The miner's name and its parameters as JSON values, less those left at their defaults."""
    defaults = _plain(query.defaults())
    given = {name: _plain(value) for name, value in sorted(query.parameters.items())}
    return {
        "miner": query.miner,
        "parameters": {n: v for n, v in given.items() if v != defaults[n]},
    }


def file_metadata(query: Mapping[str, Any]) -> dict[str, str]:
    """What a Parquet file says of how it was made."""
    return {METADATA_KEY: json.dumps({"version": VERSION, "query": query})}


def _plain(value: object) -> Any:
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
        return f"a frame with the digest {digest(value.lazy().collect())}"
    if dataclasses.is_dataclass(value):
        fields = {f.name: _plain(getattr(value, f.name)) for f in dataclasses.fields(value)}
        return {type(value).__name__: fields}
    if isinstance(value, Mapping):
        return {str(key): _plain(entry) for key, entry in value.items()}
    if isinstance(value, Set):
        return sorted(map(_plain, value), key=repr)
    if isinstance(value, Iterable) and not isinstance(value, bytes):
        return [_plain(entry) for entry in value]
    return repr(value)


def digest(frame: pl.DataFrame, value: str | None = None) -> str:
    """A hash of the names, dtypes and rows, whatever their order or chunks.

    Polars' own hashes may change with its version, and see a Categorical's codes. The `value`
    column counts only as far as a miner reads it, since float sums vary from run to run.
    """
    whole = hashlib.sha256()
    rows = np.zeros(frame.height, np.uint64)
    for column in frame.iter_columns():
        cells = series(frame, column.name)
        codes, labels = _codes(_as_mined(cells) if column.name == value else cells)
        dtype = "Categorical" if isinstance(column.dtype, pl.Categorical) else str(column.dtype)
        whole.update(ascii((column.name, dtype, labels, column.null_count())).encode())
        rows = _mix(rows ^ _mix(codes))
    whole.update(np.sort(rows).astype("<u8", copy=False).data)
    return whole.hexdigest()


def _as_mined(values: pl.Series) -> pl.Series:
    """Twice the degree as the pattern miners round it, plus 1 if it is present for rules."""
    numbers = values.cast(pl.Float64)
    return 2 * in_millionths(numbers) + (numbers != 0).cast(pl.Float64)


def _codes(column: pl.Series) -> tuple[Words, list[Any]]:
    """A word for each row, and the labels that the words stand for."""
    known = column.drop_nulls()
    labels: list[Any] = []
    if known.is_empty() or known.dtype.is_float():
        words = known.cast(pl.Float64).to_numpy().view(np.uint64)
    else:
        ids, distinct = encode(known)
        words = ids.astype(np.uint64)
        labels = (distinct.to_physical() if distinct.dtype.is_temporal() else distinct).to_list()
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
