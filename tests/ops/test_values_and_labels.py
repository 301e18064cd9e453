"""Values never wrap, and labels of different dtypes meet."""

import math
from datetime import date, datetime
from decimal import Decimal

import polars as pl
import pytest
from dense_tensors import cells, vector

import polars_tensor as pt

BIG = 2**63 - 1


@pytest.mark.parametrize(
    ("dtype", "top"),
    [
        (pl.Int8, 127),
        (pl.UInt8, 255),
        (pl.Int32, 2**31 - 1),
        (pl.UInt64, 2**63 + 5),
        (pl.Boolean, True),
    ],
)
def test_small_and_unsigned_values_are_widened(dtype, top, mode):
    x, y = mode(vector("k", dtype, p=top, q=top)), mode(vector("k", dtype, p=top, r=top))
    assert cells(x.tensor.add(y)) == {"p": 2 * top, "q": top, "r": top}
    assert cells(x.tensor.subtract(y)) == {"p": 0, "q": top, "r": -top}
    assert cells(x.tensor.multiply(y)) == {"p": top * top}
    assert cells(x.tensor.inner(y)) == {(): top * top}
    assert cells(x.tensor.project(agg="sum")) == {(): 2 * top}
    assert cells(x.tensor.project(agg=pl.col("value").sum())) == {(): 2 * top}
    assert cells(x.tensor.count("k")) == {(): 2}


@pytest.mark.parametrize(
    "call",
    [
        lambda x: x.tensor.add(vector(p=1)),
        lambda x: x.tensor.subtract(vector(p=-1)),
        lambda x: x.tensor.multiply(2),
        lambda x: x.tensor.multiply(x),
        lambda x: x.tensor.inner(x),
        lambda x: x.tensor.project(agg="sum"),
        lambda x: x.tensor.outer(vector("j", p=2)),
        lambda x: pt.compose(x.with_columns(value=2**30), vector("i", p=2**30), vector("j", p=8)),
        lambda x: x.tensor.mode_product(vector(p=1, q=1).with_columns(j=0), "k"),
        lambda x: x.cast({"value": pl.Int128}).tensor.multiply(2**70),
        lambda x: x.with_columns(value=pl.lit(2**126, pl.Int128)).tensor.project(agg="sum"),
        lambda x: x.with_columns(value=2**31).tensor.inner(x.with_columns(value=2**31)),
        # The two products are equal in floats, and differ by 2^65.
        lambda x: x.with_columns(value=pl.Series([2**62 + 8, -(2**62)])).tensor.inner(
            vector(p=2**62, q=2**62)
        ),
    ],
)
def test_overflow_is_an_error(call, mode):
    with pytest.raises(pt.TensorError, match="overflows Int"):
        call(mode(vector(p=BIG, q=1))).lazy().filter(pl.col("value") > 5).collect()


def test_results_at_the_limit_are_exact(mode):
    x = mode(vector(p=BIG - 1, q=-BIG))
    assert cells(x.tensor.add(vector(p=1, q=-1))) == {"p": BIG, "q": -BIG - 1}
    assert cells(x.tensor.project(agg="sum")) == cells(x.tensor.inner(vector(p=1, q=1))) == {(): -1}
    assert cells(x.tensor.maximum(vector(p=BIG))) == {"p": BIG, "q": 0}
    assert cells(x.tensor.norm())[()] == pytest.approx(BIG * math.sqrt(2))


def test_decimal_sums_are_exact(mode):
    x = mode(vector("k", pl.Decimal(2, 1), p=Decimal("9.1"), q=Decimal("0.2")))
    assert cells(x.tensor.add(x)) == {"p": Decimal("18.2"), "q": Decimal("0.4")}
    assert cells(x.tensor.project(agg="sum")) == {(): Decimal("9.3")}
    assert cells(x.tensor.multiply(x))["q"] == pytest.approx(0.04)


def test_division(mode):
    x = mode(vector(p=49, q=0, r=-1))
    assert cells(x.tensor.divide(49))["p"] == 1
    assert cells(x.tensor.divide(mode(pl.DataFrame({"value": [49]}))))["p"] == 1
    assert cells(x.tensor.divide(0)) == {"p": math.inf, "q": 0, "r": -math.inf}
    assert cells(x.tensor.divide(vector(p=-0.0, q=None, s=None))) == {
        "p": math.inf,
        "q": None,
        "r": -math.inf,
    }


@pytest.mark.parametrize("name", ["maximum", "minimum", "add"])
def test_nan_spreads_from_either_side(name, mode):
    x, y = vector(p=math.nan, q=1.0), vector(p=1.0, q=math.nan)
    assert all(map(math.isnan, cells(getattr(pt, name)(mode(x), y)).values()))


TEXT = [pl.String, pl.Categorical, pl.Enum(["q", "p", "r"])]


@pytest.mark.parametrize("ours", [*TEXT, pl.Enum(["q", "p"])])
@pytest.mark.parametrize("theirs", [*TEXT, pl.Enum(["r", "q"]), pl.Categorical("elsewhere")])
def test_text_labels_align_by_their_text(ours, theirs, mode):
    x, y = mode(vector(p=1, q=2).cast({"k": ours})), mode(vector(q=10, r=20).cast({"k": theirs}))
    assert cells(x.tensor.add(y)) == {"p": 1, "q": 12, "r": 20}
    assert cells(x.tensor.multiply(y)) == {"q": 20}
    assert x.tensor.divide(y).collect_schema()["k"] == ours
    assert cells(x.tensor.mode_product(y, "k", normalize=True))[()] == pytest.approx(0.4)
    assert cells(x.tensor.sel(k=["q", "nowhere"])) == {"q": 2}
    x, y = (side.with_columns(j=0).tensor.unfold("j") for side in (x, y))
    assert cells(x.tensor.inner(y)) == {(): 20}


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (pl.Series([1, 44], dtype=pl.Int8), pl.Series([1, 300])),
        (pl.Series([1, 2**64 - 1], dtype=pl.UInt64), pl.Series([1, -1])),
        (pl.Series([0.1, 2], dtype=pl.Float32), pl.Series([0.1, 2.00000001])),
        (pl.Series([1, 2]), pl.Series([1.0, 2.5])),
        (
            pl.Series([0, 1]).cast(pl.Datetime("ms", "UTC")),
            pl.Series([0, 1001]).cast(pl.Datetime("us", "Asia/Tokyo")),
        ),
    ],
)
def test_only_equal_labels_match_across_dtypes(ours, theirs, mode):
    x, y = (mode(pl.DataFrame({"k": labels, "value": [1, 10]})) for labels in (ours, theirs))
    for left, right in ((x, y), (y, x)):
        assert sorted(cells(left.tensor.add(right, dims="k")).values()) == [2, 10, 10]
        assert cells(left.tensor.inner(right, dims="k")) == {(): 1}


def test_labels_that_cannot_meet_are_an_error(mode):
    def at(label, dtype=None):
        return mode(pl.DataFrame({"k": pl.Series([label], dtype=dtype), "value": [1]}))

    with pytest.raises(pt.TensorError, match="cannot be matched"):
        at(date(2024, 1, 1)).tensor.add(at(datetime(2024, 1, 1)))
    with pytest.raises(pt.TensorError, match="cannot hold"):
        at(datetime(9999, 1, 1)).tensor.add(at(0, pl.Datetime("ns"))).lazy().collect()


def test_an_empty_frame_without_dtypes_is_an_empty_tensor(mode):
    x, empty = mode(vector(p=2)), mode(pl.DataFrame({"k": [], "value": []}))
    assert cells(x.tensor.add(empty)) == cells(empty.tensor.add(x)) == {"p": 2}
    assert cells(x.tensor.multiply(empty)) == cells(empty.tensor.multiply(x)) == {}
    assert cells(empty.tensor.norm()) == cells(empty.tensor.count("k")) == {(): 0}
    assert cells(empty.tensor.complete()) == cells(empty.tensor.normalize("k")) == {}
    assert cells(empty.tensor.sel(k="p")) == cells(x.tensor.sel(k=[])) == {}
