from datetime import date, datetime

import numpy as np
import polars as pl
import pytest
from dense_tensors import LABELS, cells

import polars_tensor as pt


def along(labels, dtype=None):
    return pl.DataFrame({"t": pl.Series(labels, dtype=dtype), "value": range(1, len(labels) + 1)})


def test_within_is_the_dense_shift(mode):
    dense = np.random.default_rng(0).integers(-5, 5, (4, 5))
    x = mode(pt.from_numpy(dense, ["i", "j"]))
    moved = x.tensor.shift(i=1, j=-2, within=x)
    expected = np.pad(dense[:-1, 2:], [(1, 0), (0, 2)])
    np.testing.assert_array_equal(moved.tensor.to_numpy(labels=x.tensor.axis_labels()), expected)


@pytest.mark.parametrize(
    ("frame", "step", "expected"),
    [
        (along([1, 5]), None, [3, 7]),
        (along([0, 10]), 5, [10, 20]),
        (along([date(2024, 2, 28)]), None, [date(2024, 3, 1)]),
        (
            along([date(2024, 1, 31), date(2024, 2, 29)]),
            "1mo",
            [date(2024, 3, 31), date(2024, 4, 30)],
        ),
        (along([datetime(2024, 1, 1, 23)]), "1h", [datetime(2024, 1, 2, 1)]),
        (along([0.1, 0.2]), 0.1, [0.3, 0.4]),
    ],
)
def test_shifts_add_up(frame, step, expected, mode):
    options = {"step": {"t": step}, "dims": ["t"]}
    twice = mode(frame).tensor.shift(t=1, **options).tensor.shift(t=1, **options)
    assert cells(twice) == dict(zip(expected, frame["value"], strict=True))
    assert twice.collect_schema() == frame.schema
    assert cells(twice.tensor.shift(t=-2, **options)) == cells(frame)


def test_cells_drop_off_an_enum(mode):
    x = mode(along(["lo", "hi"], pl.Enum(["lo", "mid", "hi"])))
    assert cells(x.tensor.shift(t=1)) == {"mid": 1}
    assert cells(x.tensor.shift(t=-1, within=along(["mid"]))) == {"mid": 2}


def test_observed_grids_are_taken_before_any_cell_drops(mode):
    x = mode(pl.DataFrame({"i": [1, 5, 9], "j": ["a", "c", "b"], "value": [1, 2, 3]}))
    moved = x.tensor.shift(i=1, j=1, step={"i": "observed", "j": "observed"})
    assert cells(moved) == {(5, "b"): 1}


def test_a_label_never_wraps(mode):
    assert cells(mode(along([-100], pl.Int8)).tensor.shift(t=200)) == {100: 1}
    x = mode(along([0, 1], pl.UInt8))
    assert cells(x.tensor.shift(t=-1, within=x)) == {0: 2}
    for step in (None, 1):
        with pytest.raises(pt.TensorError, match="out of the range of UInt8"):
            x.tensor.shift(t=-1, step={"t": step}).lazy().filter(pl.col("t") < 9).collect()


@pytest.mark.parametrize("n", [-256, -255, -1, 0, 200, 2**130])
@pytest.mark.parametrize("dtype", [pl.Int8, pl.UInt8])
def test_within_drops_what_would_wrap(n, dtype, mode):
    labels = list(range(-128, 128) if dtype == pl.Int8 else range(256))
    x = mode(along(labels, dtype))
    expected = {label + n: i + 1 for i, label in enumerate(labels) if label + n in labels}
    assert cells(x.tensor.shift(t=n, within=x)) == expected


def test_within_never_drops_a_cell_that_is_in_range(mode):
    x = mode(along([127], pl.Int8))
    assert cells(x.tensor.shift(t=-1, within=mode(along([0, 126])))) == {126: 1}
    assert cells(x.tensor.shift(t=-1, within=x.clear())) == {}
    with pytest.raises(pt.TensorError, match="cast 't' to Int64"):
        x.tensor.shift(t=1, within=mode(along([0, 300]))).lazy().collect()


@pytest.mark.parametrize("kind", sorted(set(LABELS) - {"struct"}))
def test_within_takes_any_labels(kind, mode):
    labels = LABELS[kind]
    x = mode(along(labels))
    moved = x.tensor.shift(t=1, step={"t": "observed"}, within=mode(along(labels[:2])))
    assert cells(moved) == {labels[1]: 1}


@pytest.mark.parametrize(
    ("frame", "options", "message"),
    [
        (along([0, 2, 5]), {"t": 1, "step": {"t": 2}}, "label 5, which is off the grid"),
        (along(["a"]), {"t": 1}, "needs a step"),
        (along([0]), {"t": 0.5}, "whole number"),
        (along([0]), {"u": 1}, "not a dimension"),
        (along([0]), {"t": 1, "within": pl.DataFrame({"u": [1]})}, "`within`"),
    ],
)
def test_bad_shifts(frame, options, message, mode):
    with pytest.raises(pt.TensorError, match=message):
        mode(frame).tensor.shift(**options).lazy().head(1).collect()


@pytest.mark.parametrize("lazy", [False, True])
@pytest.mark.parametrize(
    ("days", "step"), [(["9", "10", "11"], "observed"), ([20240130, 20240131, 20240201], None)]
)
def test_labels_that_do_not_count_as_they_read_are_refused(days, step, lazy):
    cells = pl.DataFrame({"day": days, "value": 1})
    with pytest.raises(pt.TensorError, match="'day'"):
        pt.shift(cells.lazy() if lazy else cells, day=1, step={"day": step}).lazy().collect()
