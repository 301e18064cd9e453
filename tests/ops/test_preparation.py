"""tally, normalize, itemize and reduce."""

import math

import numpy as np
import polars as pl
import pytest
from dense_tensors import cells, vector

import polars_tensor as pt


def test_tally_takes_names_and_expressions(mode):
    events = mode(pl.DataFrame({"at": [0.5, 0.5, 1.5], "value": [None, 1, 2]}))
    assert cells(events.tensor.tally("at")) == {0.5: 2, 1.5: 1}
    assert cells(events.tensor.tally(pl.col("at") > 9)) == {False: 3}
    assert cells(events.tensor.tally()) == {(): 3}
    assert events.tensor.tally(x="at", value="n").collect_schema() == {
        "x": pl.Float64,
        "n": pl.Int64,
    }


def test_project_combines_repeated_cells_and_can_weigh_them(mode):
    rows = mode(pl.DataFrame({"k": ["p", "p"], "weight": [0.25, 0.75], "value": [4, 8]}))
    assert cells(rows.tensor.project("k", agg="sum")) == {"p": 12}
    assert cells(rows.tensor.project("k", agg=pl.col("value").dot("weight"))) == {"p": 7}


def test_fitting_equalizes_each_dimension_and_keeps_odds_ratios(mode):
    dense = np.random.default_rng(1).integers(1, 50, (3, 4, 5)).astype(float)
    dense[0, 0] = 0
    dense[1, 1, 1] = np.nan
    x = mode(pt.from_numpy(dense, ["day", "hour", "to"], keep_zeros=False))
    fitted = x.tensor.normalize(["day", "hour"]).tensor.to_numpy()
    np.testing.assert_allclose(np.nansum(fitted, axis=(1, 2)), np.nansum(dense) / 3, rtol=1e-10)
    np.testing.assert_allclose(np.nansum(fitted, axis=(0, 2)), np.nansum(dense) / 4, rtol=1e-10)
    assert np.isnan(fitted[1, 1, 1])
    assert np.linalg.matrix_rank(fitted[1:, :, 0] / dense[1:, :, 0], tol=1e-9) == 1


def test_labels_with_nothing_to_scale_stay(mode):
    x = mode(vector(p=2, q=6, r=0, s=None))
    assert cells(x.tensor.normalize("k")) == {"p": 4, "q": 4, "r": 0, "s": None}


@pytest.mark.parametrize(
    ("dense", "by", "message"),
    [
        ([[0.1, 0.2, -0.3], [1, 1, 1]], "i", r"\(i=0\) cancels out"),
        ([[1, math.inf]], "i", "NaN or infinite"),
        ([[1, -1], [1, 1]], ["i", "j"], "negative"),
        ([[1, 1], [0, 1]], ["i", "j"], "does not converge"),
        ([[1, 1, 0], [0, 0, 1]], ["i", "j"], "does not converge"),
    ],
)
def test_impossible_scalings_are_errors(dense, by, message, mode):
    with pytest.raises(pt.TensorError, match=message):
        mode(pt.from_numpy(dense, ["i", "j"])).tensor.normalize(by).lazy().collect()


def test_itemize_bins_are_left_closed(mode):
    wide = pl.DataFrame(
        {
            "*": [1, 2, 3],
            "^t.*$": [-1, 0, 10],
            "rain": pl.Series([0.7, math.nan, 0.69], dtype=pl.Float32),
        }
    )
    assert cells(mode(wide).tensor.itemize({"^t.*$": [-0.5, 10], "rain": [0.7]})) == {
        (1, "^t.*$<-0.5"): 1,
        (2, "^t.*$ -0.5..10"): 1,
        (3, "^t.*$>=10"): 1,
        (1, "rain>=0.7"): 1,
        (2, "rain<0.7"): None,
        (2, "rain>=0.7"): None,
        (3, "rain<0.7"): 1,
    }


def test_itemize_equals_digitize(mode):
    values = np.random.default_rng(2).integers(-5, 25, 200)
    wide = mode(pl.DataFrame({"day": range(200), "t": values}))
    names = ["t<0", "t 0..10", "t 10..20", "t>=20"]
    expected = {(day, names[i]): 1 for day, i in enumerate(np.digitize(values, [0, 10, 20]))}
    assert cells(wide.tensor.itemize({"t": [0, 10, 20]})) == expected
    assert cells(wide.clear().tensor.itemize({"t": [0]})) == {}


@pytest.mark.parametrize(
    ("bins", "message"),
    [
        ({"t": [1, 1], "u": [1]}, "increasing"),
        ({"t": "3", "u": [1]}, "list of edges"),
        ({"t": [math.nan], "u": [1]}, "finite"),
        ({"t": [1]}, "'u' holds floats but has no bins"),
        ({"day": [1], "u": [1]}, "no number"),
        ({"v": [1]}, "not a column"),
        ({}, "dict of edges"),
    ],
)
def test_bad_bins(bins, message):
    with pytest.raises(pt.TensorError, match=message):
        pl.DataFrame({"day": ["a"], "t": [1], "u": [0.5]}).tensor.itemize(bins)


def test_reductions_made_apart_add_up(mode):
    x, y = mode(vector(p=1, q=2)), mode(vector(q=3, r=4).cast({"k": pl.Categorical}))
    apart = x.tensor.reduce("k", 3, 5).tensor.add(y.tensor.reduce("k", 3, 5))
    assert cells(apart) == pytest.approx(cells(x.tensor.add(y).tensor.reduce("k", 3, 5)))
    assert cells(x.tensor.reduce("k", 3, 5)) != cells(x.tensor.reduce("k", 3, 6))


def test_reduce_keeps_lengths_and_recover_is_least_squares(mode):
    dense = np.random.default_rng(3).normal(size=(3, 500))
    x = mode(pt.from_numpy(dense, ["i", "j"]))
    reduced = x.tensor.reduce("j", 200, 1)
    small = reduced.tensor.to_numpy()
    np.testing.assert_allclose(
        np.linalg.norm(small, axis=1), np.linalg.norm(dense, axis=1), rtol=0.2
    )
    identity = pt.from_numpy(np.eye(500), ["i", "j"], keep_zeros=False)
    matrix = identity.tensor.reduce("j", 200, 1).tensor.to_numpy()
    np.testing.assert_allclose(small, dense @ matrix, atol=1e-9)
    recovered = reduced.tensor.recover("j", 200, 1, labels=x).tensor.to_numpy()
    np.testing.assert_allclose(recovered, np.linalg.lstsq(matrix.T, small.T)[0].T, atol=1e-9)
    with pytest.raises(pt.TensorError, match="size that reduce was given"):
        reduced.tensor.recover("j", 100, 1, labels=x).lazy().collect()


@pytest.mark.parametrize("lazy", [False, True])
def test_categories_become_items_and_a_null_makes_them_unknown(lazy):
    people = pl.DataFrame(
        {"id": [1, 2, 3], "^c.*$": ["b", None, "a"], "paid": [True] * 3, "no": None}
    )
    bins = {"^c.*$": None, "paid": None, "no": None}
    items = pt.itemize(people.lazy() if lazy else people, bins).lazy().collect()
    assert set(items.rows()) == {
        *[(1, "^c.*$=b", 1), (2, "^c.*$=a", None), (2, "^c.*$=b", None), (3, "^c.*$=a", 1)],
        *[(n, "paid=true", 1) for n in (1, 2, 3)],
    }


@pytest.mark.parametrize(
    ("measured", "n_bins", "sizes"),
    [
        (range(1, 101), 4, {"x<26": 25, "x 26..51": 25, "x 51..76": 25, "x>=76": 25}),
        ([0] * 8 + [1, 5], 3, {"x<1": 8, "x>=1": 2}),
        (pl.Series([0.1, 0.7, float("inf"), -1], dtype=pl.Float32), 2, {"x<0.7": 2, "x>=0.7": 2}),
        ([3, 3], 5, {"x>=3": 2}),
        (pl.Series([None], dtype=pl.Float64), 2, {}),
    ],
)
def test_quantile_bins_hold_as_many_rows_each_as_ties_allow(measured, n_bins, sizes):
    items = pt.itemize(pl.DataFrame({"x": measured}).with_row_index(), {"x": n_bins})
    assert dict(items["item"].value_counts().rows()) == sizes


@pytest.mark.parametrize(
    ("bins", "cause"),
    [
        ({"a": 2}, "give None"),
        ({"n": 1}, "at least 2"),
        ({"n": 0.5}, "a list of edges"),
        ({"a": None, "a=b": None}, "two columns make the item 'a=b=c'"),
        ({"a": None, "a=b": None, "n": 2}, "with_row_index"),
    ],
)
def test_items_that_cannot_be_made_are_refused(bins, cause):
    with pytest.raises(pt.TensorError, match=cause):
        pt.itemize(pl.DataFrame({"a": ["b=c"], "a=b": ["c"], "n": [1]}), bins)
