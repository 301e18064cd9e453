"""Random sparse tensors beside their dense NumPy twins, for testing the operators."""

from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from decimal import Decimal

import numpy as np
import polars as pl

SIZE = 4
_STAMPS = [datetime(2024, 3, 9 + i, 12) for i in range(SIZE)]

#: Four labels of each dtype, in the order that Polars sorts them.
LABELS = {
    "string": pl.Series(["", "Dallas,TX", "a", "é"]),
    "int8": pl.Series([-128, 0, 1, 127], dtype=pl.Int8),
    "uint64": pl.Series([0, 1, 2**63, 2**64 - 1], dtype=pl.UInt64),
    "int128": pl.Series([-(2**100), 0, 1, 2**100], dtype=pl.Int128),
    "date": pl.Series([date(2024, 1, 1 + i) for i in range(SIZE)]),
    "datetime": pl.Series(_STAMPS).dt.cast_time_unit("ns"),
    "zoned": pl.Series(_STAMPS).dt.replace_time_zone("America/New_York"),
    "time": pl.Series([time(i) for i in range(SIZE)]),
    "duration": pl.Series([timedelta(hours=i) for i in range(SIZE)]),
    "boolean": pl.Series([False, True]),
    "categorical": pl.Series(["z", "y", "x", "w"], dtype=pl.Categorical).sort(),
    "enum": pl.Series(["lo", "mid", "hi", "top"], dtype=pl.Enum(["lo", "mid", "no", "hi", "top"])),
    "decimal": pl.Series([Decimal(i) / 4 for i in range(SIZE)], dtype=pl.Decimal(9, 2)),
    "binary": pl.Series([b"", b"a", b"b", b"\xff"]),
    "struct": pl.Series([{"p": i // 2, "q": "xy"[i % 2]} for i in range(SIZE)]),
}

#: Names that Polars reads as patterns, or that the operators use for their own columns.
NAMES = ["^a.*$", "*", "other", "count", "dim:other", "row", "", "factor", "estimate", "code"]


@dataclass
class Twin:
    """`values` holds 0 for an absent cell and NaN for a null."""

    frame: pl.DataFrame
    values: np.ndarray
    present: np.ndarray


class World:
    """Named axes, on which random tensors are drawn and results are read back."""

    def __init__(self, seed, lazy):
        self.random = np.random.default_rng(seed)
        self.lazy = lazy
        self.density = [0.6, 0.3, 1.0, 0.0, 0.6][seed % 5]
        self.nulls = 0.08 * (seed % 3 == 0)
        self.dtype = [pl.Int64, pl.Float64, pl.Int8, pl.Float32][seed % 4]
        kinds = list(LABELS.values())
        names = [NAMES[(seed + i) % len(NAMES)] for i in range(5)]
        self.axes = {name: kinds[(seed + 4 * i) % len(kinds)] for i, name in enumerate(names)}
        self.a, self.b, self.c, self.d, self.e = names

    def tensor(self, *dims):
        shape = [len(self.axes[dim]) for dim in dims]
        present = self.random.random(shape) < self.density
        values = self.random.integers(-3, 4, shape) * (40.0 if self.dtype == pl.Int8 else 1.0)
        values = np.where(self.random.random(shape) < self.nulls, np.nan, values)
        values = np.where(present, values, 0.0)
        at = self.random.permutation(np.argwhere(present))
        columns = {dim: self.axes[dim].gather(at[:, i]) for i, dim in enumerate(dims)}
        column = pl.Series(values[tuple(at.T)], nan_to_null=True).cast(self.dtype)
        frame = pl.DataFrame({**columns, "value": column})
        self.density = self.density or 0.5 * self.random.integers(2)
        return Twin(frame.lazy() if self.lazy else frame, values, present)

    def read(self, result, *dims):
        """A result's twin, after checking its type, columns, label dtypes and lack of repeats."""
        assert isinstance(result, pl.LazyFrame if self.lazy else pl.DataFrame)
        frame = result.lazy().collect()
        assert frame.schema == result.collect_schema()
        assert frame.columns == [*dims, "value"]
        assert frame.dtypes[:-1] == [self.axes[dim].dtype for dim in dims]
        axes = [self.axes[dim].to_list() for dim in dims]
        values = np.zeros([len(axis) for axis in axes])
        present = np.zeros(values.shape, bool)
        for *labels, value in frame.iter_rows():
            at = tuple(axis.index(label) for axis, label in zip(axes, labels, strict=True))
            assert not present[at]
            assert value == value
            present[at], values[at] = True, np.nan if value is None else value
        return Twin(frame, values, present)

    def check(self, result, dims, values, present=None):
        twin = self.read(result, *dims)
        np.testing.assert_allclose(twin.values, values, atol=1e-9)
        if present is not None:
            np.testing.assert_array_equal(twin.present, present)


def einsum(formula, x, y):
    """The values and presence of a sum of products, where absent times null is absent."""
    known = np.einsum(formula, np.nan_to_num(x.values), np.nan_to_num(y.values))
    unknown = np.einsum(formula, np.isnan(x.values), y.present)
    unknown = unknown | np.einsum(formula, x.present, np.isnan(y.values))
    return np.where(unknown, np.nan, known), np.einsum(formula, x.present, y.present)


def vector(dim="k", dtype=None, /, **values):
    return pl.DataFrame({dim: list(values), "value": pl.Series(list(values.values()), dtype=dtype)})


def cells(result):
    """A result as a dict from labels to value."""
    rows = result.lazy().collect().rows()
    return {row[0] if len(row) == 2 else row[:-1]: row[-1] for row in rows}
