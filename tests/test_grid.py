from datetime import date, datetime, time
from decimal import Decimal

import polars as pl
import pytest

from polars_tensor import TensorError
from polars_tensor.core.grid import parse_step


def zoned(zone, *moments):
    return pl.Series([datetime(*m) for m in moments]).dt.replace_time_zone(
        zone, ambiguous="earliest"
    )


def dates(*days):
    return pl.Series([date(*day) for day in days])


NEW_YORK, SAO_PAULO = "America/New_York", "America/Sao_Paulo"
WEEK = pl.Enum(["mon", "tue", "wed", "thu", "fri"])

# labels, step, positions, size, the labels one step on
GRIDS = {
    "integers": (pl.Series([5, 3, 4, 9]), None, [2, 0, 1, 6], 7, [6, 4, 5, 10]),
    "narrow": (pl.Series([-128, 127], dtype=pl.Int8), 5, [0, 51], 52, [-123, None]),
    "floats": (pl.Series([0.1, 0.2, -0.7]), 0.1, [8, 9, 0], 10, [0.2, 0.3, -0.6]),
    "tiny": (pl.Series([1e-9, 3e-9]), 1e-9, [0, 2], 3, [2e-9, 4e-9]),
    "float32": (pl.Series([0.05, 0.25], dtype=pl.Float32), 0.1, [0, 2], 3, [0.15, 0.35]),
    "decimals": (
        pl.Series([Decimal("1.25"), Decimal("2.00")]),
        0.25,
        [0, 3],
        4,
        [Decimal("1.50"), Decimal("2.25")],
    ),
    "weeks": (
        dates((2024, 1, 1), (2024, 1, 15)),
        "1w",
        [0, 2],
        3,
        dates((2024, 1, 8), (2024, 1, 22)),
    ),
    "months": (
        dates((2023, 12, 30), (2024, 2, 29)),
        "1mo",
        [0, 2],
        3,
        dates((2024, 1, 30), (2024, 3, 30)),
    ),
    "month ends": (
        dates((2023, 2, 28), (2023, 4, 30)),
        "1mo",
        [0, 2],
        3,
        dates((2023, 3, 31), (2023, 5, 31)),
    ),
    "hours over a clock change": (
        zoned(NEW_YORK, (2024, 3, 10, 1), (2024, 3, 10, 3)),
        "1h",
        [0, 1],
        2,
        zoned(NEW_YORK, (2024, 3, 10, 3), (2024, 3, 10, 4)),
    ),
    "days over a clock change": (
        zoned(NEW_YORK, (2024, 3, 10), (2024, 3, 12)),
        "1d",
        [0, 2],
        3,
        zoned(NEW_YORK, (2024, 3, 11), (2024, 3, 13)),
    ),
    "a day without a midnight": (
        zoned(SAO_PAULO, (2018, 11, 3), (2018, 11, 4, 1), (2018, 11, 5)),
        "1d",
        [0, 1, 2],
        3,
        zoned(SAO_PAULO, (2018, 11, 4, 1), (2018, 11, 5), (2018, 11, 6)),
    ),
    "times": (pl.Series([time(22), time(23, 30)]), "30m", [0, 3], 4, [time(22, 30), None]),
    "enum": (pl.Series(["wed", "tue"], dtype=WEEK), None, [2, 1], 5, ["thu", "wed"]),
    "enum's end": (pl.Series(["fri", "thu"], dtype=WEEK), None, [4, 3], 5, [None, "fri"]),
    "observed": (
        pl.Series(["z", "a", "k", "a"]),
        "observed",
        [2, 0, 1, 0],
        3,
        [None, "k", "z", "k"],
    ),
}


@pytest.mark.parametrize("name", GRIDS)
def test_labels_become_steps_and_move(name):
    labels, given, positions, size, moved = GRIDS[name]
    step = parse_step("t", labels.dtype, given)
    found, n_points = step.locate(labels)
    assert (found.to_list(), n_points) == (positions, size)
    result = labels.alias("t").to_frame().lazy().select(step.move(pl.col("t"), 1)).collect()
    assert result.dtypes == [labels.dtype]
    assert result.to_series().to_list() == pl.Series(moved, dtype=labels.dtype).to_list()


@pytest.mark.parametrize(
    ("labels", "step", "message"),
    [
        (pl.Series([0, 2, 5]), 2, "label 5, which is off the grid"),
        (pl.Series([0.1, 0.1 + 0.2]), 0.1, "off the grid"),
        (pl.Series([0.0, float("inf")]), 0.1, "off the grid"),
        (dates((2024, 1, 1), (2024, 2, 2)), "1mo", "off the grid"),
        (zoned(NEW_YORK, (2024, 3, 10), (2024, 3, 11)), "24h", "off the grid"),
        (dates((2024, 1, 1), (2024, 1, 8)), None, "no two labels"),
        (pl.Series([0.5]), None, "needs a step"),
        (pl.Series(["a"]), 1, "needs a step"),
        (pl.Series([1]), 0, "at least 1"),
        (pl.Series([1]), "1d", "finite number"),
        (dates((2024, 1, 1)), "1h", "finer than"),
        (dates((2024, 1, 1)), "1mo1d", "no regular step"),
        (dates((2024, 1, 1)), "daily", "positive duration"),
        (pl.Series([-(2**63), 2**63 - 1]), 1, "larger step"),
    ],
)
def test_bad_grids_are_refused(labels, step, message):
    with pytest.raises(TensorError, match=message):
        parse_step("t", labels.dtype, step).locate(labels)
