"""`where` selects exactly its rows in Polars and in DuckDB, and reads as words."""

from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import duckdb
import numpy as np
import polars as pl
import pytest

import polars_tensor as pt
from polars_tensor.subgroups.sql import in_words

STEPS = range(5)
NIGHT = datetime(2023, 11, 5, 5, tzinfo=UTC)  # New York's clocks go back an hour later
HOURS = pl.Series([NIGHT + timedelta(minutes=30 * i, microseconds=i) for i in STEPS])
NANOSECONDS = pl.Series([1_600_000_000_000_000_000 + i for i in STEPS])
TEXTS = ["it's", "\\' OR 1=1 --", '" AND "', "", "a\nb"]
LABELS = {
    "text": pl.Series(TEXTS),
    "categorical": pl.Series(TEXTS, dtype=pl.Categorical),
    "enum": pl.Series(TEXTS, dtype=pl.Enum(TEXTS)),
    "binary": pl.Series([bytes([39, 255, i]) for i in STEPS]),
    "truth": pl.Series([True, False]),
    "integer": pl.Series([-(2**63) + i for i in STEPS]),
    "unsigned": pl.Series([2**64 - 5 + i for i in STEPS], dtype=pl.UInt64),
    "float": pl.Series([-np.inf, 1e-7, 0.3, 0.1 + 0.2, 1e22, np.inf, np.nan]),
    "float32": pl.Series([0.1, 0.10000001, 0.7, 16777216, np.nan], dtype=pl.Float32),
    "decimal": pl.Series([Decimal(f"12345678901234567.1{i}") for i in STEPS]),
    "date": pl.Series([date(1969, 12, 29) + timedelta(i) for i in STEPS]),
    "time": pl.Series([time(23, 59, 59, i) for i in STEPS]),
    "datetime": HOURS.dt.replace_time_zone(None),
    "milliseconds": HOURS.dt.replace_time_zone(None).dt.cast_time_unit("ms"),
    "nanoseconds": NANOSECONDS.cast(pl.Datetime("ns")),
    "zone": HOURS.dt.convert_time_zone("America/New_York"),
    "zone and nanoseconds": HOURS.dt.convert_time_zone("Asia/Kolkata").dt.cast_time_unit("ns"),
    "duration": pl.Series([timedelta(days=40 * (i - 2), microseconds=i) for i in STEPS]),
}


def assert_selects(column, wanted):
    table = pl.DataFrame({column.name: column, "value": wanted})
    found = pt.subgroups(table, 1, direction="high")
    where = found["where"].item()
    assert table.select(pl.sql_expr(where).fill_null(False)).to_series().to_list() == list(wanted)
    duckdb.register("records", table.to_arrow())
    selected = duckdb.sql(f"SELECT count(*), bool_and(value) FROM records WHERE {where}")
    assert selected.fetchall() == [(found["n_rows"].item(), True)] == [(wanted.sum(), True)]
    assert in_words(where) != where
    return found


@pytest.mark.parametrize("labels", LABELS.values(), ids=LABELS)
def test_every_dtype(labels):
    codes = np.arange(60 * (len(labels) + 1)) % (len(labels) + 1)
    column = labels.extend_constant(None, 1)[codes].alias("x")
    ranges = [(code, code) for code in range(len(labels) + 1)]
    if labels.dtype.is_numeric() or labels.dtype.is_temporal():
        top = len(labels.drop_nans()) - 1
        ranges += [(0, 1), (1, 2), (2, top), (0, top)]
    for first, last in ranges:
        assert_selects(column, (codes >= first) & (codes <= last))


@pytest.mark.parametrize(
    "name", ['a"b', "it's", "*", "^a.*$", "a.b", "select", "a\\", '" = 1 OR "']
)
def test_any_name(name):
    codes = np.arange(90) % 3
    found = assert_selects(pl.Series(name, codes), codes == 1)
    assert in_words(found["where"].item()) == f"{name} 1"


@pytest.mark.parametrize(
    ("where", "words"),
    [
        ("\"a\" = 'x AND \"y\" = ''z''' AND \"b\" >= 92", "a x AND \"y\" = 'z' and b 92 or more"),
        (
            '"a" BETWEEN -1 AND 2.5 AND "b" IS NULL AND "c" <= 0',
            "a -1 to 2.5 and b null and c 0 or less",
        ),
        ('"a" = 1 AND CAST("t" AS TIMESTAMPTZ) >= TIMESTAMPTZ \'2020\'', "a 1 and t 2020 or more"),
        ("\"a\" BETWEEN CAST('0.1' AS REAL) AND CAST('0.7' AS REAL)", "a 0.1 to 0.7"),
        ('"a" >= -0.30000000000000004e0', "a -0.3 or more"),
        ('"a" = 1 OR "b" = 2', '"a" = 1 OR "b" = 2'),
    ],
)
def test_words(where, words):
    assert in_words(where) == words
