import math

import numpy as np
import polars as pl
import pytest

import polars_tensor as pt

NUMBERS = np.array([-1e6, -3, 0, 2, 2.5, 7, 1e6, math.inf, -math.inf, math.nan])


def degrees(expr, mode):
    result = mode(pl.DataFrame({"n": [*NUMBERS, None]})).select(expr).lazy().collect()
    assert result.schema == {"n": pl.Float64}
    assert result["n"].is_null().arg_true().to_list() == [len(NUMBERS)]
    return result["n"].drop_nulls().to_numpy()


@pytest.mark.parametrize("growth", [0.5, -2])
def test_logistic(growth, mode):
    with np.errstate(over="ignore"):
        expected = 1 / (1 + np.exp(-growth * (NUMBERS - 2)))
    np.testing.assert_allclose(degrees(pl.col("n").tensor.logistic(2, growth), mode), expected)


def test_ramp_rises_or_falls(mode):
    rising = np.interp(NUMBERS, [0, 5], [0, 1])
    np.testing.assert_allclose(degrees(pl.col("n").tensor.ramp(0, 5), mode), rising)
    np.testing.assert_allclose(degrees(pl.col("n").tensor.ramp(5, 0), mode), 1 - rising)


def test_ramp_is_exactly_1_at_high():
    assert pl.DataFrame({"n": [49, 49]}).select(pl.col("n").tensor.ramp(0, 49)).rows() == [(1,)] * 2


def test_step_is_1_at_the_threshold(mode):
    expected = np.heaviside(NUMBERS - 2.5, 1)
    np.testing.assert_array_equal(degrees(pl.col("n").tensor.step(2.5), mode), expected)


def test_unsigned_counts_do_not_wrap_below_the_midpoint():
    counts = pl.DataFrame({"n": pl.Series([0], dtype=pl.UInt32)})
    assert counts.select(pl.col("n").tensor.logistic(20, 1)).item() < 1e-8
    assert counts.select(pl.col("n").tensor.ramp(20, 30)).item() == 0


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda n: n.logistic(1, 0), "growth must not be 0"),
        (lambda n: n.logistic(math.nan, 1), "midpoint must be a finite"),
        (lambda n: n.ramp(1, 1), "use step"),
        (lambda n: n.step("1"), "threshold must be a finite"),
    ],
)
def test_bad_curves(call, message):
    with pytest.raises(pt.TensorError, match=message):
        call(pl.col("n").tensor)
