import math

import numpy as np
import polars as pl
import pytest

import polars_tensor as pt

RATE = pl.col("rate")
CELLS = pl.DataFrame(
    {"month": [1, 1, 1, 2, 2], "rate": [1.0, 0.2, None, 0.5, math.nan], "n": [1, 9, 4, 10, 0]}
)


def values(expr, frame=CELLS):
    eager = frame.with_columns(expr)["rate"].to_list()
    assert frame.lazy().with_columns(expr).collect()["rate"].to_list() == pytest.approx(
        eager, nan_ok=True
    )
    return eager


def test_baseline_skips_unknown_rates_and_their_weights():
    assert values(RATE.tensor.baseline("month", weight="n")) == pytest.approx(
        [0.28] * 3 + [0.5] * 2
    )
    assert values(RATE.tensor.baseline()) == pytest.approx([1.7 / 3] * 5)
    assert values(RATE.tensor.baseline("n"))[2] is None


def test_shrink_by_a_given_strength():
    shrunk = values(RATE.tensor.shrink("n", toward=0.1, strength=10))
    assert shrunk == pytest.approx([2 / 11, 2.8 / 19, None, 0.3, 0.1])
    assert values(RATE.tensor.shrink("n", strength=0)) == pytest.approx([1, 0.2, None, 0.5, 0.39])


def test_shrink_within_groups():
    usual = RATE.tensor.baseline("month", weight="n")
    assert values(RATE.tensor.shrink("n", strength=5).over("month")) == pytest.approx(
        values(RATE.tensor.shrink("n", toward=usual, strength=5))
    )


def test_the_estimated_strength_is_near_the_true_one():
    rng = np.random.default_rng(0)
    n = rng.integers(1, 60, 20_000)
    cells = pl.DataFrame({"rate": rng.binomial(n, rng.beta(5, 15, len(n))) / n, "n": n})
    estimated = values(RATE.tensor.shrink("n"), cells)
    assert estimated == pytest.approx(values(RATE.tensor.shrink("n", strength=20), cells), abs=0.01)


@pytest.mark.parametrize(
    ("rates", "counts", "expected"),
    [([1.0, 0.0], [1, 1], [0.5, 0.5]), ([0.0, 0.0], [5, 3], [0, 0]), ([], [], [])],
)
def test_shrink_with_nothing_to_estimate_from(rates, counts, expected):
    cells = pl.DataFrame({"rate": rates, "n": counts}, {"rate": pl.Float64, "n": pl.UInt8})
    assert values(RATE.tensor.shrink("n"), cells) == expected


def test_relative_degrees():
    cells = pl.DataFrame({"rate": [0, 1, 3, 1, None, 1], "usual": [0, 0, 2, 2, 1, None]})
    assert values(RATE.tensor.relative_to("usual"), cells) == [0, 1, 0.5, 0, None, None]
    assert values(RATE.tensor.relative_to("usual", full=0), cells) == [0, 0, 0, 0.5, None, None]


def test_any_column_names():
    odd = CELLS.rename({"month": "*", "n": "^r.*$"})
    usual = RATE.tensor.baseline("*", weight="^r.*$")
    plain = RATE.tensor.shrink("n", toward=RATE.tensor.baseline("month", weight="n"))
    assert values(RATE.tensor.shrink("^r.*$", toward=usual), odd) == values(plain)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: (RATE * 100).tensor.shrink("n"), "shares in"),
        (lambda: RATE.tensor.shrink(-pl.col("n")), "not negative, but 'n' holds -"),
        (lambda: RATE.tensor.shrink("n", strength=-1), "strength"),
        (lambda: RATE.tensor.relative_to(-1), "baseline must not be negative"),
        (lambda: RATE.tensor.relative_to(0.2, full=1), "full must not"),
    ],
)
def test_bad_input(make, message):
    with pytest.raises(pt.TensorError, match=message):
        CELLS.select(make())
